"""The commands that make and apply a saved model: `train`, `retarget`, `predict` and `export`."""

import csv
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, echo

from mordjax.cli.options import Data, Repeated, Window, assignments
from mordjax.cli.waiting import waiting
from mordjax.errors import DataWarning, MordjaxError
from mordjax.files import replacing, safe_cell

if TYPE_CHECKING:
    from mordjax.classifier import Model

COLUMNS = ("path", "frame", "label", "confidence")

ModelFolder = Annotated[Path, Argument(help="The folder that train wrote.")]
Destination = Annotated[Path, Option(metavar="MODEL", help="The new model's folder. It may replace a model.")]
Target = Annotated[Repeated, Option(metavar="FACTOR=VALUE", help="The place where the model will work.")]
Seed = Annotated[int, Option(help="Sets the weights, the batches and what is held out.")]
Columns = Annotated[str | None, Option(help='A table\'s column names in order, such as "frame x y z".')]
Units = Annotated[str | None, Option(help='A table\'s units, such as "snr=0.1dB x=mm".')]
FramePeriod = Annotated[
    float | None, Option(help="Seconds between frames; by default a capture's own, or 0.1.")
]
Reject = Annotated[
    float | None,
    Option(
        metavar="RATE", help="Answer unknown for strange objects, and for up to this share of known ones."
    ),
]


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
    window: Window = 40,
    steps: Annotated[int | None, Option(help="Training steps, in place of the method's own.")] = None,
    seed: Seed = 0,
    group: Annotated[
        str | None, Option(metavar="FACTOR", help="Score on whole values of it; by default the people.")
    ] = None,
) -> None:
    """Train one model on a dataset's labelled recordings, and save it."""
    from mordjax.classifier import check_destination, fit

    places = assignments(source, "--source"), assignments(target, "--target")
    check_destination(out)
    with _training():
        model = fit(data, *places, method, window=window, steps=steps, seed=seed, group=group)
    _save(model, out)


def retarget(model: ModelFolder, data: Data, out: Destination, target: Target = None, seed: Seed = 0) -> None:
    """Move a model to a new place, from unlabelled recordings of that place alone."""
    from mordjax.classifier import check_destination, load_model

    check_destination(out)
    with _training():
        moved = load_model(model).retarget(data, assignments(target, "--target"), seed)
    _save(moved, out)


@contextmanager
def _training() -> Iterator[None]:
    try:
        with waiting("Reading the recordings, compiling and training"):
            yield
    except KeyboardInterrupt:
        echo("Stopped. Nothing was saved.", err=True)
        os._exit(130)  # A normal exit would wait for the run to end.


def _save(model: "Model", out: Path) -> None:
    model.save(out)
    echo(f"{model}\nSaved {out}")


def predict(
    model: ModelFolder,
    files: Annotated[list[Path], Argument(help="Raw captures or tables.")],
    reject: Reject = None,
    out: Annotated[
        Path | None, Option(metavar="P.csv", help="Where the rows go; by default to standard output.")
    ] = None,
    columns: Columns = None,
    units: Units = None,
    frame_period: FramePeriod = None,
) -> None:
    """Label every window of some recordings, and give a verdict on each recording."""
    from mordjax.classifier import load_model
    from mordjax.data import read_recording

    out = out and out.expanduser()
    if out and out.is_file() and out.stat().st_size:
        with out.open("rb") as old:
            if old.readline(100).strip() != ",".join(COLUMNS).encode():
                raise MordjaxError(
                    f"{out} exists and holds something other than predictions. Choose another --out."
                )
    loaded, answered = load_model(model), []
    loaded.threshold(reject)
    for file in files:
        try:
            recording = read_recording(file, columns=columns, units=units, frame_period=frame_period)
            with warnings.catch_warnings(action="ignore", category=DataWarning):  # They are among its notes.
                answers = loaded.predict(recording, reject)
        except (MordjaxError, OSError) as error:  # One bad file does not cost the others their answers.
            echo(f"error: {error}", err=True)
        else:
            answered.append((file, answers))
            for note in answers.notes:
                echo(f"note: {file}: {note}", err=True)
    if answered:
        with ExitStack() as stack:
            path = out and stack.enter_context(replacing(out))
            text = stack.enter_context(path.open("w", encoding="utf-8", newline="")) if path else sys.stdout
            writer = csv.writer(text, lineterminator="\n")
            writer.writerow(COLUMNS)
            for file, answers in answered:
                name, cells = safe_cell(str(file)), {label: safe_cell(label) for label in set(answers.labels)}
                rows = zip(answers.frames.tolist(), answers.labels, answers.confidence.tolist(), strict=True)
                writer.writerows((name, frame, cells[label], f"{p:.6f}") for frame, label, p in rows)
    for file, answers in answered:
        echo(f"{file}: {answers}", err=not out)
    if len(answered) < len(files):
        raise Exit(1)


def export(model: ModelFolder, out: Annotated[Path, Argument(metavar="OUT.onnx")]) -> None:
    """Write a model as one ONNX graph, from a window of points to probabilities."""
    from mordjax.classifier import load_model

    loaded = load_model(model)
    loaded.export(out)
    channels, classes = ", ".join(loaded.channels), ", ".join(loaded.classes)
    echo(f"Saved {out}: from {loaded.window} frames of {channels} to the probabilities of {classes}")
