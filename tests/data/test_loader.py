import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from mordjax import MordjaxError, load_dataset
from mordjax.capture import encode_frame
from mordjax.data import write_table


def dataset(folder, manifest):
    (folder / "recordings.csv").write_text(manifest)
    return load_dataset(folder)


def test_rows_become_entries(tmp_path, make_recording):
    first, second = make_recording(1), make_recording(2)
    write_table(first, tmp_path / "Day 1" / "a.csv")
    write_table(second, tmp_path / "b.csv")
    data = dataset(
        tmp_path,
        "path,label,split,frame_period,simulated,Room\n"
        f"day 1\\A.CSV,ball,Train,0.05,,Hall\n{tmp_path / 'b.csv'},,test,,yes,hall\n",
    )
    assert [(e.label, e.split, e.recording.frame_period, e.recording.fingerprint) for e in data.entries] == [
        ("ball", "train", 0.05, first.fingerprint),
        (None, "test", 0.1, second.fingerprint),
    ]
    assert data.entries[0].recording.name == "day 1\\A.CSV"
    assert (data.factors, data.values("room"), data.simulated) == (("room",), ("Hall",), True)
    assert load_dataset(data) is data
    assert load_dataset(tmp_path / "recordings.csv").fingerprint == data.fingerprint


@pytest.mark.parametrize("simulated", [False, True])
def test_a_capture_and_a_table_in_tenths_give_the_same_numbers(tmp_path, make_recording, simulated):
    truth = make_recording()
    (tmp_path / "a.dat").write_bytes(b"".join(encode_frame(f, simulated=simulated) for f in truth.frames()))
    table = pd.DataFrame({"frame": np.repeat(truth.frame_numbers, truth.counts), **truth.channels})
    table.assign(snr=(table.snr * 10).round(), noise=(table.noise * 10).round()).to_csv(tmp_path / "a.csv")
    data = dataset(tmp_path, "path,label\na.dat,ball\na.csv,ball\n")
    assert [entry.recording.fingerprint for entry in data.entries] == [truth.fingerprint] * 2
    assert data.simulated == simulated


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ("path,label\n", "lists no recordings"),
        (
            "path,label\npoints.csv,a\nC:\\lab\\b.csv,a\nc.csv,a\n",
            "line 3: .*b.csv' does not exist, nor do 1",
        ),
        ("path,label\npoints.csv,a\nfeatures.csv,\n", "all points or all ready-made"),
        ("path,label\nfeatures.csv,a\n", "several labels"),
        ("path,label\n.,a\n", "is not a file"),
    ],
)
def test_bad_datasets_name_the_cause(tmp_path, make_recording, manifest, message):
    write_table(make_recording(), tmp_path / "points.csv")
    (tmp_path / "features.csv").write_text("count,mean,label\n3,0.5,a\n4,0.5,b\n")
    with pytest.raises(MordjaxError, match=message):
        dataset(tmp_path, manifest)


def test_a_folder_without_a_manifest(tmp_path):
    with pytest.raises(MordjaxError, match=r"recordings\.csv does not exist"):
        load_dataset(tmp_path)


def test_codes_and_clocks_under_any_name_are_not_features(tmp_path):
    rng = np.random.default_rng(0)
    for code in (0, 1):
        features = {"energy": rng.random(30), "count": 4 + code, "f3": 0.0}
        giveaways = {"material": code, "height": 7, "tick": 100 * code + np.arange(30)}
        pd.DataFrame(features | giveaways).to_csv(tmp_path / f"{code}.csv", index=False)
    data = dataset(tmp_path, "path,label,height\n0.csv,wood,7\n1.csv,steel,7\n")
    assert data.channels == ("energy", "count", "f3")


def test_loading_imports_neither_pandas_nor_jax(tmp_path, make_recording):
    write_table(make_recording(), tmp_path / "a.csv")
    dataset(tmp_path, "path,label\na.csv,ball\n")
    script = "import sys, mordjax; mordjax.load_dataset('.'); print({'pandas', 'jax'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "set()\n"


def test_real_datasets(real_data, load_real):
    data = load_real("mtranssee")
    assert (len(data), data.channels) == (480, ("x", "y", "z", "velocity", "intensity"))
    assert sum((np.diff(entry.recording.frame_numbers) < 0).any() for entry in data.entries) == 132
    for entry in data.where(ambience="clear", subject=3, distance=1.2).entries:
        lines = (real_data / "mtranssee" / entry.recording.name).read_text().splitlines()
        expected = np.loadtxt([line for line in lines if line[:1].isdigit()], np.float32, delimiter=",")
        np.testing.assert_array_equal(np.column_stack([*entry.recording.channels.values()]), expected[:, 2:])
    assert len(load_real("mars").classes) == 10
