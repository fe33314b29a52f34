"""The `virtual-radar` command."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from mordjax.cli.capture import interrupt_on_termination
from mordjax.cli.options import assignments
from mordjax.errors import MordjaxError

if TYPE_CHECKING:
    from mordjax.recording import Frame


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
    skip_placements: Annotated[
        int, Option(min=0, help="Leave out this many of each simulated object's first placements.")
    ] = 0,
    link: Annotated[
        Path | None, Option(help="Name the ports LINK.cli and LINK.data as well, for scripts.")
    ] = None,
    speed: Annotated[float, Option(help="Play this many times faster.")] = 1.0,
    loop: Annotated[bool, Option("--loop/--once", help="Start again at the end, or fall silent.")] = True,
    single_port: Annotated[bool, Option("--single-port", help="Use one port, as the xWRL6432 does.")] = False,
    chip: Annotated[
        str | None, Option(help="Send a simulated scene as an awr2944, xwrl6432 or xwrl6844 does.")
    ] = None,
    loopback: Annotated[
        bool, Option("--loopback", help="Use local sockets on Linux too, in place of pseudo-terminals.")
    ] = False,
    fault: Annotated[
        list[str] | None, Option(help="Misbehave, as in drop-bytes or stall. A wrong name lists them all.")
    ] = None,
) -> None:
    """Run a radar on virtual ports, to try mordjax without a board."""
    from mordjax.capture import VirtualRadar
    from mordjax.capture.sidecar import read_sidecar
    from mordjax.recording import FRAME_PERIOD

    played: list[Frame] | bytes
    if source.startswith("sim:"):
        place, period = assignments(factors, "--set"), None
        played = _simulated_frames(source, label, place, background, skip_placements)
    elif label or factors or background or chip or skip_placements:
        raise MordjaxError(
            "--background, --chip, --label, --set and --skip-placements choose a simulated scene. "
            "A capture plays as it is."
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
        chip=chip,
        loopback=loopback,
    )
    interrupt_on_termination()
    with suppress(KeyboardInterrupt), radar, ExitStack() as links:
        for role, port in {"cli": radar.cli_port, "data": radar.data_port}.items() if link else ():
            _link(name := Path(f"{link}.{role}"), port)
            links.callback(name.unlink, missing_ok=True)
        typer.echo(f"--cli-port {radar.cli_port} --data-port {radar.data_port}")
        typer.echo(f"Playing {source} on these ports. Ctrl-C ends it.", err=True)
        radar.wait()


def _link(name: Path, port: str) -> None:
    """A symbolic link to a pseudo-terminal, or a file that names a local socket."""
    from mordjax.capture.loopback import SCHEME
    from mordjax.capture.ports import linked_port
    from mordjax.files import write_atomically

    if name.readlink().parent == Path("/dev/pts") if name.is_symlink() else linked_port(name):
        name.unlink()  # Left by a virtual radar that was killed.
    if os.path.lexists(name):
        raise MordjaxError(f"{name} exists already. Choose another --link.")
    if port.startswith(SCHEME):
        write_atomically(name, port)
    else:
        name.symlink_to(port)


def _simulated_frames(
    source: str, label: str | None, selection: dict[str, list[str]], background: bool, skipped: int = 0
) -> "list[Frame]":
    """The chosen recordings end to end, numbered as one run, with their empty frames put back."""
    from mordjax.data import load_dataset
    from mordjax.data.simulator import PLACEMENTS

    if background and label is not None:
        raise MordjaxError("--background shows the place with nothing in it. Leave --label out.")
    if skipped >= PLACEMENTS:
        raise MordjaxError(f"Each object has {PLACEMENTS} placements. Skip fewer than that.")
    data = load_dataset(source)
    if label is not None and label.lower() not in data.classes:
        raise MordjaxError(f"{source} has no object {label!r}. Its objects: {', '.join(data.classes)}.")
    entries = [e for e in data.where(**selection).entries if label is None or e.label == label.lower()]
    shown = [e.recording for i, e in enumerate(entries) if i % PLACEMENTS >= skipped]
    if background:
        shown = list(dict.fromkeys(r.background for r in shown if r.background is not None))
    frames = (frame for recording in shown for frame in recording.with_empty_frames().frames())
    return [frame._replace(number=number) for number, frame in enumerate(frames, 1)]
