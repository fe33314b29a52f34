"""A study's results, read from its folder."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mordjax import metrics
from mordjax.errors import MordjaxError
from mordjax.report import diagnosis, layout, legend, tables
from mordjax.report.classes import POOLED, class_table, pooled_confusion, runs_where
from mordjax.report.folder import INDEX, Index, Record, RunRow, read_index, read_run, recording_of, starts_in
from mordjax.report.grid import Grid
from mordjax.report.intervals import Estimate, Floats
from mordjax.report.units import has_clips, held_out_groups

MEASURES = (
    *("micro_f1", "macro_f1", "status", "source_f1", "chance", "majority", "labelled_seconds"),
    *("test_windows", "test_recordings", "test_people", "train_seconds"),
)
LATER_MEASURES = ("balanced_accuracy", "recording_accuracy")
"""They end a row of `results.csv`, so that its other columns keep their places."""
MAX_PRINTED_FOLDS = 50
PARTS = ("source", "target", "labelled", "validation", "test")
_TAKEN = {
    *MEASURES,
    *LATER_MEASURES,
    *Estimate._fields,
    *("source", "target", "method", "baseline", "seed", "fold", "selected", "simulated", "protocol", "key"),
    *("fully_labelled", "recordings", "people"),
}


def load_results(path: str | os.PathLike[str]) -> "Results":
    """The latest study in a folder, or an earlier one by its file in the folder's `history`."""
    path = Path(path).expanduser()
    if path.suffix != ".json" or path.is_dir():
        path /= INDEX
    return Results(path.parent if path.name == INDEX else path.resolve().parent.parent, read_index(path))


