"""The training loop of one network, and the rounds of its self-training."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from mordjax.adaptation import SourceStats, pseudo_label
from mordjax.adaptation.source_stats import matched_scaler, mix_trust
from mordjax.features import Scaler
from mordjax.models.tuned import tuned_kernels
from mordjax.training.method import Hyper, Method, Pretrained
from mordjax.training.sampling import Draws, Role, Sampler
from mordjax.training.streams import RunData, Stream, Task
from mordjax.training.update import TrainState, init, step

ORIGIN_WINDOWS = 128
POOL_WINDOWS = 1_024
"""How many of the target's windows self-training labels and learns from."""
FIRST_DROPPED = 0.5
"""The share of each class's pseudo-labels, the least confident, that their first round leaves out."""


class Memento(NamedTuple):
    """What stands in for the source's recordings when a trained recogniser moves to a new place."""

    stats: SourceStats
    origin: Array
    """(width,) the source's mean embedding."""


class Progress(NamedTuple):
    state: TrainState
    scaler: Scaler
    losses: Array


class Loop(NamedTuple):
    """What stays fixed while a run trains."""

    method: Method
    task: Task
    data: RunData
    stats: SourceStats
    hyper: Hyper
    draws: Draws
    role: Role

    def sampler(self, scaler: Scaler) -> Sampler:
        return Sampler(self.method, self.task, self.data, self.stats, self.hyper, scaler, self.role)

    def begin(self, key: Array, scaler: Scaler, pretrained: Pretrained | None) -> Progress:
        batch = self.sampler(scaler)(self.draws.at(0), self.no_pseudo_labels())
        state = init(self.method, self.task, key, batch, pretrained)
        return Progress(state, scaler, jnp.zeros(self.method.steps, jnp.float32))

    def resume(self, key: Array, earlier: Progress) -> Progress:
        """A new optimiser for the recogniser that another loop trained."""
        state = earlier.state.variables
        return self.begin(key, earlier.scaler, Pretrained(state.pop("params"), state))

    def no_pseudo_labels(self) -> Array | None:
        return (
            jnp.zeros((POOL_WINDOWS, self.task.classes), jnp.float32) if self.method.self_training else None
        )

    def take_steps(
        self, progress: Progress, first: Any, stop: Any, draws: Draws, pseudo_labels: Array | None = None
    ) -> Progress:
        sample = self.sampler(progress.scaler)

        def one_step(index: Array, carry: tuple[TrainState, Array]) -> tuple[TrainState, Array]:
            state, losses = carry
            state, info = step(
                self.method, self.task, state, sample(draws.at(index), pseudo_labels), self.hyper
            )
            return state, lax.dynamic_update_index_in_dim(losses, info.loss.astype(losses.dtype), index, 0)

        state, losses = lax.fori_loop(first, stop, one_step, (progress.state, progress.losses))
        return Progress(state, progress.scaler, losses)

    def self_train(
        self, progress: Progress, moments: tuple[Array, Array] | None, memento: Memento | None
    ) -> Progress:
        """Each round labels the pool anew, rescales the target if it has `moments`, and takes its steps."""
        method = self.method

        def one_round(index: Array, progress: Progress) -> Progress:
            # An untrained recogniser's answers say nothing of the class mix.
            scaler, pseudo_labels = lax.cond(
                (index == 0) & (memento is None),
                lambda: (progress.scaler, self.no_pseudo_labels()),
                lambda: self.relabel(progress, index, moments, memento),
            )
            first, stop = ((index + i) * method.steps // method.rounds for i in (0, 1))
            steps: Callable[..., Progress] = partial(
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
        self, progress: Progress, index: Array, moments: tuple[Array, Array] | None, memento: Memento | None
    ) -> tuple[Scaler, Array]:
        """The target's scaler for a round, and the class weights of each window in the pool."""
        method, task, data, stats, hyper, _, role = self
        variables, scaler = progress.state.variables, progress.scaler
        assert data.target is not None
        embeddings, logits = recognise_pool(self, variables, scaler, data.target)
        origin = (
            source_origin(method, task, role.hide(stats.scaler), data, variables)
            if memento is None
            else memento.origin
        )
        found = pseudo_label(embeddings, logits, origin, stats.mix, hyper.cluster_weight)

        is_learning = index >= method.warm_up_rounds
        trust = jnp.where(is_learning, mix_trust(stats, found.mix), 1)
        if moments is not None:
            scaler = matched_scaler(stats, moments, found.mix, trust)
        left = (method.rounds - index).astype(jnp.float32) / (method.rounds - method.warm_up_rounds)
        weights = trust * found.weights(FIRST_DROPPED * left, hyper.label_smoothing)
        return scaler, jnp.where(is_learning, weights, 0).astype(jnp.float32)


def recognise_pool(
    loop: Loop, variables: dict[str, Any], scaler: Scaler, pool: Stream
) -> tuple[Array, Array]:
    """The embeddings and logits of a stream without padding. `scaler` is the target's."""
    scalers = loop.role.hide(loop.stats.scaler), loop.role.hide(scaler)
    return loop.data.map_windows(
        partial(_recognise, loop.method, loop.task, variables), pool, loop.task.window, scalers
    )


def source_origin(
    method: Method, task: Task, scaler: Scaler, data: RunData, variables: dict[str, Any]
) -> Array:
    windows = scaler(data.taught.sample(ORIGIN_WINDOWS).windows(data.frames, task.window))
    return _recognise(method, task, variables, windows)[0].mean(axis=0)


def _recognise(method: Method, task: Task, variables: dict[str, Any], windows: Array) -> Any:
    with tuned_kernels():
        return method.recogniser(task.classes).apply(variables, windows)
