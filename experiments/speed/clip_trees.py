"""Extra trees on a folder of clips, in pandas and scikit-learn alone. It prints the test accuracy."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier

FRAMES = 32


def clip_statistics(points: pd.DataFrame, clips: pd.DataFrame) -> np.ndarray:
    """Plain statistics of each frame's points, resampled to one length and summed up over each clip."""
    groups = points.groupby("frame")
    frames = pd.concat([groups.size(), groups.mean(), groups.std(ddof=0), groups.min(), groups.max()], axis=1)
    first, stop = frames.index.searchsorted(clips["start"]), frames.index.searchsorted(clips["end"], "right")
    windows = frames.to_numpy(np.float32)[np.linspace(first, stop - 1, FRAMES).round().astype(int)]
    parts = [how(windows, axis=0) for how in (np.mean, np.std, np.min, np.max)]
    parts += [np.abs(np.diff(windows, axis=0)).mean(axis=0), *(q.mean(axis=0) for q in np.split(windows, 4))]
    return np.column_stack([*parts, stop - first])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    manifest = pd.read_csv(folder / "recordings.csv").sort_values("path", kind="stable")
    rows = np.vstack(
        [clip_statistics(pd.read_csv(folder / path), clips) for path, clips in manifest.groupby("path")]
    )
    labels, is_test = manifest["label"].to_numpy(str), (manifest["split"] == "test").to_numpy()
    trees = ExtraTreesClassifier(150, n_jobs=-1, random_state=0).fit(rows[~is_test], labels[~is_test])
    print(f"{trees.score(rows[is_test], labels[is_test]):.3f}")
