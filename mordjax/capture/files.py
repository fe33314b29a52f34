"""Reading a raw capture from disk."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mordjax.capture.decoder import MAX_PACKET_BYTES, Decoder
from mordjax.capture.other_files import SAMPLE_BYTES, what_it_is
from mordjax.capture.packets import MAGIC, Packet, to_channels
from mordjax.capture.profiles import ProfileDecoder, ProfileFormat
from mordjax.capture.sidecar import read_sidecar
from mordjax.errors import MordjaxError
from mordjax.recording import FRAME_PERIOD, RangeProfile, Recording
from mordjax.recording.channels import NO_POINTS
from mordjax.recording.counters import Numbers
from mordjax.recording.log import EMPTY, HELD, LOST, FrameLog
from mordjax.recording.notes import Note, loss_notes
from mordjax.recording.profile import MAX_LEVEL, latest_rows

CHUNK_BYTES = 1 << 19

Block = tuple[list[int], dict[str, np.ndarray]]
"""The positions of some packets in their file, and their points."""
_NO_POINTS: Block = [], NO_POINTS
ProfileRecords = dict[ProfileFormat, dict[int, bytes]]
"""For each format, the position of each packet that has it, and its record."""


def read_capture(path: str | Path, *, frame_period: float | None = None) -> Recording:
    """The points and profiles in a file of data-port bytes. Damage and an empty scene are in its `notes`."""
    config, known_period = read_sidecar(Path(path))
    decoder = Decoder(config=config)
    counters, counts, blocks, records = _decode(path, decoder)
    profile = _profile(records, len(counters), decoder.profile_decoder) if decoder.has_profiles else None
    if not (blocks or profile or decoder.is_empty_scene):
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
    log = FrameLog.of(counters, kinds, is_complete=not decoder.skips_empty_frames)
    held = slice(None) if len(recording) == len(log) else recording.frame_numbers
    recording = replace(
        recording,
        frame_numbers=counters[held],
        frame_period=frame_period or known_period or FRAME_PERIOD,
        notes=tuple(notes),
        log=replace(log, profile=profile),
        profile=profile and profile.at(held),
    )
    return recording.with_empty_frames() if profile and not blocks else recording


def _profile(records: ProfileRecords, packets: int, decoder: ProfileDecoder) -> RangeProfile | None:
    """A row for each packet, in the usual format. One with no sound record repeats the one before it."""
    if not records:
        return None
    form = max(records, key=lambda form: len(records[form]))
    levels = decoder.levels(form, list(records[form].values()))
    if levels is None or 2 * np.count_nonzero(sound := levels.max(axis=1) <= MAX_LEVEL) <= len(levels):
        return None
    positions = np.array(list(records[form]))[sound]
    if len(positions) < packets:
        levels = levels[sound][latest_rows(positions, np.arange(packets))]
    return RangeProfile(levels, decoder.ranges(form, levels.shape[1]))


def _refuse_other_kinds(path: str | Path) -> None:
    with open(path, "rb") as file:
        sample = file.read(SAMPLE_BYTES)
    if MAGIC not in sample and (cause := what_it_is(sample)):
        raise MordjaxError(f"{path}: {cause}")


def _decode(path: str | Path, decoder: Decoder) -> tuple[Numbers, Numbers, list[list[Block]], ProfileRecords]:
    """Each packet's frame number and count of points, the blocks of each layout, and the profiles."""
    records: ProfileRecords = {}
    counters: list[int] = []
    counts: list[int] = []
    blocks: dict[object, list[Block]] = {}
    with open(path, "rb") as file:
        final = False
        while not final:
            final = not (data := file.read(CHUNK_BYTES))
            packets = decoder.split(data, final=final)
            if not (decoder.packets or decoder.damaged) and (final or file.tell() == 2 * MAX_PACKET_BYTES):
                _refuse_other_kinds(path)
            if decoder.points:  # Those that kept their points back were garbled after all.
                packets = [packet for packet in packets if packet.layout or not packet.point_count]
            groups: dict[object, dict[int, Packet]] = {}
            layout = lacks_side = form = None
            for position, packet in enumerate(packets, len(counters)):
                if packet.layout:
                    # Nearly every packet is like the one before, and comparing is quicker than hashing.
                    if packet.layout is not layout or (not packet.side_info) is not lacks_side:
                        layout, lacks_side = packet.layout, not packet.side_info
                        group = groups.setdefault((layout, lacks_side), {})
                    group[position] = packet
                if packet.profile_format:
                    if packet.profile_format is not form:
                        profiles = records.setdefault(form := packet.profile_format, {})
                    profiles[position] = packet.profile
            for key, group in groups.items():
                channels = to_channels(list(group.values()), decoder.doppler_step)
                blocks.setdefault(key, []).append((list(group), channels))
            counters += [packet.number for packet in packets]
            counts += [packet.point_count if packet.layout else 0 for packet in packets]
    return np.array(counters, np.int64), np.array(counts, np.int64), list(blocks.values()), records
