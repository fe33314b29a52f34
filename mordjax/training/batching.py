"""The one place that batches runs: `vmap` within a device, `shard_map` across devices, chunk after chunk."""

import hashlib
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, lru_cache, reduce
from itertools import cycle, groupby
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from mordjax.compiling import aligned_empty, by_device, for_each_row
from mordjax.data.frames import Starts
from mordjax.data.splits import Split
from mordjax.training.devices import setup
from mordjax.training.method import Hyper, Method
from mordjax.training.packing import (
    by_view,
    capacity,
    frame_count,
    pack,
    pack_frames,
    relocate,
    round_up,
    visible,
)
from mordjax.training.run import Trained, train
from mordjax.training.scoring import score_windows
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


class Scores(NamedTuple):
    """A row for each window of a part."""

    embeddings: NDArray[np.float32]
    logits: NDArray[np.float32]


class Outcome(NamedTuple):
    split: Split
    trained: Trained
    validation: Scores | None
    test: Scores | None
    seconds: float
    """This run's share of the time that its chunk took."""


class Exam(NamedTuple):
    """The frames to score once training is over. The first `source_frames` of them are the source's."""

    frames: Array
    source_frames: Array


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
        trained = train(method, task, jax.random.wrap_key_data(key, impl="threefry2x32"), data, hyper)
        if exam is None:
            return trained, None
        is_source = np.arange(len(exam.frames), dtype=np.int32) < exam.source_frames
        scaler = trained.source_scaler.where(is_source, trained.scaler, exam.frames.ndim)
        recogniser = method.recogniser(task.classes)
        return trained, score_windows(recogniser, trained.params, None, scaler(exam.frames), task.window)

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


def _lesson(run: Run, split: Split) -> tuple[object, ...]:
    """All that a run's weights depend on, beside its program."""
    return run.seed, run.source, run.method.hyper, *(part.tobytes() for part in visible(run.method, split))


def _examined(splits: Sequence[Split]) -> tuple[Starts, Starts]:
    """The source's windows, and the targets', that any of these splits scores."""
    validation, test = zip(*((split.validation, split.test) for split in splits), strict=True)
    return reduce(np.union1d, validation), reduce(np.union1d, test)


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
        (method,) = {run.method.program() for run in runs}
        self.task, self.frames, self.labels = task, frames, labels
        self.groups: list[Sequence[Run]] = []
        self.capacity = self.exam_capacity = 0
        for _, alike in groupby(((run, run.split()) for run in runs), lambda pair: _lesson(*pair)):
            group, splits = zip(*alike, strict=True)
            self.groups.append(group)
            self.capacity = max(self.capacity, capacity(method, splits[0], task.window))
            examined = sum(frame_count(starts, task.window) for starts in _examined(splits))
            self.exam_capacity = max(self.exam_capacity, round_up(examined))
        self.method, views = method, by_view(method, frames)
        self.frame_shape = len(views), self.capacity, *views.shape[2:]
        per_step = 3 * method.batch_size * (8 * task.window * frames[0].nbytes + 16 * method.steps)
        per_frame = frames[0].nbytes + 32
        devices, widest = chunk_shape(
            len(self.groups), per_step + 3 * per_frame * (self.capacity + self.exam_capacity)
        )
        self.chunk = devices * (width or widest)
        # A user's code may read a global that has changed since it was last traced.
        parts = (method.encoder, method.loss or train)
        ours = all(getattr(part, "__module__", "").startswith("mordjax.") for part in parts)
        program = (_program if ours else _program.__wrapped__)(method, task, devices)
        # Frames with no features are packed at no cost, and give every other size.
        room = np.empty((1, *self.frame_shape[:-1], 0), np.float32)
        shapes = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(
                (self.chunk, *(size or frames.shape[-1] for size in x.shape[1:])),
                x.dtype,
                sharding=by_device(devices),
            ),
            self._arguments(frames[..., :0], runs[:1], [[runs[0].split()]], room),
        )
        self._compiled = _compilers().submit(program.lower(*shapes).compile)

    def wait(self) -> None:
        """Return once the program is compiled."""
        self._compiled.result()

    def __iter__(self) -> Iterator[Outcome]:
        program, running, last = self._compiled.result(), deque[Any](), time.perf_counter()
        # Two chunks are in flight, and fresh memory for each would cost more than filling it.
        rooms = cycle(aligned_empty(self.chunk, *self.frame_shape) for _ in range(2))
        for first in range(0, len(self.groups) + self.chunk, self.chunk):
            # The devices train this chunk while the caller handles the last, and can still hear Ctrl-C.
            if groups := self.groups[first : first + self.chunk]:
                splits = [[run.split() for run in group] for group in groups]
                arguments = self._arguments(self.frames, [group[0] for group in groups], splits, next(rooms))
                running.append((splits, _in_background(lambda x: jax.device_get(program(*x)), arguments)))
            if first:
                splits, results = running.popleft()
                (trained, scored), before, last = results.result(), last, time.perf_counter()
                yield from self._unstack(splits, trained, scored, (last - before) / sum(map(len, splits)))

    def _arguments(
        self, frames: NDArray[np.float32], runs: Sequence[Run], splits: Sequence[Sequence[Split]], room: Any
    ) -> Any:
        """A row for each row of `room`, which takes the frames. The last run fills any that are spare."""
        window, plain, rows = self.task.window, by_view(self.method, frames)[:1], []
        for i, out in enumerate(room):
            run, tested, exam = runs[min(i, len(runs) - 1)], splits[min(i, len(runs) - 1)], None
            if self.exam_capacity:
                parts, paper = (
                    _examined(tested),
                    np.empty((1, self.exam_capacity, *plain.shape[2:]), np.float32),
                )
                boundary: Any = np.int32(frame_count(parts[0], window))
                exam = Exam(pack_frames(plain, parts, window, paper)[0], boundary)
            data: Any = pack(run.method, frames, self.labels, tested[0], window, out)
            hyper = Hyper._make(map(np.float32, run.method.hyper))
            rows.append((run_key(run.seed, run.source), hyper, data._replace(frames=None), exam))
        keys, hypers, data, exams = jax.tree.map(lambda *x: np.stack(x), *rows)
        return keys, hypers, data._replace(frames=room), exams

    def _unstack(
        self, groups: Sequence[Sequence[Split]], trained: Trained, scored: Any, seconds: float
    ) -> Iterator[Outcome]:
        window = self.task.window
        for i, splits in enumerate(groups):
            parts = _examined(splits)
            firsts = 0, frame_count(parts[0], window)
            for split in splits:
                validation, test = (
                    Scores(*(x[i][first + relocate(starts, part, window)] for x in scored))
                    if len(starts)
                    else None
                    for starts, part, first in zip((split.validation, split.test), parts, firsts, strict=True)
                )
                own = jax.tree.map(lambda x, i=i: x[i].copy(), trained)
                yield Outcome(split, own, validation, test, seconds)