class Results:
    """`runs` has a row for each run; `table`, `summary` and `differences` are its statistics."""

    def __init__(self, folder: Path, index: Index) -> None:
        self.folder, self.index = folder, index
        self.varies = index["settings"]["vary"] is not None
        """Without a varied factor, a study has one pair: what is trained on, and what is held out."""
        self.records: dict[str, Record] = {}
        self.measures: dict[str, dict[str, Any]] = defaultdict(lambda: {"status": "missing"})
        for key in {run["key"] for run in index["runs"] + index["ceilings"]}:
            if record := read_run(folder, key, ("measures", "blocks", "confusion", "losses")):
                self.measures[key] = json.loads(record.pop("measures").item())
                self.measures[key]["balanced_accuracy"] = metrics.balanced_accuracy(record["confusion"])
                self.records[key] = record

    @property
    def title(self) -> str:
        return legend.title(self.index)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """The `within` factors, source and target of each pair."""
        taken = _TAKEN | set(self.index["settings"]["sweep"])
        return pd.DataFrame(
            {f"{name}_factor" if name in taken else name: value for name, value in pair["within"].items()}
            | {"source": pair["source"], "target": pair["target"]}
            for pair in self.index["pairs"]
        )

    @cached_property
    def selected(self) -> list[RunRow]:
        """In a sweep, the setting with the best source validation score, for each pair, method and seed."""
        rivals = defaultdict(list)
        for run in self.index["runs"] if self.index["selects"] else ():
            rivals[run["pair"], run["method"], run["seed"], run["fold"]].append(run)

        def merit(run: RunRow) -> tuple[bool, float]:
            return self.measures[run["key"]]["status"] != "diverged", self.measures[run["key"]]["source_f1"]

        return [
            max(runs, key=merit) for runs in rivals.values() if all(r["key"] in self.records for r in runs)
        ]

    @cached_property
    def columns(self) -> dict[str, list[RunRow]]:
        """The runs behind each column of the table."""
        columns = defaultdict(list)
        for run in self.index["runs"]:
            columns[run["column"]].append(run)
        for run in self.selected:
            columns[f"{run['method']} (selected)"].append(run)
        return dict(columns)

    @cached_property
    def grid(self) -> Grid:
        # All methods share a split, so one run of each pair, seed and fold shows it.
        finished = [run for run in self.index["runs"] if run["key"] in self.records]
        keys = {(run["pair"], run["seed"], run["fold"]): run["key"] for run in finished}
        splits = filter(None, (read_run(self.folder, key, ("source", "test")) for key in keys.values()))
        return Grid(self.index, self.columns, self.records, held_out_groups(self.index, splits))

    @cached_property
    def runs(self) -> pd.DataFrame:
        """The rows of `results.csv`."""
        pairs, chosen = self.pairs.to_dict("records"), {run["key"] for run in self.selected}
        runs = pd.DataFrame(
            pairs[run["pair"]]
            | {"method": run["method"], **run["sweep"], "seed": run["seed"], "fold": run["fold"]}
            | {name: self.measures[run["key"]].get(name) for name in MEASURES}
            | ({"selected": run["key"] in chosen} if self.index["selects"] else {})
            | {"protocol": self.index["settings"]["protocol"], "simulated": self.index["simulated"]}
            | {"key": run["key"]}
            | {name: self.measures[run["key"]].get(name, np.nan) for name in LATER_MEASURES}
            for run in self.index["runs"]
        )
        if self.has_fold_table:
            runs["fold_name"] = [self.index["fold_names"][fold] for fold in runs["fold"]]
        return runs

    @property
    def has_fold_table(self) -> bool:
        return not self.varies and self.index["folds"] > 1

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

    def pooled(self, runs: Iterable[RunRow]) -> Floats:
        return pooled_confusion(runs, self.records, len(self.index["classes"]))

    def confusion(self, method: str, /, **where: object) -> pd.DataFrame:
        """A method's test examples by true class (down) and predicted class (across).

        Counts are averaged over seeds, and summed over folds and pairs. `where` keeps the runs with these
        values in `runs`, as in `target="53"` or `seed=0`. Same-domain pairs count only if no others are kept.
        """
        if method not in self.columns:
            raise MordjaxError(f"This study has no method {method!r}. Choose from {', '.join(self.columns)}.")
        runs = runs_where(self.columns[method], self.runs, where)
        crossing = [run for run in runs if not self.index["pairs"][run["pair"]]["same"]]
        classes = pd.Index(self.index["classes"], name="label")
        return pd.DataFrame(self.pooled(crossing or runs), classes, classes.rename("predicted"))

    def per_class(self, /, **where: object) -> pd.DataFrame:
        """Precision, recall, F1 and support by method and class, from each method's `confusion`."""
        confusions = {name: self.confusion(name, **where).to_numpy() for name in self.columns}
        return class_table(confusions, self.index["classes"])

    def shifts(self) -> pd.DataFrame:
        """Channels, then features, ranked by how far they move between domains for what they tell."""
        return diagnosis.shift_table(self.index.get("shifts", []))

    def errors(self, /, **where: object) -> pd.DataFrame:
        """The recordings most often wrong in the runs that did not fail. `where` is as in `confusion`."""
        keys = {run["key"] for run in runs_where(self.index["runs"], self.runs, where)}
        sound = [key for key in keys if self.measures[key]["status"] == "ok"]
        answers = diagnosis.stored_answers(self.folder, self.index, sound)
        return diagnosis.error_table(answers, self.index["recordings"]["names"], self.index["classes"])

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
        keys = {run["key"] for run in self.index["runs"] + self.index["ceilings"]}
        counts = f"{len(keys):,} runs: {len(self.records):,} stored, {len(keys) - len(self.records):,} to do"
        return tables.as_text(f"{self.title}. {counts}", table, self.notes())

    def split(self, key: str) -> pd.DataFrame:
        """A run's examples: their `part`, recording, and first frame, counted from 0 in the recording."""
        record = self._record(key)
        return pd.concat([self._windows(record[part]).assign(part=part) for part in PARTS], ignore_index=True)

    def predictions(self, key: str) -> pd.DataFrame:
        """A run's test examples, with their true and predicted class."""
        record, classes = self._record(key), np.array(self.index["classes"])
        return self._windows(record["test"]).assign(
            label=classes[record["labels"]], predicted=classes[record["predicted"]]
        )

    def _record(self, key: str) -> Record:
        if key not in self.records or not (record := read_run(self.folder, key)):
            raise MordjaxError(f"This study has no finished run {key!r}. Take a key from results.runs.")
        return record

    def _windows(self, part: np.ndarray) -> pd.DataFrame:
        recordings = self.index["recordings"]
        offsets, names = np.array(recordings["offsets"]), np.array(recordings["names"], object)
        starts = starts_in(offsets, part)
        rows = recording_of(offsets, starts)
        return pd.DataFrame({"recording": names[rows], "start": starts - offsets[rows]})

    def __repr__(self) -> str:
        text = tables.as_text(self.title, self.table(), self.legend() + self.notes())
        if self.has_fold_table and self.index["folds"] <= MAX_PRINTED_FOLDS:
            text += "\n\n" + tables.as_text(legend.FOLDS_TITLE, self.fold_table())
        return text

    def _repr_html_(self) -> str:
        return tables.as_html(self.table(), self.title, self.legend() + self.notes())
