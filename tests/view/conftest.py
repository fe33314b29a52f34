import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mordjax as mj
from mordjax.recording import RangeProfile
from mordjax.view import live, program

STAND_IN = """
import json, os, pathlib, shutil, sys, time

folder = pathlib.Path(__file__).parent
(folder / "start.json").write_text(json.dumps([sys.argv[1:], os.environ.get("CI")]))
"""
BEHAVIOURS = {
    "works": "with open(folder / 'stream', 'wb') as file:\n    shutil.copyfileobj(sys.stdin.buffer, file)",
    "frozen": "time.sleep(60)",
    "closed": "pass",
    "no screen": "sys.exit('Error: winit: DISPLAY is not set.')",
}


@pytest.fixture(autouse=True)
def own_settings(monkeypatch):
    """The commands change the environment and the signal handlers of their process."""
    monkeypatch.setenv("CI", "")
    monkeypatch.delenv("CI")
    monkeypatch.setattr("signal.signal", lambda *_: None)


@pytest.fixture
def viewer(tmp_path, monkeypatch):
    """Puts a program with no window in the viewer's place. Gives its folder, and the processes that start."""
    started, popen = [], subprocess.Popen

    def start(*arguments, **options):
        started.append(popen(*arguments, **options))
        return started[-1]

    def install(behaviour):
        (folder := tmp_path / "viewer").mkdir()
        (folder / "stand_in.py").write_text(STAND_IN + BEHAVIOURS[behaviour])
        monkeypatch.setattr(sys, "path", [*sys.path, str(folder)])
        for module in (live, program):
            monkeypatch.setattr(module, "VIEWER", ("stand_in", *module.VIEWER[1:]))
        monkeypatch.setattr(program, "subprocess", SimpleNamespace(**vars(subprocess) | {"Popen": start}))
        return folder, started

    yield install
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def frames():
    """Numbered 101 to 130. Frames 111 and 112 are lost, and 105 is empty."""
    rng, ranges = np.random.default_rng(0), np.arange(16, dtype=np.float32) / 8

    def frame(number):
        count = 0 if number == 105 else 3 + number % 2
        points = {name: rng.uniform(0.5, 1, count) for name in "xyz"}
        points |= {"velocity": np.resize([-2, 0, 2], count), "snr": np.resize([10, 20, 30], count)}
        points = {name: values.astype(np.float32) for name, values in points.items()}
        profile = RangeProfile(np.full(16, number - 70, np.float32), ranges)
        return mj.Frame(number, points | {"noise": points["snr"]}, profile)

    return [frame(number) for number in range(101, 131) if number not in (111, 112)]


@pytest.fixture(scope="session")
def stored():
    return Path(__file__).parents[1] / "classifier"


@pytest.fixture(scope="session")
def read_back():
    """{recording's name: {(entity, field): [(frame, seconds, value), ...]}}. A constant has no time."""
    from rerun.chunk import RrdReader

    def rows_of(reader, store):
        rows = defaultdict(list)
        for chunk in reader.stream(store=store):
            for row in chunk.to_record_batch().to_pylist():
                number, time = row.get("frame"), row.get("time")
                seconds = None if time is None else round(time.total_seconds(), 3)
                for name, value in row.items():
                    if ":" in name and value is not None:
                        rows[chunk.entity_path, name.partition(":")[2]].append((number, seconds, value))
        return {key: sorted(found, key=lambda row: row[1] or 0) for key, found in rows.items()}

    def read(path, blueprints=False):
        reader = RrdReader(path)
        if blueprints:
            return [rows_of(reader, store) for store in reader.blueprints()]
        found = [rows_of(reader, store) for store in reader.recordings()]
        return {rows["/__properties", "name"][0][2][0]: rows for rows in found}

    return read
