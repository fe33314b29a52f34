"""Equations 1 to 4, and each adaptation loss against its formula in float64."""

from dataclasses import replace
from itertools import product

import chex
import jax
import numpy as np
import optax
import pytest
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, softmax
from scipy.stats import entropy

from mordjax import get_method
from mordjax.features import Featurizer
from mordjax.models import Head
from mordjax.training import Hyper, RunData, Step, Stream, Task, View, losses, train
from mordjax.training.objective import Minibatch, Objective
from mordjax.training.presets import LOSSES, MODELS

RNG = np.random.default_rng(0)
N, WIDTH, CLASSES, PROGRESS = 12, 6, 4, 0.2
F_SOURCE, F_TARGET = RNG.normal(size=(N, WIDTH)), RNG.normal(0.5, 2, (N, WIDTH))
Z_SOURCE, Z_TARGET, Z_PLAIN_SOURCE, Z_PLAIN_TARGET = RNG.normal(0, 2, (4, N, CLASSES))
LABELS, HEAD = RNG.integers(CLASSES, size=N), RNG.normal(size=(WIDTH, CLASSES))
PSEUDO = RNG.dirichlet(np.ones(CLASSES), N) * (np.arange(N) % 3 > 0)[:, None]


def make_step(f=F_TARGET, z=Z_TARGET, head=HEAD):
    def view(*arrays):
        return View(*map(jax.numpy.asarray, arrays))

    plain = {"source": view(F_SOURCE, Z_PLAIN_SOURCE), "target": view(F_TARGET, Z_PLAIN_TARGET)}
    source, target = view(F_SOURCE, Z_SOURCE), view(f, z)
    return Step(source, LABELS, target, np.float32(PROGRESS), PSEUDO, lambda f: f @ head, plain.get)


def cross_entropy(logits, labels):
    return -log_softmax(logits, axis=1)[np.arange(len(logits)), labels]


def slope(function, at):
    """The gradient by central differences."""
    nudges = 1e-6 * np.eye(at.size).reshape(-1, *at.shape)
    return np.reshape([(function(at + d) - function(at - d)) / 2e-6 for d in nudges], at.shape)


def assert_follows(loss, formula, reversal=1.0):
    """Both take the target's (f, z). What `formula` reads from the constants instead has no gradient."""
    value, gradients = jax.jit(jax.value_and_grad(lambda *x: loss(make_step(*x)), (0, 1)))(F_TARGET, Z_TARGET)
    by_f, by_z = (
        slope(lambda f: formula(f, Z_TARGET), F_TARGET),
        slope(lambda z: formula(F_TARGET, z), Z_TARGET),
    )
    assert value == pytest.approx(formula(F_TARGET, Z_TARGET), rel=1e-5)
    chex.assert_trees_all_close(gradients, (reversal * by_f, by_z), rtol=1e-3, atol=1e-6)


def test_cross_entropy_is_equation_1():
    np.testing.assert_allclose(
        jax.jit(losses.cross_entropy)(Z_SOURCE, LABELS), cross_entropy(Z_SOURCE, LABELS), rtol=1e-5
    )


@pytest.mark.parametrize("labelled_streams", [1, 2], ids=["uda", "ssda"])
def test_one_sgd_step_follows_equations_2_to_4(labelled_streams):
    rng, rate, recogniser = np.random.default_rng(1), 0.1, get_method("cnn").recogniser(5)
    windows = rng.normal(size=(labelled_streams + 1, 4, 40, 16)).astype(np.float32)
    labels = rng.integers(5, size=4 * labelled_streams)
    batch = Minibatch(windows.reshape(-1, 40, 16), None, labels, np.float32(0))
    objective = Objective(recogniser, losses.DANN(strength=1))
    shapes = jax.eval_shape(lambda key: objective.init(key, batch, Hyper()), jax.random.key(0))["params"]
    before = jax.tree.map(lambda x: rng.normal(0.03, 0.2, x.shape).astype(np.float32), shapes)

    def recognition(params):
        _, logits = recogniser.apply({"params": params["recogniser"]}, batch.windows[: len(labels)])
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def domain(params):
        f, _ = recogniser.apply({"params": params["recogniser"]}, np.r_[windows[0], windows[-1]])
        logits = Head(2, (32,)).apply({"params": params["loss"]["discriminator"]["Head_0"]}, f)
        return optax.softmax_cross_entropy_with_integer_labels(logits, np.repeat([0, 1], 4)).mean()

    def sgd_step(params):
        gradient = jax.grad(lambda params: objective.apply({"params": params}, batch, Hyper()))(params)
        return optax.apply_updates(params, optax.sgd(rate).update(gradient, optax.sgd(rate).init(params))[0])

    def parts(params):
        params = jax.device_get(params)
        return params["recogniser"]["encoder"], params["recogniser"]["head"], params["loss"]

    theta, after = parts(before), parts(jax.jit(sgd_step)(before))
    d_or, d_dc = (parts(jax.jit(jax.grad(loss))(before)) for loss in (recognition, domain))
    expected = (
        jax.tree.map(lambda w, a, b: w - rate * (a - b), theta[0], d_or[0], d_dc[0]),
        jax.tree.map(lambda w, a: w - rate * a, theta[1], d_or[1]),
        jax.tree.map(lambda w, b: w - rate * b, theta[2], d_dc[2]),
    )
    assert all(np.abs(x).max() > 1e-3 for x in jax.tree.leaves((d_or[:2], d_dc[0], d_dc[2])))
    chex.assert_trees_all_close(after, expected, atol=1e-5)


