"""What the commands that follow a live radar share: its view, and notes on its data."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from mordjax.errors import DataWarning, MordjaxError

if TYPE_CHECKING:
    from mordjax.view.live import LiveView

View = Annotated[bool, Option("--view", help="Show the frames in the viewer as well.")]


@contextmanager
def live_view(save: Path | None = None, *, is_needed: bool = False) -> Iterator["LiveView"]:
    """A viewer that fails is an error only where showing is the command's whole job."""
    from mordjax.view.live import LiveView

    view = LiveView(save)
    try:
        with view:
            yield view
    finally:
        for note in view.notes:
            echo(f"note: {note}", err=True)
        if view.is_saved:
            echo(f"Saved {save}")
    if view.failure and is_needed:
        raise MordjaxError(view.failure)
    if view.failure:
        echo(f"note: {view.failure}", err=True)


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Each is printed once, though the viewer's stream may repeat that of the command."""
    say = cache(lambda text: echo(f"note: {text}", err=True))
    with warnings.catch_warnings(action="always", category=DataWarning):
        warnings.showwarning = lambda message, *_, **__: say(str(message))
        yield
