"""Range profiles in tables, recordings and datasets."""

from dataclasses import replace

import numpy as np
import pytest
from manual import invoke

from mordjax import Dataset, Entry, MordjaxError, Recording, load_dataset, read_recording
from mordjax.data import audit, write_manifest, write_table
from mordjax.data.conventions import apply_units
from mordjax.recording import RangeProfile

LEVELS = [[30.5, 60, 41], [31, 59.5, 42]]
POINTS = {"x": [0, 0, 0], "y": [1, 1, 1]}


def profile(levels, ranges=None):
    return RangeProfile(np.float32(levels), None if ranges is None else np.float32(ranges))


def bare(ranges, seed=0, bins=None, frames=20, spread=3):
    levels = np.random.default_rng(seed).normal(50, spread, (frames, bins or len(ranges)))
    return Recording.from_profile(profile(levels, ranges), name=f"{seed}.csv")


def dataset(*recordings):
    return Dataset(tuple(Entry(recording, "cup") for recording in recordings))


def kinds(data):
    return [finding[:2] for finding in audit(data, 1)]


@pytest.mark.parametrize(
    ("text", "ranges"),
    [
        ("frame,0.0000m,0.0500m,0.1000m\n1,30.5,60,41\n2,31,59.5,42\n", [0, 0.05, 0.1]),
        ("Cups\nFrame;0 CM;5,0 cm;100 (mm)\n1;30,5;60;41\n2;31;59,5;42\n", [0, 0.05, 0.1]),
        ("2in,1in,0in,frame,temperature\n41,60,30.5,1,21\n42,59.5,31,2,20\n", [0, 0.0254, 0.0508]),
        ("Bin 9,bin10,bin_11\n30.5,60,41\n31,59.5,42\n", None),
    ],
)
def test_a_table_of_bins_has_a_profile_that_writes_back(tmp_path, text, ranges):
    (tmp_path / "a.csv").write_text(text)
    write_table(read_recording(tmp_path / "a.csv"), tmp_path / "b.csv", profile=True)
    for name in ("a.csv", "b.csv"):
        levels, found = read_recording(tmp_path / name).profile
        assert levels.tolist() == LEVELS
        assert found is None if ranges is None else found == pytest.approx(ranges)


@pytest.mark.parametrize(
    ("text", "note"),
    [("1m,2m\n5000,1\n", "in dB"), ("1m,100cm\n1,2\n", "same range"), ("1m,2kg\n1,2\n", "")],
)
def test_other_tables_stay_features(tmp_path, text, note):
    (tmp_path / "a.csv").write_text(text)
    recording = read_recording(tmp_path / "a.csv")
    assert (recording.profile, len(recording.channels), len(recording.notes)) == (None, 2, bool(note))
    assert note in "".join(recording.notes)
    with pytest.raises(MordjaxError, match="has no range profile"):
        write_table(recording, tmp_path / "b.csv", profile=True)


def test_no_bin_leaves_the_profile_or_is_a_giveaway(tmp_path):
    for seed in range(4):
        recording = bare([0, 1, 2], seed)
        recording.profile.levels[:, 0] = seed
        recording.profile.levels[:, 1] += 50 * (seed % 2)
        write_table(recording, tmp_path / recording.name, profile=True)
    write_manifest(
        tmp_path / "recordings.csv", [{"path": f"{n}.csv", "label": "ab"[n % 2]} for n in range(4)]
    )
    data = load_dataset(tmp_path)
    assert data.channels == data.with_channels("profile").channels == ("1_0000m", "2_0000m")
    assert [entry.recording.profile.levels[0, 0] for entry in data.entries] == [0, 1, 2, 3]
    assert kinds(data) == [("reading", False)]


def test_on_is_linear_in_db_and_holds_the_edges():
    given = profile(LEVELS, [1, 2, 4])
    assert given.on([0, 1.5, 3, 9]).levels.tolist() == [[30.5, 45.25, 50.5, 41], [31, 45.25, 50.75, 42]]
    assert given.at(1).on([3, 4]).levels.tolist() == [50.75, 42]
    assert profile(LEVELS).on([1, 2, 3]).ranges.tolist() == [1, 2, 3]
    with pytest.raises(MordjaxError, match="3 bins of an unknown size, where 2"):
        profile(LEVELS).on([1, 2])


def test_different_bins_meet_in_metres(tmp_path):
    for recording in (bare([1, 3, 5]), bare([0, 0.5, 1, 1.5, 2], 1)):
        write_table(recording, tmp_path / recording.name, profile=True)
    write_manifest(tmp_path / "recordings.csv", [{"path": f"{n}.csv", "label": "cup"} for n in range(2)])
    data = load_dataset(tmp_path)
    assert data.profile_ranges.tolist() == data.subset([1, 0]).profile_ranges.tolist() == [1, 1.5, 2]
    assert kinds(data) == [("profile bins", True)]  # Much of both is lost.
    output = invoke("inspect", tmp_path, "--out", tmp_path / "out").output
    assert "Range profiles: in 2 of 2 recordings, 3 bins from 1 to 2 m" in output
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"audit.txt", "profiles-all.png"}


