import gc
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from mordjax.data import write_manifest, write_table
from mordjax.features import tiling
from mordjax.runtime.tuning import CPU_OPTIONS, FAST_COMPILE_OPTIONS, tuning_applies
from mordjax.training import presets, setup

SHARING_FOLDERS = {"classifier", "study"}
"""The tests in each of these share models or compiled programs. Any other file is a group of its own."""
QUICK_FOLDERS = {"data", "report"}

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Start from a cold compilation cache, leave the user's own alone, and compile as for short jobs."""
    gc.set_threshold(100_000)  # As the commands do: tracing makes many objects that last.
    config.addinivalue_line("markers", "posix: needs signals, limits or a shell, and is skipped on Windows")
    if hasattr(config, "workerinput"):  # The workers inherit this environment, and so share the cache.
        return
    cache, environment = tempfile.TemporaryDirectory(ignore_cleanup_errors=True), pytest.MonkeyPatch()
    environment.setenv("XDG_CACHE_HOME", cache.name)
    environment.setenv("OPENBLAS_NUM_THREADS", "1")  # Its idle threads would spin on the other worker's core.
    flags = (f"--{name}={value}".lower() for name, value in FAST_COMPILE_OPTIONS.items())
    environment.setenv("XLA_FLAGS", " ".join([*flags, os.environ.get("XLA_FLAGS", "")]).strip())
    config.add_cleanup(cache.cleanup)
    config.add_cleanup(environment.undo)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give each worker whole groups, and the quick ones last, so that both end together."""
    for item in items:
        folder = item.path.parent.name
        item.add_marker(pytest.mark.xdist_group(folder if folder in SHARING_FOLDERS else item.path.stem))
    items.sort(key=lambda item: item.path.parent.name in QUICK_FOLDERS)


def pytest_runtest_setup(item):
    if item.get_closest_marker("posix") and os.name != "posix":
        pytest.skip("needs POSIX signals, limits or a shell")


def pytest_collection_finish():
    """The first JAX operation fixes the number of devices, so no test module may make an array on import."""
    setup()


@pytest.fixture(scope="session", autouse=True)
def memory_is_kept():
    """Handing it back after each of a thousand small programs, and asking for it again, takes too long."""
    with pytest.MonkeyPatch.context() as patch:
        for module in ("runtime.programs", "training.batching", "pipeline.trees"):
            patch.setattr(f"mordjax.{module}.release_memory", lambda: None)
        yield


@pytest.fixture
def usual_compiler(monkeypatch):
    """For a test of rounding or of tuning: XLA's optimisations as users get them, which compile slowly."""
    monkeypatch.setitem(CPU_OPTIONS, "xla_backend_optimization_level", 3)


@pytest.fixture
def light_defaults(monkeypatch):
    """For commands that must name `robust` or `adapt`, where what those are is not the point."""
    monkeypatch.setitem(presets.PRESETS, "robust", "tcn")
    monkeypatch.setitem(presets.PRESETS, "adapt", "tcn+selftrain")


@pytest.fixture(scope="session")
def pad_to():
    """Pad every run's frames to a multiple of `size`, so that a method compiles once for many datasets."""

    def pad(patch, size):
        for module in ("packing", "eval_data"):
            patch.setattr(f"mordjax.training.{module}.round_up", lambda count: count + -count % size)

    return pad


@pytest.fixture(scope="session")
def small_blocks():
    """Featurize and score in small blocks. A whole block is computed however short the recordings are."""

    def shrink(patch):
        patch.setattr("mordjax.training.scoring.BLOCK_WINDOWS", 128)
        patch.setattr(tiling, "BLOCK_POINTS", tiling.BLOCK_POINTS // 4)
        patch.setattr(tiling, "BLOCK_TILES", tiling.BLOCK_TILES // 4)
        for module in ("tiling", "blocks"):
            patch.setattr(f"mordjax.features.{module}.BLOCK_FRAMES", 1_024)

    return shrink


@pytest.fixture
def symlinks(tmp_path_factory):
    """For a test that makes symbolic links, which Windows allows only in developer mode."""
    folder = tmp_path_factory.mktemp("links")
    try:
        (folder / "link").symlink_to(folder)
    except OSError:
        pytest.skip("symbolic links are not allowed here")


@pytest.fixture
def tuned():
    """For a test of what only the tuned kernels and options do."""
    if not tuning_applies():
        pytest.skip("tuning is off, or this is no CPU")


@pytest.fixture(scope="session")
def write_dataset():
    def write(data, folder):
        for entry in data.entries:
            write_table(entry.recording, folder / entry.recording.name)
        rows = (
            {"path": e.recording.name, "label": e.label or "", "split": e.split or "", **e.factors}
            for e in data.entries
        )
        write_manifest(folder / "recordings.csv", rows)

    return write


@pytest.fixture(scope="session")
def real_data():
    """The folder of public recordings beside the checkout; they are not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real recordings are not beside this checkout")
    return folder
