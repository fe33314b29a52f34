"""How a failure reaches the user."""

import atexit
import errno
import gc
import sys

import typer

from mordjax.errors import MordjaxError

FIXES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), ". Free some space, and run the command again."),
    **dict.fromkeys((errno.EACCES, errno.EROFS), ". Check its permissions, or choose another place."),
}


def run(program: typer.Typer) -> None:
    """Run a command line, turning bad input and file-system failures into one line on stderr."""
    # Importing and tracing make many objects that last, and collecting them again and again takes a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        program()
    except MordjaxError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        sys.exit(f"error: {cause}{FIXES.get(error.errno or 0, '')}")
