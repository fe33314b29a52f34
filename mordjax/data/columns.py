"""What a table's column names mean."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from mordjax.errors import MordjaxError
from mordjax.recording import PLANE, POSITION, has_points

_FRAME_ENDINGS = ("", "id", "number", "num", "no", "nr", "index", "idx", "counter", "count")
_AXIS_FORMS = ("{}", "pos{}", "{}pos", "position{}", "{}position", "point{}", "{}coord", "{}coordinate")
SPELLINGS = {
    "frame": tuple(f"frame{ending}" for ending in _FRAME_ENDINGS),
    **{axis: tuple(form.format(axis) for form in _AXIS_FORMS) for axis in POSITION},
    "velocity": ("velocity", "radialvelocity", "dopplervelocity", "vel", "v", "vr", "doppler", "speed"),
    "snr": ("snr", "signaltonoise", "signaltonoiseratio"),
    "noise": ("noise", "noiselevel", "noisefloor"),
    "intensity": ("intensity", "peakval", "peakvalue", "peak"),
}
"""Letters and digits only, in lower case. Where a table has two spellings of one channel, the first wins."""

BINS = "Doppler bins"
_CACHED_NAMES = 4096  # The files of a dataset repeat one header.

_MEANINGS = {word: (channel, rank) for channel, words in SPELLINGS.items() for rank, word in enumerate(words)}
_UNIT = re.compile(r"[(\[]([^()\[\]]*)[)\]]$|[_ /](mm|cm|m|in|ft|mps|m/s|m_s|ms|kmh|km/h|db|linear)$")
_LEVEL_ENDINGS = {"db": "dB", "lin": "linear", "linear": "linear"}
_LEVEL_ENDINGS |= dict.fromkeys(["db10", "dbx10", "01db", "0p1db", "tenths", "tenthsdb", "tenthdb"], "0.1dB")
_LENGTH_ENDINGS = {"cm": "cm", "mm": "mm"} | dict.fromkeys(["meter", "meters", "metre", "metres"], "m")
_SPEED_ENDINGS = {
    **dict.fromkeys(["mps", "mpers", "mpersec"], "m/s"),
    **dict.fromkeys(["kph", "kmh", "kmph"], "km/h"),
    **{"mph": "mph", "cms": "cm/s", "cmps": "cm/s", "mms": "mm/s", "mmps": "mm/s"},
    **dict.fromkeys(["idx", "index", "bin", "bins", "binidx", "binindex"], BINS),
}
_ENDINGS = dict.fromkeys(POSITION, _LENGTH_ENDINGS) | {"velocity": _SPEED_ENDINGS}
_ENDINGS |= dict.fromkeys(["snr", "noise"], _LEVEL_ENDINGS)
_WITH_UNITS = {
    word + ending: (channel, unit)
    for channel, endings in _ENDINGS.items()
    for word in SPELLINGS[channel]
    for ending, unit in endings.items()
}

_OTHER_SPELLINGS = {
    "frame": ("numframe", "nframe", "fn"),
    "range": ("range", "distance", "dist", "rng", "r", "rho"),
    "azimuth": ("azimuth", "azimuthangle", "azim", "azi", "az", "bearing", "angle", "aoa"),
    "elevation": ("elevation", "elevationangle", "elev", "elv", "ele", "el"),
}
"""These mean nothing special in a table of ready-made features."""
_ANGLE_ENDINGS = dict.fromkeys(["deg", "degree", "degrees"], "deg")
_ANGLE_ENDINGS |= dict.fromkeys(["rad", "radian", "radians"], "rad")
_OTHER_ENDINGS = {
    "range": _LENGTH_ENDINGS | {"m": "m"},
    "azimuth": _ANGLE_ENDINGS,
    "elevation": _ANGLE_ENDINGS,
}
_OTHER_MEANINGS = {
    word + ending: (channel, unit, len(_MEANINGS) + rank)
    for channel, words in _OTHER_SPELLINGS.items()
    for rank, word in enumerate(words)
    for ending, unit in ({"": ""} | _OTHER_ENDINGS.get(channel, {})).items()
}

_RADAR = re.compile(r"(radar|sensor|device|board)(id|idx|index|no|nr|num|number|name|serial)?")
_LABEL = re.compile(r"(labels?|class(es)?|category|activity|gesture|action|truth|gt)\d*")
_QUALIFIER = re.compile(r"id|idx|index|name|code|encoded|no|num|number|true|ground|frame|s|ns|us|\d+")
_IDENTIFIER = re.compile(
    r"(labels?|class(es)?|truth|gt|timestamps?|ts|date(time)?|epoch|idx|id|unnamed|subject|user|session|trial"
    r"|recording|file(name)?|split|fold)\d*"
)
# These name a clock or a code when alone, and a measurement in `object_size` or `time_of_flight`.
_BOOKKEEPING = re.compile(
    r"(times?|t|elapsed|sec(ond)?s?|ms|index|row|sample|frame|target|obj(ect)?|true|domain|category|activity"
    r"|gesture|action)\d*"
)
_MEASUREMENT = re.compile(
    r"mean|avg|average|std|sd|var|variance|min|max|median|sum|count|num|n|points|range|snr|noise|velocity"
    r"|doppler|intensity|azimuth|elevation"
)


class Column(NamedTuple):
    """`channel` is None for a name that is neither a channel nor the frame number."""

    channel: str | None
    unit: str = ""
    rank: int = 0


@lru_cache(_CACHED_NAMES)
def letters(name: str) -> str:
    """A name's letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", name.lower())


