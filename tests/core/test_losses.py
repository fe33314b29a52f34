"""Equations 1 to 4, and each adaptation loss against its formula in float64."""

from dataclasses import replace
from itertools import cycle

import chex
import jax
import numpy as np
import optax
import pytest
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, softmax
from scipy.stats import entropy

from mordjax import adaptation, get_method
from mordjax.features import Featurizer, GivenFeatures
from mordjax.models import DANN, Head
from mordjax.training import Hyper, RunData, Step, Stream, Task, View, init, losses, step, train
from mordjax.training.objective import Minibatch, Objective
from mordjax.training.presets import LOSSES, MODELS, OTHER_CHANGES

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
        jax.jit(adaptation.cross_entropy)(Z_SOURCE, LABELS), cross_entropy(Z_SOURCE, LABELS), rtol=1e-5
    )


def test_labels_count_only_among_the_classes_that_compete():
    among, labels = np.tile([True, False, True, False], (N, 1)), LABELS % 2
    loss = jax.value_and_grad(lambda z: adaptation.cross_entropy(z, 2 * labels, 0.1, among).sum())
    value, gradient = jax.jit(loss)(Z_TARGET)
    smoothed = 0.05 + 0.9 * np.eye(2)[labels]
    assert value == pytest.approx(-(smoothed * log_softmax(Z_TARGET[:, ::2], axis=1)).sum(), rel=1e-5)
    assert gradient[:, ::2].all() and not gradient[:, 1::2].any()


RATE = 0.1


def sgd_step(method, batch, taken=0):
    """Random weights of a paper's method for five classes, and the same after `step` with plain SGD."""
    method, rng = replace(method, optimiser=optax.sgd(RATE)), np.random.default_rng(1)
    task = Task(GivenFeatures(tuple("abcdefghijklmnop")), 40, 5)
    shapes = jax.eval_shape(lambda key: init(method, task, key, batch), jax.random.key(0))
    params = jax.tree.map(lambda x: rng.normal(0.03, 0.2, x.shape).astype(np.float32), shapes.params)
    state = shapes._replace(step=np.int32(taken), key=np.zeros(2, np.uint32), params=params)
    after, _ = jax.jit(lambda *x: step(method, task, *x))(state, batch)
    return params, jax.device_get(after.params)


def paper_batch(labelled_streams):
    rng = np.random.default_rng(1)
    windows = rng.normal(size=(4 * labelled_streams + 4, 40, 16)).astype(np.float32)
    return Minibatch(windows, rng.integers(5, size=4 * labelled_streams))


def mean_loss(logits, labels):
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


@pytest.mark.parametrize("labelled_streams", [1, 2], ids=["uda", "ssda"])
def test_one_sgd_step_follows_equations_2_to_4(labelled_streams):
    method, batch = replace(get_method("cnn"), loss=losses.DomainLoss(1)), paper_batch(labelled_streams)
    theta, after = sgd_step(method, batch)

    def recognise(params, windows):
        return method.recogniser(5).apply({"params": params}, windows)

    def recognition(params):
        return mean_loss(recognise(params, batch.windows[:-4])[1], batch.labels)

    def domain(params):
        f, _ = recognise(params, np.r_[batch.windows[:4], batch.windows[-4:]])
        logits = Head(2, (32,)).apply({"params": params["loss"]["discriminator"]["Head_0"]}, f)
        return mean_loss(logits, np.repeat([0, 1], 4))

    d_or, d_dc = (jax.device_get(jax.jit(jax.grad(loss))(theta)) for loss in (recognition, domain))
    expected = {
        "encoder": jax.tree.map(
            lambda w, a, b: w - RATE * (a - b), theta["encoder"], d_or["encoder"], d_dc["encoder"]
        ),
        "head": jax.tree.map(lambda w, a: w - RATE * a, theta["head"], d_or["head"]),
        "loss": jax.tree.map(lambda w, b: w - RATE * b, theta["loss"], d_dc["loss"]),
    }
    used = d_or["encoder"], d_or["head"], d_dc["encoder"], d_dc["loss"]
    assert all(np.abs(x).max() > 1e-3 for x in jax.tree.leaves(used))
    chex.assert_trees_all_close(after, expected, atol=1e-5)


