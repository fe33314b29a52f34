"""Workbooks as manifests and tables, NumPy files, text with spaces, and text of several blocks."""

import datetime
import sys
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mordjax import MordjaxError, load_dataset, read_recording
from mordjax.data import is_manifest, write_manifest
from mordjax.recording.manifest import append_row, check_new_row

NAMES = ["frame", "x", "y", "z", "velocity", "snr", "noise"]


@pytest.fixture
def truth(make_recording):
    return make_recording()


@pytest.fixture
def rows(truth):
    columns = [np.repeat(truth.frame_numbers, truth.counts), *truth.channels.values()]
    return np.column_stack(columns).round(3)


def save(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(list(row))
    book.save(path)
    return path


def test_a_workbook_is_a_table_whatever_surrounds_it(tmp_path, rows, truth):
    start = datetime.datetime(2024, 1, 31, 9, 30)
    timed = [[None, start + datetime.timedelta(seconds=0.05 * frame), *row] for frame, *row in rows]
    path = save(
        tmp_path / "a.XLSX",
        Notes=[["Line one\nand two"], ["mean", "sd"], [1, 2]],
        Points=[["Run 3; lab"], [], [None, "Time", *NAMES[1:]], *timed[:5], [], *timed[5:]],
    )
    recording = read_recording(path)
    assert (recording.fingerprint, recording.frame_period) == (truth.fingerprint, 0.05)
    assert "'Points'" in recording.notes[0]
    assert not is_manifest(path)
    assert read_recording(save(path, A=rows), columns=NAMES).fingerprint == truth.fingerprint


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        (lambda rows: {"A": [NAMES, *rows], "B": [NAMES, *rows]}, "several sheets, such as 'A' and 'B'"),
        (lambda rows: {"A": [NAMES, *rows[:2], [6, "#REF!", 1, 1, 1, 9, 9]]}, "line 4: x is '#REF!'"),
        (lambda rows: {"A": rows}, "sheet 'A' has no header"),
        (lambda rows: {}, "is empty"),
    ],
)
def test_workbooks_that_are_no_one_table_name_the_cause(tmp_path, rows, sheets, message):
    with pytest.raises(MordjaxError, match=f"a.xlsx: .*{message}"):
        read_recording(save(tmp_path / "a.xlsx", **sheets(rows)))


