"""Two protocols in one go, and the tables that the paper's scripts print."""

import pandas as pd
import pytest

import mordjax as mj
from mordjax.pipeline import execute
from mordjax.study import plan_study, run_plan, run_plans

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
