"""The public pure functions refuse wrong shapes, which JAX would often broadcast or clamp in silence."""

import jax
import numpy as np
import pytest

from mordjax import adaptation, get_method
from mordjax.features import GivenFeatures, PaperFeatures, augment_windows, fit_scaler, gather_windows
from mordjax.models import DANN, MLP, TCN, Head
from mordjax.training import Minibatch, RunData, Stream, Task, init, score_windows, step, train

METHOD, TASK = get_method("mlp"), Task(GivenFeatures(("a", "b")), 5, 3)
RECOGNISER, KEY = METHOD.recogniser(3), np.zeros(2, np.uint32)


def whole(x):
    return x.astype(np.int32)


def start(windows, labels):
    return init(METHOD, TASK, KEY, Minibatch(windows, whole(labels)))


def one_step(windows, labels):
    state = start(np.zeros((4, 5, 2), np.float32), np.zeros(4))
    return step(METHOD, TASK, state, Minibatch(windows, whole(labels)))


def run(frames):
    rows = np.zeros(8, np.int32)
    return train(METHOD, TASK, KEY, RunData(frames, 9, Stream(*map(jax.numpy.asarray, (rows, rows, 8)))))


def score(frames):
    return score_windows(RECOGNISER, RECOGNISER.init(KEY, frames[None])["params"], None, frames, 5)


def augment(frames, starts, size, groups):
    return augment_windows(KEY, frames, whole(starts), 5, 3, size, groups)


def featurize(values, frame, steps):
    return PaperFeatures(("x",))(dict.fromkeys("xyz", values), whole(frame), whole(steps))


BATCH = [(4, 5, 2), (4,)], {0: (4, 5, 3), 1: (6,)}
CASES = {
    # The function, its arguments' right shapes, and a wrong one for some of them by position.
    "cross_entropy": (
        lambda z, y: adaptation.cross_entropy(z, whole(y)),
        [(4, 3), (4,)],
        {0: (4,), 1: (4, 1)},
    ),
    "entropy": (adaptation.entropy, [(4, 3)], {0: (3,)}),
    "mcc": (adaptation.mcc, [(4, 3)], {0: (2, 4, 3)}),
    "coral": (adaptation.coral, [(4, 3), (5, 3)], {0: (3,), 1: (5, 1)}),
    "mmd": (adaptation.mmd, [(4, 3), (5, 3)], {0: (3,), 1: (5, 1)}),
    "pseudo_label": (
        adaptation.pseudo_label,
        [(9, 4), (9, 3), (4,), (3,), ()],
        {0: (8, 4), 2: (1,), 3: (1,)},
    ),
    "featurizer": (featurize, [(9,), (9,), (2,)], {0: (1,), 2: (2, 1)}),
    "fit_scaler": (fit_scaler, [(9, 2)], {0: (9,)}),
    "gather_windows": (lambda x, i: gather_windows(x, whole(i), 5), [(9, 2), (3,)], {0: (4, 2), 1: (3, 1)}),
    "augment_windows": (augment, [(1, 9, 2), (3,), (2,), (1, 2)], {0: (9, 2), 1: (3, 1), 2: (1,), 3: (1, 3)}),
    "recogniser": (lambda x: RECOGNISER.init(KEY, x), [(4, 5, 2)], {0: (5, 2)}),
    "dann": (lambda x: DANN(MLP(), Head(3)).init(KEY, x), [(4, 5, 2)], {0: (5, 2)}),
    "tcn": (lambda x, m: TCN().init(KEY, x, m > 0), [(4, 9, 2), (4, 9)], {0: (4, 9, 3, 2), 1: (1, 9)}),
    "init": (start, *BATCH),
    "step": (one_step, *BATCH),
    "train": (run, [(1, 9, 2)], {0: (9, 2)}),
    "score_windows": (score, [(9, 2)], {0: (4, 2)}),
}


@pytest.mark.parametrize(("function", "right", "wrong"), CASES.values(), ids=CASES)
def test_a_wrong_shape_is_refused(function, right, wrong):
    def trace(shapes):
        jax.eval_shape(function, *(jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes))

    trace(right)
    for position, shape in wrong.items():
        with pytest.raises(AssertionError, match="Chex"):
            trace([*right[:position], shape, *right[position + 1 :]])
