"""The one place that batches runs: `vmap` within a device, `shard_map` across devices, chunk after chunk."""

import hashlib
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from functools import partial
from itertools import cycle, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from mordjax.data.frames import Lengths
from mordjax.data.splits import Split
from mordjax.features.blocks import Features, view_count
from mordjax.features.on_demand import Views, by_view
from mordjax.models import MLP, Conv1D
from mordjax.runtime import aligned_zeros, by_device, get_program, setup
from mordjax.runtime.memory import release_memory
from mordjax.runtime.threads import in_background
from mordjax.training.eval_data import EvalIndex, EvalSize, Scores, score_held, score_in_pieces
from mordjax.training.loop import Memento
from mordjax.training.method import Hyper, Method
from mordjax.training.packing import pack, packed_shape
from mordjax.training.run import Trained, train
from mordjax.training.streams import RunData, Task
from mordjax.training.thinning import thinned, visible

CPU_WIDTH = 2
"""Runs of the paper's networks in one `vmap` on a core. It is fixed, so that a run always rounds alike."""
ACCELERATOR_WIDTH = 256
ACCELERATOR_BYTES = 2 << 30
LARGE_DATASET = 200_000
"""With more frames than this, memory comes before speed: see `Layout`."""
DEVICE_BYTES, LARGE_DEVICE_BYTES = 512 << 20, 256 << 20
"""For each device, the packed frames that may be in flight: usually, and for a large dataset."""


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


Chunk = Sequence[Sequence[Run]]
"""What trains at once: for each training, the runs that share it."""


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


def train_run(
    method: Method, task: Task, key: Array, hyper: Hyper, data: RunData, start: Start | None
) -> Trained:
    resumed, state = (None, None) if start is None else ((start.params, start.memento), start.state)
    return train(method, task, key, data, hyper, resumed, state)


