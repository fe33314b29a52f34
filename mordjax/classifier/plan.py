"""What `fit` will train: the source and the target, the method, and the runs of the model and its twin."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mordjax.classifier.predictor import PathLike
from mordjax.classifier.provenance import place_name
from mordjax.data import Dataset, Pair, Split, Timeline, Window
from mordjax.data.conventions import Conventions
from mordjax.data.dataset import Selection
from mordjax.data.splits import Parts, marked_parts, split_pair
from mordjax.errors import MordjaxError
from mordjax.pipeline import PreparedRun, prepare_dataset, prepare_run
from mordjax.pipeline.estimate import Estimate, estimate
from mordjax.pipeline.execute import without_scoring
from mordjax.pipeline.prepare import classes_of, rows_in_use, settle_window
from mordjax.pipeline.twins import TwinParts, twin_parts
from mordjax.pipeline.workload import Workload
from mordjax.runtime import setup
from mordjax.training import Method, get_method


class FitPlan(NamedTuple):
    model: PreparedRun
    """It learns from all but the recordings marked test, which are its split's `validation` and `test`."""
    twin: PreparedRun | None
    """None where too little could be held out."""
    twin_parts: TwinParts
    factors: tuple[str, ...]
    """Those that choose the source and the target."""

    @property
    def runs(self) -> list[PreparedRun]:
        """`fit` scores them itself, once they are trained."""
        return [without_scoring(prepared) for prepared in (self.model, self.twin) if prepared]

    def estimate(self) -> Estimate:
        """The time and memory that `fit` will take."""
        scored = self.model.run.get_split()
        if self.twin:
            scored = Split._make(map(np.union1d, scored, self.twin.run.get_split()))
        return estimate(Workload(self.runs)).with_scoring(
            self.model, len(scored.validation) + len(scored.test)
        )


class PreparedFit(NamedTuple):
    plan: FitPlan
    conventions: Conventions
    keeps_empty_frames: bool
    notes: list[str]


def prepare_fit(
    data: Dataset | PathLike,
    source: Selection | None,
    target: Selection | None,
    method: str | Method | None,
    window: Window | str | None,
    steps: int | None,
    seed: int,
    group: str | None,
    channels: Sequence[str] | str | None,
) -> PreparedFit:
    """Read and check all that `fit` is given."""
    setup()
    source, target = source or {}, target or {}
    data, conventions, keeps_empty_frames = prepare_dataset(data, channels)
    pair = choose_pair(data, source, target)
    window, notes = settle_window(data, window, rows_in_use(data, pair))
    timeline = Timeline(data, window)
    method = choose_method(timeline, pair, method)
    method = method if steps is None else replace(method, steps=steps)
    factors = tuple(sorted({*data.resolve(source), *data.resolve(target)}))
    plan = plan_fit(timeline, pair, method, factors, group, seed)
    return PreparedFit(plan, conventions, keeps_empty_frames, notes)


def choose_pair(data: Dataset, source: Selection, target: Selection) -> Pair:
    """A recording that matches both the source and the target is the target's."""
    source_rows, target_rows = data.indices(source), data.indices(target) if target else ()
    for selection, rows in ((source, source_rows), (target, target_rows)):
        if selection and not rows:
            raise MordjaxError(
                f"{data.name} has no recording with {place_name(data, selection)} all at once."
            )
    outside = tuple(sorted(set(source_rows) - set(target_rows)))
    if target and not outside:
        raise MordjaxError(
            "The target takes in the whole source, which leaves nothing to learn from. Drop --target."
        )
    source_name = "all other recordings" if target and not source else place_name(data, source)
    return Pair(outside, target_rows, source_name, place_name(data, target) if target else "")


def choose_method(timeline: Timeline, pair: Pair, named: str | Method | None) -> Method:
    """By default `robust`; with a target `adapt`, with whatever labels the target has."""
    if named is None:
        offered = split_pair(timeline, marked_parts(timeline), pair, 0).target
        named = "adapt@100" if timeline.labelled[offered].any() else "adapt" if pair.target else "robust"
    method = get_method(named)
    if method.trees:
        raise MordjaxError(
            f"{method.name} is a baseline for studies, and makes no model. Choose robust or adapt."
        )
    if method.sees_target and not pair.target:
        raise MordjaxError(f"{method.name} learns from a target. Name one, as in --target height=53.")
    return method


def plan_fit(
    timeline: Timeline, pair: Pair, method: Method, factors: tuple[str, ...], group: str | None, seed: int
) -> FitPlan:
    def prepare(parts: Parts) -> PreparedRun:
        make_split = partial(split_pair, timeline, parts, pair, seed, method.label_percent)
        return prepare_run(timeline, pair, method, seed, make_split)

    model = prepare(marked_parts(timeline))
    seen = pair if method.sees_target else Pair(pair.source, (), pair.source_name, "")
    held = twin_parts(timeline, seen, factors, group, method.label_percent > 0, len(model.classes), seed)
    try:
        twin = prepare(held.parts)._replace(task=model.task)
    except MordjaxError:  # What is left cannot teach every class, or holds nothing of the target.
        return FitPlan(model, None, held, factors)
    is_usable = twin.classes == model.classes and _is_testable(timeline, twin.run.get_split(), twin.classes)
    return FitPlan(model, twin if is_usable else None, held, factors)


def _is_testable(timeline: Timeline, split: Split, classes: tuple[str, ...]) -> bool:
    """Whether the held-out part of the source can calibrate a recogniser of these classes."""
    return bool(len(split.validation)) and bool(
        np.isin(classes_of(timeline, split.validation), classes).all()
    )
