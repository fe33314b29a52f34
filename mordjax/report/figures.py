"""A study's figures. Each function draws one and returns its caption, or None if it has no data."""

import io
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.ticker import MaxNLocator
from rich.cells import cell_len

from mordjax.data.dataset import natural_order
from mordjax.report.drawing import GREY, LETTER, LINE, MARGIN, STYLE, WIDTH, Canvas, colours, shorten
from mordjax.report.folder import read_run
from mordjax.report.results import Results
from mordjax.report.units import examples_noun

MAX_BARS, MAX_PANELS, MAX_LABELS = 1_000, 12, 700


class Drawn(NamedTuple):
    name: str
    heading: str
    caption: str
    files: dict[str, bytes]


def draw_figures(results: Results, formats: set[str]) -> Iterator[Drawn]:
    swept = [name for name, values in results.index["settings"]["sweep"].items() if values[1:]]
    score = "Micro-F1" if results.varies else "Accuracy"
    painters: dict[str, tuple[str, Callable[[Canvas, Results], str | None]]] = {
        **{f"sweep-{name}": (f"{score} against {name}", partial(sweep, name=name)) for name in swept},
        "bars": ("Micro-F1 in each pair", bars) if results.varies else ("Accuracy", method_bars),
        "heatmap": ("Source (down) by target (across)", heatmap),
        "confusion": ("True class (down) by predicted class (across)", confusion),
        "learning": ("Learning curves", learning),
        "features": ("Features before and after adaptation", features),
    }
    marks = ["simulated data"] if results.index["simulated"] else []
    if results.index["settings"]["protocol"] == "paper":
        marks.append("paper protocol, inflated")
    for name, (heading, paint) in painters.items() if results.records else ():
        with mpl.rc_context(STYLE):
            canvas = Canvas(heading + "".join(f" ({mark})" for mark in marks))
            caption = paint(canvas, results)
            files = {form: _render(canvas, form) for form in formats} if caption else {}
        if caption:
            yield Drawn(name, heading, caption, files)


def _render(canvas: Canvas, form: str) -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings():
        if form == "svg":  # The viewer supplies the glyphs.
            warnings.filterwarnings("ignore", "Glyph")
        bare = dict.fromkeys(("Creator", "Date", "Format", "Type")) if form == "svg" else None
        canvas.finish().savefig(
            content, format=form, dpi=150, metadata=bare, facecolor="white", bbox_inches=None
        )
    return content.getvalue()


def _place(pair: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in pair["within"].items())


def _cut(shown: int, total: int, what: str) -> str:
    return f" Only the first {shown} of {total} {what} are drawn." if shown < total else ""


