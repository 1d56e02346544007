"""The caller's card and stream, and the few driver calls that timing and queries need. Launches do not come here."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from . import _native
from ._native import call_driver

OLDEST_DRIVER = 12, 1
FLUSH_BYTES = 256 << 20  # writing so many leaves nothing else in the L2 cache

# Members of CUdevice_attribute.
ATTRIBUTES = {
    "warpSize": 10,
    "max_num_regs": 12,
    "sm_clock_rate": 13,
    "multiprocessor_count": 16,
    "mem_clock_rate": 36,
    "mem_bus_width": 37,
    "major": 75,
    "minor": 76,
    "max_shared_mem": 97,
}


def active_torch() -> Any:
    """PyTorch if the program is using it on a card, else None."""
    torch = sys.modules.get("torch")
    return torch if torch and torch.cuda.is_initialized() else None


@functools.cache
def available() -> bool:
    if driver_version() is None:
        return False
    # PyTorch can often tell without starting the driver, after which a forked child could not use it.
    torch = sys.modules.get("torch")
    try:
        if not (torch and torch.cuda.is_available()):
            call_driver("init")
    except RuntimeError:
        return False
    return True


def driver_version() -> tuple[int, int] | None:
    """Of the CUDA that the driver implements, such as (13, 0). None if there is no driver."""
    try:
        number = call_driver("version")
    except RuntimeError:
        return None
    return number // 1000, number % 1000 // 10


def device_count() -> int:
    return int(call_driver("card_count"))


def context_device() -> int | None:
    """The card of this thread's context, if it has one."""
    try:
        # compute-sanitizer would report the error of asking with no context.
        return int(call_driver("current_card")) if call_driver("current_context") else None
    except RuntimeError:
        return None


def in_use() -> bool:
    return bool(active_torch()) or context_device() is not None


def only_device_in_use() -> int | None:
    """The card that the process works on, if there is just one. Any thread may ask, and the driver is not started."""
    try:
        devices = [device for device in range(device_count()) if call_driver("is_card_active", device)]
    except RuntimeError:
        return None
    return devices[0] if len(devices) == 1 else None


def current_device() -> int:
    torch = active_torch()
    return int(torch.cuda.current_device()) if torch else context_device() or 0


def current_stream(device: int) -> int:
    if torch := active_torch():
        return int(torch._C._cuda_getCurrentRawStream(device))
    return cupy_stream(device) if "cupy" in sys.modules else 0


def cupy_stream(device: int) -> int:
    return int(sys.modules["cupy"].cuda.get_current_stream(device).ptr)


@functools.cache
def properties(device: int) -> dict[str, int]:
    call_driver("init")
    handle = call_driver("card", device)
    return {name: call_driver("card_attribute", number, handle) for name, number in ATTRIBUTES.items()}


def device_of(address: int) -> int:
    device_ordinal = 9  # of CUpointer_attribute
    return int(call_driver("pointer_attribute", device_ordinal, address)) if address else current_device()


def synchronize(stream: int) -> None:
    call_driver("wait_for_stream", stream)


def queue_wait(device: int, stream: int, other_device: int, other: int) -> None:
    """Have `stream` wait for what is now queued on `other`."""
    without_timing = 2
    with on_device(other_device):
        event = record_event(other, without_timing)
    try:
        with on_device(device):
            call_driver("queue_wait", stream, event)
    finally:
        call_driver("destroy_event", event)


@contextlib.contextmanager
def on_device(device: int) -> Iterator[int]:
    previous = _native.select_device(device)
    try:
        yield device
    finally:
        if previous >= 0:
            _native.select_device(previous)


def on_current_device() -> contextlib.AbstractContextManager[int]:
    """Give this thread a context on the caller's card. PyTorch makes one only when it first needs it."""
    return on_device(current_device())


@contextlib.contextmanager
def _scratch(size: int, device: int) -> Iterator[int]:
    if torch := active_torch():  # which may be holding all the card's memory
        tensor = torch.empty(size, dtype=torch.int8, device=f"cuda:{device}")
        yield tensor.data_ptr()
        return
    address = call_driver("allocate", size)
    try:
        yield address
    finally:
        call_driver("release", address)


def is_capturing(stream: int) -> bool:
    return bool(call_driver("capture_status", stream))


def record_event(stream: int, flags: int = 0) -> int:
    event = int(call_driver("create_event", flags))
    call_driver("record_event", event, stream)
    return event


def take_interval(start: int, end: int) -> float:
    """Wait for two recorded events, destroy them, and return the milliseconds between them."""
    try:
        call_driver("wait_for_event", end)
        return float(call_driver("elapsed_time", start, end))
    finally:
        call_driver("destroy_event", start)
        call_driver("destroy_event", end)


def time_calls(function: Callable[[], object], count: int, prepare: Callable[[], object]) -> list[float]:
    """The card's time for each of `count` calls, in milliseconds, each begun with a cold L2 cache."""
    with on_current_device() as device, _scratch(FLUSH_BYTES, device) as flush, contextlib.ExitStack() as cleanup:
        stream = current_stream(device)
        events = [call_driver("create_event", 0) for _ in range(2 * count)]
        for event in events:
            cleanup.callback(call_driver, "destroy_event", event)
        pairs = list(zip(events[::2], events[1::2], strict=True))
        for start, end in pairs:
            prepare()
            call_driver("fill", flush, 0, FLUSH_BYTES // 4, stream)
            call_driver("record_event", start, stream)
            function()
            call_driver("record_event", end, stream)
        call_driver("wait_for_context")
        return [call_driver("elapsed_time", start, end) for start, end in pairs]
