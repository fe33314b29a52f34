"""From a table's units to metres, m/s and dB."""

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mordjax.data.columns import BINS, understand_in_points
from mordjax.data.polar import ANGLES, DEGREES, POLAR, RADIANS, to_cartesian
from mordjax.errors import MordjaxError
from mordjax.recording import POSITION, UNITS
from mordjax.recording.channels import Values
from mordjax.recording.counters import runs
from mordjax.recording.notes import Note

TENTHS = "0.1dB"
GUESSES = {"snr": TENTHS, "noise": TENTHS, "velocity": BINS}
"""What whole numbers in a channel may be, other than its standard unit."""

_LENGTHS = {"m": "1", "cm": "1/100", "mm": "1/1000", "in": "0.0254", "inch": "0.0254", "ft": "0.3048"}
_SPEEDS = {"m/s": "1", "cm/s": "1/100", "mm/s": "1/1000", "km/h": "5/18", "mph": "0.44704"}
_LEVELS = {"db": "1", "linear": "1"}
_SCALES = dict.fromkeys(POSITION, _LENGTHS) | {"velocity": _SPEEDS, "snr": _LEVELS, "noise": _LEVELS}
_SCALES |= {"intensity": _LEVELS, "range": _LENGTHS}
_SCALES |= {angle: {DEGREES: str(np.pi / 180), RADIANS: "1"} for angle in ANGLES}
_SYNONYMS = dict.fromkeys(["mps", "ms", "m_s", "m/sec"], "m/s") | {"inches": "in"}
_SYNONYMS |= dict.fromkeys(["kmh", "kph", "kmph"], "km/h")
_SYNONYMS |= dict.fromkeys(["meter", "meters", "metre", "metres"], "m")
_SYNONYMS |= dict.fromkeys(["degree", "degrees"], DEGREES) | dict.fromkeys(["radian", "radians"], RADIANS)
_UNIT = re.compile(r"([0-9]{0,9}\.?[0-9]{1,12})?([a-z/_]+)")
_ASSIGNMENT = re.compile(r"(\w+)\s*=\s*([\d.,]*\s*[A-Za-z/]+)[\s,;]*")

# TI's radars report up to about 75 dB of SNR and 100 dB of noise.
_HIGHEST_DB = {"snr": 80, "noise": 150}
_HIGHEST_TENTHS = 2000


def parse_units(text: str) -> dict[str, str]:
    """`"snr=0.1dB x=mm"` as each channel's unit."""
    if _ASSIGNMENT.sub("", text).strip():
        raise MordjaxError(f"cannot read the units {text!r}. Write them like snr=0.1dB x=mm.")
    units = {}
    for name, unit in _ASSIGNMENT.findall(text):
        channel = understand_in_points(name).channel
        if channel not in _SCALES:
            raise MordjaxError(f"the units name {name!r}, which is none of {', '.join(_SCALES)}.")
        if _scale(channel, unit) is None:
            raise MordjaxError(_unknown_unit(channel, unit))
        units[channel] = unit
    return units


def metres_in(unit: str) -> float | None:
    """The length of a unit such as `mm`, or None if it is no length."""
    return float(scale[0]) if (scale := _scale("x", unit)) else None


def frame_share(mask: NDArray[np.bool_], frame: NDArray[np.int64]) -> float:
    """The share of points in `mask`, weighing frames alike: a garbled one can hold thousands of points."""
    if not len(frame):
        return 0.0
    starts, sizes = runs(frame)
    return float(np.mean(np.add.reduceat(mask, starts, dtype=np.int64) / sizes))


def to_standard_units(
    channels: Mapping[str, Values], units: Mapping[str, str]
) -> tuple[dict[str, Values], list[Note]]:
    """The channels in `UNITS`, and a note on each one that was converted or left out."""
    converted: dict[str, Values] = {}
    notes: list[Note] = []
    if "azimuth" in units and "azimuth" in channels:
        converted, notes = _from_polar(channels, units)
        channels = {name: values for name, values in channels.items() if name not in POLAR}
    for name, values in channels.items():
        unit = units.get(name)
        scale = _scale(name, unit) if unit else None
        if unit is None or (scale is None and name == "intensity"):
            converted[name] = values
        elif scale is None and name in POSITION:
            raise MordjaxError(_unknown_unit(name, unit))
        elif scale is None:
            text = f"{name} was left out: it is in {unit}, not {UNITS[name]}; `units` can give the scale"
            notes.append(Note(text, "unit", name))
        else:
            converted[name] = _convert(name, values, *scale)
            if converted[name] is not values:
                spelt = "tenths of a dB" if unit == TENTHS else unit
                notes.append(
                    Note(f"{name} was read as {spelt}, and converted to {UNITS[name]}", "unit", name)
                )
    return converted, notes


