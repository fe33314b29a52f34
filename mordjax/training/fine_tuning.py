"""An ensemble's self-training: its general network is fine-tuned on the target, where that is safe."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from mordjax.adaptation import PseudoLabels, pseudo_label
from mordjax.adaptation.source_stats import (
    likelier_mix,
    matched_scaler,
    mix_distance,
    mix_trust,
    unexplained_shift,
)
from mordjax.features import Scaler
from mordjax.training.loop import FIRST_DROPPED, POOL_WINDOWS, Loop, Progress, recognise_pool
from mordjax.training.method import Method
from mordjax.training.optimiser import with_schedule
from mordjax.training.prototypes import independent_windows
from mordjax.training.sampling import draw_windows
from mordjax.training.streams import Stream, either

ROUND_STEPS = 0.08
"""As a share of the general network's first steps."""
AUGMENTATION = 0.1
"""As a multiple of the first steps'. The target is at hand, so the network need not bear other places."""
RATE_DECLINE = 0.6
TARGET_RATIO = 3
"""Unlabelled windows in a batch, for each of the source's."""
HOME_WINDOWS = 256
MOST_ERRORS = 0.05
"""Of the general network on its own labels, for its pseudo-labels to be worth learning."""
FEWEST_EXAMPLES = 6
"""Of the target for each class, without overlap, for its clusters to mean something."""
MOST_MIX = 0.15
"""The `mix_distance` past which pseudo-labels would split a common class among the rare ones."""
FAR_SHIFT = 0.5
"""The `unexplained_shift` from which a target is too far for the specialists."""
DROPPED = 0.1
"""The share of each class's last pseudo-labels, the least confident, that the kernel does not learn."""
AS_IT_IS, RESCALED = -2, -1
"""Two rounds come first that only label the target. Inside the loop, they need no code compiled for them."""


class Adapted(NamedTuple):
    variables: dict[str, Any]
    scaler: Scaler
    pool: Stream
    """The target's windows that have a confident pseudo-label."""
    is_kept: Array
    """If false, `variables` and `scaler` are as they were."""


def self_train(
    method: Method,
    general: Loop,
    trained: Progress,
    moments: tuple[Array, Array] | None,
    is_needed: Array,
    key: Array,
) -> Adapted:
    """Each round labels the pool anew, rescales the target if it has `moments`, and takes its steps.

    Pseudo-labels are no better than the general network. Where that cannot fit even its own labels, the
    specialists know more, unless the target is far from them. So there it takes no round. It also takes
    none unless `is_needed`.
    """
    _, task, data, stats, hyper, _, role = general
    assert data.target is not None
    pool, home = data.target.sample(POOL_WINDOWS), data.taught.sample(HOME_WINDOWS)
    is_enough = independent_windows(task, data.target) >= FEWEST_EXAMPLES * task.classes
    rounds, round_steps = method.rounds - method.warm_up_rounds, max(round(ROUND_STEPS * method.steps), 1)
    own = replace(
        method,
        steps=rounds * round_steps,
        batch_size=max(method.batch_size // (1 + TARGET_RATIO), 2),
        copies=0,
        loss=None,
    )
    hyper = hyper._replace(augmentation=AUGMENTATION * hyper.augmentation)
    own = with_schedule(
        own,
        hyper,
        lambda step: step % round_steps / round_steps,
        lambda step: 1 - RATE_DECLINE * step / own.steps,
    )
    data = data._replace(target=pool)
    init_key, draw_key = jax.random.split(key)
    loop = Loop(own, task, data, stats, hyper, draw_windows(own, draw_key, data, TARGET_RATIO), role)
    both = jax.tree.map(
        lambda a, b: jnp.concatenate([a, b]) if a.ndim else a + b, home._replace(labels=None), pool
    )

    is_far = jnp.bool_(False)
    if moments is not None and data.labelled is None:
        is_far = unexplained_shift(stats, moments) > FAR_SHIFT

    # Labels put the borders in the right places already, and a class may form several clusters.
    cluster_weight = jnp.where(data.labels_every_class(task.classes), 0, hyper.cluster_weight)

    def label(progress: Progress) -> tuple[PseudoLabels, Array]:
        """The pool's pseudo-labels, and the share of errors on the labelled windows."""
        embeddings, logits = recognise_pool(loop, progress.state.variables, progress.scaler, both)
        origin, answers = embeddings[:HOME_WINDOWS].mean(axis=0), logits[:HOME_WINDOWS].argmax(axis=1)
        found = pseudo_label(
            embeddings[HOME_WINDOWS:], logits[HOME_WINDOWS:], origin, stats.mix, cluster_weight
        )
        return found, jnp.mean(answers != home.labels)

    def one_round(state: tuple[Array, Progress, PseudoLabels, Array]) -> Any:
        index, progress, found, _ = state
        if moments is not None:
            mix = jnp.where(index == RESCALED, likelier_mix(stats, moments, found.mix), found.mix)
            matched = matched_scaler(stats, moments, mix, mix_trust(stats, mix))
            progress = progress._replace(scaler=either(index >= RESCALED, matched, progress.scaler))
        left = 1 - index.astype(jnp.float32) / rounds
        weights = TARGET_RATIO * found.weights(FIRST_DROPPED * left, hyper.label_smoothing)
        first, stop = jnp.maximum(index, 0) * round_steps, (index + 1) * round_steps
        progress = loop.take_steps(progress, first, stop, loop.draws, weights.astype(jnp.float32))
        found, errors = label(progress)
        is_worthwhile = ((errors <= MOST_ERRORS) & is_enough) | is_far
        is_alike = mix_distance(stats, found.mix) <= MOST_MIX
        return index + 1, progress, found, jnp.where(index == AS_IT_IS, is_worthwhile, is_alike)

    blank = PseudoLabels(jnp.zeros(POOL_WINDOWS, jnp.int32), jnp.zeros(POOL_WINDOWS, jnp.float32), stats.mix)
    start = jnp.int32(AS_IT_IS), loop.resume(init_key, trained), blank, is_needed
    _, tuned, found, is_kept = lax.while_loop(lambda state: (state[0] < rounds) & state[3], one_round, start)

    variables, scaler = either(is_kept, *((each.state.variables, each.scaler) for each in (tuned, trained)))
    is_confident = found.rank >= DROPPED
    confident = pool._replace(labels=found.labels).take(jnp.nonzero(is_confident, size=POOL_WINDOWS)[0])
    return Adapted(variables, scaler, confident._replace(count=is_confident.sum(dtype=jnp.int32)), is_kept)
