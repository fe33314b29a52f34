import json
import shlex
import sys

import numpy as np
import pytest
from gestures import clips, gesture, joined
from manual import examples, invoke
from typer.main import get_command

import mordjax as mj
from mordjax.capture import encode_frame
from mordjax.cli import app
from mordjax.data import write_table
from mordjax.view.scoring import ScoredStream


def values(rows):
    return [value for *_, value in rows]


def write_capture(path, frames):
    path.write_bytes(b"".join(encode_frame(frame, simulated=True) for frame in frames))
    return path


def layout_of(read_back, path, field):
    (rows,) = read_back(path, blueprints=True)
    return {text for (_, name), found in rows.items() if name == field for (text,) in values(found)}


def test_a_saved_capture_holds_its_points_profiles_and_losses(frames, read_back, tmp_path):
    capture, out = write_capture(tmp_path / "a.dat", frames), tmp_path / "new" / "a.rrd"
    invoke("view", capture, "--background", write_capture(tmp_path / "empty.dat", frames[:3]), "--save", out)
    rows = read_back(out)["a.dat"]

    times = [(frame.number, round((frame.number - 101) / 10, 3)) for frame in frames]
    places = [np.column_stack([frame.channels[axis] for axis in "xyz"]).tolist() for frame in frames]
    for entity in ("/points/speed", "/points/level", "/points/trail"):
        assert [row[:2] for row in rows[entity, "positions"]] == times
        assert values(rows[entity, "positions"]) == places
    assert values(rows["/points/speed", "colors"])[1] == [0x3282FFFF, 0xEBEBEBFF, 0xFF4646FF]
    assert len(set(values(rows["/points/level", "colors"])[1])) == 3
    counts = [[len(frame.channels["x"]), 2 * (frame.number == 113)] for frame in frames]
    assert values(rows["/counts", "scalars"]) == counts

    profiles = np.array(values(rows["/profile/now", "strips"]))[:, 0]
    np.testing.assert_allclose(profiles[..., 1], [frame.profile.levels for frame in frames], atol=0.05)
    np.testing.assert_allclose(profiles[0, :, 0], frames[0].profile.ranges, atol=1e-6)
    np.testing.assert_allclose(np.array(values(rows["/profile/empty", "strips"]))[..., 1], 32, atol=0.05)
    assert layout_of(read_back, out, "class_identifier") == {"3D", "2D", "TimeSeries"}
    assert layout_of(read_back, out, "timeline") == {"frame"}


def test_the_start_and_end_of_a_dataset_can_be_read_off(frames, read_back, tmp_path):
    write_capture(tmp_path / "a.dat", frames)
    write_capture(tmp_path / "empty.dat", frames[:1])
    labelled = [frame for frame in frames if frame.number > 120]
    write_table(joined(labelled, labels=["in/out *"] * 4 + [""] * 2 + ["sit"] * 4), tmp_path / "b.csv")
    (tmp_path / "recordings.csv").write_text(
        "path,label,start,end,room,background\n"
        "a.dat,sit,114,1.9s,hall,\na.dat,wave,103,107,hall,\nb.csv,,,,yard,\nempty.dat,,,,hall,yes\n"
    )
    invoke("view", tmp_path, "--save", out := tmp_path / "all.rrd")
    found = read_back(out)
    assert found["a.dat"]["/spans/label", "text"] == [
        (103, 0.2, ["frames 103 to 107: wave"]),
        (114, 1.3, ["frames 114 to 119: sit"]),
    ]
    lanes = {name: [(n, label) for n, _, (label,) in found[name]["/lanes/label", "state"]] for name in found}
    assert lanes == {
        "a.dat": [(103, "wave"), (108, ""), (114, "sit")],
        "b.csv": [(121, "in/out *"), (125, ""), (127, "sit")],
    }
    assert [("/profile/empty", "strips") in found[name] for name in ("a.dat", "b.csv")] == [True, False]
    invoke("view", tmp_path, "--set", "room=yard", "--save", out)
    assert list(read_back(out)) == ["b.csv"]


def test_a_counter_that_resets_is_shown_in_seconds(frames, read_back, tmp_path):
    invoke("view", write_capture(tmp_path / "a.dat", frames[:3] * 2), "--save", out := tmp_path / "a.rrd")
    times = [row[:2] for row in read_back(out)["a.dat"]["/counts", "scalars"]]
    assert times == [(101, 0), (102, 0.1), (103, 0.2), (101, 0.3), (102, 0.4), (103, 0.5)]
    assert layout_of(read_back, out, "timeline") == {"time"}


