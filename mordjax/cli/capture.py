"""The `capture` command, and the options of every command that talks to a radar."""

import signal
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from mordjax.cli.options import assignments
from mordjax.cli.viewing import View, live_view
from mordjax.errors import MordjaxError

if TYPE_CHECKING:
    from mordjax.capture import Radar
    from mordjax.view.content import Scene

ConfigFile = Annotated[
    Path | None, Option("--config", help="The .cfg that starts the radar. Without it, only listen.")
]
CliPort = Annotated[str | None, Option("--cli-port", help="The command port; by default found by USB id.")]
DataPort = Annotated[str | None, Option("--data-port", help="The data port; by default found by USB id.")]
Baud = Annotated[int | None, Option("--baud", min=1, help="The data rate; by default it is detected.")]
Skip = Annotated[
    list[str] | None, Option("--skip", metavar="COMMAND", help="Leave this command of the .cfg out.")
]
Timeout = Annotated[float, Option("--timeout", help="The longest wait for the radar, in seconds.")]


def interrupt_on_termination() -> None:
    """Treat `kill` and a closed terminal as Ctrl-C, so that the sensor is stopped. `nohup` still holds."""
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)


def capture(
    data: Annotated[Path, Argument(help="The dataset's folder or manifest; made if it is new.")],
    label: Annotated[str | None, Option(help='The class in view; "" for an unlabelled recording.')] = None,
    factors: Annotated[
        list[str] | None, Option("--set", metavar="FACTOR=VALUE", help="Such as height=7.")
    ] = None,
    background: Annotated[
        bool, Option("--background", help="Record the empty scene, which takes no label.")
    ] = False,
    seconds: Annotated[
        float | None, Option(help="How long to record; by default until Ctrl-C, or 5 for the empty scene.")
    ] = None,
    config: ConfigFile = None,
    cli_port: CliPort = None,
    data_port: DataPort = None,
    baud: Baud = None,
    skip: Skip = None,
    timeout: Timeout = 10.0,
    view: View = False,
) -> None:
    """Record a radar's raw bytes and add them to a dataset."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from mordjax.capture import Recorder, open_radar

    if seconds is not None and not seconds > 0:
        raise MordjaxError(f"--seconds is {seconds:g}. Give a number above 0.")
    if label is None and not background:
        raise MordjaxError(
            'Give --label: the class in view, or "" for none. The empty scene is --background.'
        )
    given = assignments(factors, "--set")
    if len({name.lower() for name in given}) < len(factors or []):
        raise MordjaxError("--set names a factor twice. A recording has one value of each.")
    place = {name: values[0] for name, values in given.items()}
    recorder = Recorder(data, label, place, background=background)
    interrupt_on_termination()
    with live_view() if view else nullcontext() as shown:
        scene = shown and _scene(recorder.manifest, label, place)
        with (
            open_radar(config, cli_port, data_port, baud=baud, skip=skip, timeout=timeout) as radar,
            Live(console=Console(stderr=True), auto_refresh=False, transient=True) as live,
        ):
            if shown and scene:
                shown.begin(scene._replace(frame_period=radar.frame_period or scene.frame_period))
            path = recorder.record(
                radar,
                seconds,
                lambda now: live.update(Text(_status(radar, now)), refresh=True),
                shown.show if shown else None,
            )
        _report(radar, path)


def _scene(manifest: Path, label: str | None, factors: dict[str, str]) -> "Scene":
    from mordjax.recording import FRAME_PERIOD
    from mordjax.view.background import find_background
    from mordjax.view.content import Scene

    scene = Scene(label or "radar", FRAME_PERIOD)
    try:
        return scene.with_background(find_background(manifest, factors))
    except MordjaxError as error:
        typer.echo(f"note: the view has no empty scene. {error}", err=True)
        return scene


def _report(radar: "Radar", path: Path) -> None:
    profiles = f", {radar.decoder.profiles:,} range profiles" if radar.decoder.has_profiles else ""
    typer.echo(
        f"Saved {radar.decoder.frame_count:,} frames, {radar.decoder.points:,} points{profiles}: {path}"
    )
    for note in filter(None, [*radar.decoder.notes(), _stall(radar)]):
        typer.echo(f"note: {note}", err=True)


def _stall(radar: "Radar") -> str:
    stalled = radar.silence > max(1.0, 3 * (radar.frame_period or 0))
    return f"stalled: no packet for {radar.silence:.0f} s" if stalled else ""


def _status(radar: "Radar", seconds: float) -> str:
    seen = radar.decoder
    return (
        f"{seconds:.0f} s  {seen.frame_count:,} frames  {seen.points:,} points  {seen.lost_frames:,} lost  "
        f"{seen.discarded_bytes:,} bytes discarded  {_stall(radar)}"
    )
