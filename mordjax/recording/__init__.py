"""The point cloud over time, and the manifest that lists recordings."""

from mordjax.recording.channels import CHANNELS, PLANE, POSITION, UNITS, has_points, possible_points
from mordjax.recording.clock import FRAME_PERIOD
from mordjax.recording.cloud import MAX_FRAME_POINTS, Recording, starts_segment
from mordjax.recording.frame import Frame
from mordjax.recording.profile import RangeProfile
from mordjax.recording.stretch import Stretch

__all__ = [
    "CHANNELS",
    "FRAME_PERIOD",
    "MAX_FRAME_POINTS",
    "PLANE",
    "POSITION",
    "UNITS",
    "Frame",
    "RangeProfile",
    "Recording",
    "Stretch",
    "has_points",
    "possible_points",
    "starts_segment",
]
