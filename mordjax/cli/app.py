"""The list of commands, and how a failure reaches the user."""

import atexit
import errno
import gc
import sys

import typer

from mordjax.cli.capture import capture, virtual_radar
from mordjax.cli.data import convert, inspect
from mordjax.cli.live import live
from mordjax.cli.model import export, retarget, train
from mordjax.cli.predict import predict
from mordjax.cli.study import report, study
from mordjax.errors import MordjaxError

FIXES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), ". Free some space, and run the command again."),
    **dict.fromkeys((errno.EACCES, errno.EROFS), ". Check its permissions, or choose another place."),
}

app = typer.Typer(
    help="Record radar point clouds, train a recogniser, test it in a new place, adapt it, run it live.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(capture)
app.command()(virtual_radar)
app.command()(inspect)
app.command()(convert)
app.command()(study)
app.command()(report)
app.command()(train)
app.command()(retarget)
app.command()(predict)
app.command()(live)
app.command()(export)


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
