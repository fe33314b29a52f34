"""The time and memory that runs will take, and the refusal of those that cannot fit.

The constants were measured on a CPU, with nothing compiled beforehand. `experiments/speed/large.py`
checks them. Any encoder of a user's is taken to cost what the TCN does.
"""

import math
from typing import NamedTuple

import jax
import numpy as np

from mordjax.data import Split
from mordjax.errors import MordjaxError
from mordjax.models import MLP, BottleneckTCN, Conv1D
from mordjax.pipeline.prepare import PreparedRun
from mordjax.pipeline.trees import forests_at_once, training_windows
from mordjax.pipeline.workload import FeatureSet, Group, Workload
from mordjax.runtime import block_devices
from mordjax.runtime.memory import memory_in_use, memory_limit, release_memory
from mordjax.runtime.programs import COMPILER_THREADS
from mordjax.training.batching import Layout
from mordjax.training.ensemble import FEWEST_STEPS, MOST_STEPS, USUAL_EXAMPLES, usual_specialist_steps
from mordjax.training.thinning import frame_count

MB, GB = 10**6, 10**9
FIXED_BYTES, PROGRAM_BYTES = 330 * MB, 50 * MB
ACTIVATION_BYTES = 4_000
"""For each frame of a step's windows, beside its features."""
EMBEDDING_BYTES = 800

# In seconds of one core.
FIXED_SECONDS = 5.0
COMPILE_SECONDS = {"features": 4.0, "network": 4.0, "specialists": 3.0, "self-training": 2.0}
FEATURE_SECONDS = 1.6e-9
"""For one feature of one point. A frame costs ten points more."""
MLP_WINDOW_SECONDS, CNN_VALUE_SECONDS, TCN_FRAME_SECONDS = 0.5e-6, 4.5e-9, 2.6e-6
BOTTLENECK_FRAME_SECONDS = 1.0e-6
SCORE_SECONDS, KERNEL_SCORE_SECONDS = 2e-6, 20e-6
TREE_SECONDS = 0.7e-6
"""For one example in one tree, times the root of a frame's features. It includes the trial forests."""
SAMPLE_PASSES, SAMPLED_WINDOWS = 4, 500_000
"""Calibrating a model costs about as much as scoring its data so many times, up to so many windows."""
SELF_TRAINING_STEPS = 0.7
"""What an ensemble's self-training costs, as a multiple of its first steps."""


class Estimate(NamedTuple):
    seconds: float
    """From the end of reading, on this machine's cores if nothing else uses them."""
    core_seconds: float
    """The same work on one core."""
    peak_bytes: int
    """Of the whole process."""
    advice: str
    """What would shrink the largest part of that memory."""

    def __str__(self) -> str:
        memory = f"{self.peak_bytes / GB:.1f} GB of the {memory_limit() / GB:.1f} GB of memory here"
        if jax.default_backend() != "cpu":
            return f"Estimate: about {memory}. Times are known only for a CPU."
        return f"Estimate: about {_duration(self.seconds)}, and {memory}."

    def with_scoring(self, prepared: PreparedRun, examples: int) -> "Estimate":
        """With what `fit` does after training: it scores these examples, and samples for its calibration."""
        each = KERNEL_SCORE_SECONDS if prepared.run.method.specialists else SCORE_SECONDS
        samples = min(SAMPLE_PASSES * len(prepared.timeline.starts), SAMPLED_WINDOWS)
        more = COMPILE_SECONDS["network"] + each * (examples + samples)
        return self._replace(
            seconds=self.seconds + more / block_devices(), core_seconds=self.core_seconds + more
        )

    def check(self) -> None:
        if self.peak_bytes > (limit := memory_limit()):
            raise MordjaxError(
                f"This needs about {self.peak_bytes / GB:.1f} GB of memory, and the limit here is "
                f"{limit / GB:.1f} GB. {self.advice}, or use a machine or a job with more memory."
            )


class _Cost(NamedTuple):
    """Of a group of runs."""

    compiling: float
    running: float
    cores: int
    frame_bytes: int
    step_bytes: int = 0


def estimate(workload: Workload) -> Estimate:
    """For a process that has read the dataset, and has yet to train."""
    costs = [
        _network_cost(workload, group, group.layout) if group.layout else _trees_cost(group)
        for group in workload.groups
    ]
    features = {wanted: group.runs[0] for group in workload.groups for wanted in workload.feature_sets(group)}
    held = [wanted for wanted in features if wanted.is_held]
    largest = max(costs, key=lambda cost: cost.frame_bytes + cost.step_bytes, default=_Cost(0, 0, 1, 0))
    if is_large := any(wanted.in_large_dataset for wanted in features):
        release_memory()
    parts = {
        "Use fewer recordings": memory_in_use(),
        "Use fewer recordings, --channels or methods": sum(s.size for s in held) + largest.frame_bytes,
        "Lower --batch-size or --window": largest.step_bytes,
    }
    cores = jax.local_device_count()
    compiling = sum(cost.compiling for cost in costs) + COMPILE_SECONDS["features"] * len(features)
    featurizing = sum(s.frames * s.views * _frame_seconds(s, features[s]) for s in held)
    compilers = 1 if is_large else min(cores, COMPILER_THREADS)
    stages = [(FIXED_SECONDS, 1), (compiling, compilers), (featurizing, block_devices())]
    stages += [(cost.running, cost.cores) for cost in costs]
    return Estimate(
        sum(seconds / used for seconds, used in stages),
        sum(seconds for seconds, _ in stages),
        sum(parts.values()) + FIXED_BYTES + PROGRAM_BYTES * len(costs),
        max(parts, key=parts.__getitem__),
    )


