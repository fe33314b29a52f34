"""The paper's Table III: train at one distance, test at each other, in each ambience."""

from pathlib import Path
from typing import Any

import mordjax as mj
from mordjax.cli import experiment, show_results
from mordjax.report import Published, label_table, protocol_table
from mordjax.study import plan_study, run_plans
from mordjax.training import PAPER_METHODS

TABLE_III = Published(
    "Table III (across distance)", {"mlp": 0.47, "cnn": 0.49, "uda": 0.51, "ssda@10": 0.57, "ssda@20": 0.64}
)
OURS_AND_TREES = ("robust", "adapt", "trees", "adapt@20", "trees@20")


def cross_distance(dataset: mj.Dataset, out: Path, dry_run: bool, **options: Any) -> None:
    # Every ordered pair of distances within one ambience, with a held-out test part for each seed.
    plans = [
        plan_study(dataset, methods=PAPER_METHODS + OURS_AND_TREES, protocol="strict", **options),
        plan_study(dataset, methods=PAPER_METHODS, protocol="paper", **options),
    ]
    print(f"{dataset.name}: {plans[0]}, and the paper's under both protocols")

    # The points become features once. Each method then compiles once for all pairs, seeds and protocols.
    strict, paper = run_plans(plans, out, dry_run=dry_run)

    if dry_run:
        show_results(paper, dry_run)
        show_results(strict, dry_run)  # It ends with the estimate for both.
    else:
        tables = protocol_table(strict, paper, TABLE_III), label_table(strict, OURS_AND_TREES)
        print(*tables, f"Report: {out / 'report.html'}", sep="\n\n")


if __name__ == "__main__":
    experiment(
        __doc__,
        data=["sim:moving"],
        vary=["distance"],
        within=["ambience"],
        headline=cross_distance,
        seeds=1,
        ceiling=False,
    )
