from dataclasses import replace
from pathlib import Path

import chex
import numpy as np
import pytest
from scipy.special import softmax

import mordjax as mj
from mordjax.classifier import retargeting
from mordjax.classifier.confidence import fit_temperature
from mordjax.classifier.plan import choose_method, choose_pair, plan_fit
from mordjax.data import Timeline
from mordjax.pipeline import prepare_dataset
from mordjax.study import executor

HERE, THERE = {"height": 7}, {"height": 53}


def there(entry):
    return entry.factors["height"] == "53"


def plan(data, source=HERE, target=THERE, method=None):
    timeline = Timeline(prepare_dataset(data)[0], 10)
    pair = choose_pair(timeline.dataset, source, target)
    return plan_fit(timeline, pair, choose_method(timeline, pair, method), ("height",), None, 0)


def test_the_default_is_robust_and_recognises_new_recordings(robust, record):
    assert (robust.provenance["method"], robust.classes) == ("robust", ("coin", "fan", "wall"))
    for label in robust.classes:
        answers = robust.predict(record(label, seed=100))
        assert answers.verdict == (label, 1.0)
        assert answers.frames.tolist() == list(range(9, 50))
    score = ("height=7", "marked test", 1.0, 1.0, 3 * 41, 3, "whole recordings", robust.classes, (), 0)
    assert robust.scores == ((*score, 1.0, 1.0, False),)


@pytest.mark.parametrize(("name", "height"), [("cnn", 7), ("adapt", 53)])
def test_a_studys_run_is_the_model_that_fit_gives(request, name, height, lab, monkeypatch):
    model, outcomes, evaluate = request.getfixturevalue(name), [], executor.evaluate_run
    monkeypatch.setattr(executor, "evaluate_run", lambda *x, **k: outcomes.append(x[1]) or evaluate(*x, **k))
    results = mj.run_study(
        lab, "height", source=HERE, methods=name, seeds=1, window=10, ceiling=False, quiet=True
    )
    (run,), (outcome,), network = results.runs.itertuples(), outcomes, model.network
    # A study's program also scores, so XLA may round it in another way.
    chex.assert_trees_all_close(outcome.trained[:2], (network.params, network.scaler), atol=2e-3)
    assert np.count_nonzero(outcome.trained.losses) == model.provenance["steps"]
    assert model.scores[-1].micro_f1 == {7: run.source_f1, 53: run.micro_f1}[height]
    windows, by_name = results.predictions(run.key), {e.recording.name: e.recording for e in lab.entries}
    answers = [model.predict(by_name[name]) for name in windows["recording"].unique()]
    assert list(windows["predicted"]) == [label for answer in answers for label in answer.labels]
    np.testing.assert_allclose(
        model.probabilities(outcome.test.logits), np.vstack([a.probabilities for a in answers]), atol=1e-3
    )


def test_the_order_of_a_manifest_changes_no_model(fit, lab, cnn, same):
    assert same(fit(replace(lab, entries=lab.entries[::-1]), method="cnn"), cnn)


def test_test_recordings_and_their_copies_never_reach_the_model(fit, lab, edit, record, robust, same):
    changed = {"label": "ghost", "recording": record("ghost")}
    other = edit(lab, lambda e: changed if e.split == "test" else {})
    copy = mj.Entry(changed["recording"], "coin", HERE, "train")
    model = fit(replace(other, entries=(*other.entries, copy)))
    assert same(model, robust)
    assert model.scores[0].micro_f1 == 0


def test_adapt_sees_no_label_of_the_target(fit, lab, edit, adapt, same):
    assert adapt.scores[-1][:3] == ("height=53", "marked test", 1.0)
    for label in (None, "wall"):
        model = fit(
            edit(lab, lambda e, label=label: {"label": label} if there(e) else {}),
            target=THERE,
            method="adapt",
        )
        assert same(model, adapt)
        assert ("No score in height=53" in str(model)) == (label is None)


def test_robust_sees_nothing_of_the_target_and_is_scored_on_it(fit, lab, edit, record, same):
    unmarked = edit(lab, lambda e: {"split": None} if there(e) else {})
    moved = edit(unmarked, lambda e: {"recording": record("ghost")} if there(e) else {})
    one, other = (fit(data, target=THERE, method="robust") for data in (unmarked, moved))
    assert same(one, other)
    assert (one.scores[-1].measured_on, one.scores[-1].recordings) == ("never seen", 12)


