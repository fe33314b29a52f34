import re
from dataclasses import replace

import flax.linen as nn
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import mordjax as mj
from mordjax.data import Examples
from mordjax.pipeline import Evaluation
from mordjax.study.pairs import list_pairs
from mordjax.training import DEFAULT_METHODS, Hyper, batching, get_method

pytestmark = pytest.mark.usefixtures("no_figures")


def changed(data, change):
    return replace(data, entries=tuple(filter(None, map(change, data.entries))))


def routes(data, source=(), target=(), within=(), same=False, leave_one_out=False):
    sides = data.resolve(dict(source)), data.resolve(dict(target))
    return list_pairs(data, "height", within, *sides, same, leave_one_out)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "7>20 7>53 20>7 20>53 53>7 53>20"),
        ({"source": {"height": [53, 7]}}, "7+53>20"),
        ({"source": {"height": 7}, "same": True}, "7>7 7>20 7>53"),
        ({"target": {"height": [7, 53]}}, "7>53 20>7 20>53 53>7"),
        ({"source": {"height": 7}, "target": {"height": 7}}, "7>7"),
        ({"leave_one_out": True}, "others>7 others>20 others>53"),
        ({"source": {"height": 7}, "within": ["room"]}, "7>20 7>53 7>20 7>53"),
    ],
)
def test_pairs(make_lab, options, expected):
    cells = routes(make_lab(heights=(53, 7, 20), rooms=("hall", "yard")), **options)
    assert " ".join(f"{cell.source}>{cell.target}" for cell in cells) == expected
    assert len({cell.pair.name for cell in cells}) == len(cells)


def test_leave_one_out_pools_the_rest_and_other_factors_filter_a_side(make_lab):
    data = make_lab(heights=(7, 20, 53), rooms=("hall", "yard"))
    pair = routes(data, source={"room": "hall"}, leave_one_out=True)[0].pair
    assert pair.source == data.indices({"height": [20, 53], "room": "hall"})
    assert pair.target == data.indices({"height": 7})


def test_f1_agrees_with_scikit_learn_when_the_target_lacks_a_class():
    rng = np.random.default_rng(0)
    true, predicted = rng.integers(3, size=200), rng.choice([0, 1, 3], 200)
    found = Evaluation(
        Examples(None, None, true, None), tuple("abcd"), np.eye(4)[predicted], np.arange(4), None
    )
    expected = (
        f1_score(true, predicted, average="micro"),
        f1_score(true, predicted, labels=[0, 1, 2], average="macro"),
    )
    assert (found.micro_f1, found.macro_f1) == pytest.approx(expected)


def test_a_study_learns_and_keeps_its_splits_and_predictions(study, lab, tmp_path):
    results = study(methods=["mlp", "mlp+dann@50"], ceiling=True, out=tmp_path)
    rows = pd.read_csv(tmp_path / "results.csv")
    assert len(rows) == 2 * 2 * 2 and set(rows["status"]) == {"ok"} and rows["micro_f1"].mean() > 0.7
    assert (
        set(rows["test_people"]) == {1}
        and set(rows["test_recordings"]) == {2}
        and set(rows["chance"]) == {0.5}
    )
    assert rows.groupby("method")["labelled_seconds"].mean().to_dict() == {
        "mlp": 0,
        "mlp+dann@50": pytest.approx(6, abs=0.5),
    }
    assert (results.references()["fully_labelled"] > 0.7).all()
    entries = {entry.recording.name: entry for entry in lab.entries}
    for run in results.runs.itertuples():
        windows, split = results.predictions(run.key), results.split(run.key)
        assert f1_score(windows["label"], windows["predicted"], average="macro") == pytest.approx(
            run.macro_f1
        )
        assert list(windows["label"]) == [entries[name].label for name in windows["recording"]]
        assert {entries[name].factors["height"] for name in windows["recording"]} == {run.target}
        assert list(windows["start"]) == 2 * list(range(26))
        people = split.groupby("part")["recording"].agg(
            lambda names: {entries[n].factors["subject"] for n in names}
        )
        assert people["test"].isdisjoint(people["source"] | people["target"])
    assert "95% interval" in repr(results) and "<table>" in results._repr_html_()


