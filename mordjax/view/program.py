"""Running Rerun's own program: the viewer, and the tool that joins drawings into one file."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from mordjax.errors import MordjaxError
from mordjax.files import replacing

NO_STATISTICS = {"CI": "1"}
"""Rerun then sends no usage statistics, unless the user sets FORCE_RERUN_ANALYTICS=1."""
VIEWER = ("rerun_cli", "--bind", "127.0.0.1", "--port", "auto", "--hide-welcome-screen", "-")
"""With a port of its own, it never hands the data to a viewer that is running already.

It reads its standard input, since it would list only one of the recordings in a file that is named.
"""
MEMORY_LIMIT = "2GiB"
"""Past it, the viewer of a live radar forgets the oldest frames."""


def require_rerun() -> None:
    if not find_spec("rerun_cli"):
        raise MordjaxError('The viewer needs Rerun. Install the extra: pip install "mordjax[view]"')


def check_destination(path: Path) -> None:
    if path.suffix.lower() != ".rrd" or path.is_dir():
        raise MordjaxError(f"--save is {path}. Give the name of a file that ends in .rrd.")


def start_module(*arguments: str | Path, **options: Any) -> subprocess.Popen[bytes]:
    """Run a Python module with this process's packages, and none that lie in the user's folder."""
    environment = {
        **os.environ,
        **NO_STATISTICS,
        "PYTHONPATH": os.pathsep.join(sys.path),
        "RUST_LOG": "error",
    }
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, **options}
    return subprocess.Popen([sys.executable, "-P", "-m", *arguments], env=environment, **options)


def start_in_background(*arguments: str, **options: Any) -> subprocess.Popen[bytes]:
    """Ctrl-C does not reach it, so that the window stays and a file is finished."""
    if sys.platform == "win32":
        return start_module(*arguments, creationflags=subprocess.CREATE_NEW_PROCESS_GROUP, **options)
    return start_module(*arguments, start_new_session=True, **options)


def failure_reason(log: IO[bytes]) -> str:
    """Why a program failed, from its standard error."""
    log.seek(0)
    lines = [line for line in log.read().decode(errors="replace").splitlines() if line.strip()]
    return lines[-1].strip().rpartition(": ")[2].rstrip(".") if lines else "it gave no reason"


def viewer_failure(log: IO[bytes]) -> str:
    return f"The viewer stopped: {failure_reason(log)}. With no screen, use mordjax view --save OUT.rrd."


def save_drawings(drawings: IO[bytes], path: Path) -> None:
    """Drawings that lie end to end lack the one index that Rerun's readers need."""
    drawings.seek(0)
    with replacing(path) as temporary, TemporaryFile() as log:
        if start_module("rerun_cli", "rrd", "merge", "-o", temporary, stdin=drawings, stderr=log).wait():
            raise MordjaxError(f"{path} could not be written: {failure_reason(log)}.")


def open_viewer(drawings: IO[bytes]) -> None:
    """Returns when its window is closed."""
    drawings.seek(0)
    with TemporaryFile() as log:
        if start_module(*VIEWER, stdin=drawings, stderr=log).wait():
            raise MordjaxError(viewer_failure(log))
