"""How far to trust an answer: calibrated probabilities, and how unlike the known classes a window is.

What is applied to a window takes NumPy and JAX arrays alike, so files, the stream and ONNX share it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

TEMPERATURES = np.geomspace(1 / 20, 50, 140)
LEAST_UNCERTAINTY = 0.02
QUANTILES = 1_001


def softmax(logits: Any) -> Any:
    odds = logits.__array_namespace__().exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def fit_temperature(logits: NDArray[np.float32], labels: NDArray[np.integer], independent: float) -> float:
    """The divisor of the logits that makes held-out labels likeliest.

    The labels are softened by the rule of succession over the `independent` windows among these. Otherwise a
    small held-out part with no mistake in it would ask for certainty.
    """
    below_top = (logits - logits.max(axis=1, keepdims=True)).T.copy()
    true, classes = below_top[labels, np.arange(len(labels))].mean(), len(below_top)
    wrong, doubt = (classes * below_top.mean() - true) / (classes - 1), 1 / (independent + 2)
    expected = (1 - doubt) * true + doubt * wrong
    losses = [np.log(np.exp(below_top / t).sum(axis=0)).mean() - expected / t for t in TEMPERATURES.tolist()]
    return float(TEMPERATURES[np.argmin(losses)])


class Novelty(NamedTuple):
    """The squared Mahalanobis distance from an embedding to the nearest class, times the head's uncertainty.

    The distance notices what lies far from every class, and the uncertainty what lies between two.
    """

    centres: Any
    """(classes, width)"""
    whitening: Any
    """(width, width)"""

    def __call__(self, embeddings: Any, logits: Any) -> Any:
        offsets = (embeddings @ self.whitening)[:, None] - (self.centres @ self.whitening)[None]
        return (offsets**2).mean(axis=2).min(axis=1) * (1 + LEAST_UNCERTAINTY - softmax(logits).max(axis=1))


def class_gaussians(embeddings: NDArray[np.float32], labels: NDArray[np.integer], centres: Any) -> Novelty:
    """Class means and one shared covariance. A class that has no window here keeps its row of `centres`."""
    centres = np.array(centres, np.float32)
    for label in np.unique(labels):
        centres[label] = embeddings[labels == label].mean(axis=0)
    within = (embeddings - centres[labels]).astype(np.float64)
    covariance = within.T @ within / len(within)
    # Overlapping windows give a poor covariance, so half of it is replaced by a sphere.
    covariance += (np.diag(covariance).mean() + 1e-12) * np.eye(len(covariance))
    return Novelty(centres, np.linalg.cholesky(np.linalg.inv(covariance / 2)).astype(np.float32))


def quantiles(novelty: NDArray[np.float32]) -> NDArray[np.float32]:
    """Evenly spaced, from the least to the greatest."""
    return np.quantile(novelty, np.linspace(0, 1, QUANTILES)).astype(np.float32)
