"""Printing a study's results."""

from typing import TYPE_CHECKING

from typer import echo

if TYPE_CHECKING:
    from mordjax.report import Results


def show_results(results: "Results", dry_run: bool = False) -> None:
    """Print a study's table and the path of its report, or the work that a dry run found."""
    echo(results.work() if dry_run else f"{results}\n\nReport: {results.folder / 'report.html'}")