@pytest.mark.parametrize("loss", [losses.DANN(), losses.CDAN()], ids=["dann", "cdan"])
def test_adversarial_losses_reverse_by_ganins_ramp(loss):
    shapes = jax.eval_shape(lambda key: loss.init(key, make_step()), jax.random.key(0))
    variables = jax.tree.map(lambda x: np.random.default_rng(0).normal(0, 0.3, x.shape), shapes)
    first, second = variables["params"]["discriminator"]["Head_0"].values()

    def formula(f, z):
        seen = np.r_[F_SOURCE, f]
        if isinstance(loss, losses.CDAN):
            seen = np.einsum("nk,nd->nkd", softmax(np.r_[Z_SOURCE, Z_TARGET], axis=1), seen).reshape(
                2 * N, -1
            )
        logits = np.maximum(seen @ first["kernel"] + first["bias"], 0) @ second["kernel"] + second["bias"]
        return cross_entropy(logits, np.repeat([0, 1], N)).mean()

    assert_follows(lambda step: loss.apply(variables, step), formula, 1 - 2 / (1 + np.exp(-10 * PROGRESS)))


def test_coral():
    assert_follows(
        losses.coral, lambda f, z: np.sum((np.cov(F_SOURCE.T) - np.cov(f.T)) ** 2) / (4 * WIDTH**2)
    )


def test_mmd():
    joint = np.r_[F_SOURCE, F_TARGET]
    m = cdist(joint, joint, "sqeuclidean").mean()

    def k(a, b):
        return sum(np.exp(-cdist(a, b, "sqeuclidean") / (2 * 2.0**j * m)) for j in range(-3, 2)).mean()

    assert_follows(losses.mmd, lambda f, z: k(F_SOURCE, F_SOURCE) + k(f, f) - 2 * k(F_SOURCE, f))


def test_mcc():
    w = 1 + np.exp(-entropy(softmax(Z_TARGET / 2.5, axis=1), axis=1))

    def formula(f, z):
        p = softmax(z / 2.5, axis=1)
        confusion = p.T @ np.diag(w / w.mean()) @ p
        confusion /= confusion.sum(axis=1, keepdims=True)
        return (confusion.sum() - np.trace(confusion)) / CLASSES

    assert_follows(losses.mcc, formula)


def test_mme_raises_entropy_by_the_head_and_lowers_it_by_the_encoder():
    def formula(f, z, head=HEAD):
        return -0.1 * entropy(softmax(f @ head, axis=1), axis=1).mean()

    assert_follows(losses.mme, formula, reversal=-1.0)
    by_head = jax.jit(jax.grad(lambda head: losses.mme(make_step(head=head))))(HEAD)
    np.testing.assert_allclose(by_head, slope(lambda head: formula(F_TARGET, None, head), HEAD), atol=1e-6)


def test_the_cosine_head():
    logits = jax.jit(Head(CLASSES, cosine=True).apply)({"params": {"Dense_0": {"kernel": HEAD}}}, F_TARGET)
    unit = F_TARGET / np.linalg.norm(F_TARGET, axis=1, keepdims=True)
    np.testing.assert_allclose(logits, unit @ HEAD / 0.05, atol=1e-4)