def _from_polar(
    channels: Mapping[str, Values], units: Mapping[str, str]
) -> tuple[dict[str, Values], list[Note]]:
    """The elevation has the azimuth's unit, unless it has its own."""
    units = {"range": "m", "elevation": units["azimuth"], **units}
    polar = {}
    for name in (name for name in POLAR if name in channels):
        if (scale := _scale(name, units[name])) is None:
            raise MordjaxError(_unknown_unit(name, units[name]))
        polar[name] = np.asarray(channels[name], np.float64) * float(scale[0])
    position = to_cartesian(polar["range"], polar["azimuth"], polar.get("elevation"))
    read = ", ".join(f"{name} in {units[name]}" for name in polar)
    return position, [Note(f"the positions were worked out from {read}", "unit", "azimuth")]


def whole_channels(frame: NDArray[np.int64], channels: Mapping[str, Values]) -> list[str]:
    """The levels and velocities that are whole numbers, as tenths of a dB and Doppler bins are."""
    whole = []
    for name in (name for name in GUESSES if name in channels and len(frame)):
        is_whole = ~(abs(channels[name] - np.rint(channels[name])) > 0)
        if is_whole.all() or (name != "velocity" and frame_share(is_whole, frame) > 0.9):
            whole.append(name)
    return whole


def guess_units(
    frame: NDArray[np.int64], channels: Mapping[str, Values], whole: Sequence[str]
) -> dict[str, str]:
    """The unit of each channel of whole numbers, as far as one table shows it."""
    high = [
        name
        for name, values in channels.items()
        if name in _HIGHEST_DB
        and frame_share((values > _HIGHEST_DB[name]) & (values < _HIGHEST_TENTHS), frame) > 0.25
    ]
    if unclear := [name for name in high if name not in whole]:
        name = unclear[0]
        raise MordjaxError(
            f"{name} is too large for dB. Give its `units`: {name}=linear, {name}=0.1dB or {name}=dB."
        )
    # SNR and noise share a unit, so a weak echo's SNR follows its noise.
    guessed = {name: TENTHS if high else "dB" for name in whole if name in channels}
    if "velocity" in guessed:
        guessed["velocity"] = BINS if are_bins(channels["velocity"]) else "m/s"
    return guessed


def are_bins(whole_velocities: Values) -> bool:
    """A still scene has one whole velocity and a coarse radar three, but speeds are not whole four times."""
    return len(np.unique(whole_velocities[np.isfinite(whole_velocities)])) > 3


def unit_name(channel: str, unit: str) -> str:
    """One spelling for each unit: `.10 db` is `0.1dB`."""
    if (scale := _scale(channel, unit)) is None:
        return unit
    factor, base = scale[0] / Fraction(_SCALES[channel][scale[1]]), scale[1]
    number = np.format_float_positional(float(factor), trim="-") if factor != 1 else ""
    return number + base.replace("db", "dB")


@lru_cache
def _scale(channel: str, unit: str) -> tuple[Fraction, str] | None:
    """A unit such as `0.1dB` as its exact factor and its base."""
    compact = "".join(unit.lower().replace(",", ".").split())
    match = _UNIT.fullmatch("0.1db" if compact in ("db10", "dbx10", "db*10") else compact)
    base = _SYNONYMS.get(match[2], match[2]) if match else ""
    if not match or base not in _SCALES[channel]:
        return None
    factor = Fraction(match[1] or 1) * Fraction(_SCALES[channel][base])
    return (factor, base) if factor else None


def _convert(channel: str, values: Values, factor: Fraction, base: str) -> Values:
    if factor != 1:
        values = np.asarray(values, np.float64)
        # Dividing by 10 gives the very numbers that the live decoder gives; multiplying by 0.1 does not.
        values = values * float(factor.numerator) / float(factor.denominator)
    if (base, UNITS[channel]) == ("linear", "dB"):
        return 10 * np.log10(values, dtype=np.float64)
    if (base, UNITS[channel]) == ("db", "linear"):
        return 10 ** (values / 10)
    return values


def _unknown_unit(channel: str, unit: str) -> str:
    known = ", ".join(_SCALES[channel]).replace("db", "dB")
    return f"{unit!r} is not a unit of {channel}. Use one of {known}, with a factor in front if need be."
