"""What tracing gave in an earlier process, kept beside JAX's compilation cache.

JAX finds a program on disk by its trace, and tracing takes longer than answering for one file. Here an entry
is found by the function's name and settings, and by all the code and the machine behind it. Only `predict`
and `live` use it, because a Python program may have changed mordjax's code in memory.
"""

import hashlib
import os
import pickle
import platform
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import flax
import jax
import jaxlib
import numpy as np

from mordjax.errors import MordjaxError
from mordjax.files import write_atomically

_enabled = ContextVar("enabled", default=False)


@contextmanager
def reusing_traces() -> Iterator[None]:
    token = _enabled.set(True)
    try:
        yield
    finally:
        _enabled.reset(token)


def entry_for(function: Callable[..., Any], *settings: object) -> Path | None:
    """The file for this function and these settings, whose `repr` must be complete. None if none is kept."""
    folder = jax.config.values["jax_compilation_cache_dir"]
    if not (_enabled.get() and folder and os.path.isdir(folder)):
        return None
    variables = sorted(item for item in os.environ.items() if item[0].startswith(("JAX", "XLA", "MORDJAX")))
    key = _installation(), variables, function.__module__, function.__qualname__, settings
    return Path(folder, f"{hashlib.sha256(repr(key).encode()).hexdigest()}-trace")


def read_entry(entry: Path | None) -> Any:
    """None where it is absent or damaged. The compression has a checksum."""
    with suppress(OSError, zlib.error):
        return entry and pickle.loads(zlib.decompress(entry.read_bytes()))
    return None


def write_entry(entry: Path | None, value: object) -> None:
    if entry:
        with suppress(OSError, MordjaxError):  # A full disk only costs the next process its time.
            write_atomically(entry, zlib.compress(pickle.dumps(value), 1))


def remembered[Result](function: Callable[..., Result], *settings: object) -> Result:
    """`function(*settings)`, where both are mordjax's own code."""
    entry = entry_for(function, *settings)
    if (result := read_entry(entry)) is None:
        write_entry(entry, result := function(*settings))
    return result


@cache
def _installation() -> tuple[object, ...]:
    code = hashlib.sha256()
    for file in sorted(Path(__file__).parents[1].rglob("*.py")):
        code.update(file.read_bytes())
    versions = platform.python_version(), *(library.__version__ for library in (jax, jaxlib, flax, np))
    # The nodes of a cluster share a home folder, and may have different processors.
    processor = platform.node(), np.show_config("dicts")["SIMD Extensions"]
    return code.hexdigest(), versions, processor, [device.device_kind for device in jax.local_devices()]
