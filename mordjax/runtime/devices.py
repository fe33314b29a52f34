"""Process-wide JAX set-up, which entry points ask for and importing never does."""

import contextlib
import os
from pathlib import Path

import jax

from mordjax.runtime.disk_cache import tidy_cache
from mordjax.runtime.tuning import set_xla_flags

MAX_CPU_DEVICES = 64
MIN_COMPILE_TIME = "jax_persistent_cache_min_compile_time_secs"
JAX_MIN_COMPILE_TIME, OUR_MIN_COMPILE_TIME = 1.0, 0.05


def setup() -> None:
    """Make one CPU device of each core, and keep compiled programs on disk.

    `run_study`, `fit` and the commands call this. The number of devices is fixed by a process's first JAX
    operation, so call it yourself before any JAX work of your own. Settings that you made are kept.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if jax.config.values["jax_num_cpu_devices"] < 0 and "device_count" not in os.environ.get("XLA_FLAGS", ""):
        with contextlib.suppress(RuntimeError):  # JAX has started: runs still work, on the devices it has
            jax.config.update("jax_num_cpu_devices", min(cores, MAX_CPU_DEVICES))
    # JAX would reserve three quarters of a GPU, and leave too little for a second command.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    set_xla_flags()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        with contextlib.suppress(OSError, RuntimeError):  # no writable home: compile each time
            _use_disk_cache()


def _use_disk_cache() -> None:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mordjax"
    folder.mkdir(0o700, parents=True, exist_ok=True)  # JAX runs what it finds there
    if not os.access(folder, os.W_OK):
        return
    tidy_cache(folder)
    jax.config.update("jax_compilation_cache_dir", str(folder))
    is_default = jax.config.values[MIN_COMPILE_TIME] == JAX_MIN_COMPILE_TIME
    if is_default and MIN_COMPILE_TIME.upper() not in os.environ:
        jax.config.update(MIN_COMPILE_TIME, OUR_MIN_COMPILE_TIME)
