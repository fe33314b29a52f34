"""An ensemble's run: the general network, any self-training, then the specialist network and the kernel."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from mordjax.adaptation import SourceStats
from mordjax.adaptation.source_stats import matched_scaler
from mordjax.data import WINDOW
from mordjax.features import Scaler
from mordjax.models.encoders import RECEPTIVE_FIELD
from mordjax.models.kernel import KernelRidge
from mordjax.models.networks import ADAPTED_SHARES, SHARES
from mordjax.training.fine_tuning import self_train
from mordjax.training.loop import Loop, Progress
from mordjax.training.method import MAX_DRAWS, MAX_STEPS, Hyper, Method
from mordjax.training.optimiser import with_schedule
from mordjax.training.prototypes import Candidates, independent_windows, learn_kernel
from mordjax.training.sampling import Role, draw_windows
from mordjax.training.streams import RunData, Task, either

SPECIALIST_DRIFTS = ("(dB)",)
"""A radar's gain drifts even in one place. Positions and counts are left as they are."""
GAIN_DRIFT = 8.0
"""In dB, for the kernel."""
SPECIALIST_AUGMENTATION = 0.5
"""As a multiple of the general network's."""
USUAL_EXAMPLES = 500
"""The specialist's steps follow the square root of the examples that do not overlap, over this."""
FEWEST_STEPS, MOST_STEPS = 1 / 2, 8
MIX_WINDOWS, COVERAGE_WINDOWS = 1_024, 256
COVERED = 0.7
"""The kernel's distance to a labelled window, within which a window needs no pseudo-label."""
LABELLED_REACH = 1.3
"""A few labels lie far apart, so a window may be this many times as far from them and still count as near."""


class TrainedEnsemble(NamedTuple):
    variables: dict[str, Any]
    scaler: Scaler
    """For the target."""
    losses: Array
    """Of the general network, before any self-training."""


def general_role(method: Method, task: Task) -> Role:
    if not method.specialists:
        return Role()
    return Role((~task.featurizer.absolute).astype(np.float32), drifts_in_gain=True)


def train_ensemble(
    method: Method,
    task: Task,
    key: Array,
    data: RunData,
    stats: SourceStats,
    hyper: Hyper,
    moments: tuple[Array, Array] | None,
) -> TrainedEnsemble:
    """`moments` are the target's, for a method that rescales it.

    Where self-training is not kept and the target has no labels, the result is that of the method without it.
    """
    init_key, draw_key = jax.random.split(key)
    first = replace(method, self_training=None, scaling="source")
    general = Loop(
        first, task, data, stats, hyper, draw_windows(first, draw_key, data), general_role(method, task)
    )
    progress = general.begin(init_key, _first_scaler(method, task, data, stats, moments), None)
    progress = general.take_steps(progress, 0, method.steps, general.draws)
    variables, scaler, parts = progress.state.variables, progress.scaler, _labelled(task, data)
    examples = jnp.stack([part.independent for part in parts]).sum()

    def kernel_of(parts: list[Candidates], scaler: Scaler) -> dict[str, Array]:
        return learn_kernel(task, data, parts, (stats.scaler, scaler), _gain_drift(task, stats))

    if method.self_training and data.target is not None:
        of_labels = None if data.labelled is None else kernel_of(parts, scaler)
        is_needed = jnp.bool_(True) if of_labels is None else ~_labels_suffice(general, of_labels, scaler)
        matched = moments if method.scaling == "matched" else None
        variables, scaler, pool, is_adapted = self_train(
            method, general, progress, matched, is_needed, jax.random.fold_in(key, 2)
        )
        parts.append(Candidates(pool, independent_windows(task, data.target), is_adapted))
        anew = partial(kernel_of, parts, scaler)
        kernel = anew() if of_labels is None else lax.cond(is_adapted, anew, lambda: of_labels)
    else:
        is_adapted, kernel = jnp.bool_(False), kernel_of(parts, scaler)

    # After self-training, a specialist that knows only the labels would pull the answers back.
    specialist = _specialist(general, scaler, jnp.where(is_adapted, 0, examples), jax.random.fold_in(key, 1))
    for name, tree in specialist.state.variables.items():
        variables[name]["specialist"] = tree
    variables["params"] |= {
        "kernel": kernel,
        "general_inputs": jnp.asarray(general.role.shown),
        "shares": jnp.where(is_adapted, np.array(ADAPTED_SHARES, np.float32), np.array(SHARES, np.float32)),
        "specialist_weight": jnp.float32(1),
        "reach": jnp.where(data.labels_every_class(task.classes), LABELLED_REACH, 1.0).astype(jnp.float32),
    }
    return TrainedEnsemble(variables, scaler, progress.losses)


