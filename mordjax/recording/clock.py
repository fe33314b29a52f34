"""The frame period and the frame numbers, from the times at which frames arrived.

A computer's clock stamps a frame late, never early, and then the frames behind it arrive in a burst.
"""

import numpy as np
from numpy.typing import NDArray

from mordjax.recording.counters import Numbers

Times = NDArray[np.float64]


class AssumedPeriod(float):
    """A frame period that neither the file nor the user gave. No frame is resampled on its account."""


FRAME_PERIOD: float = AssumedPeriod(0.1)
SHORTEST_PERIOD, LONGEST_PERIOD = 0.003, 3.0
"""In seconds. They are a thousandfold apart, so a step between frames fits one of s, ms, µs and ns."""
_EARLY, _LATE = 0.5, 1.65
"""In frame periods: a shorter step is part of a burst, and a longer one skips a frame."""
_LONGEST_STEP = 2**31


def number_frames(times: Times, frame_period: float | None = None) -> tuple[Numbers, float]:
    """A number for each frame, from 0, and the frame period. `times` are in seconds, one for each frame.

    Numbers are skipped where frames are missing, and start again where the clock goes back.

    >>> numbers, period = number_frames(np.array([7.0, 7.101, 7.199, 7.3, 7.6, 7.7]))
    >>> numbers.tolist(), period
    ([0, 1, 2, 3, 6, 7], 0.1)
    """
    steps = np.diff(times)
    ticks = steps[steps >= SHORTEST_PERIOD]
    counts = np.ones(len(steps), np.int64)
    if len(ticks) and _is_rounded(steps, ticks):
        # A clock that ticks less often than frames arrive shows only the gaps that are longer than a tick.
        frame_period = frame_period or measure_period(times, np.arange(len(times)))
        unseen = np.maximum(steps - ticks.min(), 0) / (frame_period or FRAME_PERIOD)
        counts += np.rint(np.minimum(unseen, _LONGEST_STEP)).astype(np.int64)
    elif len(ticks):
        if not frame_period:
            rough = _count_periods(steps, _usual_step(ticks))
            frame_period = measure_period(times, np.r_[0, rough.cumsum()])
        counts = _count_periods(steps, frame_period or _usual_step(ticks))
    numbers = np.r_[0, counts.cumsum()][: len(times)]
    restarts = np.r_[False, steps < -(frame_period or FRAME_PERIOD)][: len(times)]
    return numbers - np.maximum.accumulate(numbers * restarts), frame_period or FRAME_PERIOD


def measure_period(times: Times, numbers: Numbers) -> float | None:
    """The seconds in which the frame number rises by 1, or None if the times keep no steady pace."""
    steps, counts = np.diff(times), np.diff(numbers)
    forward = (steps >= 0) & (counts > 0)
    steps, counts = steps[forward], counts[forward]
    firsts = np.flatnonzero(steps >= SHORTEST_PERIOD)
    if not len(firsts):
        return None
    is_coarse, is_rounded = 2 * len(firsts) <= len(steps), _is_rounded(steps, steps[firsts])
    steps, counts = np.add.reduceat(steps, firsts), np.add.reduceat(counts, firsts)
    if is_coarse:  # The file ends somewhere inside the clock's last tick.
        steps, counts = steps[:-1], counts[:-1]
    if len(steps) < (3 if is_coarse else 1):
        return None
    periods = steps / counts
    ratios = periods / np.quantile(periods, 0.5, method="lower")
    steady = (ratios > 1 / _LATE) & (ratios < _LATE)
    if is_rounded:  # One tick of the clock may hold now one frame and now two.
        steady |= (steps < _LATE * steps.min()) & (abs(counts - np.median(counts)) <= 1)
    period = steps[steady].sum() / counts[steady].sum()
    if steady.mean() < 0.5 or not SHORTEST_PERIOD <= period <= LONGEST_PERIOD:
        return None
    # The fewest digits that keep the last frame within a quarter of a period of its time.
    roundings = (float(f"{period:.{digits}g}") for digits in range(2, 18))
    return next(short for short in roundings if abs(short - period) * counts.sum() <= period / 4)


def _is_rounded(steps: Times, ticks: Times) -> bool:
    """Whether frames share a time because it was rounded, and not because a few arrived at once."""
    shared, is_regular = np.mean(steps == 0), np.mean(ticks < 1.01 * ticks.min()) > 0.9
    return bool(shared >= 0.5 or (shared > 0.03 and is_regular))


def _usual_step(steps: Times) -> float:
    usual, short = np.quantile(steps, [0.5, 0.15], method="lower")
    # Where most frames are empty and were not saved, the median is a multiple of the period.
    multiples = steps[steps < _LATE * usual] / short
    if 1.5 < usual / short < 4.5 and np.mean(abs(multiples - np.rint(multiples)) < 0.2) > 0.9:
        usual = short
    return float(steps[(steps > _EARLY * usual) & (steps < _LATE * usual)].mean())


def _count_periods(steps: Times, period: float) -> Numbers:
    """How many frame periods each step stands for. A late frame and the burst behind it are no gap."""
    periods = np.clip(steps / period, 0, _LONGEST_STEP)
    firsts = np.flatnonzero(periods >= _EARLY)
    counts = np.ones(len(steps), np.int64)
    if len(firsts):
        bursts = np.diff(firsts, append=len(steps)) - 1
        counts[firsts] = np.maximum(np.add.reduceat(periods, firsts) + 2 - _LATE - bursts, 1)
    return counts
