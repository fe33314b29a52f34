"""Points as range, azimuth and elevation: their x, y and z, and whether the angles are degrees or radians."""

from collections.abc import Mapping

import numpy as np

from mordjax.recording.channels import Values

ANGLES = ("azimuth", "elevation")
POLAR = ("range", *ANGLES)
DEGREES, RADIANS = "deg", "rad"
UNCLEAR_ANGLES = "its angles could be in degrees or in radians"
ASK_FOR_ANGLES = f"Give its `units`: azimuth={DEGREES} or azimuth={RADIANS}."
SEVERAL_ANGLES, MANY_ANGLES = 8, 30
"""Within ±1.6 degrees, this many different angles are unlikely, and this many are finer than a radar is."""
_RIGHT_ANGLE, _FULL_TURN = 1.58, 6.3
"""In radians, rounded up. A radar sees nothing beyond a right angle, though a logger may count from aside."""


def to_cartesian(metres: Values, azimuth: Values, elevation: Values | None) -> dict[str, Values]:
    """Azimuth runs from +y towards +x, and elevation towards +z, in radians. No elevation gives no z."""
    metres = np.where(metres < 0, np.inf, metres)  # A corrupt point, which is then dropped as one.
    ground = metres if elevation is None else metres * np.cos(elevation)
    plane = {"x": ground * np.sin(azimuth), "y": ground * np.cos(azimuth)}
    return plane if elevation is None else plane | {"z": metres * np.sin(elevation)}


def angles_of(columns: Mapping[str, Values]) -> Values:
    angles = np.concatenate([columns[name] for name in ANGLES if name in columns])
    return angles[np.isfinite(angles)]


def shown_unit(angles: Values, enough: int = SEVERAL_ANGLES) -> str | None:
    """The unit that these angles must be in, or None if they could be in either. A few may be corrupt."""
    sizes = abs(angles[angles != 0])
    if not len(sizes):
        return None
    if np.mean((sizes > _FULL_TURN) & (sizes <= 360)) > 0.02:
        return DEGREES
    if np.mean(sizes > _RIGHT_ANGLE) < 0.02 and len(np.unique(angles[:100_000])) >= enough:
        return RADIANS
    return None


def likelier_unit(angles: Values) -> str:
    return shown_unit(angles) or (DEGREES if (abs(angles) > _RIGHT_ANGLE).any() else RADIANS)
