"""The list of commands."""

import typer

from mordjax.cli.capture import capture
from mordjax.cli.data import convert, inspect
from mordjax.cli.live import live
from mordjax.cli.model import export, retarget, train
from mordjax.cli.predict import predict
from mordjax.cli.study import report, study
from mordjax.cli.view import view
from mordjax.cli.virtual import virtual_radar

app = typer.Typer(
    help="Record radar point clouds, train a recogniser, test it in a new place, adapt it, run it live.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(capture)
app.command()(virtual_radar)
app.command()(view)
app.command()(inspect)
app.command()(convert)
app.command()(study)
app.command()(report)
app.command()(train)
app.command()(retarget)
app.command()(predict)
app.command()(live)
app.command()(export)
