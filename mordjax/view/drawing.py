"""From frames, labels and scores to the bytes of a Rerun recording. A file and a radar are drawn alike."""

import colorsys
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import rerun as rr
from numpy.typing import ArrayLike, NDArray

from mordjax.recording import RangeProfile
from mordjax.recording.profile import common_grid
from mordjax.view.content import Content, LabelledSpan, Scene, TimedFrame
from mordjax.view.layout import FULL_SPEED, Layout, levels, positions, profile_axis
from mordjax.view.program import NO_STATISTICS

APPLICATION = "mordjax"
GREY, WHITE, ORANGE, RED = (130, 130, 130), (235, 235, 235), (255, 170, 60), (255, 70, 70)
SPEED_COLOURS = ((50, 130, 255), WHITE, RED)
LEVEL_COLOURS = ((130, 60, 200), (40, 180, 170), (255, 235, 50))

Time = tuple[int, int]
"""A frame's number and its tick."""


class Drawing:
    """One recording in the viewer. It is kept in memory until `take`, so that Rerun never waits."""

    def __init__(self, scene: Scene) -> None:
        os.environ.update(NO_STATISTICS)
        self.scene = scene
        self._rerun = rr.RecordingStream(APPLICATION)
        self._output = rr.binary_stream(self._rerun)
        self._rerun.send_recording_name(scene.name)
        self._answer, self._has_profile = "", False
        self._reach: float | None = None
        self._last_tick = 0
        self._waiting: dict[str, dict[Time, str]] = {"label": {}, "answer": {}, "event": {}}
        self._set_styles()

    def take(self) -> bytes:
        """All that was drawn since the last call."""
        return self._output.read() or b""

    def arrange(self, layout: Layout) -> None:
        self._rerun.send_blueprint(layout.blueprint())

    def draw(self, content: Content, layout: Layout) -> None:
        if frames := content.frames:
            self._last_tick = max(self._last_tick, *(timed.tick for timed in frames))
            self._draw_points(frames, layout)
            self._draw_profiles(frames)
            if self.scene.classes:
                self._draw_scores(frames)
        self._draw_spans("label", [span for span in content.spans if span.confidence is None])
        self._draw_spans("event", [span for span in content.spans if span.confidence is not None])

    def _style(self, entity: str, style: Any) -> None:
        self._rerun.log(entity, style, static=True)

    def _send(self, entity: str, times: Sequence[Time], columns: Iterable[Any]) -> None:
        if times:
            numbers, ticks = np.array(times, np.int64).T
            timelines = [
                rr.TimeColumn("frame", sequence=numbers),
                rr.TimeColumn("time", duration=ticks * self.scene.frame_period),
            ]
            self._rerun.send_columns(entity, timelines, columns)

    def _send_lines(self, entity: str, times: Sequence[Time], values: NDArray[Any]) -> None:
        """`values` has a column for each line of a plot. NaN leaves a gap."""
        self._send(
            entity,
            times,
            rr.Scalars.columns(scalars=values.ravel()).partition([values.shape[1]] * len(times)),
        )

    def _set_styles(self) -> None:
        scene, pixels = self.scene, rr.Radius.ui_points
        self._style("points", rr.ViewCoordinates.RFU)
        self._style("points/trail", rr.Points3D.from_fields(colors=GREY, radii=pixels(1.5)))
        for colouring in ("speed", "level"):
            self._style(f"points/{colouring}", rr.Points3D.from_fields(radii=pixels(4)))
        self._style("profile", rr.ViewCoordinates.RUB)
        self._style("profile/now", rr.LineStrips2D.from_fields(colors=ORANGE, radii=pixels(1)))
        self._style("counts", rr.SeriesLines(names=["points", "lost frames"], colors=[WHITE, RED]))
        names = list(dict.fromkeys([*scene.classes, *scene.labels]))
        colours = [_class_colour(index) for index in range(len(names))]
        for lane in scene.lanes:
            self._style(
                f"lanes/{lane}", rr.StateConfiguration(values=[*names, "unknown"], colors=[*colours, GREY])
            )
        if scene.classes:
            lines = rr.SeriesLines(names=scene.classes, colors=colours[: len(scene.classes)])
            self._style("probability", lines)
            self._style("novelty", rr.SeriesLines(names=["novelty", "unknown above"], colors=[WHITE, RED]))

    def _draw_points(self, frames: Sequence[TimedFrame], layout: Layout) -> None:
        times, clouds = _times(frames), [timed.frame.channels for timed in frames]
        counts = [len(cloud.get("x", ())) for cloud in clouds]
        self._send_lines("counts", times, np.column_stack([counts, [timed.lost for timed in frames]]))
        if not layout.reach:
            return
        if layout.reach != self._reach:
            self._draw_radar(layout.reach)
        places = np.concatenate(list(map(positions, clouds)))
        self._send("points/trail", times, rr.Points3D.columns(positions=places).partition(counts))

        def send(name: str, values: Iterable[Any], scale: Sequence[float], palette: ArrayLike) -> None:
            filled = [np.zeros(n) if own is None else own for own, n in zip(values, counts, strict=True)]
            colours = _colours(np.concatenate(filled), scale, palette)
            self._send(name, times, rr.Points3D.columns(positions=places, colors=colours).partition(counts))

        if layout.has_speed or not layout.point_levels:
            speeds = (cloud.get("velocity") for cloud in clouds)
            send("points/speed", speeds, (-FULL_SPEED, FULL_SPEED), SPEED_COLOURS)
        if layout.point_levels:
            send("points/level", map(levels, clouds), layout.point_levels, LEVEL_COLOURS)

    def _draw_radar(self, reach: float) -> None:
        """The radar, and arcs of equal range in front of it."""
        self._reach = reach
        ranges, angles = reach * np.arange(1, 5) / 4, np.radians(np.linspace(-60, 60, 41))
        arc = np.column_stack([np.sin(angles), np.cos(angles), np.zeros_like(angles)])
        lines = [distance * arc for distance in ranges] + [np.outer([0, reach], end) for end in arc[::20]]
        thin = rr.Radius.ui_points(0.5)
        self._style("points/radar/arcs", rr.LineStrips3D(lines, colors=(70, 75, 85), radii=thin))
        marks = rr.Points3D(
            np.outer([0, *ranges], arc[0]),
            labels=["radar", *(f"{distance:g} m" for distance in ranges)],
            show_labels=True,
            colors=WHITE,
            radii=thin,
        )
        self._style("points/radar/ranges", marks)

    def _draw_profiles(self, frames: Sequence[TimedFrame]) -> None:
        frames = [timed for timed in frames if timed.frame.profile]
        profiles = [timed.frame.profile for timed in frames if timed.frame.profile]
        if not profiles:
            return
        if self.scene.empty_profile and not self._has_profile:
            self._draw_empty_scene(self.scene.empty_profile, profiles[0])
        self._has_profile = True
        lines = [np.column_stack([profile_axis(profile), profile.levels]) for profile in profiles]
        self._send("profile/now", _times(frames), rr.LineStrips2D.columns(strips=lines))

    def _draw_empty_scene(self, empty: RangeProfile, own: RangeProfile) -> None:
        if not common_grid([empty, own]):
            place = profile_axis(own).mean(), own.levels.max()
            self._style("profile/empty", rr.Points2D([place], labels="The empty scene has other range bins."))
            return
        axis = profile_axis(own if empty.ranges is None or own.ranges is None else empty)
        line = np.column_stack([axis, empty.levels])
        self._style(
            "profile/empty", rr.LineStrips2D([line], colors=GREY, radii=rr.Radius.ui_points(1), draw_order=0)
        )

    def _draw_scores(self, frames: Sequence[TimedFrame]) -> None:
        times, threshold = _times(frames), self.scene.novelty_threshold
        probabilities = np.full((len(frames), len(self.scene.classes)), np.nan)
        novelty = np.tile([np.nan, threshold] if np.isfinite(threshold) else [np.nan], (len(frames), 1))
        changes = {}
        for row, timed in enumerate(frames):
            if timed.scores:
                probabilities[row], novelty[row, 0] = timed.scores.probabilities, timed.scores.novelty
            if (answer := timed.scores.label if timed.scores else "") != self._answer:
                changes[times[row]] = self._answer = answer
        self._send_lines("probability", times, probabilities)
        self._send_lines("novelty", times, novelty)
        self._send_lane("answer", changes)

    def _draw_spans(self, lane: str, spans: Sequence[LabelledSpan]) -> None:
        starts = [(span.start, span.first_tick) for span in spans]
        ends = {(span.end + 1, span.first_tick + span.end - span.start + 1): "" for span in spans}
        self._send_lane(lane, ends | {time: span.label for time, span in zip(starts, spans, strict=True)})
        texts = [
            f"frames {span.start} to {span.end}: {span.label}"
            + ("" if span.confidence is None else f" ({span.confidence:.0%})")
            for span in spans
        ]
        if spans:
            self._send(f"spans/{lane}", starts, rr.TextLog.columns(text=texts))

    def _send_lane(self, lane: str, changes: dict[Time, str]) -> None:
        """An empty label ends the one before it. It waits for its frame, so that the timeline gains none."""
        changes = self._waiting[lane] | changes
        self._waiting[lane] = {time: label for time, label in changes.items() if time[1] > self._last_tick}
        if times := sorted(changes.keys() - self._waiting[lane], key=lambda time: time[1]):
            self._send(f"lanes/{lane}", times, rr.StateChange.columns(state=[changes[t] for t in times]))


def _times(frames: Sequence[TimedFrame]) -> list[Time]:
    return [(timed.frame.number, timed.tick) for timed in frames]


def _colours(values: NDArray[Any], scale: Sequence[float], palette: ArrayLike) -> NDArray[np.uint32]:
    """Packed as RGBA, which cannot be mistaken for one colour's parts where there are three or four."""
    parts = np.transpose(palette)
    stops = np.linspace(scale[0], scale[1], parts.shape[1])
    red, green, blue = (np.interp(np.nan_to_num(values), stops, part).astype(np.uint32) for part in parts)
    return red << 24 | green << 16 | blue << 8 | 255


def _class_colour(index: int) -> tuple[int, ...]:
    """Steps of the golden ratio keep any number of hues apart."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.58 + 0.618 * index) % 1, 0.62, 0.92))
