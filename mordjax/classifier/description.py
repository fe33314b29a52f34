"""A model as versioned JSON and a tree of arrays, and back. Neither depends on today's presets."""

from dataclasses import asdict, fields, replace
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax.serialization import from_state_dict, to_state_dict

from mordjax.adaptation import SourceStats
from mordjax.classifier.confidence import Novelty, Version1Novelty
from mordjax.classifier.events import EventRules, default_rules
from mordjax.classifier.network import blank_network
from mordjax.classifier.predictor import Predictor
from mordjax.classifier.scores import Score
from mordjax.data.ranges import DataRanges
from mordjax.errors import MordjaxError
from mordjax.features import Featurizer, ProfileFeatures, Scaler, SceneFeatures
from mordjax.features.clips import ClipFeatures, frame_featurizer
from mordjax.features.featurizers import BUILT_IN, BuiltInFeaturizer
from mordjax.features.probe import probe_points
from mordjax.models import MLP, TCN, BottleneckTCN, Conv1D, Head, PointNet
from mordjax.models.networks import Ensemble, make_recogniser
from mordjax.recording import FRAME_PERIOD, UNITS
from mordjax.recording.clock import AssumedPeriod
from mordjax.recording.rates import is_known
from mordjax.runtime import get_program
from mordjax.training import Memento

FORMAT = "mordjax-model"
VERSION = 2
ENCODERS = {encoder.__name__: encoder for encoder in (MLP, Conv1D, TCN, BottleneckTCN, PointNet)}
NOVELTIES = {"runner-up or distance": Novelty, "distance times uncertainty": Version1Novelty}
PROBE_FRAMES = 3


def _settings(module: nn.Module) -> dict[str, Any]:
    return {f.name: getattr(module, f.name) for f in fields(module) if f.name not in ("parent", "name")}


def _lists(record: Any) -> dict[str, Any]:
    return {name: np.asarray(values).tolist() for name, values in record._asdict().items()}


