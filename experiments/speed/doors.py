"""Each command as a whole process, with a cold cache and a warm one, on windows, clips and profiles."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from generated import generate
from harness import forked, python

Commands = dict[str, tuple[object, ...]]


def write_objects(data: Path) -> None:
    """Captures with range profiles: one simulated object, and its empty scene."""
    import mordjax as mj
    from mordjax.capture import encode_frame

    recording = mj.load_dataset("sim:static").entries[0].recording
    for name, own in {"object.dat": recording, "empty.dat": recording.background}.items():
        (data / name).write_bytes(b"".join(map(encode_frame, own.frames())))


def window_commands(data: Path, out: Path, window: int) -> Commands:
    files, shape = sorted(data.glob("far-*.parquet")), ("--window", window)
    grid = ("study", data, "--vary", "place", *shape, "--no-ceiling")
    train = ("train", data, "--source", "place=near", *shape)
    return {
        "inspect": ("inspect", data, "--out", out / "inspection"),
        "convert, one file": ("convert", files[0], out / "points.csv"),
        "inspect --by": ("inspect", data, "--by", "place", "--out", out / "diagnosis"),
        "study --dry-run": (*grid, "--dry-run", "--out", out / "dry"),
        "study of uda, 1 seed": (*grid, "--methods", "uda", "--seeds", 1, "--out", out / "one"),
        "study of cnn, 200 seeds": (*grid, "--methods", "cnn", "--seeds", 200, "--out", out / "many"),
        "report of that": ("report", out / "many"),
        "train, robust": (*train, "--out", out / "model"),
        "train, adapt": (*train, "--target", "place=far", "--out", out / "adapted"),
        "retarget": ("retarget", out / "model", data, "--target", "place=far", "--out", out / "moved"),
        **model_commands(out, files[0]),
        "predict, half the files": ("predict", out / "model", *files, "--out", out / "all.csv"),
    }


def clip_commands(data: Path, out: Path) -> Commands:
    study = ("study", data, "--window", "clip", "--group", "place", "--seeds", 1)
    return {
        "study of robust and trees": (*study, "--methods", "robust,trees", "--out", out / "folds"),
        "train, robust": ("train", data, "--window", "clip", "--out", out / "model"),
        "predict, the manifest": ("predict", out / "model", data, "--out", out / "all.csv"),
        "predict --events": ("predict", out / "model", data / "far-0-0.parquet", "--events"),
        "export": ("export", out / "model", out / "model.onnx"),
    }


def object_commands(data: Path, out: Path) -> Commands:
    return {
        "convert --profile": ("convert", data / "object.dat", out / "profile.csv", "--profile"),
        "train, robust": ("train", "sim:static", "--source", "height=7", "--out", out / "model"),
        **model_commands(out, data / "object.dat", "--background", data / "empty.dat"),
    }


def model_commands(out: Path, file: Path, *options: object) -> Commands:
    model = out / "model"
    return {
        "predict, one file": ("predict", model, file, *options),
        "predict --events": ("predict", model, file, "--events", *options),
        "live --events, replayed": ("live", model, "--replay", file, "--speed", "inf", "--events", *options),
        "export": ("export", model, out / "model.onnx"),
    }


JOBS = {
    "3,000 random frames of 3 points, 2 classes, window 15": (
        partial(generate, frames=3_000, points=3, classes=2),
        partial(window_commands, window=15),
    ),
    "200,000 random frames of 100 points, 20 classes, window 64": (
        partial(generate, frames=200_000, points=100, classes=20),
        partial(window_commands, window=64),
    ),
    "1,000 clips of 20 random frames of 10 points": (
        partial(generate, frames=20_000, points=10, clip=20),
        clip_commands,
    ),
    "Simulated objects, with range profiles and an empty scene": (write_objects, object_commands),
}


def time_commands(
    folder: Path, write_data: Callable[[Path], None], commands: Callable[[Path, Path], Commands]
) -> None:
    data, cold, warm = (folder / name for name in ("data", "cold", "warm"))
    for path in (data, cold, warm):
        path.mkdir()
    forked(lambda _: write_data(data))
    print(f"  {'':28}{'cold, s':>9}{'warm, s':>9}{'peak, MB':>10}")
    for name in commands(data, cold):
        with TemporaryDirectory() as cache:
            first, second = (
                python("-m", "mordjax", *commands(data, out)[name], cache=cache) for out in (cold, warm)
            )
        print(f"  {name:28}{first.seconds:9.1f}{second.seconds:9.1f}{first.megabytes:10,.0f}", flush=True)


if __name__ == "__main__":
    for title, job in JOBS.items():
        print(f"\n{title}")
        with TemporaryDirectory() as folder:
            time_commands(Path(folder), *job)
