"""A study's confusion matrices, and each class's scores, as labelled tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from mordjax.errors import MordjaxError
from mordjax.metrics import ClassScores, balanced_accuracy, class_scores, macro_f1, majority
from mordjax.report.folder import Record, RunRow
from mordjax.report.intervals import Floats

POOLED = {"macro_f1": macro_f1, "balanced_accuracy": balanced_accuracy, "majority": majority}
"""A held-out group may lack most classes, which would inflate these. So they take all folds together."""


def runs_where(runs: list[RunRow], rows: pd.DataFrame, where: Mapping[str, object]) -> list[RunRow]:
    """Those whose `rows` of `results.csv` have these values. A factor's value may be given as a number."""
    for name, value in where.items():
        if name not in rows:
            raise MordjaxError(f"The runs have no column {name!r}. Choose from {', '.join(rows.columns)}.")
        keys = set(rows["key"][rows[name].isin([value, str(value)])])
        if not (runs := [run for run in runs if run["key"] in keys]):
            raise MordjaxError(f"No run is left with {name}={value!r}. Take a value from results.runs.")
    return runs


def pooled_confusion(runs: Iterable[RunRow], records: Mapping[str, Record], classes: int) -> Floats:
    """Averaged over seeds, then summed over folds and pairs, so that more seeds make no more examples."""
    by_seed = defaultdict(list)
    for run in runs:
        if run["key"] in records:
            by_seed[run["pair"], run["fold"]].append(records[run["key"]]["confusion"])
    return sum((np.mean(counts, axis=0) for counts in by_seed.values()), np.zeros((classes, classes)))


def class_table(confusions: Mapping[str, Floats], classes: Sequence[str]) -> pd.DataFrame:
    """A row for each method and class, from each method's confusion matrix."""
    rows = pd.MultiIndex.from_product([list(confusions), classes], names=["method", "label"])
    return pd.DataFrame(_scores(confusions.values()), rows, ClassScores._fields)


def class_files(
    places: pd.DataFrame, confusions: Sequence[Floats], classes: Sequence[str]
) -> dict[str, pd.DataFrame]:
    """The rows of `classes.csv` and `confusion.csv`. `places` has a row that names each matrix."""
    places = places.rename(columns={name: f"{name}_factor" for name in ClassScores._fields})
    rows = places.merge(pd.DataFrame({"label": classes}), how="cross")
    counts = pd.DataFrame(np.concatenate(confusions), columns=[f"predicted {name}" for name in classes])
    scores = pd.DataFrame(_scores(confusions), columns=ClassScores._fields)
    return {"classes": rows.join(scores), "confusion": rows.join(counts)}


def _scores(confusions: Iterable[Floats]) -> Floats:
    return np.concatenate([np.column_stack(class_scores(confusion)) for confusion in confusions])
