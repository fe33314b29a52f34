import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mordjax import MordjaxError
from mordjax.files import plain_cell, replacing, safe_cell, write_atomically
from mordjax.recording.manifest import append_row, check_new_row, read_manifest, write_manifest
from mordjax.recording.sheet import canonical_value, value_key

CLEAN = "path,label,height,frame_period\na.csv,ball,7,0.05\nb.csv,big lock,1.2,\nc.csv,ball,7,\n"


@pytest.fixture
def manifest(tmp_path):
    return tmp_path / "recordings.csv"


def read(manifest, text):
    manifest.write_bytes(text.encode())
    return [
        (r.path, value_key(r.label), r.frame_period, {name: value_key(v) for name, v in r.factors.items()})
        for r in read_manifest(manifest)
    ]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *((seven, "7") for seven in (7, 7.0, " 7.0 ", "07", "+7", "7.00E+00")),
        (1e-5, "0.00001"),
        ("-0.0", "0"),
        ("100", "100"),
        ("1e3", "1e3"),
        ("123456789012345678901234567890123", "123456789012345678901234567890123"),
        (" big \n lock", "big lock"),
    ],
)
def test_canonical_value(value, expected):
    assert canonical_value(value) == expected


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("1.2", '"1,2"'),
        "Our lab, week 3;;;\n;;;\nPath;LABEL ;Height;Frame period\na.csv;ball;7,0;0,05\n;;;\n"
        "b.csv;big lock;1,20;NA\n\nc.csv;Ball;7\n",
    ],
)
def test_spreadsheet_forms_read_like_the_clean_file(manifest, text):
    assert read(manifest, text) == [
        ("a.csv", "ball", 0.05, {"height": "7"}),
        ("b.csv", "big lock", None, {"height": "1.2"}),
        ("c.csv", "ball", None, {"height": "7"}),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\na,b\n", "no 'path' column"),
        ("path,class\na,b\n", "rename 'class'"),
        ("path,label,Label\na,b,c\n", "two columns named 'label'"),
        ("path,label\n\na,b,c\n", "line 3: more cells"),
        ('path,label\na,"b\nc,d\n', "quotes"),
        ("path,label\n,b\n", "line 2: the path is empty"),
        ("path,split\na,validation\n", "train or test"),
        ("path,frame_period\na,100ms\n", "in seconds"),
        ("path,frame_period\na,0\n", "in seconds"),
        ("path,simulated\na,maybe\n", "simulated is 'maybe'"),
        ('path,height\na,"1,200"\n', "ambiguous"),
        ("path;height\na;1.200\nb;0,5\n", "ambiguous"),
        ("path,label\na,#REF!\n", "spreadsheet error"),
        ("path,label\na,\x1b[2Jball\n", "control code"),
    ],
)
def test_bad_manifests_name_the_cause(manifest, text, message):
    with pytest.raises(MordjaxError, match=message):
        read(manifest, text)


def test_other_encodings_and_huge_files_are_refused(manifest, monkeypatch):
    manifest.write_bytes("path,label\na,clé\n".encode("cp1252"))
    with pytest.raises(MordjaxError, match="CSV UTF-8"):
        read_manifest(manifest)
    monkeypatch.setattr("mordjax.recording.manifest_file.MAX_MANIFEST_BYTES", 10)
    with pytest.raises(MordjaxError, match="too large"):
        read_manifest(manifest)


def test_append_keeps_the_file_as_it_was_saved(manifest):
    manifest.write_bytes('\ufeffWeek 3\r\nPath;Label;Notes\r\na.dat;ball;"x; y"\r\n\r\nb.dat;lock'.encode())
    append_row(manifest, {"path": "c.dat", "label": "=1+1", "Height": "-1.5"})
    assert manifest.read_bytes().decode() == (
        '\ufeffWeek 3\r\nPath;Label;Notes;height\r\na.dat;ball;"x; y";\r\n\r\nb.dat;lock;;\r\n'
        "c.dat;'=1+1;;-1,5\r\n"
    )
    last = read_manifest(manifest)[-1]
    assert (last.label, last.factors["height"]) == ("=1+1", "-1.5")


def test_append_leaves_an_unreadable_manifest_alone(manifest):
    manifest.write_text("my notes")
    with pytest.raises(MordjaxError, match="no 'path'"):
        append_row(manifest, {"path": "a.dat"})
    assert manifest.read_text() == "my notes"


def test_writers_at_once_lose_no_row(manifest):
    names = [f"{i}.dat" for i in range(24)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: append_row(manifest, {"path": name, "label": "ball"}), names))
    assert sorted(row.path for row in read_manifest(manifest)) == sorted(names)


def test_write_manifest_never_overwrites(manifest):
    write_manifest(manifest, [{"path": "a.dat", "label": "ball"}])
    with pytest.raises(MordjaxError, match="already exists"):
        write_manifest(manifest, [])
    assert manifest.read_text() == "path,label\na.dat,ball\n"


def test_formulas_stay_text_and_numbers_stay_numbers():
    for text in ("=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx"):
        assert safe_cell(text) == f"'{text}"
    for text in ("-5", "+1.5e-3", "ball", "'twas", ""):
        assert safe_cell(text) == text


@given(st.text("'=-+@ 5a"))
def test_plain_cell_undoes_safe_cell(text):
    assert plain_cell(safe_cell(text)) == text


def test_a_failed_write_keeps_the_old_file(manifest):
    write_atomically(manifest, "old")
    with pytest.raises(OSError, match="full"), replacing(manifest) as temporary:
        temporary.write_text("half")
        raise OSError("full")
    assert manifest.read_text() == "old"
    assert list(manifest.parent.iterdir()) == [manifest]


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with replacing(pipe) as path:
        assert path == pipe
    assert pipe.is_fifo()


def test_topic_chooses_in_a_bag_and_is_a_factor_where_there_is_none(tmp_path):
    path = tmp_path / "recordings.csv"
    path.write_text("path,label,Topic\na.csv,sit,news\n")
    (row,) = read_manifest(path)
    assert (row.topic, row.factors) == (None, {"topic": "news"})

    (tmp_path / "run.2").mkdir()
    for bag in ("a.BAG", "run.2"):
        path.write_text(f"path,label,Topic\n{bag},sit,/left/scan\nb.csv,sit,NA\n")
        assert [(row.topic, row.factors) for row in read_manifest(path)] == [("/left/scan", {}), (None, {})]
    with pytest.raises(MordjaxError, match="another name"):
        check_new_row(path, {"path": "c.dat", "label": "sit", "topic": "news"})
