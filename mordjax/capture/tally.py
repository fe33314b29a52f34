"""What a decoder has seen, and what that means for the user."""

from mordjax.capture.config import Config
from mordjax.capture.formats import LONG_RANGE_POINTS
from mordjax.capture.layouts import FIXED_POINT, Layout
from mordjax.capture.packets import LOW_POWER_SDK, SIMULATED, firmware_name, firmware_of
from mordjax.recording.notes import Note

# Points, and what is worked out from them: tracks, micro-Doppler and classes.
_XWRL_POINT_RECORDS = {1, 7, 301, 308, 309, 310, 311, 317, SIMULATED}
# What the demos and the tracking labs send.
_USUAL_RECORDS = {*range(1, 14), *range(301, 320), *range(1000, 1022), SIMULATED}
_OTHER_FIRMWARE = "Flash TI's out-of-box demo, or export the points as a table with the lab's own visualizer."


class Tally:
    def __init__(self, doppler_step: float | None, config: Config | None) -> None:
        self.doppler_step = doppler_step or (config.doppler_step if config else None)
        self.received_bytes = 0
        self.discarded_bytes = 0
        self.packets = 0
        self.points = 0
        self.profiles = 0
        self.damaged = 0
        self.lost_frames = 0
        self.withheld = 0
        """Packets that count points in their header and carry no record of them."""
        self.capped = 0
        self.static_points = 0
        self.later_subframes = 0
        self.unread_subframes = 0
        self.cut_at_end = False
        self.skips_empty_frames = bool(config and config.skips_empty_frames)
        """Whether the board sends no packet for a frame in which it detects nothing."""
        self.last_frame: int | None = None
        self.firmware: tuple[int, int] | None = None
        """The version and platform words of the last good packet."""
        self.layout: Layout | None = None
        self.record_types: set[int] = set()
        self.last_records: list[int] | None = None
        self._whole_refused = 0
        self._refused_firmware = ""

    def count_records(self, kinds: list[int], firmware: tuple[int, int]) -> None:
        self.last_records, self.firmware = kinds, firmware
        is_xwrl = firmware[0] >> 24 >= LOW_POWER_SDK
        self.record_types.update(kinds)
        self.skips_empty_frames = is_xwrl and bool(kinds) and _XWRL_POINT_RECORDS.issuperset(kinds)

    def count_refused(self, header: tuple[int, ...], is_whole: bool) -> None:
        """A refused packet is whole if all the bytes that its header promises have come."""
        self.damaged += 1
        self._whole_refused += is_whole
        if header and (is_whole or not self._refused_firmware):
            self._refused_firmware = firmware_name(*firmware_of(header))

    @property
    def frame_count(self) -> int:
        return self.packets - self.later_subframes

    @property
    def simulated(self) -> bool:
        return SIMULATED in self.record_types

    @property
    def has_profiles(self) -> bool:
        """Whether most frames carry a range profile. A stray one is another record with a garbled type."""
        return 2 * self.profiles > self.frame_count

    @property
    def is_other_firmware(self) -> bool:
        """Whether the stream has no points for us because a lab that we do not know wrote it.

        Such a lab's empty packets may pass for the demo's. A poor link loses bytes, and leaves few whole.
        """
        if self.points:
            return False
        if self.record_types and all(
            0 < kind < 1 << 16 and kind not in _USUAL_RECORDS for kind in self.record_types
        ):
            return True
        return self._whole_refused > (max(1, self.packets // 10) if self.packets else 0)

    @property
    def is_empty_scene(self) -> bool:
        """Whether the radar sent frames and found nothing in them, as against keeping its points back."""
        return bool(self.packets) and not (self.points or self.withheld or self.is_other_firmware)

    def problem(self) -> str:
        """Why the bytes so far gave no point, and the fix."""
        if self.skips_empty_frames and not (self.packets or self.damaged) and self.received_bytes < 64:
            return (
                "no packets. With this .cfg the board sends none while it detects nothing. To record an "
                "empty scene, set the sixth argument of guiMonitor, for statistics, to 1. If the scene was "
                "not empty, check that this is the data port."
            )
        if not self.received_bytes:
            return "no bytes."
        types = ", ".join(map(str, sorted(self.record_types)[:20])) or "none"
        if self.is_other_firmware and self._whole_refused:
            return (
                f"unsupported firmware ({self._refused_firmware}): its packets arrive whole, but in the "
                f"format of a demo or lab that mordjax does not read. {_OTHER_FIRMWARE}"
            )
        if not self.firmware:
            if self.damaged > 1:
                return (
                    f"no packets: all {self.damaged:,} are shorter than their headers say. They are from a "
                    "lab that mordjax does not read, or the program that saved them dropped bytes."
                )
            if self.damaged or self.cut_at_end:
                return "no packets: the data is cut short before the first one ends. Record for longer."
            return (
                f"no packets in {self.received_bytes:,} bytes: TI's magic word never appears. "
                "The baud rate was wrong, or this is not the output of a radar's data port."
            )
        name = firmware_name(*self.firmware)
        if self.is_other_firmware:
            return f"unsupported firmware ({name}): a lab with records of type {types}. {_OTHER_FIRMWARE}"
        stream = f"no points in {self.packets:,} packets ({name})"
        if self.withheld:
            return (
                f"{stream}: the radar detects some but sends only records of type {types}. Set the points "
                "argument of guiMonitor to 1 in the .cfg. A lab, such as vital signs, may send no points."
            )
        return f"{stream}. The scene is empty, or clutterRemoval or the cfarCfg threshold hides it."

    def notes(self) -> list[Note]:
        """What a user should know about the stream. Starting or ending inside a packet is normal."""
        notes = []
        if self.simulated:
            notes.append(Note("simulated data, from the virtual radar", "simulated"))
        if self.damaged or self.lost_frames:
            text = (
                f"{self.lost_frames:,} frames lost, {self.damaged:,} packets damaged, "
                f"{self.discarded_bytes:,} bytes discarded"
            )
            notes.append(Note(text, "lost frames"))
        if self.withheld:
            text = f"{self.withheld:,} packets count points that they do not carry"
            notes.append(Note(text, "withheld points"))
        if self.capped:
            text = f"in {self.capped:,} frames the radar sent only {LONG_RANGE_POINTS} of its points"
            notes.append(Note(text, "capped points"))
        if self.static_points:
            text = f"the area scanner's {self.static_points:,} static points are left out"
            notes.append(Note(text, "static points"))
        if self.unread_subframes:
            text = f"{self.unread_subframes:,} subframes could not join their frame, and are left out"
            notes.append(Note(text, "subframes"))
        if self.layout is FIXED_POINT and not self.doppler_step:
            text = "no velocity: this firmware sends Doppler bins, and converting them takes the .cfg"
            notes.append(Note(text, "unit", "velocity"))
        return notes
