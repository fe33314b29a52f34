import gzip
import pickle
import re

import numpy as np
import pandas as pd
import pytest

from mordjax import MordjaxError, read_recording
from mordjax.data.readers import READERS

HEADER = "frame,x,y,z,velocity,snr,noise"


@pytest.fixture
def truth(make_recording):
    return make_recording()


@pytest.fixture
def points(truth):
    channels = {name: values.astype(float).round(3) for name, values in truth.channels.items()}
    return pd.DataFrame({"frame": np.repeat(truth.frame_numbers, truth.counts), **channels})


@pytest.fixture
def text(points):
    return points.to_csv(index=False, lineterminator="\n")


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_recording(tmp_path / name, **options)

    return read


def with_line(text, number, line):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[: number - 1], line + "\n", *lines[number - 1 :]])


FORMS = {
    "clean": lambda t: t,
    "windows": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "old mac": lambda t: t.replace("\n", "\r"),
    "doubled returns": lambda t: t.replace("\n", "\r\r\n"),
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda t: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', t),
    "tabs": lambda t: t.replace(",", "\t"),
    "padded": lambda t: t.replace(",", " , "),
    "title": lambda t: "Run 3,,,,,,\nBand,77,81\n\n" + t,
    "blank rows": lambda t: with_line(with_line(t, 3, "  "), 2, ",,,,,,") + "\n,,\n",
    "separator after each line": lambda t: t.replace("\n", ",\n"),
    "separator after each row": lambda t: t.replace("\n", ",\n").replace("noise,", "noise"),
    "separator after the header": lambda t: t.replace("noise", "noise,"),
    "repeated header": lambda t: with_line(t, 5, HEADER),
    "row of units": lambda t: with_line(t, 2, "-,m,m,m,[m/s],dB,dB"),
    "marked empty frame": lambda t: with_line(t, 2, "4,,,,,,"),
    "cut last line": lambda t: t + "17,0.5,1",
    "minus sign": lambda t: t.replace("-", "−"),
    "spellings": lambda t: t.replace(HEADER, "# Frame ID,X (m),pos_y,z_m,Doppler [m/s],SNR,Noise Level"),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_read_like_the_clean_table(read, text, truth, form):
    recording = read(FORMS[form](text))
    assert (recording.fingerprint, recording.dropped_points) == (truth.fingerprint, 0)


def test_every_container_gives_the_same_points(read, text, points, truth):
    names = HEADER.replace(",", " ")
    recordings = [
        read(gzip.compress(text.encode()), "table.CSV.GZ"),
        read(points.to_parquet(), "table.parquet"),
        read(points.set_index("frame").to_parquet(), "table.parquet"),
        read(text.removeprefix(HEADER + "\n"), columns=names),
        read(text.replace(HEADER, "a,b,c,d,e,f,g"), columns=names),
        read_recording(points[points.columns[::-1]].assign(remark="fine")),
        read_recording(points.set_index("frame")),
        read_recording(points.convert_dtypes()),
        read_recording(points.astype(str)),
        read_recording(points.to_numpy(), columns=names),
        read_recording(points.to_records(index=False)),
        read_recording(truth, frame_period=0.05),
    ]
    assert [recording.fingerprint for recording in recordings] == [truth.fingerprint] * len(recordings)
    assert recordings[-1].frame_period == 0.05


def test_frames_are_runs_in_file_order(read):
    recording = read("frame,x,y,z\n9,1,1,1\n9,2,1,1\n3,3,1,1\n9,4,1,1\n")
    assert recording.frame_numbers.tolist() == [9, 3, 9]
    assert recording.channels["x"].tolist() == [1, 2, 3, 4]
    assert list(recording.channels) == ["x", "y", "z"]


def test_an_empty_column_is_absent_and_an_empty_table_has_no_frames(read, points):
    assert "noise" not in read(points.assign(noise=np.nan).to_csv()).channels
    assert len(read(HEADER + "\n")) == 0


def test_impossible_points_are_dropped_and_counted(read, points):
    points.loc[0, "x"], points.loc[4, "velocity"], points.loc[8, "snr"] = np.nan, 4000.5, np.inf
    recording = read(points.to_csv())
    assert (recording.dropped_points, recording.offsets[-1]) == (3, len(points) - 3)


def tenths(points):
    return points.assign(snr=(points.snr * 10).round().astype(int), noise=(points.noise * 10).round())


def test_tenths_of_a_db_from_tis_parser(read, points, truth):
    table = tenths(points).rename(columns={"velocity": "v"})
    table.insert(1, "DetObj#", 0)
    recording = read(table.to_csv(index=False))
    assert recording.fingerprint == truth.fingerprint
    assert "tenths of a dB" in recording.notes[0]


def test_a_garbled_frame_does_not_sway_the_unit(points):
    garbled = pd.DataFrame(1, range(1000), points.columns).assign(frame=99, snr=900, noise=65_000)
    whole_db = points.round({"snr": 0, "noise": 0})
    assert read_recording(pd.concat([whole_db, garbled])).channels["snr"].tolist() == whole_db.snr.tolist()
    recording = read_recording(pd.concat([tenths(points), garbled.assign(snr=0.3)]))
    np.testing.assert_allclose(recording.channels["snr"], points.snr, rtol=1e-6)


def test_a_weak_snr_follows_the_unit_of_its_noise(points):
    assert set(read_recording(tenths(points).assign(snr=65)).channels["snr"]) == {6.5}


def test_stated_units(points, truth):
    millimetres = points.assign(**{axis: (points[axis] * 1000).round() for axis in "xyz"})
    assert read_recording(tenths(millimetres), units="snr=0.1dB x=mm").fingerprint == truth.fingerprint
    assert read_recording(millimetres.rename(columns={"x": "x (mm)"})).fingerprint == truth.fingerprint
    linear = read_recording(points.assign(snr=10 ** (points.snr / 10)), units={"snr": "linear"})
    np.testing.assert_allclose(linear.channels["snr"], points.snr, rtol=1e-6)
    assert set(read_recording(points.assign(snr=120), units="snr=dB").channels["snr"]) == {120}


def test_doppler_bins_are_not_passed_off_as_speeds(points):
    bins = points.assign(velocity=np.arange(len(points)) % 9 - 4)
    assert "velocity" not in read_recording(bins).channels
    assert "velocity" not in read_recording(points.rename(columns={"velocity": "Doppler (Hz)"})).channels
    assert read_recording(bins, units="velocity=0.25m/s").channels["velocity"].max() == 1
    assert "velocity" in read_recording(points.assign(velocity=0)).channels


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: p.drop(columns="y"), "no 'y' column"),
        (lambda p: p.drop(columns="frame"), "no 'frame' column"),
        (lambda p: p.drop(columns=["x", "y", "z"]), "no 'x' or 'y' column"),
        (lambda p: p.set_axis(["scan", "a", "b", "c", "d", "e", "f"], axis=1), "one row a frame"),
        (lambda p: p.assign(x=np.nan), "x column is empty"),
        (lambda p: p.assign(X=1), "both 'x' and 'X'"),
        (lambda p: p.assign(frame=p.frame / 10), "line 2: the frame number is 0.5"),
        (lambda p: p.assign(frame=p.frame.where(p.index % 3 == 0)), "line 3: the frame number is missing"),
        (lambda p: p.assign(y=p.y * 1000), "y is missing or impossible.*`units`"),
        (lambda p: p.assign(snr=p.snr * 7.1), "snr=linear"),
        (lambda p: p.rename(columns={"x": "x (px)"}), "'px' is not a unit of x"),
    ],
)
def test_tables_that_cannot_be_read_rightly_name_the_cause(read, points, change, message):
    with pytest.raises(MordjaxError, match=f"table.csv.*{message}"):
        read(change(points).to_csv(index=False))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: "", {}, "is empty"),
        (lambda t: t.encode("utf-16"), {}, "CSV UTF-8"),
        (lambda t: t.removeprefix(HEADER + "\n"), {}, "no header.*7 columns"),
        (lambda t: t, {"columns": "frame x y z"}, "7 columns, but `columns` names 4"),
        (lambda t: with_line(t, 4, "5,1,1"), {}, "line 4 does not have 7 cells"),
        (lambda t: with_line(with_line(t, 3, " "), 6, "6,one,1,1,1,1,1"), {}, "line 6: x is 'one'"),
        (lambda t: t + "Total,1,1,1,1,1,1\n", {}, "line 38: frame is 'Total'"),
        (lambda t: t + '16,1,1,1,1,1,"1,234"\n', {}, "thousands"),
        (lambda t: t, {"units": "x=furlong"}, "not a unit of x"),
        (lambda t: with_line(t, 4, '5,"1,1,1,1,1,1').rstrip(), {}, "quotes"),
        (lambda t: with_line(t, 4, "5,1,\xff").encode("latin-1"), {}, "line 4"),
        (lambda t: t, {"units": "mm"}, "like snr=0.1dB"),
        (lambda t: t, {"units": "rcs=dB"}, "'rcs'"),
        (lambda t: t, {"frame_period": 0}, "in seconds"),
        (lambda t: t, {"name": "table.docx"}, "unknown kind"),
        (lambda t: t, {"name": "table.parquet"}, "cannot be read as a table"),
        (lambda t: gzip.compress(t.encode())[:-20], {"name": "table.csv.gz"}, "not a whole gzip file"),
    ],
)
def test_bad_files_and_options_name_the_cause(read, text, change, options, message):
    with pytest.raises(MordjaxError, match=message):
        read(change(text), **options)


