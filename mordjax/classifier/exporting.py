"""A model as one ONNX graph, traced from the functions that `predict` runs."""

from pathlib import Path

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
        raise MordjaxError(f"Export needs {error.name}. Run: pip install 'mordjax[onnx]'") from None
    setup()

    def recognise(points: Array, frame: Array, steps: Array) -> tuple[Array, Array]:
        channels = {name: points[:, i] for i, name in enumerate(model.channels)}
        features = model.featurizer(channels, frame, steps)
        if model.is_clips:
            features = jnp.take(
                features,
                resampled(np.arange(window, dtype=np.int32), window, (steps >= 0).sum()),
                0,
                mode="clip",
            )
        embeddings, logits = model.network(features)
        return model.probabilities(logits)[0], model.novelty(embeddings, logits)[0]

    window = model.network.window
    frames = LONG_CLIP * model.event_rules.max_frames if model.is_clips else window
    (count,) = jax.export.symbolic_shape("count")
    inputs = {
        "points": jax.ShapeDtypeStruct((count, len(model.channels)), np.float32),
        "frame": jax.ShapeDtypeStruct((count,), np.int32),
        "steps": jax.ShapeDtypeStruct((frames,), np.int32),
    }
    points, frame, steps = probe_points(model.featurizer, frames)
    example = {"points": np.column_stack(list(points.values())), "frame": frame, "steps": steps}
    facts = {
        "classes": model.classes,
        "channels": model.channels,
        "units": [UNITS.get(name) for name in model.channels],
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
