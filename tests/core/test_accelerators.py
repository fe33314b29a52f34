"""What a GPU is asked to do, as far as a CPU can tell."""

import re

import jax
import numpy as np
import pytest

from mordjax.adaptation.losses import coral, mmd
from mordjax.features import ProfileFeatures
from mordjax.runtime import get_program, programs, tuning

ROWS = np.ones((4, 16), np.float32)


@pytest.fixture
def on_gpu(monkeypatch):
    """The program's text and options, each time that one would be compiled."""
    asked = []
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(
        programs, "_compile", lambda lowered, options: asked.append((lowered.as_text(), options))
    )
    return asked


def precisions(text):
    return {"HIGHEST" in line for line in re.findall(r"dot_general.*", text)}


@pytest.mark.parametrize("switch", ["0", "1"])
def test_a_gpu_is_asked_for_repeatable_sums_and_for_no_option_of_a_cpu(switch, on_gpu, monkeypatch):
    monkeypatch.setenv(tuning.SWITCH, switch)
    get_program(lambda x: -x, options=tuning.FAST_COMPILE_OPTIONS).compile(ROWS).result()
    ((_, options),) = on_gpu
    assert options["xla_gpu_deterministic_ops"] and all(name.startswith("xla_gpu_") for name in options)
    assert programs._is_known("xla_gpu_deterministic_ops", True)


def test_a_gpu_multiplies_in_all_32_bits_unless_the_user_says_otherwise(on_gpu):
    def compile_features():
        get_program(lambda x: ProfileFeatures(16, None)(x, x, x)).compile(ROWS).result()
        return precisions(on_gpu.pop()[0])

    assert compile_features() == {True}
    with jax.default_matmul_precision("tensorfloat32"):
        assert compile_features() == {False}


@pytest.mark.usefixtures("on_gpu")
@pytest.mark.parametrize("loss", [coral, mmd])
def test_a_loss_and_its_gradient_keep_32_bits_under_a_users_own_jit(loss):
    assert precisions(jax.jit(jax.value_and_grad(lambda x: loss(x, 2 * x))).lower(ROWS).as_text()) == {True}
