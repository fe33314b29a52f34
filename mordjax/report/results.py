"""A study's results: the means, intervals and tables of its stored runs."""

import os
from collections import defaultdict
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from mordjax.errors import MordjaxError
from mordjax.report import layout, legend, tables
from mordjax.report.classes import POOLED
from mordjax.report.folder import (
    INDEX,
    RunRow,
    read_index,
    read_run,
    run_keys,
)
from mordjax.report.grid import Grid
from mordjax.report.intervals import Estimate
from mordjax.report.runs import LATER_MEASURES, StoredRuns
from mordjax.report.units import has_clips, held_out_groups

MAX_PRINTED_FOLDS = 50


def load_results(path: str | os.PathLike[str]) -> "Results":
    """The latest study in a folder, or an earlier one by its file in the folder's `history`."""
    path = Path(path).expanduser()
    if path.suffix != ".json" or path.is_dir():
        path /= INDEX
    return Results(path.parent if path.name == INDEX else path.resolve().parent.parent, read_index(path))


class Results(StoredRuns):
    """`runs` has a row for each run; `table`, `summary` and `differences` are its statistics."""

    @property
    def title(self) -> str:
        return legend.title(self.index)

    @cached_property
    def grid(self) -> Grid:
        # All methods share a split, so one run of each pair, seed and fold shows it.
        finished = [run for run in self.index["runs"] if run["key"] in self.records]
        keys = {(run["pair"], run["seed"], run["fold"]): run["key"] for run in finished}
        splits = filter(None, (read_run(self.folder, key, ("source", "test")) for key in keys.values()))
        return Grid(self.index, self.columns, self.records, held_out_groups(self.index, splits))

    def _by_pair(self, runs: list[RunRow], measure: str) -> np.ndarray:
        """A measure's mean in each pair, then over the pairs."""
        if not self.varies and measure in POOLED and (counts := self.pooled(runs)).any():
            return np.full(2, POOLED[measure](counts))
        values = defaultdict(list)
        for run in runs:
            if (value := self.measures[run["key"]].get(measure)) is not None:
                values[run["pair"]].append(value)
        means = np.array([np.mean(values[i] or np.nan) for i in range(len(self.pairs))])
        return np.append(means, means[self.grid.averaged].mean())

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The pairs, then a row for their mean."""
        overall = dict.fromkeys(self.pairs, "") | {"source": "mean"}
        return pd.concat([self.pairs, pd.DataFrame([overall])], ignore_index=True)

    def references(self) -> pd.DataFrame:
        """What to read each pair's scores against, and how much test data they rest on."""
        people = np.array(self.index["recordings"]["people"])
        references = self.rows.assign(
            chance=self._by_pair(self.index["runs"], "chance"),
            majority=self._by_pair(self.index["runs"], "majority"),
            fully_labelled=self._by_pair(self.index["ceilings"], "micro_f1"),
            recordings=[len(rows) for rows in self.grid.recordings],
            people=[len(set(people[rows]) - {""}) or np.nan for rows in self.grid.recordings],
        )
        return references if self.varies else self._means(references)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """Each column's micro-F1 in each pair, and last over the pairs."""
        return {name: self.grid.scores(i) for i, name in enumerate(self.columns)}

    def summary(self) -> pd.DataFrame:
        """Micro-F1 with its 95% interval, for each method in each pair, then over pairs (source `mean`).

        If nothing is varied, there is one row for each method.
        """
        others = ("macro_f1", "source_f1", "labelled_seconds", *LATER_MEASURES)
        summary = pd.concat(
            self.rows.assign(method=name, **self.estimates[name]._asdict()).assign(
                **{measure: self._by_pair(runs, measure) for measure in others}
            )
            for name, runs in self.columns.items()
        )
        return summary if self.varies else self._means(summary)

    def differences(self) -> pd.DataFrame:
        """Each method minus each earlier one, paired by seed and test data, laid out like `summary`."""
        parts = [
            self.rows.assign(method=name, baseline=baseline, **self.grid.difference(j, i)._asdict())
            for (i, baseline), (j, name) in combinations(enumerate(self.columns), 2)
        ]
        names = [*self.pairs, "method", "baseline", *Estimate._fields]
        differences = pd.concat(parts) if parts else pd.DataFrame(columns=names)
        return differences if self.varies else self._means(differences)

    def overall(self) -> pd.DataFrame:
        """The means over pairs in `summary`, by method."""
        return self._means(self.summary()).set_index("method")

    def overall_differences(self) -> pd.DataFrame:
        """The means over pairs in `differences`, by method and baseline."""
        return self._means(self.differences()).set_index(["method", "baseline"])

    def _means(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows for the mean over pairs. A study that varies nothing shows only these."""
        return rows[rows["target"] == ""].drop(columns=list(self.pairs)) if "target" in rows else rows

    def table(self) -> pd.DataFrame:
        """The paper's table, as text: pairs by methods, or methods by measures if nothing is varied."""
        failed = {
            (run["pair"], name)
            for name, runs in (*self.columns.items(), ("fully_labelled", self.index["ceilings"]))
            for run in runs
            if self.measures[run["key"]]["status"] != "ok"
        }
        if self.varies:
            return layout.pair_table(self.index, self.summary(), self.references(), list(self.pairs), failed)
        return layout.method_table(self.index, self.summary(), self.marks, {name for _, name in failed})

    def fold_table(self) -> pd.DataFrame:
        """Each fold's accuracy by its name, as text."""
        if not self.has_fold_table:
            raise MordjaxError("Only a study with folds and no --vary names its folds. See results.runs.")
        return layout.fold_table(self.index, self.columns, self.runs, self.marks)

    @cached_property
    def marks(self) -> dict[str, str]:
        """For each column, the signs of what it took from the held-out part. Across pairs it has none."""
        return {
            name: "" if self.varies else layout.marks(self.index, runs, self.measures)
            for name, runs in self.columns.items()
        }

    def legend(self) -> list[str]:
        """What the table's figures mean."""
        index = self.index
        lines = [legend.seed_legend(index), *legend.interval_legend(self.grid)]
        if has_clips(index) or self.runs["recording_accuracy"].notna().any():
            lines.append(legend.recording_legend(index))
        if self.varies:
            lines += legend.pair_legend(self.grid)
        else:
            lines += legend.method_legend(index, self.references().iloc[-1], self.marks.values())
        if index["selects"]:
            lines += legend.selection_legend(index)
        return lines + legend.failure_legend(index, self.measures)

    def notes(self) -> list[str]:
        """The protocol, and what was left out."""
        return list(self.index["notes"])

    def work(self) -> str:
        """How many runs are still to do, of each method in each pair."""
        table = layout.work_table(self.index, self.pairs, self.records)
        keys = run_keys(self.index)
        counts = f"{len(keys):,} runs: {len(self.records):,} stored, {len(keys) - len(self.records):,} to do"
        return tables.as_text(f"{self.title}. {counts}", table, self.notes())

    def __repr__(self) -> str:
        text = tables.as_text(self.title, self.table(), self.legend() + self.notes())
        if self.has_fold_table and self.index["folds"] <= MAX_PRINTED_FOLDS:
            text += "\n\n" + tables.as_text(legend.FOLDS_TITLE, self.fold_table())
        return text

    def _repr_html_(self) -> str:
        return tables.as_html(self.table(), self.title, self.legend() + self.notes())
