"""What a saved model is worth: adapted, moved without its source, calibrated, and shown unknown objects.

python experiments/deployment.py moving --data DATA/mtranssee/distance.csv
python experiments/deployment.py harm --data DATA/mtranssee/distance.csv
python experiments/deployment.py labels --data DATA/mtranssee/distance.csv
python experiments/deployment.py unknown --data DATA/mtranssee/distance.csv
python experiments/deployment.py objects --data DATA/objects

All but `objects` need a manifest with a split column, and score on the recordings that it marks test.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations, product
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from scipy.stats import mannwhitneyu

import mordjax as mj
from mordjax.cli import run

REJECT = 0.05
BINS = 15

app = typer.Typer(help=__doc__, add_completion=False, rich_markup_mode=None)
Data = Annotated[str, typer.Option(help="A dataset's folder or manifest.")]


def keep(data: mj.Dataset, wanted: Callable[[mj.Entry], bool]) -> mj.Dataset:
    return replace(data, entries=tuple(filter(wanted, data.entries)))


def unlabelled(data: mj.Dataset) -> mj.Dataset:
    """The training part, as a user brings it from a new place."""
    return replace(data, entries=tuple(e.without_labels() for e in data.entries if e.split != "test"))


def windows(model: mj.Model, data: mj.Dataset) -> pd.DataFrame:
    """A row for each window of the recordings marked test."""
    tables = []
    for number, entry in enumerate(data.entries):
        if entry.split == "test" and np.diff(entry.recording.segments).max(initial=0) >= model.window:
            answers = model.predict(entry.recording)
            columns = {"recording": number, "truth": entry.label, "right": answers.labels == entry.label}
            columns |= {"verdict": answers.verdict.label == entry.label, "confidence": answers.confidence}
            tables.append(pd.DataFrame(columns | {"novelty": model.novelty_of(entry.recording)}))
    if not tables:
        raise mj.MordjaxError(f"{data.name} marks no recording as test. Give its manifest a split column.")
    return pd.concat(tables, ignore_index=True)


def measures(model: mj.Model, data: mj.Dataset) -> dict[str, float]:
    """Micro-F1, the expected calibration error over equal-width bins, and the share wrongly rejected."""
    rows = windows(model, data)
    gaps = (rows["confidence"] - rows["right"]).groupby(np.ceil(rows["confidence"] * BINS)).sum()
    return {
        "micro_f1": rows["right"].mean(),
        "calibration_error": gaps.abs().sum() / len(rows),
        f"rejected_at_{REJECT}": (rows["novelty"] > model.threshold(REJECT)).mean(),
    }


def pairs(data: mj.Dataset, vary: str, seeds: int) -> Iterator[tuple[int, dict[str, str], dict[str, str]]]:
    for seed, (source, target) in product(range(seeds), permutations(data.values(vary), 2)):
        yield seed, {vary: source}, {vary: target}


def show(rows: Sequence[dict[str, Any]], by: str, data: mj.Dataset) -> pd.DataFrame:
    """Print and return the means over pairs and seeds, with the first measure's spread over seeds."""
    by_seed = pd.DataFrame(rows).groupby([by, "seed"], sort=False).mean().groupby(by, sort=False)
    table = by_seed.mean()
    table.insert(1, "sd_over_seeds", by_seed.std().iloc[:, 0])
    print(f"{data.name}{' (simulated)' * data.simulated}\n{table.round(3).to_string()}")
    return table


@app.command()
def moving(data: Data, vary: str = "distance", seeds: int = 3) -> None:
    """For each pair: robust, adapt, and robust retargeted from the target's unlabelled recordings alone."""
    dataset, rows = mj.load_dataset(data), []
    for seed, source, target in pairs(dataset, vary, seeds):
        there, robust = dataset.where(**target), mj.fit(dataset, source, seed=seed)
        cases = {
            "robust, at home": (robust, dataset.where(**source)),
            "robust": (robust, there),
            "retargeted": (robust.retarget(unlabelled(there), seed=seed), there),
            "adapt": (mj.fit(dataset, source, target, "adapt", seed=seed), there),
        }
        rows += [{"model": name, "seed": seed} | measures(*case) for name, case in cases.items()]
    score = show(rows, "model", dataset)["micro_f1"]
    share = (score["retargeted"] - score["robust"]) / (score["adapt"] - score["robust"])
    print(f"Retargeting recovers {share:.0%} of the gain of adapt over robust.")


def thinned(data: mj.Dataset, shares: dict[str, float]) -> mj.Dataset:
    """The first part of each recording, by its class's share."""
    entries = []
    for entry in data.entries:
        whole = entry.recording
        if frames := int(len(whole) * shares.get(entry.label or "", 0)):
            offsets = whole.offsets[: frames + 1]
            channels = {name: values[: offsets[-1]] for name, values in whole.channels.items()}
            part = replace(
                whole, frame_numbers=whole.frame_numbers[:frames], offsets=offsets, channels=channels
            )
            entries.append(replace(entry, recording=part))
    return replace(data, entries=tuple(entries))


