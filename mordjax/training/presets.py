"""Methods by name: the presets, and `MODEL+LOSS[@N]`."""

from dataclasses import replace
from typing import Any

from mordjax.adaptation import SelfTraining
from mordjax.errors import MordjaxError
from mordjax.models import MLP, TCN, BottleneckTCN, Conv1D, PointNet
from mordjax.models.encoders import WindowStatistics
from mordjax.training import losses
from mordjax.training.method import Hyper, Method, Specialists

_TCN = Method(
    "tcn",
    TCN(),
    features="rich",
    augment=True,
    crop=0.7,
    copies=5,
    schedule="cosine",
    steps=600,
    batch_size=32,
    hyper=Hyper(learning_rate=3e-3, weight_decay=0.1, label_smoothing=0.1),
)
_BOTTLENECK = replace(
    _TCN,
    name="bottleneck",
    encoder=BottleneckTCN(),
    crop=0.9,
    schedule="trapezoid",
    hyper=_TCN.hyper._replace(learning_rate=7e-3),
)
MODELS = {
    "mlp": Method("mlp", MLP()),
    "cnn": Method("cnn", Conv1D(), hidden=(32, 16)),
    "tcn": _TCN,
    "bottleneck": _BOTTLENECK,
    "robust": replace(
        _BOTTLENECK, name="robust", features="full", specialists=Specialists(), uses_profile=True
    ),
    "pointnet": replace(_TCN, name="pointnet", encoder=PointNet(), features="points", copies=0),
    "trees": Method("trees", WindowStatistics(), features="rich", uses_profile=True, trees=150),
}
LOSSES: dict[str, dict[str, Any]] = {
    "dann": {"loss": losses.DomainLoss()},
    "coral": {"loss": losses.coral_loss},
    "mmd": {"loss": losses.mmd_loss},
    "cdan": {"loss": losses.ConditionalDomainLoss()},
    "mcc": {"loss": losses.mcc_loss},
    "mme": {"loss": losses.mme_loss, "cosine_head": True},
    "adamatch": {"loss": losses.AdaMatch(), "augment": True},
}
OTHER_CHANGES: dict[str, dict[str, Any]] = {
    "none": {},
    "selftrain": {"self_training": SelfTraining(), "scaling": "matched", "augment": True, "steps": 800},
    "scaling": {"scaling": "domain"},
    "target": {"use_source": False},
}
PRESETS = {"uda": "cnn+dann", "ssda": "cnn+dann", "adapt": "robust+selftrain"}
PAPER_METHODS = ("mlp", "cnn", "uda", "ssda@10", "ssda@20")
DEFAULT_METHODS = (*PAPER_METHODS, "robust", "adapt")


def get_method(name: str | Method) -> Method:
    """The method that a name such as `uda`, `adapt@10`, `tcn+coral` or `adapt+coral` stands for."""
    if isinstance(name, Method):
        return name
    name = "".join(name.lower().split())
    base, at, budget = name.partition("@")
    first, *added = base.split("+")
    model, *parts = *PRESETS.get(first, first).split("+"), *added
    changes = LOSSES | OTHER_CHANGES
    if model not in MODELS or not changes.keys() >= set(parts):
        raise MordjaxError(
            f"Unknown method {name!r}. Choose from {', '.join(DEFAULT_METHODS)}, or MODEL+LOSS[@N] "
            f"with a model from {', '.join(MODELS)} and a loss from {', '.join(changes)}."
        )
    if parts and MODELS[model].trees:
        raise MordjaxError(f"{name!r}: trees take no loss. Choose trees, or trees@N with N% of the labels.")
    if sum(part in LOSSES for part in parts) > 1:
        raise MordjaxError(f"{name!r} has two losses. Choose one, or add them up in a function of your own.")
    budget = budget.removesuffix("%")
    percent = float(budget) if budget.replace(".", "", 1).isdecimal() else 0
    if (at or first == "ssda") and not 0 < percent <= 100:
        raise MordjaxError(
            f"{name!r} needs the percentage of target frames to label, up to 100, as in {base}@10."
        )
    name = f"{base}@{percent:g}" if at else base
    fields = {field: value for part in parts for field, value in changes[part].items()}
    if MODELS[model].specialists:  # Its self-training follows its usual steps.
        fields.pop("steps", None)
    return replace(MODELS[model], name=name, label_percent=percent, **fields)
