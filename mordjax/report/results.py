"""A study's results, read from its folder."""

import json
import os
from collections import Counter, defaultdict
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mordjax.data.frames import spread
from mordjax.errors import MordjaxError
from mordjax.report import tables
from mordjax.report.folder import INDEX, Index, Record, read_index, read_run
from mordjax.report.grid import Grid, RunRow
from mordjax.report.intervals import Estimate
from mordjax.report.legend import interval_legend
from mordjax.report.units import held_out_groups, recording_of

MEASURES = (
    *("micro_f1", "macro_f1", "status", "source_f1", "chance", "majority", "labelled_seconds"),
    *("test_windows", "test_recordings", "test_people", "train_seconds"),
)
PARTS = ("source", "target", "labelled", "validation", "test")
_TAKEN = {
    *MEASURES,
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
        self.records: dict[str, Record] = {}
        self.measures: dict[str, dict[str, Any]] = defaultdict(lambda: {"status": "missing"})
        for key in {run["key"] for run in index["runs"] + index["ceilings"]}:
            if record := read_run(folder, key, ("measures", "blocks", "confusion", "losses")):
                self.measures[key] = json.loads(record.pop("measures").item())
                self.records[key] = record

    @property
    def title(self) -> str:
        simulated = " (simulated data)" if self.index["simulated"] else ""
        paper = ", paper protocol" if self.index["settings"]["protocol"] == "paper" else ""
        return f"{self.index['data']}{simulated}: micro-F1 across {self.index['settings']['vary']}{paper}"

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
        return pd.DataFrame(
            pairs[run["pair"]]
            | {"method": run["method"], **run["sweep"], "seed": run["seed"], "fold": run["fold"]}
            | {name: self.measures[run["key"]].get(name) for name in MEASURES}
            | ({"selected": run["key"] in chosen} if self.index["selects"] else {})
            | {"protocol": self.index["settings"]["protocol"], "simulated": self.index["simulated"]}
            | {"key": run["key"]}
            for run in self.index["runs"]
        )

    def _by_pair(self, runs: list[RunRow], measure: str) -> np.ndarray:
        """A measure's mean in each pair, then over the pairs."""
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
        return self.rows.assign(
            chance=self._by_pair(self.index["runs"], "chance"),
            majority=self._by_pair(self.index["runs"], "majority"),
            fully_labelled=self._by_pair(self.index["ceilings"], "micro_f1"),
            recordings=[len(rows) for rows in self.grid.recordings],
            people=[len(set(people[rows]) - {""}) or np.nan for rows in self.grid.recordings],
        )

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """Each column's micro-F1 in each pair, and last over the pairs."""
        return {name: self.grid.scores(i) for i, name in enumerate(self.columns)}

    def summary(self) -> pd.DataFrame:
        """Micro-F1 with its 95% interval, for each method in each pair, then over pairs (source `mean`)."""
        others = ("macro_f1", "source_f1", "labelled_seconds")
        return pd.concat(
            self.rows.assign(method=name, **self.estimates[name]._asdict()).assign(
                **{measure: self._by_pair(runs, measure) for measure in others}
            )
            for name, runs in self.columns.items()
        )

    def differences(self) -> pd.DataFrame:
        """Each method minus each earlier one, paired by seed and test data, laid out like `summary`."""
        parts = [
            self.rows.assign(method=name, baseline=baseline, **self.grid.difference(j, i)._asdict())
            for (i, baseline), (j, name) in combinations(enumerate(self.columns), 2)
        ]
        names = [*self.pairs, "method", "baseline", *Estimate._fields]
        return pd.concat(parts) if parts else pd.DataFrame(columns=names)

    def overall(self) -> pd.DataFrame:
        """The means over pairs in `summary`, by method."""
        return self._means(self.summary()).set_index("method")

    def overall_differences(self) -> pd.DataFrame:
        """The means over pairs in `differences`, by method and baseline."""
        return self._means(self.differences()).set_index(["method", "baseline"])

    def _means(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows["target"] == ""].drop(columns=list(self.pairs))

    def table(self) -> pd.DataFrame:
        """The paper's table, as text: a row for each pair and a column for each method."""
        marked = {
            (run["pair"], name)
            for name, runs in (*self.columns.items(), ("fully_labelled", self.index["ceilings"]))
            for run in runs
            if self.measures[run["key"]]["status"] != "ok"
        }
        held_out = "source validation" if self.index["selects"] else "same domain"
        return tables.paper_table(self.summary(), self.references(), list(self.pairs), marked, held_out)

    def legend(self) -> list[str]:
        """What the table's figures mean."""
        index, seeds = self.index, self.index["settings"]["seeds"]
        held_out = (
            "Source validation: each run on a part cut from its source's training part."
            if index["selects"]
            else "Same domain: each run on its source's test part."
        )
        lines = [
            f"Mean ± standard deviation over {seeds} seeds." if seeds > 1 else "One seed.",
            *interval_legend(self.grid),
            held_out,
        ]
        if len(self.grid.averaged) < len(self.pairs):
            lines.append("The mean leaves out pairs whose source includes their target.")
        if index["ceilings"]:
            lines.append(f"Fully labelled: {index['ceiling']}.")
        if index["selects"]:
            lines.append("Selected: the setting with the best source validation score in each pair and seed.")
        keys = {run["key"] for run in index["runs"] + index["ceilings"]}
        statuses = Counter(sorted(self.measures[key]["status"] for key in keys))
        if missing := statuses.pop("missing", 0):
            lines.append(f"† {missing:,} of {len(keys):,} runs are missing: run the study again.")
        if failed := [f"{count:,} {status}" for status, count in statuses.items() if status != "ok"]:
            lines.append(f"† Runs that failed stay in the means: {', '.join(failed)}.")
        return lines

    def notes(self) -> list[str]:
        """The protocol, and what was left out."""
        return list(self.index["notes"])

    def work(self) -> str:
        """How many runs are still to do, of each method in each pair."""
        columns = {name: runs for name, runs in self.columns.items() if name in self.index["methods"]}
        columns |= {"fully labelled": self.index["ceilings"]} if self.index["ceilings"] else {}
        keys = {run["key"]: (run["pair"], name) for name, runs in columns.items() for run in runs}
        left = Counter(cell for key, cell in keys.items() if key not in self.records)
        counts = {name: [left[pair, name] for pair in self.pairs.index] for name in columns}
        title = f"{self.title}. {len(keys):,} runs: {len(self.records):,} stored, {left.total():,} to do"
        table = pd.DataFrame(counts, pd.MultiIndex.from_frame(self.pairs))
        return tables.as_text(title, table, self.notes())

    def split(self, key: str) -> pd.DataFrame:
        """A run's windows: their `part`, recording, and first frame, counted from 0 in the recording."""
        record = self._record(key)
        return pd.concat([self._windows(record[part]).assign(part=part) for part in PARTS], ignore_index=True)

    def predictions(self, key: str) -> pd.DataFrame:
        """A run's test windows, with their true and predicted class."""
        record, classes = self._record(key), np.array(self.index["classes"])
        return self._windows(record["test"]).assign(
            label=classes[record["labels"]], predicted=classes[record["predicted"]]
        )

    def _record(self, key: str) -> Record:
        if key not in self.records or not (record := read_run(self.folder, key)):
            raise MordjaxError(f"This study has no finished run {key!r}. Take a key from results.runs.")
        return record

    def _windows(self, ranges: np.ndarray) -> pd.DataFrame:
        starts, recordings = spread(*ranges.T), self.index["recordings"]
        rows = recording_of(self.index, starts)
        firsts = starts - np.array(recordings["offsets"])[rows]
        return pd.DataFrame({"recording": np.array(recordings["names"], object)[rows], "start": firsts})

    def __repr__(self) -> str:
        return tables.as_text(self.title, self.table(), self.legend() + self.notes())

    def _repr_html_(self) -> str:
        return tables.as_html(self.table(), self.title, self.legend() + self.notes())
