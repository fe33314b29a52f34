"""One training step of the ensemble's networks, with its augmentation, against the same in plain PyTorch."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import torch.nn.functional as F
import typer
from generated import generate
from harness import compare, forked, seconds_per_call, study, torch_rows
from torch_adapt import Augmenter, Bottleneck, LinearBottleneck

import mordjax as mj
from mordjax.data import WINDOW
from mordjax.features.featurizers import DRIFTS

METHOD = mj.get_method("bottleneck")
FRAMES, CLASSES = 30_000, 5


def torch_step(kind: type[Bottleneck], features: int, window: int) -> float:
    """On frames that are scaled already, which ours are not."""
    network, size = kind(features, METHOD.encoder, CLASSES), METHOD.batch_size
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    frames, labels = torch.randn(1 + METHOD.copies, FRAMES // 3, features), torch.rand(FRAMES, CLASSES)
    groups = torch.zeros(len(DRIFTS), features)
    augmented = Augmenter(window, round(METHOD.crop * window), torch.ones(features), groups)

    def step() -> None:
        starts = torch.randint(frames.shape[1] - window, (size,))
        windows = augmented(torch.rand(size, features + len(groups) + 1, 3), frames, starts)
        optimiser.zero_grad()
        F.cross_entropy(network(windows), labels[starts]).backward()
        optimiser.step()

    return seconds_per_call(step, warm_up=20, at_least=1)


def main(window: int = WINDOW, runs: int = 10) -> None:
    with TemporaryDirectory() as folder:
        forked(lambda _: generate(Path(folder), FRAMES, 10, classes=CLASSES))
        pair = ("--vary", "place", "--source", "place=near", "--window", window)
        _, results = study(folder, *pair, "--methods", METHOD.name, "--seeds", runs)
        (features,) = forked(lambda _: len(METHOD.featurizer(mj.load_dataset(folder).channels).names))
    layouts = {"channels last": Bottleneck, "nn.Linear": LinearBottleneck}
    steps = {name: partial(torch_step, kind, features, window) for name, kind in layouts.items()}
    title = f"A step of {METHOD.name}: {METHOD.batch_size} windows of {window} frames of {features} features"
    compare(title, results["train_seconds"].mean() / METHOD.steps, torch_rows("plain PyTorch", steps), "µs")
    print("  Ours is the study's training time over its steps, so it includes scaling, scoring and storing.")


if __name__ == "__main__":
    typer.run(main)
