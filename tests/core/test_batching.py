"""Batching changes the speed of runs, and nothing else."""

import os
import subprocess
import sys
from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from mordjax.training.descent import Descent, Draws
from mordjax.training.rounds import POOL_WINDOWS

from mordjax import Dataset, run_study
from mordjax.features import gather_windows
from mordjax.training import Batch, Hyper, batching, pack, train
from mordjax.training.batching import run_key


@pytest.fixture(scope="module")
def grid(objects, make_bench):
    """Five runs, which fill no chunk evenly, and each of them trained alone."""
    bench = make_bench(objects, "ssda@10")
    runs = [bench.run(seed, *pair) for seed in (0, 1) for pair in (("near", "far"), ("far", "near"))]
    runs.append(runs[0]._replace(method=replace(bench.method, hyper=Hyper(learning_rate=3e-3))))
    alone = jax.jit(lambda *arguments: train(bench.method, bench.task, *arguments))
    trained = [
        alone(
            jax.random.wrap_key_data(run_key(run.seed, run.source)),
            pack(run.method, bench.frames, bench.labels, run.split(), bench.task.window),
            run.method.hyper,
        )
        for run in runs
    ]
    assert len({float(one.losses[-1]) for one in trained}) == len(runs)
    return bench, runs, trained


@pytest.mark.parametrize(("devices", "width"), [(1, 3), (2, 1), (2, 2)])
def test_a_run_in_a_batch_agrees_with_the_same_run_alone(grid, devices, width, monkeypatch):
    if jax.local_device_count() < devices:
        pytest.skip(f"sharding needs {devices} cores")
    monkeypatch.setattr(jax, "local_device_count", lambda: devices)
    bench, runs, alone = grid
    score = jax.jit(bench.method.recogniser(bench.task.classes).apply)
    for outcome, trained in zip(bench.train(runs, width), alone, strict=True):
        chex.assert_trees_all_close(outcome.trained, trained, rtol=1e-4, atol=1e-4)
    windows = gather_windows(bench.frames, outcome.split.test, bench.task.window)
    _, logits = score({"params": trained.params}, trained.scaler(windows))
    np.testing.assert_allclose(outcome.test.logits, logits, atol=1e-3)


@pytest.mark.parametrize("method", ["uda", "robust"])
def test_an_accelerators_forms_give_a_cpus_results(method, objects, make_bench, monkeypatch):
    """They run on the CPU here: wide chunks, the direct convolution, and no layout hints."""
    bench = make_bench(objects, method)
    bench.method = replace(bench.method, steps=5)  # Training magnifies differences in rounding.
    runs = [bench.run(seed) for seed in range(5)]
    expected = bench.train(runs)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(batching, "_program", batching._program.__wrapped__)
    batch = Batch(bench.task, bench.frames, bench.labels, runs)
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
results = mj.run_study(data, "height", methods="mlp+dann", seeds=4, steps=30, ceiling=False, quiet=True)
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
def test_a_source_is_trained_once_for_targets_that_it_does_not_see(method, trainings, objects, make_bench):
    bench = make_bench(objects, method)
    runs = [bench.run(0, "near", target) for target in ("far", "near")]
    batch = Batch(bench.task, bench.frames, bench.labels, runs)
    assert len(batch._groups) == trainings
    for run, outcome in zip(runs, batch, strict=True):
        (alone,) = bench.train([run])
        chex.assert_trees_all_equal(outcome.trained, alone.trained)
        chex.assert_trees_all_close(outcome[2:4], alone[2:4], atol=1e-5)


def test_leaving_the_target_out_of_warm_rounds_changes_nothing(objects, make_bench, monkeypatch):
    bench = make_bench(objects, "adapt@10")
    method = replace(bench.method, steps=10)
    data = pack(method, bench.frames, bench.labels, bench.run(0).split(), bench.task.window)

    def warm_losses():
        return jax.jit(lambda *x: train(method, bench.task, *x).losses[:5])(jax.random.key(0), data)

    def at_no_weight(descent, state, draws, scaler, pseudo=None):
        return run(descent, state, draws, scaler, jnp.zeros((POOL_WINDOWS, 3)) if pseudo is None else pseudo)

    left_out, run = warm_losses(), Descent.run
    monkeypatch.setattr(Draws, "only_labelled", lambda draws: draws)
    monkeypatch.setattr(Descent, "run", at_no_weight)
    np.testing.assert_allclose(warm_losses(), left_out, rtol=1e-2)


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
    # Budgets of one method share a program, and the featurizer may be compiled already.
    assert [name for name in compiled if "featurize" not in name] == ["jit(run)"] * 2


def test_a_users_loss_is_traced_afresh_when_what_it_reads_has_changed(objects, make_bench):
    """As in a notebook, where a cell sets a global and the next one is run again."""
    bench, settings = make_bench(objects, "mlp"), {"bonus": 0.0}
    bench.method = replace(bench.method, loss=lambda step: settings["bonus"])
    before = bench.train()[0].trained.losses
    settings["bonus"] = 5.0
    np.testing.assert_allclose(bench.train()[0].trained.losses, before + 5, atol=1e-4)
