"""Two narrow tables of a study across domains, each under a sentence that says what it shows."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from mordjax.report import legend
from mordjax.report.layout import FAILED
from mordjax.report.results import Results
from mordjax.report.tables import as_text, counted, number, printable

WIDTH = 80
MARGIN = 0.05
"""Scores that are closer than this are called level."""


class Published(NamedTuple):
    """A paper's mean score for each method, and where it prints them."""

    source: str
    means: Mapping[str, float]


def protocol_table(strict: Results, paper: Results, published: Published) -> str:
    """The published methods under both protocols, beside their published means."""
    honest, inflated = strict.overall(), paper.overall()
    names = [name for name in published.means if name in honest.index or name in inflated.index]
    table = pd.DataFrame(
        {
            "strict protocol": _cells(strict, honest, names),
            "paper protocol": _cells(paper, inflated, names),
            "published*": [number(published.means[name]) for name in names],
        },
        pd.Index(names, name="method"),
    )
    unlabelled, labelled = _by_labels(honest, names)
    sentence = _without_labels(strict, unlabelled, "the paper's methods")
    if len(labelled):
        best = labelled["mean"].idxmax()
        sentence += f"; with labels, {best} scores {labelled['mean'].max():.2f}"
        if best in inflated.index:
            sentence += f", or {inflated['mean'][best]:.2f} under the paper protocol"
    notes = [
        f"* Means of {published.source}, from the paper's own data.",
        "The paper protocol splits and labels windows at random, so test windows share frames with training "
        "windows. It is for comparison only.",
    ]
    return _laid_out(strict, sentence, table, notes)


def label_table(results: Results, methods: Sequence[str]) -> str:
    """Some methods with no labels from the target and with few, each against `trees` with the same labels."""
    means, columns = results.overall(), list(results.columns)
    unlabelled, labelled = _by_labels(means, methods)
    names, shown = [*unlabelled.index, *labelled.index], pd.concat([unlabelled, labelled])
    references = results.references().iloc[-1]
    seconds = shown["labelled_seconds"] * references["chance"]

    def lead(name: str) -> str:
        baseline = "trees" + "".join(name.partition("@")[1:])
        if baseline == name or baseline not in columns:
            return ""
        found = results.grid.difference(columns.index(name), columns.index(baseline))
        return f"{found.mean[-1]:+z.2f} ({found.low[-1]:+z.2f} to {found.high[-1]:+z.2f})"

    table = pd.DataFrame(
        {
            "labels": [f"{value:.3g} s" if value else "none" for value in seconds],
            "micro-F1": _cells(results, means, names),
            "95% interval": shown["low"].map(number) + "–" + shown["high"].map(number),
            "same domain": shown["source_f1"].map(number),
            "minus trees": [*map(lead, names)],
        },
        pd.Index(names, name="method"),
    )
    sentence = _without_labels(results, unlabelled, "these methods")
    if len(labelled):
        scores = " and ".join(f"{name} to {score:.2f}" for name, score in labelled["mean"].items())
        sentence += f"; {seconds.iloc[-1]:.3g} labelled seconds of each class bring {scores}"
        if pd.notna(unmoved := unlabelled["source_f1"].max()):
            is_fixed = labelled["mean"].max() > unmoved - MARGIN
            verdict = "which makes up for the move" if is_fixed else "which leaves a gap"
            sentence += f", {verdict} ({unmoved:.2f} in the same domain)"
    vary = results.index["settings"]["vary"]
    notes = [
        f"Labels: seconds of each class at the new {vary}. Same domain: the score where it was trained. "
        "Minus trees: the gain over trees with the same labels.",
        *legend.interval_legend(results.grid),
    ]
    if results.index["settings"]["seeds"] == 1:
        notes.append("One seed is a first look. Add --seeds 5 for a table to publish.")
    if results.index["ceilings"]:
        notes.append(f"Fully labelled, {references['fully_labelled']:.2f}: {results.index['ceiling']}.")
    return _laid_out(results, sentence, table, notes + results.notes())


def _by_labels(means: pd.DataFrame, names: Iterable[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Of those that ran, the methods with no labels from the target, and those with some."""
    ran = means.loc[[name for name in names if name in means.index]]
    return ran[ran["labelled_seconds"] == 0], ran[ran["labelled_seconds"] > 0]


def _without_labels(results: Results, means: pd.DataFrame, subject: str) -> str:
    index, references = results.index, results.references().iloc[-1]
    opening = "On simulated data, with" if index["simulated"] else "With"
    opening += f" no labels from the new {index['settings']['vary']}"
    if not len(means):
        return f"{opening}, none of {subject} was run"
    # Where the classes are uneven, always naming the commonest does better than chance.
    is_uneven = references["majority"] > references["chance"] + MARGIN
    guess, name = (
        (references["majority"], "a constant answer") if is_uneven else (references["chance"], "chance")
    )
    best = means.loc[means["mean"].idxmax()]
    if not ((means["low"] > guess) & (means["mean"] > guess + MARGIN)).any():
        return (
            f"{opening}, none of {subject} is clearly above {name} "
            f"({best['mean']:.2f} at best, against {guess:.2f})"
        )
    return f"{opening}, the best of {subject} is {best.name}, at {best['mean']:.2f} ({name}: {guess:.2f})"


def _cells(results: Results, means: pd.DataFrame, names: Iterable[str]) -> list[str]:
    failed = set(results.runs["method"][results.runs["status"] != "ok"])
    return [number(means["mean"].get(name)) + (FAILED if name in failed else "") for name in names]


def _laid_out(results: Results, sentence: str, table: pd.DataFrame, notes: list[str]) -> str:
    def wrapped(*lines: str) -> str:
        return "\n".join(textwrap.fill(printable(line), WIDTH, break_on_hyphens=False) for line in lines)

    if any(FAILED in cell for cell in table.to_numpy().ravel()):
        notes = [f"{FAILED} Includes runs that gave one answer to everything, or diverged.", *notes]
    pairs, seeds = len(results.grid.averaged), results.index["settings"]["seeds"]
    title = f"{results.title}, {counted(pairs, 'pair')}, {counted(seeds, 'seed')}"
    body = as_text("", table).strip()
    return "\n\n".join([wrapped(f"{sentence}."), f"{wrapped(title)}\n{body}", wrapped(*notes)])
