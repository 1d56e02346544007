"""Launches on two mock cards, with stand-ins for the array libraries. test_cards.py runs this in its own process."""

import ctypes
import re
import sys
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from harness import cuda_handle
from mock_driver import mock_state

import naiad
import naiad.language as tl
from naiad import _cuda, _native, profiler
from naiad.profiler import viewer
from naiad.runtime import driver

library = ctypes.CDLL("libcuda.so.1")
mock = mock_state()


class CardArray:
    """Eight floats. The mock's addresses are the host's, so `values` shows them."""

    dtype, shape, strides, itemsize, nbytes = np.dtype(np.float32), (8,), (4,), 4, 32

    allocator = "cuMemAlloc_v2"

    def __init__(self, card=0):
        _native.select_device(card)
        self.card, self.address = card, cuda_handle(self.allocator, 32)
        _native.select_device(0)
        self.values = np.ctypeslib.as_array((ctypes.c_float * 8).from_address(self.address))
        self.values[:] = range(8)


class TorchTensor(CardArray):
    slow_reads, is_nested = 0, False

    def data_ptr(self):
        return self.address

    def element_size(self):
        return 4

    def stride(self):
        return (1,)

    def untyped_storage(self):
        return SimpleNamespace(data_ptr=self.data_ptr, nbytes=lambda: 32)

    def get_device(self):
        return self.card

    @property
    def device(self):
        self.slow_reads += 1
        return SimpleNamespace(type="cuda", index=self.card)


class PinnedTensor(TorchTensor):
    allocator, device = "cuMemAllocHost_v2", SimpleNamespace(type="cpu")


class CupyArray(CardArray):
    data = property(lambda self: SimpleNamespace(ptr=self.address))
    device = property(lambda self: SimpleNamespace(id=self.card))


class JaxArray(CardArray):
    def devices(self):
        return [SimpleNamespace(platform="gpu", local_hardware_id=self.card)]

    def block_until_ready(self):
        return SimpleNamespace(unsafe_buffer_pointer=lambda: self.address)


class InterfaceArray(CardArray):
    @property
    def __cuda_array_interface__(self):
        return {"data": (self.address, False), "typestr": "<f4", "shape": (8,), "stream": 300, "version": 3}


class DLPackArray(CardArray):
    def __dlpack_device__(self):
        return 2, self.card

    def __dlpack__(self, stream):
        assert stream == 100 + self.card
        return self.values.__dlpack__()


@pytest.fixture(autouse=True)
def libraries(monkeypatch):
    torch = SimpleNamespace(
        Tensor=TorchTensor,
        nn=SimpleNamespace(Parameter=None),
        _C=SimpleNamespace(_cuda_getCurrentRawStream=lambda card: 100 + card),
        cuda=SimpleNamespace(is_initialized=lambda: True, is_available=lambda: True, current_device=lambda: 0),
    )
    cuda = SimpleNamespace(get_current_stream=lambda card: SimpleNamespace(ptr=200 + card))
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=CupyArray, cuda=cuda))
    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace(Array=JaxArray, core=SimpleNamespace(Tracer=())))


@naiad.jit
def add(x, y, amount, N: tl.constexpr = 8):
    i = tl.arange(0, N)
    tl.store(y + i, tl.load(x + i) + amount)


@pytest.mark.parametrize(
    ("kind", "streams", "waits"),
    [
        (TorchTensor, [100, 101], 0),
        (CupyArray, [200, 201], 0),
        (JaxArray, [100, 101], 1),
        (InterfaceArray, [300, 300], 0),
        (DLPackArray, [100, 101], 1),
    ],
)
def test_an_array_runs_on_its_card_and_its_librarys_stream(kind, streams, waits):
    for card, arch in (0, 90), (1, 80), (0, 90):
        x, y, waits_before = kind(card), kind(card), mock.waits
        compiled = add[(1,)](x, y, 0.5)
        assert y.values.tolist() == (x.values + 0.5).tolist()
        assert (compiled.metadata.target.arch, mock.last_stream) == (arch, streams[card])
        assert (mock.waits - waits_before, _cuda.context_device()) == (waits, 0)


def test_a_cached_launch_enters_no_python_code_of_ours():
    x, entered = TorchTensor(), []
    first = add[(1,)](x, x, 1.0, N=8, num_warps=2)
    x.slow_reads, modules = 0, mock.modules
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code.co_filename))
    second = add[(1,)](x, x, 2.0, N=8, num_warps=2)
    sys.setprofile(None)
    assert set(entered) == {__file__}
    assert (second, x.slow_reads, mock.modules, x.values[0]) == (first, 0, modules, 3)


def test_overlap_on_a_card_goes_by_spans_and_else_by_allocations():
    x, y = TorchTensor(), TorchTensor()
    fast, modules = add[(1,)](x, y, 1.0, N=1), mock.modules
    in_place = add[(1,)](x, x, 1.0, N=1)
    assert in_place is not fast
    assert mock.modules - modules == (in_place.asm["ptx"] != fast.asm["ptx"])
    assert fast[(1,)](x.address, y.address, 1.0, 1) is fast
    assert fast[(1,)](x.address, x.address + 16, 1.0, 1) is in_place
    x.shape = y.shape = (4,)
    y.address = x.address + 16
    assert add[(1,)](x, y, 1.0, N=1) is fast


