"""The time and peak memory of `train` or `study` on generated data, beside their estimates."""

import re
import resource
from pathlib import Path
from tempfile import TemporaryDirectory

import typer
from generated import generate
from harness import forked, python

SHAPES = {"usual": {}, "long": {"takes": 1}, "clips": {"clip": 25}}
COMMANDS = {
    "train": ["train"],
    "adapt": ["train", "--target", "place=far"],
    "study": ["study", "--vary", "place", "--seeds", "1"],
}


def core_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: str, shape: str, frames: int, points: int) -> None:
    with TemporaryDirectory() as folder:
        forked(lambda _: generate(Path(folder), frames, points, **SHAPES[shape]))
        arguments = "-m", "mordjax", *COMMANDS[command], folder, "--out", Path(folder, "out")
        (estimate,) = re.findall(r"Estimate:.*", python(*arguments, "--dry-run").output)
        before, process = core_seconds(), python(*arguments)
    measured = (
        f"{process.seconds:.0f} s, {core_seconds() - before:.0f} s of CPU, {process.megabytes:,.0f} MiB"
    )
    print(f"{command}, {shape}, {frames:,} frames: {measured}. {estimate}", flush=True)


def main(command: str = "train", shape: str = "usual", frames: int = 1_000_000, points: int = 20) -> None:
    """A tenth of the frames, and then all, with a cold cache.

    COMMAND is train, adapt or study. SHAPE is usual (40 recordings), long (10) or clips (of 25 frames).
    """
    for size in (frames // 10, frames):
        measure(command, shape, size, points)


if __name__ == "__main__":
    typer.run(main)
