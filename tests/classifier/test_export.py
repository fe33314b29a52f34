import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest

import mordjax as mj
from mordjax.export import operators
from mordjax.export.translation import translate

FORMAT1 = Path(__file__).parent / "format1"


TRAIN_AND_EXPORT = """
import jax, mordjax as mj
model = mj.fit("lab", method="mlp", window=10, steps=100)
assert jax.config.values["jax_enable_x64"]
model.save("model")
model.export("model.onnx")
"""


@pytest.mark.parametrize("name", ["cnn", "robust", "adapt"])
def test_onnxruntime_agrees_with_jax(request, name, troubled, tmp_path, assert_onnx_agrees):
    model = request.getfixturevalue(name)
    (tmp_path / "seen.dat").write_bytes(troubled)
    model.export(path := tmp_path / "model.onnx")
    facts = assert_onnx_agrees(model, mj.read_recording(tmp_path / "seen.dat"), path)
    assert (facts["classes"], facts["thresholds"]["0.05"]) == (list(model.classes), model.threshold(0.05))


@pytest.mark.parametrize(("kind", "table"), [("points", "points.csv"), ("given", "features.csv")])
def test_the_other_featurizers_export(kind, table, tmp_path, assert_onnx_agrees):
    (model := mj.load_model(FORMAT1 / kind)).export(path := tmp_path / "model.onnx")
    assert_onnx_agrees(model, mj.read_recording(FORMAT1 / table), path)


def test_a_model_trained_in_64_bits_exports(lab, write_dataset, record, tmp_path, assert_onnx_agrees):
    write_dataset(lab.where(height=7), tmp_path / "lab")
    environment = os.environ | {"JAX_ENABLE_X64": "1"}
    subprocess.run([sys.executable, "-c", TRAIN_AND_EXPORT], cwd=tmp_path, env=environment, check=True)
    assert_onnx_agrees(mj.load_model(tmp_path / "model"), record("fan"), tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("operator", "message"), [("Cos", "does not give the model's answers"), ("Not", "onnxruntime refuses")]
)
def test_a_graph_that_fails_its_check_is_not_written(operator, message, tmp_path, monkeypatch):
    monkeypatch.setitem(operators.ELEMENTWISE, "exp", operator)
    with pytest.raises(mj.MordjaxError, match=f"{message}.*Nothing was written"):
        mj.load_model(FORMAT1 / "given").export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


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