def test_size_limits(read, text, points, monkeypatch):
    monkeypatch.setattr("mordjax.data.text_blocks.MAX_TABLE_BYTES", len(text) - 1)
    monkeypatch.setattr("mordjax.data.tables.MAX_TABLE_CELLS", points.size - 1)
    files = {"a.csv": text, "a.csv.gz": gzip.compress(text.encode()), "a.parquet": points.to_parquet()}
    files["blank.csv"] = HEADER + "\n" * 40
    for name, content in files.items():
        with pytest.raises(MordjaxError, match="limit"):
            read(content, name)


def test_a_small_gzip_file_may_not_expand_without_end(read, text, monkeypatch):
    monkeypatch.setattr("mordjax.data.text_blocks.MAX_TABLE_BYTES", 2**20)
    with pytest.raises(MordjaxError, match="Unpack it"):
        read(gzip.compress(text.encode() + b"\n" * 2**19), "table.csv.gz")


def test_ready_made_features_hold_no_label_or_clock(read):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"Num Objects": rng.integers(1, 9, 10), "meanSNR": rng.normal(20, 1, 10).round(2)})
    table = table.assign(Time_s=np.arange(10) / 10, class_id=3, target=1, material="wood", when="12:30:01")
    for content in (table.to_csv(), table.to_csv(sep=";", decimal=","), "Week 3\n" + table.to_csv()):
        recording = read(content)
        assert list(recording.channels) == ["num_objects", "mean_snr"]
        assert not recording.has_points
        assert recording.counts.tolist() == [1] * 10
        np.testing.assert_array_equal(recording.channels["mean_snr"], table.meanSNR.astype(np.float32))


