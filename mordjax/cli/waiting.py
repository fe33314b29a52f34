"""A sign of life while a command reads, compiles or trains."""

import sys
from contextlib import AbstractContextManager, nullcontext

from typer import echo


def waiting(doing: str, is_long: bool = False) -> AbstractContextManager[object]:
    """On a terminal, a spinner that leaves nothing behind. A log or a notebook gets a line if `is_long`."""
    if not sys.stderr.isatty():
        if is_long:
            echo(f"{doing}...", err=True)
        return nullcontext()
    from rich.console import Console

    return Console(stderr=True).status(doing, refresh_per_second=4)
