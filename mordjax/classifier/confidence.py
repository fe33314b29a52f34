"""How far to trust an answer: calibrated probabilities, and how unlike the known classes a window is.

What is applied to a window takes NumPy and JAX arrays alike, so files, the stream and ONNX share it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

TEMPERATURES = np.geomspace(1 / 20, 50, 140)
FAR_DISTANCE = 20
"""Training windows lie at about 1 from their class, and those of a new place at up to about 10."""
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
    """How unlike the known classes a window is: the greater of two measures.

    The runner-up's probability over the winner's notices what lies between two classes. The squared
    Mahalanobis distance to the nearest class notices what lies far from all. It is scaled down until only a
    distance counts that no change of place gives.
    """

    centres: Any
    """(classes, width)"""
    whitening: Any
    """(width, width)"""

    def __call__(self, embeddings: Any, logits: Any) -> Any:
        """Embeddings (windows, width) and logits (windows, classes) → (windows,)."""
        xp = logits.__array_namespace__()
        odds = xp.exp(logits - logits.max(axis=1, keepdims=True))
        # By position, because a compiler may round the winner's own odds to just under 1.
        is_winner = logits.argmax(axis=1)[:, None] == np.arange(logits.shape[1], dtype=np.int32)[None]
        runner_up = xp.where(is_winner, 0, odds).max(axis=1)
        return xp.maximum(runner_up, self.distance(embeddings) / FAR_DISTANCE)

    def distance(self, embeddings: Any) -> Any:
        offsets = (embeddings @ self.whitening)[:, None] - (self.centres @ self.whitening)[None]
        return (offsets**2).mean(axis=2).min(axis=1)


class Version1Novelty(Novelty):
    """The measure that a model of format 1 has its thresholds in: distance times the head's uncertainty."""

    def __call__(self, embeddings: Any, logits: Any) -> Any:
        return self.distance(embeddings) * (1.02 - softmax(logits).max(axis=1))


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
