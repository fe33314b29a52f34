"""While a command reads, compiles or trains: a sign of life, and a quick stop."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from typer import echo


def waiting(doing: str, is_long: bool = False) -> AbstractContextManager[object]:
    """On a terminal, a spinner that leaves nothing behind. A log or a notebook gets a line if `is_long`."""
    if not sys.stderr.isatty():
        if is_long:
            echo(f"{doing}...", err=True)
        return nullcontext()
    from rich.console import Console

    return Console(stderr=True).status(doing, refresh_per_second=4)


@contextmanager
def stoppable(message: str) -> Iterator[None]:
    """Ctrl-C prints `message`, and ends the process at once."""
    try:
        yield
    except BaseException as error:
        if not _is_interrupt(error):
            raise
        echo(message, err=True)
        os._exit(130)  # A normal exit would wait for the compiler's threads and the run in progress.


def _is_interrupt(error: BaseException | None) -> bool:
    """A library that is interrupted may fail as it tidies up, as `zipfile` does."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__context__))
