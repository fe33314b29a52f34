"""The commands that talk to a radar: `capture` and `virtual-radar`."""

import signal
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from mordjax.cli.options import assignments
from mordjax.errors import MordjaxError

if TYPE_CHECKING:
    from mordjax.capture import Radar
    from mordjax.recording import Frame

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
    recorder = Recorder(
        data, label, {name: values[0] for name, values in given.items()}, background=background
    )
    interrupt_on_termination()
    with (
        open_radar(config, cli_port, data_port, baud=baud, skip=skip, timeout=timeout) as radar,
        Live(console=Console(stderr=True), auto_refresh=False, transient=True) as live,
    ):
        path = recorder.record(
            radar, seconds, lambda now: live.update(Text(_status(radar, now)), refresh=True)
        )
    profiles = f", {radar.decoder.profiles:,} range profiles" if radar.decoder.has_profiles else ""
    typer.echo(f"Saved {radar.decoder.packets:,} frames, {radar.decoder.points:,} points{profiles}: {path}")
    for note in radar.decoder.notes() + [_stall(radar)] * bool(_stall(radar)):
        typer.echo(f"note: {note}", err=True)


def _stall(radar: "Radar") -> str:
    stalled = radar.silence > max(1.0, 3 * (radar.frame_period or 0))
    return f"stalled: no packet for {radar.silence:.0f} s" if stalled else ""


def _status(radar: "Radar", seconds: float) -> str:
    seen = radar.decoder
    return (
        f"{seconds:.0f} s  {seen.packets:,} frames  {seen.points:,} points  {seen.lost_frames:,} lost  "
        f"{seen.discarded_bytes:,} bytes discarded  {_stall(radar)}"
    )


def virtual_radar(
    source: Annotated[str, Argument(help="A raw capture to replay, sim:static or sim:moving.")],
    label: Annotated[
        str | None, Option(help="The simulated object to show; by default each in turn.")
    ] = None,
    factors: Annotated[
        list[str] | None,
        Option("--set", metavar="FACTOR=VALUE", help="The simulated place, such as height=7."),
    ] = None,
    background: Annotated[
        bool, Option("--background", help="Show the simulated place with nothing in it.")
    ] = False,
    link: Annotated[
        Path | None, Option(help="Name the ports LINK.cli and LINK.data as well, for scripts.")
    ] = None,
    speed: Annotated[float, Option(help="Play this many times faster.")] = 1.0,
    loop: Annotated[bool, Option("--loop/--once", help="Start again at the end, or fall silent.")] = True,
    single_port: Annotated[bool, Option("--single-port", help="Use one port, as the xWRL6432 does.")] = False,
    fault: Annotated[
        list[str] | None, Option(help="Misbehave, as in drop-bytes or stall. A wrong name lists them all.")
    ] = None,
) -> None:
    """Run a radar on a pseudo-terminal, to try mordjax without a board."""
    from mordjax.capture import VirtualRadar
    from mordjax.capture.sidecar import read_sidecar
    from mordjax.recording import FRAME_PERIOD

    played: list[Frame] | bytes
    if source.startswith("sim:"):
        played, period = _simulated_frames(source, label, assignments(factors, "--set"), background), None
    elif label or factors or background:
        raise MordjaxError(
            "--background, --label and --set choose a simulated scene. A capture is replayed as it is."
        )
    else:
        played, period = Path(source).read_bytes(), read_sidecar(Path(source)).frame_period
    radar = VirtualRadar(
        played,
        frame_period=period or FRAME_PERIOD,
        speed=speed,
        loop=loop,
        single_port=single_port,
        simulated=source.startswith("sim:"),
        faults=fault or (),
    )
    interrupt_on_termination()
    with suppress(KeyboardInterrupt), radar, ExitStack() as links:
        for role, port in {"cli": radar.cli_port, "data": radar.data_port}.items() if link else ():
            name = Path(f"{link}.{role}")
            if name.is_symlink() and name.readlink().parent == Path(port).parent:
                name.unlink()  # Left by a virtual radar that was killed.
            name.symlink_to(port)
            links.callback(name.unlink, missing_ok=True)
        typer.echo(f"--cli-port {radar.cli_port} --data-port {radar.data_port}")
        typer.echo(f"Playing {source} on these ports. Ctrl-C ends it.", err=True)
        radar.wait()


def _simulated_frames(
    source: str, label: str | None, selection: dict[str, list[str]], background: bool
) -> "list[Frame]":
    """The chosen recordings end to end, numbered as one run, with their empty frames put back."""
    from mordjax.data import load_dataset

    if background and label is not None:
        raise MordjaxError("--background shows the place with nothing in it. Leave --label out.")
    data = load_dataset(source)
    if label is not None and label.lower() not in data.classes:
        raise MordjaxError(f"{source} has no object {label!r}. Its objects: {', '.join(data.classes)}.")
    shown = [
        e.recording for e in data.where(**selection).entries if label is None or e.label == label.lower()
    ]
    if background:
        shown = list(dict.fromkeys(r.background for r in shown if r.background is not None))
    frames = (frame for recording in shown for frame in recording.with_empty_frames().frames())
    return [frame._replace(number=number) for number, frame in enumerate(frames, 1)]
