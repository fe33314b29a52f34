"""Which sources meet which targets."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mordjax.data.dataset import Dataset, natural_order
from mordjax.data.splits import Pair
from mordjax.errors import MordjaxError

MAX_PAIRS = 10_000
Filter = Mapping[str, tuple[str, ...]]


class Cell(NamedTuple):
    """A pair, and its place in the table."""

    pair: Pair
    within: dict[str, str]
    source: str
    target: str
    is_whole_dataset: bool = False

    @property
    def same(self) -> bool:
        return not set(self.pair.source).isdisjoint(self.pair.target) and not self.is_whole_dataset


def list_pairs(
    dataset: Dataset,
    vary: str,
    within: Sequence[str],
    source: Filter,
    target: Filter,
    same_domain: bool,
    leave_one_out: bool,
) -> list[Cell]:
    """Every pair that has recordings on both sides, inside each combination of the `within` factors."""
    if vary in within:
        raise MordjaxError(f"{vary} cannot be both varied and held fixed. Drop --within {vary}.")
    sources, targets = (_domains(dataset, vary, within, side) for side in (source, target))
    named = vary in source and vary in target and not leave_one_out
    cells: list[Cell] = []
    for fixed in sorted(sources.keys() & targets.keys(), key=lambda values: [*map(natural_order, values)]):
        place = dict(zip(within, fixed, strict=True))
        offered = sorted(sources[fixed], key=natural_order)
        ends = sorted(targets[fixed], key=natural_order)
        if len(cells) + len(ends) * (1 if leave_one_out or vary in source else len(offered)) > MAX_PAIRS:
            raise MordjaxError(
                f"{vary} makes over {MAX_PAIRS:,} pairs. Narrow them with --source or --target."
            )
        if leave_one_out:
            routes = [([value for value in offered if value != end], end) for end in ends]
            routes += [([end], end) for end in ends if same_domain and end in offered]
        else:
            pools = [offered] if vary in source else [[value] for value in offered]
            routes = [
                (pool, end) for pool in pools for end in ends if same_domain or named or end not in pool
            ]
        for pool, end in (route for route in routes if route[0]):
            pair = Pair(
                tuple(sorted(row for value in pool for row in sources[fixed][value])),
                tuple(targets[fixed][end]),
                _name(vary, pool, place, source),
                _name(vary, [end], place, target),
            )
            cells.append(Cell(pair, place, "others" if leave_one_out and pool[1:] else "+".join(pool), end))
    if not cells:
        raise MordjaxError(
            f"{dataset.name} has no two values of {vary} to pair"
            + (f" with the same {' and '.join(within)}" if within else "")
            + (" under this --source and --target" if source or target else "")
            + f". Its values: {', '.join(dataset.values(vary)) or 'none'}. "
            + "To test a value on itself, add --same-domain."
        )
    return cells


def whole_dataset(dataset: Dataset) -> Cell:
    """The one cell of a study that varies nothing. Its splits say which rows train and which test."""
    rows = tuple(range(len(dataset)))
    return Cell(
        Pair(rows, rows, "all recordings", "the held-out part"), {}, "train", "test", is_whole_dataset=True
    )


def _domains(
    dataset: Dataset, vary: str, within: Sequence[str], side: Filter
) -> dict[tuple[str, ...], dict[str, list[int]]]:
    """One side's rows, by the values of the `within` factors and then of the varied one."""
    rows: dict[tuple[str, ...], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in dataset.indices(side):
        value, *fixed = (dataset.entries[row].factors.get(name, "") for name in (vary, *within))
        if value and all(fixed):
            rows[tuple(fixed)][value].append(row)
    return rows


def _name(vary: str, values: Sequence[str], place: Mapping[str, str], side: Filter) -> str:
    others = {name: sorted(side[name], key=natural_order) for name in sorted(side) if name != vary}
    parts = {vary: values} | others | {name: [value] for name, value in place.items()}
    return " ".join(f"{name}={'+'.join(chosen)}" for name, chosen in parts.items())
