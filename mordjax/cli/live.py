"""The command `live`."""

import json
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from mordjax.cli.capture import Baud, CliPort, ConfigFile, DataPort, Skip, Timeout, interrupt_on_termination
from mordjax.cli.model import Columns, FramePeriod, ModelFolder, Reject, Units
from mordjax.errors import DataWarning, MordjaxError

if TYPE_CHECKING:
    from mordjax.classifier import Answer
    from mordjax.recording import Frame, Recording

STALE_SECONDS = 1.0


def live(
    model: ModelFolder,
    config: ConfigFile = None,
    cli_port: CliPort = None,
    data_port: DataPort = None,
    as_json: Annotated[bool, Option("--json", help="Write a JSON line for each frame.")] = False,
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
    frame_period: FramePeriod = None,
) -> None:
    """Recognise what a radar sees, frame by frame, until Ctrl-C."""
    if replay and (config or cli_port or data_port):
        raise MordjaxError("--replay takes the place of a radar. Drop --config, --cli-port and --data-port.")
    if not replay and (columns or units or frame_period):
        raise MordjaxError("--columns, --units and --frame-period describe the file of --replay. Drop them.")
    if not speed > 0:
        raise MordjaxError(f"--speed is {speed:g}. Give a number above 0.")
    interrupt_on_termination()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        from mordjax.capture import open_radar
        from mordjax.classifier import load_model
        from mordjax.data import read_recording

        stack.enter_context(warnings.catch_warnings(action="always", category=DataWarning))
        warnings.showwarning = lambda message, *_, **__: echo(f"note: {message}", err=True)
        loaded = load_model(model)
        stream = loaded.stream(reject)
        if replay:
            recording = loaded.read(
                read_recording(replay, columns=columns, units=units, frame_period=frame_period)
            )
            # The whole file is better evidence than its first frames, and the stream need not repeat it.
            stream.notes |= {note.subject: note for note in loaded.check(recording)}
            for note in (*recording.notes, *stream.notes.values()):
                echo(f"note: {replay}: {note}", err=True)
            stream.frame_period = recording.frame_period
            frames = _paced(_recorded(replay.expanduser(), recording), recording.frame_period / speed)
        else:
            radar = open_radar(config, cli_port, data_port, baud=baud, skip=skip, timeout=timeout)
            opened = stack.enter_context(radar)
            frames, stream.frame_period = opened.frames(), opened.frame_period or stream.frame_period
        if as_json:
            for answer in map(stream, frames):
                echo(json.dumps(answer._asdict()))
        else:
            _display(map(stream, frames), max(STALE_SECONDS, 3 * stream.frame_period / min(speed, 1)))


def _recorded(path: Path, recording: "Recording") -> Iterator["Frame"]:
    """A file's frames. A capture is decoded as a port is, so its empty frames come too."""
    from mordjax.capture import Decoder
    from mordjax.capture.sidecar import read_sidecar
    from mordjax.data.readers import CAPTURE_SUFFIXES

    if path.suffix.lower() not in CAPTURE_SUFFIXES:
        yield from recording.frames()
        return
    config = read_sidecar(path).config
    decoder = Decoder(config.doppler_step if config else None)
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
            if not console.is_terminal and last != (last := (status, label)):
                echo(line)
