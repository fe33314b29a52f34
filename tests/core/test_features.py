"""Featurizers against one frame at a time in float64, and what they must not depend on."""

import re
from itertools import combinations

import jax
import numpy as np
import pytest

from mordjax import MordjaxError, Recording
from mordjax.features import ClipFeatures, Featurizer, GivenFeatures, featurize, gather_windows, rich, tiling
from mordjax.features.clips import clip_window
from mordjax.features.cloud import NEAREST_RANGE, REACH
from mordjax.features.points import POINTS
from mordjax.recording import MAX_FRAME_POINTS

OPTIONAL = ("velocity", "snr", "noise", "intensity")
SUBSETS = [("x", "y", "z", *more) for size in range(5) for more in combinations(OPTIONAL, size)]
PLANAR = [("x", "y"), ("x", "y", "velocity", "intensity"), ("x", "y", *OPTIONAL)]
KINDS = ("paper", "rich", "points")
FEATURIZERS = dict.fromkeys(
    Featurizer.for_channels(kind, channels) for kind in KINDS for channels in SUBSETS + PLANAR
)
COUNTS, STEPS = np.array([1, 2, 7, 25, 3, 16]), np.array([0, 1, 3, 1, 0, 12], np.int32)
UNOPTIMISED = {"xla_backend_optimization_level": 0}


def random_points(count, seed=0):
    rng = np.random.default_rng(seed)
    points = dict(zip("xyz", rng.normal([[0], [2], [0.3]], 0.4, (3, count)), strict=True))
    points |= {"velocity": rng.normal(0, 1, count).round(1), "snr": rng.uniform(8, 30, count)}
    points |= {"noise": rng.normal(60, 0.05, count), "intensity": rng.uniform(0, 3000, count)}
    return {name: values.astype(np.float32) for name, values in points.items()}


def reference(featurizer, frame, step):
    """Every feature of one frame, by name."""
    p = {name: frame[name].astype(float) for name in featurizer.channels}
    xyz = np.column_stack([p[axis] for axis in "xyz" if axis in p])
    p["range"] = distance = np.linalg.norm(xyz, axis=1)
    statistics = {"mean": np.mean, "std": np.std, "variance": np.var, "min": np.min, "max": np.max}
    if featurizer.kind == "paper":
        return {"count": len(xyz)} | {f"{q} {s}": f(p[q]) for q in p for s, f in statistics.items()}

    level = p["snr"] + p.get("noise", 0) if "snr" in p else None
    level = 20 * np.log10(1 + p["intensity"]) if level is None and "intensity" in p else level
    amplitude = np.ones(len(xyz)) if level is None else 10 ** (level / 20)
    astray = np.linalg.norm(xyz - np.average(xyz, axis=0, weights=amplitude**2), axis=1)
    w = amplitude / (1 + (astray / REACH) ** 2)
    w /= w.sum()
    centres = {axis: w @ p[axis] for axis in ("x", "range", "z") if axis in p}
    offsets = {axis: (p[axis] - c) / np.hypot(1, (p[axis] - c) / REACH) for axis, c in centres.items()}
    out = {"count": np.log(len(w)), "gap": np.log(max(step, 1))}
    out |= {f"{axis} centre": centre for axis, centre in centres.items()}
    if level is not None:
        p |= {"level": level, "cross-section": level + 40 * np.log10(np.maximum(distance, NEAREST_RANGE))}
    p |= {f"{axis} offset": values for axis, values in offsets.items()}
    if featurizer.kind == "points":
        chosen = np.resize(np.argsort(distance if level is None else -level), POINTS)
        each = p | {"weight": np.sqrt(w)} | {f"{name} (dB)": values for name, values in p.items()}
        return {name: np.full(POINTS, v) for name, v in out.items()} | {n: v[chosen] for n, v in each.items()}

    for name, values in p.items():
        summary = {s: f(values) for s, f in statistics.items()} | {"centre": w @ values}
        out |= {f"{name} {s}{unit}": value for s, value in summary.items() for unit in ("", " (dB)")}
    for axis, offset in offsets.items():
        out[f"{axis} width"] = np.sqrt(w @ offset**2)
        out |= {f"{axis}-{other} tilt": w @ (offset * offsets[other]) for other in offsets}
    if "velocity" in p:
        out |= motion_reference(p["velocity"], w, offsets)
    if level is not None:
        front = np.exp((distance.min() - distance) / rich.NEAR_DEPTH)
        out["peak over mean"] = level.max() - level.mean()
        out["front under peak"] = np.average(level, weights=front) - level.max()
        out["front cross-section (dB)"] = np.average(p["cross-section"], weights=front)
    return out


