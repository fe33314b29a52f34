"""Can one wild feature decide an answer? A model is scored on recordings that were changed after training.

python experiments/wild_features.py DATA/mtranssee/distance.csv --where distance=1.2

For the echo, every recording first gains a point close to the radar, as its own housing gives.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import mordjax as mj
from mordjax.cli import assignments, run

ECHO_RANGE = 0.08


def louder(recording: mj.Recording, decibels: float) -> mj.Recording:
    gains = {"snr": lambda snr: snr + decibels, "intensity": lambda peak: peak * 10 ** (decibels / 20)}
    changed = {name: gains[name](x) for name, x in recording.channels.items() if name in gains}
    return replace(recording, channels={**recording.channels, **changed})


def with_echo(recording: mj.Recording, metres: float, usual: dict[str, float]) -> mj.Recording:
    point, starts = usual | {"x": 0, "y": metres, "z": 0, "velocity": 0}, recording.offsets[:-1]
    channels = {name: np.insert(x, starts, point[name]) for name, x in recording.channels.items()}
    return replace(recording, channels=channels, offsets=recording.offsets + np.arange(len(recording) + 1))


def changed(data: mj.Dataset, change: Callable[[mj.Recording], mj.Recording]) -> mj.Dataset:
    return data.with_recordings([change(entry.recording) for entry in data.entries])


def main(
    data: Path,
    where: Annotated[list[str] | None, typer.Option(help="Use only these recordings.")] = None,
    test: Annotated[list[str] | None, typer.Option(help="By default, the recordings marked test.")] = None,
    window: str | None = None,
    seed: int = 0,
) -> None:
    dataset = mj.load_dataset(data)
    dataset = dataset.subset(dataset.indices(assignments(where, "--where")))
    marked = [i for i, entry in enumerate(dataset.entries) if entry.split == "test"]
    rows = set(dataset.indices(assignments(test, "--test")) if test else marked)
    tested, taught = (
        dataset.subset(sorted(rows)),
        dataset.subset(sorted(set(range(len(dataset.entries))) - rows)),
    )
    usual = {name: float(np.median(x)) for name, x in dataset.entries[0].recording.channels.items()}
    echo = partial(with_echo, usual=usual)
    cases = {
        "6 dB more": (lambda recording: recording, partial(louder, decibels=6)),
        "the echo 3 cm nearer": (partial(echo, metres=ECHO_RANGE), partial(echo, metres=ECHO_RANGE - 0.03)),
    }
    for name, (before, after) in cases.items():
        model = mj.fit(changed(taught, before), window=window, seed=seed, as_fold=True)
        clean, wild = (model.evaluate(changed(tested, change))[0].micro_f1 for change in (before, after))
        print(f"{name}: from {clean:.3f} to {wild:.3f}", flush=True)


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(help=__doc__)(main)
    run(app)
