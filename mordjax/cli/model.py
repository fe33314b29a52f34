"""The commands that make a saved model: `train`, `retarget` and `export`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from mordjax.cli.options import Channels, Data, ModelFolder, Repeated, Window, assignments
from mordjax.cli.waiting import stoppable, waiting

if TYPE_CHECKING:
    from mordjax.classifier import Model
    from mordjax.classifier.plan import FitPlan

Destination = Annotated[Path, Option(metavar="MODEL", help="The new model's folder. It may replace a model.")]
Target = Annotated[Repeated, Option(metavar="FACTOR=VALUE", help="The place where the model will work.")]
Seed = Annotated[int, Option(help="Sets the weights, the batches and what is held out.")]


def train(
    data: Data,
    out: Destination,
    source: Annotated[
        Repeated, Option(metavar="FACTOR=VALUE", help="Learn from these; by default all but the target.")
    ] = None,
    target: Target = None,
    method: Annotated[
        str | None, Option(help="By default robust, or with a target adapt with the labels that it has.")
    ] = None,
    window: Window = None,
    channels: Channels = None,
    steps: Annotated[int | None, Option(help="Training steps, in place of the method's own.")] = None,
    seed: Seed = 0,
    group: Annotated[
        str | None, Option(metavar="FACTOR", help="Score on whole values of it; by default the people.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the data, and estimate time and memory.")
    ] = False,
) -> None:
    """Train one model on a dataset's labelled recordings, and save it."""
    from mordjax.classifier import check_destination, fit
    from mordjax.classifier.plan import prepare_fit

    places = assignments(source, "--source"), assignments(target, "--target")
    check_destination(out)
    if dry_run:
        with waiting("Reading the recordings"):
            plan = prepare_fit(data, *places, method, window, steps, seed, group, channels).plan
        _show_plan(plan)
        return
    with _training():
        model = fit(
            data, *places, method, window=window, steps=steps, seed=seed, group=group, channels=channels
        )
    _save(model, out)


def _show_plan(plan: "FitPlan") -> None:
    timeline, _, run, _, classes = plan.model
    estimate = plan.estimate()
    estimate.check()
    examples = "clips" if timeline.is_clips else f"windows of {timeline.window} frames"
    echo(f"{run.method.name}: {', '.join(classes)}; {examples}\n{estimate}\nNothing was trained or saved.")


def retarget(model: ModelFolder, data: Data, out: Destination, target: Target = None, seed: Seed = 0) -> None:
    """Move a model to a new place, from unlabelled recordings of that place alone."""
    from mordjax.classifier import check_destination, load_model

    check_destination(out)
    with _training():
        moved = load_model(model).retarget(data, assignments(target, "--target"), seed)
    _save(moved, out)


@contextmanager
def _training() -> Iterator[None]:
    doing = "Reading the recordings, compiling and training"
    with stoppable("Stopped. Nothing was saved."), waiting(doing, is_long=True):
        yield


def _save(model: "Model", out: Path) -> None:
    model.save(out)
    echo(f"{model}\nSaved {out}")


def export(model: ModelFolder, out: Annotated[Path, Argument(metavar="OUT.onnx")]) -> None:
    """Write a model as one ONNX graph, from a window of points to probabilities."""
    from mordjax.classifier import load_model

    with waiting("Writing the graph, and checking it in onnxruntime"):
        loaded = load_model(model)
        loaded.export(out)
    inputs = list(loaded.channels)
    if loaded.profile_features:
        inputs += ["profile", "background"] if loaded.needs_background else ["profile"]
    channels, classes = ", ".join(inputs), ", ".join(loaded.classes)
    example = "a clip" if loaded.is_clips else f"{loaded.window} frames"
    echo(f"Saved {out}: from {example} of {channels} to the probabilities of {classes}")
