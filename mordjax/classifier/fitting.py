"""From a dataset to a model.

Two runs train side by side. One learns from everything and becomes the model. Its twin learns without a
held-out part, on which the score, the temperature and the threshold of `unknown` are then measured.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import jax
import numpy as np

from mordjax.classifier.assessment import Frames, acclimatise, examine, familiarity, grade, survey
from mordjax.classifier.confidence import fit_temperature, quantiles
from mordjax.classifier.course import Course, plan_course
from mordjax.classifier.model import Model, PathLike, Score
from mordjax.classifier.network import Network, blank_network, sample
from mordjax.classifier.recordings import check_seed, provenance, unlike, usual_period
from mordjax.compiling import QUICKLY
from mordjax.data import load_dataset
from mordjax.data.auditing import mismatch_notes
from mordjax.data.dataset import Dataset, Selection
from mordjax.data.frames import WINDOW, covered_frames
from mordjax.data.splits import Split
from mordjax.errors import MordjaxError
from mordjax.features import blank_features, featurize
from mordjax.features.blocks import by_view
from mordjax.training import Batch, Method, Run, Task, Trained, pack, remember, setup
from mordjax.training.packing import visible

BY_TWIN = "held out from a twin of this model; the model itself learned from them too"
MARKED = "marked test"
UNSEEN_LABELS = "it adapted to their points, and never saw their labels"

# It runs once, on a small sample, so optimising it would cost more than it saves.
_remember = jax.jit(
    remember, static_argnums=(0, 1), compiler_options={"xla_backend_optimization_level": 0} | QUICKLY
)


def fit(
    data: Dataset | PathLike,
    source: Selection | None = None,
    target: Selection | None = None,
    method: str | Method | None = None,
    *,
    window: int = WINDOW,
    steps: int | None = None,
    seed: int = 0,
) -> Model:
    """Train a model. It never learns from recordings marked `test`.

    Args:
        data: a dataset, or what `load_dataset` takes.
        source: factors' values, such as `{"height": 7}`, that choose the labelled recordings to learn from.
            By default, all that are not in the target.
        target: the place where the model will work.
        method: by default `robust`, or with a target `adapt` with whatever labels the target has.
        window: frames in a window.
        steps: training steps, in place of the method's own.
    """
    check_seed(seed)
    setup()
    course = plan_course(load_dataset(data), source or {}, target or {}, method, window, seed)
    method = course.method if steps is None else replace(course.method, steps=steps)
    timeline = course.timeline
    task = Task(method.featurizer(timeline.dataset.channels), window, len(course.classes))
    views = blank_features(task.featurizer, len(timeline), method.copies)
    frames = by_view(views, method.copies)[0]

    splits = [split._replace(validation=split.source[:0], test=split.source[:0]) for split in course.splits]
    runs = [Run(method, seed, course.pair.source_name, split._replace) for split in splits]
    batch = Batch(task, views, course.labels, runs)
    featurize(task.featurizer, timeline.recordings, method.copies, views)
    # The memento needs only the labelled frames, undegraded.
    taught = pack(
        replace(method, copies=0, loss=None, scaling="source"), frames, course.labels, splits[0], window
    )
    blank = blank_network(method.recogniser(task.classes), task.featurizer, window)
    with ThreadPoolExecutor(1) as pool:  # Compile what follows while the batch compiles.
        pool.submit(_remember, method.program(), task, blank.params, taught)
        pool.submit(blank.score, frames, splits[0].source[:1])
        final, *twins = (outcome.trained for outcome in batch)
    if not all(np.isfinite(x).all() for x in jax.tree.leaves([final, twins])):
        raise MordjaxError(f"{method.name} diverged. Try another --seed, or a lower learning rate.")

    at_source = blank._replace(params=final.params, scaler=final.source_scaler)
    model = Model(
        course.classes,
        task.featurizer,
        at_source,
        jax.device_get(_remember(method.program(), task, final.params, taught)),
        survey(
            at_source, frames, course.labels, splits[0].source if method.use_source else splits[0].labelled
        ),
        usual_period(timeline.dataset.entries),
        provenance=provenance(
            timeline.dataset,
            method=method.name,
            source=course.pair.source_name,
            target=course.pair.target_name or None,
            steps=method.steps,
            seed=seed,
        ),
    )
    scores = examine(model, course.marked_source, _source_title(course), MARKED)
    if twins:
        model = _calibrate(model, twins[0], course, frames, course.splits[1])
        scores = scores or list(model.scores)
    # From here on, both are as they will be used: with the target's scaling.
    model = replace(model, network=at_source._replace(scaler=final.scaler))
    twin = (
        replace(model, network=blank._replace(params=twins[0].params, scaler=twins[0].scaler))
        if twins
        else None
    )
    if len(seen := visible(method, splits[0]).target):
        familiar = familiarity(twin, frames, course.splits[1].target, course.splits[1].test) if twin else None
        model = replace(model, novelty=acclimatise(model, frames, seen), familiar=familiar)
    model = replace(model, scores=(*scores, *_target_scores(model, twin, course, frames)))
    return replace(model, notes=tuple(_notes(model, course, frames, bool(twins))))


def _source_title(course: Course) -> str:
    return course.pair.source_name + ", with the source's own scaling" * (course.method.scaling != "source")


def _calibrate(model: Model, twin: Trained, course: Course, frames: Frames, split: Split) -> Model:
    network: Network = model.network._replace(params=twin.params, scaler=twin.source_scaler)
    held, novelty = sample(split.validation), survey(network, frames, course.labels, split.source)
    embeddings, logits = network.score(frames, held)
    independent = len(covered_frames(split.validation, model.window)) / model.window
    words = _source_title(course), BY_TWIN
    return replace(
        model,
        temperature=fit_temperature(logits, course.labels[held], independent),
        familiar=quantiles(novelty(embeddings, logits)),
        scores=tuple(grade(network, model.classes, course.timeline, frames, split.validation, *words)),
    )


def _target_scores(model: Model, twin: Model | None, course: Course, frames: Frames) -> list[Score]:
    """The best evidence that there is: marked recordings, else those whose labels some run did not see."""
    place, method = course.pair.target_name, course.method
    if scores := examine(model, [e for e in course.target if e.split == "test"], place, MARKED):
        return scores
    if not method.label_percent:
        unseen = unlike(course.target, [course.timeline.dataset.entries[i] for i in course.pair.source])
        how = UNSEEN_LABELS if method.adapts else "never seen"
        return examine(model, unseen, place, how)
    if twin is None:
        return []
    held = course.splits[1].test[course.timeline.labelled[course.splits[1].test]]
    return grade(twin.network, model.classes, course.timeline, frames, held, place, BY_TWIN)


def _notes(model: Model, course: Course, frames: Frames, calibrated: bool) -> list[str]:
    notes, place = course.timeline.notes() + mismatch_notes(course.timeline.dataset), course.pair.target_name
    if not calibrated:
        notes.append(
            "No recordings could be held out, so there is no held-out score from them and confidence is not "
            "calibrated. Record three of each class, or use a shorter --window."
        )
    if place and not any(score.place == place for score in model.scores):
        notes.append(f"No score in {place}: it has no labelled window to test on.")
    if untaught := sorted({e.label for e in course.target if e.label not in (None, *model.classes)}, key=str):
        notes.append(f"{place} has classes that the model was not taught: {', '.join(map(str, untaught))}.")
    lessons = sample(np.union1d(course.splits[0].source, visible(course.method, course.splits[0]).target))
    answers = np.unique(model.network.score(frames, lessons, lambda _, logits: logits.argmax(axis=1)))
    if len(answers) == 1:
        notes.append(
            f"Collapsed: it always answers {model.classes[answers[0]]}. Try more --steps or another --seed."
        )
    return notes