def test_a_target_brings_whatever_labels_it_has(lab, edit):
    assert plan(lab).model.run.method.name == "adapt@100"
    none = plan(edit(lab, lambda e: {"label": None} if there(e) and e.split != "test" else {}))
    assert none.model.run.method.name == "adapt"
    some = plan(edit(lab, lambda e: {"label": None} if there(e) and e.label != "fan" else {}))
    split = some.model.run.get_split()
    assert (len(split.labelled), len(split.target)) == (3 * 41, 9 * 41)
    chex.assert_trees_all_equal(*(plan(lab, source).model.run.get_split() for source in ({}, HERE)))


def test_classes_are_those_that_it_is_given_labels_of(lab, edit):
    data = edit(lab, lambda e: {"label": "anvil"} if there(e) and e.label == "wall" else {})
    assert plan(data, method="adapt").model.classes == ("coin", "fan", "wall")
    assert plan(data).model.classes == ("anvil", "coin", "fan", "wall")


def test_the_twin_holds_out_whole_recordings_and_the_model_keeps_them(lab):
    runs = plan(lab)
    whole, twin = runs.model.run.get_split(), runs.twin.run.get_split()
    for parts in ((whole.source, twin.source, twin.validation), (whole.labelled, twin.target, twin.test)):
        everything, kept, held = (set(runs.model.timeline.entry_of(starts)) for starts in parts)
        assert (len(kept), len(held), kept | held) == (6, 3, everything)


def test_labels_in_the_target_are_scored_by_the_twin(fit, lab, edit):
    model = fit(edit(lab, lambda e: None if e.split == "test" else {}), target=THERE, method="cnn@100")
    assert [(s.place, s.recordings, "twin" in s.measured_on) for s in model.scores] == [
        ("height=7", 3, True),
        ("height=53", 3, True),
    ]


def test_too_little_to_hold_out_is_said(fit, record):
    entries = (mj.Entry(record(label, numbers=range(12)), label, HERE) for label in ("coin", "wall"))
    model = fit(mj.Dataset(tuple(entries)), method="mlp")
    assert (model.scores, model.temperature) == ((), 1)
    assert "no held-out score" in str(model)
    with pytest.raises(mj.MordjaxError, match="--reject needs held-out"):
        model.predict(record("coin"), reject=0.1)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda e: {}, {"window": 60}, "shorter --window"),
        (lambda e: {}, {"method": "adapt"}, "--target"),
        (lambda e: {}, {"target": HERE}, "whole source"),
        (lambda e: {}, {"target": {"height": 9}}, "Its values: 7, 53"),
        (lambda e: {}, {"seed": -1}, "seed"),
        (lambda e: {}, {"target": THERE, "method": "adapt@1"}, "buys no whole window"),
        (lambda e: {"label": None}, {}, "no labelled recording"),
        (lambda e: {"label": "coin"}, {}, "only the class 'coin'"),
        (lambda e: {"split": "test"}, {}, "marked test"),
        (lambda e: {"split": "test"} if there(e) else {}, {"target": THERE}, "not marked test"),
    ],
)
def test_what_cannot_be_trained_is_refused(fit, lab, edit, change, options, message):
    with pytest.raises(mj.MordjaxError, match=message):
        fit(edit(lab, change), **options)


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (20_000, 4)).astype(np.float32)
    labels = (softmax(logits, axis=1).cumsum(axis=1) > rng.random((20_000, 1))).argmax(axis=1)
    assert fit_temperature(3 * logits, labels, 20_000) == pytest.approx(3, rel=0.05)


def test_a_few_right_answers_do_not_make_it_certain():
    logits, labels = np.tile(np.float32([[4, 0]]), (100, 1)), np.zeros(100, int)
    assert softmax(logits[0] / fit_temperature(logits, labels, 8))[0] == pytest.approx(0.9, abs=0.01)


@pytest.mark.filterwarnings("ignore:scene. velocity")
@pytest.mark.parametrize(("name", "height"), [("robust", 7), ("adapt", 53)])
def test_unknown_is_opt_in_and_costs_at_most_about_the_rate_asked(request, record, name, height):
    model = request.getfixturevalue(name)
    known = [record(label, height, range(500), seed=200) for label in model.classes]
    rates = [
        np.mean([model.predict(r, reject).labels == "unknown" for r in known]) for reject in (None, 0.2, 0.95)
    ]
    # The thresholds come from degraded copies, so even the lower may lie above every window at home.
    assert 0 == rates[0] <= rates[1] <= rates[2] and model.threshold(0.95) < model.threshold(0.2)
    assert rates[1] <= 0.2 + 0.2
    assert model.predict(record("ghost", height), reject=0.05).verdict.label == "unknown"


