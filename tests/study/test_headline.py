"""Two protocols in one go, and the tables that the paper's scripts print."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from manual import ROOT

import mordjax as mj
from mordjax.pipeline import execute
from mordjax.study import plan_study, run_plan, run_plans
from mordjax.training import Outcome, Scores

pytestmark = pytest.mark.usefixtures("no_figures")
FEW = {"methods": "mlp", "seeds": 2, "steps": 60, "window": 5, "ceiling": False}


def test_plans_that_run_together_share_a_batch_and_score_as_they_do_alone(lab, tmp_path, monkeypatch):
    strict, paper = (plan_study(lab, "height", protocol=name, **FEW) for name in ("strict", "paper"))
    alone, batches, batch = [run_plan(plan, quiet=True) for plan in (strict, paper)], [], execute.Batch
    monkeypatch.setattr(execute, "Batch", lambda *given, **more: batches.append(1) or batch(*given, **more))
    for _ in range(2):  # The second time, all is stored.
        together = run_plans([strict, paper], tmp_path, quiet=True)
        assert len(batches) == 1
    for results, expected in zip(together, alone, strict=True):
        for key in expected.runs["key"]:
            pd.testing.assert_frame_equal(results.split(key), expected.split(key))
            pd.testing.assert_frame_equal(results.predictions(key), expected.predictions(key))
    assert set(pd.read_csv(tmp_path / "results.csv")["protocol"]) == {"strict"}
    listed = {mj.load_results(path).index["settings"]["protocol"] for path in tmp_path.glob("history/*.json")}
    assert listed == {"strict", "paper"}


def test_plans_of_other_data_or_settings_cannot_run_together(lab, make_lab, tmp_path):
    first = plan_study(lab, "height", **FEW)
    for other in plan_study(make_lab(frames=31), "height", **FEW), plan_study(lab, "subject", **FEW):
        with pytest.raises(mj.MordjaxError, match="differ only in"):
            run_plans([first, other], tmp_path)


@pytest.fixture
def script(lab_folder, tmp_path, monkeypatch, capsys):
    """Runs a script with no training: `right(method, protocol)` is the share of answers that are right."""

    def run(name, right, *words):
        class Oracle:
            def __init__(self, runs, *_):
                self.runs = runs

            def __iter__(self):
                for i, (timeline, _, run, _, _) in enumerate(self.runs):
                    split = run.get_split()
                    # Only the paper protocol tests on every recording of the target.
                    protocol = "paper" if len(set(timeline.entry_of(split.test))) > 2 else "strict"
                    scores = (
                        answers(timeline, split.validation, 1),
                        answers(timeline, split.test, right(run.method, protocol)),
                    )
                    yield i, Outcome(split, None, *scores, 1.0)

        monkeypatch.setattr("mordjax.study.executor.Executor", Oracle)
        monkeypatch.setattr("mordjax.study.runner.study_shifts", lambda _: [])
        monkeypatch.chdir(tmp_path)
        path = str(ROOT / "experiments" / f"{name}.py")
        monkeypatch.setattr(sys, "argv", [path, "--data", str(lab_folder), "--within", "room", *words])
        with pytest.raises(SystemExit) as ended:
            runpy.run_path(path, run_name="__main__")
        assert ended.value.code == 0
        return capsys.readouterr().out

    return run


def answers(timeline, starts, share):
    is_wrong = np.diff(np.floor(np.arange(len(starts) + 1) * (1 - share))) > 0
    logits = np.eye(2, dtype=np.float32)[timeline.labels[starts] ^ is_wrong]
    return Scores(logits[:, :0], logits)


def rows_of(text):
    return {name: cells for name, *cells in map(str.split, filter(None, text.splitlines()))}


def test_chance_is_called_chance_and_labels_get_their_seconds(script):
    def right(method, protocol):
        return (
            0.5
            if not method.label_percent
            else 1
            if protocol == "paper" or method.name == "adapt@20"
            else 0.75
        )

    text = script("cross_height", right, "--window", "9")
    said, rows = " ".join(text.split()), rows_of(text)
    assert max(len(line) for line in text.splitlines()[1:]) <= 80 and "simulated" not in said
    assert "none of the paper's methods is clearly above chance (0.50 at best, against 0.50)" in said
    assert rows["ssda@20"] == ["0.75", "1.00", "0.71"] and "from the paper's own data" in said
    seconds = pd.read_csv("results/cross_height/results.csv").query("method == 'adapt@20'")[
        "labelled_seconds"
    ]
    assert (
        f"; {seconds.mean() / 2:.3g} labelled seconds of each class bring adapt@20 to 1.00 and "
        "trees@20 to 0.75, which makes up for the move (1.00 in the same domain)."
    ) in said
    assert "+0.25" in rows["adapt@20"] and "4 pairs, 1 seed" in said
    assert Path("results/cross_height/report.html").is_file()


def test_a_real_gain_is_named_and_methods_that_do_not_fit_are_left_out(script):
    text = script(
        "cross_distance",
        lambda method, _: 1 if method.name == "adapt" else 0.5,
        "--vary",
        "height",
        "--window",
        "5",
    )
    said = " ".join(text.split())
    assert "the best of these methods is adapt, at 1.00 (chance: 0.50)" in said and "leaves a gap" in said
    assert "Left out cnn" in said and "cnn" not in rows_of(text)


@pytest.mark.parametrize("option", ["--protocol=paper", "--group=subject", "--sweep=steps=1,2"])
def test_another_study_gets_the_table_of_study(script, option):
    text = script("cross_height", lambda *_: 1, "--window", "5", option)
    assert "macro-F1" in text and "published" not in text
