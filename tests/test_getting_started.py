"""The commands in docs/getting-started.md. tests/classifier runs those for gestures, and tests/capture the
virtual radar's page that it links to.
"""

import csv
import re
import shlex
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from manual import examples, invoke, page

import mordjax as mj
from mordjax.data import write_table
from mordjax.training import DEFAULT_METHODS

QUICK = {"study": ["--steps", "10", "--seeds", "1", "--no-ceiling"], "train": ["--steps", "40"]}


def one_ambience(source):
    data = mj.load_dataset(source)
    return data.where(ambience="sunny") if data.simulated else data


@pytest.mark.usefixtures("light_defaults", "symlinks")
def test_the_three_jobs(tmp_path, monkeypatch, small_blocks):
    monkeypatch.chdir(tmp_path)
    manifest, rng = examples("getting-started", "csv")[0], np.random.default_rng(0)
    for row, size in zip(csv.DictReader(manifest.splitlines()), [0.5, 0.1, 0.1, 0.5], strict=True):
        points = dict(zip("xyz", rng.normal([[0], [2], [0]], size, (3, 2000)), strict=True))
        points["velocity"] = rng.normal(0, size, 2000)
        write_table(mj.Recording.from_points(np.arange(2000) // 10, points), Path("rooms", row["path"]))
    Path("rooms/recordings.csv").write_text(manifest)
    monkeypatch.setattr("mordjax.pipeline.prepare.load_dataset", one_ambience)
    small_blocks(monkeypatch)
    Path("model").symlink_to("hall-model")

    shown = {}
    for line in re.findall(r"^mordjax (?!.*gesture)(.*)", page("getting-started"), re.MULTILINE):
        command, *words = (
            str(found) for word in shlex.split(line) for found in sorted(Path().glob(word)) or [word]
        )
        result = invoke(command, *words, *QUICK.get(command, []))
        assert result.exit_code == 0, result.output
        shown[command] = result.stdout
    assert all(name in shown["study"] for name in ("micro-F1 across height", "ssda@10", "adapt"))
    runs = pd.read_csv("heights/results.csv")
    assert set(runs["method"]) == {*DEFAULT_METHODS, "trees"} and Path("heights/report.html").exists()
    # So few steps may leave a run that has collapsed.
    assert {"ok"} <= set(runs["status"]) <= {"ok", "collapsed"}
    assert shown["train"].startswith("adapt: walk, wave")
    assert "Audit: no problems" in shown["inspect"]
    assert "first.csv: wave" in shown["predict"] and "second.csv: walk" in shown["predict"]
    assert onnxruntime.InferenceSession("model.onnx").get_outputs()[0].shape == [2]
