"""The one cache of compiled programs.

Its rule: a program is reused only if all of it is mordjax's own code. A user's encoder, loss, optimiser or
featurizer may read a global that has changed, so it is traced again for each job. If the trace turns out the
same, JAX finds the compiled form in its cache on disk. `trace_cache` lets some commands skip tracing too.
"""

import secrets
import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.stages import Compiled, Lowered

from mordjax.runtime.memory import release_memory
from mordjax.runtime.sharding import map_rows
from mordjax.runtime.threads import in_background
from mordjax.runtime.trace_cache import entry_for, read_entry, write_entry
from mordjax.runtime.tuning import CPU_OPTIONS, GPU_OPTIONS, full_precision, tuning_applies

Options = Mapping[str, Any]

CACHED_PROGRAMS = 64
COMPILER_THREADS = 2
"""For programs that are compiled ahead. More would gain nothing on few cores, and each takes much memory."""
_tracing = threading.RLock()
"""Tracing calls users' code, which need not be safe in two threads at once."""


class Program:
    """A function that is compiled once for each shape of its arguments."""

    def __init__(
        self, function: Callable[..., Any], options: Options, devices: int, identity: tuple[Any, ...] | None
    ) -> None:
        """`identity` is the function and the settings that it was made from, if all are mordjax's own."""
        self._function, self._options = function, options
        self._devices, self._identity = devices, identity
        self._compiled: dict[Any, Future[Compiled]] = {}
        self._results: dict[Any, Any] = {}

    def compile(self, *arguments: Any) -> Future[Compiled]:
        """Trace now, which checks the shapes, and compile in the background. Shapes can stand for arrays."""
        return self._compile_by(_compiler_pool().submit, arguments)

    def result_shapes(self, *arguments: Any) -> Any:
        """Known as soon as `compile` has traced it for these arguments. `trace_cache` does not keep them."""
        return self._results[_signature(arguments)]

    def _compile_by(self, submit: Callable[..., Any], arguments: tuple[Any, ...]) -> Future[Compiled]:
        signature = _signature(arguments)
        with _tracing:
            if signature in self._compiled:
                return self._compiled[signature]
            entry = entry_for(*self._identity, signature) if self._identity else None
            if stored := read_entry(entry):
                load = partial(deserialize_and_load, execution_devices=jax.local_devices()[: self._devices])
                self._compiled[signature] = submit(load, *stored)
            else:
                with full_precision():
                    lowered = jax.jit(_renamed(self._function) if entry else self._function).lower(*arguments)
                self._results[signature] = lowered.out_info
                self._compiled[signature] = submit(self._compile_and_keep, lowered, entry)
        return self._compiled[signature]

    def _compile_and_keep(self, lowered: Lowered, entry: Path | None) -> Compiled:
        compiled = _compile(lowered, self._options)
        release_memory()
        if entry:
            with suppress(ValueError, NotImplementedError):  # JAX cannot save every program.
                write_entry(entry, serialize(compiled))
        return compiled

    def __call__(self, *arguments: Any) -> Any:
        # The caller is waiting, so it does not queue behind programs that are wanted later.
        return self._compile_by(in_background, arguments).result()(*arguments)


def _signature(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    leaves, tree = jax.tree.flatten(arguments)
    return tree, tuple((np.shape(leaf), getattr(leaf, "dtype", type(leaf))) for leaf in leaves)


def get_program(
    function: Callable[..., Any], *parts: Hashable, devices: int | None = None, options: Options | None = None
) -> Program:
    """`function` with `parts` as its first arguments, to be compiled for the others.

    With `devices`, it maps over the first axis of those others, which that many devices share. `options` are
    for XLA on a CPU, beside the usual ones.
    """
    untuned = GPU_OPTIONS if jax.default_backend() == "gpu" else {}
    chosen = tuple((CPU_OPTIONS | dict(options or {}) if tuning_applies() else untuned).items())
    settings = jax.default_backend(), jax.config.values["jax_enable_x64"]
    make = _cached_program if is_own_code((function, *parts)) else _cached_program.__wrapped__
    return make(function, parts, devices, chosen, settings)


def is_own_code(part: object) -> bool:
    """Whether a value holds only plain settings and mordjax's own classes and functions, at any depth."""
    if part is None or isinstance(part, bool | int | float | str):
        return True
    if isinstance(part, tuple):
        return all(map(is_own_code, part))
    if not str(getattr(part, "__module__", "")).startswith("mordjax."):
        return False
    if is_dataclass(part):
        return all(is_own_code(getattr(part, field.name)) for field in fields(part) if field.name != "parent")
    return True


@lru_cache(maxsize=CACHED_PROGRAMS)
def _cached_program(
    function: Callable[..., Any],
    parts: tuple[Hashable, ...],
    devices: int | None,
    options: tuple[tuple[str, int | str], ...],
    settings: Hashable,
) -> Program:
    """`settings` only keeps apart the programs that JAX would trace differently."""
    bound: Any = partial(function, *parts)
    if devices is not None:
        bound = map_rows(bound, devices)
    bound.__name__ = function.__name__
    identity = (function, parts, devices, options, settings) if is_own_code((function, *parts)) else None
    return Program(bound, dict(options), devices or 1, identity)


def _renamed(function: Callable[..., Any]) -> Callable[..., Any]:
    """A new name makes JAX compile it. A program that came from JAX's cache is saved without its kernels."""
    renamed: Any = partial(function)
    renamed.__name__ = f"{function.__name__}_{secrets.token_hex(8)}"
    return renamed


@cache
def _compiler_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(COMPILER_THREADS)


def _compile(lowered: Lowered, options: Options) -> Compiled:
    """Options that this XLA does not know are dropped, and then all if need be."""
    try:
        return lowered.compile(dict(options))
    except jax.errors.JaxRuntimeError:
        if not options:
            raise
    known = {name: value for name, value in options.items() if _is_known(name, value)}
    return _compile(lowered, known if len(known) < len(options) else {})


@cache
def _is_known(name: str, value: Any) -> bool:
    try:
        jax.jit(lambda x: -x).lower(0.0).compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True