def test_folds_test_everyone_once(study):
    results = study(folds=True, seeds=1)
    tested = [
        set(results.predictions(key)["recording"]) for key in results.runs.query("target == '7'")["key"]
    ]
    assert len(tested) == 3 and sum(map(len, tested)) == len(set().union(*tested)) == 6
    assert results.overall()["mean"].item() == pytest.approx(results.runs["micro_f1"].mean())


def test_same_domain_pairs_stay_out_of_the_mean(study):
    results = study(same_domain=True, protocol="paper")
    across = results.runs.query("source != target")
    assert len(across) == 4 and len(results.runs) == 8
    assert results.overall()["mean"].item() == pytest.approx(across["micro_f1"].mean())
    assert "inflated" in repr(results)


class Hidden(nn.Module):
    """A weight that is NaN, where it reaches neither the loss nor the logits."""

    @nn.compact
    def __call__(self, windows):
        self.param("lost", nn.initializers.constant(np.nan), (1,))
        return windows[:, -1]


def test_a_run_with_a_nan_among_its_weights_has_diverged(study):
    assert set(study(methods=mj.Method("hidden", Hidden())).runs["status"]) == {"diverged"}


def test_failed_runs_keep_their_rows(study, lab):
    wild = replace(get_method("mlp"), hyper=Hyper(learning_rate=1e30))
    assert set(study(methods=wild).runs["status"]) == {"diverged"}
    lengths = iter(range(30, 40))

    def still():
        frames = next(lengths)
        return mj.Recording.from_points(range(frames), {axis: np.ones(frames) for axis in "xyz"})

    results = study(
        changed(lab, lambda e: replace(e, recording=still()) if e.factors["height"] == "53" else e),
        source={"height": 7},
    )
    assert list(results.runs["status"]) == ["collapsed"] * 2 and results.table().iloc[0, 0].endswith("†")


def test_a_target_with_one_class_is_no_collapse_and_unknown_classes_are_noted(study, make_lab):
    data = make_lab(classes=("near", "far", "farther"))
    data = changed(
        data,
        lambda e: e if (e.label == "farther") == (e.factors["height"] == "53") or e.label == "near" else None,
    )
    assert "unknown to its source: far (height=7) and farther (height=53)" in repr(study(data, dry_run=True))
    data = changed(make_lab(), lambda e: e if e.factors["height"] == "7" or e.label == "far" else None)
    assert set(study(data, source={"height": 7}).runs["status"]) == {"ok"}


def test_a_class_that_the_budget_cannot_afford_is_noted(study, lab, make_lab):
    longer = make_lab(frames=60).entries
    data = replace(
        lab, entries=tuple(longer[i] if e.label == "far" else e for i, e in enumerate(lab.entries))
    )
    assert "5% of the frames buys no labelled window of: near" in repr(
        study(data, methods="mlp@5", dry_run=True)
    )


@pytest.mark.usefixtures("light_defaults")
@pytest.mark.parametrize(("frames", "left_out"), [(30, ["ssda@10"]), (60, [])])
def test_short_recordings_cost_a_default_study_only_the_budgets_they_cannot_afford(
    study, make_lab, frames, left_out
):
    results = study(make_lab(frames=frames), methods=None, window=9, seeds=1, dry_run=True)
    assert set(results.runs["method"]) == {*DEFAULT_METHODS, "trees"} - set(left_out)
    assert re.findall(r"Left out (\S+):", repr(results)) == left_out


def test_a_study_notes_recordings_that_do_not_match(study, lab):
    assert "Check the data" not in repr(study(dry_run=True))
    first, *rest = lab.entries
    odd = replace(
        first.recording, frame_period=0.05, channels={**first.recording.channels, "snr": np.ones(90)}
    )
    shown = repr(study(replace(lab, entries=(replace(first, recording=odd), *rest)), dry_run=True))
    assert "in 0.csv: frame_period is 0.05 s" in shown and "snr is absent" in shown