def test_the_dann_model_has_the_gradients_of_udas_step():
    method, batch = get_method("uda"), paper_batch(1)
    dann = DANN(method.encoder, method.recogniser(5).head)
    before, after = (
        {"encoder": params["encoder"], "head": params["head"], **params["loss"]}
        for params in sgd_step(method, batch, taken=method.steps // 10)
    )

    def loss(params):
        classes, domains = dann.apply({"params": params}, batch.windows, 2 / (1 + np.exp(-1)) - 1)
        return mean_loss(classes[:4], batch.labels) + mean_loss(domains, np.repeat([0, 1], 4))

    gradient = jax.device_get(jax.jit(jax.grad(loss))(before))
    assert all(np.abs(x).max() > 1e-3 for x in jax.tree.leaves(gradient))
    chex.assert_trees_all_close(after, jax.tree.map(lambda w, g: w - RATE * g, before, gradient), atol=1e-5)
    chex.assert_trees_all_equal_shapes(
        jax.eval_shape(dann.init, jax.random.key(0), batch.windows)["params"], before
    )


@pytest.mark.parametrize("loss", [losses.DomainLoss(), losses.ConditionalDomainLoss()], ids=["dann", "cdan"])
def test_adversarial_losses_reverse_by_ganins_ramp(loss):
    shapes = jax.eval_shape(lambda key: loss.init(key, make_step()), jax.random.key(0))
    variables = jax.tree.map(lambda x: np.random.default_rng(0).normal(0, 0.3, x.shape), shapes)
    first, second = variables["params"]["discriminator"]["Head_0"].values()

    def formula(f, z):
        seen = np.r_[F_SOURCE, f]
        if isinstance(loss, losses.ConditionalDomainLoss):
            seen = np.einsum("nk,nd->nkd", softmax(np.r_[Z_SOURCE, Z_TARGET], axis=1), seen).reshape(
                2 * N, -1
            )
        logits = np.maximum(seen @ first["kernel"] + first["bias"], 0) @ second["kernel"] + second["bias"]
        return cross_entropy(logits, np.repeat([0, 1], N)).mean()

    assert_follows(lambda step: loss.apply(variables, step), formula, 1 - 2 / (1 + np.exp(-10 * PROGRESS)))


def test_coral():
    assert_follows(
        losses.coral_loss, lambda f, z: np.sum((np.cov(F_SOURCE.T) - np.cov(f.T)) ** 2) / (4 * WIDTH**2)
    )


def test_mmd():
    joint = np.r_[F_SOURCE, F_TARGET]
    m = cdist(joint, joint, "sqeuclidean").mean()

    def k(a, b):
        return sum(np.exp(-cdist(a, b, "sqeuclidean") / (2 * 2.0**j * m)) for j in range(-3, 2)).mean()

    assert_follows(losses.mmd_loss, lambda f, z: k(F_SOURCE, F_SOURCE) + k(f, f) - 2 * k(F_SOURCE, f))


def test_mcc():
    w = 1 + np.exp(-entropy(softmax(Z_TARGET / 2.5, axis=1), axis=1))

    def formula(f, z):
        p = softmax(z / 2.5, axis=1)
        confusion = p.T @ np.diag(w / w.mean()) @ p
        confusion /= confusion.sum(axis=1, keepdims=True)
        return (confusion.sum() - np.trace(confusion)) / CLASSES

    assert_follows(losses.mcc_loss, formula)


def test_mme_raises_entropy_by_the_head_and_lowers_it_by_the_encoder():
    def formula(f, z, head=HEAD):
        return -0.1 * entropy(softmax(f @ head, axis=1), axis=1).mean()

    assert_follows(losses.mme_loss, formula, reversal=-1.0)
    by_head = jax.jit(jax.grad(lambda head: losses.mme_loss(make_step(head=head))))(HEAD)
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


@pytest.mark.parametrize("name", ["adapt", "adapt+coral"])
def test_self_training_adds_its_term_beside_any_other_loss(name):
    method, rng = get_method(name), np.random.default_rng(0)
    assert replace(method, name="adapt", loss=None) == get_method("adapt")
    recogniser = replace(method, specialists=None).recogniser(CLASSES)
    windows = rng.normal(size=(2 * N, 8, WIDTH)).astype(np.float32)
    shapes = jax.eval_shape(recogniser.init, jax.random.key(0), windows)
    variables = jax.tree.map(lambda x: rng.normal(0, 0.2, x.shape).astype(np.float32), shapes)
    objective = Objective(recogniser.encoder, recogniser.head, method.loss)
    batch = Minibatch(windows, LABELS, pseudo_labels=PSEUDO)

    def formula(f, z):
        gap = np.sum((np.cov(f[:N].T) - np.cov(f[N:].T)) ** 2) / (4 * f.shape[1] ** 2)
        assert gap > 1e-3
        pseudo = -(PSEUDO * log_softmax(z[N:], axis=1)).sum(axis=1).mean()
        return cross_entropy(z[:N], LABELS).mean() + 2 * (pseudo + gap * (name == "adapt+coral"))

    loss = jax.value_and_grad(lambda x: objective.apply(x, batch, PROGRESS, Hyper(loss_weight=2.0))[0])
    value, gradient = jax.jit(loss)(variables)
    f, z = (np.float64(x) for x in jax.jit(recogniser.apply)(variables, windows))
    assert value == pytest.approx(formula(f, z), rel=1e-5)
    by_bias = slope(lambda bias: formula(f, z + bias), np.zeros(CLASSES))
    np.testing.assert_allclose(gradient["params"]["head"]["Dense_0"]["bias"], by_bias, atol=1e-5)


@pytest.mark.parametrize("name", [*LOSSES, "selftrain"])
def test_every_loss_moves_the_encoder_by_the_target_and_survives_a_dead_one(name):
    method, rng = get_method(f"mlp+{name}"), np.random.default_rng(0)
    objective = Objective(method.encoder, method.recogniser(CLASSES).head, method.loss)
    windows = rng.normal(size=(2 * N, 1, WIDTH)).astype(np.float32)
    batch = Minibatch(windows, LABELS, pseudo_labels=PSEUDO if method.self_training else None)
    shapes = jax.eval_shape(lambda key: objective.init(key, batch, 0.5, Hyper()), jax.random.key(0))
    variables = jax.tree.map(lambda x: rng.normal(0, 0.4, x.shape).astype(np.float32), shapes)
    memory = jax.tree.map(np.abs, {k: v for k, v in variables.items() if k != "params"})

    @jax.jit
    @jax.value_and_grad
    def evaluate(params, windows, weight):
        arguments = batch._replace(windows=windows), 0.5, Hyper(loss_weight=weight)
        return objective.apply({"params": params, **memory}, *arguments, mutable=list(memory))[0][0]

    def pull(windows, weight):
        return evaluate(variables["params"], windows, weight)[1]["encoder"]["Dense_0"]["kernel"]

    moved = np.r_[windows[:N], 2 * windows[N:]]
    assert np.abs(pull(windows, 1.0) - pull(moved, 1.0)).max() > 1e-4
    np.testing.assert_array_equal(pull(windows, 0.0), pull(moved, 0.0))
    chex.assert_tree_all_finite(evaluate(jax.tree.map(np.zeros_like, variables["params"]), windows, 1.0))


NETWORKS = [name for name, method in MODELS.items() if not method.trees]


@pytest.mark.parametrize(
    "name",
    [
        *map("+".join, zip(cycle(NETWORKS), LOSSES | OTHER_CHANGES)),
        *(f"{model}+selftrain+adamatch" for model in NETWORKS),
        "adapt+coral",
    ],
)
def test_every_model_and_loss_traces_with_no_implicit_rank_promotion(name):
    """A loss sees only embeddings and logits, so one model is enough for each."""
    method = replace(get_method(f"{name}@10"), steps=10, batch_size=4)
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
