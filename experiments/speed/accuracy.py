"""Time to the best peer's accuracy, as whole processes with a cold cache: across distance, and on clips.

No target labels are used. Ours is the first of a ladder of ever dearer studies whose score is no lower.
"""

from itertools import product
from pathlib import Path

import typer
from harness import HERE, compare, python, study

METHOD = "bottleneck"
LADDER = (50, 80, 120, 200, 300, 400, 600)
ROUNDING = 0.0005
"""The most that a peer's printed score can lie below its true one."""

Peers = dict[tuple[float, str], float]
"""The seconds of each, by its score and name."""


def race(title: str, peers: Peers, *grid: object) -> None:
    best, name = max(peers)
    for steps in LADDER:
        process, runs = study(*grid, "--methods", METHOD, "--steps", steps)
        score = runs["micro_f1"].mean()
        if reached := score >= best + ROUNDING:
            break
    verdict = "reaches" if reached else "does NOT reach"
    rows = {f"{label}: {f1:.3f}": seconds for (f1, label), seconds in sorted(peers.items(), reverse=True)}
    compare(f"{title}: {METHOD} with {steps} steps, {score:.3f}, {verdict} {name}", process.seconds, rows)


def across_distance(manifest: Path, seeds: int) -> None:
    grid, peers = (manifest, "--vary", "distance", "--seeds", seeds), Peers()
    for peer, scaler in [*product(("minirocket", "trees"), ("source", "domain")), ("aeon", "source")]:
        process = python(HERE.parent / "peers.py", *grid, "--peers", peer, "--settings", scaler)
        peers[float(process.output.split()[-2]), f"{peer}, {scaler} scaler"] = process.seconds
    race("Distance", peers, *grid)


def on_clips(folder: Path) -> None:
    grid = folder, "--window", "clip", "--seeds", 1
    script, (process, runs) = python(HERE / "clip_trees.py", folder), study(*grid, "--methods", "trees")
    peers = {
        (float(script.output), "trees in pandas and scikit-learn"): script.seconds,
        (round(runs["micro_f1"].mean(), 3), "mordjax study --methods trees"): process.seconds,
    }
    race("Clips", peers, *grid)


def main(data: Path, seeds: int = 5) -> None:
    across_distance(data / "mtranssee/distance.csv", seeds)
    on_clips(data / "gestures2d")


if __name__ == "__main__":
    typer.run(main)