def test_a_workbook_cannot_fill_the_memory(tmp_path, rows, monkeypatch):
    book = openpyxl.load_workbook(path := save(tmp_path / "a.xlsx", A=[NAMES, *rows]))
    book["A"]["XFD1000000"].number_format = "0.0"
    book.save(path)
    assert len(read_recording(path)) == 12
    book["A"]["XFD1000000"] = 1
    book.save(path)
    with pytest.raises(MordjaxError, match="reaches to XFD1000000"):
        read_recording(path)

    monkeypatch.setattr("mordjax.recording.workbook.MAX_WORKBOOK_BYTES", 2**16)
    with zipfile.ZipFile(save(path, A=[NAMES]), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet9.xml", " " * 2**16)
    with pytest.raises(MordjaxError, match="unpacks to over"):
        read_recording(path)


def test_a_broken_workbook_and_a_missing_extra_are_named(tmp_path, rows, monkeypatch):
    path = save(tmp_path / "a.xlsx", A=[NAMES, *rows])
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(MordjaxError, match="cannot be read as a workbook"):
        read_recording(path)
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    for read in (read_recording, load_dataset):
        with pytest.raises(MordjaxError, match=r'pip install "mordjax\[excel\]"'):
            read(path)


def test_a_workbook_is_a_manifest_that_is_never_written_or_hidden(tmp_path, rows):
    save(tmp_path / "a.xlsx", A=[NAMES, *rows])
    listed = [
        ["Path", "label", "height", "start", "end"],
        ["a.xlsx", 1, 7.5, 5, 9],
        ["a.xlsx", "b", 8, 10, 16],
    ]
    path = save(tmp_path / "Recordings.xlsx", About=[["Our study"]], List=[["Week 3"], *listed])
    assert is_manifest(path) and is_manifest(tmp_path)
    for data in (load_dataset(path), load_dataset(tmp_path)):
        assert (data.classes, data.values("height")) == (("1", "b"), ("7.5", "8"))
        assert [len(entry.recording) for entry in data.entries] == [5, 7]

    before, row = path.read_bytes(), {"path": "b.dat", "label": "b"}
    for target in (path, tmp_path / "recordings.csv", path / "recordings.csv"):
        with pytest.raises(MordjaxError, match="adds rows only to CSV"):
            check_new_row(target, row)
    for write in (lambda: append_row(path, row), lambda: write_manifest(tmp_path / "recordings.csv", [row])):
        with pytest.raises(MordjaxError, match="adds rows only to CSV"):
            write()
    assert path.read_bytes() == before and not (tmp_path / "recordings.csv").exists()
    with pytest.raises(MordjaxError, match="on the sheets 'A' and 'B'"):
        load_dataset(save(path, A=listed, B=listed))


def test_numpy_files_of_rows_or_of_padded_frames(tmp_path, rows, truth):
    padded = np.pad(rows[:, 1:].reshape(12, 3, 6), [(0, 0), (0, 5), (0, 0)])
    forms = [(rows, NAMES), (np.asfortranarray(rows, ">f4"), NAMES), (padded, NAMES[1:])]
    for array, names in [*forms, (np.rec.fromarrays(rows.T, names=NAMES), None)]:
        np.save(tmp_path / "a.npy", array)
        recording = read_recording(tmp_path / "a.npy", columns=names)
        assert (recording.fingerprint, recording.dropped_points) == (truth.fingerprint, 0)


class Touching:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_numpy_files_that_are_no_table_are_named_and_never_unpickled(tmp_path, rows):
    path, touched = tmp_path / "a.npy", tmp_path / "touched"
    arrays = {
        "never loaded": np.array([Touching(touched)]),
        "ADC": rows * 1j,
        "shape": rows[0],
        "no header": rows,
        "its field 'f0'": np.rec.fromarrays([[b"\xff"]]),
    }
    for message, array in arrays.items():
        np.save(path, array)
        with pytest.raises(MordjaxError, match=message):
            read_recording(path)
    assert not touched.exists()
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(MordjaxError, match="no whole NumPy array"):
        read_recording(path, columns=NAMES)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    separator=st.sampled_from([" ", "   ", ",", ", ", ";", "\t"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", " \n", "\n\n"]),
    header=st.sampled_from([None, "", "# "]),
    number=st.sampled_from(["{:g}", "{:.6e}", "{:9.3f}"]),
    block=st.integers(200, 3000),
)
def test_text_reads_the_same_however_it_is_spaced_or_cut_into_blocks(
    tmp_path_factory, separator, newline, header, number, block
):
    rows = np.random.default_rng(0).integers(100, 300, (60, 7)) / 100
    rows[:30] = rows[:30].round()  # The first blocks look like whole numbers.
    rows[:, 0] = np.arange(60) // 3
    lines = [separator.join(map(number.format, row)) for row in rows]
    lines = lines if header is None else [header + separator.join(NAMES), *lines]
    path = tmp_path_factory.mktemp("text") / "a.txt"
    path.write_text(newline.join(lines), newline="")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mordjax.data.text_blocks.BLOCK_BYTES", block)
        recording = read_recording(path, columns=NAMES if header is None else None)
    assert recording.fingerprint == read_recording(rows, columns=NAMES).fingerprint


def test_a_slip_in_a_later_block_is_named_by_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr("mordjax.data.text_blocks.BLOCK_BYTES", 64)
    lines = ["frame,x,y", *(f"{row // 2},1.5,2" for row in range(60))]
    for slip, message in {"9,one,2": "line 41: x is 'one'", "9,1": "line 41 does not have 3 cells"}.items():
        (tmp_path / "a.csv").write_text("\n".join([*lines[:40], slip, *lines[40:]]))
        with pytest.raises(MordjaxError, match=message):
            read_recording(tmp_path / "a.csv")
