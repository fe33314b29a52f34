"""Joining the subframes of an advanced frame, which come as packets with one frame number."""

from mordjax.capture.packets import Packet
from mordjax.recording import MAX_FRAME_POINTS


def joined(first: Packet, later: Packet) -> Packet | None:
    """Both packets' points, with the first one's profile. None where their channels differ."""
    if not later.layout:
        return first
    if not first.layout:
        return later._replace(
            profile_format=first.profile_format,
            profile=first.profile,
            skips_empty_frames=first.skips_empty_frames,
        )
    count = first.point_count + later.point_count
    is_alike = later.layout is first.layout and bool(later.side_info) == bool(first.side_info)
    if not is_alike or count > MAX_FRAME_POINTS:
        return None
    return first._replace(
        point_count=count,
        points=first.points + later.points,
        scales=first.scales + later.scales,
        side_info=first.side_info + later.side_info,
    )


class Subframes:
    """Holds a frame back until its last subframe has come, or the next frame.

    Which one is the last comes from the .cfg, or else shows in the first frame.
    """

    def __init__(self, count: int) -> None:
        self.last = count - 1
        self.left_out = 0
        self._held: Packet | None = None

    def add(self, packet: Packet, index: int, continues: bool, packets: list[Packet]) -> None:
        """`continues` says that the packet has the frame number of the one before."""
        if not continues:
            self.release(packets)
        else:
            self.last = max(self.last, index)
            if not self._held and packets and packets[-1].number == packet.number:
                self._held = packets.pop()
            whole = self._held and joined(self._held, packet)
            self.left_out += not whole and bool(packet.point_count)
            if not self._held:
                return
            packet = whole or self._held
        self._held = packet
        if index >= self.last:
            self.release(packets)

    def release(self, packets: list[Packet]) -> None:
        if self._held:
            packets.append(self._held)
            self._held = None
