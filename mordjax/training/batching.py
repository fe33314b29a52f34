"""The one place that batches runs: `vmap` within a device, `shard_map` across devices, chunk after chunk."""

import hashlib
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, lru_cache
from itertools import cycle, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from mordjax.compiling import aligned_empty, by_device, for_each_row
from mordjax.data.splits import Split
from mordjax.features.blocks import by_view
from mordjax.training.devices import setup
from mordjax.training.exam import Exam, Scores, Syllabus
from mordjax.training.method import Hyper, Method
from mordjax.training.packing import capacity, pack, round_up, visible
from mordjax.training.run import Trained, train
from mordjax.training.streams import RunData, Task

ACCELERATOR_WIDTH = 256
ACCELERATOR_BYTES = 2 << 30


class Run(NamedTuple):
    """`split` is called when needed, more than once, so that a long list of runs holds no arrays."""

    method: Method
    seed: int
    source: str
    """The source's name, which with the seed decides the weights and the batches."""
    split: Callable[[], Split]


class Outcome(NamedTuple):
    split: Split
    trained: Trained
    validation: Scores | None
    test: Scores | None
    seconds: float
    """This run's share of the time that its chunk took."""


def run_key(seed: int, source: str) -> NDArray[np.uint32]:
    """Key data from the seed and the source's name, never from a place in a batch."""
    return np.frombuffer(hashlib.sha256(f"{seed}:{source}".encode()).digest()[:8], "<u4")


