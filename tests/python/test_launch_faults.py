"""Launches that went wrong: one array under two names, pinned memory, streams, lifetimes, and a fork."""

import array
import os
import signal
import weakref

import numpy as np
import pytest
import torch
from harness import HOST_TARGETS, run_python

import naiad
import naiad.language as tl
from naiad import _cuda

needs_card = pytest.mark.skipif(not _cuda.available(), reason="there is no card")


@naiad.jit
def copy(X, Y, N: tl.constexpr):
    i = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(Y + i, tl.load(X + i))


@pytest.mark.parametrize("grid", [(naiad.cdiv(100 - 512, 128),), (1, -1), (-2, -2), (0, 1 << 20)])
def test_a_grid_with_no_programs_launches_nothing(grid, target):
    out = np.zeros(8, np.float32)
    copy[grid](np.ones(8, np.float32), out, 8)
    assert not out.any()


def test_a_grid_may_be_padded_with_ones():
    out = np.zeros(8, np.float32)
    copy[(2, 1, 1, 1, 1)](np.ones(8, np.float32), out, 4)
    assert out.all()


# ---- One array under two names ----


@naiad.jit
def stage_then_multiply(X, Work, View, W, Y, K, add, skipped):
    m, n, k = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 64), tl.arange(0, 64)
    for at in range(K - 64, -1, -64):
        place = m[:, None] * K + (at + k)[None, :]
        tl.store(Work + place, (tl.load(X + place) + add).to(tl.float16))
    tl.debug_barrier()
    acc = tl.zeros((64, 64), tl.float32)
    for at in range(0, K, 64):
        rows = tl.load(View + (skipped + m[:, None]) * K + (at + k)[None, :])
        acc = tl.dot(rows, tl.load(W + (at + k)[:, None] * 64 + n[None, :]), acc)
    tl.store(Y + m[:, None] * 64 + n[None, :], acc)


@pytest.mark.parametrize(("K", "names"), [(64, "whole"), (512, "whole"), (512, "two first rows")])
def test_rows_stored_through_one_argument_and_read_through_another(K, names, target):
    """The loads become TMA's, which need a proxy fence after the stores, whatever the argument."""
    programs, launches = (1056, 100) if target.on_card else (2, 1)
    generator, device = torch.Generator().manual_seed(K), target.torch_device
    x, w = (
        torch.randint(0, 3, shape, generator=generator).half().to(device) for shape in ((programs * 64, K), (K, 64))
    )
    pool, y = x.new_zeros(programs * 64 + 1, K), torch.zeros(programs * 64, 64, device=device)
    base, sums = x.float() @ w.float(), w.float().sum(0)
    work, view, skipped = (pool, pool, 0) if names == "whole" else (pool[1], pool[0], 1)
    for add in range(2, 2 + launches):
        stage_then_multiply[(programs,)](x, work, view, w, y, K, add, skipped)
        assert torch.equal(y, base + add * sums)


