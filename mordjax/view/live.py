"""Showing a radar's frames without ever making the reader of its port wait.

Rerun blocks when its viewer is slow, and drawing holds the interpreter's lock. So another process draws, and
only a thread of this one waits for it. Frames that it has no time for are left out of the view.
"""

import pickle
import subprocess
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any, Self

from mordjax.errors import MordjaxError
from mordjax.recording import Frame
from mordjax.view.content import Content, LabelledSpan, Scene, Scores, TimedFrame
from mordjax.view.follower import FrameFollower
from mordjax.view.program import (
    MEMORY_LIMIT,
    VIEWER,
    failure_reason,
    require_rerun,
    save_drawings,
    start_in_background,
    viewer_failure,
)

if TYPE_CHECKING:
    from mordjax.classifier import Event

MAX_WAITING = 1_000
"""Frames that wait to be drawn. One more pushes the oldest out."""
SEND_SECONDS = 0.1
CLOSING_SECONDS = 5.0


class LiveView:
    """Enter it before the radar starts, then call `begin` once, and `show` with each frame.

    With `save` it writes that file on exit, and opens no window. `notes` are complete after the exit.
    """

    def __init__(self, save: Path | None = None) -> None:
        require_rerun()
        self.notes: list[str] = []
        self.is_saved = False
        self.failure = ""
        """Why the window closed, if the user did not close it."""
        self._save, self._added, self._sent = save, 0, 0
        self._frames: deque[TimedFrame] = deque(maxlen=MAX_WAITING)
        self._spans: deque[LabelledSpan] = deque(maxlen=MAX_WAITING)
        self._follower, self._ending = FrameFollower(), threading.Event()
        self._sender: threading.Thread | None = None
        self._viewer: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        with ExitStack() as files:
            self._viewer_log, self._worker_log = (files.enter_context(TemporaryFile()) for _ in range(2))
            if self._save:
                self._save.parent.mkdir(parents=True, exist_ok=True)
                output: Any = files.enter_context(TemporaryFile(dir=self._save.parent))
            else:
                command = (*VIEWER, "--memory-limit", MEMORY_LIMIT)
                self._viewer = start_in_background(*command, stdin=subprocess.PIPE, stderr=self._viewer_log)
                output = self._viewer.stdin
            self._worker = start_in_background(
                "mordjax.view.worker", stdin=subprocess.PIPE, stdout=output, stderr=self._worker_log
            )
            self._output: IO[bytes] = files.enter_context(output)
            self._files = files.pop_all()
        return self

    def begin(self, scene: Scene) -> None:
        self._sender = threading.Thread(target=self._send, args=(scene,), daemon=True)
        self._sender.start()

    @property
    def is_open(self) -> bool:
        return self._worker.poll() is None and (not self._viewer or self._viewer.poll() is None)

    def show(self, frame: Frame, scores: Scores | None = None, events: "Sequence[Event]" = ()) -> None:
        if self._sender and self._sender.is_alive():
            self._add(self._follower.add(frame, scores, events))

    def show_last(self, events: "Sequence[Event]") -> None:
        """The events that the end of the frames has ended."""
        self._add(Content(spans=self._follower.spans(events)))

    def __exit__(self, *_: object) -> None:
        with self._files:
            worker_code = self._end_worker(None if self._save else CLOSING_SECONDS)
            viewer_code = self._viewer.poll() if self._viewer else None
            if viewer_code:
                self.failure = viewer_failure(self._viewer_log)
            elif viewer_code is None and worker_code:
                self.failure = f"Drawing failed: {failure_reason(self._worker_log)}."
            elif viewer_code is None and (skipped := self._added - self._sent):
                self.notes.append(f"the view was too slow, and leaves out {skipped:,} frames")
            if self._save and self.failure:
                raise MordjaxError(f"{self._save} was not written. {self.failure}")
            if self._save and self._sent:
                save_drawings(self._output, self._save)
                self.is_saved = True

    def _add(self, content: Content) -> None:
        self._frames.extend(content.frames)
        self._spans.extend(content.spans)
        self._added += len(content.frames)

    def _end_worker(self, timeout: float | None) -> int | None:
        """Its exit code, or None if it had to be stopped."""
        self._ending.set()
        try:
            is_watched = self._sender and not (self._viewer and self._viewer.poll() is not None)
            return self._worker.wait(timeout) if is_watched else None
        except subprocess.TimeoutExpired:
            return None
        finally:
            self._worker.kill()  # This frees the thread too, if it waits at a full pipe.
            self._worker.wait()
            if self._sender:
                self._sender.join()

    def _send(self, scene: Scene) -> None:
        assert self._worker.stdin
        with suppress(OSError), self._worker.stdin as pipe:  # The pipe breaks when the window is closed.
            pickle.dump(scene, pipe)
            is_last = False
            while not is_last:
                is_last = self._ending.wait(SEND_SECONDS)
                content = Content(_drained(self._frames), _drained(self._spans))
                if content.frames or content.spans:
                    pipe.write(pickle.dumps(content))
                    pipe.flush()
                    self._sent += len(content.frames)


def _drained[Item](waiting: deque[Item]) -> list[Item]:
    return [waiting.popleft() for _ in range(len(waiting))]