def chunk_shape(runs: int, bytes_per_run: int) -> tuple[int, int]:
    """(devices, runs on each). A core is fastest with one run, which stays in its cache; a GPU wants many."""
    devices = min(jax.local_device_count(), runs)
    if jax.default_backend() == "cpu":
        return devices, 1
    widest = max(1, min(ACCELERATOR_WIDTH, ACCELERATOR_BYTES // bytes_per_run))
    chunks = -(-runs // (devices * widest))
    return devices, -(-runs // (devices * chunks))


@lru_cache(maxsize=32)
def _program(method: Method, task: Task, devices: int) -> Any:
    def run(key: Array, hyper: Hyper, data: RunData, exam: Exam | None) -> Any:
        trained = train(method, task, key, data, hyper)
        return trained, exam.score(method.recogniser(task.classes), trained, task.window) if exam else ()

    return for_each_row(run, devices)


@cache
def _compilers() -> ThreadPoolExecutor:
    """Two at a time: more would finish no sooner on few cores, and each takes a few hundred megabytes."""
    return ThreadPoolExecutor(2)


def _in_background(work: Callable[..., Any], *arguments: Any) -> Future[Any]:
    thread = ThreadPoolExecutor(1)
    future = thread.submit(work, *arguments)
    thread.shutdown(wait=False)
    return future


def _training(run: Run, split: Split) -> tuple[object, ...]:
    """All that a run's weights depend on, beside its program."""
    return run.seed, run.source, run.method.hyper, *(part.tobytes() for part in visible(run.method, split))


class Batch:
    """Runs that share one compiled program (`Method.program`). Iterating gives their outcomes, in order.

    `frames` and `labels` are those of a `Timeline`. Making a batch traces the program, which checks its
    shapes, and starts compiling it in the background; so make every batch first, then iterate over each.
    The values of `frames` are not read until then, so they may be computed in between.
    Neighbouring runs that differ only in what they are tested on are trained once.
    """

    def __init__(
        self,
        task: Task,
        frames: NDArray[np.float32],
        labels: NDArray[np.int32],
        runs: Sequence[Run],
        width: int | None = None,
    ) -> None:
        setup()
        (self.method,) = {run.method.program() for run in runs}
        self.task, self.frames, self.labels = task, frames, labels
        self._groups: list[Sequence[Run]] = []
        self._capacity = self._exam_capacity = 0
        for _, alike in groupby(((run, run.split()) for run in runs), lambda pair: _training(*pair)):
            group, splits = zip(*alike, strict=True)
            self._groups.append(group)
            self._capacity = max(self._capacity, capacity(self.method, splits[0], task.window))
            self._exam_capacity = max(self._exam_capacity, round_up(Syllabus(splits, task.window).frames))
        devices, widest = chunk_shape(len(self._groups), self._bytes_per_run())
        self.chunk = devices * (width or widest)
        # A user's code may read a global that has changed since it was last traced.
        parts = (self.method.encoder, self.method.loss or train)
        ours = all(getattr(part, "__module__", "").startswith("mordjax.") for part in parts)
        program = (_program if ours else _program.__wrapped__)(self.method, task, devices)
        self._compiled = _compilers().submit(program.lower(*self._shapes(devices)).compile)

    def wait(self) -> None:
        """Return once the program is compiled."""
        self._compiled.result()

    def __iter__(self) -> Iterator[Outcome]:
        program, running, last = self._compiled.result(), deque[Any](), time.perf_counter()
        # Two chunks are in flight, and fresh memory for each would cost more than filling it.
        rooms = cycle(self._room(self.frames, self.chunk) for _ in range(2))
        for first in range(0, len(self._groups) + self.chunk, self.chunk):
            # The devices train this chunk while the caller handles the last, and can still hear Ctrl-C.
            if groups := self._groups[first : first + self.chunk]:
                syllabi, arguments = self._pack(self.frames, groups, next(rooms))
                running.append((syllabi, _in_background(lambda x: jax.device_get(program(*x)), arguments)))
            if first:
                syllabi, future = running.popleft()
                results, before, last = future.result(), last, time.perf_counter()
                yield from _outcomes(syllabi, results, last - before)

    def _bytes_per_run(self) -> int:
        frame, frames = self.frames[0].nbytes, self._capacity + self._exam_capacity
        per_window = 8 * self.task.window * frame + 16 * self.method.steps
        return 3 * (self.method.batch_size * per_window + frames * (frame + 32))

    def _shapes(self, devices: int) -> Any:
        """Of the program's arguments. Frames with no features pack at no cost, and give every other size."""
        hollow, features = self.frames[..., :0], self.frames.shape[-1]

        def full(x: Any) -> jax.ShapeDtypeStruct:
            shape = self.chunk, *(size or features for size in x.shape[1:])
            return jax.ShapeDtypeStruct(shape, x.dtype, sharding=by_device(devices))

        return jax.tree.map(full, self._pack(hollow, self._groups[:1], self._room(hollow, 1))[1])

    def _room(self, frames: NDArray[np.float32], rows: int) -> NDArray[np.float32]:
        views, _, *features = by_view(frames, self.method.copies).shape
        return aligned_empty(rows, views, self._capacity, *features)

    def _pack(
        self, frames: NDArray[np.float32], groups: Sequence[Sequence[Run]], room: NDArray[np.float32]
    ) -> tuple[list[Syllabus], Any]:
        """The program's arguments, with the frames in `room`. The last group fills any spare rows."""
        window, plain, rows = self.task.window, by_view(frames, self.method.copies)[0], []
        syllabi = [Syllabus([run.split() for run in group], window) for group in groups]
        for i, out in enumerate(room):
            run, syllabus = groups[row := min(i, len(groups) - 1)][0], syllabi[row]
            data: Any = pack(run.method, frames, self.labels, syllabus.splits[0], window, out)
            exam = syllabus.exam(plain, self._exam_capacity) if self._exam_capacity else None
            hyper = Hyper._make(map(np.float32, run.method.hyper))
            rows.append((run_key(run.seed, run.source), hyper, data._replace(frames=None), exam))
        keys, hypers, data, exams = jax.tree.map(lambda *x: np.stack(x), *rows)
        return syllabi, (keys, hypers, data._replace(frames=room), exams)


def _outcomes(syllabi: Sequence[Syllabus], results: Any, seconds: float) -> Iterator[Outcome]:
    share = seconds / sum(len(syllabus.splits) for syllabus in syllabi)
    for row, syllabus in enumerate(syllabi):
        trained, scored = jax.tree.map(itemgetter(row), results)
        for split in syllabus.splits:
            validation, test = syllabus.scores(split, scored)
            yield Outcome(split, jax.tree.map(np.copy, trained), validation, test, share)
