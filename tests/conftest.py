import gc
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from mordjax.data import write_manifest, write_table

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Start from a cold compilation cache, and leave the user's own alone."""
    cache, environment = tempfile.TemporaryDirectory(ignore_cleanup_errors=True), pytest.MonkeyPatch()
    environment.setenv("XDG_CACHE_HOME", cache.name)
    config.add_cleanup(cache.cleanup)
    config.add_cleanup(environment.undo)
    gc.set_threshold(100_000)  # As the commands do: tracing makes many objects that last.


def pytest_collection_finish():
    """The first JAX operation fixes the number of devices, so no test module may make an array on import."""
    if "jax" in sys.modules:
        from mordjax.training import setup

        setup()


@pytest.fixture
def tuned():
    """For a test of what only the tuned kernels and options do."""
    from mordjax.runtime.tuning import tuning_applies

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
