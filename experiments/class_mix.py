"""Does adapting do harm when the target's class mix is not the source's?

Each seed and pair draws which classes are kept or thinned, in the target's training and test parts alike.
"""

from functools import partial
from itertools import permutations, product
from typing import Annotated

import numpy as np
import pandas as pd
import typer

import mordjax as mj
from mordjax.cli import run
from mordjax.data import Pair, Split, Splitter, Starts, Timeline
from mordjax.features import featurize
from mordjax.training import Batch, Run, Task

MIXES = {
    "two fifths of the classes": lambda rank, classes: rank < max(2 * classes // 5, 1),
    "from 8 down to 1": lambda rank, classes: 8.0 ** (-rank / (classes - 1)),
    "one class 8, the others 1": lambda rank, classes: np.where(rank == 0, 1, 1 / 8),
}


def remixed(splitter: Splitter, pair: Pair, seed: int, mix: str) -> Split:
    split, labels = splitter.split(pair, seed), splitter.timeline.labels
    classes = len(splitter.timeline.dataset.classes)
    kept = MIXES[mix](
        np.random.default_rng([seed, pair.source[0], pair.target[0]]).permutation(classes), classes
    )

    def thin(starts: Starts) -> Starts:
        by_class = [starts[labels[starts] == label] for label in range(classes)]
        return np.sort(np.concatenate([s[: int(len(s) * k)] for s, k in zip(by_class, kept, strict=True)]))

    return split._replace(target=thin(split.target), test=thin(split.test), validation=split.validation[:0])


def main(
    data: Annotated[str, typer.Option()] = "sim:moving",
    vary: str = "distance",
    methods: str = "robust,adapt",
    seeds: int = 5,
) -> None:
    """Micro-F1 when the target lacks classes, or has them in other proportions."""
    mj.setup()
    dataset = mj.load_dataset(data)
    timeline = Timeline(dataset)
    splitter = Splitter(timeline, [dataset.factor(vary)])
    domains = {value: dataset.indices({vary: value}) for value in dataset.values(vary)}
    pairs = [Pair(domains[a], domains[b], a, b) for a, b in permutations(domains, 2)]
    cases = list(product(MIXES, pairs, range(seeds)))
    scores = pd.DataFrame(index=[mix for mix, *_ in cases])
    for method in map(mj.get_method, methods.split(",")):
        typer.echo(f"training {len(cases)} runs of {method.name}", err=True)
        task = Task(method.featurizer(dataset.channels), timeline.window, len(dataset.classes))
        frames = featurize(task.featurizer, timeline.recordings, method.copies)
        runs = [
            Run(method, seed, p.source_name, partial(remixed, splitter, p, seed, mix))
            for mix, p, seed in cases
        ]
        scores[method.name] = [
            np.mean(outcome.test.logits.argmax(axis=1) == timeline.labels[outcome.split.test])
            for outcome in Batch(task, frames, timeline.labels, runs)
        ]
    print(f"{dataset.name}{' (simulated data)' * dataset.simulated}: micro-F1 across {vary}")
    print(scores.groupby(level=0, sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    app = typer.Typer(add_completion=False)
    app.command()(main)
    run(app)