def _fitting(results: Results, labels: int) -> list[str]:
    """As many columns as can be drawn quickly at this many labels each; a sweep's selections come first."""
    names = sorted(results.columns, key=lambda name: name in results.index["methods"])
    return names[: max(min(MAX_PANELS, MAX_LABELS // labels), 1)]


def bars(canvas: Canvas, results: Results) -> str:
    names, height = _fitting(results, 1), 1.5
    pairs = results.index["pairs"][: MAX_BARS // len(names)]
    shades, chance = colours(len(names)), results.references()["chance"].to_numpy()
    canvas.legend(dict(zip(names, shades, strict=True)))
    longest = max(len(pair[side]) for pair in pairs for side in ("source", "target"))
    slot = max(0.09 * len(names) + 0.2, LETTER * (min(longest, 18) + 4))
    most = int((WIDTH - MARGIN - 0.6) // slot)
    panels = []
    for place, members in groupby(range(len(pairs)), lambda i: _place(pairs[i])):
        rows = np.array(list(members))
        panels += [(place, part) for part in np.array_split(rows, -(-len(rows) // most))]
    count = max(len(rows) for _, rows in panels)
    across = min(len(panels), int((WIDTH - MARGIN) // (count * slot + 0.6)))
    slot = min(((WIDTH - MARGIN) / across - 0.6) / count, 2.5 * slot)
    bar = 0.8 * slot / len(names)
    corners = canvas.panels([place for place, _ in panels], count * slot + 0.6, height + 2.2 * LINE)
    boxes, whiskers, floors = [], [], []  # type: ignore[var-annotated]
    for (x, y), (_, rows) in zip(corners, panels, strict=True):
        base = y + height
        canvas.scale(
            x + 0.35, len(rows) * slot, {f"{v:.1f}": base - v * height for v in np.linspace(0, 1, 6)}
        )
        for left, row in zip(x + 0.35 + slot * np.arange(len(rows)), rows, strict=True):
            for line, side in enumerate((pairs[row]["source"], f"→ {pairs[row]['target']}")):
                canvas.text(
                    left + slot / 2, base + (line + 0.7) * LINE, shorten(side, int(slot / LETTER) - 1)
                )
            floors.append([(edge, base - chance[row] * height) for edge in (left, left + slot)])
            for i, name in enumerate(names):
                score, a = results.estimates[name], left + 0.1 * slot + i * bar
                top = base - np.nan_to_num(score.mean[row]) * height
                boxes.append([(a, base), (a, top), (a + bar, top), (a + bar, base)])
                whiskers.append([(a + bar / 2, base - end[row] * height) for end in (score.low, score.high)])
    canvas.axes.add_collection(mpl.collections.PolyCollection(boxes, facecolors=shades, linewidths=0))
    canvas.lines(whiskers)
    canvas.lines(floors, style=":")
    return (
        "Source → target. Whiskers are 95% intervals; the dotted line is chance."
        + _cut(len(pairs), len(results.pairs), "pairs")
        + _cut(len(names), len(results.columns), "columns")
    )


def method_bars(canvas: Canvas, results: Results) -> str:
    """A row for each method, in a study that varies nothing."""
    names, width, high = _fitting(results, 1), 5.5, 0.3
    labels = [shorten(name + results.marks[name], 40) for name in names]
    margin = LETTER * max(map(cell_len, labels)) + 0.2
    ((x, y),) = canvas.panels([""], margin + width + 0.2, high * len(names) + LINE)
    left, bottom = x + margin, y + high * len(names)
    for level in np.linspace(0, 1, 6):
        canvas.text(left + level * width, bottom + 0.7 * LINE, f"{level:.1f}", color=GREY)
        canvas.axes.plot([left + level * width] * 2, [y, bottom], color="#dddddd", lw=0.7, zorder=0)
    runs = results.runs.set_index("key").astype({"micro_f1": float})
    for i, (name, label, shade) in enumerate(zip(names, labels, colours(len(names)), strict=True)):
        score, middle = results.estimates[name], y + (i + 0.5) * high
        canvas.text(left - 0.08, middle, label, ha="right")
        canvas.axes.barh(
            middle, np.nan_to_num(score.mean[-1]) * width, 0.7 * high, left, color=shade, alpha=0.5
        )
        canvas.lines([(left + end[-1] * width, middle) for end in (score.low, score.high)], width=1.4)
        if results.has_fold_table:
            folds = runs.loc[[run["key"] for run in results.columns[name]]].groupby("fold")["micro_f1"].mean()
            below = np.full(len(folds), middle + 0.2 * high)
            canvas.axes.plot(left + folds * width, below, "o", ms=2.5, mew=0, color="black", alpha=0.5)
    chance = left + results.references()["chance"].item() * width
    canvas.lines([(chance, y), (chance, bottom)], style=":")
    return (
        "Whiskers are 95% intervals; the dotted line is chance."
        + (" Each dot is a fold." if results.has_fold_table else "")
        + _cut(len(names), len(results.columns), "methods")
    )


def heatmap(canvas: Canvas, results: Results) -> str | None:
    if not results.varies:
        return None
    pairs = results.pairs
    sources, targets = (sorted(set(pairs[side]), key=natural_order) for side in ("source", "target"))
    names = _fitting(results, len(sources) + len(targets))
    means = {
        name: pairs.assign(score=results.estimates[name].mean[:-1])
        .groupby(["source", "target"])["score"]
        .mean()
        .unstack()
        .reindex(index=sources, columns=targets)
        .to_numpy()
        for name in names
    }
    canvas.matrices(means, sources, targets)
    within = " and ".join(results.index["settings"]["within"])
    return f"Mean micro-F1 over seeds{within and ' and ' + within}, from white (0) to dark (1)." + _cut(
        len(names), len(results.columns), "columns"
    )


def confusion(canvas: Canvas, results: Results) -> str:
    classes = results.index["classes"]
    shown = min(len(classes), MAX_LABELS // 2)
    shares = {}
    for name in _fitting(results, 2 * shown):
        counts = results.confusion(name).to_numpy()
        totals = counts.sum(axis=1, keepdims=True)
        shares[name + results.marks[name]] = (counts / np.where(totals, totals, np.nan))[:shown, :shown]
    canvas.matrices(shares, classes[:shown], classes[:shown])
    return (
        f"The share of each true class's test {examples_noun(results.index)}, over all of a method's runs, "
        "from white (0) to dark (1)."
        + _cut(len(shares), len(results.columns), "columns")
        + _cut(shown, len(classes), "classes")
    )


def _chart(
    canvas: Canvas,
    curves: Mapping[str, Any],
    ticks: Mapping[str, float],
    label: str,
    top: float,
    bottom: float = 0,
) -> None:
    """Each curve is (x from 0 to 1, y) and perhaps (low, high)."""
    shades, width, height = colours(len(curves)), 6.0, 2.4
    canvas.legend(dict(zip(curves, shades, strict=True)))
    ((x, y),) = canvas.panels([""], width + 1, height + 2 * LINE)
    levels = np.array(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(bottom, top))

    def down(values: Any) -> Any:
        return y + height * (levels[-1] - np.asarray(values)) / np.ptp(levels)

    canvas.scale(x + 0.5, width + 0.2, {f"{level:g}": down(level) for level in levels})
    for text, at in ticks.items():
        canvas.text(x + 0.6 + at * width, y + height + 0.7 * LINE, text, color=GREY)
    canvas.text(x + 0.6 + width / 2, y + height + 1.9 * LINE, label)
    for (along, values, *band), shade in zip(curves.values(), shades, strict=True):
        along = x + 0.6 + np.asarray(along) * width
        canvas.axes.plot(along, down(values), color=shade, marker="o" if band else "", markersize=3.5)
        if band:
            canvas.axes.fill_between(along, *map(down, band), color=shade, alpha=0.15, lw=0)


def learning(canvas: Canvas, results: Results) -> str | None:
    methods, medians = results.index["methods"], {}
    for name in methods:
        keys = results.records.keys() & {run["key"] for run in results.columns[name]}
        stored = (results.records[key]["losses"] for key in keys)
        if losses := [curve for curve in stored if len(curve) and np.isfinite(curve).all()]:
            medians[name] = np.median(losses, axis=0)
    if not medians:
        return None
    longest = max(methods[name]["steps"] for name in medians)
    curves = {
        name: ((np.arange(len(curve)) + 0.5) / len(curve) * methods[name]["steps"] / longest, curve)
        for name, curve in medians.items()
    }
    values = np.concatenate([curve for _, curve in curves.values()]).astype(float)
    ticks = {f"{longest * share:,.0f}": share for share in np.linspace(0, 1, 6)}
    _chart(canvas, curves, ticks, "step", values.max(), min(values.min(), 0))
    return "The median training objective. It includes the adaptation loss, so levels do not compare."


def sweep(canvas: Canvas, results: Results, name: str) -> str:
    values = sorted(results.index["settings"]["sweep"][name])
    places = dict(zip(values, np.linspace(0, 1, len(values)), strict=True))
    points = defaultdict(list)
    for column in results.index["methods"]:
        run, score = results.columns[column][0], results.estimates[column]
        method = run["method"].partition("@")[0] if name == "label_percent" else run["method"]
        line = " ".join([method, *(f"{key}={value:g}" for key, value in run["sweep"].items() if key != name)])
        points[line].append((places[run["sweep"][name]], score.mean[-1], score.low[-1], score.high[-1]))
    curves = {line: np.array(sorted(rows)).T for line, rows in points.items()}
    _chart(canvas, curves, {f"{value:g}": at for value, at in places.items()}, name, 1)
    mean = "The mean over pairs" if results.varies else "The mean"
    return f"{mean} with its 95% interval. These are test scores: choose no setting by them."


def features(canvas: Canvas, results: Results) -> str | None:
    row, methods, classes = results.grid.averaged[0], results.index["methods"], results.index["classes"]
    views = {}
    for name in sorted(list(methods)[:MAX_PANELS], key=lambda name: methods[name]["adapts"]):
        first = next(run for run in results.columns[name] if run["pair"] == row)
        if (stored := read_run(results.folder, first["key"], ["view"])) and len(stored["view"]):
            views[name] = stored["view"]
    if not views:
        return None
    shades, side = colours(len(classes)), 2.2
    canvas.legend(dict(zip(classes, shades, strict=True)))
    corners = canvas.panels(list(views), side + 0.25, side + LINE)
    for (x, top), (name, view) in zip(corners, views.items(), strict=True):
        canvas.text(x, top, "adapted" if methods[name]["adapts"] else "not adapted", ha="left", color=GREY)
        y = top + 0.7 * LINE
        low, high = np.percentile(view[:, :2], [1, 99], axis=0)
        inside = ((view[:, :2] - low) / np.maximum(high - low, 1e-9) * 0.9 + 0.05).clip(0.02, 0.98)
        points = inside * side + (x, y)
        canvas.axes.add_patch(mpl.patches.Rectangle((x, y), side, side, fill=False, color="#cccccc"))
        for label, is_target in np.unique(view[:, 2:], axis=0).astype(int):
            chosen = points[(view[:, 2:] == (label, is_target)).all(axis=1)]
            marker = {"marker": "x"} if is_target else {"marker": "o", "alpha": 0.35, "mew": 0}
            canvas.axes.plot(*chosen.T, ls="", ms=4 if is_target else 5, color=shades[label], **marker)
    pair, examples = results.index["pairs"][row], examples_noun(results.index)
    if results.varies:
        shown = f"Held-out {examples} of the source (dots) and the target (crosses)"
        where = [f"{pair['source']} → {pair['target']}", _place(pair)]
    else:
        has_dots = any((view[:, 3] == 0).any() for view in views.values())
        shown = f"Test {examples}" + (f" (crosses) and validation {examples} (dots)" if has_dots else "")
        where = results.index["fold_names"][:1] if results.has_fold_table else []
    return (
        f"{shown} on the first two principal components of each network's embedding: "
        f"{', '.join(filter(None, (*where, 'seed 0')))}."
        + _cut(min(MAX_PANELS, len(methods)), len(methods), "columns")
    )
