"""The format of a study's folder: `study.json` lists the runs, and `runs/KEY.npz` holds each finished one."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mordjax.data.frames import spread
from mordjax.errors import MordjaxError
from mordjax.files import write_atomically

FORMAT = 2
INDEX = "study.json"
OUTPUTS = (
    "results.csv",
    "summary.csv",
    "differences.csv",
    "classes.csv",
    "confusion.csv",
    "report.html",
    "table.md",
    "table.tex",
    "figures",
)

Index = dict[str, Any]
Record = dict[str, NDArray[Any]]
RunRow = Mapping[str, Any]
"""A run as the index lists it."""


def read_index(path: Path) -> Index:
    if not path.is_file():
        raise MordjaxError(f"{path.parent} holds no {path.name}. Give the --out folder of a study.")
    try:
        index = json.loads(path.read_bytes())
        newer = index["format"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise MordjaxError(
            f"{path} is damaged or not a study's. Move it away and run the study again; its runs are kept."
        ) from error
    if newer:
        raise MordjaxError(f"{path} has format {index['format']}, from a later mordjax. Upgrade mordjax.")
    return index


def check_folder(folder: Path) -> None:
    """Refuse a folder in which a study would overwrite what is not its own."""
    if (folder / INDEX).exists():
        read_index(folder / INDEX)
    elif folder.exists() and not folder.is_dir():
        raise MordjaxError(f"{folder} is a file. Give --out a folder.")
    elif not any(folder.glob("history/study-*.json")):
        for name in OUTPUTS:
            if (folder / name).exists():
                raise MordjaxError(f"{folder / name} is not from a study. Give --out another folder.")


def archive_path(folder: Path, index: Index) -> Path:
    """Where this list of runs stays once another study has used the folder."""
    runs = json.dumps([index["runs"], index["ceilings"]])
    return folder / "history" / f"study-{hashlib.sha256(runs.encode()).hexdigest()[:12]}.json"


def stored_shifts(folder: Path, index: Index) -> Index:
    """The entry `shifts` of an earlier index of the same runs, if there is one."""
    try:
        return {"shifts": read_index(archive_path(folder, index))["shifts"]}
    except (MordjaxError, KeyError):
        return {}


def write_index(folder: Path, index: Index) -> None:
    text = json.dumps(index)
    write_atomically(archive_path(folder, index), text)
    write_atomically(folder / INDEX, text)


def run_keys(index: Index) -> set[str]:
    return {run["key"] for run in index["runs"] + index["ceilings"]}


def run_path(folder: Path, key: str) -> Path:
    return folder / "runs" / f"{key}.npz"


def write_run(folder: Path, key: str, record: Mapping[str, Any]) -> None:
    content = io.BytesIO()
    np.savez_compressed(content, **record)
    write_atomically(run_path(folder, key), content.getvalue())


def read_run(folder: Path, key: str, names: Iterable[str] | None = None) -> Record | None:
    """A run's arrays, or None if it is absent or damaged, and so still to do."""
    try:
        with run_path(folder, key).open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
            return {name: stored[name] for name in names or stored.files}
    except (FileNotFoundError, zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError):
        return None


def as_ranges(starts: NDArray[np.integer]) -> NDArray[np.int32]:
    """Rising positions as rows of (first, count)."""
    firsts = np.flatnonzero(np.diff(starts, prepend=-2) != 1)
    return np.column_stack([starts[firsts], np.diff(firsts, append=len(starts))]).astype(np.int32)


def recording_of(offsets: NDArray[np.integer], frames: NDArray[np.integer]) -> NDArray[np.intp]:
    return np.searchsorted(offsets, frames, "right") - 1


def starts_in(offsets: NDArray[np.integer], part: NDArray[Any]) -> NDArray[np.integer]:
    """The first frames of a stored part, which holds ranges of windows, or a mask of the clips."""
    return offsets[:-1][part] if part.dtype == bool else spread(*part.T)


def recordings_in(offsets: NDArray[np.integer], part: NDArray[Any]) -> NDArray[np.integer]:
    """The recordings under a stored part, some perhaps twice. It is quicker than listing every window."""
    if part.dtype == bool:
        return np.flatnonzero(part)
    firsts, lasts = recording_of(offsets, part[:, 0]), recording_of(offsets, part.sum(axis=1) - 1)
    return spread(firsts, lasts - firsts + 1)
