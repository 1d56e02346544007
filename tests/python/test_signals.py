"""Programs that look at what others change, and kernels whose inline PTX asks how they were launched."""

import numpy as np
import pytest
import torch
from harness import needs_card

import naiad
import naiad.language as tl


def whole_numbers(seed, shape, low, high, dtype):
    return np.random.default_rng(seed).integers(low, high + 1, shape).astype(dtype)


@naiad.jit
def look_back_scan(x, out, states, B: tl.constexpr, VOLATILE: tl.constexpr):
    """A state is 0 until known, then 4 * the program's own sum + 1, and last 4 * the sum of all so far + 2."""
    p = tl.program_id(0)
    own = tl.load(x + p * B + tl.arange(0, B))
    total = tl.sum(own)
    tl.store(states + p, 4 * total + 1, cache_modifier=".cg")
    before, q = 0, p - 1
    while q >= 0:
        state = 0
        while state == 0:
            state = tl.load(states + q, volatile=VOLATILE, cache_modifier="" if VOLATILE else ".cv")
        before += state >> 2
        q = tl.where(state % 4 == 2, -1, q - 1)
    tl.store(states + p, 4 * (before + total) + 2, cache_modifier=".cg")
    tl.store(out + p * B + tl.arange(0, B), before + tl.cumsum(own, 0))


@pytest.mark.parametrize("volatile", [True, False])
def test_look_back_over_states_that_other_programs_change(target, volatile):
    programs, launches = (4096, 20) if target.on_card else (8, 1)
    x = whole_numbers(35, programs * 1024, 0, 3, np.int32)
    for _ in range(launches):
        out = np.full_like(x, -77)
        look_back_scan[(programs,)](x, out, np.zeros(programs, np.int32), 1024, volatile)
        np.testing.assert_array_equal(out, x.cumsum())


@naiad.jit
def running_maximum(x, best, sums, B: tl.constexpr):
    own = tl.load(x + tl.program_id(0) * B + tl.arange(0, B))
    if tl.max(own) > tl.load(best):
        tl.atomic_max(best, tl.max(own))
    tl.store(sums + tl.program_id(0), tl.sum(own))


def test_an_atomic_that_is_skipped_after_a_plain_look(target):
    programs = 8192 if target.on_card else 8
    x = whole_numbers(1, (programs, 512), 0, 9, np.int32) + np.arange(programs, dtype=np.int32)[:, None]
    best, sums = np.zeros(1, np.int32), np.zeros(programs, np.int32)
    running_maximum[(programs,)](x, best, sums, 512)
    assert best[0] == x.max()
    np.testing.assert_array_equal(sums, x.sum(1))


@naiad.jit
def spread_a_changing_word(counter, out, WIDTH: tl.constexpr):
    seen = tl.load(counter) if WIDTH == 1 else tl.sum(tl.load(counter + tl.arange(0, WIDTH), volatile=True))
    tl.store(out + tl.program_id(0) * 1024 + tl.arange(0, 1024), tl.full((1024,), 0, tl.int32) + seen)
    tl.atomic_add(counter, 1, sem="relaxed")


@pytest.mark.parametrize("width", [1, 32])
def test_a_scalar_has_one_value_in_a_program(target, width):
    programs = 8192 if target.on_card else 8
    out = np.full((programs, 1024), -1, np.int32)
    spread_a_changing_word[(programs,)](np.zeros(32, np.int32), out, width, num_warps=8)
    assert out.min() >= 0
    np.testing.assert_array_equal(out, np.broadcast_to(out[:, :1], out.shape))


@naiad.jit
def first_warp_copies(words, out):
    tl.store(words + tl.arange(0, 128), tl.arange(0, 128))
    thread = tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], tl.int32, True, 1)
    if thread < 32:
        tl.store(words + 1, tl.load(words + 100) + 1)
        tl.store(out, tl.load(words + 1))
    tl.store(out + 1 + tl.arange(0, 128), tl.load(words + 127 - tl.arange(0, 128)))


