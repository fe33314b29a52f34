import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
from manual import ROOT, examples, invoke, page

from mordjax import MordjaxError, load_dataset, read_recording
from mordjax.capture import encode_frame
from mordjax.cli import app
from mordjax.data import write_manifest, write_table
from mordjax.data.columns import understand_in_points
from mordjax.recording.manifest import read_manifest


def run(*arguments, program=app):
    return invoke(*arguments, program=program).output


def tool(name, folder):
    return run(folder, program=runpy.run_path(str(ROOT / "data_tools" / f"{name}.py"))["app"])


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_page_runs_as_written(make_recording):
    ball = make_recording(frames=30)
    write_table(make_recording(1, frames=25), "lab/lock_7.csv")
    Path("lab/ball_7.dat").write_bytes(b"".join(map(encode_frame, ball.frames())))
    Path("lab/lock_53.csv").write_text("1,100,1500,0,155\n2,-100,1250,0,160\n")
    Path("lab/recordings.csv").write_text(examples("datasets", "csv")[0])

    output = "".join(run(*shlex.split(line)[1:]) for line in "".join(examples("datasets", "sh")).splitlines())
    assert re.search(r"7 +30 / 11 +25 / 6\n +53 +- +2 / 0", output)
    assert "problem: channels differ: noise" in output
    assert {p.name for p in Path("inspection").iterdir()} == {
        "audit.txt",
        "points-height.png",
        "features-height.png",
    }
    assert read_recording("ball_7.csv").fingerprint == ball.fingerprint
    assert Path("lock_53.csv").read_text() == "frame,x,y,z,snr\n1,0.1,1.5,0,15.5\n2,-0.1,1.25,0,16\n"

    names = {}
    exec(examples("datasets", "python")[0], names)
    assert names["mine"].values("height") == ("7", "20")
    assert (len(names["first"]), names["entry"].classes) == (1, ("idle", "reach"))
    assert names["flat"].channels == ("x", "y", "snr")
    assert names["halves"].levels[0] == pytest.approx([44.5, 49])
    assert names["served"].background.profile.levels.tolist() == [[31, 30, 39]]


def test_the_pages_spellings_are_known():
    rows = re.findall(r"^\| `(\w+)` \|[^|]*\| (`[^|;]*)[^|]*\|$", page("tables"), re.MULTILINE)
    assert len(rows) == 9
    for channel, spellings in rows:
        assert {understand_in_points(name).channel for name in re.findall("`(.*?)`", spellings)} == {channel}


def test_convert_overwrites_nothing(make_recording):
    write_table(make_recording(), "a.csv")
    Path("b.csv").write_text("mine")
    before = Path("a.csv").read_bytes()
    for out in ("a.csv", "b.csv"):
        with pytest.raises(MordjaxError, match="already exists"):
            run("convert", "a.csv", out)
    assert (Path("a.csv").read_bytes(), Path("b.csv").read_text()) == (before, "mine")


def test_inspect_keeps_users_text_as_text():
    for i in range(2):
        np.savetxt(f"{i}.csv", np.random.default_rng(i).random((9, 2)), delimiter=",", header="mean,spread")
    rows = [
        {"path": f"{i}.csv", "label": "[red]", "../room": rf"$\oops{i}$", "simulated": "yes"} for i in (0, 1)
    ]
    write_manifest(Path("recordings.csv"), rows)
    output = run("inspect", ".", "--window", 3)
    assert "(simulated data)" in output
    assert "[red]" in output
    assert {path.name for path in Path("inspection").iterdir()} == {"audit.txt", "features-room.png"}


def test_real_captures_pass_inspection(real_data):
    output = run("inspect", real_data / "objects", "--window", 10)
    assert "20 recordings, 796 frames" in output
    assert "Audit: 1 problem\n  problem: only 5 placements of 'ball' and" in output


def test_mtranssee_manifests(tmp_path):
    clear = tmp_path / "experimental_scenario_without_reflectors" / "9_positionFree"
    chair = tmp_path / "five_scenarios_with_reflectors" / "2_chair_PositionFree"
    header, row = "Frame #,# Obj,X,Y,Z,Doppler,Intensity\n", "8,1,0.1,1.2,0.3,0.33,10\n"
    files = {clear / "9_1.2m_CR.csv": row, clear / "9_3m_Z.txt": "", clear / "9_3.0m_KO.csv": header + row}
    for path, text in (files | {chair / "2_chair_4.8m_UP.csv": header + row}).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert "9_3m_Z.txt" in tool("mtranssee", tmp_path)
    assert [(e.label, *e.factors.values(), len(e.recording)) for e in load_dataset(tmp_path).entries] == [
        ("raise", "chair", "4.8", "2", 1),
        ("circle", "clear", "1.2", "9", 1),
        ("knock", "clear", "3.0", "9", 1),
    ]
    assert [(e.label, e.split) for e in load_dataset("distance.csv").entries] == [("circle", "test")]
    assert tool("mtranssee", tmp_path).count("kept as it is") == 3


@pytest.mark.parametrize(("name", "pattern"), [("mtranssee", "*/*/*.csv"), ("objects", "*.dat")])
def test_the_tools_write_the_benchmarks_manifests(real_data, symlinks, tmp_path, name, pattern):
    for file in (real_data / name).glob(pattern):
        link = tmp_path / file.relative_to(real_data / name)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
    tool(name, tmp_path)
    for manifest in (real_data / name).glob("*.csv"):
        assert read_manifest(tmp_path / manifest.name) == read_manifest(manifest)
