"""`RadarClassifier` inside scikit-learn."""

import pickle
from dataclasses import replace
from itertools import product

import jax
import numpy as np
import pandas as pd
import pytest
from manual import examples
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

import mordjax as mj
from mordjax.data import write_table
from mordjax.recording.rates import resample
from mordjax.runtime.programs import Program

LABELS = ("coin", "fan", "wall")


@pytest.fixture(scope="module")
def people(record):
    """Each person has longer recordings than the last, so that no two folds are of one size."""
    entries = [
        mj.Entry(
            replace(record(label, numbers=range(length), seed=i), name=f"{i}.csv"), label, {"subject": length}
        )
        for i, (length, label) in enumerate(product((30, 50, 70), LABELS))
    ]
    return mj.Dataset(tuple(entries))


@pytest.fixture(scope="module")
def recordings(people):
    return [entry.recording for entry in people.entries]


@pytest.fixture(scope="module", autouse=True)
def fine_padding(pad_to):
    """As with real data, folds of other sizes would otherwise have other shapes."""
    with pytest.MonkeyPatch.context() as patch:
        pad_to(patch, 16)
        yield


def mlp(**options):
    return mj.RadarClassifier("mlp", window=10, **options)


def test_the_pages_folds_and_search_compile_the_training_once(people, tmp_path, monkeypatch):
    compile_program, programs = Program._compile_by, {}

    def counted(self, *arguments):
        found = compile_program(self, *arguments)
        programs.setdefault(self._function.__name__, []).append(found)
        return found

    monkeypatch.setattr(Program, "_compile_by", counted)
    monkeypatch.setattr(mj, "load_dataset", lambda _: people, raising=False)
    monkeypatch.chdir(tmp_path)
    exec(examples("scikit-learn", "python")[0], names := {})
    assert names["scores"].min() == 1 and len(programs["train_run"]) == 3 + 2 * 3 + 1
    assert len(set(programs["train_run"])) == len(set(programs["remember"])) == 1
    assert mj.load_model("best").classes == LABELS


@pytest.mark.parametrize("classes", [[10, 2, 33], ["07", "7", "NA"]])
def test_labels_come_back_as_they_went_in(recordings, classes):
    labels = np.array(classes * 3)
    fitted = pickle.loads(pickle.dumps(mlp().fit(recordings, labels)))
    found = fitted.predict(recordings)
    assert found.dtype == labels.dtype and (found == labels).all()
    assert (fitted.classes_[fitted.predict_proba(recordings).argmax(axis=1)] == labels).all()


def test_paths_and_tables_train_the_model_that_fit_gives(people, recordings, tmp_path):
    paths = [tmp_path / recording.name for recording in recordings]
    for recording, path in zip(recordings, paths, strict=True):
        write_table(recording, path)
    tables = [pd.read_csv(path).assign(label="a", activity="b") for path in paths]
    expected = mj.fit(people, method="mlp", window=10, as_fold=True)
    for samples in (pd.Series(paths), tables):
        model = mlp().fit(samples, LABELS * 3).model_
        jax.tree.map(np.testing.assert_allclose, model.network.params, expected.network.params)
    assert (
        not model.scores and mlp(learning_rate=0.0).fit(recordings, LABELS * 3).score(paths, LABELS * 3) < 1
    )


def test_short_and_empty_recordings_get_an_answer(recordings, record):
    fitted = mlp().fit(recordings, LABELS * 3)
    short = record("wall", numbers=range(4), seed=80)
    empty = mj.Recording.from_points([], {"x": [], "y": []})
    with pytest.warns(mj.DataWarning) as warned:
        found = fitted.predict_proba([short, recordings[1], empty])
    assert (
        found.argmax(axis=1)[:2].tolist() == [2, 1] and found[2] == pytest.approx(1 / 3) and len(warned) == 2
    )
    # At the model's rate, these 16 frames are too few for a window.
    fitted.model_ = replace(fitted.model_, frame_period=0.1)
    with pytest.warns(mj.DataWarning):
        faster = replace(record("wall", numbers=range(16), seed=81), frame_period=0.05)
        found, expected = fitted.predict_proba([faster, resample(faster, 0.1)])
    assert found == pytest.approx(expected) and found.sum() == pytest.approx(1)


def test_what_cannot_work_is_named(recordings):
    with pytest.raises(NotFittedError):
        mlp().predict(recordings)
    for classifier, samples, labels, message in [
        (mj.RadarClassifier("adapt"), recordings, LABELS * 3, "a fold has none"),
        (mlp(), "lab", LABELS, "X must be a list"),
        (mlp(), pd.DataFrame({"x": [1, 2], "y": [1, 2]}), [0, 1], "X must be a list"),
        (mlp(), recordings, [1] * 9, "one class"),
        (mlp(), recordings, LABELS, "inconsistent numbers"),
        (mlp(), recordings, np.linspace(0, 1, 9), "continuous"),
    ]:
        with pytest.raises(ValueError, match=message):
            classifier.fit(samples, labels)


@pytest.mark.parametrize(
    "check",
    [
        *(
            "estimator_cloneable",
            "estimator_repr",
            "no_attributes_set_in_init",
            "set_params",
            "valid_tag_types",
        ),
        *("parameters_default_constructible", "get_params_invariance", "mixin_order", "estimators_unfitted"),
        "do_not_raise_errors_in_init_or_set_params",
    ],
)
def test_scikit_learns_checks_that_need_no_table_of_numbers(check):
    getattr(estimator_checks, f"check_{check}")("RadarClassifier", mj.RadarClassifier())


def test_a_method_of_ones_own_is_cloned():
    method = replace(mj.get_method("tcn"), steps=7)
    assert clone(mj.RadarClassifier(method)).method == method
