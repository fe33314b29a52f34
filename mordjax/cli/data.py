"""The commands that look at recordings: `inspect` and `convert`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from mordjax.cli.diagnosis import diagnosis_blocks
from mordjax.cli.options import Columns, Data, FramePeriod, Topic, Units
from mordjax.cli.waiting import waiting
from mordjax.errors import MordjaxError

if TYPE_CHECKING:
    from mordjax.data import Dataset, Entry, Finding, Timeline
    from mordjax.report.inspection import Points, Profiles

MAX_DOMAINS = 40
MAX_PLOTTED = 40
CLASSES_PER_TABLE = 5
SHOWN = 4

Domains = Mapping[str, Sequence[int]]
"""A domain's name → its rows."""


def inspect(
    data: Data,
    by: Annotated[
        list[str] | None,
        Option(metavar="FACTOR", help="The factors that make a domain; it ranks what moves between domains."),
    ] = None,
    window: Annotated[
        str | None,
        Option(metavar="N|clip", help="Frames in a window, or clip; by default as training would choose."),
    ] = None,
    out: Annotated[Path, Option(help="The folder for the plots and the full audit.")] = Path("inspection"),
) -> None:
    """Count a dataset's frames and windows, audit it, and plot it."""
    from mordjax.data import (
        Timeline,
        audit,
        choose_window,
        load_dataset,
        parse_window,
        with_needed_empty_frames,
    )
    from mordjax.files import write_atomically

    asked = None if window is None else parse_window(window)
    with waiting("Reading the recordings"):
        dataset = with_needed_empty_frames(load_dataset(data))
    chosen, reason = (asked, "") if asked else choose_window(dataset)
    timeline = Timeline(dataset, chosen)
    views = [[dataset.factor(name) for name in by]] if by else [[name] for name in dataset.factors]
    title = dataset.name + (" (simulated data)" if dataset.simulated else "")
    examples = f"{len(timeline.starts):,} {'clips' if timeline.is_clips else 'windows'}"
    echo(f"{title}: {len(dataset):,} recordings, {len(timeline):,} frames, {examples}")
    if reason:
        echo(reason)
    echo("\n".join(_content_lines(dataset)))

    shown: dict[str, Domains] = {}
    for factors in views:
        domains = _domains(dataset, factors)
        if len(domains) <= MAX_DOMAINS or by:
            shown[", ".join(factors)] = domains
        else:
            echo(f"{factors[0]} has {len(domains):,} values; to see them, add --by {factors[0]}")
    shown = shown or {"": {"all": range(len(dataset))}}
    for view, domains in shown.items():
        echo("\n".join(_count_lines(view, domains, timeline)))

    if by:
        with waiting("Comparing the domains"):
            blocks = list(diagnosis_blocks(timeline, *next(iter(shown.items()))))
        echo("\n" + "\n\n".join(blocks))
    elif dataset.factors:
        echo("\nTo rank what moves between the values of a factor, add --by FACTOR.")

    findings = audit(dataset, chosen)
    echo("\n" + "\n".join(_audit_lines(findings, SHOWN)))
    write_atomically(out / "audit.txt", "\n".join([title, *_audit_lines(findings, None), ""]))
    if dataset.has_profiles or (
        dataset.channels and any(recording.offsets[-1] for recording in timeline.recordings)
    ):
        echo("Drawing the plots...", err=True)
        _plot(dataset, shown, title, out)
    echo(f"\nPlots and the full audit are in {out}")


