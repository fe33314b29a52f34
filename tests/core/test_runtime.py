"""Set-up, the cache of programs, and tuning, which may change only the speed."""

import time
from dataclasses import replace

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

from mordjax import get_method, setup
from mordjax.features import GivenFeatures, PaperFeatures
from mordjax.models import MLP
from mordjax.runtime import get_program, programs, tuning
from mordjax.runtime.devices import JAX_MIN_COMPILE_TIME, MIN_COMPILE_TIME, OUR_MIN_COMPILE_TIME
from mordjax.runtime.threads import in_background
from mordjax.training import DEFAULT_METHODS, Minibatch, Task, init, step


@pytest.mark.parametrize(
    ("seconds", "in_environment", "expected"),
    [(JAX_MIN_COMPILE_TIME, False, OUR_MIN_COMPILE_TIME), (7.0, False, 7.0), (1.0, True, 1.0)],
)
def test_setup_keeps_the_users_shortest_cached_compile_time(seconds, in_environment, expected, monkeypatch):
    monkeypatch.delenv(MIN_COMPILE_TIME.upper(), raising=False)
    if in_environment:
        monkeypatch.setenv(MIN_COMPILE_TIME.upper(), str(seconds))
    fresh = {"jax_compilation_cache_dir": None, MIN_COMPILE_TIME: seconds}
    before = {name: jax.config.values[name] for name in fresh}
    try:
        for setting in fresh.items():
            jax.config.update(*setting)
        setup()
        assert jax.config.values[MIN_COMPILE_TIME] == expected
        assert jax.config.values["jax_compilation_cache_dir"].endswith("mordjax")
    finally:
        for setting in before.items():
            jax.config.update(*setting)


class OwnMLP(MLP):
    pass


class OwnFeatures(PaperFeatures):
    pass


@pytest.mark.parametrize(
    "own",
    [
        {"encoder": OwnMLP()},
        {"encoder": nn.Sequential((MLP(),))},
        {"features": OwnFeatures(("x",))},
        {"loss": lambda step: 0.0},
        {"optimiser": optax.sgd(0.1)},
    ],
    ids=lambda own: next(iter(own)),
)
def test_a_program_with_any_code_of_the_users_is_not_reused(own):
    method = replace(get_method("mlp"), **own)
    assert get_program(step, method) is not get_program(step, method)


@pytest.mark.parametrize("name", [*DEFAULT_METHODS, "pointnet+adamatch"])
def test_a_built_in_program_is_reused(name):
    assert get_program(step, get_method(name)) is get_program(step, get_method(name))


@pytest.mark.usefixtures("tuned")
@pytest.mark.parametrize("unknown", [{"xla_cpu_of_a_later_release": True}, {"xla_cpu_enable_fast_math": "?"}])
def test_an_unknown_xla_option_costs_only_itself(unknown, monkeypatch):
    asked, compile_with = [], programs._compile
    monkeypatch.setattr(programs, "_compile", lambda *x: asked.append(x[1]) or compile_with(*x))
    assert get_program(lambda x: 2 * x, options=unknown)(np.float32(21)) == 42
    assert asked == [tuning.CPU_OPTIONS | unknown, tuning.CPU_OPTIONS]


@pytest.mark.parametrize("name", ["cnn+coral", "tcn"])
def test_without_tuning_a_step_has_a_forward_derivative(name, monkeypatch):
    monkeypatch.setenv(tuning.SWITCH, "0")
    method, rng = replace(get_method(name), optimiser=optax.sgd(0.1)), np.random.default_rng(0)
    task = Task(GivenFeatures(tuple("abcdefghijklmnop")), 10, 3)
    batch = Minibatch(rng.normal(size=(8, 10, 16)).astype(np.float32), np.arange(4) % 3)
    state = jax.eval_shape(lambda key: init(method, task, key, batch), jax.random.key(0))
    state = state._replace(step=np.int32(0), key=np.zeros(2, np.uint32))
    params, direction = (
        jax.tree.map(lambda x: rng.normal(0.03, 0.2, x.shape).astype(np.float32), state.params) for _ in "12"
    )

    def one_step(params):
        after, info = step(method, task, state._replace(params=params), batch)
        return after.params, info.loss

    (after, _), (moved, slope) = jax.device_get(
        jax.jit(lambda *x: jax.jvp(one_step, *x))([params], [direction])
    )
    along = jax.tree.map(lambda old, new, way: np.sum((old - new) / 0.1 * way), params, after, direction)
    assert abs(slope) > 0.01 and slope == pytest.approx(sum(jax.tree.leaves(along)), rel=1e-3)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(moved))


@pytest.mark.usefixtures("tuned")
def test_without_tuning_a_run_gives_the_same_scores(objects, make_trainer, monkeypatch):
    fast = make_trainer(objects, "ssda@10").train()
    monkeypatch.setenv(tuning.SWITCH, "0")
    monkeypatch.setattr(tuning, "_row_major_barrier", lambda _: pytest.fail("a layout hint was given"))
    for plain, expected in zip(make_trainer(objects, "ssda@10").train(), fast, strict=True):
        np.testing.assert_allclose(plain.trained.losses, expected.trained.losses, rtol=1e-3)
        np.testing.assert_allclose(plain.test.logits, expected.test.logits, atol=0.01)


def test_background_work_keeps_the_callers_precision():
    def settings():
        return jax.numpy.zeros(1).dtype, jax.config.values["jax_default_matmul_precision"]

    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        assert in_background(settings).result() == (np.float64, "highest")
    assert in_background(settings).result() == (np.float32, None)


def test_two_threads_never_trace_a_users_code_at_once():
    inside, seen = [], []

    def own(x):
        inside.append(None)
        time.sleep(0.05)
        seen.append(len(inside))
        inside.pop()
        return -x

    calls = [in_background(get_program(own), np.float32(1)) for _ in range(2)]
    assert [call.result() for call in calls] == [-1, -1] and seen == [1, 1]
