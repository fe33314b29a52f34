"""What differs on Windows, by simulation: ports, buffers, code pages and files that Excel has open."""

import errno
import io
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import serial
from manual import ROOT, invoke
from packaging.requirements import Requirement

from mordjax import Frame, MordjaxError, load_dataset
from mordjax.capture import Recorder, VirtualRadar, encode_frame, open_radar
from mordjax.capture.ports import open_port
from mordjax.cli import run
from mordjax.cli.virtual import _link
from mordjax.errors import MordjaxWarning
from mordjax.files import write_atomically
from mordjax.recording.manifest import read_manifest

WITHOUT_POSIX = """
import sys, serial, typer, filelock, numpy, subprocess
from serial.tools import list_ports
sys.platform = "win32"
sys.modules.update(dict.fromkeys(["fcntl", "termios", "tty", "pty", "resource"]))
from mordjax.capture import VirtualRadar, open_radar
data = open(sys.argv[1], "rb").read()
with VirtualRadar(data) as virtual, open_radar(data_port=virtual.data_port) as radar:
    print(virtual.data_port, next(radar.frames()).number)
"""


@pytest.fixture
def in_excel(monkeypatch):
    """The names of the files that can be neither replaced nor deleted."""
    names = set()

    def guarded(action):
        def attempt(*paths, **options):
            if Path(paths[-1]).name in names:
                raise PermissionError(errno.EACCES, "Access is denied", str(paths[0]))
            return action(*paths, **options)

        return attempt

    monkeypatch.setattr(os, "replace", guarded(os.replace))
    monkeypatch.setattr(os, "unlink", guarded(os.unlink))
    monkeypatch.setattr("mordjax.files.RETRY_SECONDS", (0, 0))
    return names


def test_windows_gets_an_orbax_that_installs_there():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    bounds = [
        bound.specifier
        for bound in map(Requirement, listed)
        if bound.name == "orbax-checkpoint"
        and (not bound.marker or bound.marker.evaluate({"sys_platform": "win32"}))
    ]
    assert [v for v in ("0.11.32", "0.11.33", "0.11.34", "0.12.14") if all(v in b for b in bounds)] == [
        "0.11.32"
    ]


def test_the_virtual_radar_needs_no_posix_module(frames, tmp_path):
    (path := tmp_path / "a.dat").write_bytes(encode_frame(frames[2]))
    done = subprocess.run([sys.executable, "-c", WITHOUT_POSIX, path], capture_output=True, text=True)
    assert done.stdout.startswith("virtual://") and done.stdout.split()[1] == "3", done.stderr


def test_a_link_names_a_local_port_and_replaces_only_another_link(frames, tmp_path):
    with VirtualRadar(frames, loopback=True, speed=10) as virtual:
        _link(link := tmp_path / "radar.data", "virtual://1")
        _link(link, virtual.data_port)
        with open_radar(data_port=str(link)) as radar:
            assert next(radar.frames()).channels
    link.write_text("mine")
    with pytest.raises(MordjaxError, match="exists already"):
        _link(link, virtual.data_port)
    with pytest.raises(MordjaxError, match="takes the number"):
        open_port("virtual://localhost:1")


def test_any_pyserial_program_can_open_a_local_port(frames):
    with VirtualRadar(frames, loopback=True) as virtual:
        url = virtual.cli_port.replace("virtual://", "socket://127.0.0.1:")
        with serial.serial_for_url(url, timeout=5) as port:
            port.write(b"version\n")
            assert b"AWR294X" in port.read_until(b"Done")


def test_a_virtual_long_range_lab_is_read_whole(cfg):
    points = dict.fromkeys(("x", "y", "z", "velocity"), np.ones(300, np.float32))
    with (
        VirtualRadar([Frame(1, points)], loopback=True, faults=["long-range"]) as virtual,
        open_radar(cfg(), virtual.cli_port, virtual.data_port) as radar,
    ):
        assert len(next(radar.frames()).channels["x"]) == 250 and radar.decoder.capped


def test_the_receive_buffer_holds_seconds_of_data(monkeypatch):
    class WindowsPort:
        def __init__(self, *_, **__):
            self.rx_size = 4096

        def set_buffer_size(self, rx_size=4096, tx_size=None):
            self.rx_size = rx_size

    monkeypatch.setattr(serial, "Serial", WindowsPort)
    assert open_port("COM4").rx_size > 3 * 312_500


@pytest.mark.parametrize("code_page", ["cp932", "cp1252"])
def test_redirected_output_is_utf8_in_any_code_page(monkeypatch, code_page):
    streams = [io.TextIOWrapper(io.BytesIO(), code_page, write_through=True) for _ in range(2)]
    monkeypatch.setattr(sys, "stdout", streams[0])
    monkeypatch.setattr(sys, "stderr", streams[1])
    run(lambda: [stream.write("木材 0.77–0.83 é") for stream in (sys.stdout, sys.stderr)])
    assert [stream.buffer.getvalue().decode() for stream in streams] == ["木材 0.77–0.83 é"] * 2


def test_a_capture_keeps_its_row_while_the_manifest_is_open(frames, tmp_path, in_excel):
    manifest = tmp_path / "recordings.csv"
    with (
        VirtualRadar(frames, speed=10, loopback=True) as virtual,
        open_radar(data_port=virtual.data_port) as radar,
    ):

        def record(label):
            return Recorder(tmp_path, label, {"room": label}).record(radar, 0.1)

        record("a")
        before = manifest.read_bytes()
        in_excel.add(manifest.name)
        with pytest.warns(MordjaxWarning, match="waits in recordings.csv.waiting"):
            record("木材")
            record("unwanted").unlink()
        assert manifest.read_bytes() == before
        assert [entry.label for entry in load_dataset(tmp_path).entries] == ["a", "木材"]
        in_excel.clear()
        waiting = (tmp_path / "recordings.csv.waiting").read_bytes()
        record("c")
    assert not list(tmp_path.glob("*.waiting")) and len(manifest.read_bytes().splitlines()) == 4
    (tmp_path / "recordings.csv.waiting").write_bytes(waiting)  # As if killed before it was deleted.
    assert [row.factors["room"] for row in read_manifest(manifest)] == ["a", "木材", "c"]


def test_a_report_is_finished_beside_the_files_that_are_open(tmp_path, in_excel, monkeypatch):
    monkeypatch.setattr("mordjax.report.figures.draw_figures", lambda *_: [])
    folder = Path(shutil.copytree(ROOT / "tests" / "report" / "format2", tmp_path / "study"))
    (folder / "figures").mkdir()
    for name in ("results.csv", "figures/bars.pdf"):
        (folder / name).write_text("old")
        in_excel.add(Path(name).name)
    with pytest.warns(MordjaxWarning, match=r"results\.csv is open.*results-new-"):
        assert invoke("report", folder).exit_code == 0
    (copy,) = folder.glob("results-new-*.csv")
    assert "micro_f1" in copy.read_text(encoding="utf-8") and (folder / "report.html").exists()
    assert (folder / "results.csv").read_text() == "old"


def test_any_other_file_that_is_open_is_named(tmp_path, in_excel):
    (path := tmp_path / "answers.csv").write_text("old")
    in_excel.add(path.name)
    with pytest.raises(MordjaxError, match=r"answers\.csv is open in another program"):
        write_atomically(path, "new")
    assert list(tmp_path.iterdir()) == [path]
