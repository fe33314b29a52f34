"""Everything that a study writes for people to read."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
from jinja2 import Template

from mordjax.errors import MordjaxError
from mordjax.files import write_or_keep_beside
from mordjax.report import diagnosis, tables
from mordjax.report.classes import class_files
from mordjax.report.folder import archive_path
from mordjax.report.intervals import Estimate
from mordjax.report.legend import FOLDS_TITLE
from mordjax.report.results import Results
from mordjax.report.units import examples_noun, recordings_noun

FORMATS = ("svg", "pdf", "png")
NAMES = ("bars", "heatmap", "confusion", "learning", "features", "sweep-*")
CELL_CHARACTERS, LINE_CHARACTERS = 8, 80
"""What a column of the first table takes at least, and what a laptop's page has beside the pair's name."""
MAX_BASELINES, MAX_FAILED = 10, 200
MAX_CLASS_TABLES, MAX_CONFUSION_CLASSES = 12, 30


def write_report(results: Results, folder: Path | str, figures: str = "svg") -> Path:
    """Write the tables, the figures and the page, and return the page's path."""
    from mordjax.report.figures import draw_figures  # Matplotlib takes half a second to import.

    if figures not in FORMATS:
        raise MordjaxError(f"Figures cannot be {figures!r}. Choose from {', '.join(FORMATS)}.")
    folder, table = Path(folder), results.table()
    _write_csvs(results, folder)
    _write_tables(results, table, folder)

    # An earlier study's figures would pass for this one's: draw each of their formats again.
    earlier = [
        path for pattern in NAMES for form in FORMATS for path in folder.glob(f"figures/{pattern}.{form}")
    ]
    drawn = list(draw_figures(results, {"svg", figures, *(path.suffix[1:] for path in earlier)}))
    for path in earlier:
        with suppress(PermissionError):  # A PDF viewer has it open.
            path.unlink(missing_ok=True)
    for figure in drawn:
        for form, content in figure.files.items():
            write_or_keep_beside(folder / "figures" / f"{figure.name}.{form}", content)
    failed = results.runs[results.runs["status"] != "ok"]
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = Template(template, autoescape=True, trim_blocks=True).render(
        results=results,
        examples=examples_noun(results.index),
        recordings=recordings_noun(results.index),
        **_first_tables(results, table),
        **_diagnosis(results),
        classes=_classes(results),
        differences=_differences(results),
        figures=[(figure, "<svg" + figure.files["svg"].decode().partition("<svg")[2]) for figure in drawn],
        failures=len(failed),
        failed=_failed(failed.head(MAX_FAILED), list(results.pairs) if results.varies else ["method"]),
        settings={name: json.dumps(v, ensure_ascii=False) for name, v in results.index["settings"].items()},
    )
    write_or_keep_beside(folder / "report.html", page)
    return folder / "report.html"


def _write_csvs(results: Results, folder: Path) -> None:
    rows = tables.as_csv(results.runs)
    write_or_keep_beside(folder / "results.csv", rows)
    if folder == results.folder:
        write_or_keep_beside(archive_path(folder, results.index).with_suffix(".csv"), rows)
    references = results.references().loc[:, "chance":]  # type: ignore[misc]
    marks = {"protocol": results.index["settings"]["protocol"], "simulated": results.index["simulated"]}
    statistics = {"summary": results.summary().join(references), "differences": results.differences()}
    for name, frame in (statistics | _class_files(results)).items():
        write_or_keep_beside(folder / f"{name}.csv", tables.as_csv(frame.assign(**marks)))


def _class_files(results: Results) -> dict[str, pd.DataFrame]:
    """For each method: each pair if a factor is varied, and then all pairs together."""
    confusions = []
    for name, runs in results.columns.items():
        by_pair = defaultdict(list)
        for run in runs:
            by_pair[run["pair"]].append(run)
        if results.varies:
            confusions += [results.pooled(by_pair[pair]) for pair in results.pairs.index]
        confusions.append(results.confusion(name).to_numpy())
    places = results.summary().loc[:, :"method"].reset_index(drop=True)  # type: ignore[misc]
    if results.varies:
        places.loc[places["target"] == "", "source"] = "all"
    return class_files(places, confusions, results.index["classes"])


def _write_tables(results: Results, table: pd.DataFrame, folder: Path) -> None:
    legend, notes = results.legend(), results.notes()
    footers = len(table) - len(results.pairs) if results.varies else 0
    markdown = [tables.as_markdown(results.title, table, legend + notes)]
    latex = [tables.as_latex(results.title, table, legend + notes[:1], footers)]
    if results.has_fold_table:
        title, folds = f"{results.title}. {FOLDS_TITLE}", results.fold_table()
        markdown.append(tables.as_markdown(title, folds, []))
        latex.append(tables.as_latex(title, folds, []))
    write_or_keep_beside(folder / "table.md", "\n".join(markdown))
    write_or_keep_beside(folder / "table.tex", "\n".join(latex))