def test_bins_of_an_unknown_size_meet_by_their_count(make_recording):
    alike = dataset(bare(None, bins=3), bare(None, 1, bins=3))
    assert (alike.has_profiles, alike.profile_ranges, alike.channels, kinds(alike)) == (True, None, (), [])
    assert dataset(bare(None, bins=3), bare([1, 2, 3], 1)).profile_ranges.tolist() == [1, 2, 3]
    for first in (bare(None, bins=4), bare([7, 8, 9])):
        apart = dataset(first, bare([1, 2, 3], 1))
        assert not apart.has_profiles
        assert ("profile bins", True) in kinds(apart)
    some = dataset(replace(make_recording(1), profile=bare([1, 2], frames=12).profile), make_recording())
    assert (some.has_profiles, kinds(some)) == (False, [("profiles", True)])


def test_copies_of_a_bare_profile_are_found():
    whole = bare(np.arange(20), frames=60)
    assert dataset(whole, bare(np.arange(20), 1), replace(whole, name="copy")).overlaps.clusters == [[0, 2]]
    assert dataset(whole.cut(0, 9), whole.cut(9, 20), whole.cut(21, 30)).overlaps.clusters == [[0, 1]]


def test_a_profile_follows_its_frames():
    levels = [[1, 1], [2, 2], [4, 4]]
    recording = Recording.from_points([1, 2, 4], POINTS | {"y": [1, 1e9, 1]}, profile=profile(levels))
    assert recording.profile.levels[:, 0].tolist() == [1, 4]
    filled = recording.with_empty_frames()
    assert (filled.frame_numbers.tolist(), filled.profile.levels[:, 0].tolist()) == ([1, 3, 4], [1, 1, 4])
    changed = (None, profile([[1, 1], [4, 5]]), recording.profile.on([1, 2]))
    assert len({recording.fingerprint, *(replace(recording, profile=p).fingerprint for p in changed)}) == 4


def test_a_profile_follows_the_frames_that_another_unit_brings_back():
    rows = np.array([[n, 0, 1, 20 if n != 3 else 160] for n in range(8)])
    recording = read_recording(rows, columns="frame x y snr")
    recording = replace(recording, profile=profile(np.repeat(recording.frame_numbers, 2).reshape(-1, 2)))
    reread = apply_units(recording, {recording.source.header: {"snr": "0.1dB"}})
    assert reread.profile.levels[:, 0].tolist() == [0, 1, 2, 2, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (profile(LEVELS), "each of the 3 frames"),
        (profile([[1, np.nan]] * 3), "row 0 .* missing"),
        (profile([[1, 2]] * 3, [2, 1]), "rising"),
        (profile([[1, 2]] * 3, [1, 2, 3]), "each of its 2 bins"),
        (np.ones((3, 2)), "RangeProfile"),
    ],
)
def test_a_bad_profile_is_refused(given, message):
    with pytest.raises(MordjaxError, match=message):
        Recording.from_points([1, 2, 3], POINTS, profile=given)


def test_the_word_profile_among_the_channels(make_recording):
    recording = replace(make_recording(), profile=bare([1, 2], frames=12).profile)
    data = dataset(replace(recording, background=recording))
    for names, channels, has_profile in [
        ("snr", ("x", "y", "z", "snr"), False),
        ("snr, Profile", ("x", "y", "z", "snr"), True),
        ("profile", (), True),
    ]:
        narrowed = data.with_channels(names)
        assert (narrowed.channels, narrowed.has_profiles) == (channels, has_profile)
        for own in (narrowed.entries[0].recording, narrowed.entries[0].recording.background):
            assert (len(own), own.offsets[-1], own.profile is not None) == (
                12,
                36 * bool(channels),
                has_profile,
            )
    with pytest.raises(MordjaxError, match="has no range profile"):
        dataset(make_recording()).with_channels("profile")


def test_few_placements_of_a_thing_at_rest_are_reported(make_recording):
    still = [bare([1, 2, 3], seed, spread=0.2) for seed in range(10)]
    (finding,) = audit(dataset(*still[:9]), 1)
    assert finding.message.startswith("only 9 placements of 'cup'")
    assert kinds(dataset(*still)) == []

    def points(y, velocity):
        return Recording.from_points(
            range(20), {"x": np.zeros(20), "y": y + np.zeros(20), "velocity": np.full(20, velocity)}
        )

    assert ("placements", True) in kinds(dataset(points(1, 0)))
    for moving in (points(1, 0.1), points(np.linspace(1, 2, 20), 0), bare([1, 2, 3])):
        assert ("placements", True) not in kinds(dataset(moving))


def test_the_real_profile_tables(load_real):
    materials, sites = (load_real(name) for name in ("materials", "sites"))
    assert (len(materials.profile_ranges), materials.has_backgrounds) == (73, False)
    assert sites.profile_ranges[[1, -1]] == pytest.approx([0.0237, 6.0417])
    assert (len(sites), sites.factors, len(sites.channels)) == (45, ("site", "distance"), 256)
    assert all(
        e.recording.background.name.startswith(f"site{e.factors['site']}_empty") for e in sites.entries
    )
    assert "placements" not in {finding.kind for finding in audit(load_real("mars"))}
