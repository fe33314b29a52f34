"""The paper's Table II: train at one radar height, test at the other, in each ambience."""

from pathlib import Path
from typing import Any

import mordjax as mj
from mordjax.cli import experiment, show_results
from mordjax.report import Published, label_table, protocol_table
from mordjax.study import plan_study, run_plans
from mordjax.training import PAPER_METHODS

TABLE_II = Published(
    "Table II (across height)", {"mlp": 0.22, "cnn": 0.26, "uda": 0.34, "ssda@10": 0.58, "ssda@20": 0.71}
)
OURS_AND_TREES = ("robust", "adapt", "trees", "adapt@20", "trees@20")


def cross_height(dataset: mj.Dataset, out: Path, dry_run: bool, **options: Any) -> None:
    # Every ordered pair of heights within one ambience, with a held-out test part for each seed.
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
        tables = protocol_table(strict, paper, TABLE_II), label_table(strict, OURS_AND_TREES)
        print(*tables, f"Report: {out / 'report.html'}", sep="\n\n")


if __name__ == "__main__":
    experiment(
        __doc__,
        data=["sim:static"],
        vary=["height"],
        within=["ambience"],
        headline=cross_height,
        seeds=1,
        ceiling=False,
    )
