"""The caller's card and stream, and the few driver calls that timing and queries need. Launches do not come here."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from . import _native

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


@functools.cache
def _driver() -> Any:
    """The library, or None. Loading it does not start it."""
    import ctypes

    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def _call(name: str, *arguments: Any) -> None:
    """Integers are passed as 64 bits, which suits handles, sizes and, in a register, plain ints alike."""
    import ctypes

    if _driver() is None:
        raise RuntimeError("there is no CUDA driver: libcuda.so.1 cannot be loaded")
    status = getattr(_driver(), name)(*(ctypes.c_uint64(x) if isinstance(x, int) else x for x in arguments))
    if status:
        raise RuntimeError(f"{name} failed with CUDA error {status}")


def _query(name: str, result_type: str, *arguments: Any) -> Any:
    """Call a function that stores its result through its first parameter."""
    import ctypes

    result = getattr(ctypes, result_type)()
    _call(name, ctypes.byref(result), *arguments)
    return result.value


def active_torch() -> Any:
    """PyTorch if the program is using it on a card, else None."""
    torch = sys.modules.get("torch")
    return torch if torch and torch.cuda.is_initialized() else None


@functools.cache
def available() -> bool:
    if _driver() is None:
        return False
    # PyTorch can often tell without starting the driver, after which a forked child could not use it.
    torch = sys.modules.get("torch")
    return bool(torch and torch.cuda.is_available()) or _driver().cuInit(0) == 0


def driver_version() -> tuple[int, int] | None:
    """Of the CUDA that the driver implements, such as (13, 0). None if there is no driver."""
    if _driver() is None:
        return None
    number = _query("cuDriverGetVersion", "c_int")
    return number // 1000, number % 1000 // 10


def device_count() -> int:
    return int(_query("cuDeviceGetCount", "c_int"))


def context_device() -> int | None:
    """The card of this thread's context, if it has one."""
    try:
        # compute-sanitizer would report the error of asking with no context.
        return int(_query("cuCtxGetDevice", "c_int")) if _query("cuCtxGetCurrent", "c_void_p") else None
    except RuntimeError:
        return None


def in_use() -> bool:
    return bool(active_torch()) or context_device() is not None


def only_device_in_use() -> int | None:
    """The card that the process works on, if there is just one. Any thread may ask, and the driver is not started."""
    import ctypes

    def is_active(device: int) -> bool:
        active = ctypes.c_int()
        _call("cuDevicePrimaryCtxGetState", device, ctypes.byref(ctypes.c_uint()), ctypes.byref(active))
        return bool(active.value)

    try:
        devices = [device for device in range(device_count()) if is_active(device)]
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
    _call("cuInit", 0)
    handle = _query("cuDeviceGet", "c_int", device)
    return {name: _query("cuDeviceGetAttribute", "c_int", number, handle) for name, number in ATTRIBUTES.items()}


def device_of(address: int) -> int:
    device_ordinal = 9  # of CUpointer_attribute
    return int(_query("cuPointerGetAttribute", "c_int", device_ordinal, address)) if address else current_device()


def synchronize(stream: int) -> None:
    _call("cuStreamSynchronize", stream)


def queue_wait(device: int, stream: int, other_device: int, other: int) -> None:
    """Have `stream` wait for what is now queued on `other`."""
    without_timing = 2
    with on_device(other_device):
        event = record_event(other, without_timing)
    try:
        with on_device(device):
            _call("cuStreamWaitEvent", stream, event, 0)
    finally:
        _call("cuEventDestroy_v2", event)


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
    address = _query("cuMemAlloc_v2", "c_uint64", size)
    try:
        yield address
    finally:
        _call("cuMemFree_v2", address)


def is_capturing(stream: int) -> bool:
    import ctypes

    status = ctypes.c_int()
    _call("cuStreamIsCapturing", stream, ctypes.byref(status))
    return bool(status.value)


def record_event(stream: int, flags: int = 0) -> int:
    event = int(_query("cuEventCreate", "c_uint64", flags))
    _call("cuEventRecord", event, stream)
    return event


def take_interval(start: int, end: int) -> float:
    """Wait for two recorded events, destroy them, and return the milliseconds between them."""
    try:
        _call("cuEventSynchronize", end)
        return float(_query("cuEventElapsedTime", "c_float", start, end))
    finally:
        _call("cuEventDestroy_v2", start)
        _call("cuEventDestroy_v2", end)


def time_calls(function: Callable[[], object], count: int, prepare: Callable[[], object]) -> list[float]:
    """The card's time for each of `count` calls, in milliseconds, each begun with a cold L2 cache."""
    with on_current_device() as device, _scratch(FLUSH_BYTES, device) as flush, contextlib.ExitStack() as cleanup:
        stream = current_stream(device)
        events = [_query("cuEventCreate", "c_uint64", 0) for _ in range(2 * count)]
        for event in events:
            cleanup.callback(_call, "cuEventDestroy_v2", event)
        pairs = list(zip(events[::2], events[1::2], strict=True))
        for start, end in pairs:
            prepare()
            _call("cuMemsetD32Async", flush, 0, FLUSH_BYTES // 4, stream)
            _call("cuEventRecord", start, stream)
            function()
            _call("cuEventRecord", end, stream)
        _call("cuCtxSynchronize")
        return [_query("cuEventElapsedTime", "c_float", start, end) for start, end in pairs]
