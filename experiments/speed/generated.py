"""Datasets of random points, of any size."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd


def generate(
    folder: Path, frames: int, points: int, largest: int = 0, classes: int = 5, takes: int = 4, clip: int = 0
) -> None:
    """Two places, with `takes` files of each class and `points` a frame, but for one frame of `largest`.

    With `clip`, the manifest cuts the files into rows of that many frames.
    """
    random, rows = np.random.default_rng(0), []
    recordings = list(product(("near", "far"), range(classes), range(takes)))
    for place, label, take in recordings:
        counts = np.full(frames // len(recordings), points)
        counts[0] = points if rows else max(points, largest)
        values = random.uniform(0.5, 3, (counts.sum(), 5)).astype(np.float32)
        table = pd.DataFrame(values, columns=["x", "y", "z", "velocity", "snr"])
        row = {"path": f"{place}-{label}-{take}.parquet", "label": label, "place": place}
        table.assign(frame=np.repeat(np.arange(len(counts)), counts)).to_parquet(folder / row["path"])
        firsts = range(0, len(counts) - clip + 1, clip or 1)
        rows += [row | {"start": first, "end": first + clip - 1} for first in firsts] if clip else [row]
    pd.DataFrame(rows).to_csv(folder / "recordings.csv", index=False)