def convert(
    source: Annotated[Path, Argument(metavar="IN", help="A raw capture, a table, a ROS bag or a replay.")],
    out: Annotated[Path, Argument(metavar="OUT.csv", help="A new file.")],
    columns: Columns = None,
    units: Units = None,
    topic: Topic = None,
    frame_period: FramePeriod = None,
    profile: Annotated[
        bool, Option("--profile", help="Write the range profile, and not the points.")
    ] = False,
) -> None:
    """Write a recording as a plain table, in metres, m/s and dB."""
    from mordjax.data import read_recording, write_table
    from mordjax.data.scenes import describe_bins
    from mordjax.recording.notes import of_kind
    from mordjax.recording.rates import is_known

    recording = read_recording(source, columns=columns, units=units, topic=topic, frame_period=frame_period)
    if not profile and (empty := of_kind(recording.notes, "no points")):
        fix = "To learn an empty scene, list the capture in a manifest"
        fix = "Add --profile to write its range profile" if recording.profile else fix
        raise MordjaxError(f"{source}: {empty[0]}. {fix}.")
    write_table(recording, out, profile=profile)
    if profile and recording.profile:
        frames = len(recording.with_empty_frames() if recording.file_log.profile else recording)
        echo(f"{out}: {frames:,} frames of {describe_bins(recording.profile.bins, recording.profile.ranges)}")
    else:
        names = ", ".join(recording.channels)
        echo(f"{out}: {len(recording):,} frames, {recording.offsets[-1]:,} rows of {names}")
        if recording.profile and recording.has_points:
            echo("note: it has a range profile too, which --profile writes")
    for note in recording.notes:
        echo(f"note: {note}")
    if is_known(recording.frame_period):
        echo(f"note: a table holds no timing; in a manifest, give it frame_period {recording.frame_period:g}")


def _content_lines(dataset: "Dataset") -> Iterator[str]:
    from mordjax.data.profile_tables import bin_channels
    from mordjax.data.scenes import describe_bins

    recordings = [entry.recording for entry in dataset.entries]
    channels = [name for name in dataset.channels if name not in bin_channels(recordings[0])]
    if channels or not dataset.has_profiles:
        yield f"Channels: {', '.join(channels) or 'none that all recordings have'}"
    if profiles := sum(recording.profile is not None for recording in recordings):
        bins = f", {describe_bins(*dataset.profile_grid)}" if dataset.profile_grid else ""
        yield f"Range profiles: in {profiles:,} of {len(dataset):,} recordings{bins}"
    if scenes := [recording.background for recording in recordings if recording.background is not None]:
        yield f"Empty scenes: {len(set(scenes)):,}, for {len(scenes):,} of {len(dataset):,} recordings"


def _domains(dataset: "Dataset", factors: Sequence[str]) -> Domains:
    from mordjax.data.dataset import natural_order

    groups = defaultdict(list)
    for row, entry in enumerate(dataset.entries):
        groups[tuple(entry.factors.get(factor, "") for factor in factors)].append(row)
    ordered = sorted(groups, key=lambda values: [natural_order(value) for value in values])
    return {", ".join(value or "(none)" for value in values): groups[values] for values in ordered}


def _count_lines(view: str, domains: Domains, timeline: "Timeline") -> Iterator[str]:
    from mordjax.data.auditing import tally_by_class

    cells = {domain: tally_by_class(timeline, rows) for domain, rows in domains.items()}
    labels: list[str | None] = [*timeline.dataset.classes]
    labels += [None] if any(None in by_label for by_label in cells.values()) else []
    examples = "clips" if timeline.is_clips else f"windows of {timeline.window}"
    yield f"\nFrames / {examples}, by {view + ' and ' if view else ''}class"
    for first in range(0, len(labels), CLASSES_PER_TABLE):
        part = labels[first : first + CLASSES_PER_TABLE]
        rows = [[view, *(label or "(unlabelled)" for label in part)]]
        for domain, by_label in cells.items():
            counts = [by_label.get(label) for label in part]
            rows.append([domain, *(f"{n.frames:,} / {n.windows:,}" if n else "-" for n in counts)])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            yield "  " + "   ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True))


def _audit_lines(findings: Sequence["Finding"], limit: int | None) -> Iterator[str]:
    """The audit as text, with at most `limit` names in a finding and as many problems of a kind."""
    from mordjax.data.frames import counted

    problems = sum(finding.is_problem for finding in findings)
    yield f"Audit: {counted(problems, 'problem') if problems else 'no problems'}"
    seen: dict[str, int] = {}
    for kind, is_problem, message, names in findings:
        seen[kind] = seen.get(kind, 0) + is_problem
        if limit is None or seen[kind] <= limit:
            count = f" ({counted(len(names), 'recording')})" if names else ""
            yield f"  {'problem' if is_problem else 'note'}: {message}{count}"
            yield from (f"      {name}" for name in names[:limit])
            if limit and names[limit:]:
                yield "      ..."
        elif seen[kind] == limit + 1:
            yield "  ... and more of this kind"


