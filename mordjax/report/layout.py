"""Which of a study's numbers go where in its tables, and how they are written."""

from collections import Counter
from collections.abc import Container, Hashable, Mapping, Sequence
from typing import Any

import pandas as pd

from mordjax.report.folder import Index, RunRow
from mordjax.report.tables import number
from mordjax.report.units import examples_noun, has_clips, recordings_noun

FAILED, ADAPTED, LABELLED = "†", "*", "‡"


def marks(index: Index, runs: Sequence[RunRow], measures: Mapping[str, Mapping[str, Any]]) -> str:
    """The signs that a column's runs saw their held-out part, and some of its labels."""
    adapted = any(index["methods"][run["column"]]["adapts"] for run in runs)
    labelled = any(measures[run["key"]].get("labelled_seconds") for run in runs)
    return (ADAPTED if adapted else "") + (LABELLED if labelled else "")


def pair_table(
    index: Index,
    summary: pd.DataFrame,
    references: pd.DataFrame,
    labels: list[str],
    failed: Container[tuple[int, str]],
) -> pd.DataFrame:
    """Pairs down, methods across, then what concerns the mean over pairs. `failed` has (pair, column)."""

    def dagger(row: int, column: Hashable) -> str:
        return FAILED if (row, column) in failed else ""

    footers = _measures(index, summary.groupby("method", sort=False).tail(1), ".2f")
    columns = {}
    for name, rows in summary.groupby("method", sort=False):
        cells = [cell + dagger(i, name) for i, cell in enumerate(_scores(rows, ".2f"))]
        columns[name] = [*cells, *footers.loc[str(name)]]
    headings = {"fully_labelled": "fully labelled", "recordings": recordings_noun(index)}
    for name, values in references.drop(columns=labels).dropna(axis=1, how="all").items():
        form = ",.0f" if name in ("recordings", "people") else ".2f"
        cells = [number(value, form) + dagger(i, name) for i, value in enumerate(values)]
        columns[headings.get(str(name), name)] = cells + [""] * footers.shape[1]
    places = references[labels].to_numpy().tolist()[:-1]
    places += [[name] + [""] * (len(labels) - 1) for name in ("mean", *footers)]
    return pd.DataFrame(columns, pd.MultiIndex.from_tuples(places, names=labels))


def method_table(
    index: Index, summary: pd.DataFrame, marks: Mapping[str, str], failed: Container[str]
) -> pd.DataFrame:
    """Methods down and measures across, for a study with one row of `summary` for each method."""
    table = _measures(index, summary, ".3f")
    daggers = [FAILED if name in failed else "" for name in table.index]
    table.insert(0, "accuracy", _scores(summary, ".3f").to_numpy() + daggers)
    return table.rename(index=lambda name: name + marks[name])


def fold_table(
    index: Index, columns: Mapping[str, Sequence[RunRow]], runs: pd.DataFrame, marks: Mapping[str, str]
) -> pd.DataFrame:
    """Folds down, methods across. `runs` has the rows of `results.csv`."""
    runs = runs.astype({"micro_f1": float, "test_windows": float})
    table = pd.DataFrame(index=range(index["folds"]))
    for name, members in columns.items():
        own = runs[runs["key"].isin([run["key"] for run in members])]
        scores = own.groupby("fold")["micro_f1"].agg(mean="mean", sd="std")
        daggers = own["status"].ne("ok").groupby(own["fold"]).any().map({True: FAILED, False: ""})
        table[name + marks[name]] = _scores(scores, ".3f") + daggers
    # A method with a label budget is tested on less than the whole fold.
    tested = runs.groupby("fold")["test_windows"].max()
    table[examples_noun(index)] = [number(count, ",.0f") for count in tested]
    return table.set_axis(pd.Index(index["fold_names"], name="held out"))


def work_table(index: Index, pairs: pd.DataFrame, finished: Container[str]) -> pd.DataFrame:
    """The runs still to do, of each method in each pair. One that several pairs share counts once."""
    runs = index["runs"] + [run | {"column": "fully labelled"} for run in index["ceilings"]]
    cells = {run["key"]: (run["pair"], run["column"]) for run in runs}
    left = Counter(cell for key, cell in cells.items() if key not in finished)
    names = dict.fromkeys(run["column"] for run in runs)
    counts = {name: [left[pair, name] for pair in pairs.index] for name in names}
    if index["settings"]["vary"] is None:
        return pd.DataFrame(counts, ["to do"]).T.rename_axis("method")
    return pd.DataFrame(counts, pd.MultiIndex.from_frame(pairs))


def _scores(rows: pd.DataFrame, form: str) -> pd.Series:
    return _joined(rows["mean"], "±", rows["sd"], form)


def _joined(firsts: pd.Series, sign: str, seconds: pd.Series, form: str) -> pd.Series:
    both = zip(firsts, seconds, strict=True)
    cells = [sign.join(filter(None, (number(a, form), number(b, form)))) for a, b in both]
    return pd.Series(cells, firsts.index, object)


def _measures(index: Index, means: pd.DataFrame, form: str) -> pd.DataFrame:
    """By method, what stands beside its accuracy. A measure that no method has is left out."""
    means = means.set_index("method")
    headings = {
        "macro_f1": "macro-F1",
        "balanced_accuracy": "balanced accuracy",
        "recording_accuracy": "accuracy per recording",
        "source_f1": "source validation" if index["selects"] else "same domain",
    }
    if has_clips(index):  # It would repeat the accuracy.
        del headings["recording_accuracy"]
    table = pd.DataFrame({"95% interval": _joined(means["low"], "–", means["high"], form)})
    for name, heading in headings.items():
        if means[name].notna().any():
            table[heading] = [number(value, form) for value in means[name]]
    if means["labelled_seconds"].any():
        table["seconds labelled"] = [number(value, ",.0f") for value in means["labelled_seconds"]]
    return table
