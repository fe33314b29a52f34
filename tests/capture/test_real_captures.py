"""Public captures from six device families, against an independent decoder's counts and sums."""

import csv

import pytest

from mordjax import MordjaxError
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
            with pytest.raises(MordjaxError, match=r"no points.*guiMonitor"):
                read_capture(path)
            continue
        assert frames[0].number == int(row["first_frame"])
        sums = {name: values.sum(dtype=float) for name, values in read_capture(path).channels.items()}
        assert [sums[a] for a in "xyz"] == pytest.approx([float(row[f"sum_{a}"]) for a in "xyz"], abs=2e-3)
        assert ("snr" in sums) == (row["sum_snr"] != "-")
        if row["sum_snr"] != "-":
            assert sums.get("intensity", sums["snr"]) == pytest.approx(float(row["sum_snr"]), abs=0.02)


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
