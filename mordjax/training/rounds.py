"""Self-training: in each round the teacher labels a pool of the target's windows, which are then learnt."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from mordjax.features import Scaler
from mordjax.training.descent import Descent, Draws, State
from mordjax.training.profile import matched_scaler, mix_trust
from mordjax.training.teacher import teach

ROUNDS = 10
POOL_WINDOWS = 1_024
CACHED_WINDOWS = 64
"""The pool goes through the network in pieces of this many, which stay in a core's cache."""
FIRST_DOUBT = 0.5


class Rounds(NamedTuple):
    """The first `warm` of `count` rounds learn no pseudo-labels, and only settle the target's scaler."""

    descent: Descent
    origin: Callable[[Any], Array]
    """The source's mean embedding under given parameters."""
    moments: tuple[Array, Array] | None
    """The target's, if its scaler is to follow the class mix."""
    count: int  # type: ignore[assignment]
    warm: int
    fresh: bool
    """Whether the recogniser starts untrained, when its answers say nothing of the class mix."""

    def run(self, state: State, draws: Draws, scaler: Scaler) -> tuple[State, Scaler, Array]:
        descent, nothing = self.descent, jnp.zeros((POOL_WINDOWS, self.descent.task.classes))

        def one_round(carry: tuple[State, Scaler], batch: tuple[Array, Draws]) -> Any:
            (state, scaler), (index, draws) = carry, batch
            scaler, pseudo = lax.cond(
                (index == 0) & self.fresh,
                lambda: (scaler, nothing),
                lambda: self._prepare(descent.params(state), scaler, index),
            )
            learn = partial(descent.run, state, draws, scaler, pseudo)
            # A warm round gives the target's windows no weight, so they need not go through the network.
            rehearse = partial(descent.run, state, draws.only_labelled(), scaler)
            state, losses = lax.cond(index < self.warm, rehearse, learn) if draws.labels.size else learn()
            return (state, scaler), losses

        by_round = jax.tree.map(lambda x: x.reshape(self.count, len(x) // self.count, *x.shape[1:]), draws)
        (state, scaler), losses = lax.scan(one_round, (state, scaler), (jnp.arange(self.count), by_round))
        return state, scaler, losses.ravel()

    def _prepare(self, params: Any, scaler: Scaler, index: Array) -> tuple[Scaler, Array]:
        """The target's scaler for a round, and the class weights of each window in the pool."""
        profile, hyper, task = self.descent.profile, self.descent.hyper, self.descent.task
        frames, pool = self.descent.data.frames, self.descent.data.target
        assert pool is not None

        def recognise(starts: Array) -> Any:
            windows = scaler(pool._replace(starts=starts).windows(frames, task.window))
            return self.descent.objective.recogniser.apply({"params": params}, windows)

        pieces = lax.map(recognise, pool.starts.reshape(-1, CACHED_WINDOWS))
        embeddings, logits = (x.reshape(POOL_WINDOWS, -1) for x in pieces)
        lesson = teach(embeddings, logits, self.origin(params), profile, hyper.cluster_weight)
        learning = index >= self.warm
        trust = jnp.where(learning, mix_trust(profile, lesson.mix), 1)
        if self.moments is not None:
            scaler = matched_scaler(profile, self.moments, lesson.mix, trust)
        doubt = FIRST_DOUBT * (self.count - index).astype(jnp.float32) / (self.count - self.warm)
        return scaler, jnp.where(learning, trust * lesson.weights(doubt, hyper.label_smoothing), 0)
