"""Timing kernels and reporting the results."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from . import _cuda
from ._cublas import CublasLt
from ._report import Benchmark, Mark, perf_report

__all__ = [
    "Benchmark",
    "Mark",
    "assert_close",
    "cublas",
    "cuda_graph_without_gc",
    "do_bench",
    "do_bench_cudagraph",
    "do_bench_cudagraph_proton",
    "do_bench_proton",
    "get_dram_gbps",
    "get_max_simd_tflops",
    "get_max_tensorcore_tflops",
    "nvsmi",
    "perf_report",
    "set_gpu_clock",
]

MAX_SAMPLES = 2000


def _quantile(ordered: Sequence[float], fraction: float) -> float:
    position = fraction * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": lambda times: sum(times) / len(times),
    "median": lambda times: _quantile(sorted(times), 0.5),
    "all": list,
}


def _summary(quantiles: Sequence[float] | None, return_mode: str) -> Callable[[list[float]], Any]:
    if return_mode not in SUMMARIES:
        raise ValueError(f"return_mode must be one of {', '.join(SUMMARIES)}, not {return_mode!r}")
    if quantiles is None:
        return SUMMARIES[return_mode]
    if not all(0 <= fraction <= 1 for fraction in quantiles):
        raise ValueError(f"quantiles must lie from 0 to 1, not {quantiles}")

    def summarize(times: list[float]) -> Any:
        values = [_quantile(sorted(times), fraction) for fraction in quantiles]
        return values[0] if len(values) == 1 else values

    return summarize


def _summarize_statistics(times: Iterable[float], quantiles: Sequence[float] | None, return_mode: str) -> Any:
    """Helion summarises its own timings with this."""
    return _summary(quantiles, return_mode)(list(times))


def _clear_gradients(tensors: Iterable[Any] | None) -> None:
    for tensor in tensors or ():
        tensor.grad = None


def _time_on_host(function: Callable[[], object], count: int, prepare: Callable[[], object]) -> list[float]:
    times = []
    for _ in range(count):
        prepare()
        start = time.perf_counter()
        function()
        times.append((time.perf_counter() - start) * 1e3)
    return times


def _time_kernels(function: Callable[[], object], count: int, prepare: Callable[[], object]) -> list[float]:
    """As `_cuda.time_calls`, but only while a kernel runs, by PyTorch's profiler."""
    from torch import profiler

    with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as profile:
        _cuda.time_calls(function, count, prepare)
    on_card = (event for event in profile.events() if event.device_type.name == "CUDA")
    spans = [event.time_range for event in on_card if not event.name.startswith(("Memset", "Memcpy"))]
    times = [span.elapsed_us() / 1e3 for span in sorted(spans, key=lambda span: span.start)]
    each, left_over = divmod(len(times), count)
    if left_over:  # the calls differ, and cannot be told apart
        return [sum(times) / count] * count
    return [sum(times[call * each : (call + 1) * each]) for call in range(count)]


Clock = Callable[[Callable[[], object], int, Callable[[], object]], list[float]]


def _sample(
    clock: Clock, fn: Callable[[], object], warmup: float, rep: float, grad_to_none: Iterable[Any] | None
) -> list[float]:
    """`clock` is for a card."""
    fn()
    on_card = _cuda.in_use()
    estimate, measure = (_cuda.time_calls, clock) if on_card else (_time_on_host, _time_on_host)
    prepare = functools.partial(_clear_gradients, grad_to_none)

    # Each sample on a card also takes the time of clearing the cache.
    each = min(estimate(fn, 3 if on_card else 1, prepare)) + (0.1 if on_card else 1e-6)
    skipped = min(int(warmup / each), MAX_SAMPLES)
    return measure(fn, skipped + max(1, min(int(rep / each), MAX_SAMPLES)), prepare)[skipped:]


def _sample_graph(
    clock: Clock, fn: Callable[[], object], rep: float, grad_to_none: Iterable[Any] | None
) -> list[float]:
    import torch

    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        estimate = do_bench(fn, warmup=0, rep=0, grad_to_none=grad_to_none)
        count = max(1, min(int(rep / max(estimate, 1e-3)), MAX_SAMPLES))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(count):
                _clear_gradients(grad_to_none)
                fn()
        return [replay / count for replay in clock(graph.replay, 10, lambda: None)]


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """The time of one call of `fn` in milliseconds, after about `warmup` ms of calls and over about `rep` ms.

    If the program uses a card, this is the card's time with a cold L2 cache; otherwise it is the host's. The result is
    the given `quantiles`, or else the "min", "max", "mean", "median" or "all" of the samples.
    """
    return _summary(quantiles, return_mode)(_sample(_cuda.time_calls, fn, warmup, rep, grad_to_none))


