"""What a study's table shows, what its intervals are over, and what they leave out, in words."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from mordjax.report.folder import Index, run_keys
from mordjax.report.grid import Grid
from mordjax.report.layout import ADAPTED, FAILED, LABELLED
from mordjax.report.units import examples_noun, has_clips, plural, recordings_noun

FOLDS_TITLE = "Accuracy in each fold"


def title(index: Index) -> str:
    settings = index["settings"]
    if settings["vary"]:
        subject = f"micro-F1 across {settings['vary']}"
    elif index["folds"] == 1:
        subject = "accuracy on the test part"
    else:
        group = f" by {index['group']}" if index.get("group") else ""
        subject = f"accuracy in {index['folds']:,}-fold cross-validation{group}"
    simulated = " (simulated data)" if index["simulated"] else ""
    paper = ", paper protocol" if settings["protocol"] == "paper" else ""
    return f"{index['data']}{simulated}: {subject}{paper}"


def seed_legend(index: Index) -> str:
    seeds = index["settings"]["seeds"]
    return f"Mean ± standard deviation over {seeds} seeds." if seeds > 1 else "One seed."


def pair_legend(grid: Grid) -> list[str]:
    """For the table of a study that varies a factor."""
    index = grid.index
    lines = [] if index["selects"] else ["Same domain: each run on its source's test part."]
    if len(grid.averaged) < len(index["pairs"]):
        lines.append("The mean leaves out pairs whose source includes their target.")
    if index["ceilings"]:
        lines.append(f"Fully labelled: {index['ceiling']}.")
    return lines


def method_legend(index: Index, references: pd.Series, marks: Iterable[str]) -> list[str]:
    """For the table of a study that varies none. `references` is what its scores are read against."""
    lines, used = [], "".join(marks)
    if index["folds"] > 1:
        lines.append(
            "A seed's accuracy is the mean of its folds, each with equal weight. Macro-F1 and balanced "
            f"accuracy are over the {examples_noun(index)} of all folds together."
        )
    if count := references["recordings"]:
        tested = f"{count:,.0f} {recordings_noun(index)}"
        if references["people"] > 1:
            tested += f" of {references['people']:,.0f} people"
        lines.append(
            f"Tested on {tested}. Chance is {references['chance']:.3f}, and the commonest class has "
            f"{references['majority']:.3f} of the test {examples_noun(index)}."
        )
    if ADAPTED in used:
        lines.append(f"{ADAPTED} Adapts: it saw the held-out part in training, without its labels.")
    if LABELLED in used:
        lines.append(f"{LABELLED} Trained with some labels from the held-out part, and scored on the rest.")
    return lines


def recording_legend(index: Index) -> str:
    if has_clips(index):
        return "Each clip is one example, so accuracy is per clip."
    line = "Accuracy per recording takes the class with the highest mean probability over its windows."
    if None in index["recordings"]["labels"]:
        line += " Where a recording's label changes, each unbroken run of one label counts as one."
    return line


def selection_legend(index: Index) -> list[str]:
    varies = index["settings"]["vary"]
    part, place = ("its source's", "pair") if varies else ("its", "fold")
    return [
        f"Source validation: each run on a part cut from {part} training part.",
        f"Selected: the setting with the best source validation score in each {place} and seed.",
    ]


def failure_legend(index: Index, measures: Mapping[str, Mapping[str, Any]]) -> list[str]:
    keys = run_keys(index)
    statuses, lines = Counter(sorted(measures[key]["status"] for key in keys)), []
    if missing := statuses.pop("missing", 0):
        lines.append(f"{FAILED} {missing:,} of {len(keys):,} runs are missing: run the study again.")
    if failed := [f"{count:,} {status}" for status, count in statuses.items() if status != "ok"]:
        lines.append(f"{FAILED} Runs that failed stay in the means: {', '.join(failed)}.")
    return lines


def interval_legend(grid: Grid) -> list[str]:
    settings = grid.index["settings"]
    seeds = "seeds and " if settings["seeds"] > 1 else ""
    whole = grid.by_recording or has_clips(grid.index)
    recordings = f"test {recordings_noun(grid.index)}" if whole else "blocks of the test recordings"
    # A pair with one tested group has no spread over groups, and then the mean has none from it.
    counts = [grid.group_counts[row] for row in grid.averaged if len(grid.recordings[row])]
    fewest = min(counts, default=0)
    groups = grid.groups.noun if grid.groups and fewest > 1 else ""
    within = f"{seeds}the {groups} that were held out" if groups else f"{seeds}{recordings}"

    if len(grid.targets) > 1:
        targets = f"the {len(grid.targets):,} {plural(settings['vary'])} that were held out"
        lines = [f"The 95% interval is over {within}, and for the mean also over {targets}."]
    elif groups:
        tested = f"the {grid.group_counts[-1]:,} {groups} that were held out"
        chosen = f", at these values of {settings['vary']}" if settings["vary"] else ""
        lines = [f"The 95% interval is over {seeds}{tested}{chosen}."]
    else:
        lines = [f"The 95% interval is over {within}. It does not cover other people or places."]

    if len(grid.targets) == 1:
        lines.append(f"The only target is {settings['vary']} {grid.targets[0]}; others may differ.")
    if grid.groups and fewest == 1:
        pairs = "Each pair" if max(counts) == 1 else "At least one pair"
        pairs = pairs if settings["vary"] else "Each method"
        lines.append(f"{pairs} was tested on only one of the {grid.groups.noun}; others may differ.")
    for count, noun in ((len(grid.targets), plural(settings["vary"] or "")), (fewest, groups)):
        if count == 2:
            lines.append(f"Two {noun} say little about others, so an interval over them is wide.")
    return lines
