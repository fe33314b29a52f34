"""Work that overlaps other work. XLA and NumPy release the interpreter's lock, so threads suffice."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax


def in_background[Result](work: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """`work(*arguments)`, begun now on a thread of its own, in the caller's floating-point precision."""
    # JAX's context managers change a setting for one thread only.
    x64, products = (jax.config.values[name] for name in ("jax_enable_x64", "jax_default_matmul_precision"))

    def with_settings() -> Result:
        with jax.enable_x64(x64), jax.default_matmul_precision(products):
            return work(*arguments)

    thread = ThreadPoolExecutor(1)
    future = thread.submit(with_settings)
    thread.shutdown(wait=False)
    return future
