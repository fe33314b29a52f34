"""How a study's time and peak memory grow with its frames, its runs and its largest frame."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer
from generated import generate
from harness import forked, study


def measure(method: str, steps: int, seeds: int, *sizes: int) -> np.ndarray:
    with TemporaryDirectory() as folder:
        forked(lambda _: generate(Path(folder), *sizes))
        process, runs = study(
            folder, "--vary", "place", "--methods", method, "--seeds", seeds, "--steps", steps
        )
    return np.array([process.seconds, runs["train_seconds"].sum(), process.megabytes])


def main(
    frames: int = 20_000, seeds: int = 2, points: int = 20, method: str = "robust", steps: int = 200
) -> None:
    cases = {
        f"{frames:,} frames, {2 * seeds} runs": (seeds, frames, points),
        "10× the frames": (seeds, 10 * frames, points),
        "10× the runs": (10 * seeds, frames, points),
        "one frame of 10,000 points": (seeds, frames, points, 10_000),
    }
    found = {name: measure(method, steps, *case) for name, case in cases.items()}
    print(f"\nA study of {method} with {steps} steps on random frames of {points} points, with a cold cache")
    print(f"  {'':28}", *(f"{column:>17}" for column in ("process, s", "training, s", "peak, MB")))
    for name, values in found.items():
        ratios = values / next(iter(found.values()))
        print(f"  {name:28}", *(f"{v:9,.1f} ({r:4.1f}×)" for v, r in zip(values, ratios, strict=True)))


if __name__ == "__main__":
    typer.run(main)