def _first_tables(results: Results, table: pd.DataFrame) -> dict[str, str]:
    """Across pairs, the references get a table of their own, or eight methods would not fit the page."""
    if not results.varies:
        first, shown = table, {"folds": results.fold_table()} if results.has_fold_table else {}
    else:
        methods = len(results.columns)
        first = table.iloc[:, :methods]
        shown = {
            "references": table.iloc[: len(results.rows), methods:],
            "intervals": _intervals(results, results.estimates, ""),
        }
    return {"table": _fitted(first)} | {name: tables.as_html(part) for name, part in shown.items()}


def _fitted(table: pd.DataFrame) -> str:
    """On a narrow page a deviation goes under its mean. Many columns continue in a table beneath."""
    widths = [max(CELL_CHARACTERS, *map(len, name.split(" "))) for name in table.columns]
    blocks = table.T.groupby((np.cumsum(widths) - 1) // LINE_CHARACTERS)
    html = "".join(tables.as_html(block.T) for _, block in blocks)
    return re.sub(r"(?<=\d)(?=[±–]\d)", "<wbr>", html)


def _diagnosis(results: Results) -> dict[str, object]:
    shifts, errors = results.shifts(), results.errors()
    return {
        "shift_headline": diagnosis.headline(shifts) if len(shifts) else "",
        "shift_legend": " ".join(diagnosis.LEGEND),
        "shifts": [tables.as_html(table) for table in diagnosis.shown_shifts(shifts)],
        "errors": tables.as_html(diagnosis.shown_errors(errors)) if len(errors) else "",
    }


def _classes(results: Results) -> dict[str, tuple[str, str]]:
    """For each method, its scores by class, and its confusion matrix if a page has room for it."""

    def count(value: float) -> str:
        return f"{value:,.1f}".removesuffix(".0")

    scores, shown = results.per_class(), {}
    cells = scores.map(tables.number, form=".3f").assign(support=scores["support"].map(count))
    names = sorted(results.columns, key=lambda name: name in results.index["methods"])
    for name in names[:MAX_CLASS_TABLES]:
        own = pd.DataFrame(cells.xs(name)).rename(columns={"f1": "F1"}).rename_axis("class")
        confusion = ""
        if len(own) <= MAX_CONFUSION_CLASSES:
            confusion = tables.as_html(results.confusion(name).map(count).rename_axis("true ↓ predicted →"))
        shown[name + results.marks[name]] = tables.as_html(own), confusion
    return shown


def _intervals(results: Results, estimates: dict[str, Estimate], sign: str) -> pd.DataFrame:
    """The mean over pairs first, then each pair; or a row for each method, if nothing is varied."""
    form = sign + (".2f" if results.varies else ".3f")

    def cell(mean: float, low: float, high: float) -> str:
        return "" if np.isnan(mean) else f"{mean:{form}} ({low:{form}},\N{NO-BREAK SPACE}{high:{form}})"

    cells = {name: list(map(cell, e.mean, e.low, e.high)) for name, e in estimates.items()}
    if not results.varies:
        names = pd.Index([name + results.marks[name] for name in cells], name="method")
        return pd.DataFrame({"difference in accuracy": [column[-1] for column in cells.values()]}, names)
    table = pd.DataFrame(cells, pd.MultiIndex.from_frame(results.rows))
    return table.iloc[np.roll(np.arange(len(table)), 1)]


def _differences(results: Results) -> dict[str, str]:
    """For each baseline, the table of every later column minus it."""
    names = list(results.columns)
    return {
        baseline: tables.as_html(
            _intervals(
                results, {names[j]: results.grid.difference(j, i) for j in range(i + 1, len(names))}, "+"
            )
        )
        for i, baseline in enumerate(names[:-1][:MAX_BASELINES])
    }


def _failed(runs: pd.DataFrame, labels: list[str]) -> str:
    shown = runs.loc[:, "method":"status"].dropna(axis=1, how="all")  # type: ignore[misc]
    shown = shown.drop(columns=labels, errors="ignore")
    if "fold_name" in runs:
        shown["fold"] = runs["fold_name"]
    cells = shown.map(lambda value: tables.number(value, ".3g") if isinstance(value, float) else value)
    return tables.as_html(cells.set_axis(pd.MultiIndex.from_frame(runs[labels]))) if len(runs) else ""
