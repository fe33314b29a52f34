"""From the options of a study to its plan."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from mordjax.data import Dataset, Window
from mordjax.data.dataset import Selection
from mordjax.errors import MordjaxError
from mordjax.pipeline import prepare_dataset
from mordjax.pipeline.prepare import MethodUnsuited, settle_window
from mordjax.study.plan import Plan, Settings
from mordjax.study.variants import read_sweep
from mordjax.training import DEFAULT_METHODS, Method, setup


def plan_study(
    data: Dataset | str | os.PathLike[str],
    vary: str | None = None,
    *,
    within: Sequence[str] | str = (),
    source: Selection | None = None,
    target: Selection | None = None,
    methods: Sequence[str | Method] | str | Method | None = None,
    seeds: int = 5,
    steps: int | None = None,
    batch_size: int | None = None,
    window: Window | None = None,
    channels: Sequence[str] | str | None = None,
    group: str | None = None,
    folds: bool = False,
    protocol: str = "strict",
    same_domain: bool = False,
    leave_one_out: bool = False,
    sweep: Mapping[str, Any] | None = None,
    ceiling: bool = True,
    slurm: Mapping[str, Any] | None = None,
    skip_unsuited: bool = False,
) -> Plan:
    """The runs of pairs × methods × seeds, each with its split checked. Nothing is trained or compiled.

    The arguments are the options of `mordjax study`. With `skip_unsuited`, a named method that the data is
    too short for is left out with a note, as a default one is.
    """
    setup()
    dataset = prepare_dataset(data, channels).dataset
    if vary is None:
        pairing = {
            "within": within,
            "source": source,
            "target": target,
            "folds": folds,
            "same-domain": same_domain,
        }
        _refuse_without_vary(pairing | {"leave-one-out": leave_one_out, "protocol": protocol != "strict"})
    window, window_notes = settle_window(dataset, window, range(len(dataset)))
    settings = Settings(
        vary=None if vary is None else dataset.factor(vary),
        within=tuple(dict.fromkeys(map(dataset.factor, _several(within)))),
        source=dataset.resolve(source or {}),
        target=dataset.resolve(target or {}),
        seeds=_whole("seeds", seeds),
        steps=steps and _whole("steps", steps),
        batch_size=batch_size and _whole("batch_size", batch_size),
        window=window,
        channels=None if channels is None else dataset.channels,
        group=group and dataset.factor(group),
        folds=bool(folds),
        protocol=protocol,
        same_domain=bool(same_domain),
        leave_one_out=bool(leave_one_out),
        sweep=read_sweep(sweep or {}),
        ceiling=bool(ceiling),
    )
    make_plan = partial(Plan, dataset, settings=settings, slurm=slurm)
    if methods is None:
        # With nothing varied there is no new place to take labels from.
        methods = [name for name in (*DEFAULT_METHODS, "trees") if vary is not None or "@" not in name]
        skip_unsuited = True
    if skip_unsuited and "label_percent" not in settings.sweep:
        plan = _without_unsuited(make_plan, _several(methods))
    else:
        plan = make_plan(_several(methods))
    plan.index["notes"] += window_notes
    return plan


def _refuse_without_vary(options: Mapping[str, object]) -> None:
    if given := [name for name, value in options.items() if value]:
        raise MordjaxError(
            f"--{given[0]} applies to pairs of domains. Name their factor with --vary, or drop it."
        )


def _without_unsuited(make_plan: Callable[..., Plan], methods: Sequence[str]) -> Plan:
    """Data that is too short for a label budget or for the paper's CNN should not lose the other methods."""
    try:
        return make_plan(methods)
    except MethodUnsuited as error:
        if error.method not in methods:
            raise
        plan = _without_unsuited(make_plan, [name for name in methods if name != error.method])
        plan.index["notes"].append(f"Left out {error}")
        return plan


def _several(given: Any) -> list[Any]:
    """A list, from a list, one method, or names with commas between them."""
    if isinstance(given, str):
        return [name.strip() for name in given.split(",") if name.strip()]
    return [given] if isinstance(given, Method) else list(given or ())


def _whole(name: str, value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise MordjaxError(f"{name} takes a whole number, not {value!r}.")
    return int(value)
