"""Work that overlaps other work. XLA and NumPy release the interpreter's lock, so threads suffice."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


def in_background(work: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """`work(*arguments)`, begun now on a thread of its own."""
    thread = ThreadPoolExecutor(1)
    future = thread.submit(work, *arguments)
    thread.shutdown(wait=False)
    return future
