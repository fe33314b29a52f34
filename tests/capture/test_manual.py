"""The commands and examples in docs/capture.md."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from manual import examples, invoke, page

from mordjax import load_dataset
from mordjax.capture import FAULTS, VirtualRadar, encode_frame


def example(containing):
    (block,) = [block for block in examples("capture") if containing in block]
    return block


@pytest.fixture
def plugged_in(frames, cfg, tmp_path, monkeypatch):
    """A working folder with radar.cfg, and a virtual radar where the USB search would find a real one."""
    cfg()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with VirtualRadar(frames) as virtual:
        ports = virtual.cli_port, virtual.data_port
        monkeypatch.setattr("mordjax.capture.radar.find_ports", lambda *_: ports)
        yield


def test_recording_from_a_board(plugged_in):
    command = example("--config radar.cfg").replace("--seconds 20", "--seconds 0.2")
    assert "Saved" in invoke(*shlex.split(command)[1:]).output
    data = load_dataset("lab")
    assert (data.classes, data.values("height"), data.simulated) == (("dime",), ("7",), False)


def test_the_python_example(plugged_in, frames, capsys):
    Path("walk.dat").write_bytes(b"".join(map(encode_frame, frames)))
    exec(example("open_radar"), {})
    printed = capsys.readouterr().out.splitlines()
    assert (printed[0], printed[7], len(printed)) == ("35 ()", "7 0", 11)


def run_in_bash(script):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with subprocess.Popen(["bash", "-ec", script], env=env, process_group=0) as shell:
        try:
            assert shell.wait(300) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)  # Virtual radars included.


@pytest.mark.posix
def test_virtual_captures_make_a_dataset_to_study_and_to_recognise(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    *loop, inspect = example("for height").splitlines()
    train, *start_radar, live = example("mordjax live").splitlines()
    study = example("mordjax study").replace("cnn", "mlp") + " --steps 5 --no-ceiling --window 5"
    run_in_bash("\n".join(loop).replace("--seconds 1", "--seconds 0.5"))
    # Commands that need no shell run in this process, which has JAX loaded already.
    for command in (inspect, study, f"{train} --method mlp --window 5"):
        assert invoke(*shlex.split(command)[1:]).exit_code == 0
    # `live` runs until it has named an object. It takes `kill` as Ctrl-C, which a script's jobs ignore.
    run_in_bash(
        "\n".join(start_radar)
        + f"""
        radar=$!; {live} > live.txt & live=$!
        until grep -q % live.txt; do kill -0 $live; sleep 0.1; done
        kill $live; wait $live; kill $radar; wait"""
    )
    data = load_dataset(tmp_path / "lab")
    assert (data.classes, data.values("height"), data.simulated) == (("dime", "wood"), ("7", "53"), True)
    assert all(len(entry.recording.segments) == 1 for entry in data.entries)
    assert len((tmp_path / "study" / "results.csv").read_text().splitlines()) == 1 + 2 * 2
    assert "simulated" in (tmp_path / "study" / "report.html").read_text(encoding="utf-8").lower()
    assert re.match(
        r"(frame \d+: [a-z ]+\n)+frame \d+: (wood|dime) \(\d+%\)", (tmp_path / "live.txt").read_text()
    )
    assert not list(tmp_path.glob("radar.*"))


def test_every_fault_is_in_the_manual():
    assert [fault for fault in FAULTS if f"`{fault}`" not in page("capture")] == []
