"""Each command as a whole process, with a cold cache and a warm one, on a small dataset and a large one."""

from pathlib import Path
from tempfile import TemporaryDirectory

from generated import generate
from harness import forked, python

SIZES = (
    ({"frames": 3_000, "points": 3, "classes": 2}, 15),
    ({"frames": 200_000, "points": 100, "classes": 20}, 64),
)
"""Arguments of `generate`, and the window."""


def commands(data: Path, out: Path, window: int) -> dict[str, tuple[object, ...]]:
    files, shape = sorted(data.glob("far-*.parquet")), ("--window", window)
    grid = ("study", data, "--vary", "place", *shape, "--no-ceiling")
    train = ("train", data, "--source", "place=near", *shape)
    return {
        "inspect": ("inspect", data, "--out", out / "inspection"),
        "convert, one file": ("convert", files[0], out / "points.csv"),
        "study --dry-run": (*grid, "--dry-run", "--out", out / "dry"),
        "study of uda, 1 seed": (*grid, "--methods", "uda", "--seeds", 1, "--out", out / "one"),
        "study of cnn, 200 seeds": (*grid, "--methods", "cnn", "--seeds", 200, "--out", out / "many"),
        "report of that": ("report", out / "many"),
        "train, robust": (*train, "--out", out / "model"),
        "train, adapt": (*train, "--target", "place=far", "--out", out / "adapted"),
        "retarget": ("retarget", out / "model", data, "--target", "place=far", "--out", out / "moved"),
        "predict, one file": ("predict", out / "model", files[0], "--out", out / "one.csv"),
        "predict, half the files": ("predict", out / "model", *files, "--out", out / "all.csv"),
        "export": ("export", out / "model", out / "model.onnx"),
    }


def time_commands(folder: Path, shape: dict[str, int], window: int) -> None:
    data, cold, warm = (folder / name for name in ("data", "cold", "warm"))
    for path in (data, cold, warm):
        path.mkdir()
    forked(lambda _: generate(data, **shape))
    print(f"  {'':28}{'cold, s':>9}{'warm, s':>9}{'peak, MB':>10}")
    for name in commands(data, cold, window):
        with TemporaryDirectory() as cache:
            first, second = (
                python("-m", "mordjax", *commands(data, out, window)[name], cache=cache)
                for out in (cold, warm)
            )
        print(f"  {name:28}{first.seconds:9.1f}{second.seconds:9.1f}{first.megabytes:10,.0f}", flush=True)


if __name__ == "__main__":
    for shape, window in SIZES:
        print(f"\nRandom points: {shape}, window {window}")
        with TemporaryDirectory() as folder:
            time_commands(Path(folder), shape, window)
