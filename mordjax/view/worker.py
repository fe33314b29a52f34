"""The process that draws a live radar: pickled frames come in, and Rerun's bytes go out."""

import pickle
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import IO, Any

from mordjax.recording import Frame, possible_points
from mordjax.view.content import Content, Scene
from mordjax.view.drawing import Drawing
from mordjax.view.layout import SAMPLED_POINTS, Channels, Layout


def draw_live(scene: Scene, batches: Iterable[Content]) -> Iterator[bytes]:
    """A new layout undoes the user's own changes, so the scales follow only the first points."""
    drawing, layout, shown = Drawing(scene), Layout(scene, is_live=True), None
    sample: list[Channels] = []
    numbers: list[int] = []
    for content in batches:
        content.frames = [timed._replace(frame=_without_damage(timed.frame)) for timed in content.frames]
        frames = [timed.frame for timed in content.frames]
        if sum(len(cloud["x"]) for cloud in sample) < SAMPLED_POINTS:
            sample += [frame.channels for frame in frames if len(frame.channels.get("x", ()))]
            layout = layout.fitted_to_points(sample)
        if not layout.profile_levels:
            layout = layout.fitted_to_profiles([frame.profile for frame in frames if frame.profile])
        numbers = [*numbers[-1:], *(frame.number for frame in frames)]
        if any(after <= before for before, after in pairwise(numbers)):
            layout = layout._replace(counter_resets=True)
        if layout != shown:
            drawing.arrange(shown := layout)
        drawing.draw(content, layout)
        yield drawing.take()


def _without_damage(frame: Frame) -> Frame:
    """Without the impossible points that a file's reader drops too."""
    kept = possible_points(frame.channels)
    return frame._replace(channels={name: values[kept] for name, values in frame.channels.items()})


def _messages(pipe: IO[bytes]) -> Iterator[Any]:
    with suppress(EOFError):
        while True:
            yield pickle.load(pipe)


def main() -> None:
    messages = _messages(sys.stdin.buffer)
    if scene := next(messages, None):
        for data in draw_live(scene, messages):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
