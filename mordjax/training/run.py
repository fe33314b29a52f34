"""One training run, as a pure function from (method, key, arrays) to a trained state."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
from jax import Array

from mordjax.features import Scaler
from mordjax.features.noise import cheap_key
from mordjax.training.descent import Descent, draw_batches
from mordjax.training.method import Hyper, Method
from mordjax.training.profile import Profile, fit_profile, matched_scaler, target_moments
from mordjax.training.rounds import POOL_WINDOWS, ROUNDS, Rounds
from mordjax.training.streams import RunData, Stream, Task

ORIGIN_WINDOWS = 128


class Trained(NamedTuple):
    params: Any
    """The recogniser's parameters."""
    scaler: Scaler
    """For frames from the target."""
    source_scaler: Scaler
    losses: Array
    """The objective at each step."""


class Memento(NamedTuple):
    """What stands in for the source's recordings when a trained recogniser moves to a new place."""

    profile: Profile
    origin: Array
    """The source's mean embedding."""


def train(
    method: Method,
    task: Task,
    key: Array,
    data: RunData,
    hyper: Hyper | None = None,
    start: tuple[Any, Memento] | None = None,
) -> Trained:
    """Train one recogniser. Pure: `jit` and `vmap` it over `key`, `data` and `hyper` as you like.

    With `start`, a recogniser's parameters and its `remember`ed source, a self-training method goes on from
    there, and `data` holds no source.
    """
    hyper = method.hyper if hyper is None else hyper
    profile = fit_profile(task, data.frames, _taught(data)) if start is None else start[1].profile
    scaler, moments = profile.scaler, None
    if method.scaling != "source" and data.target is not None:
        moments = target_moments(profile, data.target.sample_frames(data.frames, task.window))
        scaler = matched_scaler(profile, moments, profile.mix)
    rounds = min(ROUNDS, method.steps)
    if method.self_trains and data.target is not None:
        method = replace(method, steps=method.steps - method.steps % rounds)
        data = data._replace(target=data.target.sample(POOL_WINDOWS))

    # Self-training first learns the source; a trained recogniser only waits for its scaler to settle.
    warm_rounds = (rounds // 2 if start is None else rounds // 5) if method.self_trains else 0
    descent = Descent(method, task, hyper, profile, data, warm_rounds * (method.steps // rounds))
    init_key, draw_key = jax.random.split(cheap_key(key))
    draws = draw_batches(method, draw_key, data)
    state = descent.start(init_key, draws, None if start is None else start[0])
    if method.self_trains:
        origin = partial(_origin, method, task, profile, data) if start is None else lambda _: start[1].origin
        matching = moments if method.scaling == "matched" else None
        course = Rounds(descent, origin, matching, rounds, warm_rounds, fresh=start is None)
        state, scaler, losses = course.run(state, draws, scaler)
    else:
        state, losses = descent.run(state, draws, scaler)
    return Trained(descent.params(state), scaler, profile.scaler, losses)


def remember(method: Method, task: Task, params: Any, data: RunData) -> Memento:
    """Sum up the source of a finished run, for `train`'s `start`."""
    profile = fit_profile(task, data.frames, _taught(data))
    return Memento(profile, _origin(method, task, profile, data, params))


def _taught(data: RunData) -> Stream:
    stream = data.source or data.labelled
    assert stream is not None, "without labelled windows, a run needs `start`"
    return stream


def _origin(method: Method, task: Task, profile: Profile, data: RunData, params: Any) -> Array:
    windows = _taught(data).sample(ORIGIN_WINDOWS).windows(data.frames, task.window)
    embeddings: Any = method.recogniser(task.classes).apply({"params": params}, profile.scaler(windows))[0]
    return embeddings.mean(axis=0)
