"""Fitting the measure of novelty to a network, and finding how much of it known classes show."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mordjax.classifier.confidence import Novelty, class_gaussians, quantiles
from mordjax.classifier.network import SAMPLE_WINDOWS, Inputs, Network, sample
from mordjax.data import Starts


def fit_novelty(
    network: Network, views: Sequence[Inputs], starts: Starts, labels: NDArray[np.int32]
) -> Novelty:
    """Where each class lies in the embedding, from the labelled windows that taught the network.

    `views` are the frames' features, and those of any degraded copies. `labels` has a value for every frame.
    """
    size = SAMPLE_WINDOWS // len(views)
    by_class = (sample(starts[labels[starts] == label], size) for label in np.unique(labels[starts]))
    starts = np.sort(np.concatenate(list(by_class)))
    embeddings, logits = map(
        np.concatenate, zip(*(view.score(network, starts) for view in views), strict=True)
    )
    centres = np.zeros((logits.shape[1], embeddings.shape[1]))
    return class_gaussians(embeddings, np.tile(labels[starts], len(views)), centres)


def refit_novelty(network: Network, inputs: Inputs, starts: Starts, known: Novelty) -> Novelty:
    """Where each class lies among a target's windows, as the network labels them.

    By the source's measure a new place is strange in itself, and known objects would be rejected there.
    """
    embeddings, logits = inputs.score(network, sample(starts))
    return class_gaussians(embeddings, logits.argmax(axis=1), known.centres)


def novelty_quantiles(
    network: Network, novelty: Novelty, views: Sequence[Inputs], held_out: Starts
) -> NDArray[np.float32] | None:
    """Quantiles of novelty over windows that the network did not learn from; None if there are none.

    Each is the highest among the `views`. Degraded copies stand for other places, where known classes look
    stranger than they do at home.
    """
    if not len(held_out):
        return None
    return np.max(
        [quantiles(view.score(network, sample(held_out), novelty.__call__)) for view in views], axis=0
    )
