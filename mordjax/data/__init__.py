"""Readers, datasets, splits, the simulator and the audit."""

from mordjax.data.auditing import Finding, audit, tally
from mordjax.data.dataset import Dataset, Entry
from mordjax.data.defaults import choose_window, needs_empty_frames, with_needed_empty_frames
from mordjax.data.examples import Examples
from mordjax.data.folds import CrossValidator
from mordjax.data.frames import CLIP, WINDOW, Starts, Timeline, Window, covered_frames, parse_window
from mordjax.data.loader import load_dataset
from mordjax.data.readers import read_background, read_recording
from mordjax.data.simulator import simulate
from mordjax.data.splits import Pair, Split, Splitter
from mordjax.data.writer import write_table
from mordjax.recording.manifest import is_manifest, write_manifest

__all__ = [
    "CLIP",
    "WINDOW",
    "CrossValidator",
    "Dataset",
    "Entry",
    "Examples",
    "Finding",
    "Pair",
    "Split",
    "Splitter",
    "Starts",
    "Timeline",
    "Window",
    "audit",
    "choose_window",
    "covered_frames",
    "is_manifest",
    "load_dataset",
    "needs_empty_frames",
    "parse_window",
    "read_background",
    "read_recording",
    "simulate",
    "tally",
    "with_needed_empty_frames",
    "write_manifest",
    "write_table",
]
