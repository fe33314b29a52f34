"""From a study's settings to its jobs, and to the index that describes them in its folder."""

import datetime
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from mordjax.data import CrossValidator, Window
from mordjax.data.auditing import mismatch_notes
from mordjax.data.dataset import Dataset
from mordjax.data.holdout import FOLDS
from mordjax.errors import MordjaxError
from mordjax.pipeline.prepare import classes_of
from mordjax.report.folder import FORMAT, Index
from mordjax.report.tables import counted
from mordjax.runtime import is_own_code
from mordjax.study.checks import check_jobs
from mordjax.study.cluster import planned_arithmetic
from mordjax.study.executor import Job, StudyExecutor
from mordjax.study.keys import describe, digest, program_hash, versions
from mordjax.study.pairs import Filter, list_pairs, whole_dataset
from mordjax.study.variants import Sweep, Variant, fully_labelled, list_variants
from mordjax.training import Method
from mordjax.version import __version__

MAX_RUNS = 50_000


@dataclass(frozen=True)
class Settings:
    """`run_study`'s arguments, in the dataset's own spelling."""

    vary: str | None
    within: tuple[str, ...]
    source: Filter
    target: Filter
    seeds: int
    steps: int | None
    batch_size: int | None
    window: Window
    channels: tuple[str, ...] | None
    group: str | None
    folds: bool
    protocol: str
    same_domain: bool
    leave_one_out: bool
    sweep: Sweep
    ceiling: bool


