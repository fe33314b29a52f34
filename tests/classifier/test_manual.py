"""The examples in docs/deployment.md, the gestures of docs/getting-started.md, and what `predict` writes."""

import csv
import io
import json
import re
import runpy
import shlex
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gestures import frames_of, strays, write_frames
from manual import ROOT, examples, invoke, page

import mordjax as mj
from mordjax.capture import encode_frame
from mordjax.data import write_table

BLOCKS = re.findall(r"(?s)```(\w+)\n(.*?)```", page("deployment"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, scene):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    Path("new.dat").write_bytes(b"".join(map(encode_frame, scene("fan", 53, seed=100))))


def test_the_manual(lab, edit, write_dataset, capsys, monkeypatch):
    write_dataset(lab, Path("lab"))
    write_dataset(edit(lab.where(height=53), lambda e: {"label": None}), Path("hall"))
    monkeypatch.setattr(mj, "fit", partial(mj.fit, window=10), raising=False)
    script, outputs, names = runpy.run_path(str(ROOT / "experiments" / "deployment.py"))["app"], {}, {}
    for kind, block in BLOCKS:
        if kind == "python":
            exec(block, names)
        for program, command, *rest in map(shlex.split, block.splitlines() if kind == "sh" else ()):
            # The same shapes as the fixtures', so that nothing is compiled again.
            rest += ["--window", "10", "--source", "height=7"] * (command == "train")
            result = invoke(command, *rest) if program == "mordjax" else invoke(*rest, program=script)
            assert result.exit_code == 0
            outputs.setdefault(command, []).append(result.stdout)
    assert "micro-F1 1.000" in outputs["train"][0]
    assert outputs["predict"][0] == "new.dat: fan (100% of 41 windows)\n"
    assert outputs["predict"][2].startswith("path,frame,label,confidence\nnew.dat,9,")
    assert "No score" in outputs["retarget"][0]
    assert re.search(r"robust +1\.0 +NaN +24\.0 +24\.0", outputs["experiments/deployment.py"][0])
    assert re.search(
        r"(?s)of 15 recordings \(it did not learn.*of 9 recordings \(it learned", outputs["predict"][1]
    )
    assert outputs["predict"][3] == "new.dat: 1 event\n"
    event = json.loads(outputs["live"][1])
    assert [e[:3] for e in names["in_file"]] == [e[:3] for e in names["live"]] == [(9, 49, "fan")]
    assert (event["path"], event["start"], event["end"], event["label"]) == ("new.dat", 9, 49, "fan")
    last = json.loads(outputs["live"][0].splitlines()[-1])
    assert last.keys() == json.loads(dict(BLOCKS)["json"]).keys()
    assert re.fullmatch(r"fan 9 fan \S+\nrecognised \w+\n", capsys.readouterr().out)
    frames = list(mj.read_recording("new.dat").frames())
    assert names["recognise"](frames[-10:], 39) == ("fan", pytest.approx(last["confidence"], abs=1e-4))


@pytest.mark.usefixtures("light_defaults")
def test_a_gesture_recogniser_from_clips_to_live_events(monkeypatch):
    """The manifest's rows are continued to a dozen clips of each gesture."""
    monkeypatch.setattr("mordjax.report.figures.draw_figures", lambda *_: [])
    rng, first_rows = np.random.default_rng(0), examples("getting-started", "csv")[1]
    rows = pd.read_csv(io.StringIO(first_rows))
    rows = pd.concat(rows.assign(start=rows.start + lap, end=rows.end + lap) for lap in range(0, 720, 120))
    recorded = (frames_of(rng, row.label, range(row.start, row.end + 1)) for row in rows.itertuples())
    write_frames([frame for clip in recorded for frame in clip], Path("gestures/session.csv"))
    rows.to_csv("gestures/recordings.csv", index=False)
    truth = [(5, 16, "push"), (50, 58, "swipe"), (90, 97, "swipe"), (130, 142, "push")]
    seen = [frames_of(rng, label, range(a, b + 1)) + strays(rng, [b + 9, b + 15]) for a, b, label in truth]
    write_frames([frame for frames in seen for frame in frames], Path("new.csv"))

    shown, quick = {}, {"study": ["--seeds", "1"], "live": ["--speed", "inf"]}
    for line in re.findall(r"^mordjax (.* gesture.*)", page("getting-started"), re.MULTILINE):
        command, *words = shlex.split(line)
        result = invoke(command, *words, *quick.get(command, []))
        assert result.exit_code == 0, result.output
        shown[command] = result.stdout
    runs = pd.read_csv("gesture-study/results.csv")
    assert runs.groupby("method")["test_windows"].sum().to_dict() == {"robust": 24, "trees": 24}
    assert set(runs["micro_f1"]) == {1}
    assert shown["train"].startswith("robust: push, swipe; clips")
    assert list(pd.read_csv("events.csv")[["start", "end", "label"]].itertuples(index=False)) == truth
    lines = [f"frames {start} to {end}: {label}" for start, end, label in truth]
    assert [line.partition(" (")[0] for line in shown["live"].splitlines()] == lines


def test_a_bad_file_is_named_and_the_others_are_answered(saved, record):
    whole = record("fan")
    write_table(replace(whole, channels={axis: whole.channels[axis] for axis in "xyz"}), "bare.csv")
    result = invoke("predict", saved, "bare.csv", "new.dat", "absent.dat", "--out", "p.csv")
    assert result.exit_code == 1
    assert (
        "bare.csv lacks velocity, snr, noise" in result.stderr
        and "absent.dat does not exist" in result.stderr
    )
    assert len(Path("p.csv").read_text().splitlines()) == 1 + 41


def test_predictions_replace_only_predictions_and_hold_no_formula(robust):
    replace(robust, classes=("coin", "=1+1", "wall")).save("model")
    Path("new.dat").rename("@new.dat")
    for _ in range(2):
        assert invoke("predict", "model", "@new.dat", "--out", "p.csv").exit_code == 0
    assert list(csv.reader(Path("p.csv").read_text().splitlines()))[1][:3] == ["'@new.dat", "9", "'=1+1"]
    with pytest.raises(mj.MordjaxError, match="something other than predictions"):
        invoke("predict", "model", "@new.dat", "--out", "@new.dat")


def test_another_frame_rate_is_pointed_out(saved):
    assert "frame every" not in invoke("predict", saved, "new.dat").stderr
    assert "frame every 0.05 s" in invoke("predict", saved, "new.dat", "--frame-period", 0.05).stderr


def test_a_taken_folder_is_refused_before_any_work():
    with pytest.raises(mj.MordjaxError, match="is not a model"):
        invoke("train", "no-such-data", "--out", ".")


@pytest.mark.parametrize("tidying_fails", [False, True])
@pytest.mark.parametrize("command", ["train", "retarget"])
def test_ctrl_c_ends_training_at_once_and_says_so(command, tidying_fails, saved, monkeypatch):
    def interrupted(*_, **__):
        try:
            raise KeyboardInterrupt
        finally:
            if tidying_fails:
                raise ValueError("Can't close the ZIP file")

    monkeypatch.setattr("mordjax.classifier.fit", interrupted)
    monkeypatch.setattr(mj.Model, "retarget", interrupted)
    monkeypatch.setattr("os._exit", sys.exit)
    result = invoke(command, *[saved] * (command == "retarget"), "lab", "--out", "new")
    said = ["Reading the recordings, compiling and training...", "Stopped. Nothing was saved."]
    assert (result.exit_code, result.stderr.splitlines()) == (130, said)


def test_retargeting_at_another_frame_rate_is_noted(robust, saved, lab, edit, monkeypatch):
    faster = edit(lab.where(height=53), lambda e: {"recording": replace(e.recording, frame_period=0.05)})
    monkeypatch.setattr("mordjax.classifier.applying.load_dataset", lambda _: faster)
    assert "12.csv: it has a frame every 0.05 s" in invoke("retarget", saved, "hall", "--out", "new").stdout
    assert (robust.frame_period, mj.load_model("new").frame_period) == (0.1, 0.05)


def test_points_with_a_blank_cell_are_counted(saved):
    table = "".join(f"{i // 10},0.1,1.{i},0.{i},0.5,{'' if i % 10 < 3 else 24.5},50.5\n" for i in range(200))
    Path("gaps.csv").write_text(f"frame,x,y,z,velocity,snr,noise\n{table}")
    assert "gaps.csv: 60 of 200 points (30%) were dropped" in invoke("predict", saved, "gaps.csv").stderr
