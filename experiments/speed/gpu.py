"""A training step on a GPU, per run: `mordjax study` against PyTorch, batched by hand, as a CUDA graph."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import torch.nn.functional as F
import torch_paper
import typer
from generated import generate
from harness import compare, forked, seconds_per_call, study
from torch_adapt import Augmenter, BatchedBottleneck

import mordjax as mj
from mordjax.data import WINDOW
from mordjax.features.featurizers import DRIFTS

FRAMES, CLASSES, REPLAYS = 30_000, 5, 100
Step = Callable[[], None]


def uda_step(features: int, runs: int, tuned: bool) -> Step:
    signals = torch.randn(FRAMES * features).unfold(0, WINDOW * features, features)
    starts = list(torch.arange(len(signals)).chunk(2))
    streams = torch_paper.Streams(signals, torch.randint(CLASSES, (FRAMES,)), starts)
    network = torch_paper.Network("uda", signals.shape[1], CLASSES, runs, tuned)
    return torch_paper.stepper(network, streams, mj.get_method("uda").batch_size)


def bottleneck_step(features: int, runs: int) -> Step:
    """On frames that are scaled already, which ours are not."""
    method = mj.get_method("bottleneck")
    network, size = BatchedBottleneck(runs, features, method.encoder, CLASSES), runs * method.batch_size
    optimiser = torch.optim.AdamW(network.parameters(), fused=True, capturable=True)
    frames, labels = torch.randn(1 + method.copies, FRAMES // 3, features), torch.rand(FRAMES, CLASSES)
    groups = torch.zeros(len(DRIFTS), features)
    augmented = Augmenter(WINDOW, round(method.crop * WINDOW), torch.ones(features), groups)

    def step() -> None:
        starts = torch.randint(frames.shape[1] - WINDOW, (size,))
        windows = augmented(torch.rand(size, features + len(groups) + 1, 3), frames, starts)
        optimiser.zero_grad()
        F.cross_entropy(network(windows), labels[starts]).backward()
        optimiser.step()

    return step


def graphed_seconds(make_step: Callable[[], Step], _: int) -> float:
    torch.set_default_device("cuda")
    torch.backends.cudnn.benchmark = True
    step, graph = make_step(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        step()

    def replay() -> None:
        for _ in range(REPLAYS):
            graph.replay()
        torch.cuda.synchronize()

    return seconds_per_call(replay) / REPLAYS


PEERS = {
    "uda": {"channels first": partial(uda_step, tuned=False), "channels last": partial(uda_step, tuned=True)},
    "bottleneck": {"batched products": bottleneck_step},
}


def race(folder: Path, name: str, runs: int) -> None:
    method, pair = mj.get_method(name), ("--vary", "place", "--source", "place=near")
    _, results = study(folder, *pair, "--methods", name, "--seeds", runs)
    (features,) = forked(lambda _: len(method.featurizer(mj.load_dataset(folder).channels).names))
    peers = {
        f"PyTorch, {layout}": forked(partial(graphed_seconds, partial(make, features, runs)))[0] / runs
        for layout, make in PEERS[name].items()
    }
    compare(
        f"A {name} step, per run: {runs} runs", results["train_seconds"].mean() / method.steps, peers, "µs"
    )


def main(runs: list[int] = (20, 100)) -> None:
    with TemporaryDirectory() as folder:
        forked(lambda _: generate(Path(folder), FRAMES, 10, classes=CLASSES))
        for name in PEERS:
            for count in runs:
                race(Path(folder), name, count)
    print("\nOurs is the study's training time over its steps, so it includes scaling, scoring and storing.")


if __name__ == "__main__":
    typer.run(main)
