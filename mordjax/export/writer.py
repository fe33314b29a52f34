"""Writing a graph that was shown to give the answers of the function that it came from."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError

from mordjax.errors import MordjaxError
from mordjax.export.translation import translate
from mordjax.files import write_atomically
from mordjax.runtime.tuning import full_precision
from mordjax.version import __version__

PRODUCER = "mordjax"


def write_onnx(
    path: Path,
    function: Callable[..., Sequence[Any]],
    inputs: Mapping[str, Any],
    outputs: Sequence[str],
    example: Mapping[str, np.ndarray],
    facts: Mapping[str, Any],
) -> None:
    """`inputs` holds each argument's shape and type, and `example` its value. `facts` become metadata."""
    if path.exists() and not _is_export(path):
        raise MordjaxError(
            f"{path} exists and is not an exported model, so it was left as it is. Choose another name."
        )
    with jax.enable_x64(False):
        graph = translate(function, inputs, outputs)
        with full_precision():
            expected = jax.jit(function)(*example.values())
    graph.producer_name, graph.producer_version = PRODUCER, __version__
    onnx.helper.set_model_props(graph, {name: json.dumps(value) for name, value in facts.items()})
    content = graph.SerializeToString()
    _check(content, example, expected, path)
    write_atomically(path, content)


def _check(content: bytes, example: Mapping[str, np.ndarray], expected: Sequence[Any], path: Path) -> None:
    advice = "Nothing was written. Build the encoder from the usual layers, or run the model with mordjax."
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        found = onnxruntime.InferenceSession(content, options).run(None, dict(example))
    except Exception as error:  # onnxruntime's errors share no other base class.
        raise MordjaxError(f"{path}: onnxruntime refuses the graph ({error!s:.200}). {advice}") from None
    if not all(np.allclose(*pair, rtol=1e-2, atol=1e-3) for pair in zip(found, expected, strict=True)):
        raise MordjaxError(f"{path}: the graph does not give the model's answers. {advice}")


def _is_export(path: Path) -> bool:
    if not path.is_file() or path.suffix.lower() != ".onnx":
        return False
    try:
        return onnx.load_model_from_string(path.read_bytes()).producer_name == PRODUCER
    except DecodeError:
        return False
