"""Cold studies of `robust` and `adapt` on the distance benchmark, against another copy of this repository."""

from pathlib import Path

import typer
from harness import HERE, compare, study


def main(data: Path, other: Path) -> None:
    # Python would otherwise import the package from the folder that it was started in.
    trees = [{"PYTHONPATH": str(tree.resolve()), "PYTHONSAFEPATH": "1"} for tree in (HERE.parents[1], other)]
    for method in ("robust", "adapt"):
        grid = data / "mtranssee/distance.csv", "--vary", "distance", "--methods", method
        (ours, runs), (theirs, their_runs) = (study(*grid, **tree) for tree in trees)
        title = f"{len(runs)} runs of {method}, which score {runs['micro_f1'].mean():.3f}"
        compare(title, ours.seconds, {f"{other.name}: {their_runs['micro_f1'].mean():.3f}": theirs.seconds})


if __name__ == "__main__":
    typer.run(main)