def test_adamatch():
    before = np.array([[0.4, 0.3, 0.2, 0.1], [0.1, 0.2, 0.3, 0.4]])
    source, target = softmax(Z_PLAIN_SOURCE, axis=1), softmax(Z_PLAIN_TARGET, axis=1)
    means = before + (1 - losses.MIX_MOMENTUM) * (np.stack([source.mean(0), target.mean(0)]) - before)
    aligned = target * means[0] / means[1]
    aligned /= aligned.sum(axis=1, keepdims=True)
    kept = aligned.max(axis=1) > 0.9 * source.max(axis=1).mean()
    assert 0 < kept.sum() < N and (aligned.argmax(axis=1) != target.argmax(axis=1))[kept].any()

    def formula(f, z):
        pseudo = (kept * cross_entropy(z, aligned.argmax(axis=1))).mean()
        weight = 0.5 - 0.5 * np.cos(min(np.pi, 2 * np.pi * PROGRESS))
        return cross_entropy(Z_PLAIN_SOURCE, LABELS).mean() + weight * pseudo

    def apply(step):
        return losses.AdaMatch().apply({"memory": {"means": before}}, step, mutable=["memory"])

    assert_follows(lambda step: apply(step)[0], formula)
    np.testing.assert_allclose(jax.jit(lambda: apply(make_step())[1])()["memory"]["means"], means, rtol=1e-5)


def test_self_training():
    assert_follows(losses.self_training, lambda f, z: -(PSEUDO * log_softmax(z, axis=1)).sum(axis=1).mean())


@pytest.mark.parametrize("name", [name for name, fields in LOSSES.items() if "loss" in fields])
def test_every_loss_moves_the_encoder_by_the_target_and_survives_a_dead_one(name):
    method, rng = get_method(f"mlp+{name}"), np.random.default_rng(0)
    objective = Objective(method.recogniser(CLASSES), method.loss)
    windows = rng.normal(size=(2 * N, 1, WIDTH)).astype(np.float32)
    batch = Minibatch(windows, None, LABELS, np.float32(0.5), PSEUDO)
    shapes = jax.eval_shape(lambda key: objective.init(key, batch, Hyper()), jax.random.key(0))
    variables = jax.tree.map(lambda x: rng.normal(0, 0.4, x.shape).astype(np.float32), shapes)
    memory = jax.tree.map(np.abs, {k: v for k, v in variables.items() if k != "params"})

    @jax.jit
    @jax.value_and_grad
    def evaluate(params, windows, weight):
        arguments = batch._replace(windows=windows), Hyper(loss_weight=weight)
        return objective.apply({"params": params, **memory}, *arguments, mutable=list(memory))[0]

    def pull(windows, weight):
        return evaluate(variables["params"], windows, weight)[1]["recogniser"]["encoder"]["Dense_0"]["kernel"]

    moved = np.r_[windows[:N], 2 * windows[N:]]
    assert np.abs(pull(windows, 1.0) - pull(moved, 1.0)).max() > 1e-4
    np.testing.assert_array_equal(pull(windows, 0.0), pull(moved, 0.0))
    chex.assert_tree_all_finite(evaluate(jax.tree.map(np.zeros_like, variables["params"]), windows, 1.0))


@pytest.mark.parametrize(("model", "loss"), list(product(MODELS, LOSSES)))
def test_every_pairing_traces_with_no_implicit_rank_promotion(model, loss):
    method = replace(get_method(f"{model}+{loss}@10"), steps=10, batch_size=4)
    featurizer = Featurizer.for_channels(method.features, ("x", "y", "z"))
    points = (16,) if method.features == "points" else ()
    frames = np.zeros((1 + method.copies, 20, *points, len(featurizer.names)), np.float32)
    labelled = Stream(np.zeros(8, np.int32), np.zeros(8, np.int32), np.int32(8))
    source = labelled if method.use_source else None
    data = RunData(frames, 10, source, labelled, labelled._replace(labels=None) if method.adapts else None)
    key = jax.random.key(0)
    with jax.numpy_rank_promotion("raise"):
        trained = jax.eval_shape(lambda *x: train(method, Task(featurizer, 12, 3), *x), key, data)
    assert (trained.losses.shape, trained.losses.dtype) == ((10,), np.float32)
