"""A small file of each layout that people have, through `mordjax convert` with no options."""

import csv

import pandas as pd
import pytest
from manual import invoke

from mordjax import MordjaxError

FILES = {
    **dict.fromkeys(["rostopic_p.csv", "rostopic_echo.txt", "ros_pointcloud2.bag", "replay_1.json"]),
    **dict.fromkeys(["time_polar.csv", "time_numframe.csv", "time_ms.csv", "no_z.csv"]),
    **dict.fromkeys(["area_scanner.dat", "people_counting_48.dat", "two_subframes.dat"]),
    "one_frame_file.csv": "one frame",
    "mixed_rows.csv": "rows of different",
    "hex_dump.txt": "packets written out as hexadecimal",
    "bytes_in_csv.csv": "packets written out as decimal",
    "matrix_v73.mat": "MATLAB",
    "short_range_radar.dat": "short-range radar",
    "sdk1_0_xwr16.dat": "SDK 1.0",
    "adc_data.bin": "ADC",
}
"""For a file that may be refused, the words that name it."""


@pytest.fixture(scope="module")
def expected(real_data):
    with (real_data / "field" / "expected.tsv").open(encoding="utf-8") as file:
        rows = {row["file"]: row for row in csv.DictReader(file, delimiter="\t") if row["outcome"] != "-"}
    assert set(rows) == set(FILES)
    return rows


@pytest.mark.parametrize("name", FILES)
def test_each_file_is_read_to_its_known_sums_or_refused_as_what_it_is(real_data, expected, tmp_path, name):
    row, out = expected[name], tmp_path / "out.csv"
    try:
        invoke("convert", real_data / "field" / name, out)
    except MordjaxError as error:
        assert "named" in row["outcome"], error
        assert FILES[name] in str(error).partition(name)[2]
        return
    assert "read" in row["outcome"]
    points = pd.read_csv(out).dropna(subset="x")
    assert (points["frame"].nunique(), len(points)) == (int(row["frames"]), int(row["points"]))
    for channel in ("x", "y", "z", "velocity", "snr"):
        if row[f"sum_{channel}"] != "-":
            total = points[channel].sum() if channel in points else 0
            assert total == pytest.approx(float(row[f"sum_{channel}"]), abs=0.005), channel
