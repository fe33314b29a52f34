"""`init` and `step`: the one training update, which every method and every loop of your own shares."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from flax.errors import InvalidRngError, ModifyScopeVariableError
from jax import Array

from mordjax.errors import MordjaxError
from mordjax.models.tuned import tuned_kernels
from mordjax.runtime import is_own_code
from mordjax.runtime.random import cheap_key
from mordjax.training.method import Hyper, Method, Pretrained
from mordjax.training.objective import Minibatch, Objective
from mordjax.training.optimiser import make_optimiser
from mordjax.training.streams import Task

RECOGNISER_PARTS = ("encoder", "head")


class TrainState(NamedTuple):
    step: Array
    """How many steps were taken."""
    key: Array
    """For dropout and the like."""
    params: dict[str, Any]
    """Of the `encoder` and the `head`, and of the `loss` if it has any."""
    state: dict[str, Any]
    """Flax's other collections, such as `batch_stats`."""
    optimiser_state: optax.OptState

    @property
    def variables(self) -> dict[str, Any]:
        """What `method.recogniser(classes).apply` takes."""
        collections = {"params": self.params, **self.state}.items()
        own = {name: {p: tree[p] for p in RECOGNISER_PARTS if p in tree} for name, tree in collections}
        return {name: tree for name, tree in own.items() if tree}


class StepInfo(NamedTuple):
    loss: Array
    """The objective before the step, a scalar."""
    logits: Array
    """Of the labelled windows: (labelled, classes)."""


def init(
    method: Method, task: Task, key: Array, batch: Minibatch, pretrained: Pretrained | None = None
) -> TrainState:
    """The state before the first step. Only the shapes of `batch` matter.

    The weights are random, but for those in `pretrained`, which is by default the method's own.
    """
    _check(task, batch)
    weights_key, dropout_key = jax.random.split(cheap_key(key))
    state = dict(_objective(method, task).init(weights_key, batch, jnp.float32(0), method.hyper))
    params = state.pop("params")
    state.pop("intermediates", None)
    if pretrained := pretrained or method.pretrained:
        params = _overwrite(params, pretrained.params)
        state = {name: _overwrite(tree, pretrained.state.get(name, {})) for name, tree in state.items()}
    optimiser_state = make_optimiser(method, method.hyper).init(params)
    first = TrainState(jnp.int32(0), jax.random.key_data(dropout_key), params, state, optimiser_state)
    if not is_own_code(method.encoder):
        _check_inference(method, task, first, batch)
    return first


def step(
    method: Method, task: Task, state: TrainState, batch: Minibatch, hyper: Hyper | None = None
) -> tuple[TrainState, StepInfo]:
    """One update of the weights. Pure: `jit`, `vmap` or `scan` it over all but its first two arguments."""
    _check(task, batch)
    hyper = method.hyper if hyper is None else hyper
    progress = state.step.astype(jnp.float32) / method.steps
    # Flax derives any stream of random numbers that a layer asks for, such as `dropout`, from this one.
    rngs = {"params": jax.random.fold_in(cheap_key(state.key), state.step)}

    def loss_of(params: dict[str, Any]) -> tuple[Array, Any]:
        with tuned_kernels():
            (loss, logits), updated = _objective(method, task).apply(
                {"params": params, **state.state},
                batch,
                progress,
                hyper,
                rngs=rngs,
                mutable=list(state.state),
            )
        return loss, (logits, updated)

    (loss, (logits, updated)), gradient = jax.value_and_grad(loss_of, has_aux=True)(state.params)
    updates, optimiser_state = make_optimiser(method, hyper).update(
        gradient, state.optimiser_state, state.params
    )
    params: Any = optax.apply_updates(state.params, updates)
    return TrainState(state.step + 1, state.key, params, dict(updated), optimiser_state), StepInfo(
        loss, logits
    )


def _objective(method: Method, task: Task) -> Objective:
    recogniser = method.recogniser(task.classes)
    return Objective(recogniser.encoder, recogniser.head, method.loss)


def _check(task: Task, batch: Minibatch) -> None:
    chex.assert_shape([batch.windows, batch.labels], [(None, None, *task.featurizer.shape), (None,)])
    chex.assert_axis_dimension_lteq(batch.labels, 0, len(batch.windows))


def _overwrite(fresh: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    for part, tree in given.items():
        if part not in fresh or jax.tree.map(jnp.shape, tree) != jax.tree.map(jnp.shape, fresh[part]):
            raise MordjaxError(
                f"The pretrained {part} does not fit this method. Give the method the same encoder and "
                "features, and leave out a head that has other classes."
            )
    return {**fresh, **jax.tree.map(jnp.asarray, dict(given))}


def _check_inference(method: Method, task: Task, state: TrainState, batch: Minibatch) -> None:
    """Refuse now an encoder that would train and then fail to answer."""
    try:
        jax.eval_shape(method.recogniser(task.classes).apply, state.variables, batch.windows, batch.mask)
    except (InvalidRngError, ModifyScopeVariableError):
        raise MordjaxError(
            f"{type(method.encoder).__name__} uses dropout or updates batch statistics even when it is not "
            "training. Give its __call__ an argument `train`, and pass `not train` to those layers."
        ) from None
