"""The command `view`."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

from mordjax.cli.capture import Baud, CliPort, ConfigFile, DataPort, Skip, Timeout, interrupt_on_termination
from mordjax.cli.options import (
    Columns,
    FramePeriod,
    MinFrames,
    MinPoints,
    Pause,
    Reject,
    Topic,
    Units,
    assignments,
)
from mordjax.cli.viewing import live_view, warnings_as_notes
from mordjax.cli.waiting import waiting
from mordjax.errors import MordjaxError

if TYPE_CHECKING:
    from mordjax.classifier import Model
    from mordjax.data import Entry
    from mordjax.recording import Recording
    from mordjax.view.content import Scene
    from mordjax.view.scoring import ScoredStream

StreamMaker = Callable[["Recording | None"], "ScoredStream"]
"""From the empty scene to a new stream of the model."""


def view(
    source: Annotated[
        str | None,
        Argument(
            metavar="[FILE|DATA]", help="A recording, a dataset or a saved .rrd; by default a live radar."
        ),
    ] = None,
    model: Annotated[Path | None, Option(help="Show this model's answers too.")] = None,
    save: Annotated[Path | None, Option(metavar="OUT.rrd", help="Write a file, and open no window.")] = None,
    background: Annotated[
        Path | None,
        Option(metavar="FILE", help="A recording of the empty scene; by default a dataset's own."),
    ] = None,
    factors: Annotated[
        list[str] | None, Option("--set", metavar="FACTOR=VALUE", help="Show only these rows of a dataset.")
    ] = None,
    config: ConfigFile = None,
    cli_port: CliPort = None,
    data_port: DataPort = None,
    baud: Baud = None,
    skip: Skip = None,
    timeout: Timeout = 10.0,
    columns: Columns = None,
    units: Units = None,
    topic: Topic = None,
    frame_period: FramePeriod = None,
    reject: Reject = None,
    min_points: MinPoints = None,
    min_frames: MinFrames = None,
    pause: Pause = None,
) -> None:
    """See the points and range profile of a radar, a file or a dataset, and a model's answers."""
    from mordjax.recording import FRAME_PERIOD
    from mordjax.view.content import Scene
    from mordjax.view.program import check_destination, open_viewer, require_rerun

    require_rerun()
    radar: dict[str, Any] = {"config": config, "cli_port": cli_port, "data_port": data_port}
    radar |= {"baud": baud, "skip": skip}
    reading: dict[str, Any] = {
        "columns": columns,
        "units": units,
        "topic": topic,
        "frame_period": frame_period,
    }
    thresholds: dict[str, Any] = {"min_points": min_points, "min_frames": min_frames, "pause": pause}
    if source is None:
        _refuse({"set": factors, **({} if background else reading)}, "is for a file or a dataset. Name one")
    else:
        _refuse(radar, f"is for a live radar, and {source} takes its place. Leave one of them out")
    if not model:
        _refuse({"reject": reject, **thresholds}, "is for a model. Add --model")
    if save:
        check_destination(save := save.expanduser())
    if source and source.lower().endswith(".rrd"):
        given = {"model": model, "save": save, "background": background, "set": factors, **reading}
        _refuse(given, f"cannot change {source}. Name the recording that it was made from")
        with Path(source).expanduser().open("rb") as drawings:
            open_viewer(drawings)
        return

    from mordjax.data import read_background

    with warnings_as_notes():
        empty_scene = read_background(background, **reading) if background else None
        loaded = make_stream = None
        if model:
            from mordjax.classifier import load_model
            from mordjax.view.scoring import ScoredStream

            loaded = load_model(model)
            make_stream = partial(ScoredStream, loaded, reject, **thresholds)
        scene = Scene("radar", loaded.frame_period if loaded else FRAME_PERIOD).with_model(loaded, reject)
        if source is None:
            _view_radar(scene, empty_scene, make_stream, save, timeout=timeout, **radar)
            return
        with waiting("Reading"):
            entries = _entries(source, assignments(factors, "--set"), reading)
        _view_entries([_prepared(entry, empty_scene, loaded) for entry in entries], scene, make_stream, save)


def _refuse(options: dict[str, Any], reason: str) -> None:
    if named := [name for name, value in options.items() if value is not None]:
        raise MordjaxError(f"--{named[0].replace('_', '-')} {reason}.")


def _view_radar(
    scene: "Scene",
    empty_scene: "Recording | None",
    make_stream: StreamMaker | None,
    save: Path | None,
    **radar_options: Any,
) -> None:
    from mordjax.capture import open_radar

    stream = make_stream(empty_scene) if make_stream else None
    interrupt_on_termination()
    with (
        live_view(save, is_needed=True) as shown,
        suppress(KeyboardInterrupt),
        open_radar(**radar_options) as radar,
        ExitStack() as ending,
    ):
        scene = scene._replace(frame_period=radar.frame_period or scene.frame_period)
        shown.begin(scene.with_background(empty_scene))
        if stream:
            stream.frame_period, stream.view = scene.frame_period, shown
            ending.callback(stream.flush)
        echo("Ctrl-C ends it." if save else "Ctrl-C or closing the viewer's window ends it.", err=True)
        for frame in radar.frames():
            (stream or shown.show)(frame)
            if not shown.is_open:
                break


def _entries(source: str, selection: dict[str, list[str]], reading: dict[str, Any]) -> Sequence["Entry"]:
    from mordjax.data import Entry, load_dataset, read_recording
    from mordjax.recording.manifest import is_manifest

    if source.startswith("sim:") or is_manifest(source):
        _refuse(reading, f"is not needed: {source} says how its files are read")
        return load_dataset(source).where(**selection).entries
    _refuse({"set": selection or None}, f"chooses rows of a dataset, but {source} is one file")
    recording = read_recording(source, **reading)
    for note in recording.notes:
        echo(f"note: {source}: {note}", err=True)
    return [Entry(replace(recording, name=Path(source).name))]


def _prepared(entry: "Entry", empty_scene: "Recording | None", model: "Model | None") -> "Entry":
    """With its empty scene, and in the units in which the model reads it."""
    recording = entry.recording if empty_scene is None else replace(entry.recording, background=empty_scene)
    return replace(entry, recording=model.read(recording) if model else recording)


def _view_entries(
    entries: Sequence["Entry"], scene: "Scene", make_stream: StreamMaker | None, save: Path | None
) -> None:
    from mordjax.view.program import open_viewer, save_drawings
    from mordjax.view.recordings import draw_entries

    noted: dict[str, str] = {}

    def stream_for(recording: "Recording") -> "ScoredStream | None":
        if not make_stream:
            return None
        stream = make_stream(recording.background)
        stream.frame_period = recording.frame_period
        # The whole file is better evidence than its first frames. A dataset gets each kind of note once.
        for note in stream.model.check(recording):
            if noted.setdefault(note.subject, note) is note:
                echo(f"note: {recording.name}: {note}", err=True)
        stream.notes |= noted
        return stream

    with TemporaryFile() as drawings:
        with waiting("Drawing"):
            drawings.writelines(draw_entries(entries, scene, stream_for))
        if save:
            save_drawings(drawings, save)
            echo(f"Saved {save}")
        else:
            echo("Ctrl-C or closing the viewer's window ends it.", err=True)
            open_viewer(drawings)
