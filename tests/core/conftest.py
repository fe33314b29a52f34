from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest

from mordjax import Dataset, Entry, Recording, get_method
from mordjax.data.frames import Timeline
from mordjax.data.splits import Pair, Splitter
from mordjax.features import featurize
from mordjax.training import Batch, Run, Task

WINDOW = 12
STEPS = {"robust": 200, "adapt": 200}


def object_at_rest(level, seed, frames, points=6):
    rng, count = np.random.default_rng(seed), frames * points
    columns = rng.normal([[0], [1], [0], [level]], [[0.03], [0.01], [0.03], [1]], (4, count))
    channels = dict(zip(("x", "y", "z", "snr"), columns, strict=True))
    return Recording.from_points(np.repeat(np.arange(frames), points), channels)


class Trainer:
    """A dataset taken from points to batches of runs, as a study does."""

    def __init__(self, data, method):
        self.method = replace(get_method(method), steps=STEPS.get(method, 20), batch_size=16)
        self.timeline = Timeline(data, WINDOW)
        self.task = Task(self.method.featurizer(data.channels), WINDOW, len(data.classes))
        self.frames = featurize(self.task.featurizer, self.timeline.recordings, self.method.copies)
        self.labels = self.timeline.labels.copy()

    def run(self, seed, source="near", target="far"):
        rows = (self.timeline.dataset.indices({"place": place}) for place in (source, target))
        pair, splitter = Pair(*rows, source, target), Splitter(self.timeline, ["place"])
        return Run(self.method, seed, source, partial(splitter.split, pair, seed, self.method.label_percent))

    def train(self, runs=None, width=None):
        return list(Batch(self.task, self.frames, self.labels, runs or [self.run(0), self.run(1)], width))


@pytest.fixture(scope="session")
def make_object():
    return object_at_rest


@pytest.fixture(scope="session")
def objects():
    """Three objects that differ by 4 dB and nothing else. From afar, each looks like the next weaker one."""
    entries = [
        Entry(
            object_at_rest(20 + 4 * rank - 4 * (place == "far"), seed, 160 if split == "train" else 40),
            str(rank),
            {"place": place},
            split,
        )
        for seed, (place, rank, split) in enumerate(product(("far", "near"), range(3), ("test", "train")))
    ]
    return Dataset(tuple(entries))


@pytest.fixture(scope="session")
def make_trainer():
    return Trainer
