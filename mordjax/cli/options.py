"""The options and parsing that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mordjax.errors import MordjaxError

DATA_HELP = "A dataset's folder or manifest, sim:static or sim:moving."

Repeated = list[str] | None
Data = Annotated[str, Argument(help=DATA_HELP)]
Window = Annotated[
    str | None,
    Option(
        metavar="N|clip",
        help="Frames in a window, or clip for one example a row. By default 40 where it fits.",
    ),
]
Channels = Annotated[str | None, Option(metavar="A,B", help="The channels to use; by default all.")]
ModelFolder = Annotated[Path, Argument(help="The folder that train wrote.")]
Columns = Annotated[str | None, Option(help='A table\'s column names in order, such as "frame x y z".')]
Units = Annotated[str | None, Option(help='A table\'s units, such as "snr=0.1dB x=mm".')]
Topic = Annotated[str | None, Option(help="The topic of a ROS bag, where several hold points.")]
FramePeriod = Annotated[
    float | None, Option(help="Seconds between frames; by default a capture's own, or 0.1.")
]
Background = Annotated[
    Path | None, Option(metavar="FILE", help="A recording of the empty scene, for a model that needs one.")
]
Reject = Annotated[
    float | None,
    Option(
        metavar="RATE", help="Answer unknown for strange objects, and for up to this share of known ones."
    ),
]
Events = Annotated[bool, Option("--events", help="Give one answer for each gesture or stay.")]
MinPoints = Annotated[int | None, Option(help="For events: the points that make a frame active.")]
MinFrames = Annotated[int | None, Option(help="For events: the active frames that make one.")]
Pause = Annotated[float | None, Option(help="For events: the seconds without an active frame that end one.")]


def event_thresholds(events: bool, **given: Any) -> dict[str, Any]:
    """The thresholds as `Model.events` takes them."""
    if not events and (named := [name for name, value in given.items() if value is not None]):
        raise MordjaxError(f"--{named[0].replace('_', '-')} is a threshold of events. Add --events.")
    return given


def assignments(given: Repeated, option: str) -> dict[str, list[str]]:
    """Repeated `NAME=VALUE` options, as each name's values in order."""
    parsed: dict[str, list[str]] = {}
    for text in given or []:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise MordjaxError(f"{option} takes NAME=VALUE, such as height=7, not {text!r}.")
        parsed.setdefault(name, []).append(value)
    return parsed
