"""Naming a `.dat` or `.bin` file that holds no packet at all."""

import numpy as np
from numpy.typing import NDArray

SAMPLE_BYTES = 1 << 18


def what_it_is(sample: bytes) -> str:
    """The cause and the fix for a file that starts with these bytes; nothing if they are just noise."""
    if sample.startswith(b"MSTR"):
        return "no packets: this is a firmware image, to be flashed to a board. Give a recording."
    if sample.isascii() and sample.strip() and b"".join(sample.split()).decode().isprintable():
        return (
            "no packets: this is text, and not a data port's bytes at any baud rate. "
            "If it is a table of points, give it the suffix .csv."
        )
    if _are_adc_samples(sample):
        return (
            "this looks like raw ADC data, as a DCA1000 saves it: 16-bit samples, and no points. mordjax "
            "starts from detected points. Record the demo's data port, or detect the points with another "
            "tool and save them as a table."
        )
    return ""


def _are_adc_samples(sample: bytes) -> bool:
    """A signal's low bytes vary more than its high ones. In noise from a wrong baud rate they are alike."""
    if len(sample) < 1024:
        return False
    # Two samples at a time, since floats would have one high byte in four.
    low, high, next_low, next_high = map(_entropy, np.frombuffer(sample, "4u1", len(sample) // 4).T)
    return min(high, next_high) > 0.1 and max(high, next_high) < min(low, next_low) - 0.5


def _entropy(values: NDArray[np.uint8]) -> float:
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return float(-(shares * np.log2(shares)).sum())
