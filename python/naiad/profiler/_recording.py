"""The tree of a profile, and clocks that do not make the host wait for the card."""

import collections
import os
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

from .. import _cuda

TIME = "time (ns)"
MAX_UNREAD = 4096  # more than a card's queue holds, so reading the oldest seldom waits

_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Frame:
    """A scope or a kernel, at one place in the tree."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.metrics: dict[str, float] = {}
        self.children: dict[str, Frame] = {}

    def descend(self, path: Iterable[str]) -> "Frame":
        frame = self
        for name in path:
            frame = frame.children.get(name) or frame.children.setdefault(name, Frame(name))
        return frame

    def add(self, metrics: Mapping[str, float]) -> None:
        with _lock:
            for name, value in metrics.items():
                self.metrics[name] = self.metrics.get(name, 0) + float(value)

    def _time(self) -> float:
        return max(self.metrics.get(TIME, 0), self._time_of_children())

    def _time_of_children(self) -> float:
        return sum(child._time() for child in self.children.values())

    def as_hatchet(self) -> dict[str, Any]:
        """In that format a frame's metrics leave out its children's."""
        return {
            "frame": {"name": self.name, "type": "function"},
            "metrics": {**self.metrics, TIME: self._time() - self._time_of_children()},
            "children": [child.as_hatchet() for child in self.children.values()],
        }


class Stopwatch:
    """Times what is queued on a stream from now until `stop`, or with no stream the host."""

    _unread: ClassVar[collections.deque[tuple[int, int, Sequence[Frame]]]] = collections.deque()

    def __init__(self, stream: int | None) -> None:
        self._stream = stream
        self._start = self._mark()

    @classmethod
    def for_caller(cls) -> "Stopwatch":
        return cls(_cuda.current_stream(_cuda.current_device()) if _cuda.in_use() else None)

    def _mark(self) -> int | None:
        """Work that is being captured into a graph does not run, and so has no time."""
        if self._stream is None:
            return time.perf_counter_ns()
        with _cuda.on_current_device():
            return None if _cuda.is_capturing(self._stream) else _cuda.record_event(self._stream)

    def stop(self, frames: Sequence[Frame]) -> None:
        """Add the time to each frame, at the latest when `settle` is called."""
        if self._start is None or (end := self._mark()) is None:
            return
        if self._stream is None:
            _add_time(frames, end - self._start)
        else:
            self._unread.append((self._start, end, frames))
            self.settle(keep=MAX_UNREAD)

    @classmethod
    def settle(cls, keep: int = 0) -> None:
        with _lock:
            while len(cls._unread) > keep:
                start, end, frames = cls._unread.popleft()
                _add_time(frames, 1e6 * _cuda.take_interval(start, end))


def _add_time(frames: Iterable[Frame], nanoseconds: float) -> None:
    for frame in frames:
        frame.add({TIME: nanoseconds})