@app.command()
def harm(data: Data, vary: str = "distance", seeds: int = 3, method: str = "robust") -> None:
    """What retargeting adds to micro-F1 where the new place shows few classes, or mostly one."""
    dataset, rows, rng = mj.load_dataset(data), [], np.random.default_rng(0)
    for seed, source, target in pairs(dataset, vary, seeds):
        there, model = dataset.where(**target), mj.fit(dataset, source, method=method, seed=seed)
        first, second, *others = rng.permutation(dataset.classes).tolist()
        mixes = {
            "two classes": {first: 1.0, second: 1.0},
            "8 to 1": {first: 1.0} | dict.fromkeys([second, *others], 1 / 8),
        }
        for name, shares in mixes.items():
            shifted = thinned(there, shares)
            moved = model.retarget(unlabelled(shifted), seed=seed)
            gains = {
                column: windows(moved, tested)["right"].mean() - windows(model, tested)["right"].mean()
                for column, tested in {"gain": shifted, "gain_on_all_classes": there}.items()
            }
            rows.append({"target": name, "seed": seed} | gains)
    show(rows, "target", dataset)


@app.command()
def labels(data: Data, vary: str = "distance", seeds: int = 2) -> None:
    """Micro-F1 on all classes, where the target has labels for only one or two of them."""
    dataset, rows, rng = mj.load_dataset(data), [], np.random.default_rng(0)
    for seed, source, target in pairs(dataset, vary, seeds):
        here, there, order = (
            dataset.where(**source),
            dataset.where(**target),
            rng.permutation(dataset.classes),
        )
        robust = windows(mj.fit(here, seed=seed), there)["right"].mean()
        for count, rest in product((1, 2), ("absent", "unlabelled")):
            labelled = keep(there, lambda entry, chosen=order[:count]: entry.label in chosen)
            others = unlabelled(keep(there, lambda entry, chosen=order[:count]: entry.label not in chosen))
            entries = here.entries + labelled.entries + (others.entries if rest == "unlabelled" else ())
            model = mj.fit(replace(dataset, entries=entries), source, target, seed=seed)
            score = windows(model, there)["right"].mean()
            case = f"{count} labelled, the rest {rest}"
            rows.append(
                {"target": case, "seed": seed, "micro_f1": score, "robust": robust, "gain": score - robust}
            )
    show(rows, "target", dataset)


def auroc(strangeness: pd.Series, strange: pd.Series) -> float:
    wins = mannwhitneyu(strangeness[strange].astype(float), strangeness[~strange].astype(float)).statistic
    return wins / (strange.sum() * (~strange).sum())


@app.command()
def unknown(
    data: Data, seeds: int = 3, vary: Annotated[str | None, typer.Option(help="Adapt across it.")] = None
) -> None:
    """Leave each class out of training in turn, and see whether its test windows stand out."""
    dataset, rows = mj.load_dataset(data), []
    routes = pairs(dataset, vary, seeds) if vary else [(seed, {}, {}) for seed in range(seeds)]
    for (seed, source, target), absent in product(routes, dataset.classes):
        others = keep(dataset, lambda entry, absent=absent: entry.label != absent)
        model = mj.fit(others, source, target, "adapt" if vary else "robust", seed=seed)
        seen = windows(model, dataset.where(**target))
        strange, rejected = seen["truth"] == absent, seen["novelty"] > model.threshold(REJECT)
        rows.append(
            {
                "left out": absent,
                "seed": seed,
                "auroc": auroc(seen["novelty"], strange),
                "auroc_of_softmax": auroc(-seen["confidence"], strange),
                f"known_rejected_at_{REJECT}": rejected[~strange].mean(),
                "unknown_rejected": rejected[strange].mean(),
            }
        )
    show(rows + [row | {"left out": "mean"} for row in rows], "left out", dataset)


@app.command()
def objects(data: Data, window: int = 10, folds: int = 3, seeds: int = 3, method: str = "robust") -> None:
    """Train on some whole recordings and predict the rest, so that each is predicted once a seed."""
    dataset, rows = mj.load_dataset(data), []
    ordered = sorted(dataset.entries, key=lambda entry: entry.label or "")
    for seed in range(seeds):
        tables = []
        for fold in range(folds):
            marked = (
                replace(e, split="test" if i % folds == fold else "train") for i, e in enumerate(ordered)
            )
            part = replace(dataset, entries=tuple(marked))
            tables.append(windows(mj.fit(part, method=method, window=window, seed=seed), part))
        seen = pd.concat(tables)
        verdicts = seen.groupby("recording")["verdict"].first()
        scores = {"micro_f1": seen["right"].mean(), "verdicts_right": verdicts.sum()}
        rows.append(
            {"method": method, "seed": seed, **scores, "recordings": len(verdicts), "windows": len(seen)}
        )
    show(rows, "method", dataset)


if __name__ == "__main__":
    run(app)
