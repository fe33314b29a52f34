"""Scoring every window of a long recording, against PyTorch on batches of its windows."""

from functools import partial

import numpy as np
import torch
import typer
from harness import compare, forked, seconds_per_call, torch_rows
from numpy.typing import NDArray
from pandas_features import point_table
from torch_adapt import TCN
from torch_paper import Network, predict

import mordjax as mj
from mordjax.features import featurize
from mordjax.training import get_method

CLASSES = 5
BATCH_SIZES = (256, 1_024)


def ours(name: str, count: int, window: int) -> tuple[float, float, NDArray[np.float32]]:
    """Seconds from the features, seconds from the points, and the scaled features."""
    dataset = mj.load_dataset("sim:static")
    model = mj.fit(dataset, source={"height": 7}, method=name, window=window, steps=10)
    recordings = [entry.recording for entry in dataset.entries]
    points = point_table(recordings * -(-count // sum(map(len, recordings)))).query(f"frame < {count}")
    recording = mj.Recording.from_points(points.pop("frame"), dict(points.items()))
    frames, starts = featurize(model.featurizer, [recording]), np.arange(count - window + 1)
    return (
        seconds_per_call(
            lambda: model.network.score(frames, starts, lambda _, logits: logits, embeddings=False)
        ),
        seconds_per_call(lambda: model.predict(recording)),
        np.array(model.network.scaler(frames)),
    )


def in_pytorch(name: str, frames: NDArray[np.float32], window: int, tuned: bool, batch_size: int) -> float:
    width = frames.shape[1]
    windows = torch.from_numpy(frames).view(-1).unfold(0, window * width, width)
    if name == "cnn":
        network = Network(name, window * width, CLASSES, tuned=tuned)
    else:
        network = TCN(width, get_method(name).encoder.width, CLASSES)
        windows = windows.view(-1, window, width)
    predict(network, windows[:batch_size], batch_size)
    return seconds_per_call(lambda: predict(network, windows, batch_size), warm_up=0, at_least=0.3)


def main(frames: int = 36_000, window: int = 40) -> None:
    for name, layouts in {"cnn": ("nn.Conv1d", "tuned layout"), "tcn": ("tuned layout",)}.items():
        ((seconds, whole, features),) = forked(lambda _, name=name: ours(name, frames, window))
        peers = {}
        for layout in layouts:
            score = partial(in_pytorch, name, features, window, layout == "tuned layout")
            batched = {f"batches of {size:,}": partial(score, size) for size in BATCH_SIZES}
            peers |= torch_rows(f"PyTorch, {layout}", batched)
        compare(
            f"Every window of {frames:,} simulated frames' features, by {name}, warm", seconds, peers, "ms"
        )
        print(f"  model.predict, which starts from the points, took {whole * 1e3:,.1f} ms.")


if __name__ == "__main__":
    typer.run(main)
