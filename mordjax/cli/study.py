"""The commands `study` and `report`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

from mordjax.cli.options import Channels, Data, Repeated, Window, assignments
from mordjax.cli.waiting import stoppable

if TYPE_CHECKING:
    from mordjax.data import Dataset
    from mordjax.report import Results


def study(
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="The study's folder; runs already in it are reused.")],
    vary: Annotated[
        str | None,
        Option(
            metavar="FACTOR",
            help="Train on each of its values, test on each other. Without it, cross-validate.",
        ),
    ] = None,
    within: Annotated[
        Repeated, Option(metavar="FACTOR", help="Pair only where this factor is equal.")
    ] = None,
    source: Annotated[
        Repeated, Option(metavar="FACTOR=VALUE", help="Train on these only; repeat it to pool values.")
    ] = None,
    target: Annotated[Repeated, Option(metavar="FACTOR=VALUE", help="Test on these only.")] = None,
    methods: Annotated[
        Repeated, Option(metavar="A,B", help="By default the paper's five, robust, adapt and trees.")
    ] = None,
    seeds: Annotated[int, Option(help="Runs of each method in each pair.")] = 5,
    steps: Annotated[int | None, Option(help="Training steps, in place of each method's own.")] = None,
    batch_size: Annotated[int | None, Option(help="Windows from each stream in a step.")] = None,
    window: Window = None,
    channels: Channels = None,
    group: Annotated[
        str | None, Option(metavar="FACTOR", help="Test on whole values of it; by default the people.")
    ] = None,
    folds: Annotated[bool, Option("--folds", help="Rotate the test part through three folds.")] = False,
    protocol: Annotated[
        str, Option(help="strict, or paper: a random split that inflates scores.")
    ] = "strict",
    same_domain: Annotated[bool, Option(help="Also test each value on itself.")] = False,
    leave_one_out: Annotated[
        bool, Option("--leave-one-out", help="Train on all values but the target, pooled.")
    ] = False,
    sweep: Annotated[
        Repeated, Option(metavar="NAME=A,B", help="Try each label_percent, window, learning_rate...")
    ] = None,
    ceiling: Annotated[bool, Option(help="Add a fully labelled run for each target.")] = True,
    slurm: Annotated[
        Repeated, Option(metavar="NAME=VALUE", help="Run as a Slurm array: jobs=8, partition=gpu, time=60...")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the study, list its work, and estimate time and memory.")
    ] = False,
) -> None:
    """Compare methods on held-out data or across domains, over several seeds, and write a report."""
    options = dict(locals())
    run_stoppable(show_study, options.pop("data"), study_arguments(options))


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="A study's folder, or a file in its history.")],
    figures: Annotated[str, Option(help="The format of the figures' files: svg, pdf or png.")] = "svg",
) -> None:
    """Write a study's page, tables and figures again from its stored runs."""
    from mordjax.report import load_results, write_report

    results = load_results(folder)
    earlier = folder.is_file() and folder.resolve().parent.name == "history"
    page = write_report(results, folder.with_suffix("") if earlier else results.folder, figures)
    echo(f"{results}\n\nReport: {page}")


def show_study(data: "Dataset | str", **options: Any) -> "Results":
    """`run_study`, then print the table, or the work that a dry run found."""
    from mordjax.study import run_study

    echo("Reading the recordings and checking the study...", err=True)
    results = run_study(data, **options)
    show_results(results, options["dry_run"])
    return results


def show_results(results: "Results", dry_run: bool = False) -> None:
    """Print a study's table and the path of its report, or the work that a dry run found."""
    echo(results.work() if dry_run else f"{results}\n\nReport: {results.folder / 'report.html'}")


def study_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """The options as `run_study` takes them."""
    source, target, sweep, slurm = (
        assignments(options[name], f"--{name}") for name in ("source", "target", "sweep", "slurm")
    )
    arguments = options | {
        "within": options["within"] or [],
        "source": source,
        "target": target,
        "sweep": {name: ",".join(values).strip(",").split(",") for name, values in sweep.items()},
        "slurm": {name: int(last) if last.isdecimal() else last for name, (*_, last) in slurm.items()}
        or None,
    }
    methods = arguments.pop("methods")
    return arguments | ({"methods": ",".join(methods)} if methods else {})


def run_stoppable(body: Callable[..., object], data: "Dataset | str", arguments: dict[str, Any]) -> None:
    with stoppable("Stopped. Finished runs are stored, and the same command goes on from them."):
        body(data, **arguments)