def test_no_barrier_is_added_under_a_branch_on_the_thread(ptx_target):
    """The interpreter has one thread, number 0, which takes the branch as the first warp does."""
    words, out = np.zeros(128, np.int32), np.zeros(129, np.int32)
    first_warp_copies[(1,)](words, out)
    assert out.tolist() == [101, *range(127, 1, -1), 101, 0]


@naiad.jit
def product(a, b, tile, K):
    m, n = tile * 128 + tl.arange(0, 128), tl.arange(0, 256)
    acc = tl.zeros((128, 256), tl.float32)
    for first in range(0, K, 64):
        k = first + tl.arange(0, 64)
        acc = tl.dot(tl.load(a + m[:, None] * K + k[None, :]), tl.load(b + k[:, None] * 256 + n[None, :]), acc)
    return acc, m[:, None] * 256 + n[None, :]


@naiad.jit
def multiply_and_ask(a, b, c, answers, K, ASK: tl.constexpr):
    acc, places = product(a, b, tl.program_id(0), K)
    tl.store(c + places, acc)
    tl.store(answers + tl.program_id(0), tl.inline_asm_elementwise(ASK, "=r", [], tl.int32, True, 1))


@pytest.mark.parametrize("register", ["ctaid", "nctaid", "ntid"])
def test_special_registers_describe_the_launch_as_it_was_asked_for(ptx_target, register):
    if ptx_target.name == "check":
        pytest.skip("the interpreter has no blocks")
    tiles = 300 if ptx_target.on_card else 5
    a, b = whole_numbers(0, (tiles * 128, 512), -2, 2, np.float16), whole_numbers(1, (512, 256), -2, 2, np.float16)
    c, answers = np.zeros((tiles * 128, 256), np.float32), np.zeros(tiles, np.int32)
    multiply_and_ask[(tiles,)](a, b, c, answers, 512, f"mov.u32 $0, %{register}.x;", num_warps=8)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b)
    np.testing.assert_array_equal(answers, {"ctaid": np.arange(tiles), "nctaid": tiles, "ntid": 256}[register])


@naiad.jit
def multiply_when_ready(a, b, c, ready, spins, K, HOW: tl.constexpr):
    count = 0
    if HOW == "atomic":
        while (tl.atomic_add(ready, 0.0) == 0) & (count < 300_000):
            count += 1
    else:
        while (tl.load(ready, cache_modifier=".cv") == 0) & (count < 300_000):
            count += 1
    tl.store(spins, count)
    acc, places = product(a, b, 0, K)
    tl.store(c + places, acc)


@pytest.mark.parametrize("how", ["atomic", "load"])
def test_no_producer_runs_ahead_of_a_wait(how, monkeypatch):
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    a, b = whole_numbers(0, (128, 512), -2, 2, np.float16), whole_numbers(1, (512, 256), -2, 2, np.float16)
    c, ready, spins = np.zeros((128, 256), np.float32), np.ones(1, np.float32), np.ones(1, np.int32)
    compiled = multiply_when_ready[(1,)](a, b, c, ready, spins, 512, how, num_warps=8)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b)
    assert compiled._info.threads == 256 and "fence.proxy.async.global" in compiled.asm["ptx"]


@needs_card
@pytest.mark.parametrize("how", ["atomic", "load"])
def test_waiting_on_a_float_flag_that_another_stream_sets(how):
    late, b = (torch.randint(-2, 3, shape, device="cuda").half() for shape in ((128, 1024), (1024, 256)))
    a, c = late.clone(), torch.zeros(128, 256, device="cuda")
    ready, spins = torch.ones(1, device="cuda"), torch.zeros(1, dtype=torch.int32, device="cuda")
    multiply_when_ready[(1,)](a, b, c, ready, spins, 1024, how, num_warps=8)
    torch.cuda._sleep(1), a.zero_(), ready.fill_(0), torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        multiply_when_ready[(1,)](a, b, c, ready, spins, 1024, how, num_warps=8)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(2_000_000), a.copy_(late), ready.fill_(1)
    torch.cuda.synchronize()
    if spins.item() == 300_000:
        pytest.skip("the streams did not overlap")
    assert torch.equal(c.double(), late.double() @ b.double())
