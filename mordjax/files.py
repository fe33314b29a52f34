"""Writing files that are never left half done, and CSV cells that a spreadsheet does not run."""

import os
import re
import secrets
import shutil
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mordjax.errors import FileInUseError, MordjaxWarning

RETRY_SECONDS = (0.01, 0.05, 0.2, 0)  # On Windows, a virus scanner holds each new file for a moment.
NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?")
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


def safe_cell(text: str) -> str:
    """`text` as a CSV cell that a spreadsheet shows as text: `=1+1` gains an apostrophe, `-5` does not."""
    return f"'{text}" if _FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def plain_cell(cell: str) -> str:
    """Undo `safe_cell`."""
    return cell[1:] if safe_cell(cell[1:]) == cell else cell


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` once the block has ended without error."""
    if path.exists() and not path.is_file():
        yield path  # A pipe or a device is written to, never replaced.
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    # The suffix is kept because libraries choose a format by it.
    temporary = path.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary)
        _replace(temporary, path)
    except OSError as error:
        if error.errno and str(error.filename or temporary) == str(temporary):
            error.filename = str(path)  # A full disk names no file, and the temporary one means nothing.
        raise
    finally:
        temporary.unlink(missing_ok=True)


def _replace(temporary: Path, path: Path) -> None:
    for pause in RETRY_SECONDS:
        try:
            temporary.replace(path)
            return
        except PermissionError:
            time.sleep(pause)
    raise FileInUseError(
        f"{path} is open in another program, such as Excel, or is read-only. Close it and try again."
    )


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write a whole file, text as UTF-8, so that a crash leaves either the old one or the new one."""
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def write_or_keep_beside(path: Path, content: str | bytes) -> None:
    """As `write_atomically`, for one of many results: a file that is in use must not cost the others."""
    try:
        write_atomically(path, content)
    except FileInUseError:
        copy = path.with_stem(f"{path.stem}-new-{time.strftime('%Y%m%d-%H%M%S')}")
        write_atomically(copy, content)
        message = f"{path} is open in another program, and is out of date. The new one is {copy}."
        warnings.warn(message, MordjaxWarning, stacklevel=2)


def check_room(folder: Path, size: int) -> None:
    """Raise unless `size` bytes can be written in `folder`. Only writing them finds out about a quota."""
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(os.urandom(size))  # Zeros would take no room on a disk that compresses.
            probe.flush()
    except OSError as error:
        error.filename = str(folder)
        raise
