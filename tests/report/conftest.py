"""Studies with no varied factor, made from the stored one's index and from answers of a known quality."""

import json
from collections import namedtuple
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mordjax as mj
from mordjax.data import Timeline
from mordjax.data.splits import Split
from mordjax.report.folder import FORMAT, write_index, write_run
from mordjax.study.records import evaluate_run
from mordjax.training import Outcome
from mordjax.training.eval_data import Scores

STORED = Path(__file__).with_name("format1") / "study.json"
CLASSES = ("<b>x", "=1+1", "walk")
WINDOW = 5
Trained = namedtuple("Trained", "losses")


def index_without_vary(classes, recordings, methods, fold_names, seeds, group=None, window=WINDOW):
    index = json.loads(STORED.read_text(encoding="utf-8"))
    index["settings"] |= {"vary": None, "within": [], "seeds": seeds, "window": window}
    folds = range(len(fold_names)) if fold_names[1:] else [None]
    return index | {
        "format": FORMAT,
        "simulated": False,
        "classes": list(classes),
        "recordings": recordings,
        "group": group,
        "pairs": [{"within": {}, "source": "train", "target": "test", "same": False}],
        "folds": len(folds),
        "fold_names": fold_names,
        "ceilings": [],
        "notes": ["Each fold is held out in turn."],
        "methods": {
            name: {"adapts": name.startswith("adapt"), "steps": 100, "fields": ""} for name in methods
        },
        "runs": [
            {"key": f"{name}-{seed}-{fold}", "pair": 0, "method": name, "column": name}
            | {"sweep": {}, "seed": seed, "fold": fold}
            for name, seed, fold in product(methods, range(seeds), folds)
        ],
    }


def write_study(folder, people=4, methods=("cnn", "trees", "adapt", "robust@20"), seeds=2, folds=None):
    """Each person is held out in turn, or only the first `folds`. Later people have more windows."""
    rng, entries = np.random.default_rng(0), []
    for person, (rank, label), _ in product(range(people), enumerate(CLASSES), range(2)):
        frames = 12 + 3 * person + 6 * rank
        points = {axis: rng.normal(1, 0.3, frames) for axis in "xyz"}
        recording = mj.Recording.from_points(range(frames), points, name=f"{len(entries)}.csv")
        entries.append(mj.Entry(recording, label, {"subject": f"P{person}"}))
    timeline = Timeline(mj.Dataset(tuple(entries), "lab"), WINDOW)
    subjects = [entry.factors["subject"] for entry in entries]
    recordings = {
        "names": [entry.recording.name for entry in entries],
        "labels": [entry.label for entry in entries],
        "people": subjects,
        "groups": subjects,
        "offsets": timeline.offsets.tolist(),
    }
    names = [f"subject=P{person}" for person in range(folds or people)]
    index = index_without_vary(timeline.dataset.classes, recordings, methods, names, seeds, "subject")
    prepared = SimpleNamespace(timeline=timeline, classes=timeline.dataset.classes)
    ease = rng.uniform(0.5, 2.5, people)
    for run in index["runs"]:
        fold, is_trees = run["fold"] or 0, run["method"] == "trees"
        held_out = timeline.windows_of(range(6 * fold, 6 * fold + 6))
        bought = held_out[: 4 * ("@" in run["method"])]
        test, none = held_out[len(bought) :], held_out[:0]
        split = Split(
            source=np.setdiff1d(timeline.starts, held_out),
            target=none,
            labelled=bought,
            validation=none,
            test=test,
        )
        logits = (ease[fold] * np.eye(3)[timeline.labels[test]] + rng.normal(size=(len(test), 3))).astype(
            "f4"
        )
        trained = None if is_trees else Trained(np.linspace(1, 0.2, 100))
        outcome = Outcome(split, trained, None, Scores(logits[:, :0] if is_trees else logits, logits), 1.0)
        write_run(folder, run["key"], evaluate_run(prepared, outcome, view=not run["seed"] and not fold))
    write_index(folder, index)
    return folder


@pytest.fixture(scope="session")
def make_study():
    return write_study


@pytest.fixture(scope="session")
def make_index():
    return index_without_vary
