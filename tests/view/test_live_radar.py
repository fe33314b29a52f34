import json
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from manual import invoke

import mordjax as mj
from mordjax.capture import Decoder, Radar, encode_frame
from mordjax.classifier.frame_buffer import FrameBuffer
from mordjax.view import live
from mordjax.view.content import Scene
from mordjax.view.follower import FrameFollower
from mordjax.view.program import save_drawings


@pytest.fixture
def plug_in(monkeypatch):
    """A radar that sends these frames at once. Then `last` is called, and the user presses Ctrl-C."""

    def plug(frames, last=lambda: None):
        packets = [encode_frame(frame, simulated=True) for frame in frames]
        unread = iter(packets)

        def read(_):
            if packet := next(unread, None):
                return packet
            last()
            raise KeyboardInterrupt

        radar = Radar(SimpleNamespace(port="radar", baudrate=921_600, in_waiting=1, read=read), Decoder(), 10)
        monkeypatch.setattr("mordjax.capture.open_radar", lambda *_, **__: nullcontext(radar))
        return b"".join(packets)

    return plug


@pytest.fixture
def shown(viewer, read_back, tmp_path, monkeypatch):
    """Call it after the command, for what the viewer got."""
    folder, started = viewer("works")
    monkeypatch.setattr(live, "CLOSING_SECONDS", 60)

    def read():
        assert started[0].wait(60) == 0
        with (folder / "stream").open("rb") as stream:
            save_drawings(stream, tmp_path / "shown.rrd")
        (rows,) = read_back(tmp_path / "shown.rrd").values()
        return rows

    return read


def test_capture_shows_what_it_stores_against_the_empty_scene(frames, plug_in, shown, tmp_path):
    lab = tmp_path / "lab"
    for room, frame in {"hall": frames[0], "yard": frames[1]}.items():
        plug_in([frame] * 2)
        invoke("capture", lab, "--background", "--set", f"room={room}")
    sent = plug_in(frames)
    result = invoke("capture", lab, "--label", "cup", "--set", "room=Yard", "--view")
    assert next(lab.glob("cup-*.dat")).read_bytes() == sent
    assert "view" not in result.stderr
    rows = shown()
    counts = [(f.number, [len(f.channels["x"]), 2 * (f.number == 113)]) for f in frames]
    assert [row[::2] for row in rows["/counts", "scalars"]] == counts
    np.testing.assert_allclose(np.array(rows["/profile/empty", "strips"][0][2])[..., 1], 32, atol=0.05)


@pytest.mark.parametrize(("behaviour", "note"), [("frozen", "too slow"), ("no screen", "DISPLAY is not set")])
def test_a_failing_viewer_costs_no_byte(behaviour, note, frames, plug_in, viewer, tmp_path, monkeypatch):
    monkeypatch.setattr(live, "CLOSING_SECONDS", 0.1)
    _, started = viewer(behaviour)
    many = [frames[0]._replace(number=number) for number in range(2 * live.MAX_WAITING)]
    sent = plug_in(many, last=lambda: behaviour == "frozen" or started[0].wait(60))
    result = invoke("capture", tmp_path / "lab", "--label", "cup", "--view")
    assert result.exit_code == 0
    assert next(tmp_path.glob("lab/cup-*.dat")).read_bytes() == sent
    assert note in result.stderr
    assert started[1].poll() is not None


def test_closing_the_window_ends_view(frames, plug_in, viewer, monkeypatch):
    _, started = viewer("closed")
    plug_in(frames, last=lambda: pytest.fail("It went on reading."))
    monkeypatch.setattr(live.LiveView, "show", lambda *_: started[0].wait(60))
    assert invoke("view").exit_code == 0


def test_save_keeps_the_frames_of_a_radar_that_fails(frames, plug_in, read_back, tmp_path):
    def unplug():
        raise OSError("no such device")

    plug_in(frames, last=unplug)
    with pytest.raises(mj.MordjaxError, match="disconnected"):
        invoke("view", "--save", tmp_path / "a.rrd")
    numbers = [row[0] for row in read_back(tmp_path / "a.rrd")["radar"]["/profile/now", "strips"]]
    assert numbers == [frame.number for frame in frames]


def test_live_prints_what_it_shows(stored, plug_in, shown):
    plug_in(mj.read_recording(stored / "format1" / "points.csv").frames())
    result = invoke("live", stored / "format1" / "paper", "--json", "--view", "--min-frames", 1)
    printed, rows = [json.loads(line) for line in result.stdout.splitlines()], shown()
    confidences = [np.nan if line["confidence"] is None else line["confidence"] for line in printed]
    np.testing.assert_allclose([np.max(row[2]) for row in rows["/probability", "scalars"]], confidences)
    assert f"to {printed[-1]['frame']}: {printed[-1]['label']}" in rows["/spans/event", "text"][-1][2][0]


def test_live_runs_the_model_once_a_frame(stored, plug_in, shown, monkeypatch):
    added, add = [], FrameBuffer.add
    monkeypatch.setattr(
        FrameBuffer, "add", lambda self, frame: added.append(frame.number) or add(self, frame)
    )
    plug_in(mj.read_recording(stored / "format1" / "points.csv").frames())
    result = invoke("live", stored / "format1" / "paper", "--events", "--view", "--min-frames", 1)
    assert len(added) == len(set(added)) > 10
    assert [row[2][0] for row in shown()["/spans/event", "text"]] == result.stdout.splitlines() != []


@pytest.mark.parametrize("words", ["view --model model", "train lab --out model", "report study"])
def test_the_capture_only_install_says_what_to_install(words, tmp_path):
    hide = "import sys; from mordjax.cli import main, running\n"
    hide += "sys.modules |= dict.fromkeys(running.FULL_INSTALL)"
    done = subprocess.run(
        [sys.executable, "-c", f"{hide}; main()", *words.split()],
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr and "pip install ." in done.stderr


def test_damaged_points_and_a_reset_do_not_stop_the_drawing(frames, read_back, tmp_path):
    from mordjax.view.worker import draw_live

    damaged = frames[0]._replace(channels={**frames[0].channels, "x": np.float32([np.nan, 1e30, 1, 1])})
    batches = map(FrameFollower().add, [mj.Frame(100, {}), damaged, frames[1], frames[0]])
    with (tmp_path / "stream").open("w+b") as stream:
        stream.writelines(draw_live(Scene("radar", 0.5), batches))
        save_drawings(stream, tmp_path / "a.rrd")
    counts = read_back(tmp_path / "a.rrd")["radar"]["/counts", "scalars"]
    assert counts == [(100, 0, [0, 0]), (101, 0.5, [2, 0]), (102, 1, [3, 0]), (101, 1.5, [4, 0])]
    layouts = read_back(tmp_path / "a.rrd", blueprints=True)
    assert {rows["/time_panel", "timeline"][0][2][0] for rows in layouts} == {"frame", "time"}