def test_a_models_scores_and_events_are_those_of_predict(stored, read_back, tmp_path):
    folder, table = stored / "format1" / "paper", stored / "format1" / "points.csv"
    options = ("--reject", 0.5, "--min-frames", 1, "--save", out := tmp_path / "a.rrd")
    invoke("view", table, "--model", folder, *options)
    model, rows = mj.load_model(folder), read_back(out)["points.csv"]
    expected = model.predict(table, 0.5)

    answered = [row for row in rows["/probability", "scalars"] if not np.isnan(row[2]).all()]
    assert [row[0] for row in answered] == expected.frames.tolist()
    np.testing.assert_allclose(values(answered), expected.probabilities, atol=1e-5)
    assert values(rows["/probability", "names"]) == [list(model.classes)]
    novelty = np.array(values(rows["/novelty", "scalars"]))[-len(expected) :]
    np.testing.assert_allclose(novelty[:, 0], model.novelty_of(table), rtol=1e-3)
    assert (novelty[:, 1] == model.threshold(0.5)).all()
    assert rows["/lanes/answer", "state"][0][::2] == (expected.frames[0], [expected.labels[0]])
    assert rows["/spans/event", "text"] == [
        (e.start, e.start / 10, [f"frames {e.start} to {e.end}: {e.label} ({e.confidence:.0%})"])
        for e in model.events(table, 0.5, min_frames=1)
    ]


def test_a_clip_has_the_scores_of_its_frames_so_far():
    model = mj.fit(clips(takes=3, rooms=["hall"]), method="mlp", window="clip", steps=2)
    rng = np.random.default_rng(1)
    # The second begins after a pause, so its first frame ends the first.
    played = [*gesture(rng, "hold", 1, 5), *gesture(rng, "swipe", 50, 5), mj.Frame(55, {})]
    scored = ScoredStream(model, None, None, min_points=None, min_frames=None, pause=None)
    plain, events = model.stream(), []
    for frame in played:
        events += scored(frame)
        scores = scored.scores
        assert plain(frame)[2:] == ((scores.label, scores.probabilities.max()) if scores else (None, None))
    assert [event[:2] for event in events + scored.flush()] == [(1, 5), (50, 54)]


def test_the_viewer_gets_the_file_on_this_machine_alone_and_without_statistics(frames, viewer, tmp_path):
    folder, _ = viewer("works")
    (saved := tmp_path / "saved.RRD").write_bytes(b"drawn earlier")
    invoke("view", saved)
    assert (folder / "stream").read_bytes() == b"drawn earlier"
    arguments, statistics_are_off = json.loads((folder / "start.json").read_text())
    assert "--bind 127.0.0.1 --port auto" in " ".join(arguments)
    assert statistics_are_off
    invoke("view", write_capture(tmp_path / "a.dat", frames))
    assert (folder / "stream").read_bytes().startswith(b"RRF")


def test_with_no_screen_it_names_save(frames, viewer, tmp_path):
    viewer("no screen")
    with pytest.raises(mj.MordjaxError, match=r"stopped: DISPLAY is not set\. .*--save"):
        invoke("view", write_capture(tmp_path / "a.dat", frames))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.dat --save a.dat", "ends in .rrd"),
        ("a.dat --data-port COM4", "--data-port is for a live radar"),
        ("a.dat --reject 0.1", "Add --model"),
        ("a.dat --set room=hall", "a.dat is one file"),
        ("--units x=mm", "--units is for a file"),
        ("old.rrd --save new.rrd", "--save cannot change old.rrd"),
        ("missing.dat --save old.rrd", "missing.dat does not exist"),
        ("features.csv --save old.rrd", "ready-made features"),
    ],
)
def test_bad_input_is_refused_and_costs_no_file(arguments, message, frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_capture(tmp_path / "a.dat", frames)
    (tmp_path / "old.rrd").write_text("kept")
    (tmp_path / "features.csv").write_text("frame,spread\n1,0.5\n2,0.7\n3,0.2\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(mj.MordjaxError, match=message):
        invoke("view", *arguments.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("arguments", ["view", "view a.dat", "capture lab --label cup --view"])
def test_without_the_extra_it_says_how_to_install_it(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "rerun_cli", None)
    with pytest.raises(mj.MordjaxError, match=r'pip install "mordjax\[view\]"'):
        invoke(*arguments.split())


def test_the_commands_of_the_manual_parse():
    lines = [line for block in examples("view", "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("mordjax")]
    assert len(commands) > 5
    for name, *arguments in commands:
        get_command(app).commands[name].make_context(name, arguments)