@lru_cache(_CACHED_NAMES)
def understand(name: str) -> Column:
    """The channel and unit in a name such as `Frame #`, `Doppler (m/s)` or `x_mm`."""
    name = name.strip().lower()
    unit = _UNIT.search(name)
    stem = name[: unit.start()] if unit else name
    channel, rank = _MEANINGS.get(letters(stem), (None, 0))
    return Column(channel, unit[unit.lastindex or 0] if unit else "", rank)


@lru_cache(_CACHED_NAMES)
def understand_in_points(name: str) -> Column:
    """As `understand`, and also `velocity_kph` or `azimuth`, which a feature table keeps by name."""
    channel, unit = _WITH_UNITS.get(letters(name), (None, ""))
    column = understand(name)
    if column.channel:
        return column._replace(unit=BINS) if unit == BINS else column
    spelt = name.strip().lower().replace("°", "deg")
    if column.unit and (other := _OTHER_MEANINGS.get(letters(_UNIT.sub("", spelt)))):
        return Column(other[0], column.unit.replace("°", "deg"), other[2])
    if other := _OTHER_MEANINGS.get(letters(spelt)):
        return Column(*other)
    return Column(channel, unit, len(_MEANINGS) + (unit == BINS))


@lru_cache(_CACHED_NAMES)
def feature_name(name: str) -> str:
    """`Mean SNR`, `meanSNR` and `mean_snr` are one feature."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def choose_channels(names: Sequence[str], present: Sequence[str], where: str) -> set[str]:
    """Those of the `present` channels that a user means by `names`, with the axes that points need."""
    asked = [name.strip() for name in names if name.strip()]
    by_letters = {feature_name(name).replace("_", ""): name for name in present}
    chosen = set()
    for name in asked or [""]:
        meanings = (name, feature_name(name), understand_in_points(name).channel)
        found = next(
            (m for m in meanings if m in present), by_letters.get(feature_name(name).replace("_", ""))
        )
        if found is None:
            raise MordjaxError(
                f"{where} has no channel {name!r} in every recording. Choose from: {', '.join(present)}."
            )
        chosen.add(found)
    if has_points(present):
        chosen.update(PLANE if chosen.intersection(POSITION) else POSITION)
    return chosen


@lru_cache(_CACHED_NAMES)
def names_label(feature: str) -> bool:
    """`label`, `class_id` or `true_activity`, but not `gt_x` or `activity_level`."""
    words = feature.split("_")
    return any(map(_LABEL.fullmatch, words)) and all(
        _LABEL.fullmatch(w) or _QUALIFIER.fullmatch(w) for w in words
    )


def names_radar(name: str) -> bool:
    """`radar`, `sensor_id` or `Device No`."""
    return bool(_RADAR.fullmatch(letters(name)))


def names_measurement(feature: str) -> bool:
    return any(map(_MEASUREMENT.fullmatch, feature.split("_")))


@lru_cache(_CACHED_NAMES)
def may_name_bookkeeping(feature: str) -> bool:
    words = feature.split("_")
    return any(map(_LABEL.fullmatch, words)) or (
        any(_BOOKKEEPING.fullmatch(w) or _IDENTIFIER.fullmatch(w) for w in words)
        and not names_measurement(feature)
    )


@lru_cache(_CACHED_NAMES)
def names_bookkeeping(feature: str) -> bool:
    """Whether a name can only be that of a label, a clock or an identifier."""
    words = feature.split("_")
    is_plain = any(map(_IDENTIFIER.fullmatch, words)) or all(
        _BOOKKEEPING.fullmatch(word) or _QUALIFIER.fullmatch(word) for word in words
    )
    return not feature or (is_plain and may_name_bookkeeping(feature))
