"""Recording a live radar into a dataset, so that whatever ends it keeps what was received."""

import math
import os
import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from io import FileIO
from itertools import count
from pathlib import Path

from mordjax.capture import sidecar
from mordjax.capture.radar import Radar
from mordjax.errors import MordjaxError
from mordjax.recording import Frame
from mordjax.recording.fields import BACKGROUND, checked_factors, checked_split, checked_value, column_name
from mordjax.recording.manifest import append_row, check_new_row
from mordjax.recording.manifest_file import MANIFEST_NAME
from mordjax.recording.sheet import value_text

BACKGROUND_SECONDS = 5.0


class Recorder:
    """Adds recordings to the dataset folder or manifest `data`. Checks its input before a radar starts.

    With `background`, they are of the empty scene, and have no label.
    """

    def __init__(
        self,
        data: str | Path,
        label: str | None = None,
        factors: Mapping[str, str] | None = None,
        *,
        background: bool = False,
    ) -> None:
        if background and label:
            raise MordjaxError(f"The empty scene is no class. Leave the label {label!r} out.")
        self.background = background
        data = Path(data).expanduser()
        self.manifest = data if data.suffix.lower() == ".csv" else data / MANIFEST_NAME
        where, factors = "The new recording", dict(factors or {})
        # `NA` stays as it was typed, so that the last check can refuse it by name.
        self.row = {"label": checked_value(where, "label", label) or value_text(label)}
        for name in [name for name in factors if column_name(name) == "split"]:
            self.row["split"] = checked_split(where, value := factors.pop(name)) or ""
            if value and not self.row["split"]:
                raise MordjaxError(f"{where}: split is {value!r}. Write train or test, or leave it out.")
        self.row |= checked_factors(where, factors)
        if background and self.row.setdefault(BACKGROUND, "yes") != "yes":
            raise MordjaxError(f"{where}: {BACKGROUND} marks the empty scene. Give the factor another name.")
        check_new_row(self.manifest, {"path": "recording.dat", **self.row}, background)

    def record(
        self,
        radar: Radar,
        seconds: float | None = None,
        progress: Callable[[float], None] | None = None,
        on_frame: Callable[[Frame], None] | None = None,
    ) -> Path:
        """Record until `seconds` have passed or Ctrl-C, calling `progress` with the time twice a second.

        By default only Ctrl-C ends it, but the empty scene takes `BACKGROUND_SECONDS`.
        `on_frame` gets each frame after its bytes are stored. The port is not read until it returns.
        """
        if seconds is None:
            seconds = BACKGROUND_SECONDS if self.background else math.inf
        failure, listing = "", None
        path, raw = self._create()
        # Another thread waits for the manifest's lock: the port's buffer holds a fraction of a second.
        with raw, ThreadPoolExecutor(1) as pool:
            decoder, began, marked, shown = radar.decoder, time.monotonic(), -math.inf, -math.inf
            try:
                with FileIO(sidecar.sidecar_path(path), "x") as log:
                    _write(log, sidecar.head(radar.config, radar.version, radar.port.baudrate, self.row))
                    for data in radar.chunks():
                        _write(raw, data)
                        arrived = _shown(decoder.feed(data), on_frame) if on_frame else decoder.split(data)
                        now = time.monotonic() - began
                        if (decoder.points or decoder.has_profiles) and not listing:
                            listing = pool.submit(self._list, path, radar)
                        # The simulator may play faster than life, so its times would give a wrong period.
                        if arrived and now >= marked + sidecar.MARK_SECONDS and not decoder.simulated:
                            _write(
                                log, sidecar.mark(marked := now, arrived[-1].number, decoder.received_bytes)
                            )
                        if progress and now >= shown + 0.5:
                            progress(shown := now)
                        if now >= seconds:
                            break
            except KeyboardInterrupt:
                pass
            except MordjaxError as error:
                failure = str(error)
            except OSError as error:
                failure = f"Writing stopped: {error.strerror}."
            decoder.flush()
            # Only the end shows that a radar without points saw an empty scene, and did not keep them back.
            if (decoder.points or decoder.has_profiles or decoder.is_empty_scene) and not listing:
                listing = pool.submit(self._list, path, radar)
            with suppress(OSError):
                os.fsync(raw.fileno())

        if not listing:
            failure = failure or f"{radar.port.port}: {decoder.problem()}"
            raise MordjaxError(f"{failure} The bytes are in {path}, which was not added to the manifest.")
        if unlisted := listing.exception():
            raise MordjaxError(
                f"{failure} The recording is kept in {path}, but add its row by hand: {unlisted}".lstrip()
            )
        if failure:
            raise MordjaxError(f"{failure} The {decoder.frame_count:,} frames received are kept in {path}.")
        return path

    def _create(self) -> tuple[Path, FileIO]:
        self.manifest.parent.mkdir(parents=True, exist_ok=True)
        label = "_".join(re.findall("[A-Za-z0-9]+", self.row["label"]))[:40]
        label = label or (BACKGROUND if self.background else "recording")
        stem = f"{label}-{datetime.now():%Y%m%d-%H%M%S}"
        attempts = count(1)
        while True:
            path = self.manifest.with_name(f"{stem}-{next(attempts)}.dat")
            with suppress(FileExistsError):
                if not sidecar.sidecar_path(path).exists():
                    return path, FileIO(path, "x")

    def _list(self, path: Path, radar: Radar) -> None:
        row = {"path": path.name, **self.row}
        if radar.frame_period:
            row["frame_period"] = str(radar.frame_period)
        if radar.decoder.simulated:
            row["simulated"] = "yes"
        append_row(self.manifest, row)


def _shown(frames: list[Frame], on_frame: Callable[[Frame], None]) -> list[Frame]:
    for frame in frames:
        on_frame(frame)
    return frames


def _write(file: FileIO, data: bytes) -> None:
    """Unbuffered, so that the bytes outlive the process. A nearly full disk takes only some at a time."""
    while data:
        data = data[file.write(data) :]