def test_a_long_recording_gives_the_answers_of_its_parts(robust, scene, record):
    whole = record("fan", numbers=[*range(1_500), *range(5), *range(1_200)])
    answers, first = robust.predict(whole), whole.offsets[-31]
    tail = mj.Recording(
        whole.frame_numbers[-30:],
        whole.offsets[-31:] - first,
        {k: v[first:] for k, v in whole.channels.items()},
    )
    assert len(answers) == 1_491 + 1_191
    np.testing.assert_allclose(answers.probabilities[-21:], robust.predict(tail).probabilities, atol=1e-5)


def test_recordings_that_it_cannot_answer_are_refused(robust, record):
    whole = record("fan")
    with pytest.raises(mj.MordjaxError, match="scene lacks snr"):
        robust.predict(replace(whole, channels={k: v for k, v in whole.channels.items() if k != "snr"}))
    with pytest.raises(mj.MordjaxError, match=r"at most 9 unbroken.*shorter --window"):
        robust.predict(record("fan", numbers=range(9)))
    with pytest.raises(mj.MordjaxError, match=r"at most 9 unbroken.*resets break up its 14 frames"):
        robust.predict(record("fan", numbers=[*range(9), *range(5)]))
    for rate in (5, -0.1, np.nan):
        with pytest.raises(mj.MordjaxError, match=r"0\.05 for 5%"):
            robust.predict(whole, reject=rate)


@pytest.fixture(scope="module")
def miscalibrated(lab, edit):
    """The new place, through a radar that reads every speed too high."""

    def shift(entry):
        channels = entry.recording.channels
        return {
            "recording": replace(
                entry.recording, channels=channels | {"velocity": channels["velocity"] + 0.6}
            )
        }

    return edit(lab.where(height=53), shift)


def test_retargeting_at_home_keeps_the_specialists_and_claims_no_test(robust, lab, edit):
    moved = robust.retarget(edit(lab.where(height=7), lambda e: None if e.split == "test" else {}))
    assert moved.network.params["specialist_weight"] > 0.9
    assert "this is no test" in str(moved.scores[0])


def test_retargeting_undoes_a_shift_without_labels_or_source(
    robust, miscalibrated, edit, record, same, accuracy
):
    moved = robust.retarget(miscalibrated)
    assert accuracy(robust, miscalibrated) < 0.97 < accuracy(moved, miscalibrated) == moved.scores[0].micro_f1
    blind = edit(
        miscalibrated, lambda e: {"recording": record("ghost")} if e.split == "test" else {"label": None}
    )
    assert same(robust.retarget(blind), moved)


def test_a_single_network_is_retargeted_with_the_schedule_and_crop_of_tcn():
    method = retargeting._method(mj.load_model(Path(__file__).parent / "format1" / "rich"))
    assert (method.schedule, method.crop, method.hyper.learning_rate) == ("cosine", 0.7, 1e-3)


def test_retargeting_on_some_classes_keeps_the_others(robust, lab, accuracy):
    place = lab.where(height=53)
    partial = replace(place, entries=tuple(e for e in place.entries if e.label != "wall"))
    moved = robust.retarget(partial)
    assert accuracy(moved, place) >= accuracy(robust, place) - 0.02
    assert "little of wall" in str(moved)


def test_real_objects_from_raw_bytes(real_data, edit):
    data = mj.load_dataset(real_data / "objects")
    data = edit(data, lambda e: {"split": "test" if e.recording.name[-5] in "45" else "train"})
    (score,) = mj.fit(data, method="tcn", window=10).scores
    assert score.recordings == 6
    assert score.micro_f1 > 0.6


def test_a_model_notes_recordings_that_do_not_match(fit, lab, edit, robust):
    faster = edit(
        lab, lambda e: {"recording": replace(e.recording, frame_period=0.05)} if e.label == "fan" else {}
    )
    assert "frame_period is 0.05 s" in str(fit(faster, method="cnn")) and "Check the data" not in str(robust)
