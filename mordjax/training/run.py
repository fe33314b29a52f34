"""One training run, as a pure function from (method, key, arrays) to a trained state."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from mordjax.adaptation import SourceStats, pseudo_label
from mordjax.adaptation.source_stats import fit_source_stats, matched_scaler, mix_trust, target_moments
from mordjax.features import Scaler
from mordjax.models.tuned import tuned_kernels
from mordjax.runtime.random import cheap_key
from mordjax.training.method import Hyper, Method, Pretrained
from mordjax.training.sampling import Draws, Sampler, draw_windows
from mordjax.training.streams import SAMPLE_FRAMES, RunData, Stream, Task
from mordjax.training.update import TrainState, init, step

NUISANCE_WINDOWS = 512
ORIGIN_WINDOWS = 128
POOL_WINDOWS = 1_024
"""How many of the target's windows self-training labels and learns from."""
CACHED_WINDOWS = 64
"""The pool goes through the network in pieces of this many, which stay in a core's cache."""
FIRST_DROPPED = 0.5
"""The share of each class's pseudo-labels, the least confident, that their first round leaves out."""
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


class Memento(NamedTuple):
    """What stands in for the source's recordings when a trained recogniser moves to a new place."""

    stats: SourceStats
    origin: Array
    """(width,) the source's mean embedding."""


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
    pretrained, memento = (None, None) if start is None else (Pretrained(start[0], state or {}), start[1])
    stats = _source_stats(method, task, data) if memento is None else memento.stats
    scaler, moments = stats.scaler, None
    if method.scaling != "source" and data.target is not None:
        moments = target_moments(stats, data.target.sample_frames(data.frames, task.window))
        scaler = matched_scaler(stats, moments, stats.mix)
    if method.self_training and data.target is not None:
        data = data._replace(target=data.target.sample(POOL_WINDOWS))
    if method.self_training and memento is not None:
        method = replace(method, self_training=replace(method.self_training, warm_up=RESUMED_WARM_UP))

    init_key, draw_key = jax.random.split(cheap_key(key))
    loop = _Loop(method, task, data, stats, hyper, draw_windows(method, draw_key, data))
    progress = loop.begin(init_key, scaler, pretrained)
    if method.self_training:
        progress = loop.self_train(progress, moments if method.scaling == "matched" else None, memento)
    else:
        progress = loop.take_steps(progress, 0, method.steps, loop.draws)
    variables = progress.state.variables
    return Trained(variables.pop("params"), progress.scaler, stats.scaler, progress.losses, variables)


def remember(
    method: Method, task: Task, params: Any, data: RunData, state: dict[str, Any] | None = None
) -> Memento:
    """Sum up the source of a finished run, for `train`'s `start`. `params` and `state` are that run's."""
    stats = _source_stats(method, task, data)
    return Memento(stats, _origin(method, task, stats, data, {"params": params, **(state or {})}))


class _Progress(NamedTuple):
    state: TrainState
    scaler: Scaler
    losses: Array


