"""Time to the best peer's accuracy on mTransSee's distance benchmark, as whole processes with a cold cache.

No target labels are used. Ours is the first of a ladder of ever dearer studies whose score is no lower.
"""

from itertools import product
from pathlib import Path

import typer
from harness import HERE, compare, python, study

LADDER = "tcn:100,tcn:150,tcn:200,tcn:400,robust:400,adapt:800"
ROUNDING = 0.0005
"""The most that a peer's printed score can lie below its true one."""


def main(mtranssee: Path, seeds: int = 5, ladder: str = LADDER) -> None:
    grid = (mtranssee / "distance.csv", "--vary", "distance", "--seeds", seeds)
    peers = {}
    for peer, scaler in [*product(("minirocket", "trees"), ("source", "domain")), ("aeon", "source")]:
        process = python(HERE.parent / "peers.py", *grid, "--peers", peer, "--settings", scaler)
        peers[float(process.output.split()[-2]), f"{peer}, {scaler} scaler"] = process.seconds
    best, name = max(peers)
    for method, steps in (rung.split(":") for rung in ladder.split(",")):
        process, runs = study(*grid, "--methods", method, "--steps", steps)
        score, rung = runs["micro_f1"].mean(), f"--methods {method} --steps {steps}"
        print(f"{rung}: {score:.3f} in {process.seconds:.1f} s, {runs['train_seconds'].sum():.1f} s training")
        if reached := score >= best + ROUNDING:
            break
    verdict = "reaches" if reached else "does NOT reach"
    rows = {f"{label}: {f1:.3f}": seconds for (f1, label), seconds in sorted(peers.items(), reverse=True)}
    compare(f"{len(runs)} runs of {rung}: {score:.3f} {verdict} the score of {name}", process.seconds, rows)


if __name__ == "__main__":
    typer.run(main)
