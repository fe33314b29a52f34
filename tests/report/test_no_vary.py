"""Studies that vary no factor: held-out people, a fixed split, very many clips, and labels that change."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, f1_score

from mordjax.metrics import confusion_matrix
from mordjax.report import load_results, write_report
from mordjax.report.folder import read_run, write_index, write_run


@pytest.fixture(scope="module")
def results(tmp_path_factory, make_study):
    results = load_results(make_study(tmp_path_factory.mktemp("people")))
    write_report(results, results.folder)
    return results


def read(results, name):
    return (results.folder / name).read_text(encoding="utf-8")


def test_the_table_has_a_row_for_each_method(results):
    table, runs = results.table(), results.runs.query("method == 'cnn'")
    assert results.title == "lab: accuracy in 4-fold cross-validation by subject"
    assert list(table.index) == ["cnn", "trees", "adapt*", "robust@20‡"]
    by_seed = runs.groupby("seed")["micro_f1"].mean()
    windows = pd.concat(map(results.predictions, runs["key"]))
    answers = windows["label"], windows["predicted"]
    assert table.loc["cnn"].drop("95% interval").to_dict() == {
        "accuracy": f"{by_seed.mean():.3f}±{by_seed.std():.3f}",
        "macro-F1": f"{f1_score(*answers, average='macro'):.3f}",
        "balanced accuracy": f"{balanced_accuracy_score(*answers):.3f}",
        "accuracy per recording": f"{runs['recording_accuracy'].mean():.3f}",
        "seconds labelled": "0",
    }
    legend = "\n".join(results.legend())
    assert "over seeds and the 4 people that were held out." in legend
    assert "* Adapts: it saw the held-out part" in legend and "‡ Trained with some labels" in legend
    assert "24 recordings of 4 people" in legend
    assert results.confusion("cnn").to_numpy().sum() == len(windows) / 2


def test_each_fold_is_named_everywhere(results):
    own = results.runs.query("method == 'adapt' and fold == 2")
    cell = f"{own['micro_f1'].mean():.3f}±{own['micro_f1'].std():.3f}"
    assert results.fold_table().loc["subject=P2", ["adapt*", "windows"]].tolist() == [cell, "120"]
    assert results.confusion("adapt", fold_name="subject=P2").to_numpy().sum() == 120
    for text in (repr(results), *(read(results, name) for name in ("table.md", "table.tex", "report.html"))):
        assert re.search(f"subject=P2.*{cell[:5]}", text)
    rows = pd.read_csv(results.folder / "results.csv")
    assert len(rows) == 4 * 2 * 4 and (rows["fold_name"] == "subject=P" + rows["fold"].astype(str)).all()


def test_nothing_speaks_of_pairs(results):
    shown = read(results, "report.html").partition("<h2>Provenance")[0] + repr(results) + results.work()
    assert not re.search(r"(?i)\b(pairs?|source|target|same domain|nan)\b|across None|<b>", shown)
    drawn = {path.stem for path in results.folder.glob("figures/*")}
    assert drawn == {"bars", "confusion", "learning", "features"}
    for name, rows in {"summary": 4, "differences": 6, "classes": 12, "confusion": 12}.items():
        table = pd.read_csv(results.folder / f"{name}.csv")
        assert len(table) == rows and table.columns[0] == "method"


def test_trees_have_no_curve_and_no_embeddings(results, make_study, tmp_path):
    record = read_run(results.folder, "trees-0-0")
    assert record["losses"].size == record["view"].size == 0
    for name in ("figures/learning.svg", "figures/features.svg"):
        assert "trees" not in read(results, name) and "cnn" in read(results, name)
    write_report(load_results(make_study(tmp_path, methods=["trees"], seeds=1)), tmp_path)
    assert {path.stem for path in tmp_path.glob("figures/*")} == {"bars", "confusion"}


def test_thirty_people_of_unequal_size_give_students_interval(make_study, tmp_path):
    results = load_results(make_study(tmp_path, people=30, methods=["cnn"], seeds=1))
    scores, found = results.runs["micro_f1"], results.overall().loc["cnn"]
    assert found["mean"] == pytest.approx(scores.mean())
    assert found["high"] - found["mean"] == pytest.approx(stats.t.ppf(0.975, 29) * scores.sem(), rel=0.08)


def test_a_sweep_selects_in_each_fold_and_keeps_its_marks(make_study, tmp_path):
    index = load_results(make_study(tmp_path, methods=["adapt a", "adapt b"])).index
    index["selects"], index["settings"]["sweep"] = True, {"steps": [10, 20]}
    for run in index["runs"]:
        run |= {"method": "adapt", "sweep": {"steps": 10 if run["column"] == "adapt a" else 20}}
        record = read_run(tmp_path, run["key"])
        measures = json.loads(record["measures"].item())
        measures["source_f1"] = float((run["fold"] == 0) == (run["column"] == "adapt a"))
        write_run(tmp_path, run["key"], record | {"measures": json.dumps(measures).encode()})
    write_index(tmp_path, index)
    results = load_results(tmp_path)
    folds = results.fold_table()
    assert list(folds["adapt (selected)*"]) == [folds["adapt a*"].iloc[0], *folds["adapt b*"].iloc[1:]]
    assert results.table().loc["adapt (selected)*", "source validation"] == "1.000"
    assert "Accuracy against steps" in write_report(results, tmp_path).read_text(encoding="utf-8")


def test_a_fixed_split_has_no_folds(make_study, tmp_path):
    results = load_results(make_study(tmp_path, methods=["cnn"], folds=1))
    page = write_report(results, tmp_path).read_text(encoding="utf-8")
    assert results.title == "lab: accuracy on the test part" and "<h2>Folds" not in page
    assert "fold_name" not in results.runs and "Adapts" not in page
    assert "Each method was tested on only one of the people" in page


@pytest.mark.parametrize("lost", ["*", "cnn-*", "cnn-1-3.npz"])
def test_an_unfinished_study_is_reported(results, tmp_path, lost):
    folder = shutil.copytree(results.folder, tmp_path / "study")
    paths = list(folder.glob(f"runs/{lost}"))
    for path in paths:
        path.unlink()
    unfinished = load_results(folder)
    assert f"{len(paths)} of 32 runs are missing" in write_report(unfinished, folder).read_text(
        encoding="utf-8"
    )
    assert unfinished.table().loc["cnn", "accuracy"].endswith("†")
    assert unfinished.fold_table().loc["subject=P3", "cnn"].endswith("†")
    assert f"{len(paths)} to do" in unfinished.work()


def store(folder, key, firsts, true, predicted, sizes, parts):
    """A run of two classes, whose blocks begin at `firsts` and have `sizes` examples each."""
    correct = (true == predicted).reshape(len(firsts), sizes)
    score = correct.mean()
    measures = {"status": "ok", "micro_f1": score, "recording_accuracy": score, "chance": 0.5}
    record = {
        "measures": json.dumps(measures | {"test_windows": len(true), "labelled_seconds": 0}).encode(),
        "blocks": np.array([firsts, correct.sum(axis=1), np.full(len(firsts), sizes)], np.int32),
        "confusion": confusion_matrix(true, predicted, 2),
        "losses": [],
    }
    write_run(folder, key, record | {"labels": true, "predicted": predicted} | parts)


def test_very_many_clips_give_a_binomial_interval_and_a_small_page(make_index, tmp_path):
    rng, count = np.random.default_rng(0), 100_000
    labels, offsets = rng.integers(2, size=count), np.r_[0, rng.integers(1, 30, count).cumsum()]
    recordings = {
        "names": [f"{i}.csv" for i in range(count)],
        "labels": np.array(["a", "b"])[labels].tolist(),
        "people": [""] * count,
        "offsets": offsets.tolist(),
    }
    index = make_index("ab", recordings, ["trees"], [f"fold {i + 1}" for i in range(5)], 1, window="clip")
    for run in index["runs"]:
        test = np.arange(count) % 5 == run["fold"]
        predicted = labels[test] ^ (rng.random(count // 5) < 0.2)
        store(
            tmp_path,
            run["key"],
            offsets[:-1][test],
            labels[test],
            predicted,
            1,
            {"source": ~test, "test": test},
        )
    write_index(tmp_path, index)
    results = load_results(tmp_path)
    found = results.overall().loc["trees"]
    assert found["high"] - found["mean"] == pytest.approx(1.96 * np.sqrt(0.8 * 0.2 / count), rel=0.1)
    assert results.predictions("trees-0-1").iloc[1, :2].tolist() == ["6.csv", 0]
    assert "100,000 clips" in repr(results) and not re.search("window|recording", repr(results))
    assert write_report(results, tmp_path).stat().st_size < 100_000


def test_one_recording_whose_label_changes_has_an_interval_over_blocks(make_index, tmp_path):
    rng, blocks, size = np.random.default_rng(0), 80, 15
    frames = blocks * size
    recordings = {
        "names": ["a", "b"],
        "labels": [None] * 2,
        "people": [""] * 2,
        "offsets": [0, frames, 2 * frames],
    }
    index = make_index("ab", recordings, ["cnn"], ["test"], 1)
    true, wrong = np.arange(frames) // 20 % 2, rng.random(blocks) < 0.3
    parts = {"source": [[0, frames]], "test": [[frames, frames]]}
    store(
        tmp_path,
        "cnn-0-None",
        frames + np.arange(blocks) * size,
        true,
        true ^ wrong.repeat(size),
        size,
        parts,
    )
    write_index(tmp_path, index)
    results = load_results(tmp_path)
    found = results.overall().loc["cnn"]
    assert found["high"] - found["mean"] == pytest.approx(1.99 * stats.sem(wrong), rel=0.08)
    assert "blocks of the test recordings" in repr(results) and "each unbroken run" in repr(results)
