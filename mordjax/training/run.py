"""One training run, as a pure function from (method, key, arrays) to a trained state."""

from dataclasses import replace
from typing import Any, NamedTuple

import chex
import jax
from jax import Array

from mordjax.adaptation import SourceStats
from mordjax.adaptation.source_stats import fit_source_stats, matched_scaler, target_moments
from mordjax.features import Scaler
from mordjax.runtime.random import cheap_key
from mordjax.training.ensemble import general_role, train_ensemble
from mordjax.training.loop import POOL_WINDOWS, Loop, Memento, source_origin
from mordjax.training.method import Hyper, Method, Pretrained
from mordjax.training.sampling import draw_windows
from mordjax.training.streams import SAMPLE_FRAMES, RunData, Task
from mordjax.training.update import RECOGNISER_PARTS

NUISANCE_WINDOWS = 512
RESUMED_WARM_UP = 0.2
"""A recogniser that is trained already only waits for the target's scaler to settle."""


class Trained(NamedTuple):
    params: Any
    """The recogniser's parameters."""
    scaler: Scaler
    """For frames from the target."""
    source_scaler: Scaler
    losses: Array
    """(steps,) the objective at each."""
    state: dict[str, Any]
    """The recogniser's other Flax collections, such as `batch_stats`. The built-in ones have none."""

    @property
    def variables(self) -> dict[str, Any]:
        """What `method.recogniser(classes).apply` takes."""
        return {"params": self.params, **self.state}


def train(
    method: Method,
    task: Task,
    key: Array,
    data: RunData,
    hyper: Hyper | None = None,
    start: tuple[Any, Memento] | None = None,
    state: dict[str, Any] | None = None,
) -> Trained:
    """Train one recogniser. Pure: `jit` and `vmap` it over `key`, `data` and `hyper` as you like.

    With `start`, a recogniser's parameters and its `remember`ed source, a self-training method goes on from
    there, and `data` holds no source. `state` then holds that recogniser's other collections, if it has any.
    """
    chex.assert_shape(data.frames, (None, None, *task.featurizer.shape))
    hyper = method.hyper if hyper is None else hyper
    pretrained, memento = None, None
    if start is not None:
        pretrained, memento = (
            Pretrained(_general(start[0]), {n: _general(t) for n, t in (state or {}).items()}),
            start[1],
        )
    stats = _source_stats(method, task, data) if memento is None else memento.stats
    scaler, moments = stats.scaler, None
    if method.scaling != "source" and data.target is not None:
        moments = target_moments(stats, data.target.sample_frames(data.frames, task.window))
        scaler = matched_scaler(stats, moments, stats.mix)
    if method.specialists and start is None:
        variables, scaler, losses = train_ensemble(method, task, cheap_key(key), data, stats, hyper, moments)
        return Trained(variables.pop("params"), scaler, stats.scaler, losses, variables)
    if method.self_training and data.target is not None:
        data = data._replace(target=data.target.sample(POOL_WINDOWS))
    if method.self_training and memento is not None:
        method = replace(method, self_training=replace(method.self_training, warm_up=RESUMED_WARM_UP))

    init_key, draw_key = jax.random.split(cheap_key(key))
    loop = Loop(
        method, task, data, stats, hyper, draw_windows(method, draw_key, data), general_role(method, task)
    )
    progress = loop.begin(init_key, scaler, pretrained)
    if method.self_training:
        progress = loop.self_train(progress, moments if method.scaling == "matched" else None, memento)
    else:
        progress = loop.take_steps(progress, 0, method.steps, loop.draws)
    variables = progress.state.variables
    if start is not None:  # An ensemble's specialists stay as they were.
        variables = {
            name: {**tree, **variables.get(name, {})}
            for name, tree in {"params": start[0], **(state or {})}.items()
        }
    return Trained(variables.pop("params"), progress.scaler, stats.scaler, progress.losses, variables)


def remember(
    method: Method, task: Task, params: Any, data: RunData, state: dict[str, Any] | None = None
) -> Memento:
    """Sum up the source of a finished run, for `train`'s `start`. `params` and `state` are that run's."""
    stats = _source_stats(method, task, data)
    variables = {name: _general(tree) for name, tree in {"params": params, **(state or {})}.items()}
    scaler = general_role(method, task).hide(stats.scaler)
    return Memento(stats, source_origin(method, task, scaler, data, variables))


def _general(tree: dict[str, Any]) -> dict[str, Any]:
    """Without an ensemble's specialists."""
    return {part: tree[part] for part in RECOGNISER_PARTS if part in tree}


def _source_stats(method: Method, task: Task, data: RunData) -> SourceStats:
    stream = data.taught
    many, few = stream.sample(SAMPLE_FRAMES), stream.sample(NUISANCE_WINDOWS)
    assert many.labels is not None and few.labels is not None
    return fit_source_stats(
        stream.sample_frames(data.frames, task.window),
        many.labels,
        few.windows(data.frames, task.window),
        few.labels,
        task.classes,
        task.featurizer.drift_groups,
        method.pretrained.scaler if method.pretrained else None,
    )
