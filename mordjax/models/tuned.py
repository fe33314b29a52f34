"""Where the built-in modules meet their tuned kernels. The modules themselves stay plain Flax."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from flax.linen.module import InterceptorContext
from jax import Array

from mordjax.models.encoders import (
    CNN_INPUTS,
    RECEPTIVE_FIELD,
    TCN,
    BottleneckTCN,
    Conv1D,
    PointNet,
    WindowStatistics,
    join_moments,
)
from mordjax.models.heads import Head
from mordjax.models.kernel import kernel_scores
from mordjax.models.networks import Ensemble, Recogniser, blend, encode
from mordjax.runtime.kernels import conv1d, dense, tcn
from mordjax.runtime.kernels.sliding import sliding_statistics
from mordjax.runtime.tuning import tuning_applies

TCNS = TCN, BottleneckTCN, PointNet


def tuned_kernels() -> AbstractContextManager[None]:
    """Inside it, built-in modules compute by tuned kernels. `jax.grad` works on those; `jax.jvp` does not."""
    return nn.intercept_methods(_use_kernel) if tuning_applies() else nullcontext()


def slide(recogniser: Recogniser, frames: Array, window: int) -> tuple[Array, Array]:
    """A bound recogniser's embeddings and logits for every window of `frames`, at stride 1."""
    rows = jnp.arange(len(frames) - window + 1)[:, None] + jnp.arange(window)[None]
    with tuned_kernels():
        if isinstance(recogniser, Ensemble) and recogniser.has_variable("params", "kernel"):
            params = recogniser.variables["params"]
            shown = frames * jnp.broadcast_to(params["general_inputs"], frames.shape)
            embeddings, general = _slide_network(recogniser, shown, rows)
            specialist = _slide_network(recogniser.specialist, frames, rows)[1]
            kernel, distance = _slide_kernel(params["kernel"], frames, rows)
            shares, weight = params["shares"], params["specialist_weight"]
            return embeddings, blend(general, specialist, kernel, distance / params["reach"], shares, weight)
        return _slide_network(recogniser, frames, rows)


def _slide_network(recogniser: Recogniser, frames: Array, rows: Array) -> tuple[Array, Array]:
    embeddings = _shared_embeddings(recogniser.encoder, frames, rows.shape[1]) if tuning_applies() else None
    if embeddings is None:
        embeddings = encode(recogniser.encoder, frames[rows], None, train=False)
    return embeddings, recogniser.head(embeddings)


def _slide_kernel(params: Any, frames: Array, rows: Array) -> tuple[Array, Array]:
    if tuning_applies() and rows.shape[1] > 1:
        return kernel_scores(params, sliding_statistics(frames.reshape(len(frames), -1), rows.shape[1]))
    return kernel_scores(params, WindowStatistics(parent=None).apply({}, frames[rows]))  # type: ignore[arg-type]


def _shared_embeddings(encoder: nn.Module, frames: Array, window: int) -> Array | None:
    """Overlapping windows can share a convolution. None for an encoder or a window where they cannot."""
    if type(encoder) is Conv1D and window * frames[0].size >= CNN_INPUTS:
        return conv1d.slide_stack(frames, _layers(encoder), window)
    if type(encoder) in TCNS and window >= RECEPTIVE_FIELD:
        moments = tcn.sliding_moments(
            encoder.embed_frames(frames), _layers(encoder, "first", "second"), window
        )
        return tcn.window_rows(join_moments(*moments), len(frames) - window + 1)
    return None


def _use_kernel(
    plain: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any], call: InterceptorContext
) -> Any:
    module, kind = call.module, (type(call.module), call.method_name)
    if call.method_name == "setup" or module.scope is None or module.is_initializing() or keywords:
        return plain(*arguments, **keywords)
    if kind == (Conv1D, "__call__") and arguments[0][0].size >= CNN_INPUTS:
        return conv1d.convolve_stack(arguments[0], _layers(module))
    if type(module) in TCNS and call.method_name == "convolve_and_pool":
        frames, weights = arguments
        return tcn.moments(frames, _layers(module, "first", "second"), weights)
    if kind == (Head, "__call__") and module.hidden and not module.cosine:
        names = (f"Dense_{depth}" for depth in range(len(module.hidden) + 1))
        return dense.dense_stack(arguments[0], _layers(module, *names))
    return plain(*arguments)


def _layers(module: nn.Module, *names: str) -> list[tuple[Array, Array]]:
    """The kernel and bias of each named layer; by default, of all in the order of their names."""
    params = module.variables["params"]
    return [(params[name]["kernel"], params[name]["bias"]) for name in names or sorted(params)]
