"""The commands that look at recordings: `inspect` and `convert`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from mordjax.cli.options import Data, Window
from mordjax.cli.waiting import waiting

if TYPE_CHECKING:
    from mordjax.data import Dataset, Entry, Finding

MAX_DOMAINS = 40
MAX_PLOTTED = 40
CLASSES_PER_TABLE = 5
SHOWN = 4

Domains = Mapping[str, Sequence["Entry"]]


def inspect(
    data: Data,
    by: Annotated[
        list[str] | None,
        Option(metavar="FACTOR", help="The factors that make a domain; by default each one in turn."),
    ] = None,
    window: Window = 40,
    out: Annotated[Path, Option(help="The folder for the plots and the full audit.")] = Path("inspection"),
) -> None:
    """Count a dataset's frames and windows, audit it, and plot it."""
    from mordjax.data import audit, load_dataset, tally
    from mordjax.files import write_atomically

    with waiting("Reading the recordings"):
        dataset = load_dataset(data)
    views = [[dataset.factor(name) for name in by]] if by else [[name] for name in dataset.factors]
    title = dataset.name + (" (simulated data)" if dataset.simulated else "")
    total = tally(dataset.entries, window)
    echo(f"{title}: {total.recordings:,} recordings, {total.frames:,} frames, {total.windows:,} windows")
    echo(f"Channels: {', '.join(dataset.channels) or 'none that all recordings have'}")

    shown: dict[str, Domains] = {}
    for factors in views:
        domains = _domains(dataset, factors)
        if len(domains) <= MAX_DOMAINS or by:
            shown[", ".join(factors)] = domains
        else:
            echo(f"{factors[0]} has {len(domains):,} values; to see them, add --by {factors[0]}")
    shown = shown or {"": {"all": dataset.entries}}
    for view, domains in shown.items():
        echo("\n".join(_count_lines(view, domains, dataset, window)))

    findings = audit(dataset, window)
    echo("\n" + "\n".join(_audit_lines(findings, SHOWN)))
    write_atomically(out / "audit.txt", "\n".join([title, *_audit_lines(findings, None), ""]))
    if dataset.channels and total.frames:
        echo("Drawing the plots...", err=True)
        _plot(dataset, shown, title, out)
    echo(f"\nPlots and the full audit are in {out}")


def convert(
    source: Annotated[Path, Argument(metavar="IN", help="A raw capture or a table.")],
    out: Annotated[Path, Argument(metavar="OUT.csv", help="A new file.")],
    columns: Annotated[
        str | None, Option(help='The names of a table\'s columns, such as "frame x y z velocity".')
    ] = None,
    units: Annotated[str | None, Option(help='A table\'s units, such as "snr=0.1dB x=mm".')] = None,
) -> None:
    """Write a recording as a plain table, in metres, m/s and dB."""
    from mordjax.data import read_recording, write_table
    from mordjax.recording import FRAME_PERIOD

    recording = read_recording(source, columns=columns, units=units)
    write_table(recording, out)
    echo(
        f"{out}: {len(recording):,} frames, {recording.offsets[-1]:,} rows of {', '.join(recording.channels)}"
    )
    for note in recording.notes:
        echo(f"note: {note}")
    if recording.frame_period != FRAME_PERIOD:
        echo(f"note: a table holds no timing; in a manifest, give it frame_period {recording.frame_period:g}")


def _domains(dataset: "Dataset", factors: Sequence[str]) -> Domains:
    from mordjax.data.auditing import group_entries
    from mordjax.data.dataset import natural_order

    groups = group_entries(dataset.entries, lambda entry: tuple(entry.factors.get(f, "") for f in factors))
    ordered = sorted(groups, key=lambda values: [natural_order(value) for value in values])
    return {", ".join(value or "(none)" for value in values): groups[values] for values in ordered}


def _count_lines(view: str, domains: Domains, dataset: "Dataset", window: int) -> Iterator[str]:
    from mordjax.data.auditing import group_entries, tally

    labels: list[str | None] = [*dataset.classes]
    labels += [None] if any(entry.label is None for entry in dataset.entries) else []
    cells = {domain: group_entries(entries, lambda entry: entry.label) for domain, entries in domains.items()}
    yield f"\nFrames / windows of {window}, by {view + ' and ' if view else ''}class"
    for first in range(0, len(labels), CLASSES_PER_TABLE):
        part = labels[first : first + CLASSES_PER_TABLE]
        rows = [[view, *(label or "(unlabelled)" for label in part)]]
        for domain, by_label in cells.items():
            counts = [tally(by_label.get(label, ()), window) for label in part]
            rows.append([domain, *(f"{n.frames:,} / {n.windows:,}" if n.recordings else "-" for n in counts)])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            yield "  " + "   ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True))


def _audit_lines(findings: Sequence["Finding"], limit: int | None) -> Iterator[str]:
    """The audit as text, with at most `limit` names in a finding and as many problems of a kind."""
    problems = sum(finding.is_problem for finding in findings)
    yield f"Audit: {problems or 'no'} problem{'s' * (problems != 1)}"
    seen: dict[str, int] = {}
    for kind, is_problem, message, names in findings:
        seen[kind] = seen.get(kind, 0) + is_problem
        if limit is None or seen[kind] <= limit:
            count = f" ({len(names):,} recording{'s' * (len(names) > 1)})" if names else ""
            yield f"  {'problem' if is_problem else 'note'}: {message}{count}"
            yield from (f"      {name}" for name in names[:limit])
            yield from ["      ..."] if limit and names[limit:] else []
        elif seen[kind] == limit + 1:
            yield "  ... and more of this kind"


def _plot(dataset: "Dataset", views: Mapping[str, Domains], title: str, out: Path) -> None:
    from mordjax.features import Featurizer, featurize
    from mordjax.report.inspection import plot_clouds, plot_features

    featurizer = Featurizer.for_channels("paper", dataset.channels)
    names = featurizer.names[:MAX_PLOTTED]
    labels = [*dataset.classes, None]
    if max(len(featurizer.names), len(dataset.classes), *map(len, views.values())) > MAX_PLOTTED:
        echo(f"The plots show the first {MAX_PLOTTED} classes, domains and features.")
    stems: set[str] = set()
    for view, domains in views.items():
        filled = {d: kept for d, es in domains.items() if (kept := [e for e in es if len(e.recording)])}
        filled = dict(list(filled.items())[:MAX_PLOTTED])
        stem = re.sub(r"\W+", "-", view)[:50].strip("-") or "all"
        stem += f"-{len(stems)}" if stem in stems else ""
        stems.add(stem)
        heading = f"{title}, by {view}" if view else title
        features = {d: featurize(featurizer, [e.recording for e in es]) for d, es in filled.items()}
        plot_features(names, features, heading, out / f"features-{stem}.png")
        present = {entry.label for entries in filled.values() for entry in entries}
        if featurizer.has_points:
            clouds = {
                label or "unlabelled": {
                    d: [e.recording for e in es if e.label == label] for d, es in filled.items()
                }
                for label in [label for label in labels if label in present][:MAX_PLOTTED]
            }
            plot_clouds(clouds, heading, out / f"points-{stem}.png")
