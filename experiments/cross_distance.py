"""The paper's Table III: train at one distance, test at each other, in each ambience."""

from pathlib import Path
from typing import Any

import mordjax as mj
from mordjax.cli import experiment, show_results
from mordjax.study import plan_study, run_plan


def cross_distance(dataset: mj.Dataset, out: Path, dry_run: bool, **options: Any) -> None:
    # Every ordered pair of distances within one ambience, with a held-out test part for each seed.
    plan = plan_study(dataset, **options)
    print(f"{dataset.name}: {plan}")

    # The points become features once. Each method then compiles once for all of its pairs and seeds.
    results = run_plan(plan, out, dry_run=dry_run)
    show_results(results, dry_run)

    if not dry_run:
        means = results.overall()
        print("\nWhat the move costs each method:")
        print((means["source_f1"] - means["mean"]).round(2).to_string())


if __name__ == "__main__":
    experiment(__doc__, data=["sim:moving"], vary=["distance"], within=["ambience"], body=cross_distance)
