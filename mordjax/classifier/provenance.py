"""What a model records of where it came from."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import jax

from mordjax.data.dataset import Dataset, Selection, natural_order
from mordjax.recording import FRAME_PERIOD, Recording
from mordjax.recording.rates import is_known, usual_known_period
from mordjax.version import __version__

WHOLE_DATASET = "all recordings"


def place_name(data: Dataset, selection: Selection) -> str:
    """As a study names a domain, such as `height=7`; the whole dataset is `all recordings`."""
    chosen = data.resolve(selection).items()
    names = (f"{factor}={'+'.join(sorted(values, key=natural_order))}" for factor, values in chosen)
    return " ".join(names) or WHOLE_DATASET


def usual_period(recordings: Sequence[Recording]) -> float:
    """It is only assumed where that of most recordings is."""
    periods = [recording.frame_period for recording in recordings]
    known = usual_known_period(periods) if 2 * sum(map(is_known, periods)) >= len(periods) else None
    return float(known) if known else FRAME_PERIOD


def provenance(learned: Dataset, **settings: Any) -> dict[str, Any]:
    return settings | {
        "recordings": len(learned),
        "fingerprint": learned.fingerprint,
        "simulated": learned.simulated,
        "date": datetime.now().astimezone().isoformat(timespec="seconds"),
        "mordjax": __version__,
        "jax": jax.__version__,
    }
