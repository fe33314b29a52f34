"""The paper's Figures 9 and 10: train in one ambience, test in each, at each height or distance."""

from pathlib import Path
from typing import Any

import mordjax as mj
from mordjax.cli import experiment, show_results
from mordjax.study import plan_study, run_plan


def cross_ambience(dataset: mj.Dataset, out: Path, dry_run: bool, **options: Any) -> None:
    # Every ordered pair of ambiences at one height or distance, with a held-out test part for each seed.
    plan = plan_study(dataset, **options)
    print(f"{dataset.name}: {plan}")

    # The points become features once. Each method then compiles once for all of its pairs and seeds.
    results = run_plan(plan, out, dry_run=dry_run)
    show_results(results, dry_run)

    if not dry_run:
        runs = results.runs.assign(ambience=results.runs["source"] == results.runs["target"])
        means = runs.pivot_table("micro_f1", "method", "ambience", sort=False)
        print(f"\n{means.rename(columns={True: 'same', False: 'other'}).round(2)}")


if __name__ == "__main__":
    experiment(
        __doc__,
        data=["sim:static", "sim:moving"],
        vary=["ambience"],
        within=["height", "distance"],
        same_domain=True,
        body=cross_ambience,
    )
