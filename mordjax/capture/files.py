"""Reading a raw capture from disk."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mordjax.capture.decoder import Decoder
from mordjax.capture.packets import Packet, to_channels
from mordjax.capture.sidecar import read_sidecar
from mordjax.errors import MordjaxError
from mordjax.recording import FRAME_PERIOD, POSITION, Recording
from mordjax.recording.counters import Numbers
from mordjax.recording.log import EMPTY, HELD, LOST, FrameLog
from mordjax.recording.notes import Note, loss_notes

CHUNK_BYTES = 1 << 19

Block = tuple[list[int], dict[str, np.ndarray]]
"""The positions of some packets in their file, and their points."""
_NO_POINTS: Block = [], {axis: np.zeros(0, np.float32) for axis in POSITION}


def read_capture(path: str | Path, *, frame_period: float | None = None) -> Recording:
    """The points in a file of data-port bytes. Damage, lost frames and an empty scene are in its `notes`."""
    config, known_period = read_sidecar(Path(path))
    decoder = Decoder(config.doppler_step if config else None)
    counters, counts, blocks = _decode(path, decoder)
    if not (blocks or is_empty_scene(decoder)):
        raise MordjaxError(f"{path}: {decoder.problem()}")

    # A recording has one set of channels, so a packet whose record type was garbled cannot join it.
    usual = max(blocks, key=lambda found: sum(len(packets) for packets, _ in found), default=[_NO_POINTS])
    packets = np.concatenate([packets for packets, _ in usual]).astype(np.intp)
    notes = decoder.notes()
    if odd := np.count_nonzero(counts) - len(packets):
        notes.append(Note(f"{odd:,} frames left out, as their channels differ from the rest", "odd frames"))
    if not blocks:
        notes.append(Note(decoder.problem().rstrip("."), "no points"))
    points = {name: np.concatenate([channels[name] for _, channels in usual]) for name in usual[0][1]}
    # Packets are told apart by position, since a counter that was reset can repeat the number before it.
    recording = Recording.from_runs(np.repeat(packets, counts[packets]), points, name=str(path))
    # A packet has no cells to leave blank: a NaN in one is damage too.
    notes += loss_notes(points, blank=0, corrupt=recording.dropped_points)
    kinds = np.where(counts, LOST, EMPTY)
    kinds[recording.frame_numbers] = HELD
    return replace(
        recording,
        frame_numbers=counters[recording.frame_numbers],
        frame_period=frame_period or known_period or FRAME_PERIOD,
        notes=tuple(notes),
        log=FrameLog.of(counters, kinds, is_complete=True),
    )


def is_empty_scene(decoder: Decoder) -> bool:
    """Whether the radar sent frames and found nothing in them, as against keeping its points back."""
    return decoder.packets > decoder.later_subframes and not decoder.points and not decoder.withheld


def _decode(path: str | Path, decoder: Decoder) -> tuple[Numbers, Numbers, list[list[Block]]]:
    """Each packet's frame number and count of points, and the blocks of points of each layout."""
    counters: list[int] = []
    counts: list[int] = []
    blocks: dict[object, list[Block]] = {}
    with open(path, "rb") as file:
        final = False
        while not final:
            final = not (data := file.read(CHUNK_BYTES))
            packets = decoder.split(data, final=final)
            groups: dict[object, dict[int, Packet]] = {}
            for position, packet in enumerate(packets, len(counters)):
                if packet[1]:
                    groups.setdefault((packet[2], not packet[4]), {})[position] = packet
            for layout, group in groups.items():
                channels = to_channels(list(group.values()), decoder.doppler_step)
                blocks.setdefault(layout, []).append((list(group), channels))
            counters += [packet[0] for packet in packets]
            counts += [packet[1] for packet in packets]
    return np.array(counters, np.int64), np.array(counts, np.int64), list(blocks.values())
