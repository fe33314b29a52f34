"""The second stage of an ensemble's run: its specialist network and its kernel."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from mordjax.adaptation import pseudo_label
from mordjax.adaptation.source_stats import mix_trust
from mordjax.features import Scaler
from mordjax.models.encoders import RECEPTIVE_FIELD, WindowStatistics
from mordjax.models.kernel import PROTOTYPES, fit_kernel, kernel_scores
from mordjax.models.networks import blend
from mordjax.training.loop import POOL_WINDOWS, Loop, Progress
from mordjax.training.method import MAX_STEPS, Method
from mordjax.training.sampling import Role, draw_windows
from mordjax.training.streams import RunData, Stream, Task

SPECIALIST_DRIFTS = ("(dB)",)
"""A radar's gain drifts even in one place. Positions and counts are left as they are."""
DROPPED = 0.2
"""The share of each class's pseudo-labels, the least confident, that the specialists do not learn."""
PIECE = 64
"""Windows are summed up in pieces of this many, which stay in a core's cache."""
OVERLAP = 6
"""Prototypes are at most this many times as many as the windows that do not overlap."""


class Prototypes(NamedTuple):
    """Labelled windows for the kernel: a row for each."""

    statistics: Array
    labels: Array
    used: Array
    independent: Array
    """About how many of the used ones do not overlap, a scalar."""


def general_role(method: Method, task: Task) -> Role:
    if not method.specialists:
        return Role()
    return Role((~task.featurizer.absolute).astype(np.float32), min_frames=RECEPTIVE_FIELD)


def add_specialists(general: Loop, progress: Progress, key: Array) -> dict[str, Any]:
    """An `Ensemble`'s variables, from its trained general network.

    In self-training, the specialists also learn the target's windows as the rest of the ensemble labels them.
    """
    method, task, data, stats, hyper = general[:5]
    scalers, pseudo_labels = (stats.scaler, progress.scaler), None
    kernel = fit_on(labelled_prototypes(task, data, scalers), task.classes)
    if method.self_training and data.target is not None:
        statistics = window_statistics(task, data, data.target, scalers)
        _, logits = general.recognise_pool(progress.state.variables, progress.scaler)
        scores, distance = kernel_scores(kernel, statistics)
        logits = blend(logits, logits, scores, distance, 1.0)
        found = pseudo_label(logits, logits, logits[0], stats.mix, 0.0)
        trust = mix_trust(stats, found.mix)
        pseudo_labels = trust * found.weights(DROPPED, hyper.label_smoothing)
        used = (trust > 0.5) & (found.rank >= DROPPED)
        pool = Prototypes(statistics[::2], found.labels[::2], used[::2], used[::2].sum() / OVERLAP)
        kernel = fit_on(
            [*labelled_prototypes(task, data, scalers, PROTOTYPES - POOL_WINDOWS // 2), pool], task.classes
        )

    assert method.specialists is not None
    steps = round(method.specialists.step_ratio * method.steps * (0.75 if method.self_training else 1))
    # It keeps the self-training's stream of target windows, in one round.
    rounds = method.self_training and replace(method.self_training, rounds=1, warm_up=0)
    own = replace(
        method,
        steps=min(max(steps, 1), MAX_STEPS),
        copies=0,
        loss=None,
        specialists=None,
        self_training=rounds,
    )
    init_key, draw_key = jax.random.split(key)
    role = Role(drifts=SPECIALIST_DRIFTS, min_frames=RECEPTIVE_FIELD)
    loop = Loop(own, task, data, stats, hyper, draw_windows(own, draw_key, data), role)
    trained = loop.take_steps(
        loop.begin(init_key, progress.scaler, None), 0, own.steps, loop.draws, pseudo_labels
    )

    variables = progress.state.variables
    for name, tree in trained.state.variables.items():
        variables[name]["specialist"] = tree
    variables["params"] |= {
        "kernel": kernel,
        "general_inputs": jnp.asarray(general.role.shown),
        "specialist_weight": jnp.float32(1),
    }
    return variables


def window_statistics(task: Task, data: RunData, stream: Stream, scalers: Sequence[Scaler]) -> Array:
    """(windows, statistics) for a stream without padding. `scalers` are the source's and the target's."""

    def summarise(piece: Stream) -> Any:
        scaler = scalers[0].where(piece.starts < data.source_frames, scalers[1], data.frames.ndim)
        return WindowStatistics().apply({}, scaler(piece.windows(data.frames, task.window)))

    count = len(stream.starts)
    return lax.map(summarise, stream.take(jnp.arange(count).reshape(-1, PIECE))).reshape(count, -1)


def choose_prototypes(
    task: Task, data: RunData, stream: Stream, scalers: Sequence[Scaler], size: int
) -> Prototypes:
    """At most `size` of a labelled stream's windows, spread evenly."""
    independent = _independent(task, stream)
    count = jnp.minimum(jnp.minimum(stream.count, size).astype(jnp.float32), jnp.ceil(OVERLAP * independent))
    positions = jnp.minimum((jnp.arange(size, dtype=jnp.float32) + 0.5) / count, 1) * stream.count.astype(
        jnp.float32
    )
    chosen = stream.take(jnp.minimum(positions.astype(jnp.int32), stream.count - 1))
    assert chosen.labels is not None
    used = jnp.arange(size, dtype=jnp.float32) < count
    return Prototypes(
        window_statistics(task, data, chosen, scalers), chosen.labels, used, jnp.minimum(independent, count)
    )


def labelled_prototypes(
    task: Task, data: RunData, scalers: Sequence[Scaler], size: int = PROTOTYPES
) -> list[Prototypes]:
    """The source and the target's labels share the room equally."""
    streams = [stream for stream in (data.source, data.labelled) if stream is not None]
    parts = [choose_prototypes(task, data, stream, scalers, size // len(streams)) for stream in streams]
    if data.source is not None and data.labelled is not None:
        # With labels for only some classes, all of the target would lie nearest to those.
        is_whole = (
            data.labelled.classes_present(task.classes) >= data.source.classes_present(task.classes)
        ).all()
        parts[1] = parts[1]._replace(
            used=parts[1].used & is_whole, independent=parts[1].independent * is_whole.astype(jnp.float32)
        )
    return parts


def fit_on(parts: Sequence[Prototypes], classes: int) -> dict[str, Array]:
    statistics, labels, used = jax.tree.map(lambda *x: jnp.concatenate(x), *(part[:3] for part in parts))
    return fit_kernel(
        statistics, labels, used, classes, jnp.stack([part.independent for part in parts]).sum()
    )


def _independent(task: Task, stream: Stream) -> Array:
    """The frames that a stream's windows cover, in windows. Clips never overlap."""
    if task.is_clips:
        return stream.count.astype(jnp.float32)
    new_frames = jnp.minimum(jnp.diff(stream.starts, prepend=-task.window), task.window)
    return (
        jnp.sum(new_frames, where=jnp.arange(len(new_frames)) < stream.count).astype(jnp.float32)
        / task.window
    )
