"""Reading a raw capture from disk."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mordjax.capture.decoder import Decoder
from mordjax.capture.packets import Packet, to_channels
from mordjax.capture.sidecar import read_sidecar
from mordjax.errors import MordjaxError
from mordjax.recording import FRAME_PERIOD, Recording
from mordjax.recording.notes import Note, loss_notes

CHUNK_BYTES = 1 << 19


def read_capture(path: str | Path, *, frame_period: float | None = None) -> Recording:
    """The points in a file of data-port bytes. Damage and lost frames are told in its `notes`."""
    config, known_period = read_sidecar(Path(path))
    decoder = Decoder(config.doppler_step if config else None)
    blocks: dict[object, list[tuple[list[int], list[int], dict[str, np.ndarray]]]] = {}
    with open(path, "rb") as file:
        final = False
        while not final:
            final = not (data := file.read(CHUNK_BYTES))
            groups: dict[object, list[Packet]] = {}
            for packet in decoder.split(data, final=final):
                if packet[1]:
                    groups.setdefault((packet[2], not packet[4]), []).append(packet)
            for layout, group in groups.items():
                block = [p[0] for p in group], [p[1] for p in group], to_channels(group, decoder.doppler_step)
                blocks.setdefault(layout, []).append(block)
    if not blocks:
        raise MordjaxError(f"{path}: {decoder.problem()}")

    # A recording has one set of channels, so a packet whose record type was garbled cannot join it.
    frames = {layout: sum(len(block[0]) for block in found) for layout, found in blocks.items()}
    usual = max(frames, key=frames.__getitem__)
    notes = decoder.notes()
    if odd := sum(frames.values()) - frames[usual]:
        notes.append(Note(f"{odd:,} frames left out, as their channels differ from the rest", "odd frames"))
    numbers, counts, channels = zip(*blocks[usual], strict=True)
    counters = np.concatenate(numbers).astype(np.int64)
    # Packets are told apart by position, since a counter that was reset can repeat the number before it.
    position = np.repeat(np.arange(len(counters)), np.concatenate(counts))
    points = {name: np.concatenate([block[name] for block in channels]) for name in channels[0]}
    recording = Recording.from_runs(position, points, name=str(path))
    # A packet has no cells to leave blank: a NaN in one is damage too.
    notes += loss_notes(points, blank=0, corrupt=recording.dropped_points)
    return replace(
        recording,
        frame_numbers=counters[recording.frame_numbers],
        frame_period=frame_period or known_period or FRAME_PERIOD,
        notes=tuple(notes),
    )
