"""The networks against the paper's Table I, and their tuned kernels and sliding forms against plain Flax."""

import doctest
from functools import partial

import chex
import jax
import numpy as np
import pytest

from mordjax import MordjaxError, get_method
from mordjax.adaptation import losses
from mordjax.classifier.network import Network
from mordjax.features import Scaler
from mordjax.models import MLP, TCN, BottleneckTCN, Conv1D, Discriminator, Head, PointNet, reversal
from mordjax.models.tuned import tuned_kernels
from mordjax.runtime.kernels.conv1d import output_length
from mordjax.runtime.tuning import CPU_OPTIONS
from mordjax.training import score_windows, scoring


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def shapes_of(module, *inputs):
    return jax.eval_shape(module.init, jax.random.key(0), *inputs)


def random_weights(module, inputs):
    """Unlike fresh weights, these have biases."""
    rng = np.random.default_rng(0)
    return jax.tree.map(
        lambda x: rng.normal(0.05, 0.2, x.shape).astype(np.float32), shapes_of(module, inputs)
    )


def kernels_of(variables):
    return [x.shape for x in jax.tree.leaves(variables) if x.ndim == 2]


def test_the_cnn_is_table_1():
    variables = shapes_of(get_method("cnn").recogniser(5), normal(1, 40, 16))
    assert [output_length(640, layers) for layers in (1, 2, 3)] == [311, 146, 64]
    assert kernels_of(variables) == [(64, 32), (32, 16), (16, 5)]
    assert sum(x.size for x in jax.tree.leaves(variables)) == 2756
    assert kernels_of(shapes_of(Discriminator(), normal(1, 64), 1.0)) == [(64, 32), (32, 2)]


def test_the_mlp_has_three_layers_and_sees_the_last_frame():
    mlp, windows = get_method("mlp").recogniser(5), normal(3, 40, 16)
    variables = random_weights(mlp, windows)
    assert kernels_of(variables) == [(16, 16), (16, 16), (16, 5)]
    chex.assert_trees_all_equal(mlp.apply(variables, windows), mlp.apply(variables, windows[:, -1:]))


def with_kernels(apply):
    def tuned_apply(*arguments):
        with tuned_kernels():
            return apply(*arguments)

    return tuned_apply


