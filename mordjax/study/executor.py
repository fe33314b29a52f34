"""Turning a study's planned runs into stored ones, through the pipeline."""

from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mordjax.data import CrossValidator, Dataset, Pair, Splitter, Timeline, Window
from mordjax.pipeline import Executor, PreparedRun, prepare_run
from mordjax.report.folder import write_run
from mordjax.study.records import evaluate_run
from mordjax.training import Method
from mordjax.training.batching import LARGE_DATASET


class Job(NamedTuple):
    """One run, and the key that it is stored under."""

    key: str
    method: Method
    window: Window
    pair: Pair
    seed: int
    fold: int | None
    protocol: str | None = None
    """Where it is not its executor's."""


@dataclass
class StudyExecutor:
    """A dataset and the protocol that splits it: all that a job needs, here or on a cluster."""

    dataset: Dataset
    domain_factors: tuple[str, ...] | None
    """None where no factor is varied."""
    group: str | None
    protocol: str
    validate: bool
    _timelines: dict[Window, Timeline] = field(default_factory=dict, init=False)
    _splitters: dict[tuple[Window, str], Splitter] = field(default_factory=dict, init=False)
    _prepared: dict[object, PreparedRun] = field(default_factory=dict, init=False)

    @property
    def is_large(self) -> bool:
        return sum(len(entry.recording) for entry in self.dataset.entries) > LARGE_DATASET

    def splitter(self, window: Window, protocol: str | None = None) -> Splitter:
        """The protocols share a timeline, so that their runs share features and compiled programs."""
        protocol = protocol or self.protocol
        if window not in self._timelines:
            self._timelines[window] = Timeline(self.dataset, window)
        if (window, protocol) not in self._splitters:
            timeline, group, validate = self._timelines[window], self.group, self.validate
            self._splitters[window, protocol] = (
                CrossValidator(timeline, group=group, validate=validate)
                if self.domain_factors is None
                else Splitter(
                    timeline, self.domain_factors, group=group, protocol=protocol, validate=validate
                )
            )
        return self._splitters[window, protocol]

    def prepare(self, job: Job) -> PreparedRun:
        """Methods that are given the same data share the work of checking it."""
        _, method, window, pair, seed, fold, protocol = job
        given = (
            method.label_percent,
            method.sees_target,
            method.use_source,
            method.features,
            method.uses_profile,
            type(method.encoder),
        )
        key = window, pair, seed, fold, protocol, given
        if key not in self._prepared:
            splitter = self.splitter(window, protocol)
            make_split = partial(splitter.split, pair, seed, method.label_percent, fold)
            self._prepared[key] = prepare_run(splitter.timeline, pair, method, seed, make_split)
        prepared = self._prepared[key]
        return prepared._replace(run=prepared.run._replace(method=method))

    def launch(
        self, jobs: Sequence[Job], folder: Path, announce: Callable[[str], object]
    ) -> Generator[Job, None, None]:
        """Trace the programs and start compiling them. The result then trains, and yields each stored job."""
        jobs = in_training_order(jobs)
        executor = Executor([self.prepare(job) for job in jobs], announce)

        def finish() -> Generator[Job, None, None]:
            for i, outcome in executor:
                job = jobs[i]
                write_run(
                    folder,
                    job.key,
                    evaluate_run(executor.runs[i], outcome, view=not job.seed and not job.fold),
                )
                yield job

        return finish()


def in_training_order(jobs: Sequence[Job]) -> list[Job]:
    """By program, then by seed, whose split is cached. Runs that may share their training are neighbours."""
    programs: dict[Hashable, int] = {}
    ranks = [programs.setdefault((job.method.program(), job.window), len(programs)) for job in jobs]
    places = [
        (rank, j.protocol or "", j.seed, j.fold, j.pair.source, j.method.hyper)
        for rank, j in zip(ranks, jobs, strict=True)
    ]
    return [jobs[i] for i in sorted(range(len(jobs)), key=places.__getitem__)]
