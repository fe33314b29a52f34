"""Readers, datasets, splits, the simulator and the audit."""

from mordjax.data.auditing import Finding, audit, tally
from mordjax.data.dataset import Dataset, Entry
from mordjax.data.examples import Examples
from mordjax.data.frames import WINDOW, Starts, Timeline, covered_frames
from mordjax.data.loader import load_dataset
from mordjax.data.readers import read_recording
from mordjax.data.simulator import simulate
from mordjax.data.splits import Pair, Split, Splitter
from mordjax.data.writer import write_table
from mordjax.recording.manifest import write_manifest

__all__ = [
    "WINDOW",
    "Dataset",
    "Entry",
    "Examples",
    "Finding",
    "Pair",
    "Split",
    "Splitter",
    "Starts",
    "Timeline",
    "audit",
    "covered_frames",
    "load_dataset",
    "read_recording",
    "simulate",
    "tally",
    "write_manifest",
    "write_table",
]
