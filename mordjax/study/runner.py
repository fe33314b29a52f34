"""`run_study`: plan, train what is missing, report."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from filelock import FileLock

from mordjax.data import Dataset
from mordjax.data.dataset import Selection
from mordjax.data.frames import WINDOW
from mordjax.errors import MordjaxError
from mordjax.pipeline import prepare_dataset
from mordjax.pipeline.prepare import TooFewLabels
from mordjax.report import Results, write_report
from mordjax.report.folder import check_folder, write_index
from mordjax.study.cluster import Cluster, planned_arithmetic
from mordjax.study.keys import trace
from mordjax.study.plan import Plan, Settings
from mordjax.study.progress import progress_bar
from mordjax.study.variants import read_sweep
from mordjax.training import DEFAULT_METHODS, Method, setup


def run_study(
    data: Dataset | str | os.PathLike[str],
    vary: str,
    *,
    within: Sequence[str] | str = (),
    source: Selection | None = None,
    target: Selection | None = None,
    methods: Sequence[str | Method] | str | Method | None = None,
    seeds: int = 5,
    steps: int | None = None,
    batch_size: int | None = None,
    window: int = WINDOW,
    group: str | None = None,
    folds: bool = False,
    protocol: str = "strict",
    same_domain: bool = False,
    leave_one_out: bool = False,
    sweep: Mapping[str, Any] | None = None,
    ceiling: bool = True,
    slurm: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    out: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> Results:
    """Train each method on each value of the factor `vary`, and score it on each other value.

    The arguments are the options of `mordjax study`. With `out`, runs are stored there as they finish,
    those already there are reused, and the report is written. A dry run checks everything, trains and
    writes nothing, and returns what is stored; the other runs have the status `missing`.
    """
    setup()
    if slurm is not None and out is None:
        raise MordjaxError("A study on Slurm needs out=, a folder that the nodes share.")
    folder = None if out is None else Path(out).expanduser()
    if folder:
        check_folder(folder)
    dataset, _ = prepare_dataset(data)
    settings = Settings(
        vary=dataset.factor(vary),
        within=tuple(dict.fromkeys(map(dataset.factor, _several(within)))),
        source=dataset.resolve(source or {}),
        target=dataset.resolve(target or {}),
        seeds=_whole("seeds", seeds),
        steps=steps and _whole("steps", steps),
        batch_size=batch_size and _whole("batch_size", batch_size),
        window=_whole("window", window),
        group=group and dataset.factor(group),
        folds=bool(folds),
        protocol=protocol,
        same_domain=bool(same_domain),
        leave_one_out=bool(leave_one_out),
        sweep=read_sweep(sweep or {}),
        ceiling=bool(ceiling),
    )
    make_plan = partial(Plan, dataset, settings=settings, arithmetic=planned_arithmetic(slurm))
    if methods is None:
        plan = _default_plan(make_plan, DEFAULT_METHODS, sweeps_labels="label_percent" in settings.sweep)
    else:
        plan = make_plan(_several(methods))
    if folder:
        return _carry_out(plan, folder, slurm, dry_run, quiet, report=True)
    scratch = tempfile.mkdtemp(prefix="mordjax-")
    remove = weakref.finalize(plan.executor, shutil.rmtree, scratch, ignore_errors=True)
    results = _carry_out(plan, Path(scratch), None, dry_run, quiet, report=False)
    # From here the runs' files last as long as the results that read them.
    remove.detach()
    weakref.finalize(results, shutil.rmtree, scratch, ignore_errors=True)
    return results


def _default_plan(make_plan: Callable[..., Plan], methods: Sequence[str], sweeps_labels: bool) -> Plan:
    """A first capture is often too short for a label budget, which should not cost it the other methods."""
    try:
        return make_plan(methods)
    except TooFewLabels as error:
        if error.method not in methods or sweeps_labels:
            raise
        plan = _default_plan(make_plan, [name for name in methods if name != error.method], sweeps_labels)
        plan.index["notes"].append(f"Left out {error}")
        return plan


def _several(given: Any) -> list[Any]:
    """A list, from a list, one method, or names with commas between them."""
    if isinstance(given, str):
        return [name.strip() for name in given.split(",") if name.strip()]
    return [given] if isinstance(given, Method) else list(given or ())


def _whole(name: str, value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise MordjaxError(f"{name} takes a whole number, not {value!r}.")
    return int(value)


def _carry_out(
    plan: Plan, folder: Path, slurm: Mapping[str, Any] | None, dry_run: bool, quiet: bool, report: bool
) -> Results:
    results = Results(folder, plan.index)
    jobs = [job for key, job in plan.jobs.items() if key not in results.records]
    if dry_run or slurm is not None:  # Training here would find a network that does not fit by itself.
        for method, task in dict.fromkeys(
            (job.method.program(), plan.executor.prepare(job).task) for job in jobs
        ):
            trace(method, task)
    if dry_run:
        return results
    cluster = Cluster(slurm, folder) if slurm is not None and jobs else None
    with progress_bar(len(plan.jobs), len(plan.jobs) - len(jobs), quiet) as (doing, count):
        if cluster:
            doing(f"waiting for Slurm; its logs are in {cluster.logs}")
            finished = cluster.train(plan.executor, jobs)
        else:
            finished = plan.executor.launch(jobs, folder, doing)
        write_index(folder, plan.index)
        if report:  # Matplotlib is slow to import, and just now a core is busy compiling.
            import_module("mordjax.report.figures")
        with closing(finished):
            for _ in finished:
                count()
    if jobs:
        results = Results(folder, plan.index)
    if report:
        # Of two studies that end together, the later one writes every file.
        with FileLock(folder / ".lock"):
            write_index(folder, plan.index)
            write_report(results, folder)
    if missing := len(plan.jobs) - len(results.records):
        raise MordjaxError(
            f"{missing:,} of {len(plan.jobs):,} runs did not finish; the logs are in {folder / 'slurm'}. "
            "The others are stored and reported. Run the same command again to do the rest."
        )
    return results
