"""A profiler with the interface of Triton's Proton: the time of each launch, within the scopes that the program names.

    profiler.start("run")
    with profiler.scope("layer", {"bytes": size}):
        kernel[grid](...)
    profiler.finalize()  # writes run.hatchet, which `viewer` reads

Naiad's launches are seen one by one. What other libraries launch counts only towards the scope around it.
"""

import contextlib
import itertools
import json
import os
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from typing import Any

from .. import knobs
from ..compiler.compiler import LazyDict
from ._recording import Frame, Stopwatch

__all__ = ["activate", "deactivate", "enter_scope", "exit_scope", "finalize", "scope", "start"]

Metrics = Mapping[str, float]

LAUNCH_METRICS = ("bytes", "flops", "flops8", "flops16", "flops32", "flops64")


class _Session:
    def __init__(self, name: str, describes_launches: bool, follows_python: bool) -> None:
        self.name, self.describes_launches, self.follows_python = name, describes_launches, follows_python
        self.root, self.is_active = Frame("ROOT"), True


class _Thread(threading.local):
    def __init__(self) -> None:
        self.scopes: list[tuple[str, list[Frame], Stopwatch | None]] = []
        self.launch: tuple[list[Frame], Stopwatch] | None = None


_sessions: dict[int, _Session] = {}
_numbers = itertools.count()
_thread = _Thread()


def _require(keyword: str, value: object, *supported: object) -> None:
    if value not in supported:
        raise ValueError(f"Naiad's profiler takes {keyword}={' or '.join(map(repr, supported))}, not {value!r}")


def start(
    name: str | None = None,
    *,
    context: str = "shadow",
    data: str = "tree",
    backend: str | None = None,
    mode: str | None = None,
    hook: str | None = None,
) -> int | None:
    """Begin a session that will be written to NAME.hatchet, and return its number, or None if profiling is disabled.

    With `hook="triton"`, a kernel's `launch_metadata` names its launches and gives their bytes and flops. With
    `context="python"`, launches are sorted by the calls that led to them, in place of the scopes.
    """
    _require("context", context, "shadow", "python")
    _require("data", data, "tree")
    _require("backend", backend, None, "cupti")
    _require("mode", mode or None, None)
    _require("hook", hook, None, "triton")
    if knobs.proton.disable:
        return None
    for slot in "launch_enter_hook", "launch_exit_hook":
        if not isinstance(getattr(knobs.runtime, slot), knobs.HookChain):
            raise RuntimeError(f"cannot profile while knobs.runtime.{slot} is replaced: add to it instead")
    number = next(_numbers)
    _sessions[number] = _Session(name or "proton", hook is not None, context == "python")
    _connect()
    return number


def _chosen(number: int | None) -> dict[int, _Session]:
    if number is not None and number not in _sessions:
        raise ValueError(f"there is no profiling session {number}")
    return {key: session for key, session in _sessions.items() if number in (None, key)}


def _active() -> list[_Session]:
    return [session for session in list(_sessions.values()) if session.is_active]


def _connect() -> None:
    change = knobs.HookChain.add if _active() else knobs.HookChain.remove
    change(knobs.runtime.launch_enter_hook, _enter_launch)
    change(knobs.runtime.launch_exit_hook, _exit_launch)


def activate(session: int | None = None) -> None:
    """Resume recording in one session, or in all."""
    for chosen in _chosen(session).values():
        chosen.is_active = True
    _connect()


def deactivate(session: int | None = None, flushing: bool = False) -> None:
    """Pause recording in one session, or in all. With `flushing`, wait for the work that was recorded."""
    for chosen in _chosen(session).values():
        chosen.is_active = False
    _connect()
    if flushing:
        Stopwatch.settle()


def finalize(session: int | None = None, output_format: str | None = None) -> None:
    """Wait for the work that one session, or each, has recorded, and write its file. That ends the session."""
    _require("output_format", output_format or "hatchet", "hatchet")
    deactivate(session, flushing=True)
    for number, chosen in _chosen(session).items():
        with open(f"{chosen.name}.hatchet", "w") as file:
            json.dump([chosen.root.as_hatchet(), {}], file, indent=1)
        del _sessions[number]


def _callers() -> list[str]:
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    calls = [(frame.f_code, line) for frame, line in traceback.walk_stack(sys._getframe())][::-1]
    return [
        f"{code.co_filename}:{line}@{code.co_name}" for code, line in calls if not code.co_filename.startswith(package)
    ]


def _frame(session: _Session, name: str, metrics: Metrics | None) -> Frame:
    around = _callers() if session.follows_python else [outer for outer, _, _ in _thread.scopes]
    frame = session.root.descend([*around, name])
    frame.add({"count": 1, **(metrics or {})})
    return frame


def enter_scope(name: str, *, metrics: Metrics | None = None) -> None:
    """Count this thread's work under `name` until `exit_scope`. `metrics` are summed over the times it is entered."""
    frames = [_frame(session, name, metrics) for session in _active() if not session.follows_python]
    _thread.scopes.append((name, frames, Stopwatch.for_caller() if frames else None))


def exit_scope(name: str | None = None, *, metrics: Metrics | None = None) -> None:
    """Leave the innermost scope, which must be called `name` if that is given."""
    if not _thread.scopes or name not in (None, _thread.scopes[-1][0]):
        raise ValueError(f"{name!r} is not the innermost scope" if _thread.scopes else "no scope is open")
    _, frames, stopwatch = _thread.scopes.pop()
    if stopwatch:
        stopwatch.stop(frames)
    for frame in frames:
        frame.add(metrics or {})


@contextlib.contextmanager
def scope(name: str, metrics: Metrics | None = None) -> Iterator[None]:
    """`enter_scope` and `exit_scope`, as a context manager or a decorator."""
    enter_scope(name, metrics=metrics)
    try:
        yield
    finally:
        exit_scope()


def _enter_launch(metadata: LazyDict) -> None:
    plain: dict[str, Any] = metadata.data
    frames = []
    for session in _active():
        told = metadata.get() if session.describes_launches else plain
        frames.append(_frame(session, told["name"], {key: told[key] for key in LAUNCH_METRICS if key in told}))
    _thread.launch = frames, Stopwatch(plain["stream"] if plain["function"] else None)


def _exit_launch(metadata: LazyDict) -> None:
    if _thread.launch:  # not if another thread began the profile in the middle of this launch
        (frames, stopwatch), _thread.launch = _thread.launch, None
        stopwatch.stop(frames)
