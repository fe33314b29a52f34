"""Scores by class and confusion matrices, here of the stored study of format 1."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, precision_recall_fscore_support

from mordjax import MordjaxError
from mordjax.files import plain_cell
from mordjax.report import load_results, write_report

FIXTURE = Path(__file__).with_name("format1")


@pytest.fixture(scope="module")
def results():
    return load_results(FIXTURE)


def answers(results, query):
    return pd.concat(map(results.predictions, results.runs.query(query)["key"]), ignore_index=True)


def test_a_study_of_format_2_still_gives_its_report(tmp_path):
    stored = load_results(FIXTURE.with_name("format2"))
    assert stored.overall()["mean"].to_dict() == pytest.approx({"mlp": 0.350877, "trees": 1}, abs=1e-6)
    write_report(stored, tmp_path)
    assert "plant" in (tmp_path / "classes.csv").read_text(encoding="utf-8")


def test_format_1_gains_what_its_confusion_matrices_hold(results):
    for run in results.runs.itertuples():
        windows = results.predictions(run.key)
        expected = balanced_accuracy_score(windows["label"], windows["predicted"])
        assert run.balanced_accuracy == pytest.approx(expected)
    assert list(results.runs)[-3:] == ["key", "balanced_accuracy", "recording_accuracy"]
    assert results.runs["recording_accuracy"].isna().all() and "per recording" not in repr(results)


@pytest.mark.parametrize(
    ("where", "query", "seeds"),
    [({}, "seed >= 0", 2), ({"target": "=1+1"}, "target == '=1+1'", 2), ({"seed": 1}, "seed == 1", 1)],
)
def test_counts_are_averaged_over_seeds_and_summed_over_pairs(results, where, query, seeds):
    windows = answers(results, f"method == 'mlp' and {query}")
    confusion = results.confusion("mlp", **where)
    expected = pd.crosstab(windows["label"], windows["predicted"]).reindex_like(confusion).fillna(0)
    np.testing.assert_allclose(confusion, expected / seeds)
    scores = precision_recall_fscore_support(
        windows["label"], windows["predicted"], labels=confusion.index, average=None, zero_division=np.nan
    )
    np.testing.assert_allclose(results.per_class(**where).loc["mlp"], np.transpose(scores) / [1, 1, 1, seeds])


def test_same_domain_pairs_count_only_when_asked_for():
    results = load_results(FIXTURE)
    results.index["pairs"][0]["same"] = True
    assert results.confusion("mlp").equals(results.confusion("mlp", target="<b>x"))
    assert results.confusion("mlp", target="=1+1").to_numpy().sum() == 40


@pytest.mark.parametrize(
    ("method", "where", "message"),
    [
        ("cnn", {}, "Choose from mlp, mlp"),
        ("mlp", {"site": 1}, "no column 'site'"),
        ("mlp", {"seed": 7}, "seed=7"),
    ],
)
def test_what_a_study_lacks_is_named(results, method, where, message):
    with pytest.raises(MordjaxError, match=message):
        results.confusion(method, **where)


def test_the_files_hold_each_pair_and_all_together(results, tmp_path, monkeypatch):
    monkeypatch.setattr("mordjax.report.figures.draw_figures", lambda *_: [])
    path = shutil.copytree(FIXTURE, tmp_path / "study") / "study.json"
    path.write_text(json.dumps(results.index).replace('"room"', '"support"'))
    write_report(load_results(path), tmp_path)
    classes, confusion = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("classes", "confusion"))
    assert len(classes) == len(confusion) == 3 * 2 * 5 and "support_factor" in classes
    assert list(classes["label"].map(plain_cell)[:5]) == results.index["classes"] and "'=1+1" in set(
        classes["label"]
    )
    for source, where in {"all": {}, "<b>x": {"source": "<b>x"}}.items():
        chosen = (classes["source"] == source) & (classes["method"] == "mlp+dann")
        expected = results.per_class(**where).loc["mlp+dann"]
        np.testing.assert_allclose(classes[chosen][list(expected)], expected, rtol=1e-5)
        counts = confusion[chosen][[f"predicted {name}" for name in results.index["classes"]]]
        np.testing.assert_allclose(counts, results.confusion("mlp+dann", **where))
