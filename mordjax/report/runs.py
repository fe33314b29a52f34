"""A study's stored runs: what each one scored, and what it was trained and tested on."""

import json
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mordjax import metrics
from mordjax.errors import MordjaxError
from mordjax.report import diagnosis
from mordjax.report.classes import class_table, pooled_confusion, runs_where
from mordjax.report.folder import Index, Record, RunRow, read_run, recording_of, run_keys, starts_in
from mordjax.report.intervals import Estimate, Floats

MEASURES = (
    *("micro_f1", "macro_f1", "status", "source_f1", "chance", "majority", "labelled_seconds"),
    *("test_windows", "test_recordings", "test_people", "train_seconds"),
)
LATER_MEASURES = ("balanced_accuracy", "recording_accuracy")
"""They end a row of `results.csv`, so that its other columns keep their places."""
PARTS = ("source", "target", "labelled", "validation", "test")
_TAKEN = {
    *MEASURES,
    *LATER_MEASURES,
    *Estimate._fields,
    *("source", "target", "method", "baseline", "seed", "fold", "selected", "simulated", "protocol", "key"),
    *("fully_labelled", "recordings", "people"),
}


class StoredRuns:
    """The part of `Results` that reads the runs and counts their answers."""

    def __init__(self, folder: Path, index: Index) -> None:
        self.folder, self.index = folder, index
        self.varies = index["settings"]["vary"] is not None
        """Without a varied factor, a study has one pair: what is trained on, and what is held out."""
        self.records: dict[str, Record] = {}
        self.measures: dict[str, dict[str, Any]] = defaultdict(lambda: {"status": "missing"})
        for key in run_keys(index):
            if record := read_run(folder, key, ("measures", "blocks", "confusion", "losses")):
                self.measures[key] = json.loads(record.pop("measures").item())
                self.measures[key]["balanced_accuracy"] = metrics.balanced_accuracy(record["confusion"])
                self.records[key] = record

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
