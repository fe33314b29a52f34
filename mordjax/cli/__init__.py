"""The `mordjax` command. Each command imports what is heavy inside its own body."""

from mordjax.cli.app import app
from mordjax.cli.options import assignments
from mordjax.cli.running import run
from mordjax.cli.scripts import experiment
from mordjax.cli.study import show_results, show_study

__all__ = ["app", "assignments", "experiment", "main", "run", "show_results", "show_study"]


def main() -> None:
    run(app)