@naiad.jit
def reverse(X, Y, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(Y + (N - 1 - i), tl.load(X + i))


@pytest.mark.parametrize("shift", [0, 4, 1023])
@pytest.mark.parametrize("length", [1024, 1])
def test_reverse_in_place(shift, length, target):
    """A program's loads and stores of one argument are ordered. Two names for the array must change nothing."""
    x = torch.arange(2048.0, device=target.torch_device)
    compiled = reverse[(1,)](x, x.clone(), 1024)
    compiled[(1,)](x[:length], x[shift : shift + length], 1024)
    assert torch.equal(x[shift : shift + 1024].cpu(), torch.arange(1024.0).flip(0))


# ---- Pinned memory and streams ----


@pytest.fixture
def _default_target(monkeypatch):
    monkeypatch.delenv("NAIAD_TARGET")


@needs_card
@pytest.mark.parametrize("pins_output", [True, False])
def test_pinned_arrays_wait_for_the_stream(pins_output, _default_target):
    x, y, ones = torch.zeros(8).pin_memory(), torch.zeros(8, pin_memory=pins_output), torch.ones(8, device="cuda")
    assert bool(copy[(1,)](x, y, 8).function) == pins_output
    torch.cuda.synchronize()
    torch.cuda._sleep(100_000_000)
    x.copy_(ones, non_blocking=True)
    copy[(1,)](x, y, 8)
    torch.cuda.synchronize()
    assert y.tolist() == [1] * 8


@naiad.jit
def copy_by_table(Table):
    copy(tl.load(Table).to(tl.pointer_type(tl.float32)), tl.load(Table + 1).to(tl.pointer_type(tl.float32)), 8)


@needs_card
def test_pinned_table_of_addresses_on_the_card(_default_target):
    ones, out = torch.ones(8, device="cuda"), torch.zeros(8, device="cuda")
    table = torch.tensor([ones.data_ptr(), out.data_ptr()]).pin_memory()
    assert copy_by_table.warmup(table).function, "on the host it would crash"
    copy_by_table[(1,)](table)
    assert out.tolist() == [1] * 8


class OnStream:
    def __init__(self, tensor, stream):
        self.__cuda_array_interface__ = {**tensor.__cuda_array_interface__, "version": 3, "stream": stream.cuda_stream}


@needs_card
def test_every_array_s_stream_is_waited_for_and_waits():
    ones, out = torch.ones(8, device="cuda"), torch.zeros(8, device="cuda")
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    for late in second, first:
        torch.cuda.synchronize()
        with torch.cuda.stream(late):
            torch.cuda._sleep(100_000_000)
            out.fill_(7)
        copy[(1,)](OnStream(ones, first), OnStream(out, second), 8)
        with torch.cuda.stream(second):
            assert out.tolist() == [1] * 8


# ---- Lifetimes ----


class ExportsACopy:
    def __init__(self):
        self.copies = weakref.WeakValueDictionary()

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **options):
        ones = np.ones(8, np.float32)
        self.copies[id(ones)] = ones
        return ones.__dlpack__(**options)


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: naiad.reinterpret(x, tl.float32)])
def test_a_capsule_lives_until_the_launch_is_over(wrap):
    source, out, alive = ExportsACopy(), np.zeros(8, np.float32), []
    copy[lambda _: alive.append(len(source.copies)) or (1,)](wrap(source), out, 8)
    assert (out.tolist(), alive, len(source.copies)) == ([1] * 8, [1], 0)


def test_a_buffer_cannot_move_until_the_launch_is_over():
    source, out = array.array("f", [1] * 8), np.zeros(8, np.float32)
    with pytest.raises(BufferError):
        copy[lambda _: source.append(0)](source, out, 8)
    copy[(1,)](source, out, 8)
    source.append(0)
    assert out.tolist() == [1] * 8


# ---- Ctrl-C ----


@naiad.jit
def churn(flag, out, trips, first):
    value = tl.load(out + tl.arange(0, 64))
    if tl.program_id(0) >= first:
        for _ in range(trips):
            value = value * value + 0.25
        while tl.load(flag, volatile=True) != 0:
            value += 1
    tl.store(out + 64 + tl.arange(0, 64), value, value == -1)


@pytest.mark.parametrize("name", HOST_TARGETS)
@pytest.mark.parametrize(
    ("grid", "trips", "flag", "first"),
    [((1 << 30, 1 << 15), 0, 0, 0), ((1,), 1 << 62, 0, 0), ((64,), 1 << 62, 0, 63), ((2,), 0, 1, 0)],
    ids=["many programs", "one loop", "one late program", "a wait"],
)
def test_a_signal_stops_an_endless_launch(name, grid, trips, flag, first, monkeypatch):
    monkeypatch.setenv("NAIAD_TARGET", name)
    out, flags = np.zeros(128, np.float32), np.zeros(1, np.int32)
    churn.warmup(flags, out, trips, first)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            churn[grid](flags + flag, out, trips, first)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    churn[(1,)](flags, out, 1, 0)


# ---- A fork ----

FORKING_PROGRAM = """
import os, signal, threading, numpy, naiad, naiad.language as tl

@naiad.autotune([naiad.Config({"N": 1}), naiad.Config({"N": 2})], [], do_bench=lambda call, quantiles: [1])
@naiad.jit
def put(out, N: tl.constexpr):
    tl.store(out, 7)

def launch():
    out = numpy.zeros(1)
    put[(1,)](out)
    return int(out[0])

thread = threading.Thread(target=launch)
thread.start()
open("started").read()
if (child := os.fork()) == 0:
    signal.alarm(60)
    os._exit(launch())
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
open("resume", "w").close()
thread.join()
"""
# Its first run stops until the child has ended.
SLOW_COMPILER = 'if mkdir first; then echo > started; cat resume; fi; exec cc "$@"'


def test_a_fork_while_another_thread_compiles(tmp_path):
    (tmp_path / "program.py").write_text(FORKING_PROGRAM)
    (tmp_path / "compiler").write_text(SLOW_COMPILER)
    os.mkfifo(tmp_path / "started")
    os.mkfifo(tmp_path / "resume")
    done = run_python("program.py", cwd=tmp_path, CC="sh compiler", NAIAD_CACHE_DIR="")
    assert done.stdout == "7\n", done.stderr
