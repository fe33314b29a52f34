"""The paper's one-channel, stride-2 convolution, with its backward pass written by hand.

XLA has no fast CPU kernel for a one-channel convolution, least of all under `vmap`. So signals are held as
(groups, time, lanes), and each pass is a sum of shifted slices: one loop, with a window in each lane of a
register.
"""

from collections.abc import Iterable, Sequence
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from mordjax.runtime.kernels.arrays import fixed_product
from mordjax.runtime.tuning import materialize

KERNEL = 20
STRIDE = 2
LANES = 16
_HOPS = KERNEL // STRIDE  # the outputs that one input reaches


def output_length(length: int, layers: int = 1) -> int:
    for _ in range(layers):
        length = (length - KERNEL) // STRIDE + 1
    return length


def convolve_stack(windows: Array, layers: Sequence[tuple[Array, Array]]) -> Array:
    """ReLU(convolution + bias) for each (kernel, bias) in turn, on flattened windows: (batch, outputs)."""
    signals = materialize(windows).reshape(len(windows), -1)
    batch, length = signals.shape
    lanes = min(batch, LANES)
    groups = materialize(jnp.pad(signals, ((0, -batch % lanes), (0, 0)))).reshape(-1, lanes, length)
    # Without the samples that reach no output, each layer's input has an even length.
    used = output_length(length, len(layers))
    for _ in layers:
        used = STRIDE * (used - 1) + KERNEL
    hidden = materialize(groups[..., :used].mT)
    for kernel, bias in layers:
        hidden = _layer(kernel.ravel(), bias[0], hidden)
    # Heads want the batch last, which is a copy of whole registers from here.
    return materialize(materialize(hidden.swapaxes(0, 1)).reshape(hidden.shape[1], -1))[:, :batch].T


def slide_stack(frames: Array, layers: Sequence[tuple[Array, Array]], window: int) -> Array | None:
    """`convolve_stack` for every window of `frames`, or None where windows cannot share the convolutions."""
    width = frames[0].size
    per_frame, misaligned = divmod(width, STRIDE ** len(layers))
    if misaligned:
        return None
    outputs, count = output_length(window * width, len(layers)), len(frames) - window + 1
    signal = convolve_stack(materialize(frames)[None], layers)[0]
    by_frame = jnp.pad(signal, (0, -len(signal) % per_frame)).reshape(-1, per_frame)
    # An output's values in all the windows are one stretch of its phase, and heads want them in a row.
    by_phase, hops = materialize(by_frame.T), -(-outputs // per_frame)
    stretches = jax.vmap(lambda hop: lax.dynamic_slice_in_dim(by_phase, hop, count, 1))(jnp.arange(hops))
    return materialize(stretches).reshape(-1, count)[:outputs].T


def _total(terms: Iterable[Array]) -> Array:
    """As two chains, so that one addition need not wait for the last."""
    terms = list(terms)
    return reduce(lax.add, (reduce(lax.add, terms[first::2]) for first in range(min(len(terms), 2))))


def _fold(x: Array, width: int) -> Array:
    """The sum of `x` cut into rows. As a product it is compiled in line, where a sum would call a library."""
    return fixed_product(np.ones((1, x.size // width), np.float32), x.reshape(-1, width))[0]


def _rows(signals: Array, first: int, count: int, stride: int = 1) -> Array:
    return lax.slice_in_dim(signals, first, first + stride * (count - 1) + 1, stride, axis=1)


@jax.custom_vjp
def _layer(kernel: Array, bias: Array, inputs: Array) -> Array:
    count = output_length(inputs.shape[1])
    taps = (kernel[k] * _rows(inputs, k, count, STRIDE) for k in range(KERNEL))
    return materialize(jnp.maximum(_total(taps) + bias, 0))


def _forward(kernel: Array, bias: Array, inputs: Array) -> tuple[Array, tuple[Array, ...]]:
    outputs = _layer(kernel, bias, inputs)
    return outputs, (kernel, inputs, outputs)


def _backward(saved: tuple[Array, ...], gradient: Array) -> tuple[Array, Array, Array]:
    kernel, inputs, outputs = saved
    groups, count, lanes = outputs.shape
    # In pairs, as the layer above computes them, so that the two loops fuse with the taps in registers.
    shape = groups, -1, 1 if count % STRIDE else STRIDE, lanes
    masked, margin = jnp.where(outputs.reshape(shape) > 0, gradient.reshape(shape), 0), _HOPS // shape[2]
    padded = materialize(jnp.pad(masked, ((0, 0), (margin, margin), (0, 0), (0, 0)))).reshape(
        groups, -1, lanes
    )
    by_hop = kernel.reshape(_HOPS, 1, 1, STRIDE, 1)
    pairs = _total(by_hop[j] * _rows(padded, _HOPS - j, count + _HOPS - 1)[:, :, None] for j in range(_HOPS))
    to_bias = _fold(padded, shape[2] * lanes * groups).sum()
    return _correlate(padded, inputs), to_bias, pairs.reshape(inputs.shape)


_layer.defvjp(_forward, _backward)


def _correlate(padded: Array, inputs: Array) -> Array:
    """Σ gradient[t] · inputs[2t + k] for each tap k, over time and batch.

    The stretches that every tenth output sees lie end to end, so they are a reshape of the input. Twenty such
    products are added in registers, and only their sum goes to the slower reduction.
    """
    groups, length, lanes = inputs.shape
    count, left = divmod(output_length(length), KERNEL)

    def products(first: int, count: int) -> Array:
        stretches = _rows(inputs, STRIDE * first, KERNEL * count).reshape(groups, count, KERNEL, lanes)
        return _rows(padded, first + _HOPS, count, _HOPS)[:, :, None] * stretches

    halves = (0, count * _HOPS) if count else ()
    bulk = [products(half + j, count) for half in halves for j in range(_HOPS)]
    rest = [products(KERNEL * count + j, 1) for j in range(left)]
    sums = (_fold(materialize(_total(terms)), KERNEL * lanes) for terms in (bulk, rest) if terms)
    return materialize(_total(sums)).reshape(KERNEL, lanes).sum(axis=1)
