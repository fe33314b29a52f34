"""The command `live`."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from mordjax.cli.capture import Baud, CliPort, ConfigFile, DataPort, Skip, Timeout, interrupt_on_termination
from mordjax.cli.options import (
    Background,
    Columns,
    Events,
    FramePeriod,
    MinFrames,
    MinPoints,
    ModelFolder,
    Pause,
    Reject,
    Topic,
    Units,
    event_thresholds,
)
from mordjax.cli.viewing import View, live_view, warnings_as_notes
from mordjax.cli.waiting import waiting
from mordjax.errors import MordjaxError

if TYPE_CHECKING:
    from mordjax.classifier import Answer, Event, EventStream, Stream
    from mordjax.recording import Frame

STALE_SECONDS = 1.0


def live(
    model: ModelFolder,
    config: ConfigFile = None,
    cli_port: CliPort = None,
    data_port: DataPort = None,
    as_json: Annotated[bool, Option("--json", help="Write a JSON line for each frame or event.")] = False,
    reject: Reject = None,
    replay: Annotated[
        Path | None, Option(metavar="FILE", help="Play a capture or a table in place of a radar.")
    ] = None,
    speed: Annotated[float, Option(help="Replay this many times faster; inf does not wait.")] = 1.0,
    baud: Baud = None,
    skip: Skip = None,
    timeout: Timeout = 10.0,
    columns: Columns = None,
    units: Units = None,
    topic: Topic = None,
    frame_period: FramePeriod = None,
    events: Events = False,
    min_points: MinPoints = None,
    min_frames: MinFrames = None,
    pause: Pause = None,
    background: Background = None,
    view: View = False,
) -> None:
    """Recognise what a radar sees, frame by frame, until Ctrl-C."""
    if replay and (config or cli_port or data_port):
        raise MordjaxError("--replay takes the place of a radar. Drop --config, --cli-port and --data-port.")
    if not replay and (columns or units or topic or frame_period):
        raise MordjaxError(
            "--columns, --units, --topic and --frame-period describe the file of --replay. Drop them."
        )
    if not speed > 0:
        raise MordjaxError(f"--speed is {speed:g}. Give a number above 0.")
    thresholds = event_thresholds(events or view, min_points=min_points, min_frames=min_frames, pause=pause)
    interrupt_on_termination()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        loading = stack.enter_context(ExitStack())
        loading.enter_context(waiting("Loading and compiling the model"))
        from mordjax.capture import open_radar
        from mordjax.classifier import EventStream, load_model
        from mordjax.data.readers import CAPTURE_SUFFIXES, read_recording
        from mordjax.runtime.trace_cache import reusing_traces

        stack.enter_context(reusing_traces())
        stack.enter_context(warnings_as_notes())
        loaded = load_model(model)
        read = partial(read_recording, columns=columns, units=units, topic=topic, frame_period=frame_period)
        shown_scene = read(background) if background else None
        # The viewer has a use for the empty scene, even where the model has none.
        empty_scene = None if view and not loaded.needs_background else shown_scene
        stream: Stream | EventStream
        if view:
            from mordjax.view.content import Scene
            from mordjax.view.scoring import ScoredStream

            stream = scored = ScoredStream(loaded, reject, empty_scene, **thresholds)
            scene = Scene(replay.name if replay else "radar", stream.frame_period).with_model(loaded, reject)
            scene = scene.with_background(shown_scene)
            shown = scored.view = stack.enter_context(live_view())
            stack.callback(scored.flush)
        elif events:
            stream = loaded.event_stream(reject, background=empty_scene, **thresholds)
        else:
            stream = loaded.stream(reject, background=empty_scene)
        loading.close()
        if replay:
            recording = loaded.read(read(replay), empty_scene)
            # The whole file is better evidence than its first frames, and the stream need not repeat it.
            stream.notes |= {note.subject: note for note in loaded.check(recording)}
            for note in (*recording.notes, *stream.notes.values()):
                echo(f"note: {replay}: {note}", err=True)
            stream.frame_period = recording.frame_period
            # The end of an event shows only in the empty frames after it, which a table leaves out.
            is_decoded = replay.suffix.lower() in CAPTURE_SUFFIXES and not loaded.keeps_empty_frames
            played = recording.with_empty_frames() if events or view else recording
            frames = _paced(
                _decoded(replay.expanduser()) if is_decoded else played.frames(),
                recording.frame_period / speed,
            )
        else:
            radar = open_radar(config, cli_port, data_port, baud=baud, skip=skip, timeout=timeout)
            opened = stack.enter_context(radar)
            frames, stream.frame_period = opened.frames(), opened.frame_period or stream.frame_period
        if view:
            shown.begin(scene._replace(frame_period=stream.frame_period))
        if events and isinstance(stream, EventStream):
            _print_events(stream, frames, str(replay) if replay else None, as_json)
        elif as_json:
            for answer in _answers(stream, frames):
                echo(json.dumps(answer._asdict()))
        else:
            _display(_answers(stream, frames), max(STALE_SECONDS, 3 * stream.frame_period / min(speed, 1)))


def _answers(stream: "Stream | EventStream", frames: Iterable["Frame"]) -> Iterator["Answer"]:
    for frame in frames:
        stream(frame)
        yield stream.answer


def _print_events(stream: "EventStream", frames: Iterable["Frame"], path: str | None, as_json: bool) -> None:
    def show(events: Iterable["Event"]) -> None:
        for event in events:
            line = f"frames {event.start} to {event.end}: {event.label} ({event.confidence:.0%})"
            echo(json.dumps({"path": path, **event._asdict()}) if as_json else line)

    echo("Ready. Each event is printed when it has ended. Ctrl-C stops.", err=True)
    try:
        for frame in frames:
            show(stream(frame))
    finally:  # Ctrl-C and a failing radar end the last event too.
        show(stream.flush())


def _decoded(path: Path) -> Iterator["Frame"]:
    """A capture is decoded as a port is, so its empty frames come too."""
    from mordjax.capture import Decoder
    from mordjax.capture.sidecar import read_sidecar

    decoder = Decoder(config=read_sidecar(path).config)
    with path.open("rb") as file:
        while data := file.read(4096):
            yield from decoder.feed(data)
    yield from decoder.flush()


def _paced(frames: Iterable["Frame"], seconds: float) -> Iterator["Frame"]:
    for frame in frames:
        yield frame
        time.sleep(seconds)


def _display(answers: Iterable["Answer"], stale_after: float) -> None:
    """One line that a terminal redraws; elsewhere, a line whenever the answer changes."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console, line, heard, last = Console(), "", time.monotonic(), None

    def render() -> Text:
        silence = time.monotonic() - heard
        return Text(f"no frames for {silence:.0f} s" if silence > stale_after else line)

    with ExitStack() as stack:
        if console.is_terminal:
            stack.enter_context(Live(console=console, get_renderable=render, refresh_per_second=10))
        for frame, status, label, confidence in answers:
            said = status if label is None else f"{label} ({confidence:.0%})"
            line, heard = f"frame {frame}: {said}", time.monotonic()
            if not console.is_terminal and (status, label) != last:
                echo(line)
            last = status, label