class _Loop(NamedTuple):
    """What stays fixed while a run trains."""

    method: Method
    task: Task
    data: RunData
    stats: SourceStats
    hyper: Hyper
    draws: Draws

    def sampler(self, scaler: Scaler) -> Sampler:
        return Sampler(self.method, self.task, self.data, self.stats, self.hyper, scaler)

    def begin(self, key: Array, scaler: Scaler, pretrained: Pretrained | None) -> _Progress:
        batch = self.sampler(scaler)(self.draws.at(0), self.no_pseudo_labels())
        state = init(self.method, self.task, key, batch, pretrained)
        return _Progress(state, scaler, jnp.zeros(self.method.steps, jnp.float32))

    def no_pseudo_labels(self) -> Array | None:
        return (
            jnp.zeros((POOL_WINDOWS, self.task.classes), jnp.float32) if self.method.self_training else None
        )

    def take_steps(
        self, progress: _Progress, first: Any, stop: Any, draws: Draws, pseudo_labels: Array | None = None
    ) -> _Progress:
        sample = self.sampler(progress.scaler)

        def one_step(index: Array, carry: tuple[TrainState, Array]) -> tuple[TrainState, Array]:
            state, losses = carry
            state, info = step(
                self.method, self.task, state, sample(draws.at(index), pseudo_labels), self.hyper
            )
            return state, lax.dynamic_update_index_in_dim(losses, info.loss.astype(losses.dtype), index, 0)

        state, losses = lax.fori_loop(first, stop, one_step, (progress.state, progress.losses))
        return _Progress(state, progress.scaler, losses)

    def self_train(
        self, progress: _Progress, moments: tuple[Array, Array] | None, memento: Memento | None
    ) -> _Progress:
        """Each round labels the pool anew, rescales the target if it has `moments`, and takes its steps."""
        method = self.method

        def one_round(index: Array, progress: _Progress) -> _Progress:
            # An untrained recogniser's answers say nothing of the class mix.
            scaler, pseudo_labels = lax.cond(
                (index == 0) & (memento is None),
                lambda: (progress.scaler, self.no_pseudo_labels()),
                lambda: self.relabel(progress, index, moments, memento),
            )
            first, stop = ((index + i) * method.steps // method.rounds for i in (0, 1))
            steps: Callable[..., _Progress] = partial(
                self.take_steps, progress._replace(scaler=scaler), first, stop
            )
            on_everything = partial(steps, self.draws, pseudo_labels)
            if method.loss is not None or not self.draws.labels.size:
                return on_everything()
            # A warm-up round gives the target's windows no weight, so they need not go through the network.
            return lax.cond(
                index < method.warm_up_rounds, partial(steps, self.draws.only_labelled()), on_everything
            )

        return lax.fori_loop(0, method.rounds, one_round, progress)

    def relabel(
        self, progress: _Progress, index: Array, moments: tuple[Array, Array] | None, memento: Memento | None
    ) -> tuple[Scaler, Array]:
        """The target's scaler for a round, and the class weights of each window in the pool."""
        method, task, data, stats, hyper, _ = self
        assert data.target is not None
        variables, scaler = progress.state.variables, progress.scaler
        pieces = data.target.take(jnp.arange(POOL_WINDOWS).reshape(-1, CACHED_WINDOWS))
        outputs = lax.map(partial(_recognise, method, task, variables, scaler, data.frames), pieces)
        embeddings, logits = (x.reshape(POOL_WINDOWS, -1) for x in outputs)
        origin = _origin(method, task, stats, data, variables) if memento is None else memento.origin
        found = pseudo_label(embeddings, logits, origin, stats.mix, hyper.cluster_weight)

        is_learning = index >= method.warm_up_rounds
        trust = jnp.where(is_learning, mix_trust(stats, found.mix), 1)
        if moments is not None:
            scaler = matched_scaler(stats, moments, found.mix, trust)
        left = (method.rounds - index).astype(jnp.float32) / (method.rounds - method.warm_up_rounds)
        weights = trust * found.weights(FIRST_DROPPED * left, hyper.label_smoothing)
        return scaler, jnp.where(is_learning, weights, 0).astype(jnp.float32)


def _labelled(data: RunData) -> Stream:
    stream = data.source or data.labelled
    assert stream is not None, "without labelled windows, a run needs `start`"
    return stream


def _source_stats(method: Method, task: Task, data: RunData) -> SourceStats:
    stream = _labelled(data)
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


def _recognise(
    method: Method, task: Task, variables: dict[str, Any], scaler: Scaler, frames: Array, stream: Stream
) -> Any:
    with tuned_kernels():
        return method.recogniser(task.classes).apply(variables, scaler(stream.windows(frames, task.window)))


def _origin(
    method: Method, task: Task, stats: SourceStats, data: RunData, variables: dict[str, Any]
) -> Array:
    sample = _labelled(data).sample(ORIGIN_WINDOWS)
    return _recognise(method, task, variables, stats.scaler, data.frames, sample)[0].mean(axis=0)
