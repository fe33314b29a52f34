"""How fast ROS data and replays are read, in CPU time, and how much memory that takes.

python experiments/speed/readers.py [--frames 4000] [--points 60]
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from mordjax import read_recording

app = typer.Typer(help=__doc__, add_completion=False)


@app.callback(invoke_without_command=True)
def compare(context: typer.Context, frames: int = 4000, points: int = 60) -> None:
    """Write generated frames of up to `points` points in each format, and read each in a new process."""
    if context.invoked_subcommand:
        return
    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    from saved_formats import TEXT_FORMATS, clouds, scans, scene, write_bag

    long, short = scene(numbers=range(frames), points=points), scene()
    with TemporaryDirectory() as folder:
        for name, (suffix, text) in TEXT_FORMATS.items():
            paths = [Path(folder, f"{size} {name}{suffix}") for size in ("short", "long")]
            for path, recording in zip(paths, (short, long), strict=True):
                path.write_text(text(recording), encoding="utf-8")
            subprocess.run([sys.executable, __file__, "one", name, *paths], check=True)
        for messages in (clouds, scans):
            paths = [Path(folder, f"{size} {messages.__name__}.bag") for size in ("short", "long")]
            for path, recording in zip(paths, (short, long), strict=True):
                write_bag(path, {"/radar": messages(recording)})
            subprocess.run(
                [sys.executable, __file__, "one", f"bag of {messages.__name__}", *paths], check=True
            )


@app.command()
def one(name: str, warm_up: Path, path: Path) -> None:
    """The best of three readings of `path`, and the growth of the peak memory in the first. Needs Linux."""
    read_recording(warm_up)
    before = peak_bytes()
    points = int(read_recording(path).offsets[-1])
    growth, size = peak_bytes() - before, path.stat().st_size
    seconds = min(cpu_seconds(path) for _ in range(3))
    print(
        f"{name}: {size / 1e6:.0f} MB at {size / 1e6 / seconds:.0f} MB/s, {points / seconds:,.0f} points/s; "
        f"memory grew by {growth / 1e6:.0f} MB, {growth / points:.0f} bytes a point"
    )


def peak_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def cpu_seconds(path: Path) -> float:
    began = time.process_time()
    read_recording(path)
    return time.process_time() - began


if __name__ == "__main__":
    app()
