"""The same jobs as a Slurm array, through submitit, writing to the same folder."""

import getpass
import secrets
import shlex
import subprocess
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from mordjax.errors import MordjaxError
from mordjax.files import write_atomically
from mordjax.report.folder import read_run, run_path
from mordjax.runtime import setup
from mordjax.study.executor import Job, StudyExecutor, in_training_order
from mordjax.study.keys import arithmetic, versions

DEFAULTS: dict[str, Any] = {"jobs": 4, "time": 60, "cpus_per_task": 2, "job_name": "mordjax"}
SWITCHES = ("exclusive", "stderr_to_stdout", "use_srun")
POLL_SECONDS = 1.0
POLLS_PER_QUERY = 10


class Cluster:
    """`options` are `jobs`, `cluster=local` for plain subprocesses, and those of `submitit.SlurmExecutor`."""

    def __init__(self, options: Mapping[str, Any], folder: Path) -> None:
        try:
            import submitit
        except ImportError as error:
            raise MordjaxError('--slurm needs submitit. Install the extra: "mordjax[slurm]".') from error
        self.folder, self.logs = folder.resolve(), folder.resolve() / "slurm"
        settings = DEFAULTS | {name.lower().replace("-", "_"): value for name, value in options.items()}
        self.size, self.local = settings.pop("jobs"), settings.get("cluster") == "local"
        self.arithmetic = planned_arithmetic(options)
        if not isinstance(self.size, int) or self.size < 1:
            raise MordjaxError(f"--slurm jobs takes a whole number from 1 up, not {self.size!r}.")
        if not isinstance(settings["time"], int):
            raise MordjaxError(f"--slurm time takes whole minutes, such as 90, not {settings['time']!r}.")
        try:
            self.executor = (submitit.LocalExecutor if self.local else submitit.SlurmExecutor)(self.logs)
            if not self.local:
                self.executor.update_parameters(**{name: _typed(name, v) for name, v in settings.items()})
            else:
                self.executor.update_parameters(timeout_min=settings["time"])
        except RuntimeError as error:
            raise MordjaxError(f"--slurm needs Slurm's commands on this machine: {error}") from error
        except (ValueError, TypeError) as error:
            raise MordjaxError(f"--slurm: {error}") from error

    def train(self, study: StudyExecutor, jobs: Sequence[Job]) -> Generator[Job, None, None]:
        """Submit the jobs, and yield each as it reaches the folder, until the whole array has ended."""
        import cloudpickle
        from submitit.core.utils import FailedJobError, FailedSubmissionError

        # Every job of the array gets a like share of each method, so that they end together.
        ordered = in_training_order(jobs)
        shares = [ordered[i :: self.size] for i in range(min(self.size, len(ordered)))]
        for job in jobs:
            if not read_run(self.folder, job.key):
                run_path(self.folder, job.key).unlink(missing_ok=True)
        pickled, array = self.logs / f"data-{secrets.token_hex(6)}.pkl", []
        write_atomically(pickled, cloudpickle.dumps((replace(study), versions(), self.arithmetic)))
        try:
            array = self.executor.map_array(lambda share: _work(pickled, share, pickled.parents[1]), shares)
            waiting, ended, polls = list(jobs), False, count(1)
            while waiting and not ended:
                time.sleep(POLL_SECONDS)
                ended = (self.local or next(polls) % POLLS_PER_QUERY == 0) and self._ended(array)
                arrived = {job.key for job in waiting if run_path(self.folder, job.key).exists()}
                yield from (job for job in waiting if job.key in arrived)
                waiting = [job for job in waiting if job.key not in arrived]
        except (FailedJobError, FailedSubmissionError) as error:
            raise MordjaxError(f"Slurm refused the jobs: {error}") from error
        except BaseException:
            for task in array:
                with suppress(OSError):
                    task.cancel(check=False)
            raise
        finally:
            pickled.unlink()

    def _ended(self, array: Sequence[Any]) -> bool:
        if self.local:
            return all(task.done() for task in array)
        # submitit asks sacct, which never reports a killed job on a cluster that keeps no accounts.
        command = ["squeue", "--all", "--noheader", "--format=%F", f"--user={getpass.getuser()}"]
        queue = subprocess.run(command, capture_output=True, text=True)
        return queue.returncode == 0 and array[0].job_id.partition("_")[0] not in queue.stdout.split()


def planned_arithmetic(options: Mapping[str, Any] | None) -> dict[str, str]:
    """`arithmetic` where the runs will train. A login node has no GPU, so on Slurm the options must tell."""
    if options is None or options.get("cluster") == "local":
        return arithmetic()
    asks_for_gpu = any(
        "gpu" in name.lower() or (name == "gres" and "gpu" in value) for name, value in options.items()
    )
    return arithmetic() | {"back end": "gpu" if asks_for_gpu else "cpu"}


def _typed(name: str, value: Any) -> Any:
    """A command line gives text where submitit takes a list or a boolean."""
    if not isinstance(value, str):
        return value
    if name in ("setup", "teardown"):
        return [value]
    if name == "srun_args":
        return shlex.split(value)
    return {"true": True, "false": False}.get(value.lower(), value) if name in SWITCHES else value


def _work(pickled: Path, jobs: Sequence[Job], folder: Path) -> None:
    import cloudpickle

    setup()
    study, expected, planned = cloudpickle.loads(pickled.read_bytes())
    if versions() != expected:
        raise MordjaxError(
            "mordjax or its libraries changed since these jobs were submitted. Run the study again."
        )
    if arithmetic() != planned:
        raise MordjaxError(
            f"These runs were planned for {planned}, but this node has {arithmetic()}. Ask for a GPU, as in "
            "--slurm gpus_per_node=1, if and only if JAX finds one on the nodes."
        )
    for _ in study.launch(jobs, folder, print):
        pass
