"""Which panels the viewer shows, and on what scales."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import rerun as rr
import rerun.blueprint as rrb
from numpy.typing import NDArray

from mordjax.recording import POSITION, RangeProfile
from mordjax.view.content import Scene

Channels = Mapping[str, NDArray[np.float32]]

TRAIL_SECONDS = 1.0
HISTORY_SECONDS = 30.0
"""How much of a live radar or a long file the plots show at once."""
FULL_SPEED = 1.0
"""In m/s. Faster points have the same colour."""
SAMPLED_POINTS = 500
REACHES = (0.2, 0.4, 0.8, 1.2, 2, 4, 8, 12, 20, 40, 80, 200, 400, 800)
"""In metres. A quarter of each is a round number."""
BACKDROP = (16, 18, 22)


def positions(channels: Channels) -> NDArray[np.float32]:
    """(points, 3). The points of a radar with no elevation are drawn at its own height."""
    count = len(channels.get("x", ()))
    return np.column_stack([channels.get(axis, np.zeros(count, np.float32)) for axis in POSITION])


def levels(channels: Channels) -> NDArray[np.float32] | None:
    """Each point's SNR, or else its intensity in dB."""
    if "snr" in channels or "intensity" not in channels:
        return channels.get("snr")
    return 10 * np.log10(np.maximum(channels["intensity"], 1e-9))


def profile_axis(profile: RangeProfile) -> NDArray[np.float32]:
    return np.arange(profile.bins, dtype=np.float32) if profile.ranges is None else profile.ranges