def do_bench_proton(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """As `do_bench`, but on a card counts only the time in which kernels run. Needs PyTorch."""
    return _summary(quantiles, return_mode)(_sample(_time_kernels, fn, warmup, rep, grad_to_none))


def cuda_graph_without_gc(*args: Any, **kwargs: Any) -> Any:
    """`torch.cuda.graph` itself: collecting a kernel of Naiad's unloads nothing, and so cannot spoil a capture."""
    import torch

    return torch.cuda.graph(*args, **kwargs)


def do_bench_cudagraph(
    fn: Callable[[], object],
    rep: float = 20,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """As `do_bench`, but replays a CUDA graph of about `rep` ms of calls, which leaves out the host's time and keeps
    the cache warm. Needs PyTorch."""
    return _summary(quantiles, return_mode)(_sample_graph(_cuda.time_calls, fn, rep, grad_to_none))


def do_bench_cudagraph_proton(
    fn: Callable[[], object],
    rep: float = 20,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """As `do_bench_cudagraph`, but counts only the time in which kernels run."""
    return _summary(quantiles, return_mode)(_sample_graph(_time_kernels, fn, rep, grad_to_none))


def cublas() -> CublasLt:
    """A yardstick for matrix products on the current card. Needs PyTorch."""
    import torch

    from .runtime import driver

    return CublasLt(torch.empty(0, device=driver.active.get_active_torch_device()))


def get_dram_gbps(device: int | None = None) -> float:
    """The peak bandwidth of a card's memory in GB/s."""
    properties = _cuda.properties(_cuda.current_device() if device is None else device)
    transfers_per_second = 2 * properties["mem_clock_rate"] * 1e3
    return transfers_per_second * properties["mem_bus_width"] / 8 / 1e9


def _peak_tflops(per_cycle: int, dtype: Any, clock_rate: float, device: int | None) -> float:
    """`per_cycle` counts the operations of one multiprocessor on 32-bit values. Narrower ones go quicker."""
    properties = _cuda.properties(_cuda.current_device() if device is None else device)
    return float(properties["multiprocessor_count"] * per_cycle * 4 / dtype.itemsize * clock_rate / 1e9)


def get_max_tensorcore_tflops(dtype: Any, clock_rate: float, device: int | None = None) -> float:
    """The peak rate of a card's tensor cores at `clock_rate` kHz, taking them to be those of an A100."""
    return _peak_tflops(1024, dtype, clock_rate, device)


def get_max_simd_tflops(dtype: Any, clock_rate: float, device: int | None = None) -> float:
    """The peak rate of a card's ordinary arithmetic at `clock_rate` kHz, on the same assumption."""
    return _peak_tflops(128, dtype, clock_rate, device)


def _nvidia_smi(*options: str) -> str:
    import subprocess

    return subprocess.check_output(["nvidia-smi", "--id=0", *options], text=True)


def nvsmi(attrs: Sequence[str]) -> list[int]:
    """Integer properties of the first card, such as "clocks.max.sm", as nvidia-smi reports them."""
    return [
        int(field)
        for field in _nvidia_smi(f"--query-gpu={','.join(attrs)}", "--format=csv,noheader,nounits").split(",")
    ]


@contextlib.contextmanager
def set_gpu_clock(ref_sm_clock: int = 1350, ref_mem_clock: int = 1215) -> Iterator[tuple[float, float]]:
    """Hold the first card's clocks at so many MHz, which takes root's rights. Gives its fp16 TFLOP/s and its GB/s."""
    from .language import float16

    with contextlib.ExitStack() as undo:
        for kind, rate in ("gpu", ref_sm_clock), ("memory", ref_mem_clock):
            _nvidia_smi(f"--lock-{kind}-clocks={rate},{rate}")
            undo.callback(_nvidia_smi, f"--reset-{kind}-clocks")
        rates = nvsmi(["clocks.current.sm", "clocks.current.memory"])
        if max(abs(rates[0] - ref_sm_clock), abs(rates[1] - ref_mem_clock)) >= 10:
            raise RuntimeError(f"the card's clocks are at {rates} MHz, not {[ref_sm_clock, ref_mem_clock]}")
        slowdown = 1e3 * ref_mem_clock / _cuda.properties(0)["mem_clock_rate"]
        yield get_max_tensorcore_tflops(float16, 1e3 * ref_sm_clock, 0), get_dram_gbps(0) * slowdown


def assert_close(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
    """Assert that two arrays agree, by default to within 0.01. A tolerance may be a function of the dtype."""
    import numpy

    def on_host(array: Any) -> Any:
        if hasattr(array, "detach"):
            return array.detach().cpu().double().numpy()
        return array.get() if hasattr(array, "get") else numpy.asarray(array)

    atol, rtol = (tolerance(x.dtype) if callable(tolerance) else tolerance for tolerance in (atol, rtol))
    atol = 1e-2 if atol is None else atol
    numpy.testing.assert_allclose(on_host(x), on_host(y), atol=atol, rtol=rtol or 0, equal_nan=True, err_msg=err_msg)