def _labels_suffice(general: Loop, kernel: dict[str, Array], scaler: Scaler) -> Array:
    """Whether the target has labels of every class, and most of it lies near labelled windows.

    The specialists then answer for it, and know more than the general network's pseudo-labels.
    """
    _, task, data, stats, *_ = general
    assert data.target is not None
    score = partial(KernelRidge(task.classes).apply, {"params": kernel})
    sample = data.target.sample(COVERAGE_WINDOWS)
    _, distance = data.map_windows(score, sample, task.window, (stats.scaler, scaler))
    return data.labels_every_class(task.classes) & (jnp.mean(distance < COVERED) > 0.5)


def _gain_drift(task: Task, stats: SourceStats) -> Array:
    """What `GAIN_DRIFT` does to the scaled features. A level that tells the classes on its own stays."""
    return GAIN_DRIFT * task.featurizer.is_level * stats.nuisance * stats.scaler.gain


def _first_scaler(
    method: Method, task: Task, data: RunData, stats: SourceStats, moments: tuple[Array, Array] | None
) -> Scaler:
    """The target's, before self-training can estimate its class mix."""
    if moments is None:
        return stats.scaler
    if method.scaling == "domain":
        return matched_scaler(stats, moments, stats.mix)
    if data.labelled is None:
        return stats.scaler
    labels = data.labelled.sample(MIX_WINDOWS).labels
    assert labels is not None
    matched = matched_scaler(
        stats, moments, jax.nn.one_hot(labels, task.classes, dtype=jnp.float32).mean(axis=0)
    )
    return either(data.labels_every_class(task.classes), matched, stats.scaler)


def _labelled(task: Task, data: RunData) -> list[Candidates]:
    # With labels for only some classes, all of the target would lie nearest to those.
    streams = (data.source, jnp.bool_(True)), (data.labelled, data.labels_every_class(task.classes))
    return [Candidates(s, independent_windows(task, s), is_used) for s, is_used in streams if s is not None]


def usual_specialist_steps(method: Method, task: Task) -> float:
    """On `USUAL_EXAMPLES`. A step on short windows sees fewer frames, and costs less."""
    assert method.specialists is not None
    return method.specialists.step_ratio * method.steps * (WINDOW / max(task.window, RECEPTIVE_FIELD)) ** 0.5


def _specialist(general: Loop, scaler: Scaler, examples: Array, key: Array) -> Progress:
    """With no `examples`, it takes no step."""
    method, task, data, stats, hyper = general[:5]
    usual = usual_specialist_steps(method, task)
    most = max(min(round(MOST_STEPS * usual), MAX_STEPS, MAX_DRAWS // method.batch_size), 1)
    steps = jnp.ceil(usual * jnp.maximum(jnp.sqrt(examples / USUAL_EXAMPLES), FEWEST_STEPS)).clip(1, most)
    hyper = hyper._replace(augmentation=SPECIALIST_AUGMENTATION * hyper.augmentation)
    own = replace(method, steps=most, copies=0, loss=None, specialists=None)
    own = with_schedule(own, hyper, lambda step: step / steps)
    init_key, draw_key = jax.random.split(key)
    role = Role(drifts=SPECIALIST_DRIFTS, drifts_in_gain=True)
    loop = Loop(own, task, data, stats, hyper, draw_windows(own, draw_key, data), role)
    stop = jnp.where(examples > 0, steps, 0).astype(jnp.int32)
    return loop.take_steps(loop.begin(init_key, scaler, None), 0, stop, loop.draws)
