"""Estimates of time and memory, and the refusal of what cannot fit."""

import pytest
from typer.testing import CliRunner

from mordjax import MordjaxError, fit, run_study
from mordjax.cli.app import app
from mordjax.pipeline import estimate as estimates
from mordjax.pipeline.workload import Workload
from mordjax.runtime import Program, memory
from mordjax.study import plan_study

GB = 10**9
STUDY = {"methods": "tcn", "window": 30, "ceiling": False, "seeds": 1}


@pytest.fixture
def limit(monkeypatch):
    """A process of 1 GB on a machine of this many, where nothing may be compiled."""
    monkeypatch.setattr(estimates, "memory_in_use", lambda: GB)
    monkeypatch.setattr(Program, "compile", lambda *_: pytest.fail("it started"))
    return lambda size: monkeypatch.setattr(estimates, "memory_limit", lambda: size * GB)


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "1000", "memory.max": "2000"}),
        ("3:cpu:/\n2:memory:/docker/1f", {"memory/memory.limit_in_bytes": "1000"}),
    ],
)
def test_the_limit_of_a_container_or_a_job_counts(groups, files, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    assert memory.memory_limit() > memory.memory_in_use() > 1000
    for name, text in {"own": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory.memory_limit() == 1000


def test_time_grows_with_the_seeds_and_the_steps_and_memory_with_the_batch(objects, limit):
    def estimate(**options):
        plan = plan_study(objects, "place", **STUDY | {"steps": 25_000} | options)
        return estimates.estimate(Workload([plan.executor.prepare(job) for job in plan.jobs.values()]))

    usual = estimate()
    for more in (estimate(seeds=3), estimate(steps=75_000)):
        assert more.core_seconds == pytest.approx(3 * usual.core_seconds, rel=0.1)
        assert more.peak_bytes == pytest.approx(usual.peak_bytes, rel=0.1)
    assert estimate(batch_size=1_024).peak_bytes > usual.peak_bytes + 0.3 * GB


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_study_that_cannot_fit_is_refused_before_it_starts(dry_run, objects, limit, tmp_path, monkeypatch):
    limit(2)
    monkeypatch.setattr("mordjax.study.runner.trace", lambda *_: None)
    with pytest.raises(MordjaxError, match=r"limit here is 2.0 GB. Lower --batch-size"):
        run_study(
            objects,
            "place",
            **STUDY | {"window": 40},
            batch_size=4_096,
            steps=6_000,
            out=tmp_path / "out",
            dry_run=dry_run,
        )
    assert not (tmp_path / "out").exists()


def test_a_model_that_cannot_fit_is_refused_before_it_starts(objects, limit):
    limit(1.1)
    with pytest.raises(MordjaxError, match="Use fewer recordings"):
        fit(objects, window=12)


def test_a_dry_run_gives_the_estimate_and_writes_nothing(objects, limit, tmp_path, monkeypatch):
    limit(8)
    monkeypatch.setattr("mordjax.pipeline.prepare.load_dataset", lambda _: objects)
    trained = CliRunner().invoke(app, ["train", "objects", "--out", str(tmp_path / "model"), "--dry-run"])
    planned = run_study(
        objects, "place", **STUDY | {"methods": "trees"}, out=tmp_path / "study", dry_run=True
    )
    for text in (trained.output, planned.work()):
        assert "Estimate: about" in text and "of the 8.0 GB" in text
    assert not list(tmp_path.iterdir())
