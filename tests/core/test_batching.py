"""Batching changes the speed of runs, and nothing else."""

import os
import subprocess
import sys
from dataclasses import replace

import chex
import jax
import numpy as np
import pytest

from mordjax import Dataset, get_method, run_study
from mordjax.features import gather_windows
from mordjax.training import PAPER_METHODS, Batch, Hyper, pack, train
from mordjax.training.batching import CPU_WIDTH, chunk_shape, run_key


@pytest.fixture(scope="module")
def grid(objects, make_trainer):
    """Five runs, which fill no chunk evenly, and each of them trained alone."""
    trainer = make_trainer(objects, "ssda@10")
    runs = [trainer.run(seed, *pair) for seed in (0, 1) for pair in (("near", "far"), ("far", "near"))]
    runs.append(runs[0]._replace(method=replace(trainer.method, hyper=Hyper(learning_rate=3e-3))))
    alone = jax.jit(lambda *arguments: train(trainer.method, trainer.task, *arguments))
    trained = [
        alone(
            jax.random.wrap_key_data(run_key(run.seed, run.source)),
            pack(run.method, trainer.frames, trainer.labels, run.split(), trainer.task.window),
            run.method.hyper,
        )
        for run in runs
    ]
    assert len({float(one.losses[-1]) for one in trained}) == len(runs)
    return trainer, runs, trained


@pytest.mark.parametrize(("devices", "width"), [(1, 2), (2, 2)])
def test_a_run_in_a_batch_agrees_with_the_same_run_alone(grid, devices, width, monkeypatch):
    if jax.local_device_count() < devices:
        pytest.skip(f"sharding needs {devices} cores")
    monkeypatch.setattr(jax, "local_device_count", lambda: devices)
    trainer, runs, alone = grid
    score = jax.jit(trainer.method.recogniser(trainer.task.classes).apply)
    for outcome, trained in zip(trainer.train(runs, width), alone, strict=True):
        chex.assert_trees_all_close(outcome.trained, trained, rtol=1e-4, atol=1e-4)
        for part, scaler in (("test", trained.scaler), ("validation", trained.source_scaler)):
            windows = gather_windows(trainer.frames, getattr(outcome.split, part), trainer.task.window)
            _, logits = score(trained.variables, scaler(windows))
            np.testing.assert_allclose(getattr(outcome, part).logits, logits, atol=1e-3)


@pytest.mark.parametrize("name", PAPER_METHODS)
def test_the_papers_methods_are_vmapped_on_a_cpu_at_one_width(name, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    widths = {chunk_shape(get_method(name), runs, size)[1] for runs in (1, 3, 500) for size in (1, 1 << 40)}
    assert widths == {CPU_WIDTH} and CPU_WIDTH > 1


@pytest.mark.usefixtures("usual_compiler")
@pytest.mark.parametrize("method", ["mlp", "ssda@10"])
def test_a_runs_weights_are_the_same_bits_beside_any_neighbour_in_any_place(method, objects, make_trainer):
    trainer = make_trainer(objects, method)
    own, others = trainer.run(0), [trainer.run(1), trainer.run(2, "far", "near")]
    others.append(own._replace(method=replace(own.method, hyper=Hyper(learning_rate=1e30))))
    (alone,) = trainer.train([own])
    for place in range(4):
        outcomes = trainer.train([*others[:place], own, *others[place:]])
        chex.assert_trees_all_equal(outcomes.pop(place).trained, alone.trained)
        assert all(other.trained.losses[-1] != alone.trained.losses[-1] for other in outcomes)


@pytest.mark.parametrize(("method", "steps"), [("ssda@10", 20), ("tcn", 5)])
def test_an_accelerators_forms_give_a_cpus_results(method, steps, objects, make_trainer, monkeypatch):
    """They run on the CPU here: wide chunks, plain Flax layers, and no layout hints."""
    trainer = make_trainer(objects, method)
    trainer.method = replace(trainer.method, steps=steps)  # Training magnifies differences in rounding.
    runs = [trainer.run(seed) for seed in range(5)]
    expected = trainer.train(runs)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    batch = Batch(trainer.task, trainer.frames, trainer.labels, runs)
    assert batch.chunk >= len(runs)
    for outcome, alone in zip(batch, expected, strict=True):
        np.testing.assert_allclose(outcome.trained.losses, alone.trained.losses, rtol=1e-2)
        np.testing.assert_allclose(outcome.test.logits, alone.test.logits, atol=0.05)


def test_five_devices_give_the_features_and_scores_of_one():
    script = """
import zlib
import mordjax as mj
from mordjax.features import Featurizer, featurize
data = mj.load_dataset("sim:static").where(ambience="sunny")
results = mj.run_study(data, "height", methods="mlp", seeds=5, steps=30, ceiling=False, quiet=True)
frames = featurize(Featurizer.for_channels("paper", data.channels), [e.recording for e in data.entries])
print(*results.runs["micro_f1"], zlib.crc32(frames))
"""
    one, five = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"JAX_NUM_CPU_DEVICES": count}
        )
        for count in "15"
    )
    assert one == five and len(set(one.split())) > 4


@pytest.mark.parametrize(("method", "trainings"), [("mlp", 1), ("mlp+dann", 2), ("mlp@10", 2)])
def test_a_source_is_trained_once_for_targets_that_it_does_not_see(method, trainings, objects, make_trainer):
    trainer = make_trainer(objects, method)
    runs = [trainer.run(0, "near", target) for target in ("far", "near")]
    batch = Batch(trainer.task, trainer.frames, trainer.labels, runs)
    assert len(batch.layout.groups) == trainings
    for run, outcome in zip(runs, batch, strict=True):
        (alone,) = trainer.train([run])
        chex.assert_trees_all_equal(outcome.trained, alone.trained)
        chex.assert_trees_all_close(outcome[2:4], alone[2:4], atol=1e-5)


def test_a_grid_compiles_once_for_each_method(objects, make_object):
    longer = replace(objects.entries[1], recording=make_object(16, 0, frames=900))
    data, compiled = Dataset((*objects.entries, longer)), []

    def listen(event, seconds, fun_name="", **_):
        if event.endswith("backend_compile_duration"):
            compiled.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        methods = ["mlp", "mlp+dann@10", "mlp+dann@20"]
        run_study(data, "place", methods=methods, seeds=3, steps=7, window=3, ceiling=False, quiet=True)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    # Budgets of one method share a program, and all share the scoring. The featurizer may be ready.
    own = sorted(name for name in compiled if "featurize" not in name)
    assert own == ["jit(score_held)", "jit(train_run)", "jit(train_run)"]
