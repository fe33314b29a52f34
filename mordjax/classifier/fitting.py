"""From a dataset to a model.

Two runs train side by side. One learns from everything and becomes the model. Its twin learns without a
held-out part, on which the score, the temperature and the threshold of `unknown` are then measured.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from mordjax.classifier.confidence import Novelty, fit_temperature
from mordjax.classifier.events import fit_event_rules
from mordjax.classifier.model import Model
from mordjax.classifier.network import Inputs, Network, blank_network, sample
from mordjax.classifier.novelty import fit_novelty, novelty_quantiles, refit_novelty
from mordjax.classifier.padding import shared_size
from mordjax.classifier.plan import FitPlan, prepare_fit
from mordjax.classifier.predictor import PathLike, content_id
from mordjax.classifier.provenance import provenance, usual_period
from mordjax.classifier.scores import BY_TWIN, MARKED, NEVER_SEEN, UNSEEN_LABELS, Score, Scorer
from mordjax.data import Dataset, Split, Starts, Timeline, Window, covered_frames
from mordjax.data.auditing import mismatch_notes
from mordjax.data.dataset import Selection
from mordjax.data.holdout import with_copies
from mordjax.data.ranges import DataRanges
from mordjax.errors import MordjaxError
from mordjax.features.on_demand import by_view
from mordjax.features.scene import reads_profile
from mordjax.pipeline import Executor
from mordjax.pipeline.execute import has_diverged
from mordjax.pipeline.prepare import classes_of, rows_in_use
from mordjax.pipeline.twins import describe_sides
from mordjax.pipeline.workload import labels_of
from mordjax.runtime import aligned_zeros, get_program
from mordjax.runtime.tuning import FAST_COMPILE_OPTIONS
from mordjax.training import Memento, Method, Trained, pack, remember
from mordjax.training.packing import packed_shape
from mordjax.training.thinning import thinned, visible


def fit(
    data: Dataset | PathLike,
    source: Selection | None = None,
    target: Selection | None = None,
    method: str | Method | None = None,
    *,
    window: Window | str | None = None,
    steps: int | None = None,
    seed: int = 0,
    group: str | None = None,
    channels: Sequence[str] | str | None = None,
    as_fold: bool = False,
) -> Model:
    """Train a model, and give it with its scores. It never learns from recordings marked `test`.

    Args:
        data: a dataset, or what `load_dataset` takes.
        source: factors' values, such as `{"height": 7}`, that choose the labelled recordings to learn from.
            By default, all that are not in the target.
        target: the place where the model will work.
        method: by default `robust`, or with a target `adapt` with whatever labels the target has.
        window: frames in a window, or `"clip"` for one example a row. By default 40, or clips where that
            would leave out over a tenth of the labelled rows.
        steps: training steps, in place of the method's own.
        group: the factor whose values the twin holds out whole; by default the people.
        channels: the channels to use; by default all.
        as_fold: for a caller that scores the model itself, as cross-validation does. No twin is trained, and
            data of a similar size shares the compiled program.
    """
    prepared = prepare_fit(data, source, target, method, window, steps, seed, group, channels)
    fitting = _Fitting(prepared.plan, as_fold)
    timeline, pair, method = fitting.timeline, fitting.pair, fitting.method

    learned = timeline.dataset.subset(np.unique(timeline.entry_of(fitting.learned)).tolist())
    recordings, featurizer = [entry.recording for entry in learned.entries], fitting.task.featurizer
    novelty, familiar = fitting.novelty()
    scores = tuple(score for score in (fitting.source_score(), fitting.target_score()) if score)
    return Model(
        classes=fitting.classes,
        featurizer=featurizer,
        network=fitting.network(fitting.trained),
        memento=fitting.memento,
        novelty=novelty,
        frame_period=usual_period(recordings),
        temperature=fitting.temperature(),
        familiar=familiar,
        scores=scores,
        notes=(*prepared.notes, *fitting.notes(scores)),
        provenance=provenance(
            learned,
            method=method.name,
            source=pair.source_name,
            target=pair.target_name or None,
            steps=method.steps,
            seed=seed,
        ),
        ranges=DataRanges.of(recordings, featurizer.channels, reads_profile(featurizer)),
        conventions=prepared.conventions,
        keeps_empty_frames=prepared.keeps_empty_frames or not featurizer.channels,
        event_rules=fit_event_rules(timeline, fitting.taught, featurizer),
        learned=np.array(
            [
                content_id(timeline.recordings[row], featurizer.channels)
                for row in np.unique(timeline.entry_of(fitting.taught))
            ]
        ),
    )


class _Fitting:
    """Making one trains the plan's runs. Its methods then measure them."""

    def __init__(self, plan: FitPlan, as_fold: bool) -> None:
        self.plan = plan = plan._replace(twin=None) if as_fold else plan
        self.as_fold = as_fold
        self._pad: Callable[[int], int] = shared_size if as_fold else int
        self.timeline, self.pair, run, self.task, self.classes = plan.model
        self.method, self.split = run.method, run.get_split()
        self.twin_split = plan.twin.run.get_split() if plan.twin else None
        seen = visible(self.method, self.split)
        self.learned, self.taught = (
            np.union1d(seen.source, seen.target),
            np.union1d(seen.source, seen.labelled),
        )
        self.labels = labels_of(plan.model)

        executor = Executor(plan.runs, pad=self._pad)
        self.views = [
            Inputs(view, self.timeline.lengths)
            for view in by_view(executor.features(plan.model), self.method.copies)
        ]
        self.inputs = self.views[0]
        self.scorer = Scorer(self.timeline, self.inputs, self.classes)
        self._blank = blank_network(
            self.method.recogniser(self.task.classes), self.task.featurizer, self.task.window
        )
        with ThreadPoolExecutor(1) as pool:  # Compile what follows while the runs compile.
            if isinstance(self.inputs.frames, np.ndarray):  # Otherwise it would compute the features twice.
                pool.submit(self._remember, self._blank)
            pool.submit(self.inputs.score, self._blank, self.learned[:1])
            self.trained, *others = (outcome.trained for _, outcome in executor if outcome.trained)
        if any(map(has_diverged, (self.trained, *others))):
            raise MordjaxError(f"{self.method.name} diverged. Try another --seed, or a lower learning rate.")
        self.twin = others[0] if others else None
        self.memento = self._remember(self.network(self.trained))

    def network(self, trained: Trained, at_source: bool = False) -> Network:
        """With the target's scaling, as the model will be used, or with the source's."""
        scaler = trained.source_scaler if at_source else trained.scaler
        return replace(self._blank, params=trained.params, state=trained.state, scaler=scaler)

    def temperature(self) -> float:
        if self.twin is None or self.twin_split is None:
            return 1.0
        held, timeline = self.twin_split.validation, self.timeline
        independent = len(covered_frames(held, timeline.lengths)) / timeline.examples(held).length.mean()
        logits = self.inputs.logits(self.network(self.twin, at_source=True), sample(held))
        return fit_temperature(logits, self.labels[sample(held)], independent)

    def novelty(self) -> tuple[Novelty, Any]:
        """The model's measure of novelty, and its quantiles over what the twin held out.

        The model itself would not do for those: it is far surer of the windows that it learned from.
        """
        own = self._fit_novelty(self.trained, self.split)
        if self.twin is None or self.twin_split is None:
            return own, None
        twins, network = self._fit_novelty(self.twin, self.twin_split), self.network(self.twin)
        if not self.method.sees_target:
            return own, novelty_quantiles(network, twins, self.views, self.twin_split.validation)
        return own, novelty_quantiles(network, twins, self.views[:1], self._held_of_target())

    def source_score(self) -> Score | None:
        place = self.pair.source_name
        if self.method.scaling != "source":
            place += ", with the source's own scaling"
        if marked := self._marked_score(
            self.network(self.trained, True), self.split.validation, place, self.pair.source
        ):
            return marked
        if self.twin is None or self.twin_split is None:
            return None
        network, held_out = self.network(self.twin, at_source=True), self.plan.twin_parts.held_out
        return self.scorer.score(network, self.twin_split.validation, place, BY_TWIN, held_out)

    def target_score(self) -> Score | None:
        """The best evidence: marked recordings, else those whose labels some run did not see."""
        network, place, timeline = self.network(self.trained), self.pair.target_name, self.timeline
        if marked := self._marked_score(network, self.split.test, place, self.pair.target):
            return marked
        if not self.method.label_percent:
            in_source = timeline.frames_of(self.pair.source)
            starts = timeline.windows_of(self.pair.target)
            starts = starts[timeline.whole(~with_copies(timeline, in_source))[starts]]
            how = UNSEEN_LABELS if self.method.adapts else NEVER_SEEN
            held_out = describe_sides(timeline, self.split.source, starts, self.plan.factors)
            return self.scorer.score(network, starts, place, how, held_out, self.pair.target)
        if self.twin is None or self.twin_split is None:
            return None
        held_out = self.plan.twin_parts.held_out_of_target
        return self.scorer.score(self.network(self.twin), self.twin_split.test, place, BY_TWIN, held_out)

    def notes(self, scores: tuple[Score, ...]) -> list[str]:
        timeline, place = self.timeline, self.pair.target_name
        used = timeline.dataset.subset(rows_in_use(timeline.dataset, self.pair))
        notes = Timeline(used, timeline.window).notes() + mismatch_notes(used)
        if self.as_fold:
            notes.append("It was trained as one fold, so it has no held-out score and is not calibrated.")
        elif self.twin is None:
            notes.append(
                "No recordings could be held out, so there is no held-out score from them and "
                "confidence is not calibrated. Record three of each class, or use a shorter --window."
            )
        if place and not any(score.place == place for score in scores):
            notes.append(f"No score in {place}: it has no labelled window to test on.")
        present = classes_of(timeline, timeline.windows_of(self.pair.target))
        if untaught := [name for name in present if name not in self.classes]:
            notes.append(f"{place} has classes that the model was not taught: {', '.join(untaught)}.")
        answers = self.inputs.logits(self.network(self.trained), sample(self.learned)).argmax(axis=1)
        if not np.ptp(answers):
            notes.append(
                f"Collapsed: it always answers {self.classes[answers[0]]}. Try more --steps or "
                "another --seed."
            )
        return notes

    def _marked_score(
        self, network: Network, starts: Starts, place: str, rows: tuple[int, ...]
    ) -> Score | None:
        marked = [row for row in rows if self.timeline.dataset.entries[row].split == "test"]
        held_out = describe_sides(self.timeline, self.learned, starts, self.plan.factors)
        return self.scorer.score(network, starts, place, MARKED, held_out, marked)

    def _fit_novelty(self, trained: Trained, split: Split) -> Novelty:
        labelled, in_target = (
            split.source if self.method.use_source else split.labelled,
            visible(self.method, split).target,
        )
        views = self.views[:1] if len(in_target) else self.views
        known = fit_novelty(self.network(trained, at_source=True), views, labelled, self.labels)
        return (
            refit_novelty(self.network(trained), self.inputs, in_target, known) if len(in_target) else known
        )

    def _held_of_target(self) -> Starts:
        starts = self.timeline.windows_of(self.pair.target)
        return starts[self.plan.twin_parts.parts.test[starts]]

    def _remember(self, network: Network) -> Memento:
        """It needs only the labelled frames, undegraded."""
        supervised = replace(self.method, copies=0, loss=None, self_training=None, scaling="source")
        frames, lengths = self.inputs
        seen = visible(supervised, thinned(self.method, self.split, self.labels, lengths))
        out = aligned_zeros(1, self._pad(packed_shape(seen, lengths, 1)[1]), *frames.shape[1:])
        data = pack(supervised, [frames], self.labels, seen, lengths, out)
        program = get_program(remember, self.method.program(), self.task, options=FAST_COMPILE_OPTIONS)
        return jax.device_get(program(network.params, data, network.state))