class Layout:
    """The shapes in which runs of one program go to the devices. Finding them traces nothing.

    The runs of a large dataset are scored afterwards, in pieces. Large runs have fewer others beside them.
    `pad` may raise the frames that a run's arrays have room for, which changes no weight.
    """

    def __init__(
        self,
        task: Task,
        labels: NDArray[np.int32],
        runs: Sequence[Run],
        lengths: Lengths,
        width: int | None = None,
        pad: Callable[[int], int] = int,
    ) -> None:
        setup()
        (method,) = {run.method.program() for run in runs}
        self.method, self.is_large = method, len(labels) > LARGE_DATASET
        self.groups: list[Sequence[Run]] = []
        """Neighbours that share their training."""
        self.eval_size, shapes = EvalSize(), set()
        views = view_count(task.featurizer, method.copies)
        for _, alike in groupby(((run, run.get_split()) for run in runs), lambda pair: _training(*pair)):
            group, splits = zip(*alike, strict=True)
            self.groups.append(group)
            shapes.add(packed_shape(thinned(method, splits[0], labels, lengths), lengths, views))
            if not self.is_large:
                self.eval_size = EvalSize._make(map(max, self.eval_size, EvalIndex(splits, lengths).size))
        self.views, capacity = map(max, zip(*shapes, strict=True))
        self.capacity, self.frame_bytes = pad(capacity), 4 * math.prod(task.featurizer.shape)

        frame = self.views * self.frame_bytes
        per_window = 8 * task.window * frame + 16 * method.steps
        run_bytes = method.batch_size * per_window + (self.capacity + self.eval_size.frames) * (frame + 32)
        devices, widest = chunk_shape(method, len(self.groups), 3 * run_bytes)
        width = width or widest
        room = jax.local_device_count() * (LARGE_DEVICE_BYTES if self.is_large else DEVICE_BYTES)
        fitting = max(1, room // (width * self.capacity * frame))
        self.devices = min(devices, fitting) if jax.default_backend() == "cpu" else devices
        self.chunk = self.devices * width
        self.buffers = (
            2 if fitting >= 2 * self.devices and len(self.groups) > self.chunk and not self.is_large else 1
        )
        """With two, a chunk is packed while the one before it trains."""


class Batch:
    """Runs that share one compiled program (`Method.program`). Iterating gives each `Outcome` in order.

    `frames` are the features of a `Timeline`'s recordings, and `labels` its labels. Making a batch traces the
    program, which checks its shapes, and starts compiling it in the background. `frames` may be a function
    that gives them, which is called on iterating, so that they are computed while the program compiles.
    Neighbouring runs that differ only in what they are tested on are trained once. Clips need the timeline's
    `lengths`. `layout` is the runs' own, if the caller has made it already.
    """

    def __init__(
        self,
        task: Task,
        frames: Views | Callable[[], Views],
        labels: NDArray[np.int32],
        runs: Sequence[Run],
        width: int | None = None,
        start: Start | None = None,
        lengths: Lengths | None = None,
        layout: Layout | None = None,
    ) -> None:
        setup()
        self.task, self.labels, self._frames, self._start = task, labels, frames, start
        self._lengths = task.window if lengths is None else lengths
        self.layout = layout = layout or Layout(task, labels, runs, self._lengths, width)
        self.method, self.chunk = layout.method, layout.chunk
        program = partial(get_program, devices=layout.devices)
        training, (arguments, held) = program(train_run, self.method, task), self._argument_shapes()
        self._compiled, self._scoring = training.compile(*arguments), None
        if held:  # As a program of its own, it serves every method with this recogniser.
            trained = jax.tree.map(self._on_devices, training.result_shapes(*arguments)._replace(losses=None))
            scoring = program(score_held, self.method.recogniser(task.classes), task.window)
            self._scoring = scoring.compile(trained, held)
        if layout.is_large:  # Two programs that compile at once can take more memory than a run.
            wait([self._compiled])
            release_memory()

    def __iter__(self) -> Iterator[Outcome]:
        frames = self._frames() if callable(self._frames) else self._frames
        groups = self.layout.groups
        chunks = [groups[first : first + self.chunk] for first in range(0, len(groups), self.chunk)]
        wait(filter(None, (self._compiled, self._scoring)))
        release_memory()
        last = time.perf_counter()
        train_chunks = self._in_turn if self.layout.is_large else self._overlapped
        # Each core has its own run. LAPACK's threads would wait for each other, a hundred times as long.
        with threadpool_limits(1, "blas"):
            for indices, results in train_chunks(frames, chunks):
                before, last = last, time.perf_counter()
                yield from self._outcomes(frames, indices, results, last - before)

    def _overlapped(self, frames: Views, chunks: Sequence[Chunk]) -> Iterator[tuple[list[EvalIndex], Any]]:
        """The devices train a chunk while the caller handles the last, and can still hear Ctrl-C."""
        running = deque[tuple[list[EvalIndex], Future[Any]]]()
        # Fresh memory for each chunk would cost more than filling it.
        buffers = cycle(self._buffer(self.chunk) for _ in range(self.layout.buffers))
        for groups in chunks:
            if self.layout.buffers == 1:
                wait([future for _, future in running])
            indices, arguments = self._pack(frames, groups, next(buffers))
            running.append((indices, in_background(self._train, arguments)))
            if len(running) > 1:
                indices, future = running.popleft()
                yield indices, future.result()
        yield from ((indices, future.result()) for indices, future in running)

    def _in_turn(self, frames: Views, chunks: Sequence[Chunk]) -> Iterator[tuple[list[EvalIndex], Any]]:
        """A chunk's arrays are freed before it is scored."""
        for groups in chunks:
            release_memory()
            indices, arguments = self._pack(frames, groups, self._buffer(self.chunk))
            results = in_background(self._train, arguments).result()
            del arguments
            release_memory()
            yield indices, results

    def _train(self, arguments: Any) -> Any:
        given, held = arguments
        trained = self._compiled.result()(*given)
        scored = self._scoring.result()(trained._replace(losses=None), held) if self._scoring else ()
        return jax.device_get((trained, scored))

    def _on_devices(self, like: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(like.shape, like.dtype, sharding=by_device(self.layout.devices))

    def _argument_shapes(self) -> Any:
        """Frames with no features pack at no cost, and give every size but that of the last axis."""
        featurizer, copies = self.task.featurizer, self.method.copies
        views = (view_count(featurizer, copies),) if copies else ()
        hollow = np.zeros((len(self.labels), *views, *featurizer.shape[:-1], 0), np.float32)

        def full(x: Any) -> jax.ShapeDtypeStruct:
            shape = self.chunk, *(size or featurizer.shape[-1] for size in x.shape[1:])
            return self._on_devices(jax.ShapeDtypeStruct(shape, x.dtype))

        return jax.tree.map(full, self._pack(hollow, self.layout.groups[:1], self._buffer(1, hollow=True))[1])

    def _buffer(self, rows: int, hollow: bool = False) -> Features:
        *axes, features = self.task.featurizer.shape
        return aligned_zeros(rows, self.layout.views, self.layout.capacity, *axes, 0 if hollow else features)

    def _pack(self, frames: Views, groups: Chunk, buffer: Features) -> tuple[list[EvalIndex], Any]:
        """Both programs' arguments, with the frames in `buffer`. The last group fills any spare rows."""
        window, plain, rows = self._lengths, by_view(frames, self.method.copies)[0], []
        indices = [EvalIndex([run.get_split() for run in group], window) for group in groups]
        for (run, *_), index, out in zip(groups, indices, buffer, strict=False):
            data: Any = pack(run.method, frames, self.labels, index.splits[0], window, out)
            held = index.pack(plain, self.layout.eval_size) if self.layout.eval_size.frames else None
            hyper = Hyper._make(map(np.float32, run.method.hyper))
            rows.append((run_key(run.seed, run.source), hyper, data._replace(frames=None), held, self._start))
        for spare in buffer[len(groups) :]:
            spare[:] = buffer[len(groups) - 1]
            rows.append(rows[-1])
        keys, hypers, data, held, starts = jax.tree.map(lambda *x: np.stack(x), *rows)
        return indices, ((keys, hypers, data._replace(frames=buffer), starts), held)

    def _outcomes(
        self, frames: Views, indices: Sequence[EvalIndex], results: Any, seconds: float
    ) -> Iterator[Outcome]:
        share = seconds / sum(len(index.splits) for index in indices)
        for row, index in enumerate(indices):
            trained, scored = jax.tree.map(itemgetter(row), results)
            for split in index.splits:
                validation, test = (
                    self._score(frames, trained, split)
                    if self.layout.is_large
                    else index.scores(split, scored)
                )
                yield Outcome(split, jax.tree.map(np.copy, trained), validation, test, share)

    def _score(self, frames: Views, trained: Trained, split: Split) -> list[Scores | None]:
        recogniser, plain = self.method.recogniser(self.task.classes), by_view(frames, self.method.copies)[0]
        sides = (trained._replace(scaler=trained.source_scaler), split.validation), (trained, split.test)
        return [
            score_in_pieces(recogniser, scaled, self.task.window, plain, starts, self._lengths)
            for scaled, starts in sides
        ]


def _training(run: Run, split: Split) -> tuple[object, ...]:
    """All that a run's weights depend on, beside its program."""
    return run.seed, run.source, run.method.hyper, *(part.tobytes() for part in visible(run.method, split))
