"""The walk-through of docs/objects.md. Bash runs it, and hands each `mordjax` command to this process."""

import json
import re
import subprocess
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import pytest
from manual import examples, invoke

import mordjax
from mordjax.capture import Decoder, Radar, encode_frame
from mordjax.cli.virtual import _simulated_frames
from mordjax.data import load_dataset, simulate
from mordjax.data.simulator import FRAMES, PLACEMENTS
from mordjax.errors import MordjaxError
from mordjax.training import presets

EXTRA_OPTIONS = {"train": ("--channels", "profile"), "live": ("--json",)}
HAND_OVER = """
mordjax() { echo "$*"; if [ $1 = virtual-radar ]; then touch radar.data; else read; fi; }
kill() { rm radar.data; }
"""


@pytest.fixture(autouse=True)
def simulate_once(monkeypatch):
    simulated = cache(simulate)
    monkeypatch.setattr(
        "mordjax.data.load_dataset",
        lambda name: simulated(name) if name == "sim:static" else load_dataset(name),
    )


class InstantRadar(nullcontext):
    """Stands for the virtual radar and its port. It sends what `seconds` would bring, and then Ctrl-C."""

    cli_port = data_port = "radar"

    def start(self, frames, speed, **_):
        self.frames, self.speed = frames, speed
        return self

    def wait(self):
        pass

    def open(self, seconds):
        packets = (
            encode_frame(f, simulated=True) for f in self.frames[: round(10 * seconds * self.speed) + 1]
        )

        def read(_):
            if packet := next(packets, None):
                return packet
            raise KeyboardInterrupt

        port = SimpleNamespace(port="radar", baudrate=921_600, in_waiting=1, read=read)
        return nullcontext(Radar(port, Decoder(), 10))


@pytest.mark.posix
def test_the_walk_through(tmp_path, monkeypatch, pad_to):
    monkeypatch.chdir(tmp_path)
    radar, printed = InstantRadar(), {}
    small = replace(presets.MODELS["mlp"], uses_profile=True, steps=300)
    pad_to(monkeypatch, 8_192)
    monkeypatch.setitem(presets.MODELS, "robust", small)
    monkeypatch.setitem(presets.PRESETS, "adapt", "robust")
    monkeypatch.setattr("mordjax.capture.VirtualRadar", radar.start)
    monkeypatch.setattr("mordjax.capture.open_radar", lambda *_, **__: radar.open(seconds))
    monkeypatch.setattr("mordjax.cli.data._plot", lambda *_: None)
    (script,) = examples("objects", "sh")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bash", "-ec", HAND_OVER + script], **pipes) as shell:
        for line in shell.stdout:
            command, *words = line.split()
            seconds = 30
            if command == "capture":  # A slow machine must not cut it short.
                at = words.index("--seconds") + 1
                seconds, words[at] = float(words[at]), "99"
            if command == "virtual-radar":  # The shell looks after the link.
                words = words[: words.index("--link")]
            result = invoke(command, *words, *EXTRA_OPTIONS.get(command, ()))
            assert result.exit_code == 0, line
            printed[command] = result.stdout
            if command != "virtual-radar":
                print(file=shell.stdin, flush=True)
    assert shell.returncode == 0
    assert "only 1 placement of 'dime', 'pencil' and 'wood'" in printed["inspect"]
    assert float(re.findall(r"height=53: micro-F1 ([\d.]+)", printed["train"])[0]) > 0.5
    # The small network is often wrong. So it is held to its answers with the simulator's own empty scene.
    place = mordjax.data.load_dataset("sim:static").where(ambience="lablight", height=53)
    stream = mordjax.load_model("model53").stream(background=place.entries[0].recording.background)
    live = [json.loads(line)["label"] for line in printed["live"].splitlines()]
    agreed = [label == stream(frame).label for label, frame in zip(live, radar.frames, strict=False)]
    assert "wood" in live and len(live) > 250 and sum(agreed) > 0.9 * len(live)


def test_skipped_placements_are_never_played():
    def played(skipped):
        frames = _simulated_frames("sim:static", "wood", {"height": ["53"]}, False, skipped)
        return {frame.profile.levels.tobytes() for frame in frames}

    assert played(7) < played(0) and len(played(0) - played(7)) == 3 * 7 * FRAMES
    with pytest.raises(MordjaxError, match="Skip fewer"):
        played(PLACEMENTS)