def test_a_thread_with_no_context():
    x = TorchTensor(1)
    thread = threading.Thread(target=lambda: add[(1,)](x, x, 4.0))
    thread.start()
    thread.join()
    assert x.values[0] == 4


def test_a_host_array_among_those_on_a_card():
    launches = mock.launches
    with pytest.raises(ValueError, match="argument 'x' is in host memory"):
        add[(1,)](np.zeros(8, np.float32), TorchTensor(), 1.0)
    assert mock.launches == launches


def test_pinned_arrays_run_on_the_card_in_its_stream():
    x, y, launches, waits = PinnedTensor(), PinnedTensor(), mock.launches, mock.waits
    add[(1,)](x, y, 1.0)
    assert (y.values[7], mock.launches - launches, mock.last_stream, mock.waits - waits) == (8, 1, 100, 0)
    add[(1,)](x, y.values, 2.0)
    assert (y.values[7], mock.launches - launches, mock.waits - waits) == (9, 2, 1), "NumPy knows of no stream"


def test_a_launch_on_the_host_waits_for_the_stream_only_if_an_array_is_pinned(monkeypatch):
    x, y = PinnedTensor(), np.zeros(8, np.float32)
    add[(1,)](x, x, 0.0)
    launches, waits = mock.launches, mock.waits
    monkeypatch.setenv("NAIAD_TARGET", "check")
    for arrays, waited in ((y, y), 0), ((x, y), 1), ((x, x), 2):
        add[(1,)](*arrays, 1.0)
        assert (mock.launches, mock.waits - waits) == (launches, waited)
    assert (x.values[7], y[7]) == (8, 8)


@pytest.mark.parametrize(
    ("kinds", "given", "own", "other"),
    [
        ((TorchTensor, InterfaceArray), None, 100, 300),
        ((InterfaceArray, TorchTensor), None, 300, 100),
        ((CupyArray, TorchTensor), None, 200, 100),
        ((InterfaceArray, InterfaceArray), 77, 77, 300),
        ((DLPackArray, DLPackArray), 77, 77, 100),
        ((InterfaceArray, InterfaceArray), None, 300, None),
        ((TorchTensor, TorchTensor), 77, 77, None),
    ],
)
def test_a_launch_is_ordered_with_every_array_s_stream(kinds, given, own, other):
    x, y = (kind() for kind in kinds)
    mock.orderings, before = b"", mock.launches
    add.warmup(x, y, 1.0)[(1,)](x, y, 1.0, 8, stream=given)
    both_ways = [f"{own} waits for {other} at {before}", f"{other} waits for {own} at {before + 1}"]
    assert (mock.last_stream, mock.orderings.decode().splitlines()) == (own, both_ways if other else [])


@pytest.mark.parametrize("kind", [DLPackArray, PinnedTensor])
def test_an_export_lasts_until_the_kernel_has_run(kind):
    x, y, waits_at_release = kind(), TorchTensor(), []

    class Exporter:
        def __dlpack_device__(self):
            return (2 if kind is DLPackArray else 3), 0

        def __dlpack__(self, **options):
            view = x.values[:]
            weakref.finalize(view, lambda: waits_at_release.append(mock.waits))
            return view.__dlpack__()

    add[(1,)](Exporter(), y, 1.0)
    waits_at_release.clear()
    waits = mock.waits
    add[(1,)](Exporter(), y, 1.0)
    assert waits_at_release == [waits + 1]


def test_compiling_during_graph_capture():
    x = TorchTensor()
    mock.capturing = True
    try:
        add[(1,)](x, x, 1.0, N=2)
    finally:
        mock.capturing = False
    assert x.values[:3].tolist() == [1, 2, 2]


def test_warmup_and_relaunch_on_a_given_stream():
    x, launches = TorchTensor(), mock.launches
    mock.registers, mock.local_bytes = 40, 16
    compiled = add.warmup(naiad.MockTensor(tl.float32), naiad.MockTensor(tl.float32), 1.0, N=4, grid=(1,))
    assert (compiled.n_regs, compiled.n_spills, mock.launches) == (40, 4, launches)
    compiled[(1, 1, 1)](x.address, x.address, 10, 4, stream=77)
    assert (x.values[:5].tolist(), mock.last_stream) == ([10, 11, 12, 13, 4], 77)


def test_code_that_the_driver_refuses():
    x = TorchTensor()
    mock.assembler_error = b"line 7: unknown symbol"
    try:
        with pytest.raises(naiad.errors.PTXASError, match="unknown symbol"):
            add[(1,)](x, x, 1.0, N=2, num_warps=16)
    finally:
        mock.assembler_error = None


def test_a_cooperative_launch_that_cannot_fit():
    x = TorchTensor()
    with pytest.raises(naiad.OutOfResources):
        add[(1000,)](x, x, 1.0, launch_cooperative_grid=True)


