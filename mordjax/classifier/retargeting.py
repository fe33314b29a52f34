"""Moving a model to a new place from unlabelled recordings, without the data that it learned from.

It is the self-training of `adapt`, with the model's memento standing in for the source.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from mordjax.classifier.assessment import Frames, acclimatise, examine, familiarity
from mordjax.classifier.fitting import MARKED, UNSEEN_LABELS
from mordjax.classifier.model import Model, PathLike
from mordjax.classifier.network import Network, sample
from mordjax.classifier.recordings import (
    check_seed,
    hold_out,
    learnable,
    place_name,
    provenance,
    usual_period,
)
from mordjax.compiling import compiler_options
from mordjax.data import load_dataset
from mordjax.data.dataset import Dataset, Selection
from mordjax.data.frames import Starts, Timeline
from mordjax.data.splits import Split
from mordjax.errors import MordjaxError
from mordjax.features import featurize
from mordjax.features.blocks import by_view
from mordjax.models import TCN
from mordjax.training import Method, RunData, Task, Trained, get_method, pack, setup, train

STEPS = 300
LEARNING_RATE = 1e-3
ABSENT, SCARCE = 0.15, 0.4
"""As the rarest class's presence rises between these, the scaler moves; from there to 1, the weights do."""
CROWDED = 0.25, 0.4
"""As one class exceeds its share of the source by between these, the others cease to count as present."""

Presence = NDArray[np.float64]
"""Each class's share of the answers in the new place, over its share of the source."""


def retarget(model: Model, data: Dataset | PathLike, target: Selection, seed: int) -> Model:
    check_seed(seed)
    setup()
    data = load_dataset(data)
    entries, place = [data.entries[i] for i in data.indices(target)], place_name(data, target)
    unlabelled = tuple(replace(entry, label=None) for entry in learnable(data, entries))
    timeline = Timeline(replace(data, entries=unlabelled), model.window)
    if not len(starts := timeline.starts):
        raise MordjaxError(
            f"{data.name}, {place}: no recording that is not marked test holds a window of {model.window} "
            "frames. Record for longer in the new place."
        )
    method = _method(model)
    views = featurize(model.featurizer, timeline.recordings, method.copies)
    frames = by_view(views, method.copies)[0]
    kept, held = (starts[part[starts]] for part in hold_out(timeline, (), len(model.classes), seed))
    splits = [Split(starts[:0], part, *[starts[:0]] * 3) for part in (starts, kept) if len(part)]
    moves, room = [], None
    for split in splits:
        run = pack(method, views, timeline.labels, split, model.window, room)
        moves.append(_move(model, run, frames, split.target, seed))
        room = np.asarray(run.frames)  # The twin takes the same memory and shapes, and so the same program.
    (moved, presence), *twins = moves
    familiar = familiarity(twins[0][0], frames, kept, held) if twins else None
    moved = replace(moved, novelty=acclimatise(moved, frames, starts), familiar=familiar)

    scores = examine(moved, [entry for entry in entries if entry.split == "test"], place, MARKED)
    scores = scores or examine(moved, entries, place, UNSEEN_LABELS)
    notes = timeline.notes() + [f"No score in {place}: it has no labelled window to test on."] * (not scores)
    if scarce := [name for name, share in zip(model.classes, presence, strict=True) if share < SCARCE]:
        outcome = (
            "its answers were left as they were" if presence.min() <= ABSENT else "it moved only a little"
        )
        notes.append(f"It sees little of {', '.join(scarce)} there, so {outcome}. Show it every class.")
    step = provenance(timeline.dataset, target=place, steps=method.steps, seed=seed)
    history = {
        "simulated": bool(model.provenance.get("simulated")) or data.simulated,
        "retargeted": [*model.provenance.get("retargeted", ()), step],
    }
    return replace(
        moved,
        frame_period=usual_period(unlabelled),
        scores=tuple(scores),
        notes=tuple(notes),
        provenance={**model.provenance, **history},
    )


def _move(model: Model, data: RunData, frames: Frames, starts: Starts, seed: int) -> tuple[Model, Presence]:
    program = _program(_method(model), Task(model.featurizer, model.window, len(model.classes)))
    trained = jax.device_get(program(np.uint32(seed), data, (model.network.params, model.memento)))
    if not all(np.isfinite(x).all() for x in jax.tree.leaves(trained)):
        raise MordjaxError("Retargeting diverged. Try another --seed.")
    network = model.network._replace(params=trained.params, scaler=trained.scaler)
    source_mix = np.asarray(model.memento.profile.mix)

    def mix(voter: Network) -> NDArray[np.float64]:
        answers = voter.score(frames, sample(starts), lambda _, logits: logits.argmax(axis=1))
        return np.bincount(answers, minlength=len(model.classes)) / len(answers)

    # Self-training can split a dominant class and so hide a skew, so the old weights have a vote too.
    votes = (mix(network) + mix(network._replace(params=model.network.params))) / 2
    presence = (votes + 1e-9) / (source_mix + 1e-9)
    # Rescaling can hide it as well. Only the unmoved model sees a place that one class fills for what it is.
    excess = mix(model.network) - source_mix
    presence[excess < excess.max()] *= np.interp(excess.max(), CROWDED, (1, 0))
    # A class that the place lacks would be forgotten, with no source to rehearse. And where one class fills
    # the place, mistaking it for another would rescale the features towards the mistake.
    rarest = presence.min()
    params = _towards(model.network.params, trained.params, (rarest - SCARCE) / (1 - SCARCE))
    scaler = _towards(model.network.scaler, trained.scaler, (rarest - ABSENT) / (SCARCE - ABSENT))
    return replace(model, network=network._replace(params=params, scaler=scaler)), presence


def _towards(old: Any, new: Any, share: float) -> Any:
    share = float(np.clip(share, 0, 1))
    return jax.tree.map(lambda a, b: a + share * (b - a), old, new)


@lru_cache(maxsize=8)
def _program(method: Method, task: Task) -> Callable[..., Trained]:
    return jax.jit(
        lambda seed, data, start: train(method, task, jax.random.key(seed), data, start=start),
        compiler_options=compiler_options(),
    )


def _method(model: Model) -> Method:
    adapt, recogniser = get_method("adapt"), model.network.recogniser
    return replace(
        adapt,
        encoder=recogniser.encoder,
        hidden=recogniser.head.hidden,
        cosine_head=recogniser.head.cosine,
        features=model.featurizer,
        crop=adapt.crop if isinstance(recogniser.encoder, TCN) else 1.0,
        copies=adapt.copies if model.featurizer.kind == adapt.features else 0,
        use_source=False,
        steps=STEPS,
        hyper=adapt.hyper._replace(learning_rate=LEARNING_RATE, weight_decay=0.0),
    )
