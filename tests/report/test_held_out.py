"""Intervals over the people or places that were held out: coverage, the legend, and stored folders."""

import json
import shutil
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest

from mordjax.report import load_results
from mordjax.report.grid import Grid
from mordjax.report.legend import interval_legend
from mordjax.report.units import Groups, held_out_groups

FIXTURE = Path(__file__).with_name("format1")
TRIALS, CLASSES, WINDOWS, TRUTH = 300, 5, 200, 0.55


def study(rng, levels, routes, vary="subject", tested=None, by_source=None, seeds=5, gap=None, **settings):
    """`levels` (targets, people) are true scores. Each seed tests on `tested` of the people, or on all.

    A second method is better by `gap` (targets, people).
    """
    targets, people = levels.shape
    rows = np.arange(targets * people * CLASSES).reshape(targets, people, CLASSES)
    luck = levels[..., None] + rng.normal(0, 0.03, rows.shape)
    index = {
        "pairs": [{"same": False, "source": str(source), "target": str(target)} for source, target in routes],
        "folds": 1,
        "settings": {"seeds": seeds, "vary": vary, **settings},
        "classes": list(range(CLASSES)),
        "recordings": {"offsets": np.arange(rows.size + 1), "labels": rows.ravel() % CLASSES},
    }
    gaps = [np.zeros(levels.shape)] + ([] if gap is None else [gap])
    columns, records = {method: [] for method in range(len(gaps))}, {}
    for seed in range(seeds):
        chosen = np.sort(rng.permutation(people)[:tested])
        for pair, method in np.ndindex(len(routes), len(gaps)):
            source, target = routes[pair]
            share = luck[target, chosen] + gaps[method][target, chosen, None] + rng.normal(0, 0.01)
            share += rng.normal(0, 0.02, share.shape) + (0 if by_source is None else by_source[source])
            correct = np.rint(share.clip(0, 1).ravel() * WINDOWS)
            blocks = [rows[target, chosen].ravel(), correct, np.full(len(correct), WINDOWS)]
            records[seed, pair, method] = {"blocks": np.array(blocks, int)}
            columns[method].append({"key": (seed, pair, method), "pair": pair, "seed": seed})
    values = (rows.ravel() // CLASSES % people).astype(str)
    return Grid(index, columns, records, Groups("people", values) if people > 1 or tested else None)


def leave_one_out(rng, levels, vary="subject", **options):
    routes = [("others", target) for target in range(len(levels))]
    return study(rng, np.array(levels).reshape(len(levels), -1), routes, vary, leave_one_out=True, **options)


def one_pair(rng, levels, **options):
    return study(rng, np.array([levels]), [("a", 0)], "height", **options)


def all_pairs(rng, levels, **options):
    return study(rng, np.array(levels)[:, None], list(permutations(range(len(levels)), 2)), **options)


def drawn(rng, *shape):
    return rng.normal(TRUTH, 0.1, shape)


def coverage(estimate, truth):
    rng = np.random.default_rng(0)
    return np.mean([(e := estimate(rng)).low[-1] <= truth <= e.high[-1] for _ in range(TRIALS)])


DESIGNS = {
    "three people in turn": lambda rng: leave_one_out(rng, drawn(rng, 3)),
    "eight people in turn, one seed": lambda rng: leave_one_out(rng, drawn(rng, 8), seeds=1),
    "two people in turn": lambda rng: leave_one_out(rng, drawn(rng, 2)),
    "four fixed test people": lambda rng: one_pair(rng, drawn(rng, 4)),
    "two fixed test people": lambda rng: one_pair(rng, drawn(rng, 2)),
    "seeds draw four people of twelve": lambda rng: one_pair(rng, drawn(rng, 12), tested=4),
    "seeds draw one person of four": lambda rng: one_pair(rng, drawn(rng, 4), tested=1),
    "people who teach as well as they score": lambda rng: all_pairs(
        rng, levels := drawn(rng, 4), by_source=(levels - TRUTH) / 2, seeds=3
    ),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_intervals_cover_the_mean_over_all_people(design):
    assert 0.915 <= coverage(lambda rng: DESIGNS[design](rng).scores(0), TRUTH) <= 0.99


def test_rooms_and_the_people_in_them_both_count():
    def estimate(rng):
        return leave_one_out(rng, drawn(rng, 5, 1) + rng.normal(0, 0.1, 5), "room", seeds=2).scores(0)

    assert 0.925 <= coverage(estimate, TRUTH) <= 0.995


@pytest.mark.parametrize("design", [leave_one_out, one_pair])
def test_differences_are_over_people_and_paired(design):
    def estimate(rng, by_person=0.05):
        gap = rng.normal(0.05, by_person, (4, 1) if design is leave_one_out else (1, 4))
        return design(rng, drawn(rng, 4), gap=gap, seeds=3).difference(1, 0)

    assert 0.915 <= coverage(estimate, 0.05) <= 0.99
    assert estimate(np.random.default_rng(0), by_person=0).half_width[-1] < 0.05


def test_three_people_who_differ_give_students_interval():
    grid = leave_one_out(np.random.default_rng(0), [0.97, 0.50, 0.93])
    estimate = grid.scores(0)
    # 0.80 ± 4.30 × 0.26 / √3
    assert (estimate.mean[-1], estimate.low[-1], estimate.high[-1]) == pytest.approx((0.8, 0.15, 1), abs=0.04)
    assert (estimate.half_width[:-1] < 0.08).all()
    assert "over the 3 people that were held out" in interval_legend(grid)[0]


@pytest.mark.parametrize(
    ("vary", "is_sampled"), [("Participant ID", True), ("room", True), ("height", False)]
)
def test_chosen_settings_are_no_sample_of_others(vary, is_sampled):
    grid = all_pairs(np.random.default_rng(0), [0.9, 0.5, 0.8], vary=vary)
    assert (grid.scores(0).half_width[-1] > 0.2) == is_sampled
    assert ("does not cover other people or places" in interval_legend(grid)[0]) != is_sampled


def test_the_legend_says_when_people_are_one_or_two():
    rng = np.random.default_rng(0)
    one, two = one_pair(rng, [0.9], tested=1), one_pair(rng, [0.9, 0.5])
    assert "only one of the people" in interval_legend(one)[1] and one.scores(0).half_width[-1] < 0.1
    assert "Two people say little" in interval_legend(two)[1] and two.scores(0).low[-1] == 0
    assert "The only target is subject 0" in interval_legend(leave_one_out(rng, [0.9]))[1]


def test_people_who_agree_by_luck_are_no_surer_than_their_recordings():
    grid = one_pair(np.random.default_rng(0), [0.6, 0.6, 0.6])
    assert grid.scores(0).half_width[-1] >= grid.sample.column(0).estimate(grid.freedom).half_width[-1] - 1e-9


def test_people_count_only_if_the_stored_splits_keep_them_out_of_training():
    index = {
        "settings": {"vary": "height", "within": []},
        "recordings": {"offsets": [0, 5, 10, 15, 20], "people": ["a", "b", "b", "c"]},
    }

    def groups(source, test):
        return held_out_groups(index, [{"source": np.array([source]), "test": np.array([test])}])

    assert groups((0, 15), (15, 5)).noun == "people"
    assert groups((0, 10), (10, 10)) is None
    index["group"], index["recordings"]["groups"] = "item", ["1", "2", "3", "4"]
    assert groups((0, 10), (10, 10)).noun == "values of item"


def test_a_stored_study_is_reported_over_its_people_or_its_group(tmp_path):
    assert "people that were held out" in " ".join(load_results(FIXTURE).legend())
    path = shutil.copytree(FIXTURE, tmp_path / "study") / "study.json"
    index = json.loads(path.read_text(encoding="utf-8"))
    index["group"], index["recordings"]["groups"] = "wearer", index["recordings"]["people"]
    path.write_text(json.dumps(index))
    assert "values of wearer that were held out" in " ".join(load_results(path).legend())
