"""Why a model fails: what moves between domains, and which recordings a simple classifier gets wrong."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mordjax.data import CrossValidator, Timeline
from mordjax.data.examples import UNLABELLED
from mordjax.data.frames import spread
from mordjax.data.shifts import Comparison, Rows, Statistics, rank_shifts
from mordjax.data.summaries import SIGNED, channel_statistics, feature_statistics, separate_examples
from mordjax.features import ClipFeatures, Featurizer, ProfileFeatures, featurize
from mordjax.pipeline.prepare import rows_in_use
from mordjax.report.diagnosis import Answers
from mordjax.runtime import setup
from mordjax.study.plan import Plan
from mordjax.training import Method

BATCH_FRAMES = 100_000
TREES, FOLDS = 60, 5


class Diagnosis:
    """A sample of the examples of some rows, described by their channels and by a method's features.

    Of the `methods`, the one with the most features is used.
    """

    def __init__(self, timeline: Timeline, rows: Sequence[int], methods: Sequence[Method]) -> None:
        self.timeline, self.examples = timeline, separate_examples(timeline, rows)
        self.channels: Statistics = {}
        self.features: Statistics = {}
        used = timeline.dataset.subset(rows)
        if len(self.examples.start) and (used.channels or used.has_profiles):
            profile = ProfileFeatures.suited_to(used)
            offered = [method.featurizer(used.channels, profile) for method in methods]
            featurizer = max(offered, key=lambda featurizer: len(featurizer.names))
            self.channels = channel_statistics(timeline, self.examples, used)
            self.features = self._features(ClipFeatures(featurizer) if timeline.is_clips else featurizer)

    def shifts(self, comparisons: Sequence[Comparison]) -> list[dict[str, Any]]:
        """The ranked channels, and then the ranked features."""
        ranked = {
            "channel": rank_shifts(self.channels, self.examples, comparisons, SIGNED),
            "feature": rank_shifts(self.features, self.examples, comparisons),
        }
        return [{"kind": kind, **shift._asdict()} for kind, shifts in ranked.items() for shift in shifts]

    def answers(self, domains: Sequence[Rows]) -> Iterator[Answers]:
        """The answers in each domain of extra trees that learned from others, in at most five folds."""
        from sklearn.ensemble import ExtraTreesClassifier

        if not self.features:
            return
        _, _, labels, recordings = self.examples
        inputs, is_labelled = np.column_stack(list(self.features.values())), labels != UNLABELLED
        for fold in range(min(FOLDS, len(domains))):
            is_held = np.isin(recordings, np.concatenate(domains[fold::FOLDS]))
            taught = is_labelled & ~is_held
            tested = is_held & np.isin(labels, labels[taught])
            if tested.any():
                trees = ExtraTreesClassifier(TREES, random_state=0).fit(inputs[taught], labels[taught])
                yield Answers(recordings[tested], labels[tested], trees.predict(inputs[tested]))

    def _features(self, featurizer: Featurizer) -> Statistics:
        """A few recordings at a time, since only the examples' frames are kept."""
        setup()
        timeline, examples = self.timeline, self.examples
        wanted, rows = spread(examples.start, examples.length), np.unique(examples.recording)
        owners, sizes = timeline.entry_of(wanted), np.diff(timeline.offsets)[rows]
        kept = []
        for batch in np.split(rows, 1 + np.flatnonzero(np.diff(np.cumsum(sizes) // BATCH_FRAMES))):
            frames = featurize(featurizer, [timeline.recordings[row] for row in batch])
            kept.append(
                frames[np.searchsorted(timeline.frames_at(batch.tolist()), wanted[np.isin(owners, batch)])]
            )
        return feature_statistics(featurizer.names, np.concatenate(kept), examples.length)


def against_the_rest(names: Sequence[str], domains: Sequence[Rows]) -> list[Comparison]:
    """Each domain against all the others together."""
    if len(domains) == 2:
        return [Comparison(" against ".join(names), *domains)]
    rows = {row for domain in domains for row in domain}
    return [
        Comparison(f"{name} against the others", domain, tuple(rows.difference(domain)))
        for name, domain in zip(names, domains, strict=True)
    ]


def study_shifts(plan: Plan) -> list[dict[str, Any]]:
    """Between the sides of each pair; or, if nothing is varied, between the test part and the rest."""
    splitter = plan.executor.splitter(plan.variants[0].window)
    comparisons = _folds(splitter) if isinstance(splitter, CrossValidator) else _pairs(plan)
    if not comparisons:
        return []
    dataset = plan.executor.dataset
    rows = sorted({row for cell in plan.cells for row in rows_in_use(dataset, cell.pair)})
    return Diagnosis(splitter.timeline, rows, [variant.method for variant in plan.variants]).shifts(
        comparisons
    )


def _pairs(plan: Plan) -> list[Comparison]:
    found: dict[frozenset[Rows], Comparison] = {}
    for cell in (cell for cell in plan.cells if not cell.same):
        name = f"{plan.settings.vary} {cell.target} against {cell.source}"
        name += "".join(f", {factor} {value}" for factor, value in cell.within.items())
        sides = cell.pair.source, cell.pair.target
        found.setdefault(frozenset(sides), Comparison(name, *sides))
    return list(found.values())


def _folds(splitter: CrossValidator) -> list[Comparison]:
    """Folds of recordings are drawn at random, so they are no domains."""
    if not (splitter.fixed or splitter.holds_out_groups(0)):
        return []
    timeline, comparisons = splitter.timeline, []
    for fold in splitter.folds:
        tested = np.unique(timeline.entry_of(np.flatnonzero(splitter.test_frames(0, fold))))
        rest = np.setdiff1d(np.arange(len(timeline.recordings)), tested)
        name = f"{splitter.fold_name(fold)} against {'train' if splitter.fixed else 'the others'}"
        comparisons.append(Comparison(name, tuple(tested.tolist()), tuple(rest.tolist())))
    return comparisons
