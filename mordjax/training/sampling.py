"""From a run's arrays to the minibatch of each step."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from numpy.typing import NDArray

from mordjax.adaptation import SourceStats
from mordjax.errors import MordjaxError
from mordjax.features import Scaler, augment_windows, gather_windows
from mordjax.features.featurizers import DRIFTS
from mordjax.runtime.kernels.arrays import random_bits
from mordjax.training.method import MAX_BATCH_FRAMES, Hyper, Method
from mordjax.training.objective import Minibatch
from mordjax.training.streams import RunData, Task

SHORTEST_CROP = 12
"""Frames that give a TCN three outputs. With fewer, it cannot learn the deviation that a whole window has."""


class Draws(NamedTuple):
    """Which windows each step learns from, drawn ahead: a row a step."""

    key: Array
    starts: Array
    lengths: Array | None
    labels: Array
    target_rows: Array | None
    """The unlabelled windows' places in the target stream."""

    def only_labelled(self) -> Self:
        starts, lengths = jax.tree.map(
            lambda rows: rows[:, : self.labels.shape[1]], (self.starts, self.lengths)
        )
        return self._replace(starts=starts, lengths=lengths, target_rows=None)

    def at(self, step: Array | int) -> Self:
        return jax.tree.map(lambda rows: lax.dynamic_index_in_dim(rows, step, keepdims=False), self)


def draw_windows(method: Method, key: Array, data: RunData, target_ratio: int = 1) -> Draws:
    """A batch from each stream for each step, and `target_ratio` batches from the unlabelled one."""
    streams = (data.source, data.labelled, data.target if method.trains_on_unlabelled else None)
    # One draw for all three streams, used or not, so that methods with one seed see the same batches.
    bits = random_bits(key, method.steps, (2 + target_ratio) * method.batch_size + 2)
    numbers = jnp.split(
        (bits[:, 2:] >> 1).astype(jnp.int32), [method.batch_size, 2 * method.batch_size], axis=1
    )
    drawn, labels, target_rows = [], [numbers[0][:, :0]], None
    for stream, number in zip(streams, numbers, strict=True):
        if stream is not None:
            rows = lax.rem(number, stream.count)
            windows = stream.take(rows)
            drawn.append((windows.starts, windows.lengths))
            if windows.labels is None:
                target_rows = rows
            else:
                labels.append(windows.labels)
    starts, lengths = jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=1), *drawn)
    return Draws(bits[:, :2], starts, lengths, jnp.concatenate(labels, axis=1), target_rows)


def crop_length(method: Method, window: int) -> int:
    return max(round(method.crop * window), min(SHORTEST_CROP, window))


class Role(NamedTuple):
    """What a network is shown, and how that is disturbed. The default is for a network on its own."""

    shown: NDArray[np.float32] | None = None
    """(features,) 0 for those that are hidden from it."""
    drifts: tuple[str, ...] = tuple(DRIFTS)
    """The groups of features that shift together."""
    drifts_in_gain: bool = False
    """Whether all levels also shift by the same number of dB."""

    def hide(self, scaler: Scaler) -> Scaler:
        return scaler if self.shown is None else Scaler(scaler.centre, scaler.gain * self.shown)


class Sampler:
    """Makes the minibatch of one row of `Draws`. `scaler` is the target's."""

    def __init__(
        self,
        method: Method,
        task: Task,
        data: RunData,
        stats: SourceStats,
        hyper: Hyper,
        scaler: Scaler,
        role: Role,
    ) -> None:
        if method.batch_size * task.window > MAX_BATCH_FRAMES:
            raise MordjaxError(f"batch_size × window is over {MAX_BATCH_FRAMES:,}. Lower one of them.")
        self.method, self.task, self.data, self.role = method, task, data, role
        self.scalers = role.hide(stats.scaler), role.hide(scaler)
        self.noise = hyper.augmentation * stats.nuisance * (1 if role.shown is None else role.shown)
        self.groups: ArrayLike = task.featurizer.drift_groups * np.isin(list(DRIFTS), role.drifts)[:, None]
        if role.drifts_in_gain:
            self.groups = jnp.vstack([self.groups, _gain_group(task, stats)])
        self.among = _competing_classes(method, task, data)
        self.plain = self._scaler(jnp.arange(data.frames.shape[1]), data.frames.ndim - 1)(data.frames[0])

    def __call__(self, draw: Draws, pseudo_labels: Array | None = None) -> Minibatch:
        """`pseudo_labels` has a row for each window of the target stream."""
        windows = gather_windows(self.plain, draw.starts, self.task.window, draw.lengths)
        drawn = None if pseudo_labels is None or draw.target_rows is None else pseudo_labels[draw.target_rows]
        augmented = self._augment(draw) if self.method.augment else None
        return Minibatch(windows, draw.labels, augmented, drawn, self.among)

    def _augment(self, draw: Draws) -> Array:
        task = self.task
        frames = self.data.frames if self.method.copies else self.data.frames[:1]
        # Scaling each window as it is drawn spares a copy of every view.
        scaler = self._scaler(draw.starts, frames.ndim)
        return augment_windows(
            draw.key,
            frames,
            draw.starts,
            task.window,
            crop_length(self.method, task.window),
            self.noise,
            self.groups,
            scaler,
            draw.lengths,
            task.labels_last_frame,
            self.method.copies,
        )

    def _scaler(self, positions: Array, ndim: int) -> Scaler:
        source, target = self.scalers
        return source.where(positions < self.data.source_frames, target, ndim)


def _gain_group(task: Task, stats: SourceStats) -> Array:
    """(features,) a change of the radar's gain, as a row of `augment_windows`' groups.

    The group of levels shifts each by its own `nuisance`, which no real gain does. This shifts all alike, by
    twice as much as the steadiest: where a level tells the classes, that is little.
    """
    is_level = task.featurizer.is_level & (stats.scaler.gain > 0)
    decibels = jnp.min(stats.nuisance / stats.scaler.gain, where=is_level, initial=DRIFTS["(dB)"])
    return jnp.where(is_level, 2 * decibels * stats.scaler.gain / (stats.nuisance + 1e-6), 0)


def _competing_classes(method: Method, task: Task, data: RunData) -> Array | None:
    """A target's labels only tell apart the classes that they cover.

    If they counted against the others too, the network would learn that those never occur in the target.
    """
    if data.source is None or data.labelled is None:
        return None
    covered = data.labelled.classes_present(task.classes)
    return jnp.repeat(jnp.stack([jnp.ones_like(covered), covered]), method.batch_size, axis=0)
