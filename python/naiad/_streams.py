"""Ordering a launch with the other work on its arrays. One whose arrays share a stream never comes here."""

from collections.abc import Callable

from . import _cuda

LEGACY_STREAM = 1  # the array protocols' name for stream 0, which the driver takes too

_held_by_graphs: list[object] = []


def order_streams(
    others: list[tuple[int, int | Callable[[int], int]]], device: int, stream: int, is_launched: int
) -> None:
    """Before the launch, its stream waits for the others. After it, they wait for its stream."""
    own = device, stream or LEGACY_STREAM
    for other in {(card, (get if isinstance(get, int) else get(card)) or LEGACY_STREAM) for card, get in others}:
        # A graph cannot wait for work outside it: whoever replays it sees to that.
        if other != own and _is_captured(own[1]) == _is_captured(other[1]):
            _cuda.queue_wait(*(other + own if is_launched else own + other))


def _is_captured(stream: int) -> bool:
    return stream > LEGACY_STREAM and _cuda.is_capturing(stream)


def wait(stream: int, exports: object) -> None:
    """Return once the launch has run. One that is captured may run at any time, so its `exports` are kept for good."""
    if not _is_captured(stream):
        _cuda.synchronize(stream)
    elif exports:
        _held_by_graphs.append(exports)


def wait_for_card() -> None:
    with _cuda.on_current_device() as device:
        wait(_cuda.current_stream(device), None)
