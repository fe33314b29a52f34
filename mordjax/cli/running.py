"""How a failure reaches the user."""

import atexit
import errno
import gc
import io
import sys
import warnings
from typing import Any

import typer

from mordjax.errors import MordjaxError, MordjaxWarning

FIXES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), ". Free some space, and run the command again."),
    **dict.fromkeys((errno.EACCES, errno.EROFS), ". Check its permissions, or choose another place."),
}
FULL_INSTALL = {
    *("chex", "flax", "jax", "jaxlib", "jinja2", "matplotlib", "optax", "orbax"),
    *("pandas", "psutil", "pyarrow", "scipy", "sklearn"),
}
"""The modules that the capture-only install lacks."""


def _write_any_text() -> None:
    """Redirected output is UTF-8, like our files. The locale's code page could not hold every label."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def _show_our_warnings_as_notes() -> None:
    usual = warnings.formatwarning

    def format_warning(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> str:
        return (
            f"note: {message}\n" if category is MordjaxWarning else usual(message, category, *place, **more)
        )

    warnings.formatwarning = format_warning


def run(program: typer.Typer) -> None:
    """Run a command line, turning bad input and file-system failures into one line on stderr."""
    # Importing and tracing make many objects that last, and collecting them again and again takes a second.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    _write_any_text()
    _show_our_warnings_as_notes()
    try:
        program()
    except MordjaxError as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        if (module := (error.name or "").partition(".")[0]) not in FULL_INSTALL:
            raise
        sys.exit(
            f"error: This needs {module}, which is not installed. Only recording works without it. "
            'For the full install, run "pip install ." in a copy of the repository.'
        )
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        sys.exit(f"error: {cause}{FIXES.get(error.errno or 0, '')}")
