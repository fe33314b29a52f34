"""A user's encoder, loss and featurizer in a model."""

from dataclasses import dataclass, replace

import flax.linen as nn
import jax
import numpy as np
import pytest

import mordjax as mj
from mordjax.features import Featurizer, featurize

SIGN = 1.0
"""As in a notebook, where a cell sets a global and the next one is run again."""


@dataclass(frozen=True)
class Speed(Featurizer):
    sign: float | None = None
    channels = ("velocity",)
    names = ("speed",)

    def __call__(self, points, frame, steps):
        total, count = (
            jax.ops.segment_sum(x, frame, len(steps)) for x in (points["velocity"], 1.0 * (frame >= 0))
        )
        return ((self.sign or SIGN) * total / jax.numpy.maximum(count, 1))[:, None]


class Signed(nn.Module):
    sign: float | None = None

    @nn.compact
    def __call__(self, windows):
        return nn.tanh(nn.Dense(8)(windows.mean(axis=1)) + (self.sign or SIGN))


def test_a_featurizer_is_traced_afresh_when_a_global_has_changed(record, monkeypatch):
    seen = record("fan")
    speeds = np.c_[[frame.channels["velocity"].mean() for frame in seen.frames()]]
    for sign in (1.0, -1.0):
        monkeypatch.setitem(globals(), "SIGN", sign)
        np.testing.assert_allclose(featurize(Speed(), [seen]), sign * speeds, rtol=1e-5)


def test_a_model_follows_a_global_that_has_changed(fit, lab, record, same, monkeypatch):
    """It must equal the model whose code holds that value as a field, which no cache can confuse."""
    seen = record("fan", seed=100)

    def use(sign=None):
        method = mj.Method("own", Signed(sign), Speed(sign), steps=300)
        model = fit(lab, method=method)
        streamed = [answer[2:] for answer in map(model.stream(), seen.frames())]
        return model, model.predict(seen), streamed, model.retarget(lab, {"height": 53})

    stale = use()[0]
    monkeypatch.setitem(globals(), "SIGN", -1.0)
    (model, answers, streamed, moved), expected = use(), use(-1.0)
    assert same(model, expected[0]) and not same(model, stale)
    np.testing.assert_array_equal(answers.probabilities, expected[1].probabilities)
    assert answers.verdict == ("fan", 1) and streamed == expected[2]
    assert same(moved, expected[3]) and not same(moved, model)


def test_a_loss_is_traced_afresh_when_a_global_has_changed(fit, lab, monkeypatch):
    """It rewards one answer for the target, or the other."""
    method = replace(
        mj.get_method("mlp"), loss=lambda step: SIGN * step.target.logits[:, 0].mean(), steps=100
    )
    for sign, share in ((1.0, 0), (-1.0, 1)):
        monkeypatch.setitem(globals(), "SIGN", sign)
        model = fit(lab, target={"height": 53}, method=method)
        assert np.mean(model.predict(lab.where(height=53).entries[0].recording).labels == "coin") == share


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, windows, train):
        hidden = nn.BatchNorm(not train, momentum=0.9)(nn.Dense(16)(windows))
        return nn.Dropout(0.1, deterministic=not train)(nn.relu(hidden)).mean(axis=1)


def test_batch_norm_and_dropout_train_save_predict_and_export(fit, lab, record, tmp_path, assert_onnx_agrees):
    model, seen = fit(lab, method=mj.Method("own", Normalised(), steps=300)), record("wall", seed=100)
    assert model.scores[0].micro_f1 > 0.8
    assert np.abs(model.network.state["batch_stats"]["encoder"]["BatchNorm_0"]["var"] - 1).max() > 0.1
    model.save(tmp_path / "model")
    loaded = mj.load_model(tmp_path / "model", Normalised())
    answers = loaded.predict(seen)
    assert answers.verdict.label == "wall"
    np.testing.assert_array_equal(answers.probabilities, model.predict(seen).probabilities)
    # onnxruntime is given one window at a time, so it agrees only if no answer rests on its batch.
    loaded.export(tmp_path / "model.onnx")
    assert_onnx_agrees(loaded, seen, tmp_path / "model.onnx")


class AlwaysNormalised(nn.Module):
    @nn.compact
    def __call__(self, windows):
        return nn.BatchNorm(use_running_average=False)(windows[:, -1])


class AlwaysDropped(nn.Module):
    @nn.compact
    def __call__(self, windows):
        return nn.Dropout(0.1, deterministic=False)(windows[:, -1])


@pytest.mark.parametrize("encoder", [AlwaysNormalised, AlwaysDropped])
def test_an_encoder_that_could_not_answer_is_refused_before_training(encoder, fit, lab, monkeypatch):
    monkeypatch.setattr("mordjax.training.Batch.__iter__", lambda _: pytest.fail("a run was trained"))
    with pytest.raises(mj.MordjaxError, match=f"{encoder.__name__} .* an argument `train`"):
        fit(lab, method=mj.Method("own", encoder()))
