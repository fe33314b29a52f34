"""The paper's Table II: train at one radar height, test at the other, in each ambience."""

from pathlib import Path
from typing import Any

import mordjax as mj
from mordjax.cli import experiment, show_results
from mordjax.study import plan_study, run_plan

COMPARISONS = [("uda", "cnn"), ("ssda@10", "uda"), ("ssda@20", "uda"), ("adapt", "robust")]


def cross_height(dataset: mj.Dataset, out: Path, dry_run: bool, **options: Any) -> None:
    # Every ordered pair of heights within one ambience, with a held-out test part for each seed.
    plan = plan_study(dataset, **options)
    print(f"{dataset.name}: {plan}")

    # The points become features once. Each method then compiles once for all of its pairs and seeds.
    results = run_plan(plan, out, dry_run=dry_run)
    show_results(results, dry_run)

    if not dry_run:
        print("\nWhat adaptation adds, paired by seed, with its 95% interval:")
        gains = results.overall_differences()
        for method, baseline in COMPARISONS:
            if (method, baseline) in gains.index:
                mean, low, high = gains.loc[(method, baseline), ["mean", "low", "high"]]
                print(f"  {method} - {baseline}: {mean:+.2f} ({low:+.2f} to {high:+.2f})")


if __name__ == "__main__":
    experiment(__doc__, data=["sim:static"], vary=["height"], within=["ambience"], body=cross_height)
