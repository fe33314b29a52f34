"""The columns of a study: each method under each setting of a sweep."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from mordjax.data import Window
from mordjax.errors import MordjaxError
from mordjax.training import Hyper, Method, get_method

MAX_VARIANTS = 200
WHOLE = ("window", "steps", "batch_size")
SWEEPS = ("label_percent", *WHOLE, *Hyper._fields)
Sweep = Mapping[str, Sequence[float]]


class Variant(NamedTuple):
    method: Method
    window: Window
    setting: dict[str, float]

    @property
    def column(self) -> str:
        shown = [f"{name}={value:g}" for name, value in self.setting.items() if name != "label_percent"]
        return " ".join([self.method.name, *shown])


def read_sweep(sweep: Mapping[str, Any]) -> dict[str, list[float]]:
    """Check a sweep's names and values; values may come as text."""
    checked: dict[str, list[float]] = {}
    for given, values in sweep.items():
        if (name := given.strip().lower().replace("-", "_")) not in SWEEPS:
            raise MordjaxError(f"Cannot sweep {given!r}. Choose from {', '.join(SWEEPS)}.")
        listed = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
        checked[name] = list(dict.fromkeys([*checked.get(name, ()), *(_number(name, v) for v in listed)]))
        if not checked[name]:
            raise MordjaxError(f"The sweep of {name} has no values.")
    return checked


def _number(name: str, given: Any) -> float:
    try:
        value = float(given)
    except (TypeError, ValueError):
        value = math.nan
    if not 0 <= value < math.inf or (name in WHOLE and not value.is_integer()):
        raise MordjaxError(f"{name} takes {'whole ' * (name in WHOLE)}numbers from 0 up, not {given!r}.")
    return int(value) if name in WHOLE else value


def list_variants(
    methods: Sequence[str | Method], fixed: Mapping[str, Window], sweep: Sweep
) -> list[Variant]:
    """`fixed` holds the window, and the steps and batch size where they replace each method's own."""
    if not methods:
        raise MordjaxError("No method was named. Give some, as in --methods cnn,adapt.")
    if len(methods) * math.prod(map(len, sweep.values())) > MAX_VARIANTS:
        raise MordjaxError(f"These methods and sweeps make over {MAX_VARIANTS} columns. Split the study.")
    variants: dict[str, Variant] = {}
    for given, values in product(methods, product(*sweep.values())):
        setting = dict(zip(sweep, values, strict=True))
        changes: dict[str, Any] = {**fixed, **setting}
        method, window = _with_budget(given, changes.pop("label_percent", None)), changes.pop("window")
        hyper = method.hyper._replace(
            **{name: changes.pop(name) for name in Hyper._fields if name in changes}
        )
        variant = Variant(replace(method, hyper=hyper, **changes), window, setting)
        if variants.setdefault(variant.column, variant).method != variant.method:
            raise MordjaxError(f"Two different methods are both named {variant.column!r}. Rename one.")
    return list(variants.values())


def _with_budget(given: str | Method, percent: float | None) -> Method:
    if percent is None:
        return get_method(given)
    name = given.name if isinstance(given, Method) else given
    name = name.partition("@")[0] + (f"@{percent:g}" if percent else "")
    return replace(given, name=name, label_percent=percent) if isinstance(given, Method) else get_method(name)


def fully_labelled(variant: Variant) -> Variant:
    """The same network, taught by all of the target's training labels and nothing else."""
    method = replace(
        variant.method,
        name="fully labelled",
        loss=None,
        self_training=None,
        scaling="source",
        use_source=False,
        label_percent=100,
    )
    return variant._replace(method=method, setting={})
