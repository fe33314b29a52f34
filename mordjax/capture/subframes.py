"""Joining the subframes of an advanced frame, which come as packets with one frame number."""

from mordjax.capture.packets import Packet
from mordjax.recording import MAX_FRAME_POINTS


def joined(first: Packet, later: Packet) -> Packet | None:
    """Both packets' points, with the first one's profile. None where their channels differ."""
    number, count, layout, points, scales, side = first[:6]
    if not later[2]:
        return first
    if not layout:
        return later[:6] + first[6:]
    if later[2] is not layout or bool(later[5]) != bool(side) or count + later[1] > MAX_FRAME_POINTS:
        return None
    return (
        number,
        count + later[1],
        layout,
        points + later[3],
        scales + later[4],
        side + later[5],
        *first[6:],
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
            if not self._held and packets and packets[-1][0] == packet[0]:
                self._held = packets.pop()
            whole = self._held and joined(self._held, packet)
            self.left_out += not whole and bool(packet[1])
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
