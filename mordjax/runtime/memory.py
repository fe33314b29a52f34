"""How much memory this process has, and how much it may have."""

import ctypes
import platform
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil
import pyarrow

OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By controller: none is named in version 2 of cgroups."""


def memory_in_use() -> int:
    return psutil.Process().memory_info().rss


def memory_limit() -> int:
    """In bytes: the machine's memory, or less in a container or a Slurm job, which psutil does not see."""
    return min([psutil.virtual_memory().total, *_cgroup_limits()])


def release_memory() -> None:
    """Hand back what reading tables and compiling have freed. The allocators would keep it."""
    pyarrow.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _cgroup_limits() -> Iterator[int]:
    """Those of this process's control group, and of each group that it lies in."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller in LIMIT_FILES:
            group = PurePosixPath(name).relative_to("/")
            for folder in (group, *group.parents):
                file = CGROUP_ROOT / controller / folder / LIMIT_FILES[controller]
                if file.exists() and (text := file.read_text().strip()).isdecimal():
                    yield int(text)
