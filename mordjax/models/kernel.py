"""Kernel ridge regression on window statistics: a classifier that is fitted by two linear solves."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_factor, cho_solve, solve_triangular
from jax.typing import ArrayLike

from mordjax.models.encoders import WindowStatistics
from mordjax.runtime.kernels.arrays import inner_products

KEPT_STATISTICS = 384
STATISTIC_CLIP = 2.5
RIDGE = 0.01
FEW_STATISTICS = 128
"""With no more than these, the windows suffice to learn which directions among them matter."""


def prototype_count(window: int) -> int:
    """The most training windows that a kernel keeps. Short windows overlap less, so more are worth having."""
    return 3_072 if window <= 8 else 1_536 if window <= 32 else 1_024


class KernelRidge(nn.Module):
    """Windows → a score for each class (batch, classes), and the distance to the nearest prototype (batch,).

    The kernel is exp(−distance). A distance of 1 is the median between two training windows.
    """

    classes: int

    @nn.compact
    def __call__(self, windows: Array) -> tuple[Array, Array]:
        statistics = WindowStatistics()(windows)
        kept, count = min(statistics.shape[1], KEPT_STATISTICS), prototype_count(windows.shape[1])
        shapes = {"columns": (kept,), "centre": (kept,), "gain": (kept,), "projection": (kept, kept)}
        shapes |= {
            "prototypes": (count, kept),
            "square_norms": (count,),
            "coefficients": (count, self.classes),
        }
        return kernel_scores(
            {n: self.param(n, nn.initializers.zeros, shape) for n, shape in shapes.items()}, statistics
        )


def kernel_scores(params: dict[str, Any], statistics: Array) -> tuple[Array, Array]:
    """`columns` are floats like all other weights, and hold whole numbers."""
    kept = jnp.take(statistics, jnp.asarray(params["columns"]).astype(jnp.int32), axis=1, mode="clip")
    rows = _standardised(kept, params["centre"], params["gain"]) @ params["projection"]
    distances = _distances(rows, params["prototypes"], params["square_norms"])
    return jnp.exp(-distances) @ params["coefficients"], distances.min(axis=1)


def fit_kernel(
    statistics: Array, labels: Array, used: Array, classes: int, independent: Array, drift: ArrayLike = 0.0
) -> dict[str, Array]:
    """`KernelRidge`'s parameters, from the statistics (windows, any) and labels of training windows.

    `used` marks the rows that count. `independent` is about how many of them do not overlap. `drift` is
    a shift of the statistics that says nothing of the class, such as that of another gain.
    """
    weights = used.astype(statistics.dtype) / used.sum().astype(statistics.dtype)
    centre = weights @ statistics
    gain = 1 / (jnp.sqrt(weights @ (statistics - centre[None]) ** 2 + drift**2) + 1e-3)
    rows, members = (
        _standardised(statistics, centre, gain),
        jax.nn.one_hot(labels, classes, dtype=weights.dtype),
    )
    class_means = (members * weights[:, None]).T @ rows / jnp.maximum(weights @ members, 1e-9)[:, None]
    within = rows - members @ class_means

    # Each statistic counts by the share of its variance between classes, and the weakest not at all.
    total = weights @ (rows - (weights @ rows)[None]) ** 2
    merit, chosen = lax.top_k(
        jnp.maximum(total - weights @ within**2, 0) / (total + 1e-9), min(len(centre), KEPT_STATISTICS)
    )
    rows, within = rows[:, chosen], within[:, chosen] * jnp.sqrt(merit)[None]
    # What varies within a class is whitened away, as far as so few windows can show it.
    drifted = (drift * gain)[chosen] * jnp.sqrt(merit)
    covariance = (within * weights[:, None]).T @ within + jnp.outer(drifted, drifted)
    shrunk = covariance + (jnp.trace(covariance) / independent + 1e-6) * jnp.eye(
        len(covariance), dtype=weights.dtype
    )
    projection = solve_triangular(jnp.linalg.cholesky(shrunk), jnp.diag(jnp.sqrt(merit)), lower=True).T

    # Unused rows repeat a used one, so that they are never the nearest, and get no coefficient.
    rows, targets = jnp.where(used[:, None], rows, rows[used.argmax()][None]), members - 1 / classes
    coefficients, distances, unit = _solve(rows @ projection, targets, used)
    if len(centre) <= FEW_STATISTICS:
        projection @= _stretch(rows @ projection, labels, used, coefficients, distances)
        coefficients, _, unit = _solve(rows @ projection, targets, used)
    prototypes = rows @ projection / unit
    return {
        "columns": chosen.astype(weights.dtype),
        "centre": centre[chosen],
        "gain": gain[chosen],
        "projection": projection / unit,
        "prototypes": prototypes,
        "square_norms": _square_norms(prototypes),
        "coefficients": coefficients,
    }


def _solve(prototypes: Array, targets: Array, used: Array) -> tuple[Array, Array, Array]:
    """The coefficients, the distances between the prototypes over their median, and that median."""
    distances = _distances(prototypes, prototypes, _square_norms(prototypes))
    both = used[:, None] & used[None]
    unit, identity = _typical(distances, both), jnp.eye(len(used), dtype=targets.dtype)
    gram = jnp.where(both & (identity == 0), jnp.exp(-distances / unit), 0) + (1 + RIDGE) * identity
    return cho_solve(cho_factor(gram), jnp.where(used[:, None], targets, 0)), distances / unit, unit


def _stretch(prototypes: Array, labels: Array, used: Array, coefficients: Array, distances: Array) -> Array:
    """A matrix that lengthens the directions in which a fitted kernel's score of the right class changes.

    It is one round of a recursive feature machine, which averages the outer product of the gradients.
    """
    pull = jnp.exp(-distances) / jnp.maximum(distances, 0.05) * coefficients.T[labels]
    gradients = jnp.where(used[:, None], pull @ prototypes - pull.sum(axis=1)[:, None] * prototypes, 0)
    outer = gradients.T @ gradients
    return jnp.linalg.cholesky(
        len(outer) * outer / (jnp.trace(outer) + 1e-20) + jnp.eye(len(outer), dtype=outer.dtype)
    )


def _standardised(statistics: Array, centre: Array, gain: Array) -> Array:
    return jnp.clip((statistics - centre[None]) * gain[None], -STATISTIC_CLIP, STATISTIC_CLIP)


def _square_norms(rows: Array) -> Array:
    return (rows**2).sum(axis=1)


def _distances(rows: Array, others: Array, their_square_norms: Array) -> Array:
    squares = _square_norms(rows)[:, None] + their_square_norms[None] - 2 * inner_products(rows, others)
    # The floor keeps rounding from showing where two windows are alike, and the gradient finite.
    return jnp.sqrt(jnp.maximum(squares, 0) + 1e-4)


def _typical(distances: Array, counted: Array) -> Array:
    """The median of the `counted` distances, from a sample of them."""
    stride = math.isqrt(len(distances)) // 3
    return jnp.nanmedian(jnp.where(counted, distances, jnp.nan)[::stride, :: stride + 1].ravel()) + 1e-6
