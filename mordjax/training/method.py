"""A method: a frozen record of everything that decides how a run trains."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self, get_args

import flax.linen as nn
import jax
import numpy as np
import optax
from jax import Array

from mordjax.adaptation import SelfTraining
from mordjax.errors import MordjaxError
from mordjax.features import Featurizer, ProfileFeatures, Scaler, SceneFeatures
from mordjax.features.degrade import DEGRADATIONS
from mordjax.models import Head, Recogniser
from mordjax.models.networks import make_recogniser
from mordjax.recording import has_points
from mordjax.training.losses import Step

MAX_STEPS = 100_000
MAX_BATCH_SIZE = 4_096
# A run's memory grows with these two products: its batches are drawn ahead, and a step holds whole windows.
MAX_DRAWS = 25_600_000
MAX_BATCH_FRAMES = 256_000

Scaling = Literal["source", "domain", "matched"]
Schedule = Literal["constant", "cosine", "trapezoid"]


class Hyper(NamedTuple):
    """The settings that are traced: runs that differ only in these share one compiled program."""

    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    label_smoothing: float = 0.0
    loss_weight: float = 1.0
    """Multiplies the method's loss, and the pseudo-labels' cross-entropy in self-training."""
    augmentation: float = 1.0
    """Multiplies the size of the augmentation, in a method that augments."""
    cluster_weight: float = 30.0
    """How far self-training trusts the target's clusters over the head; 0 is not at all."""


@dataclass(frozen=True, eq=False)
class Pretrained:
    """Weights to start from, in place of random ones.

    `params` maps `encoder`, `head` or both to their parameters. `state` holds their other Flax collections,
    such as `batch_stats`, in the same way. `scaler`, if given, is the scaling that they were trained with.
    """

    params: Mapping[str, Any]
    state: Mapping[str, Any] = field(default_factory=dict)
    scaler: Scaler | None = None

    def __repr__(self) -> str:
        """It holds a hash of the values, because a stored run is named by its method's `repr`."""
        leaves = jax.tree.leaves([self.params, self.state, self.scaler])
        digest = hashlib.sha256(b"".join(np.asarray(leaf).tobytes() for leaf in leaves)).hexdigest()
        return f"Pretrained({', '.join(self.params)}: {digest[:24]})"


@dataclass(frozen=True)
class Specialists:
    """Makes a method an `Ensemble`: it gains a second network and a kernel, which fit the data closely."""

    step_ratio: float = 1.0
    """The second network's steps for each of the first's, on 500 examples. They grow with the data."""


@dataclass(frozen=True)
class Method:
    """The defaults are those of the paper's methods. Vary one with `dataclasses.replace`."""

    name: str
    encoder: nn.Module
    features: str | Featurizer = "paper"
    hidden: tuple[int, ...] = ()
    """The widths of the head's hidden layers."""
    cosine_head: bool = False
    loss: Callable[[Step], Array] | None = None
    """What is added to the cross-entropy: a function of the step, or a Flax module if it has state."""
    scaling: Scaling = "source"
    """What scales the target: the source's scaler; its own; or, in self-training, one that allows for its
    class mix."""
    augment: bool = False
    crop: float = 1.0
    """The share of a window that an augmented view keeps. Under 1, the encoder must take any length."""
    copies: int = 0
    """Degraded views of each frame's points that augmentation draws from, up to 5."""
    schedule: Schedule = "constant"
    steps: int = 1500
    batch_size: int = 64
    """Windows drawn from each stream in a step."""
    label_percent: float = 0
    use_source: bool = True
    hyper: Hyper = Hyper()  # noqa: RUF009 (a tuple, so safe to share)
    self_training: SelfTraining | None = None
    optimiser: optax.GradientTransformation | None = None
    """In place of AdamW, which `schedule` and `hyper` set. Its parameters are a dict of `encoder` and `head`,
    and of `loss` if that has any."""
    pretrained: Pretrained | None = None
    specialists: Specialists | None = None
    uses_profile: bool = False
    """Whether a range profile and an empty scene add to its features, where the recordings have them."""
    trees: int = 0
    """If any, this many extra trees learn from what the encoder gives, in place of a head."""

    def __post_init__(self) -> None:
        limits = {"steps": (1, MAX_STEPS), "batch_size": (2, MAX_BATCH_SIZE), "label_percent": (0, 100)}
        limits |= {"crop": (0, 1), "copies": (0, len(DEGRADATIONS))}
        for name, (low, high) in limits.items():
            if not low <= getattr(self, name) <= high:
                raise MordjaxError(
                    f"{self.name}: {name} runs from {low} to {high:,}, not {getattr(self, name)}."
                )
        for name, kind in {"scaling": Scaling, "schedule": Schedule}.items():
            if getattr(self, name) not in (choices := get_args(kind)):
                raise MordjaxError(
                    f"{self.name}: {name} is one of {', '.join(choices)}, not {getattr(self, name)!r}."
                )
        if self.steps * self.batch_size > MAX_DRAWS:
            raise MordjaxError(f"{self.name}: steps × batch_size is over {MAX_DRAWS:,}. Lower one of them.")
        if not self.use_source and not self.label_percent and not self.self_training:
            raise MordjaxError(f"{self.name} learns from the target's labels alone. Give it some, as in @10.")
        if self.scaling == "matched" and not self.self_training:
            raise MordjaxError(f"{self.name}: matched scaling needs self_training.")

    @property
    def trains_on_unlabelled(self) -> bool:
        return self.loss is not None or self.self_training is not None

    @property
    def adapts(self) -> bool:
        """Whether it sees the target's unlabelled frames."""
        return self.trains_on_unlabelled or self.scaling != "source"

    @property
    def sees_target(self) -> bool:
        return self.adapts or self.label_percent > 0

    @property
    def rounds(self) -> int:
        """Of self-training. Round `i` begins at step `i * steps // rounds`."""
        return min(self.self_training.rounds, self.steps) if self.self_training else 1

    @property
    def warm_up_rounds(self) -> int:
        return int(self.self_training.warm_up * self.rounds) if self.self_training else 0

    def featurizer(self, channels: tuple[str, ...], profile: ProfileFeatures | None = None) -> Featurizer:
        """The featurizer that it uses on recordings with these channels, and perhaps such a range profile."""
        if isinstance(self.features, Featurizer):
            return self.features
        if profile is None or not self.uses_profile:
            return Featurizer.for_channels(self.features, channels)
        # The channels of a profile's table are its bins again.
        of_points = Featurizer.for_channels(self.features, channels) if has_points(channels) else None
        return of_points if of_points and len(of_points.shape) > 1 else SceneFeatures(of_points, profile)

    def recogniser(self, classes: int) -> Recogniser:
        """The encoder with a head for that many classes, and any specialists."""
        return make_recogniser(
            self.encoder, Head(classes, self.hidden, self.cosine_head), self.specialists is not None
        )

    def program(self) -> Self:
        """The part that is compiled: equal for methods that differ only in name, label count or `hyper`."""
        return replace(self, name="", hyper=Hyper(), label_percent=100 if self.label_percent else 0)
