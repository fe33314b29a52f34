"""`tcn+selftrain` in plain PyTorch: the same network, augmentation, pseudo-labels and schedule.

It is given our statistics of the source.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_paper import BatchedLinear

from mordjax.adaptation import SourceStats, self_training, source_stats
from mordjax.features import augment, scaling
from mordjax.models import BottleneckTCN
from mordjax.training import Method, RunData, Task, loop, streams


def pool(hidden: Tensor) -> Tensor:
    mean = hidden.mean(1)
    return torch.cat([mean, ((hidden - mean[:, None]).square().mean(1) + 1e-4).sqrt()], 1)


class TCN(nn.Module):
    """As two-dimensional convolutions with channels last, which beat `nn.Conv1d` and `nn.Linear`."""

    def __init__(self, features: int, width: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(features, width, (1, 4), (1, 2)), nn.Conv2d(width, width, (1, 3))
        self.head = nn.Linear(2 * width, classes)
        self.to(memory_format=torch.channels_last)

    def embed(self, windows: Tensor) -> Tensor:
        image = windows[:, None, windows.shape[1] % 2 :].permute(0, 3, 1, 2)
        return pool(self.second(self.first(image).relu_()).relu_().permute(0, 2, 3, 1).flatten(1, 2))

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(self.embed(windows))


class Bottleneck(TCN):
    def __init__(self, features: int, like: BottleneckTCN, classes: int) -> None:
        super().__init__(features, like.width, classes)
        self.first = nn.Conv2d(features, like.bottleneck, (1, 2), (1, 2))
        self.second = nn.Conv2d(like.bottleneck, like.width, (1, 4))
        self.to(memory_format=torch.channels_last)


class LinearBottleneck(Bottleneck):
    """The same as matrix products."""

    def __init__(self, features: int, like: BottleneckTCN, classes: int) -> None:
        super().__init__(features, like, classes)
        self.first = nn.Linear(2 * features, like.bottleneck)
        self.second = nn.Linear(4 * like.bottleneck, like.width)

    def embed(self, windows: Tensor) -> Tensor:
        pairs = windows[:, windows.shape[1] % 2 :].reshape(len(windows), -1, 2 * windows.shape[2])
        narrow = self.first(pairs).relu_()
        neighbours = torch.cat([narrow[:, tap : tap + narrow.shape[1] - 3] for tap in range(4)], 2)
        return pool(self.second(neighbours).relu_())


class BatchedBottleneck(LinearBottleneck):
    """One for each run. The runs' windows follow each other in the batch."""

    def __init__(self, runs: int, features: int, like: BottleneckTCN, classes: int) -> None:
        super().__init__(features, like, classes)
        for name, layer in list(self.named_children()):
            setattr(self, name, RunsInTurn(runs, layer.in_features, layer.out_features))


class RunsInTurn(BatchedLinear):
    def forward(self, inputs: Tensor) -> Tensor:
        by_run = inputs.reshape(len(self.weight), -1, inputs.shape[-1])
        return super().forward(by_run).view(*inputs.shape[:-1], -1)


class Augmenter(NamedTuple):
    window: int
    length: int
    size: Tensor
    groups: Tensor

    def __call__(self, uniform: Tensor, frames: Tensor, starts: Tensor) -> Tensor:
        """`uniform` is (starts, features + groups + 1, 3)."""
        (views, count, features), size, last = frames.shape, self.size, self.window - 1
        unit = (uniform - 0.5) * 12**0.5
        span = ((augment.PACE * unit[:, -1:, 0]).exp() * (self.length - 1)).clamp(max=last)
        times = uniform[:, -1:, 1] * (last - span) + span * torch.linspace(0, 1, self.length)
        rows = (uniform[:, -1:, 2] * views).long() * count + starts[:, None] + times.round().long()
        dropout = (augment.DROPOUT * size).clamp(max=0.5)
        kept = (uniform[:, :features, 2] >= dropout) / (1 - dropout)
        gain = kept * (1 + augment.GAIN * size * unit[:, :features, 0])
        shift = augment.OFFSET * unit[:, :features, 1] + unit[:, features:-1, 0] @ self.groups
        windows = F.embedding(rows, frames.view(-1, features))
        return windows.mul_(gain[:, None]).add_((kept * size * shift)[:, None])


