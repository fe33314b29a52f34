"""A model's scores, each with what it rests on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mordjax.classifier.network import Inputs, Network
from mordjax.classifier.provenance import WHOLE_DATASET
from mordjax.data import Starts, Timeline
from mordjax.data.findings import listing
from mordjax.pipeline import evaluate_windows
from mordjax.recording.sheet import value_key

MARKED = "marked test"
BY_TWIN = "held out from a twin of this model; the model itself learned from them too"
UNSEEN_LABELS = "it adapted to their points, and never saw their labels"
NEVER_SEEN = "never seen"
NOT_LEARNED = "it did not learn the labels of these recordings"
LEARNED = "it learned from these, so this is no test"
MAYBE_LEARNED = "this model keeps no record of what it learned from, which may include these"


class Score(NamedTuple):
    place: str
    measured_on: str
    micro_f1: float
    macro_f1: float
    windows: int
    recordings: int
    held_out: str = ""
    """Who or what was kept out of training for it, and what was not."""
    classes: tuple[str, ...] = ()
    """Those that it was measured on."""
    untested: tuple[str, ...] = ()
    """The model's other classes, of which it says nothing."""
    left_out: int = 0
    """Labelled recordings that belong in it, but hold no whole window."""
    balanced_accuracy: float | None = None
    recording_accuracy: float | None = None
    """The share of right verdicts on recordings, or on runs of one label where a recording has several."""
    is_clips: bool = False

    def __str__(self) -> str:
        amount = (
            f"{self.windows:,} clips"
            if self.is_clips
            else f"{self.windows:,} windows of {self.recordings:,} recordings"
        )
        # Only a part is scored, so "all recordings" would mislead.
        place = "" if self.place == WHOLE_DATASET else f"{self.place}: "
        lines = [
            f"{place}micro-F1 {self.micro_f1:.3f}, macro-F1 {self.macro_f1:.3f} on {amount} "
            f"({self.measured_on})"
        ]
        if self.balanced_accuracy is not None:
            verdicts = "" if self.is_clips else f", accuracy per recording {self.recording_accuracy:.3f}"
            lines.append(f"balanced accuracy {self.balanced_accuracy:.3f}{verdicts}")
        if self.held_out:
            lines.append(f"held out: {self.held_out}")
        if self.untested:
            lines.append(f"covers only {listing(self.classes)}, and says nothing of {listing(self.untested)}")
        elif self.classes:
            lines.append(f"covers all {len(self.classes):,} classes")
        if self.left_out:
            lines.append(
                f"leaves out {self.left_out:,} of {self.left_out + self.recordings:,} recordings, too "
                "short for a window"
            )
        return "\n  ".join(lines)


class Scorer(NamedTuple):
    """Scores networks with these `classes` on the examples of a timeline."""

    timeline: Timeline
    inputs: Inputs
    classes: Sequence[str]

    def score(
        self,
        network: Network,
        starts: Starts,
        place: str,
        measured_on: str,
        held_out: str,
        rows: Sequence[int] = (),
    ) -> Score | None:
        """On the labelled ones among these examples, if any. `rows` are the recordings behind them."""
        timeline = self.timeline
        if not len(starts := starts[timeline.labelled[starts]]):
            return None
        found = evaluate_windows(timeline, starts, self.classes, self.inputs.logits(network, starts))
        covered = tuple(found.classes[code] for code in np.unique(found.examples.label))
        untested = tuple(name for name in self.classes if value_key(name) not in map(value_key, covered))
        has_windows, entries = timeline.has_windows(), timeline.dataset.entries
        return Score(
            place,
            measured_on,
            found.micro_f1,
            found.macro_f1,
            len(starts),
            len(np.unique(found.examples.recording)),
            held_out,
            covered,
            untested,
            sum(bool(entries[row].classes) and not has_windows[row] for row in rows),
            found.balanced_accuracy,
            found.recording_accuracy,
            timeline.is_clips,
        )
