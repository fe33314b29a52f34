"""Turning planned runs into stored ones."""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from mordjax.data.dataset import Dataset
from mordjax.data.frames import Timeline
from mordjax.data.splits import Pair, Split, Splitter
from mordjax.features import blank_features, featurize
from mordjax.report.folder import write_run
from mordjax.study.records import Examiner
from mordjax.training import Batch, Method, Run, Task


class Job(NamedTuple):
    """One run, and the key that it is stored under."""

    key: str
    method: Method
    window: int
    pair: Pair
    seed: int
    fold: int | None


@dataclass
class Bench:
    """A dataset and the protocol that splits it: all that a job needs, here or on a cluster."""

    dataset: Dataset
    domain_factors: tuple[str, ...]
    group: str | None
    protocol: str
    validate: bool
    _splitters: dict[int, Splitter] = field(default_factory=dict, init=False)

    def splitter(self, window: int) -> Splitter:
        if window not in self._splitters:
            self._splitters[window] = Splitter(
                Timeline(self.dataset, window),
                self.domain_factors,
                group=self.group,
                protocol=self.protocol,
                validate=self.validate,
            )
        return self._splitters[window]

    def split(self, job: Job) -> Split:
        return self.splitter(job.window).split(job.pair, job.seed, job.method.label_percent, job.fold)

    def task(self, method: Method, window: int) -> Task:
        return Task(method.featurizer(self.dataset.channels), window, len(self.dataset.classes))

    def prepare(self, jobs: Sequence[Job], doing: Callable[[str], object]) -> list[tuple[list[Job], Batch]]:
        """Trace every program, which refuses a network that does not fit, and start compiling them."""
        blank, batches = cache(blank_features), []
        for (method, window), group in by_program(jobs).items():
            doing(f"preparing {_names(group)}")
            task, timeline = self.task(method, window), self.splitter(window).timeline
            runs = [Run(j.method, j.seed, j.pair.source_name, partial(self.split, j)) for j in group]
            frames = blank(task.featurizer, len(timeline), method.copies)
            batches.append((group, Batch(task, frames, timeline.labels, runs)))
        return batches

    def train(
        self, batches: Sequence[tuple[list[Job], Batch]], folder: Path, doing: Callable[[str], object]
    ) -> Generator[Job, None, None]:
        """Featurize while the programs compile. Then train the jobs, yielding each once it is stored."""
        recordings = [entry.recording for entry in self.dataset.entries]
        blanks = {(batch.task.featurizer, batch.method.copies): batch.frames for _, batch in batches}
        for (featurizer, copies), out in blanks.items():
            featurize(featurizer, recordings, copies, out)
        for group, batch in batches:
            doing(f"compiling {_names(group)}")
            batch.wait()
            doing(f"training {_names(group)}")
            examiner = Examiner(self.splitter(batch.task.window).timeline)
            for job, outcome in zip(group, batch, strict=True):
                write_run(folder, job.key, examiner.record(outcome, view=not job.seed and not job.fold))
                yield job


def _names(jobs: Sequence[Job]) -> str:
    return ", ".join(dict.fromkeys(job.method.name for job in jobs))


def by_program(jobs: Sequence[Job]) -> dict[tuple[Method, int], list[Job]]:
    """Jobs by the compiled program that they share, in order of seed, so that a seed's split is reused.

    Within a seed, those that may share their training are neighbours.
    """
    groups = defaultdict(list)
    for job in jobs:
        groups[job.method.program(), job.window].append(job)
    return {
        program: sorted(group, key=lambda job: (job.seed, job.fold, job.pair.source, job.method.hyper))
        for program, group in groups.items()
    }
