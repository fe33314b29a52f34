"""The switch for all tuning, the options for XLA's compilers, and the one layout hint."""

import os
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import jax
from jax import Array, lax

SWITCH = "MORDJAX_TUNING"

CPU_OPTIONS: dict[str, int | str] = {
    "xla_cpu_prefer_vector_width": 512,
    # Features are finite, so a maximum need not look out for NaN. A run's weights are checked afterwards.
    "xla_cpu_enable_fast_min_max": True,
    # The first pass would undo `materialize`. The second splits a kernel between threads, though each core
    # has its own work, and leaves one of odd length unvectorised, ten times as slow.
    "xla_disable_hlo_passes": "cse_barrier_expander,cpu-parallel-task-assigner",
}
FAST_COMPILE_OPTIONS = {"xla_backend_optimization_level": 0}
"""For a small program that runs once, where optimising would cost more than it saves."""
LATENCY_OPTIONS = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
"""For one frame. Its kernels then run in turn, which is quicker than waking another thread for some."""

GPU_OPTIONS: dict[str, int | str] = {
    # A GPU adds a frame's points in whatever order its threads arrive. These apply without tuning too.
    "xla_gpu_deterministic_ops": True,
    "xla_gpu_enable_scatter_determinism_expander": True,  # Without it, a repeatable sum is a slow loop.
}

NO_UNROLLING = "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling=1"
"""A short loop that is unrolled is no longer vectorised. XLA takes this flag from the environment only."""
FLAG_CHECKED_BELOW = (0, 13)
"""An unknown flag in the environment aborts the process, so later versions of JAX are not given it."""


def tuning_enabled() -> bool:
    """False where `MORDJAX_TUNING=0` asks for plain Flax layers and XLA's own defaults."""
    return os.environ.get(SWITCH, "").strip().lower() not in ("0", "off", "no", "false")


def tuning_applies() -> bool:
    """All tuning is for a CPU."""
    return tuning_enabled() and jax.default_backend() == "cpu"


def full_precision() -> AbstractContextManager[object]:
    """Matrix products in all 32 bits, unless the user chose otherwise. A CPU has no other kind.

    An accelerator would round their inputs, and a distance is a difference of near-equal products.
    """
    if jax.default_backend() == "cpu" or jax.config.values["jax_default_matmul_precision"] is not None:
        return nullcontext()
    return jax.default_matmul_precision("highest")


def set_xla_flags() -> None:
    flags = os.environ.get("XLA_FLAGS", "")
    if (
        tuning_enabled()
        and jax.__version_info__ < FLAG_CHECKED_BELOW
        and "backend_extra_options" not in flags
    ):
        os.environ["XLA_FLAGS"] = f"{flags} {NO_UNROLLING}".strip()


def materialize(x: Array) -> Array:
    """`x`, which a CPU is to write to memory in row-major order before it is used.

    XLA would fuse its computation into that of its users, and a loop that is fused through a reshape or a
    transpose is no longer vectorised.
    """
    return _row_major_barrier(x) if isinstance(x, jax.core.Tracer) and tuning_applies() else x


@partial(jax.jit, inline=True)
def _row_major_barrier(x: Array) -> Array:
    from jax.experimental.layout import Layout, with_layout_constraint

    row_major = partial(with_layout_constraint, layouts=Layout(tuple(range(x.ndim))))
    # On both sides, because a gradient passes through in the other direction.
    return row_major(lax.optimization_barrier(row_major(x)))
