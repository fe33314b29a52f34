"""Moving a model to a new place from unlabelled recordings, without the data that it learned from.

It is the self-training of `adapt`, with the model's memento standing in for the source.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from mordjax.classifier.applying import read_dataset
from mordjax.classifier.network import Inputs, Network, sample
from mordjax.classifier.novelty import novelty_quantiles, refit_novelty
from mordjax.classifier.predictor import PathLike, Predictor, was_learned
from mordjax.classifier.provenance import place_name, provenance, usual_period
from mordjax.classifier.scores import LEARNED, MARKED, UNSEEN_LABELS, Scorer
from mordjax.data import Dataset, Pair, Starts, Timeline
from mordjax.data.conventions import settle_units
from mordjax.data.dataset import Selection
from mordjax.data.defaults import at_one_rate
from mordjax.data.ranges import DataRanges
from mordjax.data.splits import marked_parts, split_pair
from mordjax.errors import MordjaxError
from mordjax.features.featurizers import RichFeatures
from mordjax.features.on_demand import by_view
from mordjax.features.scene import featurizer_parts, reads_profile
from mordjax.features.windows import window_rows
from mordjax.models import TCN
from mordjax.models.kernel import KernelRidge
from mordjax.models.networks import Ensemble, nearness
from mordjax.pipeline import Executor, PreparedRun
from mordjax.pipeline.execute import has_diverged, without_scoring
from mordjax.pipeline.prepare import check_seed
from mordjax.pipeline.twins import describe_sides, twin_parts
from mordjax.recording.rates import is_known, usual_known_period
from mordjax.runtime import setup
from mordjax.runtime.tuning import full_precision
from mordjax.training import Method, Run, Task, Trained, get_method
from mordjax.training.batching import Start
from mordjax.training.fine_tuning import AUGMENTATION

STEPS = 300
LEARNING_RATE, ENSEMBLE_RATE = 1e-3, 3e-3
HOME_WINDOWS = 256
ABSENT, SCARCE = 0.15, 0.4
"""As the rarest class's presence rises between these, the scaler moves; from there to 1, the weights do."""
CROWDED = 0.25, 0.4
"""As one class exceeds its share of the source by between these, the others cease to count as present."""

Presence = NDArray[np.float64]
"""Each class's share of the answers in the new place, over its share of the source."""


def retarget[AnyModel: Predictor](
    model: AnyModel, data: Dataset | PathLike, target: Selection, seed: int
) -> AnyModel:
    check_seed(seed)
    setup()
    data = read_dataset(model, data).in_name_order()
    _, conventions = settle_units([entry.recording for entry in data.entries])
    pair, factors = Pair((), data.indices(target), "", place_name(data, target)), tuple(data.resolve(target))
    notes = list(_departures(model, data.subset(pair.target)))
    known = model.frame_period if is_known(model.frame_period) else None
    periods = (
        data.entries[row].recording.frame_period for row in pair.target if data.entries[row].split != "test"
    )
    data = at_one_rate(data, known or usual_known_period(periods) or model.frame_period)
    place = data.subset(pair.target)

    timeline, method = Timeline(data, model.window), _method(model)
    held_out = twin_parts(timeline, pair, factors, None, False, len(model.classes), seed).parts
    whole, kept = (split_pair(timeline, parts, pair, seed) for parts in (marked_parts(timeline), held_out))
    if not len(whole.target):
        raise MordjaxError(
            f"{data.name}, {pair.target_name}: no recording that is not marked test holds a "
            f"{timeline.example_name}. Record for longer in the new place."
        )
    task = Task(model.featurizer, model.network.window, len(model.classes))
    splits = [split for split in (whole, kept) if len(split.target)]
    runs = [
        PreparedRun(timeline, pair, Run(method, seed, "", split), task, model.classes) for split in splits
    ]
    start = Start(model.network.params, model.network.state, model.memento)
    executor = Executor([without_scoring(run) for run in runs], start=start)
    inputs = Inputs(by_view(executor.features(runs[0]), method.copies)[0], timeline.lengths)
    (network, presence), *twins = (
        _blend(model, done.trained, inputs, splits[i].target) for i, done in executor
    )

    familiar = None
    for twin, _ in twins:
        novelty, starts = refit_novelty(twin, inputs, kept.target, model.novelty), whole.target
        familiar = novelty_quantiles(twin, novelty, [inputs], starts[held_out.test[starts]])
    scorer, is_learned = Scorer(timeline, inputs, model.classes), was_learned(model, timeline.recordings)
    new = [row for row in pair.target if not is_learned[row]]
    marked = [row for row in new if data.entries[row].split == "test"]
    tested, adapted_to = (
        starts[~is_learned[timeline.entry_of(starts)]] for starts in (whole.test, whole.target)
    )
    sides = describe_sides(timeline, whole.target, tested, factors)
    score = (
        scorer.score(network, tested, pair.target_name, MARKED, sides, marked)
        or scorer.score(network, adapted_to, pair.target_name, UNSEEN_LABELS, "", new)
        or scorer.score(network, whole.target, pair.target_name, LEARNED, "", pair.target)
    )
    notes += Timeline(place, model.window).notes() + _presence_notes(model, presence)
    if not score:
        notes.append(f"No score in {pair.target_name}: it has no labelled window to test on.")

    learned = data.subset(np.unique(timeline.entry_of(whole.target)).tolist())
    recordings = [entry.recording for entry in learned.entries]
    step = provenance(learned, target=pair.target_name, steps=method.steps, seed=seed)
    history = {
        "simulated": bool(model.provenance.get("simulated")) or data.simulated,
        "retargeted": [*model.provenance.get("retargeted", ()), step],
    }
    return replace(
        model,
        network=network,
        novelty=refit_novelty(network, inputs, whole.target, model.novelty),
        familiar=familiar,
        frame_period=usual_period(recordings),
        scores=(score,) if score else (),
        notes=tuple(notes),
        provenance={**model.provenance, **history},
        ranges=model.ranges.union(DataRanges.of(recordings, model.channels, reads_profile(model.featurizer))),
        conventions=conventions | model.conventions,
    )


