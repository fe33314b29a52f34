"""Methods by name, and what `robust` and `adapt` must manage on synthetic objects."""

import jax
import numpy as np
import pytest

from mordjax import MordjaxError, get_method
from mordjax.training.sampling import crop_length


def accuracies(trainer, outcomes, part):
    return [
        (getattr(o, part).logits.argmax(axis=1) == trainer.labels[getattr(o.split, part)]).mean()
        for o in outcomes
    ]


def test_robust_tells_objects_at_rest_by_level_alone_and_so_is_misled_by_a_shift(objects, make_trainer):
    trainer = make_trainer(objects, "robust")
    outcomes = trainer.train()
    assert min(accuracies(trainer, outcomes, "validation")) > 0.95
    assert max(accuracies(trainer, outcomes, "test")) < 0.6


@pytest.mark.usefixtures("usual_compiler")
def test_adapt_follows_the_shift(objects, make_trainer):
    trainer = make_trainer(objects, "adapt")
    outcomes = trainer.train()
    assert min(accuracies(trainer, outcomes, "test")) > 0.95


@pytest.mark.parametrize("name", ["tcn", "robust"])
def test_a_short_windows_crop_still_has_a_deviation_to_learn_from(name):
    method = get_method(name)
    frames = np.random.default_rng(0).normal(size=(1, 13, 4)).astype(np.float32)
    weights, embed = method.encoder.init(jax.random.key(0), frames), jax.jit(method.encoder.apply)
    for window in range(10, 14):
        _, deviations = np.split(embed(weights, frames[:, : crop_length(method, window)])[0], 2)
        assert deviations.max() > 0.1


def test_names_forgive_case_spaces_and_a_percent_sign():
    assert get_method(" SSDA @ 10.0% ") == get_method("ssda@10")
    assert (
        get_method("ssda@10").program() == get_method("cnn+dann@20").program() != get_method("uda").program()
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet", "Unknown method"),
        ("cnn+", "Unknown method"),
        ("uda+coral", "two losses"),
        ("ssda", "needs the percentage"),
        ("adapt@101", "needs the percentage"),
        ("adapt@nan", "needs the percentage"),
        ("cnn+target", "labels alone"),
    ],
)
def test_a_bad_name_is_refused_with_the_fix(name, message):
    with pytest.raises(MordjaxError, match=message):
        get_method(name)
