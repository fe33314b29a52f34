import json
from pathlib import Path

import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from mordjax.classifier.translation import translate

import mordjax as mj

FORMAT1 = Path(__file__).parent / "format1"


def assert_agrees(model, seen, path):
    model.export(path)
    onnx.checker.check_model(path, full_check=True)
    session, results = onnxruntime.InferenceSession(path), []
    points = np.column_stack([seen.channels[name] for name in model.channels])
    for first in (i for begin, end in seen.segments for i in range(begin, end - model.window + 1)):
        frames = slice(first, first + model.window)
        inputs = {
            "points": points[seen.offsets[first] : seen.offsets[frames.stop]],
            "frame": np.repeat(np.arange(model.window, dtype=np.int32), seen.counts[frames]),
            "steps": seen.steps[frames].astype(np.int32),
        }
        results.append(session.run(["probabilities", "novelty"], inputs))
    probabilities, novelty = zip(*results, strict=True)
    np.testing.assert_allclose(probabilities, model.predict(seen).probabilities, atol=1e-4, rtol=0)
    np.testing.assert_allclose(novelty, model.novelty_of(seen), rtol=1e-3)
    return {name: json.loads(text) for name, text in session.get_modelmeta().custom_metadata_map.items()}


@pytest.mark.parametrize("name", ["cnn", "robust", "adapt"])
def test_onnxruntime_agrees_with_jax(request, name, troubled, tmp_path):
    model = request.getfixturevalue(name)
    (tmp_path / "seen.dat").write_bytes(troubled)
    facts = assert_agrees(model, mj.read_recording(tmp_path / "seen.dat"), tmp_path / "model.onnx")
    assert (facts["classes"], facts["thresholds"]["0.05"]) == (list(model.classes), model.threshold(0.05))


@pytest.mark.parametrize(("kind", "table"), [("points", "points.csv"), ("given", "features.csv")])
def test_the_other_featurizers_export(kind, table, tmp_path):
    assert_agrees(mj.load_model(FORMAT1 / kind), mj.read_recording(FORMAT1 / table), tmp_path / "model.onnx")


def test_export_replaces_only_an_export(cnn, tmp_path):
    for _ in range(2):
        cnn.export(tmp_path / "model.onnx")
    for name in ("recordings.csv", "other.onnx"):
        (tmp_path / name).write_text("mine")
        with pytest.raises(mj.MordjaxError, match="left as it is"):
            cnn.export(tmp_path / name)
        assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize(
    "layer", [jax.nn.gelu, jax.nn.silu, jax.nn.elu, jax.nn.softplus, jax.nn.softmax, jax.nn.standardize]
)
def test_the_usual_activations_translate(layer):
    x = np.random.default_rng(0).normal(size=(3, 5)).astype(np.float32)
    graph = translate(lambda x: [layer(x)], {"x": x}, ["y"])
    (y,) = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"x": x})
    np.testing.assert_allclose(y, jax.jit(layer)(x), atol=1e-5)


def test_an_operation_with_no_rule_is_named():
    with pytest.raises(mj.MordjaxError, match="uses cumprod"):
        translate(lambda x: [jax.lax.cumprod(x)], {"x": np.ones(3, np.float32)}, ["y"])