def pseudo_label(
    embeddings: Tensor, logits: Tensor, origin: Tensor, source_mix: Tensor, cluster_weight: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Pseudo-labels, their confidence rank within their class, and their mix."""

    def mix(labels: Tensor) -> Tensor:
        return labels.bincount(minlength=len(source_mix)) / len(labels)

    logits, directions = torch.where(source_mix > 0, logits, -1e4), F.normalize(embeddings - origin)
    sharpness = (
        cluster_weight * (1 - self_training.CROWDING * (mix(logits.argmax(1)) - source_mix).max()).relu()
    )
    scores = 2 * logits
    for _ in range(self_training.MIXTURE_ITERATIONS):
        membership = scores.softmax(1)
        mass = membership.sum(0) + 1e-6
        centres = membership.T @ directions / mass[:, None]
        closeness = directions @ centres.T - centres.square().sum(1) / 2
        scores = logits + sharpness * closeness + (sharpness / 10).clamp(max=1) * mass.log()
    top, order = scores.topk(2)
    labels, margin = order[:, 0], top[:, 0] - top[:, 1]
    same = labels[:, None] == labels
    return labels, (same & (margin <= margin[:, None])).sum(1) / same.sum(1), mix(labels)


def matched_scaler(
    source: SourceStats, moments: tuple[Tensor, Tensor], mix: Tensor, trust: float = 1
) -> tuple[Tensor, Tensor]:
    (mean, variance), (centre, gain), wanted = moments, source.scaler, mix @ source.mean
    wanted_variance = (mix @ source.square - wanted**2).clamp(min=0)
    strength = trust * (1 - source_stats.MATCHING_DECAY * (mix - source.mix).abs().sum() / 2).clamp(min=0)
    ratio = (wanted_variance + source_stats.VARIANCE_FLOOR) / (variance + source_stats.VARIANCE_FLOOR)
    stretch = ratio ** (strength / 2)
    means = source.mean[source.mix > 0]
    zero = mean - (mean + strength * (wanted - mean)).clamp(means.amin(0), means.amax(0)) / stretch
    return centre + zero / torch.where(gain > 0, gain, 1), gain * stretch


def scale(frames: Tensor, scaler: tuple[Tensor, Tensor], out: Tensor | None = None) -> Tensor:
    return torch.sub(frames, scaler[0], out=out).mul_(scaler[1]).clamp_(-scaling.CLIP, scaling.CLIP)


def windows_at(frames: Tensor, starts: Tensor, window: int) -> Tensor:
    return F.embedding(starts[:, None] + torch.arange(window), frames)


def evenly(stream: streams.Stream, size: int) -> Tensor:
    return stream.starts[((torch.arange(size) + 0.5) / size * stream.count).long()]


def train(
    method: Method,
    task: Task,
    data: RunData,
    source: SourceStats,
    moments: tuple[Tensor, Tensor],
    groups: Tensor,
) -> tuple[TCN, tuple[Tensor, Tensor]]:
    """The network and the target's scaler. All arrays are tensors."""
    hyper, size, offset = method.hyper, method.batch_size, int(data.source_frames)
    frames = scale(data.frames, source.scaler)
    features, rounds, warm = frames.shape[-1], method.rounds, method.warm_up_rounds
    restart = warm * method.steps // rounds
    network = TCN(features, method.encoder.width, task.classes)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=hyper.weight_decay, fused=True)
    length = round(method.crop * task.window)
    augmented = Augmenter(task.window, length, hyper.augmentation * source.nuisance, groups)
    pooled = evenly(data.target, loop.POOL_WINDOWS)
    anchors = windows_at(frames[0], evenly(data.source, loop.ORIGIN_WINDOWS), task.window)
    scaler = matched_scaler(source, moments, source.mix)

    def smoothed(labels: Tensor) -> Tensor:
        one_hot = F.one_hot(labels.long(), task.classes)
        return one_hot * (1 - hyper.label_smoothing) + hyper.label_smoothing / task.classes

    truth = smoothed(data.source.labels)
    for index in range(rounds):
        learning = index >= warm
        if index:
            with torch.no_grad():
                pieces = (
                    scale(windows_at(data.frames[0], s, task.window), scaler) for s in pooled.split(128)
                )
                embeddings = torch.cat([network.embed(piece) for piece in pieces])
                origin, logits = network.embed(anchors).mean(0), network.head(embeddings)
                labels, rank, mix = pseudo_label(embeddings, logits, origin, source.mix, hyper.cluster_weight)
            distance = float((mix - source.mix).abs().sum() / 2) if learning else 0
            trust = min(
                max((source_stats.FAR_MIX - distance) / (source_stats.FAR_MIX - source_stats.NEAR_MIX), 0), 1
            )
            scaler = matched_scaler(source, moments, mix, trust)
        if learning:
            scale(data.frames[:, offset:], scaler, out=frames[:, offset:])
            dropped = loop.FIRST_DROPPED * (rounds - index) / (rounds - warm)
            pseudo = trust * hyper.loss_weight * smoothed(labels) * (rank >= dropped)[:, None]
        for step in range(index * method.steps // rounds, (index + 1) * method.steps // rounds):
            phase = step / restart if step < restart else (step - restart) / (method.steps - restart)
            share = min(0.1 + 20 * phase, 1) * (0.5 + 0.5 * math.cos(math.pi * phase))
            optimiser.param_groups[0]["lr"] = hyper.learning_rate * share
            taught = torch.randint(int(data.source.count), (size,))
            starts, wanted = data.source.starts[taught], truth[taught]
            if learning:  # As in ours, a warm-up round leaves the target's windows out.
                guessed = torch.randint(len(pooled), (size,))
                starts, wanted = torch.cat([starts, pooled[guessed]]), torch.cat([wanted, pseudo[guessed]])
            windows = augmented(torch.rand(len(starts), features + len(groups) + 1, 3), frames, starts)
            optimiser.zero_grad()
            (F.cross_entropy(network(windows), wanted, reduction="sum") / size).backward()
            optimiser.step()
    return network, scaler
