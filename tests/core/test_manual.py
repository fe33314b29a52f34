"""The examples of docs/extending.md, run as they are written. Chance is 0.2 in each."""

import re
from functools import cache

import jax
import numpy as np
import onnxruntime
import pytest
from manual import page

import mordjax as mj
from mordjax.training import Step, View

SECTIONS = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", page("extending")))
load_once = cache(mj.load_dataset)


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs the code under some headings, and gives the names that it defined."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(mj, "load_dataset", load_once, raising=False)

    def run(*headings):
        names = {"__name__": "__main__"}
        for heading in headings:
            exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", SECTIONS[heading])), names)
        return names

    return run


def same(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))


def test_a_users_encoder_and_loss_train_in_a_study_and_under_their_own_vmap(follow):
    names = follow("An encoder and a loss", "One run under your own `jit` and `vmap`")
    runs, scores = names["results"].runs, np.asarray(names["scores"])
    assert list(runs["method"]) == ["mine"] * 2 and np.isfinite(runs["micro_f1"]).all()
    assert scores.shape == (4,) and scores.min() > 0.3 and np.ptp(scores) > 0


def test_an_encoder_with_dropout_and_batch_norm_learns_and_is_saved_with_its_statistics(follow):
    names = follow("Dropout and batch norm")
    model, loaded, recording = names["model"], names["loaded"], names["data"].entries[0].recording
    assert model.scores[0].micro_f1 > 0.45
    statistics = loaded.network.state["batch_stats"]["encoder"]["BatchNorm_0"]
    assert np.abs(statistics["mean"]).max() > 0.01 and np.abs(statistics["var"] - 1).max() > 0.1
    np.testing.assert_array_equal(*(each.predict(recording).probabilities for each in (model, loaded)))
    loaded.export("regularised.onnx")  # It checks the graph against the model.

    network, windows = loaded.network, np.random.default_rng(0).normal(size=(2, 40, 16)).astype(np.float32)
    variables, mask = {"params": network.params, **network.state}, np.tile(np.arange(40) < 25, (2, 1))
    padded, cut = (network.recogniser.apply(variables, *x)[1] for x in [(windows, mask), (windows[:, :25],)])
    np.testing.assert_allclose(padded, cut, atol=1e-4)


def test_a_frozen_encoder_does_not_move_while_its_new_head_learns(follow):
    names = follow("A frozen encoder with a new head")
    before, after = names["base"].network, names["model"].network
    assert same(before.params["encoder"], after.params["encoder"]) and same(before.scaler, after.scaler)
    assert not same(before.params["head"], after.params["head"])
    assert names["model"].scores[0].micro_f1 > 0.35


@pytest.mark.usefixtures("light_defaults")
def test_coral_is_added_to_self_training_by_name_and_in_a_function(follow):
    names = follow("CORAL added to `adapt`")
    runs = names["results"].runs
    assert list(runs["method"]) == ["adapt+coral", "adapt+rising"] and runs["source_f1"].min() > 0.45
    assert np.ptp(runs["micro_f1"]) > 0.02  # They differ only in the loss, so it reaches the weights.

    source, target = np.random.default_rng(0).normal(size=(2, 32, 6)).astype(np.float32)
    wanted = np.mean((np.cov(source.T) - np.cov(target.T)) ** 2) / 4
    step = Step(View(source, None), None, View(target, None), 0.5, None, None, None)
    for method, weight in zip(map(mj.get_method, names["methods"]), (1, 50), strict=True):
        assert method.self_training == mj.get_method("adapt").self_training
        assert method.loss(step) == pytest.approx(weight * wanted, rel=1e-4)


def test_a_hand_written_loop_learns(follow):
    names = follow("Your own loop")
    losses = np.array(names["losses"])
    assert names["state"].step == 300 and losses[-20:].mean() < 0.7 * losses[:20].mean()
    assert names["accuracy"] > 0.45


def test_a_users_featurizer_is_saved_streamed_and_exported_and_another_is_refused(follow):
    names = follow("Your own features")
    model, loaded, recording = names["model"], names["loaded"], names["data"].entries[0].recording
    assert model.scores[0].micro_f1 > 0.35
    answers = loaded.predict(recording)
    np.testing.assert_array_equal(answers.probabilities, model.predict(recording).probabilities)
    *_, last = map(loaded.stream(), recording.frames())
    assert (last.label, last.confidence) == (answers.labels[-1], pytest.approx(answers.confidence[-1], 1e-4))
    loaded.export("levels.onnx")
    assert onnxruntime.InferenceSession("levels.onnx").get_inputs()[0].shape[1] == 1

    class Doubled(names["CountAndLevel"]):
        def __call__(self, *arguments):
            return 2 * super().__call__(*arguments)

    with pytest.raises(mj.MordjaxError, match="does not compute what CountAndLevel did"):
        mj.load_model("levels", featurizer=Doubled())


def test_dann_reverses_the_domain_heads_gradient_by_its_strength(follow):
    names = follow("The networks as plain Flax")
    assert (names["class_logits"].shape, names["domain_logits"].shape) == ((8, 5), (8, 2))

    @jax.jit
    @jax.grad
    def gradient(windows, strength):
        return names["network"].apply(names["variables"], windows, strength)[1].sum()

    # A strength of -1 undoes the reversal.
    reversed_, plain = (gradient(names["windows"], strength) for strength in (0.5, -1.0))
    assert np.abs(plain).max() > 1e-3
    np.testing.assert_allclose(reversed_, -0.5 * plain, atol=1e-6)
