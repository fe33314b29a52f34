"""The one training loop: draw batches, gather their windows, take a step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from mordjax.compiling import stored
from mordjax.errors import MordjaxError
from mordjax.features import Scaler, augment_windows, gather_windows
from mordjax.training.method import MAX_BATCH_FRAMES, Hyper, Method
from mordjax.training.objective import Minibatch, Objective
from mordjax.training.profile import Profile
from mordjax.training.streams import RunData, Task


class Draws(NamedTuple):
    """Every step's batch, drawn ahead: a row a step."""

    step: Array
    key: Array
    starts: Array
    labels: Array
    target_rows: Array | None
    """Which windows of the target stream were drawn."""

    def only_labelled(self) -> "Draws":
        return self._replace(starts=self.starts[:, : self.labels.shape[1]], target_rows=None)


class State(NamedTuple):
    weights: Array
    """All parameters as one vector, which makes the optimiser's update one kernel."""
    moments: Any
    memory: Any
    """What the loss keeps between steps."""


def draw_batches(method: Method, key: Array, data: RunData) -> Draws:
    streams = (data.source, data.labelled, None if method.loss is None else data.target)
    # One draw for all three streams, used or not, so that methods with one seed see the same batches.
    bits = stored(jax.random.bits(key, (method.steps, 3 * method.batch_size + 2), jnp.uint32))
    numbers = jnp.split((bits[:, 2:] >> 1).astype(jnp.int32), 3, axis=1)
    starts, labels, target_rows = [], [numbers[0][:, :0]], None
    for stream, number in zip(streams, numbers, strict=True):
        if stream is not None:
            rows = lax.rem(number, stream.count)
            starts.append(stream.starts[rows])
            if stream.labels is None:
                target_rows = rows
            else:
                labels.append(stream.labels[rows])
    joined = jnp.concatenate(starts, axis=1), jnp.concatenate(labels, axis=1)
    return Draws(jnp.arange(method.steps), bits[:, :2], *joined, target_rows)


def learning_rate(method: Method, step: Array, restart: int) -> Array:
    """The share of the peak rate: constant, or a short warm-up and a cosine that start again at `restart`."""
    if method.schedule == "constant":
        return jnp.float32(1)
    now = step.astype(jnp.float32)
    phase = jnp.where(now < restart, now / max(restart, 1), (now - restart) / (method.steps - restart))
    return jnp.minimum(0.1 + 20 * phase, 1) * (0.5 + 0.5 * jnp.cos(jnp.pi * phase))


@dataclass
class Descent:
    """What stays fixed while a run descends."""

    method: Method
    task: Task
    hyper: Hyper
    profile: Profile
    data: RunData
    restart: int = 0

    def __post_init__(self) -> None:
        if self.method.batch_size * self.task.window > MAX_BATCH_FRAMES:
            raise MordjaxError(f"batch_size × window is over {MAX_BATCH_FRAMES:,}. Lower one of them.")
        self.objective = Objective(self.method.recogniser(self.task.classes), self.method.loss)
        self.optimiser = optax.adamw(
            lambda step: self.hyper.learning_rate * learning_rate(self.method, step, self.restart),
            weight_decay=self.hyper.weight_decay,
        )

    def start(self, key: Array, draws: Draws, params: Any = None) -> State:
        """The state before the first step: fresh, or with the recogniser's `params`."""
        blank = jnp.zeros((1, self.task.classes)) if self.method.self_trains else None
        batch = self._batcher(self.profile.scaler, blank)(jax.tree.map(lambda rows: rows[0], draws))
        memory = dict(self.objective.init(key, batch, self.hyper))
        fresh = memory.pop("params")
        self._unravel: Callable[[Array], Any]
        weights, self._unravel = ravel_pytree(fresh if params is None else {**fresh, "recogniser": params})
        return State(weights, self.optimiser.init(weights), memory)

    def params(self, state: State) -> Any:
        return self._unravel(state.weights)["recogniser"]

    def run(
        self, state: State, draws: Draws, scaler: Scaler, pseudo: Array | None = None
    ) -> tuple[State, Array]:
        """A step for each row of `draws`, with the target's `scaler`. Gives the state and the losses."""
        objective = self.objective.clone(loss=None) if draws.target_rows is None else self.objective
        minibatch = self._batcher(scaler, pseudo)

        def step(state: State, draw: Draws) -> tuple[State, Array]:
            batch = minibatch(draw)

            def evaluate(weights: Array) -> Any:
                variables = {"params": self._unravel(weights), **state.memory}
                return objective.apply(variables, batch, self.hyper, mutable=list(state.memory))

            (loss, memory), gradient = jax.value_and_grad(evaluate, has_aux=True)(state.weights)
            update, moments = self.optimiser.update(gradient, state.moments, state.weights)
            return State(state.weights + update, moments, memory), loss

        return lax.scan(step, state, draws)

    def _batcher(self, scaler: Scaler, pseudo: Array | None) -> Callable[[Draws], Minibatch]:
        method, window, (frames, boundary, *_) = self.method, self.task.window, self.data
        length, size = max(round(method.crop * window), 1), self.hyper.augmentation * self.profile.nuisance
        is_source = jnp.arange(frames.shape[1]) < boundary
        plain = self.profile.scaler.where(is_source, scaler, frames.ndim - 1)(frames[0])

        def minibatch(draw: Draws) -> Minibatch:
            augmented = None
            if method.augment:
                # Scaling each window as it is drawn spares a copy of every view.
                scale = self.profile.scaler.where(draw.starts < boundary, scaler, frames.ndim)
                key, groups = draw.key, self.task.featurizer.drift_groups
                augmented = augment_windows(key, frames, draw.starts, window, length, size, groups, scale)
            windows, progress = gather_windows(plain, draw.starts, window), draw.step.astype(jnp.float32)
            taught = None if pseudo is None else pseudo[draw.target_rows]
            return Minibatch(windows, augmented, draw.labels, progress / method.steps, taught)

        return minibatch