@naiad.jit
def add_in_a_chain(x):
    tl.extra.cuda.gdc_wait()
    value = tl.load(x)
    tl.extra.cuda.gdc_launch_dependents()
    tl.store(x, value + 1)


@naiad.jit
def scale_in_a_chain(x, weight, n):
    if n == 0:
        return
    tl.extra.cuda.gdc_launch_dependents()
    factor = tl.load(weight)
    tl.extra.cuda.gdc_wait()
    tl.store(x, factor + tl.load(weight))


@pytest.mark.parametrize(("asked", "order"), [(True, "launch ld wait ld st wait"), (False, "wait launch ld st")])
def test_what_a_user_puts_before_the_wait_stays_there(asked, order):
    x, weight = TorchTensor(), TorchTensor()
    weight.values[0] = 3
    scale_in_a_chain[(1,)](x, weight, 0, launch_pdl=asked)
    ptx = scale_in_a_chain[(1,)](x, weight, 2, launch_pdl=asked).asm["ptx"]
    assert x.values[0] == 6
    assert " ".join(map("".join, re.findall(r"\b(ld|st)\.global|griddepcontrol\.(wait|launch)", ptx))) == order


@pytest.mark.parametrize(
    ("card", "asked", "schedule", "overlaps"),
    [
        (0, False, None, True),
        (0, True, "-dependent-launch", True),
        (0, False, "-dependent-launch", False),
        (1, True, None, False),
    ],
)
def test_a_launch_overlaps_the_one_before_only_if_its_code_waits(card, asked, schedule, overlaps):
    x, before = TorchTensor(card), mock.dependent_launches
    ptx = add_in_a_chain[(1,)](x, launch_pdl=asked, naiad_schedule=schedule).asm["ptx"]
    assert (x.values[0], mock.dependent_launches - before) == (1, overlaps)
    assert ("griddepcontrol.wait" in ptx.partition("ld.global")[0]) == overlaps
    between = ptx.partition("ld.global")[2].partition("st.global")[0]
    assert between.count("griddepcontrol.launch_dependents") == ptx.count("launch_dependents") == (card == 0)


def test_a_launch_hook_is_told_the_stream_and_the_function():
    x, told = TorchTensor(1), []
    with naiad.knobs.runtime.scope():
        naiad.knobs.runtime.launch_enter_hook = lambda metadata: told.append(metadata.get())
        compiled = add[(1,)](x, x, 1.0)
    assert told == [{"name": "add", "function": compiled.function, "stream": 101}]


def test_a_profile_has_the_cards_times_but_none_for_captured_work(tmp_path):
    x = TorchTensor()
    add[(1,)](x, x, 1.0)
    profiler.start(str(tmp_path / "run"))
    for mock.capturing in False, True, False:
        with profiler.scope("pair"):
            add[(1,)](x, x, 1.0)
            add[(1,)](x, x, 1.0)
    profiler.finalize()
    (pair,) = viewer.parse(["count", "time/ms"], tmp_path / "run.hatchet")[0].children
    assert (pair.values, pair.children[0].values) == ({"count": 3, "time/ms": 4}, {"count": 6, "time/ms": 4})


def test_timing_and_tuning_use_the_cards_clock(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch")
    x, y = CupyArray(), CupyArray()
    assert naiad.testing.do_bench(lambda: [add[(1,)](x, y, 1.0) for _ in range(3)], warmup=3, rep=9) == 3
    slowed = naiad.Config({"N": 8}, pre_hook=lambda _: add[(1,)](x, y, 1.0))
    tuned = naiad.autotune([slowed, naiad.Config({"N": 4}, num_warps=1)], [])(add)
    tuned[(1,)](x, y, 1.0)
    assert tuned.best_config.kwargs == {"N": 4}


def test_the_driver_describes_the_cards():
    assert driver.active.get_current_target() == ("cuda", 90, 32)
    assert driver.active.get_current_stream() == 100
    assert driver.active.utils.get_device_properties(1)["max_shared_mem"] == 163 << 10
    assert naiad.testing.get_dram_gbps() == 2048
    assert naiad.testing.get_max_tensorcore_tflops(tl.float16, 1e6) == pytest.approx(132 * 2048 / 1000)
    assert naiad.testing.get_max_simd_tflops(tl.float32, 1e6) == pytest.approx(132 * 128 / 1000)


def test_the_hooks_around_loading():
    events, kernel = [], naiad.jit(store_one)
    with naiad.knobs.runtime.scope():
        naiad.knobs.runtime.kernel_load_start_hook = lambda _, function, name, *rest: events.append((name, function))
        naiad.knobs.runtime.kernel_load_end_hook = naiad.knobs.runtime.kernel_load_start_hook
        array = SimpleNamespace(data_ptr=TorchTensor().data_ptr, dtype=tl.float32, device=SimpleNamespace(type="cuda"))
        compiled = kernel[(1,)](array)
        kernel[(1,)](array)
    assert events == [("store_one", None), ("store_one", compiled.function)]


def store_one(out):
    tl.store(out, 1)
