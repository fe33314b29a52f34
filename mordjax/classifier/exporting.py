"""A model as one ONNX graph, traced from the functions that `predict` runs."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mordjax.classifier.predictor import LONG_CLIP, PathLike, Predictor
from mordjax.errors import MordjaxError
from mordjax.features.probe import probe_points
from mordjax.features.windows import resampled
from mordjax.recording import UNITS
from mordjax.runtime import setup

REJECT_RATES = (0.01, 0.02, 0.05, 0.1, 0.2)


def export_model(model: Predictor, path: PathLike) -> None:
    try:
        from mordjax.export.writer import write_onnx
    except ModuleNotFoundError as error:
        raise MordjaxError(
            f'Export needs {error.name}. Run: pip install "mordjax[onnx]". '
            "Use Python 3.14 if pip finds no onnxruntime for a later one."
        ) from None
    setup()

    window, profile = model.network.window, model.profile_features
    frames = LONG_CLIP * model.event_rules.max_frames if model.is_clips else window
    probe, frame, steps = probe_points(model.featurizer, frames)
    example: dict[str, Any] = {"steps": steps}
    if model.channels:
        example = {
            "points": np.column_stack([probe[name] for name in model.channels]),
            "frame": frame,
            **example,
        }
    if profile:
        example["profile"] = probe["profile"]
    if model.needs_background:
        example["background"] = probe["background"]
    (count,) = jax.export.symbolic_shape("count")
    inputs = {
        name: jax.ShapeDtypeStruct((count, *x.shape[1:]) if name in ("points", "frame") else x.shape, x.dtype)
        for name, x in example.items()
    }

    def recognise(*arrays: Array) -> tuple[Array, Array]:
        given: dict[str, Any] = dict(zip(inputs, arrays, strict=True))
        channels = {name: given["points"][:, i] for i, name in enumerate(model.channels)}
        if profile:
            channels |= {name: given.get(name, probe[name]) for name in ("profile", "background")}
        features = model.featurizer(channels, given.get("frame", frame), given["steps"])
        if model.is_clips:
            rows = resampled(np.arange(window, dtype=np.int32), window, (given["steps"] >= 0).sum())
            features = jnp.take(features, rows, 0, mode="clip")
        embeddings, logits = model.network(features)
        return model.probabilities(logits)[0], model.novelty(embeddings, logits)[0]

    facts = {
        "classes": model.classes,
        "channels": model.channels,
        "units": [UNITS.get(name) for name in model.channels],
        "profile": profile and asdict(profile),
        "window": frames,
        "clips": model.is_clips,
        "keeps_empty_frames": model.keeps_empty_frames,
        "events": model.event_rules._asdict(),
        "frame_period": model.frame_period,
        "thresholds": {} if model.familiar is None else {r: model.threshold(r) for r in REJECT_RATES},
        "ranges": model.ranges.bounds,
        "provenance": model.provenance,
    }
    write_onnx(Path(path).expanduser(), recognise, inputs, ["probabilities", "novelty"], example, facts)
