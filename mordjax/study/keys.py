"""What a stored run is named by: everything that its result depends on."""

import hashlib
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mordjax.data.splits import Split
from mordjax.features.probe import probe_points
from mordjax.runtime import tuning_enabled
from mordjax.training import Method, Task, pack, score_windows, train

RESULT_CODE = ("recording", "data", "runtime", "features", "models", "adaptation", "training", "pipeline")
LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@cache
def versions() -> dict[str, str]:
    """The libraries' versions, and a hash of the package's source where it affects a result."""
    root = Path(__file__).parents[1]
    files = [file for package in RESULT_CODE for file in sorted((root / package).rglob("*.py"))]
    files += [root / "study" / name for name in ("executor.py", "records.py")]
    files.append(root / "metrics.py")
    code = digest(*(file.read_text(encoding="utf-8") for file in files))
    return {"code": code} | {name: version(name) for name in LIBRARIES}


def arithmetic() -> dict[str, str]:
    """What decides how this process rounds, and so which weights a seed leads to."""
    precision = "64 bits" if jax.config.values["jax_enable_x64"] else "32 bits"
    return {
        "back end": jax.default_backend(),
        "tuning": "on" if tuning_enabled() else "off",
        "numbers": precision,
    }


def describe(method: Method) -> str:
    """Every field of a method, in the same words in every process."""
    return " ".join(re.sub(r" at 0x[0-9a-fA-F]+", "", repr(method)).split())


def trace(method: Method, task: Task) -> list[Any]:
    """A method's featurizer and its run, traced. It compiles nothing, and raises where shapes do not fit."""
    rows, (points, frame, steps) = np.zeros(task.window, np.int32), probe_points(task.featurizer, task.window)
    features = jax.jit(lambda *arguments: task.featurizer(*arguments)).trace(points, frame, steps)
    if method.trees:
        return [features]
    frames: Any = np.zeros(features.out_info.shape, np.float32)

    def run(key: jax.Array, data: Any, hyper: Any) -> Any:
        trained = train(method, task, key, data, hyper)
        recogniser = method.recogniser(task.classes)
        return trained, score_windows(
            recogniser, trained.params, trained.scaler, frames, task.window, state=trained.state
        )

    views = frames[:, None] if method.copies else frames
    data = pack(method, views, rows, Split._make([rows[:1]] * len(Split._fields)), task.window)
    return [features, jax.jit(run).trace(np.zeros(2, np.uint32), data, method.hyper)]


def program_hash(method: Method, task: Task) -> str:
    """Unlike a hash of source text, it follows a user's helpers, closures and globals, also in a notebook."""
    return digest(*(traced.lower().as_text() for traced in trace(method, task)))
