"""One `uda` step, per run: `mordjax study` against a PyTorch loop, runs batched by hand, and skada."""

from functools import partial

import numpy as np
import torch
import typer
from harness import compare, seconds_per_call, study, torch_rows
from pandas_features import frame_features, point_table
from skada.deep import DANN
from skada.deep.modules import GradientReversalLayer
from torch import Tensor, nn
from torch_paper import STEPS, Network, Streams, dense, make_streams, stepper

import mordjax as mj
from mordjax.data import Timeline

BATCHES_OF_RUNS = (16, 32, 64)


def torch_step(streams: Streams, batch_size: int, runs: int = 1, tuned: bool = True) -> float:
    network = Network("uda", streams.signals.shape[1], int(streams.labels.max()) + 1, runs, tuned)
    return seconds_per_call(stepper(network, streams, batch_size), warm_up=5) / runs


class SkadaNetwork(Network):
    def forward(self, signals: Tensor, sample_weight: None = None) -> Tensor:
        return super().forward(signals)


class SkadaDiscriminator(nn.Module):
    """The paper's, with one output, as skada's loss wants."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = dense(1, width, 32, 1)

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.layers(GradientReversalLayer.apply(embeddings, 1.0)).sigmoid()[:, 0]


def skada_step(streams: Streams, batch_size: int, tuned: bool, steps: int = 40) -> float:
    """The last of three epochs, with every window gathered beforehand."""
    rows = torch.cat([starts[torch.randint(len(starts), (steps * batch_size,))] for starts in streams.starts])
    network = SkadaNetwork("cnn", streams.signals.shape[1], int(streams.labels.max()) + 1, tuned=tuned)
    model = DANN(
        network,
        "encoder",
        domain_classifier=SkadaDiscriminator(network.head[0].in_features),
        optimizer=partial(torch.optim.Adam, fused=True),
        lr=1e-3,
        batch_size=batch_size,
        max_epochs=3,
        train_split=None,
        verbose=0,
    )
    model.fit(streams.signals[rows].numpy(), streams.labels[rows].numpy(), np.repeat([1, -1], len(rows) // 2))
    return model.history[-1, "dur"] / model.history[-1, "train_batch_count"]


def main(window: int = 40, batch_size: int = 64, runs: int = 20) -> None:
    dataset = mj.load_dataset("sim:static")
    ambience = dataset.values("ambience")[0]
    pair = ("--vary", "height", "--source", "height=7", "--target", "height=53")
    place = ("--source", f"ambience={ambience}", "--target", f"ambience={ambience}")
    sizes = ("--window", window, "--batch-size", batch_size, "--seeds", runs, "--steps", STEPS)
    _, results = study("sim:static", *pair, *place, *sizes, "--methods", "uda")

    timeline = Timeline(dataset.where(ambience=ambience), window)
    starts = [timeline.windows_of(timeline.dataset.indices({"height": height})) for height in (7, 53)]
    frames = frame_features(point_table(timeline.recordings))
    given = make_streams(frames, timeline.labels, starts, window), batch_size
    batched = {f"{count} runs": partial(torch_step, *given, count) for count in BATCHES_OF_RUNS}
    layouts = {"nn.Conv1d": False, "tuned layout": True}
    peers = {}
    for layout, tuned in layouts.items():
        peers |= torch_rows("plain PyTorch loop", {layout: partial(torch_step, *given, 1, tuned)})
    peers |= torch_rows("PyTorch batched by hand", batched)
    for layout, tuned in layouts.items():
        peers |= torch_rows("skada", {layout: partial(skada_step, *given, tuned)})
    title = f"A uda step, per run: window {window}, batch size {batch_size}, {runs} runs"
    compare(title, results["train_seconds"].mean() / STEPS, peers, "µs")
    print("  Ours is the study's training time over its steps, so it includes scaling, scoring and storing.")


if __name__ == "__main__":
    typer.run(main)
