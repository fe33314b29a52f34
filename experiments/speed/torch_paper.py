"""The paper's networks and training step in PyTorch, for one run or several batched by hand."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
import torch._dynamo  # An optimiser imports this when first made, which would be timed as training.
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from mordjax.data import Starts, covered_frames

STEPS = 1_500


class BatchedLinear(nn.Module):
    """An `nn.Linear` for each run: (runs, batch, inputs) → (runs, batch, outputs)."""

    def __init__(self, runs: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(runs, inputs, outputs) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(runs, 1, outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, inputs, self.weight)


def dense(runs: int, *widths: int) -> nn.Sequential:
    layers = [nn.Linear(*pair) if runs == 1 else BatchedLinear(runs, *pair) for pair in pairwise(widths)]
    return nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU(inplace=True))][:-1])


class Convolutions(nn.Module):
    """([runs,] batch, length) → ([runs,] batch, outputs).

    `nn.Conv1d` with one channel has no fast kernel. `tuned` makes a channel of each run, or of each window of
    a lone run, and convolves depthwise with channels last: the fastest of the layouts that we tried.
    """

    def __init__(self, runs: int, tuned: bool) -> None:
        super().__init__()
        self.runs, self.tuned = runs, tuned
        self.layers = nn.ModuleList(nn.Conv1d(runs, runs, 20, stride=2, groups=runs) for _ in range(3))
        for layer in self.layers:  # As ours start, so that no ReLU is dead.
            kernel = torch.randn_like(layer.weight) * 0.1**0.5
            layer.weight.data, layer.bias.data = kernel - kernel.mean(2, keepdim=True), layer.bias.data * 0

    def forward(self, signals: Tensor) -> Tensor:
        if not self.tuned:
            hidden = signals[:, None] if self.runs == 1 else signals.transpose(0, 1)
            for layer in self.layers:
                hidden = layer(hidden).relu_()
            return hidden[:, 0] if self.runs == 1 else hidden.transpose(0, 1)
        lanes = len(signals)
        hidden = signals.view(lanes, -1, signals.shape[-1], 1).transpose(0, 1)
        hidden = hidden.contiguous(memory_format=torch.channels_last)
        for layer in self.layers:
            kernel, bias = layer.weight[..., None].expand(lanes, 1, 20, 1), layer.bias.expand(lanes)
            hidden = F.conv2d(hidden, kernel, bias, stride=(2, 1), groups=lanes).relu_()
        return hidden.transpose(0, 1).reshape(*signals.shape[:-1], -1).contiguous()


class Network(nn.Module):
    """The paper's `mlp`, its `cnn`, or with any other name the CNN and its discriminator."""

    def __init__(self, method: str, inputs: int, classes: int, runs: int = 1, tuned: bool = False) -> None:
        super().__init__()
        self.runs, self.discriminator = runs, None
        if method == "mlp":
            self.encoder, self.head = nn.Identity(), dense(runs, inputs, 16, 16, classes)
            return
        for _ in range(3):
            inputs = (inputs - 20) // 2 + 1
        self.encoder, self.head = Convolutions(runs, tuned), dense(runs, inputs, 32, 16, classes)
        if method != "cnn":
            self.discriminator = dense(runs, inputs, 32, 2)

    def forward(self, signals: Tensor) -> Tensor:
        return self.head(self.encoder(signals))

    def loss(self, signals: Tensor, labels: Tensor, strength: Tensor) -> Tensor:
        """The sum of the runs' objectives, on equal batches: source, labelled target, unlabelled target."""
        embeddings, taught = self.encoder(signals), labels.shape[-1]
        total = cross_entropy(self.head(embeddings[..., :taught, :]), labels)
        if self.discriminator is not None:
            size = embeddings.shape[-2] - taught
            if taught > size:
                embeddings = torch.cat([embeddings[..., :size, :], embeddings[..., taught:, :]], dim=-2)
            domains = (torch.arange(2 * size) // size).expand(embeddings.shape[:-1])
            reversed_ = torch.lerp(embeddings.detach(), embeddings, -strength)
            total = total + cross_entropy(self.discriminator(reversed_), domains)
        return total if self.runs == 1 else total * self.runs


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, -2), labels.flatten())


class Streams(NamedTuple):
    signals: Tensor
    """Every window of the scaled frames, flattened: a view, so none is stored."""
    labels: Tensor
    starts: list[Tensor]


def make_streams(
    frames: NDArray[np.float32], labels: NDArray[np.int32], starts: Sequence[Starts], window: int
) -> Streams:
    """Scaled by the frames of the first stream, the source."""
    source = frames[covered_frames(starts[0], window)]
    scaled = torch.as_tensor(((frames - source.mean(axis=0)) / (source.std(axis=0) + 1e-6)).clip(-5, 5))
    signals = scaled.reshape(-1).unfold(0, window * frames.shape[1], frames.shape[1])
    return Streams(signals, torch.as_tensor(labels).long(), [torch.as_tensor(s).long() for s in starts])


def stepper(network: Network, streams: Streams, batch_size: int, steps: int = STEPS) -> Callable[[], None]:
    """A function that draws batches, gathers their windows and takes one step of fused Adam."""
    optimiser = torch.optim.Adam(network.parameters(), 1e-3, fused=True, capturable=streams.signals.is_cuda)
    shape = (batch_size,) if network.runs == 1 else (network.runs, batch_size)
    taught = batch_size * (len(streams.starts) - (network.discriminator is not None))
    ramp = torch.zeros(())

    def step() -> None:
        rows = torch.cat([starts[torch.randint(len(starts), shape)] for starts in streams.starts], dim=-1)
        signals = streams.signals.index_select(0, rows.view(-1)).view(*rows.shape, -1)
        optimiser.zero_grad()
        network.loss(signals, streams.labels[rows[..., :taught]], ramp.tanh()).backward()
        optimiser.step()
        ramp.add_(5 / steps)

    return step


@torch.inference_mode()
def predict(network: nn.Module, windows: Tensor, batch_size: int = 256) -> Tensor:
    return torch.cat([network(batch.contiguous()) for batch in windows.split(batch_size)])
