"""What a capture leaves on disk, however it ends."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from mordjax import Frame, MordjaxError
from mordjax.capture import Recorder, VirtualRadar, encode_frame, open_radar, read_capture
from mordjax.cli import app
from mordjax.recording.manifest import append_row, read_manifest


def record(folder, source, config, seconds=0.3, label="dime", **options):
    with (
        VirtualRadar(source, loopback=True, **options) as virtual,
        open_radar(config, virtual.cli_port, virtual.data_port, timeout=1) as radar,
    ):
        return Recorder(folder, label, {"height": "7"}).record(radar, seconds)


def rows(folder):
    return read_manifest(folder / "recordings.csv")


def start_capture(folder, virtual, config, **options):
    ports = ["--cli-port", virtual.cli_port, "--data-port", virtual.data_port]
    command = ["-X", "importtime", "-m", "mordjax", "capture", folder, "--label", "dime", "--config", config]
    with open(folder / "stderr", "w") as stderr:
        return subprocess.Popen([sys.executable, *command, *ports], stderr=stderr, **options)


def test_a_recording_is_the_raw_bytes_a_sidecar_and_a_row(tmp_path, frames, cfg):
    (tmp_path / "recordings.csv").write_text("Path;label;room\nold.dat;wood;attic\n")
    path = record(tmp_path, frames, cfg())
    assert b"".join(map(encode_frame, frames)).startswith(path.read_bytes()[:5000])
    opening, mark, *_ = map(json.loads, path.with_suffix(".dat.jsonl").read_text().splitlines())
    assert (opening["version"], opening["baud"], opening["config"]) == (1, 3_125_000, cfg().read_text())
    assert (opening["firmware"]["Platform"], set(mark)) == ("AWR294X", {"seconds", "frame", "bytes"})
    old, new = rows(tmp_path)
    assert (old.path, old.factors["room"]) == ("old.dat", "attic")
    assert (new.path, new.label, new.factors["height"]) == (path.name, "dime", "7")
    assert (new.frame_period, new.simulated, read_capture(path).frame_period) == (0.01, False, 0.01)


def test_a_simulated_scene_has_its_own_period_at_any_speed(tmp_path, frames, monkeypatch):
    monkeypatch.setattr("mordjax.capture.sidecar.TIMED_SECONDS", 0.05)
    monkeypatch.setattr("mordjax.capture.sidecar.MARK_SECONDS", 0.05)
    path = record(tmp_path, frames, None, seconds=0.4, speed=10, simulated=True)
    assert read_capture(path).frame_period == 0.1


def test_captures_at_once_overwrite_nothing_and_lose_no_row(tmp_path, frames, cfg):
    config, folder = cfg(), tmp_path / "lab"
    with ThreadPoolExecutor() as pool:
        paths = list(pool.map(lambda _: record(folder, frames, config, label="../=é/x"), range(3)))
    assert len(set(paths)) == 3
    assert {folder / row.path for row in rows(folder)} == set(paths) == set(folder.glob("*.dat"))
    assert {row.label for row in rows(folder)} == {"../=é/x"}


@pytest.mark.parametrize("fault", ["unplug", "stall"])
def test_a_failing_link_keeps_what_came_and_counts_the_loss(tmp_path, frames, cfg, exact, fault):
    with pytest.raises(MordjaxError, match=r"16 frames received are kept in .*dime-"):
        record(tmp_path, frames, cfg(), 30, faults=[fault, "drop-bytes"])
    recording = read_capture(tmp_path / rows(tmp_path)[0].path)
    assert exact(recording.frames()) == exact(f for f in frames[:20] if f.channels and f.number % 5)
    assert recording.notes[0].startswith("3 frames lost, 3 packets damaged")


def test_an_empty_scene_is_recorded(tmp_path, cfg):
    recording = read_capture(record(tmp_path, [Frame(1, {})], cfg(), label="nothing"))
    assert [row.label for row in rows(tmp_path)] == ["nothing"]
    assert len(recording) == 0 < len(recording.with_empty_frames())


def test_points_that_the_radar_keeps_back_are_a_failure_with_no_row(tmp_path, frames, cfg):
    with pytest.raises(MordjaxError, match=r"no points.*guiMonitor.*not added to the manifest"):
        record(tmp_path, frames, cfg(), faults=["no-points"])
    assert not (tmp_path / "recordings.csv").exists()


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGKILL"])
@pytest.mark.posix
def test_a_signal_keeps_the_recording_and_its_row(tmp_path, frames, cfg, exact, ending):
    ending = signal.Signals[ending]

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with VirtualRadar(frames) as virtual:
        process = start_capture(tmp_path, virtual, cfg(), preexec_fn=as_in_a_terminal)
        while not (tmp_path / "recordings.csv").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(ending)
        assert process.wait(20) == (-ending if ending == signal.SIGKILL else 0)
    assert virtual.board.running == (ending == signal.SIGKILL)
    (row,) = rows(tmp_path)
    assert exact(read_capture(tmp_path / row.path).frames())[0] == exact(frames)[0]
    imported = {line.split()[-1] for line in (tmp_path / "stderr").read_text().splitlines() if line.strip()}
    assert imported & {"serial", "jax", "pandas", "pyarrow", "scipy", "matplotlib"} == {"serial"}


def test_a_full_disk_keeps_what_fitted(tmp_path, frames, cfg):
    resource = pytest.importorskip("resource")

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    with VirtualRadar(frames, speed=8) as virtual:
        assert start_capture(tmp_path, virtual, cfg(), preexec_fn=small_disk).wait(30) == 1
    assert "error: Writing stopped" in (tmp_path / "stderr").read_text()
    path = tmp_path / rows(tmp_path)[0].path
    assert (path.stat().st_size, virtual.board.running) == (100_000, False)
    assert len(read_capture(path)) > 300


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "path=x"], "manifest's own"),
        (["--set", "split=dev"], "train or test"),
        (["--set", "height=7", "--set", "Height=8"], "twice"),
        (["--seconds", "0"], "above 0"),
        ([], "no 'path' column"),
    ],
)
def test_bad_input_is_refused_before_the_radar_is_touched(tmp_path, options, message):
    (tmp_path / "recordings.csv").write_text("a,b\n")
    arguments = ["capture", str(tmp_path), "--label", "a", "--data-port", str(tmp_path / "none"), *options]
    assert message in str(CliRunner().invoke(app, arguments).exception)


@pytest.mark.parametrize(
    ("manifest", "label", "factors", "message"),
    [
        ("", "NA", {}, "as no label"),
        ("", " nan ", {}, "as no label"),
        ("", "#REF!", {}, "spreadsheet error"),
        ("", "a\x1b", {}, "control code"),
        ("", "a", {"distance": "1,500"}, "ambiguous"),
        ("", "a", {"Split ": "NA"}, "train or test"),
        ("", "a", {"Frame Period": "1"}, "manifest's own"),
        ("path,label\na.dat,1.1\n", "1.10", {}, "as its class '1.1'"),
        ("path;label;d\na.dat;a;0,5\n", "a", {"d": "1.234.567"}, "could not be read"),
    ],
)
def test_what_would_not_read_back_is_refused(tmp_path, manifest, label, factors, message):
    (tmp_path / "recordings.csv").write_text(manifest)
    with pytest.raises(MordjaxError, match=message):
        Recorder(tmp_path, label, factors)
    assert [path.read_text() for path in tmp_path.iterdir()] == [manifest]


@pytest.mark.parametrize("manifest", ["", "path;label;distance\na.dat;Ball;0,5\n"])
@pytest.mark.parametrize("label", ["002", "ball", "=1+1", ""])
def test_what_is_accepted_reads_back(tmp_path, manifest, label):
    (tmp_path / "recordings.csv").write_text(manifest)
    recorder = Recorder(tmp_path, label, {"Distance": "1.500", "height": "1,5", "Split": "Test"})
    append_row(recorder.manifest, {"path": "b.dat", **recorder.row})
    new = rows(tmp_path)[-1]
    assert (new.label or "", new.split, new.factors) == (
        label,
        "test",
        {"distance": "1.500", "height": "1.5"},
    )


def test_the_sidecar_gives_a_measured_period_even_when_torn(tmp_path, frames):
    path, sidecar = tmp_path / "a.dat", tmp_path / "a.dat.jsonl"
    path.write_bytes(encode_frame(frames[0]))
    opening = {"format": "mordjax-capture", "version": 1, "config": None}
    marks = [{"seconds": 1.002 * n, "frame": 25 * n} for n in range(7)]
    sidecar.write_text("\n".join(map(json.dumps, [opening, *marks]))[:-5])
    assert read_capture(path).frame_period == 0.04
    for text, message in [(json.dumps(opening | {"version": 2}), "Upgrade mordjax"), ("[]", "damaged")]:
        sidecar.write_text(text)
        with pytest.raises(MordjaxError, match=message):
            read_capture(path)
