"""The tables that say why a model fails: what moves between domains, and the recordings most often wrong."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mordjax.data.shifts import Shift
from mordjax.report.folder import Index, read_run, recording_of, starts_in
from mordjax.report.tables import number

SHOWN = 10
LEGEND = (
    "Shift is how far a class moves between two domains. Separation is how far two classes lie apart.",
    "Both are in standard deviations of one class. Ratio is shift / (1 + separation).",
    "Where it is over 1, the domain makes more difference than the class does.",
)


class Answers(NamedTuple):
    """For each of some examples: its row of the dataset, and the positions of its class and of the answer."""

    recordings: NDArray[np.integer]
    labels: NDArray[np.integer]
    predicted: NDArray[np.integer]


def stored_answers(folder: Path, index: Index, keys: Iterable[str]) -> Iterator[Answers]:
    offsets = np.array(index["recordings"]["offsets"])
    for key in keys:
        if record := read_run(folder, key, ("test", "labels", "predicted")):
            rows = recording_of(offsets, starts_in(offsets, record["test"]))
            yield Answers(rows, record["labels"], record["predicted"])


def shift_table(shifts: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(shifts, columns=["kind", *Shift._fields])


def error_table(answers: Iterable[Answers], names: Sequence[str], classes: Sequence[str]) -> pd.DataFrame:
    """The recordings with a wrong answer, the worst first, each with its commonest mistake."""
    shape, mistakes = (len(names), len(classes), len(classes)), Counter[int]()
    given, wrong = np.zeros((2, len(names)), np.int64)
    for found in answers:
        is_wrong = found.labels != found.predicted
        given += np.bincount(found.recordings, minlength=len(names))
        wrong += np.bincount(found.recordings[is_wrong], minlength=len(names))
        codes, counts = np.unique(np.ravel_multi_index(found, shape)[is_wrong], return_counts=True)
        mistakes.update(dict(zip(codes.tolist(), counts.tolist(), strict=True)))
    commonest: dict[int, tuple[str, str]] = {}
    for code in sorted(mistakes, key=lambda code: (-mistakes[code], code)):
        row, label, predicted = map(int, np.unravel_index(code, shape))
        commonest.setdefault(row, (classes[label], classes[predicted]))
    rows = sorted(commonest, key=lambda row: (-wrong[row] / given[row], -wrong[row], row))
    return pd.DataFrame(
        [(names[row], *commonest[row], wrong[row] / given[row], given[row]) for row in rows],
        columns=["recording", "label", "taken_for", "wrong", "answers"],
    )


def headline(shifts: pd.DataFrame) -> str:
    """What the first row of the ranking says."""
    kind, name, *_, ratio, mirrored, comparison = shifts.iloc[0]
    if mirrored:
        return (
            f"The {kind} {name} looks mirrored ({comparison}). Either the scene was the other way round, "
            "or the sign is turned: check how the radar is mounted."
        )
    if ratio <= 1:
        return f"No {kind} has a ratio over 1. The highest is that of {name} ({comparison})."
    return f"The {kind} {name} moves furthest for what it tells of the classes ({comparison})."


def shown_shifts(shifts: pd.DataFrame) -> list[pd.DataFrame]:
    """As text: the first of the channels, and the first of the features."""
    tables = []
    for kind, rows in shifts.groupby("kind", sort=False):
        rows = rows.head(SHOWN)
        cells = rows[["shift", "separation", "ratio"]].map(number).assign(where=rows["comparison"])
        names = rows["name"] + rows["mirrored"].map({True: " (mirrored)", False: ""})
        tables.append(cells.set_axis(pd.Index(names, name=kind)))
    return tables


def shown_errors(errors: pd.DataFrame) -> pd.DataFrame:
    rows = errors.head(SHOWN).set_index("recording").rename(columns={"taken_for": "taken for"})
    return rows.assign(wrong=rows["wrong"].map("{:.0%}".format), answers=rows["answers"].map("{:,}".format))
