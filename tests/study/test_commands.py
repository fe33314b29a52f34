import re
import runpy
import shlex
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from manual import ROOT, examples, invoke, page

import mordjax as mj
from mordjax.training import presets

pytestmark = pytest.mark.usefixtures("no_figures")
QUICK = ["--methods", "mlp", "--steps", "60", "--window", "5", "--seeds", "1", "--no-ceiling"]
FEW = {"steps": 10, "window": 9, "seeds": 1}
"""The shortest window that the CNN takes."""


@pytest.fixture(autouse=True)
def beside_the_lab(lab_folder, tmp_path, monkeypatch, symlinks):
    monkeypatch.chdir(tmp_path)
    Path("lab").symlink_to(lab_folder)


@pytest.fixture
def one_shape(monkeypatch, pad_to):
    """The options are the point here, so small networks stand in for the large ones, and compile once."""
    pad_to(monkeypatch, 1_024)
    monkeypatch.setitem(presets.PRESETS, "robust", "mlp")
    monkeypatch.setitem(presets.PRESETS, "adapt", "mlp+scaling")


@pytest.mark.usefixtures("one_shape")
def test_the_manuals_commands_run():
    """One that names no method gets `mlp`. tests/test_getting_started.py trains the default ones."""
    commands = re.findall(r"^mordjax .*", page("studies"), re.MULTILINE)
    assert len(commands) > 5
    for command in commands:
        words = shlex.split(command, comments=True)[1:]
        if is_named := "--methods" in words:
            words += ["--no-ceiling", *(f"--{name}={value}" for name, value in FEW.items())]
        elif words[0] == "study":
            words[1:1] = QUICK + ["--dry-run"] * (
                "--slurm" in words
            )  # Its own --window comes later, and wins.
        result = invoke(*words)
        title = "micro-F1 across" if "--vary" in words or words[0] == "report" else "cross-validation by"
        assert result.exit_code == 0 and title in result.stdout, command
        assert ("A clip spans" in result.stdout) == ("clip" in words)
        if is_named:
            methods, out = (words[words.index(option) + 1] for option in ("--methods", "--out"))
            assert_trained(pd.read_csv(Path(out, "results.csv")), methods.split(","))


@pytest.mark.usefixtures("one_shape")
def test_the_manuals_python_runs(monkeypatch):
    monkeypatch.setattr(mj, "run_study", partial(mj.run_study, **FEW, ceiling=False), raising=False)
    names = {}
    exec("\n".join(examples("studies", "python")), names)
    assert_trained(names["results"].runs, ["cnn", "adapt"])
    assert_trained(names["by_room"].runs, ["mlp", "trees"])
    assert f"print(plan)  # {names['plan']}\n" in page("studies")


def assert_trained(runs, methods):
    """So few steps may leave a run that has collapsed."""
    assert {name.partition("@")[0] for name in runs["method"]} == {name.partition("@")[0] for name in methods}
    assert {"ok"} <= set(runs["status"]) <= {"ok", "collapsed"}


@pytest.mark.parametrize(
    ("script", "options", "runs", "shown"),
    [
        ("cross_height", "", 2, "across height"),
        ("cross_distance", "--vary room --within height", 4, "across room"),
        ("cross_ambience", "--vary room", 8, "leaves out pairs"),
        ("label_budget", "--sweep label_percent=0,50", 4, "seconds a class"),
        ("window_length", "--sweep window=5,6 --within room", 8, "mlp window=6 mlp window=5"),
        ("leakage", "--within room", 8, "added"),
    ],
)
def test_scripts_take_data_and_the_options_of_study(script, options, runs, shown, monkeypatch, capsys):
    path = str(ROOT / "experiments" / f"{script}.py")
    monkeypatch.setattr(sys, "argv", [path, "--data", "lab", *QUICK, *options.split()])
    with pytest.raises(SystemExit) as ended:
        runpy.run_path(path, run_name="__main__")
    assert ended.value.code == 0 and shown in capsys.readouterr().out
    assert sum(len(pd.read_csv(file)) for file in Path("results", script).rglob("results.csv")) == runs
