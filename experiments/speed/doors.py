"""Each command as a whole process, with a cold cache and a warm one, on a small dataset and a large one."""

from pathlib import Path
from tempfile import TemporaryDirectory

from generated import generate
from harness import forked, python

SIZES = {
    "small": ({"frames": 3_000, "points": 3, "classes": 2}, 15),
    "large": ({"frames": 200_000, "points": 100, "classes": 20}, 64),
}
"""Arguments of `generate`, and the window."""


def commands(data: Path, out: Path, window: int) -> dict[str, tuple[object, ...]]:
    files, shape = sorted(data.glob("far-*.parquet")), ("--window", window)
    grid = ("study", data, "--vary", "place", *shape, "--no-ceiling")
    train = ("train", data, "--source", "place=near", *shape)
    return {
        "inspect": ("inspect", data),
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


def main() -> None:
    for size, (shape, window) in SIZES.items():
        print(
            f"\nRandom points, {size}: {shape}, window {window}\n  {'':28}{'cold, s':>9}{'warm, s':>9}{'peak, MB':>10}"
        )
        with TemporaryDirectory() as folder:
            data, cold, warm = (Path(folder, name) for name in ("data", "cold", "warm"))
            for path in (data, cold, warm):
                path.mkdir()
            forked(lambda _, data=data, shape=shape: generate(data, **shape))
            for name, first in commands(data, cold, window).items():
                with TemporaryDirectory() as cache:
                    runs = [
                        python("-m", "mordjax", *c, cache=cache)
                        for c in (first, commands(data, warm, window)[name])
                    ]
                print(
                    f"  {name:28}{runs[0].seconds:9.1f}{runs[1].seconds:9.1f}{runs[0].megabytes:10,.0f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