def _network_cost(workload: Workload, group: Group, layout: Layout) -> _Cost:
    """The first run stands for all."""
    first, method = group.runs[0], layout.method
    split, features = first.run.get_split(), workload.feature_set(first)
    scored = len(split.validation) + len(split.test)
    streams = method.use_source + bool(method.label_percent) + (method.loss is not None)
    streams += method.self_training is not None and not method.specialists
    windows = method.batch_size * streams
    width = layout.chunk // layout.devices
    trainings = width * math.ceil(len(layout.groups) / width)

    running = trainings * windows * _steps(first, split, layout) * _window_seconds(first)
    running += len(group.runs) * scored * (KERNEL_SCORE_SECONDS if method.specialists else SCORE_SECONDS)
    if not features.is_held:
        frames = len(layout.groups) * layout.views * layout.capacity + len(group.runs) * scored
        running += frames * _frame_seconds(features, first)
    stages = {"network": True, "specialists": method.specialists, "self-training": method.self_training}
    compiling = sum(COMPILE_SECONDS[stage] for stage, is_used in stages.items() if is_used)

    # A step reads its own scaled copy of the first view, and scoring makes three of its frames.
    packed = layout.capacity * layout.frame_bytes * (layout.buffers * layout.views + (not method.augment))
    held_out = layout.eval_size.frames * (3 * layout.frame_bytes + EMBEDDING_BYTES)
    per_frame = 4 * layout.frame_bytes + (0 if type(method.encoder) in (MLP, Conv1D) else ACTIVATION_BYTES)
    step = windows * (first.task.window * per_frame + 16 * method.steps)
    return _Cost(compiling, running, layout.devices, layout.chunk * (packed + held_out), layout.chunk * step)


def _steps(prepared: PreparedRun, split: Split, layout: Layout) -> float:
    method = layout.method
    if not method.specialists:
        return method.steps
    timeline, taught = prepared.timeline, np.union1d(split.source, split.labelled)
    frames = min(frame_count(taught, timeline.lengths), layout.capacity)
    examples = frames / timeline.examples(taught).length.mean() if frames else 0
    growth = min(max((examples / USUAL_EXAMPLES) ** 0.5, FEWEST_STEPS), MOST_STEPS)
    general = method.steps * (1 + SELF_TRAINING_STEPS * bool(method.self_training))
    return general + growth * usual_specialist_steps(method, prepared.task)


def _window_seconds(prepared: PreparedRun) -> float:
    """To learn from one window."""
    method, task = prepared.run.method, prepared.task
    if type(method.encoder) is MLP:
        return MLP_WINDOW_SECONDS
    if type(method.encoder) is Conv1D:
        return CNN_VALUE_SECONDS * task.window * math.prod(task.featurizer.shape)
    each = BOTTLENECK_FRAME_SECONDS if type(method.encoder) is BottleneckTCN else TCN_FRAME_SECONDS
    return each * max(method.crop * task.window, 4)


def _trees_cost(group: Group) -> _Cost:
    first = group.runs[0]
    split, trees = first.run.get_split(), first.run.method.trees
    examples = sum(len(training_windows(first, part)) for part in (split.source, split.labelled))
    forests = len({(p.run.seed, p.pair.source, p.run.method.label_percent and p.pair) for p in group.runs})
    forests = max(forests, len(group.runs) // len({p.pair for p in group.runs}))  # Each fold has its own.
    features, scored = (
        math.prod(first.task.featurizer.shape),
        len(group.runs) * (len(split.validation) + len(split.test)),
    )
    running = forests * trees * examples * features**0.5 * TREE_SECONDS + scored * KERNEL_SCORE_SECONDS
    # A tree has about a node for each example, and an example about ten statistics of each feature.
    size = examples * (trees * (64 + 8 * first.task.classes) + 10 * 4 * features)
    return _Cost(0, running, jax.local_device_count(), forests_at_once(first) * size)


def _frame_seconds(features: FeatureSet, prepared: PreparedRun) -> float:
    """To compute one view of a frame."""
    timeline = prepared.timeline
    points = sum(int(recording.offsets[-1]) for recording in timeline.recordings) / len(timeline)
    return FEATURE_SECONDS * (points + 10) * len(features.featurizer.names)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(5 * round(seconds / 5), 5)} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 6_000 else f"{seconds / 3_600:.1f} hours"
