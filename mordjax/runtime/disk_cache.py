"""Keeping JAX's compilation cache whole and small.

JAX writes an entry in place and never replaces one, so one cut short by a kill or a full disk would cost a
warning and a compilation in every later run. JAX's own size limit is not used: the same accident can leave an
entry without its time stamp, after which nothing more is stored.
"""

import contextlib
from pathlib import Path

MAX_BYTES = 512 << 20


def tidy_cache(folder: Path) -> None:
    """Delete the entries that are damaged, and those least recently used beyond `MAX_BYTES`."""
    # Another process may be tidying too, and a later JAX may move the function; neither should stop a run.
    with contextlib.suppress(OSError, ImportError):
        from jax._src.compilation_cache import decompress_executable

        stamp = folder / "checked"
        checked = stamp.stat().st_mtime_ns if stamp.exists() else 0
        entries = {entry: entry.stat() for entry in (*folder.glob("*-cache"), *folder.glob("*-trace"))}
        total = 0
        for entry, status in sorted(entries.items(), key=lambda item: -item[1].st_atime):
            if (total := total + status.st_size) > MAX_BYTES:
                entry.unlink()
            elif status.st_mtime_ns >= checked and entry.name.endswith("-cache"):
                try:
                    decompress_executable(entry.read_bytes())
                except Exception:  # Each of the compressors that JAX may use has its own error.
                    entry.unlink()
        stamp.touch()
