"""Batching changes the speed of runs, and nothing else."""

from dataclasses import replace

import chex
import jax
import numpy as np
import pytest

from mordjax import Dataset, run_study
from mordjax.features import gather_windows
from mordjax.training import Hyper, pack, train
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
    assert [name for name in compiled if name not in ("jit(tile)", "jit(featurize_block)")] == [
        "jit(run)"
    ] * 2


def test_a_users_loss_is_traced_afresh_when_what_it_reads_has_changed(objects, make_bench):
    """As in a notebook, where a cell sets a global and the next one is run again."""
    bench, settings = make_bench(objects, "mlp"), {"bonus": 0.0}
    bench.method = replace(bench.method, loss=lambda step: settings["bonus"])
    before = bench.train()[0].trained.losses
    settings["bonus"] = 5.0
    np.testing.assert_allclose(bench.train()[0].trained.losses, before + 5, atol=1e-4)
