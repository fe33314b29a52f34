"""Datasets of random points, of any size."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd


def generate(folder: Path, frames: int, points: int, largest: int = 0, classes: int = 5) -> None:
    """Two places, with four recordings of each class and `points` a frame, but for one frame of `largest`."""
    random, rows = np.random.default_rng(0), []
    recordings = list(product(("near", "far"), range(classes), range(4)))
    for place, label, take in recordings:
        counts = np.full(frames // len(recordings), points)
        counts[0] = points if rows else max(points, largest)
        values = random.uniform(0.5, 3, (counts.sum(), 5)).astype(np.float32)
        table = pd.DataFrame(values, columns=["x", "y", "z", "velocity", "snr"])
        rows.append({"path": f"{place}-{label}-{take}.parquet", "label": label, "place": place})
        table.assign(frame=np.repeat(np.arange(len(counts)), counts)).to_parquet(folder / rows[-1]["path"])
    pd.DataFrame(rows).to_csv(folder / "recordings.csv", index=False)