def describe(model: Predictor) -> dict[str, Any]:
    """All but the arrays."""
    encoder = model.network.recogniser.encoder
    own = type(encoder) not in ENCODERS.values()
    return {
        "format": FORMAT,
        "version": VERSION,
        "classes": model.classes,
        "window": model.network.window,
        "clips": model.is_clips,
        "keeps_empty_frames": model.keeps_empty_frames,
        "events": model.event_rules._asdict(),
        "frame_period": model.frame_period,
        "frame_period_known": is_known(model.frame_period),
        "channels": {name: UNITS.get(name) for name in model.channels},
        "features": _describe_features(frame_featurizer(model.featurizer)),
        "scaling": _lists(model.network.scaler),
        "encoder": {"name": type(encoder).__name__, "own": own, "fields": _plain(_settings(encoder))},
        "head": _settings(model.network.recogniser.head),
        "ensemble": isinstance(model.network.recogniser, Ensemble),
        "temperature": model.temperature,
        "novelty": next(name for name, kind in NOVELTIES.items() if type(model.novelty) is kind),
        "scores": [score._asdict() for score in model.scores],
        "notes": model.notes,
        "provenance": model.provenance,
        "ranges": model.ranges.bounds,
        "conventions": model.conventions,
    }


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that JSON holds as they are; a function or a submodule is not one."""
    return {name: value for name, value in settings.items() if isinstance(value, bool | int | float | str)}


def _describe_features(featurizer: Featurizer) -> dict[str, Any]:
    if isinstance(featurizer, SceneFeatures):
        points = featurizer.points and _describe_features(featurizer.points)
        return {"kind": "scene", "points": points, "profile": asdict(featurizer.profile)}
    if isinstance(featurizer, BuiltInFeaturizer) and type(featurizer) in BUILT_IN.values():
        return {
            "kind": featurizer.kind,
            "quantities": featurizer.quantities,
            "planar": featurizer.planar,
            "names": featurizer.names,
        }
    # Its code is not stored, so its values on fixed points stand for it.
    own = {"class": type(featurizer).__name__, "names": featurizer.names}
    return {"kind": "own", **own, "probe": _probe(featurizer).tolist()}


def _probe(featurizer: Featurizer) -> np.ndarray:
    return np.nan_to_num(
        get_program(type(featurizer).__call__, featurizer)(*probe_points(featurizer, PROBE_FRAMES))
    )


def arrays(model: Predictor) -> dict[str, Any]:
    stats = model.memento.stats
    tree = {
        "params": model.network.params,
        "source": stats._asdict() | {"scaler": stats.scaler._asdict(), "origin": model.memento.origin},
        "novelty": model.novelty._asdict(),
    }
    if model.familiar is not None:
        tree["familiar"] = model.familiar
    if model.learned is not None:
        tree["learned"] = model.learned
    if model.network.state:
        tree["state"] = model.network.state
    return jax.tree.map(np.asarray, tree)


def rebuild(
    described: dict[str, Any], tree: dict[str, Any], encoder: nn.Module | None, featurizer: Featurizer | None
) -> Predictor:
    head, classes = described["head"], tuple(described["classes"])
    if not all(isinstance(name, str) for name in classes) or not described["frame_period"] > 0:
        raise ValueError("classes or frame_period")
    featurizer = _featurizer(described["features"], featurizer)
    featurizer = ClipFeatures(featurizer) if described.get("clips") else featurizer
    head = Head(len(classes), tuple(head["hidden"]), head["cosine"])
    recogniser = make_recogniser(
        _encoder(described["encoder"], encoder), head, described.get("ensemble", False)
    )
    blank = blank_network(recogniser, featurizer, described["window"])
    if described["version"] == 1:
        described, tree = _from_version_1(described, tree, blank.params)
    wanted = {"params": blank.params, "state": blank.state}
    stored = {part: tree.get(part, {}) for part in wanted}
    if jax.tree.map(np.shape, to_state_dict(wanted)) != jax.tree.map(np.shape, stored):
        raise MordjaxError("its weights do not fit its encoder and classes. Restore them, or train it again.")
    scaler = Scaler._make(np.array([described["scaling"][name] for name in Scaler._fields], np.float32))
    source = tree["source"] | {"scaler": Scaler(**tree["source"]["scaler"])}
    origin = source.pop("origin")
    return Predictor(
        classes,
        featurizer,
        replace(blank, scaler=scaler, **from_state_dict(wanted, stored)),
        Memento(SourceStats(**source), origin),
        NOVELTIES[described["novelty"]](**tree["novelty"]),
        _frame_period(described),
        described["temperature"],
        tree.get("familiar"),
        tuple(_score(score) for score in described["scores"]),
        tuple(described["notes"]),
        dict(described["provenance"]),
        DataRanges({name: (float(low), float(high)) for name, (low, high) in described["ranges"].items()}),
        dict(described["conventions"]),
        described["keeps_empty_frames"],
        EventRules(**described["events"]),
        tree.get("learned"),
    )


def _frame_period(described: dict[str, Any]) -> float:
    """Where a model does not say, the default period may well have been assumed."""
    period = described["frame_period"]
    return period if described.get("frame_period_known", period != FRAME_PERIOD) else AssumedPeriod(period)


def _from_version_1(described: dict[str, Any], tree: dict[str, Any], like: Any) -> tuple[Any, Any]:
    """Version 1 knew nothing of its training data, and held a TCN's kernels with their taps end to end."""

    def unflatten(stored: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        is_flat = wanted.ndim == 3 and stored.shape == (wanted.size // wanted.shape[-1], wanted.shape[-1])
        return stored.reshape(wanted.shape) if is_flat else stored

    params = jax.tree.map(unflatten, tree["params"], like)
    added = {
        "ranges": {},
        "conventions": {},
        "novelty": "distance times uncertainty",
        "keeps_empty_frames": False,
        "events": default_rules(described["window"], described["frame_period"])._asdict(),
    }
    return described | added, tree | {"params": params}


def _score(saved: dict[str, Any]) -> Score:
    score = Score(**saved)
    return score._replace(classes=tuple(score.classes), untested=tuple(score.untested))


def _featurizer(saved: dict[str, Any], given: Featurizer | None) -> Featurizer:
    if saved["kind"] == "scene":
        settings: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in saved["profile"].items()
        }
        profile = ProfileFeatures(**settings)
        return SceneFeatures(saved["points"] and _featurizer(saved["points"], given), profile)
    if saved["kind"] != "own":
        featurizer = BUILT_IN[saved["kind"]](tuple(saved["quantities"]), saved.get("planar", False))
        if list(featurizer.names) != saved["names"]:
            raise MordjaxError("its features are not those that this mordjax computes. Train it again.")
        return featurizer
    if given is None:
        raise MordjaxError(f"open it from Python, with load_model(..., featurizer={saved['class']}()).")
    if list(given.names) != saved["names"] or not np.allclose(_probe(given), saved["probe"], 1e-3, 1e-4):
        raise MordjaxError(
            f"this featurizer does not compute what {saved['class']} did when the model was trained. "
            "Give it the code and settings that it had then, or train the model again."
        )
    return given


def _encoder(saved: dict[str, Any], given: nn.Module | None) -> nn.Module:
    if given is None and not saved["own"]:
        return ENCODERS[saved["name"]](**saved["fields"])
    if given is None or (type(given).__name__, _plain(_settings(given))) != (saved["name"], saved["fields"]):
        settings = ", ".join(f"{name}={value!r}" for name, value in saved["fields"].items())
        raise MordjaxError(f"open it from Python, with load_model(..., encoder={saved['name']}({settings})).")
    return given
