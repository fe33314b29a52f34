"""The one place that batches runs: `vmap` within a device, `shard_map` across devices, chunk after chunk."""

import hashlib
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from mordjax.data.frames import Lengths
from mordjax.data.splits import Split
from mordjax.features.blocks import Features, by_view, view_count
from mordjax.models import MLP, Conv1D
from mordjax.runtime import aligned_zeros, by_device, get_program, setup
from mordjax.training.eval_data import EvalData, EvalIndex, EvalSize, Scores
from mordjax.training.loop import Memento
from mordjax.training.method import Hyper, Method
from mordjax.training.packing import capacity, pack, visible
from mordjax.training.run import Trained, train
from mordjax.training.streams import RunData, Task

CPU_WIDTH = 2
"""Runs of the paper's networks in one `vmap` on a core. It is fixed, so that a run always rounds alike."""
ACCELERATOR_WIDTH = 256
ACCELERATOR_BYTES = 2 << 30


class Start(NamedTuple):
    """A trained recogniser for a run to go on from, without its source."""

    params: Any
    state: dict[str, Any]
    memento: Memento


class Run(NamedTuple):
    method: Method
    seed: int
    source: str
    """The source's name, which with the seed decides the weights and the batches."""
    split: Split | Callable[[], Split]
    """A function is called when needed, more than once, so that a long list of runs holds no arrays."""

    def get_split(self) -> Split:
        return self.split() if callable(self.split) else self.split


class Outcome(NamedTuple):
    split: Split
    trained: Trained | None
    """None for `trees`."""
    validation: Scores | None
    test: Scores | None
    seconds: float
    """This run's share of the time that its chunk took."""


def run_key(seed: int, source: str) -> NDArray[np.uint32]:
    """Key data from the seed and the source's name, never from a place in a batch."""
    return np.frombuffer(hashlib.sha256(f"{seed}:{source}".encode()).digest()[:8], "<u4")


