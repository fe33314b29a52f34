"""What each part of self-training is worth: `adapt`'s general network, with one part taken out at a time."""

from dataclasses import replace

import mordjax as mj
from mordjax.cli import experiment, show_study


def ablation(data: mj.Dataset, **options: object) -> None:
    adapt = mj.get_method("tcn+selftrain")

    def without(part: str, **hyper: float) -> mj.Method:
        return replace(adapt, name=part, hyper=adapt.hyper._replace(**hyper))

    methods = [
        adapt,
        without("no clusters", cluster_weight=0),
        without("no pseudo-labels", loss_weight=0),
        without("no feature noise", augmentation=0),
        replace(adapt, name="no matched scaling", scaling="source"),
        replace(adapt, name="no degraded copies", copies=0),
        replace(adapt, name="paper's features", features="paper"),
    ]
    show_study(data, **options | {"methods": methods})


if __name__ == "__main__":
    experiment(
        __doc__, data=["sim:moving"], vary=["distance", "height"], body=ablation, seeds=2, ceiling=False
    )