def test_a_sweep_shares_a_program_and_selects_without_the_target(study, lab, monkeypatch):
    programs, program = [], batching.get_program
    monkeypatch.setattr(batching, "get_program", lambda *key, **k: programs.append(key) or program(*key, **k))
    options = {"sweep": {"learning_rate": [0, 0.01]}, "source": {"height": 7}}
    honest = study(**options).runs
    assert [key[0].__name__ for key in programs] == ["train_run", "score_held"]
    other = {"near": "far", "far": "near"}
    swapped = study(
        changed(lab, lambda e: replace(e, label=other[e.label]) if e.factors["height"] == "53" else e),
        **options,
    )
    runs = swapped.runs
    assert list(runs["selected"]) == list(honest["selected"]) == list(runs["learning_rate"] == 0.01)
    assert runs.query("selected")["micro_f1"].mean() < runs.query("not selected")["micro_f1"].mean()
    assert swapped.overall()["mean"]["mlp (selected)"] == pytest.approx(
        runs.query("selected")["micro_f1"].mean()
    )
    parts = swapped.split(runs["key"][0]).groupby("part")["recording"].agg(set)
    assert parts["validation"].isdisjoint(parts["source"] | parts["test"])


def test_a_budget_sweep_names_its_methods_and_selects_nothing(study):
    runs = study(methods="mlp+dann@10", sweep={"label-percent": ["0", "50"]}, dry_run=True).runs
    assert set(runs["method"]) == {"mlp+dann", "mlp+dann@50"} and "selected" not in runs


def test_a_factor_named_like_a_column_keeps_its_own(study, lab):
    data = changed(lab, lambda e: replace(e, factors={**e.factors, "seed": "rye"}))
    runs = study(data, within="seed", dry_run=True).runs
    assert set(runs["seed_factor"]) == {"rye"} and set(runs["seed"]) == {0, 1}


@pytest.mark.usefixtures("no_training")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": "nowhere"}, "does not exist"),
        ({"vary": "colour"}, "no factor 'colour'"),
        ({"vary": "room"}, "no two values of room"),
        ({"within": "height"}, "both varied and held fixed"),
        ({"source": {"height": 8}}, "height=8"),
        ({"methods": "mlp,svm"}, "Unknown method 'svm'"),
        ({"methods": []}, "No method"),
        ({"methods": ["mlp", replace(get_method("cnn"), name="mlp")]}, "both named 'mlp'"),
        ({"methods": "mlp,cnn"}, "at least 9"),
        ({"methods": "cnn", "dry_run": True}, "at least 9"),
        ({"methods": "mlp,mlp@1"}, "buys no whole window"),
        ({"window": 31}, "no whole window of 31"),
        ({"window": 0}, "A window holds"),
        ({"seeds": 0}, "at least one seed"),
        ({"seeds": 2.5}, "whole number"),
        ({"seeds": 10**9}, "the limit is"),
        ({"steps": 0}, "steps runs from"),
        ({"steps": 100_000, "batch_size": 4_096}, "steps × batch_size"),
        ({"protocol": "loose"}, "Unknown protocol"),
        ({"group": "room"}, "Cannot hold out"),
        ({"sweep": {"colour": [1]}}, "Cannot sweep"),
        ({"sweep": {"window": [4.5]}}, "whole numbers"),
        ({"sweep": {"learning_rate": ["nan"]}}, "numbers from 0"),
        ({"slurm": {"jobs": 0}}, "jobs takes"),
    ],
)
def test_bad_settings_are_refused_before_training(study, tmp_path, options, message):
    with pytest.raises(mj.MordjaxError, match=message):
        study(**options, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("no_training")
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda e: replace(e, label=e.label + "!"), "no class in common"),
        (lambda e: replace(e, label=None), "no labelled recording to score"),
        (lambda e: replace(e, split="test"), "learns from the target"),
    ],
)
def test_bad_targets_are_refused_before_training(study, lab, change, message):
    data = changed(lab, lambda e: change(e) if e.factors["height"] == "53" else e)
    with pytest.raises(mj.MordjaxError, match=message):
        study(data, source={"height": 7}, methods="mlp,mlp+dann")


@pytest.mark.usefixtures("no_training")
def test_a_step_too_large_for_memory_is_refused(study, make_lab):
    with pytest.raises(mj.MordjaxError, match="batch_size × window"):
        study(make_lab(frames=70), window=70, batch_size=4_096)
