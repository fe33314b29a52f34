"""Public captures from six device families, against an independent decoder's counts and sums."""

import csv
import struct

import numpy as np
import pytest

from mordjax.capture import Config, Decoder, read_capture


def test_every_capture_gives_the_expected_counts_and_sums(real_data):
    folder = real_data / "captures"
    rows = list(csv.DictReader((folder / "expected.tsv").read_text().splitlines(), delimiter="\t"))
    assert {row["file"] for row in rows} == {p.name for p in folder.iterdir() if p.suffix in (".dat", ".bin")}
    for row in rows:
        path, decoder = folder / row["file"], Decoder()
        frames = decoder.feed(path.read_bytes()) + decoder.flush()
        found = {
            "version": f"{decoder.firmware[0]:08x}",
            "platform": f"{decoder.firmware[1]:x}",
            "packets": decoder.packets,
            "damaged": decoder.damaged,
            "cut_at_eof": int(decoder.cut_at_end),
            "points": decoder.points,
            "last_frame": decoder.last_frame,
            "lost_frames": decoder.lost_frames,
            "tlv_ids": ",".join(map(str, sorted(decoder.record_types))),
        }
        assert row | {name: str(value) for name, value in found.items()} == row
        if row["points"] == "0":
            assert read_capture(path).counts.tolist() == [0] * int(row["packets"])
            continue
        assert frames[0].number == int(row["first_frame"])
        sums = {name: values.sum(dtype=float) for name, values in read_capture(path).channels.items()}
        assert [sums[a] for a in "xyz"] == pytest.approx([float(row[f"sum_{a}"]) for a in "xyz"], abs=2e-3)
        assert ("snr" in sums) == (row["sum_snr"] != "-")
        if row["sum_snr"] != "-":
            assert sums.get("intensity", sums["snr"]) == pytest.approx(float(row["sum_snr"]), abs=0.02)


def sent_profiles(path):
    """Frame number → the values of record 2 or 302, for each whole packet, without the decoder."""
    profiles = {}
    for packet in path.read_bytes().split(bytes([2, 1, 4, 3, 6, 5, 8, 7]))[1:]:
        _, length, platform, number, _, _, records = struct.unpack_from("<7I", packet.ljust(28))
        at = 28 if platform == 0xA1443 else 32
        for _ in range(records if len(packet) + 8 >= length else 0):
            kind, size = struct.unpack_from("<2I", packet, at)
            if kind in (2, 302):
                profiles[number] = np.frombuffer(packet[at + 8 :][:size], "<u2" if kind == 2 else "<u4")
            at += 8 + size
    return profiles


TI_FORMULAS = {
    "xwr14xx_sdk2": lambda sent: 20 * np.log10(2 ** (sent / 512)),
    "xwr16xx_sdk2": lambda sent: 20 * np.log10(2 ** (sent / 256 / 4 / 2)),
    "xwr16xx_sdk3": lambda sent: 20 * np.log10(2 ** (sent / 256)),
    "xwr18xx_sdk3": lambda sent: 20 * np.log10(2 ** (sent / 256)),
    "xwr68xx_sdk3": lambda sent: 20 * np.log10(2 ** (sent / 256)),
    "awr2944_sdk4": lambda sent: 20 * np.log10(2 ** (sent / 2048)),
    "xwrl6432_lsdk5": lambda sent: 20 * np.log10(np.maximum(sent, 1)),
}


def test_every_profile_follows_tis_formula_live_and_from_the_file(real_data):
    checked = 0
    for path in (p for p in (real_data / "captures").iterdir() if p.suffix in (".dat", ".bin")):
        recording = read_capture(path).with_empty_frames()
        if "people" in path.name:
            assert recording.profile is None
            continue
        sent, formula = sent_profiles(path), TI_FORMULAS[path.name.split(".")[0]]
        expected = [formula(sent[number]) for number in recording.frame_numbers]
        np.testing.assert_allclose(recording.profile.levels, expected, atol=1e-4)
        decoder = Decoder()
        live = {f.number: f.profile.levels for f in decoder.feed(path.read_bytes()) + decoder.flush()}
        assert np.array_equal([live[number] for number in recording.frame_numbers], recording.profile.levels)
        checked += 1
    assert checked == 9


def test_a_point_at_rest_lies_in_a_bin_that_has_its_level(real_data):
    recording = read_capture(real_data / "captures" / "xwr18xx_sdk3.6_static.dat")
    points, (levels, ranges) = recording.channels, recording.profile
    still = points["velocity"] == 0
    frame = np.repeat(np.arange(len(recording)), recording.counts)[still]
    distance = np.sqrt(sum(points[axis][still] ** 2 for axis in "xyz"))
    bins = abs(distance[:, None] - ranges).argmin(axis=1)
    assert distance == pytest.approx(ranges[bins], rel=2e-3)
    # The firmware takes a bit for 6 dB, and not 6.02.
    assert (points["snr"] + points["noise"])[still] == pytest.approx(
        levels[frame, bins] * 6 / 6.0206, abs=0.25
    )


def test_real_cfg_files_give_their_bins_and_antennas(real_data):
    configs = {path.stem: Config.read(path) for path in (real_data / "captures").glob("*.cfg")}
    for name, antennas in {"awr2944_tdm": 12, "xwr16xx_sdk2.1": 8, "xwr18xx_sdk3.6_static": 8}.items():
        # As TI's visualizer wrote in the file.
        assert (round(configs[name].range_bins.metres, 3), configs[name].antennas) == (0.044, antennas)
    assert configs["xwrl6432"].range_bins.metres == pytest.approx(3e8 * 6.25e6 / (2 * 40e12 * 128))
    assert [name for name, config in configs.items() if not config.sends_profile] == ["awr2944_tdm"]


def test_real_cfg_files_give_their_frame_periods(real_data):
    configs = {path.stem: Config.read(path) for path in (real_data / "captures").glob("*.cfg")}
    assert {name: config.frame_period for name, config in configs.items()} == {
        "awr2944_5arg_channelcfg": 0.3,
        "awr2944_tdm": 0.03333,
        "awr2x44p_sdk4.7": 0.01,
        "xwr16xx_sdk2.1": 0.1,
        "xwr18xx_sdk3.6_static": 0.1,
        "xwrl6432": 0.1,
    }
    assert all(config.sends_points for config in configs.values())
    assert round(configs["xwr16xx_sdk2.1"].doppler_step, 2) == 0.13  # As TI's visualizer wrote in the file.