def _departures(model: Predictor, place: Dataset) -> Iterator[str]:
    """The first note on each quantity that is unlike the training data. Another unit is refused."""
    noted = set()
    for recording in (entry.recording for entry in place.entries if len(entry.recording)):
        for note in model.check(recording):
            if note.subject not in noted:
                noted.add(note.subject)
                yield f"{recording.name}: {note}"


def _blend(
    model: Predictor, trained: Trained | None, inputs: Inputs, starts: Starts
) -> tuple[Network, Presence]:
    """The model's network, moved as far towards the trained one as the classes present allow."""
    if trained is None or has_diverged(trained):
        raise MordjaxError("Retargeting diverged. Try another --seed.")
    old, source_mix = model.network, np.asarray(model.memento.stats.mix)
    new = replace(old, params=trained.params, state=trained.state, scaler=trained.scaler)

    def mix(voter: Network) -> NDArray[np.float64]:
        answers = inputs.logits(voter, sample(starts)).argmax(axis=1)
        return np.bincount(answers, minlength=len(model.classes)) / len(answers)

    # Self-training can split a dominant class and so hide a skew, so the old weights have a vote too.
    votes = (mix(new) + mix(replace(old, scaler=new.scaler))) / 2
    presence = (votes + 1e-9) / (source_mix + 1e-9)
    # Rescaling can hide it as well. Only the unmoved model sees a place that one class fills for what it is.
    excess = mix(old) - source_mix
    presence[excess < excess.max()] *= np.interp(excess.max(), CROWDED, (1, 0))
    # A class that the place lacks would be forgotten, with no source to rehearse. And where one class fills
    # the place, mistaking it for another would rescale the features towards the mistake.
    rarest = presence.min()
    params, state = _towards(
        (old.params, old.state), (new.params, new.state), (rarest - SCARCE) / (1 - SCARCE)
    )
    rescaled = np.interp(rarest, (ABSENT, SCARCE), (0, 1))
    if isinstance(old.recogniser, Ensemble):
        # Its specialists know only the old place, and rescaling would make any place look like that one.
        params["specialist_weight"] *= np.float32(1 - rescaled * (1 - _at_home(old, inputs, starts)))
    return replace(
        old, params=params, state=state, scaler=_towards(old.scaler, new.scaler, rescaled)
    ), presence


def _at_home(network: Network, inputs: Inputs, starts: Starts) -> float:
    """The share of the windows that an ensemble finds to be like its training data."""
    windows: Any = inputs.frames[window_rows(sample(starts, HOME_WINDOWS), inputs.lengths, network.window)]
    kernel = KernelRidge(network.params["kernel"]["coefficients"].shape[1])
    with full_precision():
        distance = jax.jit(kernel.apply)({"params": network.params["kernel"]}, network.scaler(windows))[1]
    return float(nearness(distance / network.params["reach"]).mean())


def _presence_notes(model: Predictor, presence: Presence) -> list[str]:
    if not (scarce := [name for name, share in zip(model.classes, presence, strict=True) if share < SCARCE]):
        return []
    outcome = "its answers were left as they were" if presence.min() <= ABSENT else "it moved only a little"
    return [f"It sees little of {', '.join(scarce)} there, so {outcome}. Show it every class."]


def _towards(old: Any, new: Any, share: float) -> Any:
    share = float(np.clip(share, 0, 1))
    return jax.tree.map(lambda a, b: a + share * (b - a), old, new)


def _method(model: Predictor) -> Method:
    recogniser, of_points = model.network.recogniser, featurizer_parts(model.featurizer)[0]
    if isinstance(recogniser, Ensemble):
        # As in `adapt`, its general network is fine-tuned with little augmentation.
        base = replace(get_method("adapt"), copies=0)
        hyper = base.hyper._replace(learning_rate=ENSEMBLE_RATE, augmentation=AUGMENTATION)
    else:
        base = get_method("tcn+selftrain")
        hyper = base.hyper._replace(learning_rate=LEARNING_RATE)
    return replace(
        base,
        encoder=recogniser.encoder,
        hidden=recogniser.head.hidden,
        cosine_head=recogniser.head.cosine,
        features=model.featurizer,
        crop=base.crop if isinstance(recogniser.encoder, TCN) else 1.0,
        copies=base.copies if of_points is None or isinstance(of_points, RichFeatures) else 0,
        use_source=False,
        steps=STEPS,
        hyper=hyper._replace(weight_decay=0.0),
    )
