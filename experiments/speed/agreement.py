"""Check that the peers compute what ours do, given the same weights and inputs."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch_adapt
from torch import Tensor, nn
from torch_paper import BatchedLinear, Network

from mordjax.adaptation import SourceStats, pseudo_label
from mordjax.adaptation.source_stats import matched_scaler
from mordjax.features import Scaler, augment_windows
from mordjax.features.augment import window_noise
from mordjax.models.tuned import tuned_kernels
from mordjax.training import Minibatch, get_method
from mordjax.training.objective import Objective

CLASSES, WINDOW, BATCH, PROGRESS = 5, 40, 8, 0.2


def tensors(tree: Any) -> Any:
    return jax.tree.map(lambda array: torch.tensor(np.asarray(array)), tree)


def agree(name: str, ours: Any, theirs: Any) -> None:
    for mine, other in zip(*map(jax.tree.leaves, (ours, theirs)), strict=True):
        np.testing.assert_allclose(other.detach(), mine, rtol=1e-3, atol=1e-5, err_msg=name)
    print(f"  {name}: agree")


def load(network: nn.Module, layers: list[dict[str, Tensor]]) -> None:
    """Copy Flax layers into the network's, in order, and into every run of a batch."""
    modules = [module for module in network.modules() if hasattr(module, "weight")]
    for module, layer in zip(modules, layers, strict=True):
        kernel = layer["kernel"]
        if isinstance(module, nn.Conv2d):
            kernel = kernel[None].permute(3, 2, 0, 1)
        elif isinstance(module, nn.Linear):
            kernel = kernel.flatten(0, -2).T
        elif not isinstance(module, BatchedLinear):
            kernel = kernel.transpose(0, -1)
        module.weight.data.copy_(kernel)
        module.bias.data.copy_(layer["bias"])


def layers_of(params: Any) -> list[dict[str, Tensor]]:
    """In the order of their use, which a result of `init` keeps until JAX sorts it."""
    if "kernel" in params:
        return [tensors(params)]
    return [layer for part in params.values() for layer in layers_of(part)]


def paper(name: str, streams: int, random: np.random.Generator) -> None:
    method = get_method(name)
    windows = random.standard_normal((streams * BATCH, WINDOW, 16), np.float32)
    labels = random.integers(CLASSES, size=max(streams - 1, 1) * BATCH)
    objective = Objective(method.encoder, method.recogniser(CLASSES).head, method.loss)
    given = Minibatch(windows, labels), PROGRESS, method.hyper
    variables = objective.init(jax.random.key(0), *given)
    with tuned_kernels():  # These are what the benchmarks time.
        (loss, _), gradient = jax.jit(jax.value_and_grad(objective.apply, has_aux=True))(variables, *given)
    first_name = next(iter(variables["params"]["encoder"]))
    first = gradient["params"]["encoder"][first_name]["kernel"]
    signals = torch.tensor(windows[:, -1] if name == "mlp" else windows).flatten(1)
    for runs, tuned in ((1, False), (1, True), (3, False), (3, True)):
        network = Network(name, signals.shape[1], CLASSES, runs, tuned)
        load(network, layers_of(variables))
        batch = (x if runs == 1 else torch.stack([x] * runs) for x in (signals, torch.tensor(labels)))
        total = network.loss(*batch, torch.tensor(5 * PROGRESS).tanh())
        total.backward()
        theirs = next(network.parameters()).grad
        theirs = (theirs.T if runs == 1 else theirs[-1]) if name == "mlp" else theirs[-1].view(-1, 1, 1)
        agree(f"{name}'s loss and first gradient, {runs=}, {tuned=}", (loss, first), (total / runs, theirs))


def adapt(random: np.random.Generator, features: int = 12) -> None:
    def normal(*shape: int) -> Any:
        return random.standard_normal(shape, np.float32)

    method, key = get_method("tcn+selftrain"), jax.random.key(0)
    frames, starts, size, groups = (
        normal(6, 400, features),
        np.arange(300),
        normal(features) ** 2,
        normal(4, features),
    )
    windows = augment_windows(key, jnp.asarray(frames), starts, WINDOW, 28, size, groups)
    uniform = np.stack(window_noise(key, len(starts), features + len(groups) + 1)[:3], axis=2)
    augmenter = torch_adapt.Augmenter(WINDOW, 28, *tensors((size, groups)))
    agree("adapt's augmentation", windows, augmenter(*tensors((uniform, frames, starts))))

    recogniser, network = method.recogniser(CLASSES), torch_adapt.TCN(features, method.encoder.width, CLASSES)
    variables = recogniser.init(key, windows)
    with tuned_kernels():
        outputs = jax.jit(recogniser.apply)(variables, windows)
    load(network, layers_of(variables))
    agree("adapt's network", outputs, (network.embed(tensors(windows)), network(tensors(windows))))

    mix, mean = np.full(CLASSES, 1 / CLASSES, np.float32), normal(CLASSES, features)
    stats = SourceStats(Scaler(normal(features), size), size, mix, mean, mean**2 + 1)
    given, weight = (normal(300, 16), normal(300, CLASSES), normal(16)), method.hyper.cluster_weight
    found = pseudo_label(*given, mix, weight)
    agree("adapt's pseudo-labels", found, torch_adapt.pseudo_label(*tensors((*given, mix)), weight))
    given = stats, (normal(features), size), found.mix
    agree("adapt's scaler", matched_scaler(*given), torch_adapt.matched_scaler(*tensors(given)))


def bottleneck(random: np.random.Generator, features: int = 12) -> None:
    recogniser = get_method("bottleneck").recogniser(CLASSES)
    windows = random.standard_normal((BATCH, 36, features), np.float32)
    variables = recogniser.init(jax.random.key(0), windows)
    with tuned_kernels():
        logits = jax.jit(recogniser.apply)(variables, windows)[1]
    for kind in (torch_adapt.Bottleneck, torch_adapt.LinearBottleneck):
        load(network := kind(features, recogniser.encoder, CLASSES), layers_of(variables))
        agree(kind.__name__, logits, network(tensors(windows)))
    network = torch_adapt.BatchedBottleneck(2, features, recogniser.encoder, CLASSES)
    load(network, [layer | {"kernel": layer["kernel"].flatten(0, -2)} for layer in layers_of(variables)])
    agree("BatchedBottleneck", logits, network(tensors(windows)))


if __name__ == "__main__":
    print("PyTorch against mordjax, on the same weights and inputs")
    for name, streams in {"mlp": 1, "cnn": 1, "uda": 2, "ssda@10": 3}.items():
        paper(name, streams, np.random.default_rng(0))
    adapt(np.random.default_rng(0))
    bottleneck(np.random.default_rng(0))
