"""`run_study`: plan, train what is missing, report."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Any

from filelock import FileLock

from mordjax.data import Dataset
from mordjax.errors import MordjaxError
from mordjax.pipeline.estimate import estimate
from mordjax.pipeline.workload import Workload
from mordjax.report import Results, write_report
from mordjax.report.folder import check_folder, stored_shifts, write_index
from mordjax.runtime.threads import in_background
from mordjax.study.cluster import Cluster
from mordjax.study.diagnosis import study_shifts
from mordjax.study.executor import Job, in_training_order
from mordjax.study.keys import trace
from mordjax.study.options import plan_study
from mordjax.study.plan import Plan
from mordjax.study.progress import progress_bar

PathLike = str | os.PathLike[str]


def run_study(
    data: Dataset | PathLike,
    vary: str | None = None,
    *,
    out: PathLike | None = None,
    dry_run: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Results:
    """Train each method on each value of the factor `vary`, and score it on each other value.

    With no `vary`, score on the manifest's split, or else on each value of `group` or each of five folds.
    It is `plan_study`, which lists the `options`, and then `run_plan`.
    """
    if out is not None:  # Before the dataset is read, which takes time.
        check_folder(Path(out).expanduser())
    return run_plan(plan_study(data, vary, **options), out, dry_run=dry_run, quiet=quiet)


def run_plan(
    plan: Plan, out: PathLike | None = None, *, dry_run: bool = False, quiet: bool = False
) -> Results:
    """Train and score a plan's runs, and give their `Results`.

    With `out`, runs are stored there as they finish, those already there are reused, and the report is
    written. A dry run checks everything, trains and writes nothing, and returns what is stored; the other
    runs have the status `missing`, and the last note estimates their time and memory.
    """
    if out is not None:
        check_folder(folder := Path(out).expanduser())
        return _carry_out(plan, folder, dry_run, quiet, report=True)
    if plan.slurm is not None:
        raise MordjaxError("A study on Slurm needs out=, a folder that the nodes share.")
    scratch = tempfile.mkdtemp(prefix="mordjax-")
    remove = weakref.finalize(plan.executor, shutil.rmtree, scratch, ignore_errors=True)
    results = _carry_out(plan, Path(scratch), dry_run, quiet, report=False)
    # From here the runs' files last as long as the results that read them.
    remove.detach()
    weakref.finalize(results, shutil.rmtree, scratch, ignore_errors=True)
    return results


def run_plans(
    plans: Sequence[Plan], out: PathLike, *, dry_run: bool = False, quiet: bool = False
) -> list[Results]:
    """`run_plan` for plans that differ only in methods and protocol. They share features and programs.

    The report is of the first. The others are stored in the same folder, and listed in its `history`.
    """
    first, *others = plans
    check_folder(folder := Path(out).expanduser())
    results = _carry_out(first, folder, dry_run, quiet, report=True, others=others)
    return [results, *(Results(folder, plan.index) for plan in others)]


def _estimate(plan: Plan, jobs: Sequence[Job]) -> list[str]:
    """As a note, if there is anything to do. The nodes of a cluster check their own memory."""
    if not jobs:
        return []
    found = estimate(Workload([plan.executor.prepare(job) for job in in_training_order(jobs)]))
    if plan.slurm is not None:
        return [f"{found} That is for all the runs on this machine, without Slurm."]
    found.check()
    return [str(found)]


def _carry_out(
    plan: Plan,
    folder: Path,
    dry_run: bool,
    quiet: bool,
    report: bool,
    others: Sequence[Plan] = (),
) -> Results:
    index = plan.index | stored_shifts(folder, plan.index)
    results = Results(folder, index)
    planned = plan.jobs | {key: job for other in others for key, job in other.jobs_for(plan).items()}

    def still_to_do() -> list[Job]:
        stored = set(results.records).union(*(Results(folder, other.index).records for other in others))
        return [job for key, job in planned.items() if key not in stored]

    jobs = still_to_do()
    if dry_run or plan.slurm is not None:  # A network that does not fit the data is refused before any wait.
        for method, task in dict.fromkeys(
            (job.method.program(), plan.executor.prepare(job).task) for job in jobs
        ):
            trace(method, task)
    if dry_run:
        return Results(folder, index | {"notes": [*index["notes"], *_estimate(plan, jobs)]})
    cluster = Cluster(plan.slurm, folder) if plan.slurm is not None and jobs else None
    with progress_bar(len(planned), len(planned) - len(jobs), quiet) as (doing, count):
        if cluster:
            doing(f"waiting for Slurm; its logs are in {cluster.logs}")
            finished = cluster.train(plan.executor, jobs)
        else:
            finished = plan.executor.launch(jobs, folder, doing)
        for listed in (*(other.index for other in others), index):
            write_index(folder, listed)
        if report:  # Matplotlib is slow to import, and just now a core is busy compiling.
            import_module("mordjax.report.figures")
        # Beside the training, unless memory is short.
        is_early = "shifts" not in index and not plan.executor.is_large
        shifts = in_background(study_shifts, plan) if is_early else None
        with closing(finished):
            for _ in finished:
                count()
        if "shifts" not in index:
            doing("comparing the domains")
            index["shifts"] = shifts.result() if shifts else study_shifts(plan)
    if jobs:
        results = Results(folder, index)
    if report:
        # Of two studies that end together, the later one writes every file.
        with FileLock(folder / ".lock"):
            write_index(folder, index)
            write_report(results, folder)
    if missing := len(still_to_do()):
        raise MordjaxError(
            f"{missing:,} of {len(planned):,} runs did not finish; the logs are in {folder / 'slurm'}. "
            "The others are stored and reported. Run the same command again to do the rest."
        )
    return results
