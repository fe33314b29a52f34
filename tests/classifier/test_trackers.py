"""The two trackers, against their rules written out for a whole sequence at once."""

from itertools import groupby, pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mordjax.classifier.events import ClipTracker, EventRules, StayTracker

many = settings(max_examples=200)
RULES = st.builds(EventRules, st.integers(1, 3), st.integers(1, 4), st.integers(1, 5), st.just(1_000))
COUNTS = st.lists(st.sampled_from([0, 0, 0, 1, 2, 5, 5]), min_size=10, max_size=60)
SCENES = st.lists(
    st.tuples(st.sampled_from([0, 1, 5, 5]), st.sampled_from("ab"), st.integers(1, 6)), max_size=15
)
"""Runs of frames, as their count of points, their answer and their length."""


def find_clips(rules, frames):
    """The first and last numbers of each clip in some (number, points). Empty frames take no position."""
    tracker, numbers, spans = ClipTracker(rules), [], []
    for number, points in frames:
        numbers += [number] if points else []
        spans.append(tracker.push(len(numbers) - 1, number, points))
    return [(numbers[span.first], numbers[span.last]) for span in (*spans, tracker.flush()) if span]


def find_stays(rules, frames):
    """From (number, points, label). A frame's confidence is its number."""
    tracker = StayTracker(rules)
    ended = [tracker.push(n, points, (label, float(n)) if points else None) for n, points, label in frames]
    return [event for events in (*ended, tracker.flush()) for event in events]


def between_pauses(rules, frames):
    """The active frames, in groups with no pause inside."""
    groups = []
    for frame in (frame for frame in frames if frame[1] >= rules.min_points):
        if not groups or frame[0] - groups[-1][-1][0] > rules.pause:
            groups.append([])
        groups[-1].append(frame)
    return groups


def frames_in(scenes):
    frames = [(points, label) for points, label, length in scenes for _ in range(length)]
    return [(number, *frame) for number, frame in enumerate(frames, 1)]


def without_empty(frames):
    return [frame for frame in frames if frame[1]]


@many
@given(RULES, COUNTS)
def test_a_clip_is_the_active_frames_between_two_pauses_and_the_sparse_ones_beside_them(rules, counts):
    frames = list(enumerate(counts, 1))
    found = find_clips(rules, frames)
    cores = [(g[0][0], g[-1][0]) for g in between_pauses(rules, frames) if len(g) >= rules.min_frames]
    assert len(found) == len(cores)
    for (first, last), (core_first, core_last) in zip(found, cores, strict=True):
        assert core_first - 1 <= first <= core_first and core_last <= last < core_last + rules.pause
        beside = counts[first - 1 : core_first - 1] + counts[core_last:last]
        assert all(0 < points < rules.min_points for points in beside)
    assert all(before[1] < after[0] for before, after in pairwise(found))


@many
@given(RULES, st.integers(2, 30), COUNTS)
def test_clips_are_the_same_without_the_empty_frames_and_fit_the_streams_buffer(rules, longest, counts):
    rules, frames = rules._replace(max_frames=longest), list(enumerate(counts, 1))
    found = find_clips(rules, frames)
    assert found == find_clips(rules, without_empty(frames))
    assert all(last - first <= longest for first, last in found)


@given(RULES, COUNTS, COUNTS)
def test_no_clip_spans_a_reset(rules, before, after):
    parts = [list(enumerate(counts, 1)) for counts in (before, after)]
    assert find_clips(rules, parts[0] + parts[1]) == find_clips(rules, parts[0]) + find_clips(rules, parts[1])


@many
@given(RULES, SCENES)
def test_a_stay_lasts_until_a_pause_or_until_another_label_has_lasted(rules, scenes):
    frames, expected = frames_in(scenes), []
    for group in between_pauses(rules, frames):
        stays = []
        for label, run in groupby(group, lambda frame: frame[2]):
            numbers = [frame[0] for frame in run]
            if stays and stays[-1][0] == label:
                stays[-1][1].extend(numbers)
            elif len(numbers) >= rules.min_frames:
                stays.append((label, numbers))
        expected += [(numbers[0], numbers[-1], label, np.mean(numbers)) for label, numbers in stays]
    assert find_stays(rules, frames) == find_stays(rules, without_empty(frames)) == expected


@given(RULES, SCENES, SCENES)
def test_no_stay_spans_a_reset(rules, before, after):
    first, second = frames_in(before), frames_in(after)
    assert find_stays(rules, first + second) == find_stays(rules, first) + find_stays(rules, second)


def test_the_empty_class_ends_a_stay_and_is_no_event():
    frames = frames_in([(5, "a", 4), (1, "nothing", 3), (5, "a", 4)])
    found = find_stays(EventRules(3, 3, 10, 0, "nothing"), frames)
    assert [event[:3] for event in found] == [(1, 4, "a"), (8, 11, "a")]