class Layout(NamedTuple):
    """Scales are rounded, so that a few more points seldom change them. None means no such panel."""

    scene: Scene
    is_live: bool = False
    has_many: bool = False
    """Whether there are several recordings to choose from."""
    is_long: bool = False
    counter_resets: bool = False
    reach: float | None = None
    """Metres within which most points lie."""
    has_speed: bool = False
    is_still: bool = False
    """Whether speed would give nearly all the points one colour."""
    point_levels: tuple[int, int] | None = None
    profile_levels: tuple[int, int] | None = None
    profile_ranges: tuple[float, float] = (0, 1)
    ranges_are_known: bool = True

    def fitted_to_points(self, clouds: Sequence[Channels]) -> Self:
        clouds = [
            {name: values[:: 1 + len(values) // SAMPLED_POINTS] for name, values in cloud.items()}
            for cloud in clouds
            if len(cloud.get("x", ()))
        ]
        if not clouds:
            return self
        distances = np.linalg.norm(np.concatenate(list(map(positions, clouds))), axis=1)
        speeds = [abs(cloud["velocity"]) for cloud in clouds if "velocity" in cloud]
        known_levels = [own for own in map(levels, clouds) if own is not None]
        return self._replace(
            reach=next(reach for reach in REACHES if reach >= np.quantile(distances, 0.9)),
            has_speed=bool(speeds),
            is_still=not speeds or bool(np.quantile(np.concatenate(speeds), 0.9) < FULL_SPEED / 10),
            point_levels=_rounded_out(*np.quantile(np.concatenate(known_levels), [0.05, 0.95]))
            if known_levels
            else None,
        )

    def fitted_to_profiles(self, profiles: Sequence[RangeProfile]) -> Self:
        if not (profiles := [profile for profile in profiles if profile.levels.size]):
            return self
        both = [*profiles, *filter(None, [self.scene.empty_profile])]
        bottom = min(float(np.quantile(profile.levels, 0.01)) for profile in both) - 2
        # A live radar has yet to see the object.
        top = max(float(profile.levels.max()) for profile in both) + (15 if self.is_live else 0)
        axes = list(map(profile_axis, profiles))
        return self._replace(
            profile_levels=_rounded_out(bottom, top),
            profile_ranges=(float(min(axis[0] for axis in axes)), float(max(axis[-1] for axis in axes))),
            ranges_are_known=profiles[0].ranges is not None,
        )

    def blueprint(self) -> rrb.Blueprint:
        """The scene is at the top. Below it, the plots share one axis of frames."""
        scene = [panel for panel in (self._points(), self._profile()) if panel]
        plots = self._plots()
        return rrb.Blueprint(
            rrb.Vertical(
                *([rrb.Horizontal(*scene)] if scene else []),
                *(plot for plot, _ in plots),
                row_shares=[*([7] if scene else []), *(share for _, share in plots)],
            ),
            rrb.BlueprintPanel(state="expanded" if self.has_many else "collapsed"),
            rrb.SelectionPanel(state="collapsed"),
            rrb.TimePanel(state="collapsed", timeline=self._timeline, fps=self._fps),
            auto_views=False,
        )

    @property
    def _fps(self) -> float:
        return 1 / self.scene.frame_period

    @property
    def _timeline(self) -> str:
        """After a reset, frames with one number would lie on each other."""
        return "time" if self.counter_resets else "frame"

    def _around_cursor(self, timeline: str, before: float, after: float = 0) -> rr.TimeRange:
        def bound(seconds: float) -> rr.TimeRangeBoundary:
            relative = rrb.TimeRangeBoundary.cursor_relative
            return (
                relative(seq=round(seconds * self._fps)) if timeline == "frame" else relative(seconds=seconds)
            )

        return rr.TimeRange(bound(-before), bound(after))

    def _points(self) -> rrb.Container | None:
        if not (reach := self.reach):
            return None
        tabs = {}
        if self.has_speed:
            tabs["speed"] = f"Speed: blue comes nearer, red moves away (±{FULL_SPEED:g} m/s)"
        if self.point_levels:
            tabs["level"] = "Level: purple {} dB, yellow {} dB".format(*self.point_levels)
        trail = rrb.VisibleTimeRanges(
            [
                rrb.VisibleTimeRange(name, self._around_cursor(name, TRAIL_SECONDS))
                for name in ("frame", "time")
            ]
        )
        eye = rrb.EyeControls3D(
            position=np.multiply(reach, (0.12, -0.42, 0.62)),
            look_target=(0, 0.38 * reach, 0),
            eye_up=(0, 0, 1),
        )
        return rrb.Tabs(
            *(
                rrb.Spatial3DView(
                    name=name,
                    origin="points",
                    contents=["points/radar/**", "points/trail", f"points/{colouring}"],
                    overrides={"points/trail": trail},
                    eye_controls=eye,
                    background=BACKDROP,
                    line_grid=False,
                )
                for colouring, name in (tabs or {"speed": "Points"}).items()
            ),
            active_tab=len(tabs) - 1 if tabs and self.is_still else 0,
        )

    def _profile(self) -> rrb.View | None:
        if not self.profile_levels:
            return None
        return rrb.Spatial2DView(
            name="Range profile" + (", and the empty scene in grey" if self.scene.empty_profile else ""),
            origin="profile",
            visual_bounds=rrb.VisualBounds2D(
                x_range=self.profile_ranges, y_range=self.profile_levels, fit="stretch"
            ),
            rulers=rrb.Rulers(True, name_x="range (m)" if self.ranges_are_known else "bin", name_y="dB"),
            background=BACKDROP,
        )

    def _plots(self) -> list[tuple[rrb.View | rrb.Container, float]]:
        """Each with its share of the height."""
        axis = rrb.TimeAxis(link="LinkToGlobal")
        if self.is_live or self.is_long:
            after = 0 if self.is_live else HISTORY_SECONDS / 3
            axis = rrb.TimeAxis(
                view_range=self._around_cursor(self._timeline, HISTORY_SECONDS - after, after)
            )

        def plot(name: str, origin: str, axis_y: rrb.ScalarAxis | None = None) -> rrb.View:
            return rrb.TimeSeriesView(
                name=name, origin=origin, axis_x=axis, axis_y=axis_y, plot_legend=rrb.Corner2D.LeftTop
            )

        plots: list[tuple[rrb.View | rrb.Container, float]] = [(plot("Points and lost frames", "counts"), 2)]
        if self.scene.classes:
            plots += [
                (plot("Probability", "probability", axis_y=rrb.ScalarAxis(range=(-0.05, 1.05))), 3.3),
                (plot("Novelty", "novelty"), 2),
            ]
        if lanes := len(self.scene.lanes):
            both = (
                rrb.StateTimelineView(name="Timeline", origin="lanes", time_view=axis),
                rrb.TextLogView(name="Start and end", origin="spans"),
            )
            plots.append((rrb.Tabs(*both), 1.2 + 0.8 * lanes))
        return plots


def _rounded_out(low: float, high: float) -> tuple[int, int]:
    return 5 * math.floor(low / 5), 5 * math.floor(high / 5) + 5