class Plan:
    """Making one checks every run's data. `jobs` holds each distinct run once, the ceilings last."""

    def __init__(
        self,
        dataset: Dataset,
        methods: Sequence[str | Method],
        settings: Settings,
        slurm: Mapping[str, Any] | None,
    ) -> None:
        s = self.settings = settings
        self.slurm, self.arithmetic = slurm, planned_arithmetic(slurm)
        fixed = {name: n for name in ("window", "steps", "batch_size") if (n := getattr(s, name)) is not None}
        self.variants = list_variants(methods, fixed, s.sweep)
        if s.seeds < 1:
            raise MordjaxError(f"A study needs at least one seed, not {s.seeds}.")
        factors = None if s.vary is None else tuple(sorted({s.vary, *s.within, *s.source, *s.target}))
        # More labels always win, so a budget is a cost to report and never a setting to select.
        selects = any(values[1:] for name, values in s.sweep.items() if name != "label_percent")
        self.executor = StudyExecutor(dataset, factors, s.group, s.protocol, selects)
        self._windows = sorted({variant.window for variant in self.variants})
        splitter, *_ = (self.executor.splitter(window) for window in self._windows)
        self.folds: Sequence[int | None] = list(range(FOLDS)) if s.folds else [None]
        if isinstance(splitter, CrossValidator):
            self.cells, self.folds = [whole_dataset(dataset)], splitter.folds
        else:
            self.cells = list_pairs(
                dataset, str(s.vary), s.within, s.source, s.target, s.same_domain, s.leave_one_out
            )
        if (count := len(self.cells) * len(self.variants) * s.seeds * len(self.folds)) > MAX_RUNS:
            raise MordjaxError(f"This study has {count:,} runs, and the limit is {MAX_RUNS:,}. Split it.")
        self._shared = digest(
            dataset.fingerprint, versions(), self.arithmetic, factors, s.group, s.protocol, selects
        )
        self._hash = cache(program_hash)

        self.jobs: dict[str, Job] = {}
        runs = [
            {"key": key, "pair": pair, "method": variant.method.name, "column": variant.column}
            | {"sweep": variant.setting, "seed": seed, "fold": fold}
            for pair, variant in product(range(len(self.cells)), self.variants)
            for key, seed, fold in self._add(variant, pair, s.seeds)
        ]
        notes = self._notes() + check_jobs(self.executor, list(self.jobs.values()))
        network = next((v for v in reversed(self.variants) if not v.method.trees), self.variants[-1])
        self.index = self._index(runs, notes, network, self._ceilings(network))

    def __repr__(self) -> str:
        counts = {"pair": len(self.cells), "method": len(self.variants), "seed": self.settings.seeds}
        if len(self.folds) > 1:
            counts["fold"] = len(self.folds)
        return " × ".join(counted(count, noun) for noun, count in counts.items())

    def jobs_for(self, other: "Plan") -> dict[str, Job]:
        """Its jobs, as the executor of a plan that differs only in methods and protocol takes them."""
        alike = replace(self.settings, protocol=other.settings.protocol) == other.settings
        if not alike or self.executor.dataset.fingerprint != other.executor.dataset.fingerprint:
            raise MordjaxError("Plans that run together may differ only in their methods and protocol.")
        return {key: job._replace(protocol=self.settings.protocol) for key, job in self.jobs.items()}

    def _add(self, variant: Variant, cell: int, seeds: int) -> list[tuple[str, int, int | None]]:
        method, window, pair = variant.method, variant.window, self.cells[cell].pair
        code = None
        if not is_own_code(method):
            task = self.executor.prepare(Job("", method, window, pair, 0, self.folds[0])).task
            code = self._hash(method.program(), task)
        common = digest(self._shared, describe(method), code, window, pair)
        added = [(digest(common, seed, fold), seed, fold) for seed, fold in product(range(seeds), self.folds)]
        self.jobs |= {key: Job(key, method, window, pair, seed, fold) for key, seed, fold in added}
        return added

    def _ceilings(self, network: Variant) -> list[dict[str, object]]:
        """One seed for each target with two classes to train on, shared by that target's pairs."""
        if not self.settings.ceiling or self.executor.validate or self.settings.vary is None:
            return []
        splitter = self.executor.splitter(network.window)
        by_target: dict[tuple[int, ...], list[str]] = {}
        ceilings = []
        for i, (pair, *_) in enumerate(self.cells):
            if pair.target not in by_target:
                labelled = (splitter.split(pair, 0, 100, fold).labelled for fold in self.folds)
                possible = all(len(classes_of(splitter.timeline, starts)) > 1 for starts in labelled)
                added = self._add(fully_labelled(network), i, 1) if possible else []
                by_target[pair.target] = [key for key, *_ in added]
            ceilings += [{"key": key, "pair": i} for key in by_target[pair.target]]
        return ceilings

    def _notes(self) -> list[str]:
        s, entries = self.settings, self.executor.dataset.entries
        splitter = self.executor.splitter(self._windows[0])
        notes = [splitter.describe(s.folds)]
        for side, chosen in {"Sources": s.source, "Targets": s.target}.items():
            notes += [f"{side} have {name}={' or '.join(chosen[name])}." for name in chosen if name != s.vary]
        for window in self._windows:
            timeline = self.executor.splitter(window).timeline
            if len(timeline.starts):
                median = np.median(timeline.seconds(timeline.starts))
                example = "A clip" if timeline.is_clips else f"A window of {window} frames"
                notes.append(f"{example} spans a median of {median:.1f} s.")
        longest = self._windows[-1]
        prefix = f"At {longest} frames: " if len(self._windows) > 1 else ""
        notes += [prefix + note for note in self.executor.splitter(longest).timeline.notes()]
        used = {row for cell in self.cells for row in (*cell.pair.source, *cell.pair.target)}
        if unused := len(entries) - len(used):
            notes.append(f"{unused:,} of {len(entries):,} recordings are in no pair.")
        return notes + mismatch_notes(self.executor.dataset)

    def _index(self, runs: list[dict], notes: list[str], network: Variant, ceilings: list[dict]) -> Index:
        dataset, splitter = self.executor.dataset, self.executor.splitter(self._windows[0])
        return {
            "format": FORMAT,
            "data": dataset.name,
            "simulated": dataset.simulated,
            "classes": dataset.classes,
            "settings": asdict(self.settings),
            "folds": len(self.folds),
            "fold_names": [*map(splitter.fold_name, self.folds)]
            if isinstance(splitter, CrossValidator)
            else [],
            "selects": self.executor.validate,
            "group": splitter.group,
            "notes": notes,
            "methods": {
                v.column: {
                    "adapts": v.method.adapts,
                    "steps": v.method.steps,
                    "fields": describe(v.method),
                }
                for v in self.variants
            },
            "provenance": {
                "date": datetime.datetime.now().astimezone().isoformat(" ", "seconds"),
                "data hash": dataset.fingerprint,
                "mordjax": __version__,
                **versions(),
                **self.arithmetic,
                "python": platform.python_version(),
            },
            "recordings": {
                "names": [entry.recording.name for entry in dataset.entries],
                "labels": [entry.label for entry in dataset.entries],
                "people": [entry.factors.get(dataset.person_factor or "", "") for entry in dataset.entries],
                "groups": [entry.factors.get(splitter.group or "", "") for entry in dataset.entries],
                "offsets": splitter.timeline.offsets.tolist(),
            },
            "pairs": [
                {"within": cell.within, "source": cell.source, "target": cell.target, "same": cell.same}
                for cell in self.cells
            ],
            "runs": runs,
            "ceiling": f"the network of {network.method.name} trained on all of the target's training labels "
            "alone, at one seed",
            "ceilings": ceilings,
        }