def test_features_keep_their_frame_numbers_and_may_be_numbered(read):
    recording = read("frame,0,1\n4,0.5,1.5\n90,0.25,2.5\n")
    assert (list(recording.channels), recording.frame_numbers.tolist()) == (["0", "1"], [4, 90])


def test_a_feature_in_a_strange_notation_is_not_silently_left_out(read):
    with pytest.raises(MordjaxError, match="line 2: energy"):
        read('count,mean,energy\n3,0.5,"1,200.5"\n4,0.5,"2,200.5"\n')


def test_real_table_in_tenths(real_data):
    recording = read_recording(real_data / "tables" / "iwr6843_points.csv")
    assert (len(recording), recording.offsets[-1]) == (120, 1049)
    assert (recording.channels["snr"][0], recording.channels["noise"][0]) == (15, np.float32(42.3))


def test_feature_values_that_would_overflow_the_scaling_are_dropped_or_refused():
    power = np.linspace(1e12, 1e15, 30)
    assert len(read_recording(pd.DataFrame({"power": power}))) == 30
    assert read_recording(pd.DataFrame({"power": [*power, 1e30, -3e38]})).dropped_points == 2
    with pytest.raises(MordjaxError, match=r"power is .* Rescale it"):
        read_recording(pd.DataFrame({"power": power * 1e9}))


def test_a_folder_is_not_a_recording(tmp_path):
    with pytest.raises(MordjaxError, match="but a folder"):
        read_recording(tmp_path)


def test_dropped_points_are_counted_by_their_cause(points):
    points.loc[points.index % 6 == 0, "snr"] = np.nan
    points.loc[4, "velocity"] = 4000.5
    points.loc[10, "x":] = np.nan
    notes = read_recording(points).notes
    assert [(note.kind, note.split()[0]) for note in notes] == [
        ("blank", "1"),
        ("blank", "6"),
        ("corrupt", "1"),
    ]
    assert "snr" in notes[1]


def test_ignored_columns_are_named_in_notes_that_survive_pickling(points):
    notes = pickle.loads(pickle.dumps(read_recording(points.assign(rcs=1.5, Track=2)))).notes
    assert [(n.kind, n.subject) for n in notes] == [("ignored column", "rcs"), ("ignored column", "Track")]


@pytest.mark.parametrize(
    ("channel", "name", "factor"),
    [
        ("velocity", "velocity_kph", 3.6),
        ("velocity", "Speed (kph)", 3.6),
        ("velocity", "dopplerMps", 1),
        ("velocity", "v_cm/s", 100),
        ("snr", "SNR_dB10", 10),
        ("snr", "SNR (dB10)", 10),
        ("noise", "noise_0.1dB", 10),
        ("noise", "noisedB", 1),
    ],
)
def test_a_unit_in_a_name_is_read(points, channel, name, factor):
    recording = read_recording(points.drop(columns=channel).assign(**{name: points[channel] * factor}))
    np.testing.assert_allclose(recording.channels[channel], points[channel], rtol=1e-6)


def test_a_doppler_index_is_bins_and_yields_to_a_velocity(points, truth):
    indexed = points.assign(doppler_idx=np.arange(len(points)) % 2)
    assert read_recording(indexed).fingerprint == truth.fingerprint
    indexed = indexed.drop(columns="velocity")
    assert "velocity" not in read_recording(indexed).channels
    assert read_recording(indexed, units="velocity=0.25m/s").channels["velocity"].max() == 0.25


def test_ready_made_features_keep_names_that_are_channels_in_a_point_table():
    names = ["doppler_idx", "velocity_kph", "snr_db10"]
    assert list(read_recording(pd.DataFrame([[1, 2, 3]], columns=names)).channels) == names


def test_a_new_format_is_one_reader(read, truth, monkeypatch):
    monkeypatch.setitem(READERS, ".new", lambda path, options: truth)
    assert read("", "a.NEW") is truth
