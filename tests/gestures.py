"""Gestures and activities from a radar with no elevation, as lists of frames, and files made of them."""

from itertools import product

import numpy as np

import mordjax as mj
from mordjax.capture import encode_frame
from mordjax.data import write_table

SPEEDS = {"tap": 0.8, "hold": 0.8, "double": 0.8, "swipe": -0.8, "push": 0.8, "pull": -0.8, "rest": 0.0}
GESTURES = ("double", "hold", "swipe", "tap")
"""`tap` differs from `hold` only in its duration, and `double` only in a pause."""
PAUSE = 4
"""The frames that `double` skips."""
CHANNELS = ("x", "y", "velocity")


def frames_of(rng, label, numbers, points=(4, 8)):
    def frame(number):
        values = rng.normal([[0], [1], [SPEEDS[label]]], 0.1, (3, rng.integers(*points))).astype(np.float32)
        return mj.Frame(int(number), dict(zip(CHANNELS, values, strict=True)))

    return [frame(number) for number in numbers]


def strays(rng, numbers):
    """One point in each frame."""
    return frames_of(rng, "rest", numbers, points=(1, 2))


def gesture(rng, label, first=0, length=None):
    length = length or rng.integers(*{"tap": (1, 5), "swipe": (1, 15)}.get(label, (11, 15)))
    numbers = first + np.arange(length)
    if label == "double":
        numbers = np.delete(numbers, range(4, 4 + PAUSE))
    return frames_of(rng, label, numbers)


def joined(frames, name="scene", labels=None):
    """`labels` has one for each frame."""
    numbers = np.concatenate([np.full(len(channels["x"]), number) for number, channels in frames])
    points = {key: np.concatenate([channels[key] for _, channels in frames]) for key in frames[0].channels}
    return mj.Recording.from_points(numbers, points, name=name, labels=labels)


def clips(seed=0, takes=8, rooms=("hall", "yard")):
    """Each gesture `takes` times in each room. The last two takes are marked test."""
    rng, entries = np.random.default_rng(seed), []
    for room, take, label in product(rooms, range(takes), GESTURES):
        recording = joined(gesture(rng, label), f"{len(entries):03}.csv")
        entries.append(mj.Entry(recording, label, {"room": room}, "test" if take >= takes - 2 else "train"))
    return mj.Dataset(tuple(entries), "gestures")


def session(seed, labels, pause=20):
    """Gestures with two stray points in each pause; and the first frame, last frame and label of each."""
    rng, frames, truth, first = np.random.default_rng(seed), [], [], 1
    for label in labels:
        own = gesture(rng, label, first)
        truth.append((first, last := own[-1].number, label))
        frames += own + strays(rng, [last + 8, last + 13])
        first = last + pause
    return frames, truth


def activities(seed, stays, name="shift.csv"):
    """A recording with frame labels, from (label, frames). A label of None is a pause with stray points."""
    rng, frames, labels, first = np.random.default_rng(seed), [], [], 1
    for label, length in stays:
        numbers = range(first, first := first + length)
        own = frames_of(rng, label, numbers) if label else strays(rng, numbers[3::4])
        frames, labels = frames + own, labels + [label or ""] * len(own)
    return joined(frames, name, labels)


def shifts(seed=0, rooms=("hall", "yard")):
    """Four recordings in each room, in which three activities follow each other. The last is marked test."""
    rng, entries = np.random.default_rng(seed), []
    for room, take in product(rooms, range(4)):
        stays = [(label, rng.integers(14, 22)) for label in rng.permutation(["push", "pull", "rest"])]
        recording = activities(rng, stays, f"{len(entries):03}.csv")
        entries.append(mj.Entry(recording, None, {"room": room}, "test" if take == 3 else "train"))
    return mj.Dataset(tuple(entries), "shifts")


def with_empty(frames):
    """As a radar sends them: with an empty frame for each number that they skip."""
    held = dict(frames)
    return [mj.Frame(n, held.get(n, {})) for n in range(frames[0].number, frames[-1].number + 1)]


def write_frames(frames, path):
    """As a capture or a table, by the suffix. A packet has room for z, so there it is 0."""
    if path.suffix != ".dat":
        return write_table(joined(frames), path)
    spatial = (mj.Frame(n, c and {"z": np.zeros_like(c["x"]), **c}) for n, c in with_empty(frames))
    path.write_bytes(b"".join(map(encode_frame, spatial)))
