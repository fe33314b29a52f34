"""Self-training on mTransSee's distance benchmark, against the same runs in plain PyTorch."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
import torch_adapt
import typer
from harness import compare, forked, study, torch_rows
from torch_paper import predict

import mordjax as mj
from mordjax.adaptation.source_stats import target_moments
from mordjax.data import WINDOW, Pair, Splitter, Timeline
from mordjax.features import featurize
from mordjax.training import Method, Task, get_method, pack
from mordjax.training.run import _source_stats

METHOD = "tcn+selftrain"
"""The general network of `adapt`."""


def prepare(manifest: Path, method: Method) -> tuple[Task, Any, Any]:
    """What PyTorch is given untimed: the features, the source's statistics and the target's moments."""
    dataset = mj.load_dataset(manifest)
    timeline = Timeline(dataset)
    pair = Pair(*(dataset.indices({"distance": metres}) for metres in (1.2, 2.4)), "1.2", "2.4")
    split = Splitter(timeline, ["distance"]).split(pair, seed=0)
    task = Task(method.featurizer(dataset.channels), WINDOW, len(dataset.classes))
    frames = featurize(task.featurizer, timeline.recordings, method.copies)
    data = pack(method, frames, timeline.labels, split, WINDOW)

    @jax.jit
    def measure(data: Any) -> Any:
        stats = _source_stats(method, task, data)
        return stats, target_moments(stats, data.target.sample_frames(data.frames, WINDOW))

    test = frames[split.test[:, None] + np.arange(WINDOW), 0], timeline.labels[split.test]
    return task, *jax.device_get([(data, *measure(data), task.featurizer.drift_groups), test])


def main(mtranssee: Path, runs: int = 10, steps: int = get_method(METHOD).steps) -> None:
    manifest, method = mtranssee / "distance.csv", replace(get_method(METHOD), steps=steps)
    pair = ("--vary", "distance", "--source", "distance=1.2", "--target", "distance=2.4")
    _, results = study(manifest, *pair, "--methods", METHOD, "--seeds", runs, "--steps", steps)
    ((task, *arrays),) = forked(lambda _: prepare(manifest, method))
    given, (windows, labels) = jax.tree.map(lambda array: torch.from_numpy(np.array(array)), arrays)

    def in_pytorch() -> float:
        began, scores = time.perf_counter(), []
        for _ in range(runs):
            network, scaler = torch_adapt.train(method, task, *given)
            right = predict(network, torch_adapt.scale(windows, scaler)).argmax(1) == labels
            scores.append(right.float().mean().item())
        print(f"PyTorch scored {np.mean(scores):.3f}.\n", end="", flush=True)
        return (time.perf_counter() - began) / runs

    peers = torch_rows("plain PyTorch", {"": in_pytorch})
    compare(
        f"A {METHOD} run of {steps:,} steps, from 1.2 m to 2.4 m: the mean of {runs}",
        results["train_seconds"].mean(),
        peers,
    )
    print(f"  Ours scored {results['micro_f1'].mean():.3f}. Neither time includes features or compilation.")


if __name__ == "__main__":
    typer.run(main)
