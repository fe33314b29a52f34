"""Ten tasks on real recordings of all kinds, with one set of defaults: mean accuracy of each method.

python experiments/suite.py DATA

DATA is the folder that docs/results.md describes. Each task is a study, stored in a folder of its own.
"""

from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

import mordjax as mj
from mordjax.cli import run

TASKS: dict[str, tuple[str, dict[str, Any]]] = {
    "distance": ("mtranssee/distance.csv", {"vary": "distance"}),
    "surroundings": ("mtranssee/surroundings.csv", {"vary": "ambience", "source": {"ambience": "clear"}}),
    "mars": ("mars", {"vary": "subject"}),
    "gestures2d": ("gestures2d", {"window": "clip"}),
    "assembly": ("assembly", {"window": 8}),
    "exercise": ("exercise", {"group": "subject"}),
    "materials": ("materials", {"group": "fold", "window": 16}),
    "new site": ("sites", {"group": "site", "window": "clip"}),
    "new distance": ("sites", {"group": "distance", "window": "clip"}),
    "liquids": ("liquids", {"window": 1}),
}


def main(
    data: Path,
    methods: str = "trees,robust,adapt",
    seeds: int = 3,
    tasks: Annotated[str, typer.Option(metavar="A,B", help="By default all.")] = ",".join(TASKS),
    out: Path = Path("results/suite"),
) -> None:
    if unknown := set(tasks.split(",")) - set(TASKS):
        raise mj.MordjaxError(f"There is no task {min(unknown)!r}. Choose from {', '.join(TASKS)}.")
    scores = {}
    for task in tasks.split(","):
        folder, options = TASKS[task]
        results = mj.run_study(
            data / folder, methods=methods, seeds=seeds, ceiling=False, out=out / task, quiet=True, **options
        )
        scores[task] = results.overall()["mean"]
        typer.echo(f"{task}: {scores[task].round(3).to_dict()}", err=True)
    print(pd.DataFrame(scores).T.round(3).to_string())


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(help=__doc__)(main)
    run(app)
