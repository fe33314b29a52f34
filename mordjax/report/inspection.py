"""Plots of a dataset: its points, its range profiles, and how each feature moves between domains."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from mordjax.files import replacing
from mordjax.recording import PLANE, POSITION
from mordjax.report.drawing import colours

POINTS_PER_PANEL = 4000
PANELS_PER_ROW = 5
PROFILES_PER_ROW = 3

Points = Mapping[str, NDArray[np.float32]]
"""Some points of one recording, by channel."""


class Profiles(NamedTuple):
    """The mean profile of each recording of one class in one domain, in dB, and of their empty scenes."""

    things: list[NDArray[np.float32]]
    empty: list[NDArray[np.float32]]


# Labels are the user's text: a $ in one must not start a formula.
_STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


def plot_clouds(clouds: Mapping[str, Mapping[str, Sequence[Points]]], title: str, path: Path) -> None:
    """Each class from above and, with a z, from the side. `clouds[label][domain]` are its points."""
    domains = list(dict.fromkeys(domain for by_domain in clouds.values() for domain in by_domain))
    has_z = all(
        "z" in points for by_domain in clouds.values() for own in by_domain.values() for points in own
    )
    names, views = (POSITION, {"above": 0, "the side": 2}) if has_z else (PLANE, {"above": 0})
    shades = colours(len(domains))
    rng = np.random.default_rng(0)
    columns = min(len(clouds), PANELS_PER_ROW)
    rows = math.ceil(len(clouds) / columns)
    with mpl.rc_context(_STYLE):
        figure = Figure(figsize=(max(3 * columns, 7), 2.7 * len(views) * rows + 0.8), layout="constrained")
        grid = figure.subplots(len(views) * rows, columns, squeeze=False)
        panels = {view: grid[k :: len(views)].ravel() for k, view in enumerate(views)}
        everything = []
        for index, (label, by_domain) in enumerate(clouds.items()):
            count = POINTS_PER_PANEL // len(domains)
            samples = [_sample(by_domain.get(domain, ()), names, count, rng) for domain in domains]
            # Shuffled, so that no domain is painted over the others.
            order = rng.permutation(sum(map(len, samples)))
            points = np.concatenate(samples)[order]
            colour = np.repeat(shades, [len(sample) for sample in samples], axis=0)[order]
            for view, axis in views.items():
                panels[view][index].scatter(
                    points[:, 1], points[:, axis], c=colour, s=5, alpha=0.5, linewidths=0
                )
                panels[view][index].set(xlabel="y (m)", ylabel=f"{names[axis]} (m), from {view}")
            panels["above"][index].set_title(label[:25])
            everything.append(points)
        x, y, *z = map(_limits, np.concatenate(everything).T)
        for view, limits in zip(views, [x[::-1], *z], strict=True):
            for index, axes in enumerate(panels[view]):
                axes.set(xlim=y, ylim=limits, visible=index < len(clouds))
        _finish(figure, domains, title, path)


def plot_features(
    names: Sequence[str], features: Mapping[str, NDArray[np.float32]], title: str, path: Path
) -> None:
    """A histogram of each feature in each domain. `features[domain]` has shape (frames, len(names))."""
    columns = min(len(names), PANELS_PER_ROW)
    rows = math.ceil(len(names) / columns)
    with mpl.rc_context(_STYLE):
        figure = Figure(figsize=(max(3 * columns, 7), 2.1 * rows + 0.8), layout="constrained")
        for index, name in enumerate(names):
            axes = figure.add_subplot(rows, columns, index + 1, title=name[:30], yticks=[])
            values = [frames[:, index].astype(np.float64) for frames in features.values()]
            edges = _bin_edges(np.concatenate(values))
            for column, colour in zip(values, colours(len(values)), strict=True):
                axes.stairs(np.histogram(column, edges)[0] / max(len(column), 1), edges, color=colour, lw=1.3)
        figure.supylabel("share of the domain's frames")
        _finish(figure, list(features), title, path)


def plot_profiles(
    profiles: Mapping[str, Mapping[str, Profiles]], ranges: NDArray[np.float32] | None, title: str, path: Path
) -> None:
    """Each class's median profile in each domain, with a band for its recordings, against the empty scene."""
    domains = list(dict.fromkeys(domain for by_domain in profiles.values() for domain in by_domain))
    columns = min(len(profiles), PROFILES_PER_ROW)
    rows = math.ceil(len(profiles) / columns)
    with mpl.rc_context(_STYLE):
        figure = Figure(figsize=(max(4.5 * columns, 7), 2.7 * rows + 1), layout="constrained")
        first, legend = None, "line: the median recording; band: 80% of them"
        for index, (label, by_domain) in enumerate(profiles.items()):
            axes = figure.add_subplot(rows, columns, index + 1, title=label[:25], sharey=first)
            axes.set(xlabel="range bin" if ranges is None else "range (m)", ylabel="level (dB)")
            first = first or axes
            for domain, colour in zip(domains, colours(len(domains)), strict=True):
                things, empty = by_domain.get(domain, ((), ()))
                if not things:
                    continue
                low, median, high = np.percentile(things, [10, 50, 90], axis=0)
                x = np.arange(len(median)) if ranges is None else ranges
                axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
                axes.plot(x, median, color=colour, lw=1.3)
                if empty:
                    axes.plot(x, np.median(empty, axis=0), color=colour, lw=0.9, ls=":")
        if any(own.empty for by_domain in profiles.values() for own in by_domain.values()):
            legend += "; dotted: the empty scene"
        _finish(figure, domains, f"{title}\n{legend}", path)


def _sample(
    recordings: Sequence[Points], axes: Sequence[str], count: int, rng: np.random.Generator
) -> NDArray[np.float32]:
    """About `count` positions, shared evenly between the recordings."""
    parts = [np.empty((0, len(axes)), np.float32)]
    recordings = recordings[:: 1 + len(recordings) // count]
    for points in recordings:
        size = len(points["x"])
        rows = rng.choice(size, min(size, math.ceil(count / len(recordings))), replace=False)
        parts.append(np.column_stack([points[axis][rows] for axis in axes]))
    return np.concatenate(parts)


def _limits(values: NDArray[Any]) -> tuple[float, float]:
    """A span that a few stray values do not stretch."""
    low, high = np.percentile(values, [0.5, 99.5])
    margin = 0.05 * (high - low) or 0.1 * abs(high) or 0.1
    return float(low - margin), float(high + margin)


def _bin_edges(values: NDArray[np.float64]) -> NDArray[np.float64]:
    low, high = _limits(values)
    if values.min() < values.max():
        low, high = max(low, values.min()), min(high, values.max())
    if (values == np.rint(values)).all():
        # Whole numbers in bins of another width would look like a comb.
        width = math.ceil((high - low) / 40)
        return np.arange(math.floor(low), high + width + 1, width, dtype=np.float64) - 0.5
    return np.linspace(low, high, 41, dtype=np.float64)


def _finish(figure: Figure, domains: Sequence[str], title: str, path: Path) -> None:
    figure.suptitle(title)
    patches = [Patch(color=colour) for colour in colours(len(domains))]
    labels = [domain[:60] for domain in domains]
    per_row = max(1, int(figure.get_figwidth() * 12) // (max(map(len, labels)) + 8))
    figure.legend(patches, labels, loc="outside lower center", ncols=per_row, frameon=False)
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=100)