def motion_reference(v, w, offsets):
    def share(values, index, bins, width):
        return np.interp(values, width * (np.arange(bins) - bins // 2), np.eye(bins)[index])

    out = {
        "velocity width": np.sqrt(w @ (v - w @ v) ** 2),
        "velocity sign": np.sign(v).mean(),
        "speed": w @ abs(v),
    }
    out |= {
        f"doppler bin {i}": np.sqrt(w @ share(np.arcsinh(v / rich.SPEED_SCALE), i, 7, 0.8)) for i in range(7)
    }
    for axis, offset in offsets.items():
        out |= {f"{axis} velocity moment": w @ (v * offset), f"{axis} speed moment": w @ (abs(v) * offset)}
        for name, speed in {"receding": v.clip(0), "approaching": (-v).clip(0)}.items():
            out[f"{axis} of {name}"] = w @ (speed * offset) / (w @ speed + 0.02)
        for i in range(5):
            inside = w * share(offset, i, 5, 0.2)
            out[f"velocity in {axis} slice {i}"] = inside @ v / (inside.sum() + 0.03)
    return out


@pytest.mark.parametrize(
    "featurizer", FEATURIZERS, ids=lambda f: "-".join([f.kind, *f.quantities] + ["flat"] * f.planar)
)
def test_features_match_float64_whatever_the_order_and_the_neighbours(featurizer):
    points = random_points(COUNTS.sum() + 5)
    frame = np.repeat(np.arange(len(COUNTS) + 1, dtype=np.int32), [*COUNTS, 5])
    compute = jax.jit(featurizer.__call__, compiler_options=UNOPTIMISED)
    with jax.numpy_rank_promotion("raise"):
        features = np.asarray(compute(points, frame, STEPS))
        # The frames in reverse, each shuffled, with other padding.
        reverse = np.where(frame < len(COUNTS), len(COUNTS) - 1 - frame, frame)
        order = np.lexsort([np.random.default_rng(1).random(len(frame)), reverse])
        moved = {name: np.where(frame < len(COUNTS), v, 300)[order] for name, v in points.items()}
        np.testing.assert_allclose(compute(moved, reverse[order], STEPS[::-1])[::-1], features, 1e-4, 1e-4)
    for i, step in enumerate(STEPS):
        expected = reference(featurizer, {name: values[frame == i] for name, values in points.items()}, step)
        for name, values in zip(featurizer.names, features[i].T, strict=True):
            np.testing.assert_allclose(values, expected[name], rtol=1e-4, atol=2e-5, err_msg=name)


@pytest.mark.parametrize(
    ("more", "quantities"),
    [
        (OPTIONAL, ("range", "snr", "noise")),
        (("velocity", "intensity"), ("range", "intensity", "velocity")),
        ((), ("range", "x", "z")),
    ],
)
def test_the_papers_16_features_fall_back_in_order(more, quantities):
    featurizer = Featurizer.for_channels("paper", ("x", "y", "z", *more))
    assert (featurizer.quantities, len(featurizer.names)) == (quantities, 16)


@pytest.mark.parametrize(("kind", "copies"), [("paper", 0), ("rich", 5), ("points", 0)])
def test_features_do_not_depend_on_where_blocks_are_cut(kind, copies):
    def recording(counts, seed):
        frame = np.repeat(np.cumsum(np.arange(len(counts)) % 3 + 1), counts)
        return Recording.from_points(frame, random_points(len(frame), seed))

    featurizer, own = Featurizer.for_channels(kind, ("x", "y", "z", "snr")), recording(COUNTS, 0)
    alone = featurize(featurizer, [own], copies)
    for counts in ([1] * (tiling.BLOCK_FRAMES - 3), [tiling.BLOCK_POINTS // 4 - 10] * 4):
        np.testing.assert_array_equal(
            featurize(featurizer, [recording(counts, 1), own], copies)[len(counts) :], alone
        )


@pytest.mark.parametrize("kind", ["paper", "rich", "points"])
def test_points_in_tiles_give_the_features_of_points_in_a_row(kind):
    counts = np.r_[1:20, MAX_FRAME_POINTS, 64, 65]
    frame, points = np.repeat(np.arange(len(counts)), counts), random_points(counts.sum())
    featurizer, whole = Featurizer.for_channels(kind, tuple(points)), Recording.from_points(frame, points)
    assert not whole.dropped_points
    expected = jax.jit(featurizer.__call__)(points, frame, whole.steps)
    np.testing.assert_allclose(featurize(featurizer, [whole]), expected, rtol=1e-3, atol=1e-3)
    assert featurize(featurizer, [], copies=2).shape == (0, 3, *expected.shape[1:])


@pytest.mark.parametrize("kind", KINDS)
def test_without_z_every_other_feature_stays(kind):
    flat, whole = (Featurizer.for_channels(kind, channels) for channels in (PLANAR[-1], SUBSETS[-1]))
    kept = {name for name in whole.names if not re.search(r"\bz\b", name)}
    assert {name.replace("x-range", "range-x") for name in flat.names} == kept
    assert flat.channels == tuple(name for name in whole.channels if name != "z")


@pytest.mark.parametrize(("kind", "copies"), [("paper", 0), ("rich", 5), ("points", 0)])
def test_an_empty_frame_has_fixed_features_and_changes_no_other(kind, copies):
    frame = np.repeat([0, 1, 4, 5, 7, 8], COUNTS)
    featurizer = Featurizer.for_channels(kind, ("x", "y", "z", "snr"))
    recording = Recording.from_points(frame, random_points(len(frame)))
    held, every = (featurize(featurizer, [r], copies) for r in (recording, recording.with_empty_frames()))
    not_gap = [name != "gap" for name in featurizer.names]
    np.testing.assert_array_equal(every[recording.frame_numbers][..., not_gap], held[..., not_gap])
    empty = [np.log(rich.EMPTY_COUNT) * (name == "count" and kind != "paper") for name in featurizer.names]
    np.testing.assert_allclose(every[[2, 3, 6]], np.broadcast_to(empty, (3, *every.shape[1:])), atol=1e-6)


def test_a_clips_timing_counts_its_pauses_and_neither_its_padding_nor_its_neighbours():
    featurizer = ClipFeatures(Featurizer.for_channels("paper", ("x", "y", "z", "snr")))
    frame = np.repeat([11, 12, 15, 16, 17, 20], COUNTS)
    clip, lone = (Recording.from_points(f, random_points(len(f))) for f in (frame, [21]))
    timing = [[np.log(10), 0.6, (number - 10.5) / 10] for number in clip.frame_numbers]
    features = featurize(featurizer, [lone, clip, lone])
    np.testing.assert_allclose(features[:, -3:], [[0, 1, 0.5], *timing, [0, 1, 0.5]], atol=1e-6)
    np.testing.assert_array_equal(features[1:-1, :-3], featurize(featurizer.inner, [clip]))
    for padding in (0, 9):
        steps = np.r_[clip.steps, [-1] * padding].astype(np.int32)
        padded = jax.jit(featurizer.__call__)(dict(clip.channels), np.repeat(range(6), COUNTS), steps)
        np.testing.assert_allclose(padded[:6], features[1:-1], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("usual", "window"), [(1, 16), (16, 16), (17, 32), (64, 64), (65, 128), (900, 128)])
def test_clips_are_resampled_to_a_length_that_holds_most_of_them(usual, window):
    assert clip_window(np.array([usual] * 8 + [2_000] * 2)) == window


def test_a_clip_is_resampled_to_its_own_nearest_frames():
    lengths = np.arange(1, 50)
    starts = np.cumsum(lengths) - lengths
    rows = gather_windows(np.arange(lengths.sum(), dtype=np.float32)[:, None], starts, 16, lengths)[..., 0]
    np.testing.assert_array_equal(rows, np.linspace(starts, starts + lengths - 1, 16).T.round())


def test_ready_made_features_pass_through_and_a_missing_channel_is_named():
    recording = Recording.from_points([1, 2], {"a": [1, 2], "b": [3, 4]})
    assert featurize(Featurizer.for_channels("rich", ("a", "b")), [recording]).tolist() == [[1, 3], [2, 4]]
    both = featurize(GivenFeatures(("b",)), [recording, recording], only=[1])
    assert both.tolist() == [[0], [0], [3], [4]]
    with pytest.raises(MordjaxError, match="lacks c"):
        featurize(Featurizer.for_channels("paper", ("a", "c")), [recording])


@pytest.mark.parametrize(
    ("kind", "channels"),
    [("paper", SUBSETS[-1]), ("rich", SUBSETS[-1]), ("points", SUBSETS[-1]), ("paper", ("snr", "noise"))],
    ids=["paper", "rich", "points", "given"],
)
def test_gradients_are_finite_for_lone_points_empty_frames_and_padding(kind, channels):
    """Frame 1 has one point, 2 has none, 3 has one point twice, and 4 is at the radar. Zeros pad them."""
    featurizer, frame = Featurizer.for_channels(kind, channels), np.int32([0, 0, 0, 1, 3, 3, 4, 5, 5])
    points = {
        name: np.r_[values[[0, 1, 2, 3, 4, 4]], np.zeros(3, np.float32)]
        for name, values in random_points(5).items()
    }
    gradient = jax.grad(lambda points: featurizer(points, frame, STEPS[:5]).sum())
    found = jax.jit(gradient, compiler_options=UNOPTIMISED)(points)
    assert all(np.isfinite(values).all() for values in found.values())
    assert found["snr"][:3].all() and not any(np.any(values[-2:]) for values in found.values())
