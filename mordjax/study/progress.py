"""Feedback while a study runs: a bar on a terminal, and a line for each stage in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from mordjax.report.tables import printable


@contextmanager
def progress_bar(
    total: int, stored: int, quiet: bool
) -> Iterator[tuple[Callable[[str], None], Callable[[], None]]]:
    """Yields a function that names the stage, and one that counts a finished run."""
    console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.print(f"{total:,} runs: {stored:,} stored, {total - stored:,} to do")
    live = not quiet and total > stored and (console.is_terminal or console.is_jupyter)
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    bar = Progress(*columns, console=console, transient=True, refresh_per_second=2, disable=not live)
    task = bar.add_task("", total=total, completed=stored)

    def doing(stage: str) -> None:
        bar.update(task, description=printable(stage))
        if not live:
            console.print(f"{bar.tasks[0].completed:,.0f}/{total:,} {printable(stage)}")

    with bar:
        yield doing, lambda: bar.advance(task)