def chunk_shape(method: Method, runs: int, bytes_per_run: int) -> tuple[int, int]:
    """(devices, runs on each). A GPU wants many; a core's cache holds a few small networks, or one large."""
    if jax.default_backend() == "cpu":
        width = CPU_WIDTH if type(method.encoder) in (MLP, Conv1D) else 1
        return min(jax.local_device_count(), -(-runs // width)), width
    devices = min(jax.local_device_count(), runs)
    widest = max(1, min(ACCELERATOR_WIDTH, ACCELERATOR_BYTES // bytes_per_run))
    chunks = -(-runs // (devices * widest))
    return devices, -(-runs // (devices * chunks))


def train_and_score(
    method: Method,
    task: Task,
    key: Array,
    hyper: Hyper,
    data: RunData,
    held: EvalData | None,
    start: Start | None,
) -> tuple[Trained, tuple[Array, ...]]:
    """One run, and the embeddings and logits of the windows that it was not given."""
    resumed, state = (None, None) if start is None else ((start.params, start.memento), start.state)
    trained = train(method, task, key, data, hyper, resumed, state)
    return trained, held.score(method.recogniser(task.classes), trained, task.window) if held else ()


class Batch:
    """Runs that share one compiled program (`Method.program`). Iterating gives each `Outcome` in order.

    `frames` are the features of a `Timeline`'s recordings, and `labels` its labels. Making a batch traces the
    program, which checks its shapes, and starts compiling it in the background. `frames` may be a function
    that gives them, which is called on iterating, so that they are computed while the program compiles.
    Neighbouring runs that differ only in what they are tested on are trained once. Clips need the timeline's
    `lengths`.
    """

    def __init__(
        self,
        task: Task,
        frames: Features | Callable[[], Features],
        labels: NDArray[np.int32],
        runs: Sequence[Run],
        width: int | None = None,
        start: Start | None = None,
        lengths: Lengths | None = None,
    ) -> None:
        setup()
        (self.method,) = {run.method.program() for run in runs}
        self.task, self.labels, self._frames, self._start = task, labels, frames, start
        self._groups: list[Sequence[Run]] = []
        self._lengths = task.window if lengths is None else lengths
        self._capacity, self._eval_size = 0, EvalSize()
        for _, alike in groupby(((run, run.get_split()) for run in runs), lambda pair: _training(*pair)):
            group, splits = zip(*alike, strict=True)
            self._groups.append(group)
            self._capacity = max(self._capacity, capacity(self.method, splits[0], self._lengths))
            self._eval_size = EvalSize._make(map(max, self._eval_size, EvalIndex(splits, self._lengths).size))
        devices, widest = chunk_shape(self.method, len(self._groups), self._bytes_per_run())
        self.chunk = devices * (width or widest)
        program = get_program(train_and_score, self.method, task, devices=devices)
        self._compiled = program.compile(*self._argument_shapes(devices))

    def __iter__(self) -> Iterator[Outcome]:
        frames = self._frames() if callable(self._frames) else self._frames
        program, running, last = self._compiled.result(), deque[Any](), time.perf_counter()
        # Two chunks are in flight, and fresh memory for each would cost more than filling it.
        buffers = cycle(self._buffer(frames, self.chunk) for _ in range(2))
        for first in range(0, len(self._groups) + self.chunk, self.chunk):
            # The devices train this chunk while the caller handles the last, and can still hear Ctrl-C.
            if groups := self._groups[first : first + self.chunk]:
                indices, arguments = self._pack(frames, groups, next(buffers))
                running.append((indices, _in_background(lambda x: jax.device_get(program(*x)), arguments)))
            if first:
                indices, future = running.popleft()
                results, before, last = future.result(), last, time.perf_counter()
                yield from _outcomes(indices, results, last - before)

    def _bytes_per_run(self) -> int:
        frame = (
            4 * view_count(self.task.featurizer, self.method.copies) * math.prod(self.task.featurizer.shape)
        )
        per_window = 8 * self.task.window * frame + 16 * self.method.steps
        return 3 * (
            self.method.batch_size * per_window + (self._capacity + self._eval_size.frames) * (frame + 32)
        )

    def _argument_shapes(self, devices: int) -> Any:
        """Frames with no features pack at no cost, and give every size but that of the last axis."""
        featurizer, copies = self.task.featurizer, self.method.copies
        views = (view_count(featurizer, copies),) if copies else ()
        hollow = np.zeros((len(self.labels), *views, *featurizer.shape[:-1], 0), np.float32)

        def full(x: Any) -> jax.ShapeDtypeStruct:
            shape = self.chunk, *(size or featurizer.shape[-1] for size in x.shape[1:])
            return jax.ShapeDtypeStruct(shape, x.dtype, sharding=by_device(devices))

        return jax.tree.map(full, self._pack(hollow, self._groups[:1], self._buffer(hollow, 1))[1])

    def _buffer(self, frames: Features, rows: int) -> Features:
        views, _, *features = by_view(frames, self.method.copies).shape
        return aligned_zeros(rows, views, self._capacity, *features)

    def _pack(
        self, frames: Features, groups: Sequence[Sequence[Run]], buffer: Features
    ) -> tuple[list[EvalIndex], Any]:
        """The program's arguments, with the frames in `buffer`. The last group fills any spare rows."""
        window, plain, rows = self._lengths, by_view(frames, self.method.copies)[0], []
        indices = [EvalIndex([run.get_split() for run in group], window) for group in groups]
        for i, out in enumerate(buffer):
            row = min(i, len(groups) - 1)
            run, index = groups[row][0], indices[row]
            data: Any = pack(run.method, frames, self.labels, index.splits[0], window, out)
            held = index.pack(plain, self._eval_size) if self._eval_size.frames else None
            hyper = Hyper._make(map(np.float32, run.method.hyper))
            rows.append((run_key(run.seed, run.source), hyper, data._replace(frames=None), held, self._start))
        keys, hypers, data, held, starts = jax.tree.map(lambda *x: np.stack(x), *rows)
        return indices, (keys, hypers, data._replace(frames=buffer), held, starts)


def _in_background(work: Callable[..., Any], *arguments: Any) -> Future[Any]:
    thread = ThreadPoolExecutor(1)
    future = thread.submit(work, *arguments)
    thread.shutdown(wait=False)
    return future


def _training(run: Run, split: Split) -> tuple[object, ...]:
    """All that a run's weights depend on, beside its program."""
    return run.seed, run.source, run.method.hyper, *(part.tobytes() for part in visible(run.method, split))


def _outcomes(indices: Sequence[EvalIndex], results: Any, seconds: float) -> Iterator[Outcome]:
    share = seconds / sum(len(index.splits) for index in indices)
    for row, index in enumerate(indices):
        trained, scored = jax.tree.map(itemgetter(row), results)
        for split in index.splits:
            validation, test = index.scores(split, scored)
            yield Outcome(split, jax.tree.map(np.copy, trained), validation, test, share)
