"""What a point may carry, in which units, and which values no radar can produce."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.floating[Any]]

POSITION = ("x", "y", "z")
PLANE = ("x", "y")
"""What every point has. A radar with no elevation has no z."""
UNITS = {"x": "m", "y": "m", "z": "m", "velocity": "m/s", "snr": "dB", "noise": "dB", "intensity": "linear"}
CHANNELS = tuple(UNITS)
NO_POINTS = {axis: np.zeros(0, np.float32) for axis in POSITION}
"""The channels of a recording with no point, which has not shown what else its radar measures."""

# Wide enough for a long-range automotive set-up; a serial error lands outside them.
LIMITS = {
    "x": (-400.0, 400.0),
    "y": (-400.0, 400.0),
    "z": (-400.0, 400.0),
    "velocity": (-100.0, 100.0),
    "snr": (-50.0, 150.0),
    "noise": (-200.0, 200.0),
    "intensity": (0.0, 1e15),
}
# For ready-made features: scaling sums thousands of their squares, which must fit in a float32.
_FEATURE_LIMITS = (-1e16, 1e16)


def has_points(channels: Container[str]) -> bool:
    """Whether these channels are those of points, and not ready-made features."""
    return "x" in channels and "y" in channels


def ratio_channels(ratio: Values) -> dict[str, Values]:
    """The tracking firmware's SNR, a power ratio: in dB, and as `intensity`, which stored models read."""
    with np.errstate(all="ignore"):  # A ratio of 0 has no logarithm, and is no reason to lose the point.
        return {"snr": np.clip(10 * np.log10(ratio), *LIMITS["snr"]), "intensity": ratio}


def at_origin(channels: Mapping[str, Values]) -> NDArray[np.bool_] | np.bool_:
    """Which points lie inside the antenna, as zeroed bytes and rows of padding do."""
    if not has_points(channels):
        return np.False_
    return (channels["x"] == 0) & (channels["y"] == 0) & (channels.get("z", 0) == 0)


def possible_points(channels: Mapping[str, Values]) -> NDArray[np.bool_]:
    """Which points are finite in every channel, inside `LIMITS`, and at some distance from the radar."""
    bounds = ((values, *LIMITS.get(name, _FEATURE_LIMITS)) for name, values in channels.items())
    within = np.logical_and.reduce([(values >= low) & (values <= high) for values, low, high in bounds])
    return within & ~at_origin(channels)
