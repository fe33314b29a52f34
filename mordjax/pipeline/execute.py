"""Training prepared runs: one batch for each compiled program, and features computed once for all of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import jax
import numpy as np

from mordjax.features import Featurizer, featurize
from mordjax.features.on_demand import Views, on_demand
from mordjax.pipeline.estimate import estimate
from mordjax.pipeline.prepare import PreparedRun
from mordjax.pipeline.trees import run_trees
from mordjax.pipeline.workload import FeatureSet, Group, Workload, labels_of
from mordjax.runtime.threads import in_background
from mordjax.training import Batch, Outcome, Trained
from mordjax.training.batching import Start


class Executor:
    """Making one traces every program, which refuses a network that does not fit, and starts compiling them.

    Before that, it refuses runs that cannot fit in memory. They are of one dataset. `announce` is told of
    each stage. With `start`, they go on from those weights. `pad` may raise the frames that a run's arrays
    have room for, which changes no weight.
    """

    def __init__(
        self,
        runs: Sequence[PreparedRun],
        announce: Callable[[str], object] = lambda stage: None,
        start: Start | None = None,
        pad: Callable[[int], int] = int,
    ) -> None:
        self.runs, self._announce, self._workload = runs, announce, Workload(runs, pad)
        estimate(self._workload).check()
        self._features: dict[FeatureSet, Views] = {}
        self._reads = [self._workload.feature_sets(group) for group in self._workload.groups]
        self._featurizing = in_background(self._compute_small_features)
        self._launched: list[tuple[Group, Iterable[Outcome]]] = []
        for group in self._workload.groups:
            announce(f"preparing {_names(group)}")
            self._launched.append((group, self._launch(group, start)))

    def __iter__(self) -> Iterator[tuple[int, Outcome]]:
        """Each run's position in `runs` and its outcome, as they finish."""
        self._announce("computing features, and compiling")
        for group, _ in self._launched:
            self.features(group.runs[0])
        for i, (group, outcomes) in enumerate(self._launched):
            for spent in self._features.keys() - set().union(*self._reads[i:]):
                del self._features[spent]
            self._announce(f"training {_names(group)}")
            yield from zip(group.positions, outcomes, strict=True)

    def features(self, prepared: PreparedRun, featurizer: Featurizer | None = None) -> Views:
        """What `featurize` gives for a run's timeline, by default with the run's own featurizer.

        Recordings that no run with those features needs are left as zeros. For a large dataset, it may be
        what `on_demand` gives.
        """
        self._featurizing.result()
        return self._compute(self._workload.feature_set(prepared, featurizer), prepared)

    def _compute_small_features(self) -> None:
        """While the programs are traced and compiled. A large dataset has no memory for both at once."""
        for group, reads in zip(self._workload.groups, self._reads, strict=True):
            for wanted in reads:
                if not wanted.in_large_dataset:
                    self._compute(wanted, group.runs[0])

    def _compute(self, wanted: FeatureSet, prepared: PreparedRun) -> Views:
        if wanted not in self._features:
            arguments = wanted.featurizer, prepared.timeline.recordings, wanted.copies
            self._features[wanted] = (
                featurize(*arguments, only=wanted.rows) if wanted.is_held else on_demand(*arguments)
            )
        return self._features[wanted]

    def _launch(self, group: Group, start: Start | None) -> Iterable[Outcome]:
        if group.layout is None:
            return run_trees(group.runs, self.features)
        first, runs = group.runs[0], [prepared.run for prepared in group.runs]
        frames, labels, lengths = partial(self.features, first), labels_of(first), first.timeline.lengths
        return Batch(first.task, frames, labels, runs, start=start, lengths=lengths, layout=group.layout)


def _names(group: Group) -> str:
    return ", ".join(dict.fromkeys(prepared.run.method.name for prepared in group.runs))


def without_scoring(prepared: PreparedRun) -> PreparedRun:
    """The same training, for a caller that will score the finished model itself."""
    split = prepared.run.get_split()
    unscored = split._replace(validation=split.validation[:0], test=split.test[:0])
    return prepared._replace(run=prepared.run._replace(split=unscored))


def has_diverged(trained: Trained | None) -> bool:
    return not all(np.isfinite(x).all() for x in jax.tree.leaves(trained))
