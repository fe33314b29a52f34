"""What the range profile and the empty scene are each worth: one study, with and without each."""

from typing import Any

import pandas as pd

import mordjax as mj
from mordjax.cli import experiment

PARTS = {
    "points": (False, False),
    "points and empty scene": (False, True),
    "points and profile": (True, False),
    "all three": (True, True),
}


def keeping(data: mj.Dataset, profile: bool, empty_scene: bool) -> mj.Dataset:
    data = data if empty_scene else data.without_backgrounds()
    return data if profile else data.with_channels(data.channels)


def scene_parts(data: mj.Dataset, **options: Any) -> None:
    scores = {}
    for name, kept in PARTS.items():
        results = mj.run_study(keeping(data, *kept), **options | {"out": options["out"] / name})
        if options["dry_run"]:
            print(results.work())
            return
        scores[name] = (
            results.overall()[["source_f1", "mean"]].set_axis(["own place", "other"], axis=1).stack()
        )
    print(f"\n{results.title}\n{pd.DataFrame(scores).round(3).to_string()}")


if __name__ == "__main__":
    experiment(
        __doc__,
        data=["sim:static", "sim:moving"],
        vary=["ambience"],
        within=["height", "distance"],
        body=scene_parts,
        methods=["robust"],
        seeds=2,
        ceiling=False,
    )