def assert_kernels_agree(module, variables, inputs, *masks, tolerance):
    """In values and gradients. Where `inputs` holds several runs along its first axis, they are vmapped."""

    def values_and_gradients(apply):
        def one_run(inputs):
            values, backward = jax.vjp(lambda *x: apply(*x, *masks), variables, inputs)
            return values, backward(normal(*values.shape))

        return jax.jit(jax.vmap(one_run) if len(inputs) > 1 else lambda x: one_run(x[0])).lower(inputs)

    plain, fast = map(values_and_gradients, (module.apply, with_kernels(module.apply)))
    assert "optimization_barrier" in fast.as_text() and "optimization_barrier" not in plain.as_text()
    expected = plain.compile({"xla_backend_optimization_level": 0})(inputs)
    assert all(np.any(x) for x in jax.tree.leaves(jax.device_get(expected)))
    chex.assert_trees_all_close(fast.compile(CPU_OPTIONS)(inputs), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.usefixtures("tuned", "usual_compiler")
@pytest.mark.parametrize(
    "shape", [(1, 35, 40, 16), (1, 2, 134, 1), (1, 1, 9, 16), (2, 16, 23, 11), (1, 5, 61, 7)], ids=str
)
def test_the_tuned_convolution_has_the_values_and_gradients_of_flaxs(shape):
    windows = normal(*shape)
    variables = jax.tree.map(lambda x: x + 0.03, random_weights(Conv1D(), windows[0]))
    assert_kernels_agree(Conv1D(), variables, windows, tolerance=1e-4)


@pytest.mark.usefixtures("tuned", "usual_compiler")
@pytest.mark.parametrize(
    ("module", "batch", "window"),
    [(TCN(7), *shape) for shape in [(8, 8), (9, 28), (8, 41), (8, 71), (3, 28)]]
    + [(BottleneckTCN(7, 4), *shape) for shape in [(8, 37), (3, 8)]],
)
def test_the_tuned_tcn_has_the_values_and_gradients_of_flaxs_in_each_of_two_runs(module, batch, window):
    """These shapes take both forms of the convolution, with whole tiles and broken ones."""
    windows = normal(2, batch, window, 5)
    assert_kernels_agree(module, random_weights(module, windows[0]), windows, tolerance=1e-3)


@pytest.mark.usefixtures("tuned", "usual_compiler")
def test_the_tuned_pointnet_has_the_values_and_gradients_of_flaxs_under_a_mask():
    windows, mask = normal(1, 8, 15, 3, 5), np.arange(15) < np.c_[[1, 4, 8, 9, 10, 13, 14, 15]]
    module = PointNet(7, 4)
    assert_kernels_agree(module, random_weights(module, windows[0]), windows, mask, tolerance=1e-3)


@pytest.mark.usefixtures("tuned", "usual_compiler")
def test_the_tuned_head_has_the_values_and_gradients_of_flaxs():
    head, embeddings = Head(3, (6, 4)), normal(2, 9, 5)
    assert_kernels_agree(head, random_weights(head, embeddings[0]), embeddings, tolerance=1e-5)


def test_the_tcn_is_two_convolutions_and_the_moments_of_their_outputs():
    windows = normal(2, 13, 5)
    variables = random_weights(TCN(7), windows)

    def convolve(frames, stride, kernel, bias):
        stretches = np.lib.stride_tricks.sliding_window_view(frames, len(kernel), axis=1)[:, ::stride]
        return np.maximum(np.einsum("btik,kio->bto", stretches, kernel) + bias, 0)

    layers = variables["params"]
    hidden = convolve(convolve(windows[:, 1:], 2, **layers["first"]), 1, **layers["second"])
    expected = np.c_[hidden.mean(axis=1), np.sqrt(hidden.var(axis=1) + 1e-4)]
    np.testing.assert_allclose(jax.jit(TCN(7).apply)(variables, windows), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("module", "frame"),
    [(MLP(), (5,)), (TCN(7), (5,)), (PointNet(7, 4), (3, 5))],
    ids=["mlp", "tcn", "pointnet"],
)
@pytest.mark.parametrize("lengths", [(1, 7, 8, 11, 14, 15), (2, 5)], ids=["long", "short"])
def test_masked_windows_give_the_answers_of_unpadded_ones(module, frame, lengths):
    padded, mask = normal(len(lengths), max(lengths), *frame), np.arange(max(lengths)) < np.c_[list(lengths)]
    padded[~mask] = 1e3

    def both(variables, padded):
        alone = [module.apply(variables, padded[[i], :length])[0] for i, length in enumerate(lengths)]
        return module.apply(variables, padded, mask), alone

    compiled = jax.jit(both, compiler_options={"xla_backend_optimization_level": 0})
    np.testing.assert_allclose(*compiled(random_weights(module, padded), padded), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("model", ["cnn", "tcn"])
def test_a_gradient_penalty_has_a_gradient(model):
    recogniser, windows = get_method(model).recogniser(3), normal(8, 10, 16)

    def penalty(variables, scale):
        variables["params"]["head"] = jax.tree.map(lambda x: x * scale, variables["params"]["head"])
        return (jax.grad(lambda x: with_kernels(recogniser.apply)(variables, x)[1].sum())(windows) ** 2).sum()

    # With no bias, the logits scale as a power of the head's weights, one for each of its layers.
    variables = jax.tree.map(lambda x: x * (x.ndim > 1), random_weights(recogniser, windows))
    value, slope = map(float, jax.jit(jax.value_and_grad(penalty, 1))(variables, 1.0))
    assert value > 0 and slope == pytest.approx(2 * len(variables["params"]["head"]) * value, rel=1e-3)


def test_a_window_too_short_for_the_cnn_is_refused():
    with pytest.raises(MordjaxError, match=r"needs 134 inputs.*--window of at least 9"):
        shapes_of(Conv1D(), normal(1, 8, 16))


def test_no_fresh_cnn_is_dead():
    def alive(key):
        return (Conv1D().init_with_output(key, normal(4, 40, 16))[0] > 0).mean()

    assert jax.jit(jax.vmap(alive))(jax.random.split(jax.random.key(0), 100)).min() > 0.1


@pytest.mark.parametrize(
    ("model", "window", "frame"),
    [
        ("mlp", 5, (16,)),
        ("cnn", 40, (16,)),
        ("cnn", 19, (8,)),
        ("cnn", 14, (11,)),
        ("tcn", 40, (5,)),
        ("tcn", 13, (5,)),
        ("tcn", 8, (5,)),
        ("tcn", 3, (5,)),
        ("pointnet", 11, (4, 5)),
    ],
)
def test_sliding_over_frames_in_blocks_equals_direct_windows(model, window, frame, monkeypatch):
    monkeypatch.setattr(scoring, "BLOCK_WINDOWS", 4)
    recogniser, frames = get_method(model).recogniser(3), normal(window + 9, *frame)
    windows = np.stack([frames[start : start + window] for start in range(10)])
    variables, scaler = random_weights(recogniser, windows), Scaler(np.float32(0.5), np.float32(0.8))

    @jax.jit
    def both(variables, frames, windows):
        slid = score_windows(recogniser, variables["params"], scaler, frames, window)
        return slid, recogniser.apply(variables, scaler(windows))

    slid, direct = both(variables, frames, windows)
    assert np.ptp(np.asarray(direct[1]), axis=0).min() > 0.01
    chex.assert_trees_all_close(slid, direct, rtol=1e-4, atol=2e-4)


@pytest.mark.parametrize("model", ["cnn", "tcn"])
def test_chosen_windows_of_a_long_recording_are_scored_as_they_are_alone(model):
    recogniser, frames = get_method(model).recogniser(3), normal(40_000, 8)
    starts = np.unique(np.r_[np.random.default_rng(0).integers(39_980, size=300), 8_000:8_400, 39_979])
    windows = frames[starts[:, None] + np.arange(21)]
    variables, scaler = random_weights(recogniser, windows), Scaler(np.float32(0.5), np.float32(0.8))
    scored = Network(recogniser, 21, variables["params"], scaler).score(frames, starts)
    direct = jax.jit(recogniser.apply)(variables, scaler(windows))
    chex.assert_trees_all_close(scored, direct, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("cosine", [False, True])
def test_a_head_takes_one_embedding_or_any_array_of_them(cosine):
    head, embeddings = Head(3, (4,), cosine), normal(6, 5)
    apply = partial(jax.jit(with_kernels(head.apply)), random_weights(head, embeddings))
    expected = apply(embeddings)
    np.testing.assert_allclose(jax.vmap(apply)(embeddings), expected, atol=1e-5)
    np.testing.assert_allclose(apply(embeddings.reshape(2, 3, 5)), expected.reshape(2, 3, 3), atol=1e-5)


def test_pointnet_ignores_the_order_of_points_but_not_of_frames():
    windows = normal(2, 10, 6, 5)
    embed = partial(jax.jit(PointNet().apply), random_weights(PointNet(), windows))
    order = np.random.default_rng(0).random((2, 10, 6, 1)).argsort(axis=2)
    np.testing.assert_allclose(
        embed(np.take_along_axis(windows, order, 2)), embed(windows), rtol=1e-4, atol=1e-4
    )
    assert not np.allclose(embed(windows[:, ::-1]), embed(windows), atol=0.01)


@pytest.mark.parametrize("module", [reversal, losses], ids=["reversal", "losses"])
def test_the_docstrings_run(module):
    failed, attempted = doctest.testmod(module, optionflags=doctest.ELLIPSIS)
    assert attempted and not failed
