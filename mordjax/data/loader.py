"""A dataset from its manifest."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from mordjax.data.conventions import settle_units
from mordjax.data.dataset import Dataset, Entry
from mordjax.data.identifiers import drop_identifiers
from mordjax.data.labels import check_label
from mordjax.data.readers import CAPTURE_SUFFIXES, read_recording
from mordjax.data.simulator import simulate
from mordjax.errors import MordjaxError
from mordjax.recording import Recording
from mordjax.recording.fields import BAG_SUFFIXES
from mordjax.recording.manifest import ManifestRow, read_manifest
from mordjax.recording.manifest_file import MANIFEST_NAME, MANIFEST_NAMES
from mordjax.recording.notes import of_kind
from mordjax.recording.sheet import spelling_key

MAX_THREADS = 8


def load_dataset(source: str | os.PathLike[str] | Dataset) -> Dataset:
    """Load a folder with `recordings.csv`, the manifest at a path, `sim:static` or `sim:moving`."""
    if isinstance(source, Dataset):
        return source
    if str(source).startswith("sim:"):
        return simulate(str(source))
    path = Path(source).expanduser()
    wanted = [path / name for name in MANIFEST_NAMES] if path.is_dir() else [path]
    if not (manifest := next(filter(None, (_locate(file, {}) for file in wanted)), None)):
        raise MordjaxError(
            f"{wanted[0]} does not exist. Give a manifest, a folder with one, sim:static or sim:moving."
        )
    if manifest.suffix.lower() in (*CAPTURE_SUFFIXES, *BAG_SUFFIXES, ".parquet", ".gz", ".npy"):
        raise MordjaxError(f"{manifest} is one recording, not a dataset. List it in a {MANIFEST_NAME}.")
    rows = read_manifest(manifest)
    if not rows:
        raise MordjaxError(f"{manifest} lists no recordings. Add a row for each file.")
    if all(row.background for row in rows):
        raise MordjaxError(f"{manifest} lists only the empty scene. Add recordings of things in it.")
    keys = [(row.path, row.columns, row.units, row.frame_period, row.topic) for row in rows]
    first_rows: dict[object, ManifestRow] = {}
    for key, row in zip(keys, rows, strict=True):
        first_rows.setdefault(key, row)
    files = read_files(manifest, list(first_rows.values()))
    features = [recording for recording in files if not recording.has_points]
    points = [recording for recording in files if recording.has_points and recording.offsets[-1]]
    if points and features:
        raise MordjaxError(
            f"{manifest}: {points[0].name} holds points, but {features[0].name} has no x and y. "
            "A dataset is all points or all ready-made features."
        )
    if points:  # Beside points, a capture with profiles and no point is an empty scene like any other.
        files = [file if file.offsets[-1] else file.without_empty_frames() for file in files]
    by_key = dict(zip(first_rows, settle_units(files)[0], strict=True))
    entries = _entries(manifest, rows, [by_key[key] for key in keys])
    # The virtual radar marks its own bytes, for when they are copied into another dataset.
    marked = any(of_kind(recording.notes, "simulated") for recording in files)
    simulated = marked or any(row.simulated for row in rows)
    return drop_identifiers(Dataset(tuple(entries), str(source), simulated=simulated))


def _entries(manifest: Path, rows: Sequence[ManifestRow], files: Sequence[Recording]) -> Iterator[Entry]:
    """Each row's part of its file."""
    # A row for the whole of such a file is a stretch too, so that it is known to overlap the others.
    in_stretches = {id(file.offsets) for row, file in zip(rows, files, strict=True) if row.is_stretch}
    counted = set()
    for row, file in zip(rows, files, strict=True):
        try:
            recording = file.cut(row.start, row.end) if id(file.offsets) in in_stretches else file
        except MordjaxError as error:
            hint = "If start and end are factors, rename them."
            raise MordjaxError(f"{manifest}, line {row.line}: {error} {hint}") from None
        try:
            check_label(recording, None if row.background else row.label)
        except MordjaxError as error:
            raise MordjaxError(f"{manifest}, line {row.line}: {error}") from None
        if recording.stretch and file.dropped_points and file not in counted:
            counted.add(file)  # A file's first stretch stands for the points that the file lost.
            recording = replace(recording, dropped_points=file.dropped_points)
        entry = Entry(recording, row.label, row.factors, row.split, background=row.background)
        yield entry.with_label(row.label) if row.label and recording.labels is not None else entry


def read_files(manifest: Path, rows: Sequence[ManifestRow]) -> list[Recording]:
    """The whole file of each row. One that is named in several ways is read once."""
    listings: dict[Path, dict[str, list[str]]] = {}
    paths = [manifest.parent / os.path.expanduser(row.path.replace("\\", "/")) for row in rows]
    files = [_locate(path, listings) for path in paths]
    if missing := [row for row, file in zip(rows, files, strict=True) if not file]:
        others = f", nor do {len(missing) - 1} more" if missing[1:] else ""
        raise MordjaxError(
            f"{manifest}, line {missing[0].line}: {missing[0].path!r} does not exist{others}. "
            "Write each path from the manifest's folder."
        )
    jobs = [(file, r.columns, r.units, r.frame_period, r.topic) for r, file in zip(rows, files, strict=True)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as pool:
        distinct = dict.fromkeys(jobs)
        results = pool.map(
            lambda j: read_recording(j[0], columns=j[1], units=j[2], frame_period=j[3], topic=j[4]), distinct
        )
        read = dict(zip(distinct, results, strict=True))
    return [replace(read[job], name=row.path) for job, row in zip(jobs, rows, strict=True)]


def _locate(path: Path, listings: dict[Path, dict[str, list[str]]]) -> Path | None:
    """`path`, or the only one that differs from it in letter case, as Windows and macOS would find it."""
    if os.path.exists(path):
        return path
    folder = _locate(path.parent, listings) if path.parent != path else None
    if not folder or not folder.is_dir():
        return None
    if folder not in listings:
        listings[folder] = {}
        for name in os.listdir(folder):
            listings[folder].setdefault(spelling_key(name), []).append(name)
    alike = listings[folder].get(spelling_key(path.name), [])
    return folder / alike[0] if len(alike) == 1 else None