def _plot(dataset: "Dataset", views: Mapping[str, Domains], title: str, out: Path) -> None:
    from mordjax.data.profile_tables import bin_channels
    from mordjax.features import Featurizer, featurize
    from mordjax.recording import has_points
    from mordjax.report.inspection import plot_clouds, plot_features, plot_profiles

    entries = dataset.entries
    channels = [name for name in dataset.channels if name not in bin_channels(entries[0].recording)]
    featurizer = Featurizer.for_channels("paper", channels) if channels else None
    names = featurizer.names if featurizer else ()
    if max(len(names), len(dataset.classes), *map(len, views.values())) > MAX_PLOTTED:
        echo(f"The plots show the first {MAX_PLOTTED} classes, domains and features.")
    stems: set[str] = set()
    for view, domains in views.items():
        filled = {d: [entries[i] for i in rows if len(entries[i].recording)] for d, rows in domains.items()}
        filled = {domain: members for domain, members in filled.items() if members}
        filled = dict(list(filled.items())[:MAX_PLOTTED])
        stem = re.sub(r"\W+", "-", view)[:50].strip("-") or "all"
        stem += f"-{len(stems)}" if stem in stems else ""
        stems.add(stem)
        heading = f"{title}, by {view}" if view else title
        if has_points(dataset.channels):
            clouds = _clouds(filled)
            labels = [label for label in (*dataset.classes, "") if label in clouds][:MAX_PLOTTED]
            shown = {label or "unlabelled": {d: clouds[label][d] for d in filled} for label in labels}
            if shown:
                plot_clouds(shown, heading, out / f"points-{stem}.png")
        if dataset.has_profiles and (profiles := _profiles(dataset, filled)):
            plot_profiles(profiles, dataset.profile_ranges, heading, out / f"profiles-{stem}.png")
        if featurizer:
            features = {d: featurize(featurizer, [e.recording for e in es]) for d, es in filled.items()}
            plot_features(names[:MAX_PLOTTED], features, heading, out / f"features-{stem}.png")


def _profiles(
    dataset: "Dataset", domains: Mapping[str, Sequence["Entry"]]
) -> dict[str, dict[str, "Profiles"]]:
    """A label → a domain → the mean profiles of the recordings with that label, and of their empty scenes."""
    from mordjax.data.scenes import meets_background
    from mordjax.report.inspection import Profiles

    labels = [*dataset.classes, ""]
    profiles = {label: {domain: Profiles([], []) for domain in domains} for label in labels}
    for domain, entries in domains.items():
        for entry in entries:
            recording, own = entry.recording, entry.frame_labels
            assert recording.profile
            levels = recording.profile.on(dataset.profile_ranges).levels
            empty = (
                recording.background.profile if recording.background and meets_background(recording) else None
            )
            for label in entry.classes or [""]:
                things, scenes = profiles[label][domain]
                things.append((levels if own is None else levels[own == label]).mean(axis=0))
                if empty:
                    scenes.append(empty.on(dataset.profile_ranges).levels.mean(axis=0))
    labels = [label for label in labels if any(own.things for own in profiles[label].values())]
    return {label or "unlabelled": profiles[label] for label in labels[:MAX_PLOTTED]}


def _clouds(domains: Mapping[str, Sequence["Entry"]]) -> dict[str, dict[str, list["Points"]]]:
    """A label, or "" for none → a domain → the points with that label in each of its recordings."""
    clouds: dict[str, dict[str, list[Points]]] = defaultdict(lambda: defaultdict(list))
    for domain, entries in domains.items():
        for entry in (entry for entry in entries if entry.recording.offsets[-1]):
            channels = entry.recording.channels
            if entry.frame_labels is None:
                clouds[entry.label or ""][domain].append(channels)
                continue
            by_point = entry.frame_labels.repeat(entry.recording.counts)
            for label in set(by_point.tolist()):
                own = by_point == label
                clouds[label][domain].append({name: values[own] for name, values in channels.items()})
    return clouds
