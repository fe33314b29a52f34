"""Recordings with just the channels that a user names, and with or without their profiles."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from mordjax.data.columns import choose_channels
from mordjax.data.profile_tables import bin_channels
from mordjax.errors import MordjaxError
from mordjax.recording import Recording
from mordjax.recording.channels import NO_POINTS
from mordjax.recording.profile import PROFILE


def narrow(
    recordings: Sequence[Recording], names: Sequence[str], present: Sequence[str], where: str
) -> list[Recording]:
    """`names` are among the `present` channels, or the word `profile`. Backgrounds are narrowed too."""
    asked = [name for name in map(str.strip, names) if name]
    others = [name for name in asked if name.lower() != PROFILE or PROFILE in present]
    keeps_profile = len(others) < len(asked)
    lacking = [recording for recording in recordings if recording.profile is None]
    if keeps_profile and lacking:
        raise MordjaxError(
            f"{where}: {lacking[0].name} has no range profile. Take {PROFILE} out of the channels, "
            "or record with the range profile turned on in guiMonitor."
        )
    offered = present if lacking else [*present, PROFILE]
    kept = choose_channels(others, offered, where) if others or not keeps_profile else set()

    @cache  # Rows keep sharing one background.
    def narrowed(recording: Recording) -> Recording:
        own = kept | bin_channels(recording) if keeps_profile else kept
        if not kept and recording.has_points:
            recording = recording.with_empty_frames()
            recording = replace(recording, offsets=np.zeros_like(recording.offsets), source=None)
            channels = dict(NO_POINTS)
        else:
            channels = {name: values for name, values in recording.channels.items() if name in own}
        return replace(
            recording,
            channels=channels,
            left_out={},
            profile=recording.profile if keeps_profile else None,
            background=None if recording.background is None else narrowed(recording.background),
        )

    return [narrowed(recording) for recording in recordings]
