"""Division, reductions, short loops, packed weights and prefetching, as the GPU back end treats them."""

import re

import numpy as np
import pytest
from kernel_text import kernel_from


def truncated(x, d):
    quotient = abs(x) // abs(d) * (1 if (x < 0) == (d < 0) else -1)
    return quotient, x - quotient * d


@pytest.mark.parametrize(
    "dtype, dividend",
    [
        ("int64", "x"),
        ("uint64", "x"),
        ("int64", "x & 0xFFFFFFFF"),
        ("int64", "x & 2**62 - 1"),
        ("int32", "x"),
        ("uint32", "x"),
        ("int32", "x & 2**31 - 1"),
        ("int32", "x & 255"),
        ("int16", "x"),
        ("int8", "x"),
    ],
)
def test_division_by_constants(target, dtype, dividend):
    info = np.iinfo(dtype)
    divisors = (2, 3, 7, 16, 100, -5, 3136, 2**30 + 1, 2**31 - 1, 2**32 - 1, 2**32 + 1, 2**40, 2**63 - 1)
    divisors = [d for d in divisors if info.min <= d <= info.max]
    x = np.random.default_rng(0).integers(info.min, info.max, 32, dtype, endpoint=True)
    x[:4] = info.min, info.max, 0, info.max // 100 * 100
    x[16 : 16 + len(divisors)] = [info.max // abs(d) * abs(d) - 1 for d in divisors]
    x[4:16] >>= np.arange(12, dtype=dtype) * (info.bits // 12)
    kernel = kernel_from(
        "X, out, DIVISORS: tl.constexpr",
        f"""
        i = tl.arange(0, 32)
        x = tl.load(X + i)
        for n, d in enumerate(DIVISORS):
            tl.store(out + 64 * n + 2 * i, ({dividend}) // d)
            tl.store(out + 64 * n + 2 * i + 1, ({dividend}) % d)
        """,
    )
    out = np.zeros((len(divisors), 32, 2), dtype)
    kernel[(1,)](x, out, tuple(divisors), num_warps=1)
    assert out.tolist() == [[list(truncated(eval(dividend, {"x": v}), d)) for v in x.tolist()] for d in divisors]


@pytest.mark.parametrize(
    "dtype, dividend, divisor",
    [
        ("int32", "x", "d"),
        ("uint32", "x", "d"),
        ("int32", "x & 2**31 - 1", "d"),
        ("int32", "x", "d & 2**31 - 1 | 1"),
        ("int64", "x & 2**32 - 1", "d & 2**32 - 1 | 1"),
        ("int8", "x", "d"),
    ],
)
def test_division_by_variables(target, dtype, dividend, divisor):
    """Operands of every length, and dividends next to a multiple of the divisor, where an estimate goes wrong."""
    info, rng, count = np.iinfo(dtype), np.random.default_rng(0), 4096
    x, d = rng.integers(info.min, info.max, (2, count), dtype, endpoint=True)
    d >>= rng.integers(0, info.bits, count, dtype)
    d[:4], x[:4] = (info.min, info.max, 1, info.max), (info.min, info.max, info.max, info.min)
    d[(d == 0) | (d.astype(object) == -1) & (x == info.min)] = 1
    x[4::2] -= np.fmod(x[4::2], d[4::2])
    x[4::4] -= np.sign(x[4::4])
    kernel = kernel_from(
        "X, D, out",
        f"""
        i = tl.program_id(0) * 128 + tl.arange(0, 128)
        x, d = tl.load(X + i), tl.load(D + i)
        tl.store(out + 2 * i, ({dividend}) // ({divisor}))
        tl.store(out + 2 * i + 1, ({dividend}) % ({divisor}))
        """,
    )
    out = np.zeros((count, 2), dtype)
    kernel[(count // 128,)](x, d, out)
    operands = eval(f"{dividend}, {divisor}", {"x": x.astype(object), "d": d.astype(object)})
    assert out.tolist() == [list(truncated(*pair)) for pair in zip(*operands, strict=True)]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("quotient", ["x // d", "x // tl.load(D)", "(x & 63) // (d & 63)", "7 // d"])
def test_a_quotient_by_zero_has_all_its_bits_set(target, dtype, quotient):
    """So does the hardware's, which PyTorch's results on a card go by."""
    body = f"i = tl.arange(0, 4)\nx, d = tl.load(X + i), tl.load(D + i)\ntl.store(out + i, {quotient})"
    out = np.zeros(4, dtype)
    kernel_from("X, D, out", body)[(1,)](np.array([0, 1, 100, -5]).astype(dtype), np.zeros(4, dtype), out)
    assert not (~out).any()


def test_indices_that_wrap_in_a_large_grid(target):
    kernel = kernel_from(
        "out",
        """
        i = tl.program_id(0) * 65536 + tl.arange(0, 4)
        if tl.program_id(0) == tl.num_programs(0) - 1:
            tl.store(out + tl.arange(0, 4), i // 64 + i % 64)
        """,
    )
    out = np.zeros(4, np.int32)
    for last, first_index in [(5, 5 << 16), (2**15, -(2**31)), (7, 7 << 16)]:
        kernel[(last + 1,)](out, num_warps=1)
        assert out.tolist() == [sum(truncated(first_index + i, 64)) for i in range(4)]


def test_permuted_flat_index_needs_no_guard(ptx_target):
    kernel = kernel_from(
        "x, out",
        """
        i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(out + i, tl.load(x + i % 64 + i // 64 % 16 * 192 + i // 1024 * 64))
        """,
    )
    x, out = np.arange(3072, dtype=np.int16).reshape(16, 3, 64), np.zeros((3, 16, 64), np.int16)
    compiled = kernel[(3,)](x, out)
    np.testing.assert_array_equal(out, x.swapaxes(0, 1))
    assert ptx_target.name == "check" or compiled.asm["ptx"].count("ld.global") == 1


@pytest.mark.parametrize("rows, columns, warps", [(16, 128, 1), (128, 32, 2), (8, 1024, 4)])
def test_many_reductions_at_once(target, rows, columns, warps):
    kernel = kernel_from(
        "x, centred, best, totals, R: tl.constexpr, C: tl.constexpr",
        """
        at = tl.arange(0, R)[:, None] * C + tl.arange(0, C)
        v = tl.load(x + at)
        tl.store(centred + at, v - 2 * tl.sum(v, 1, keep_dims=True))
        tl.store(best + tl.arange(0, R), tl.argmax(v, 1))
        tl.store(totals + tl.arange(0, C), tl.sum(v, 0))
        """,
    )
    x = np.random.default_rng(0).integers(-20, 20, (rows, columns)).astype(np.float32)
    centred, best, totals = np.zeros_like(x), np.zeros(rows, np.int32), np.zeros(columns, np.float32)
    kernel[(1,)](x, centred, best, totals, rows, columns, num_warps=warps)
    np.testing.assert_array_equal(centred, x - 2 * x.sum(1, keepdims=True))
    np.testing.assert_array_equal(best, x.argmax(1))
    np.testing.assert_array_equal(totals, x.sum(0))


def test_short_loop_is_unrolled(ptx_target):
    kernel = kernel_from(
        "x, out",
        """
        i = tl.arange(0, 128)
        a, b = tl.zeros([128], tl.float32), tl.zeros([128], tl.float32)
        for first in range(256, -1, -128):
            a, b = b + tl.load(x + first + i), a * 2 if first else a
        tl.store(out + i, a + 100 * b)
        """,
    )
    x, out = np.arange(384, dtype=np.float32).reshape(3, 128), np.zeros(128, np.float32)
    compiled = kernel[(1,)](x, out)
    np.testing.assert_array_equal(out, 2 * x[2] + x[0] + 100 * x[1])
    assert ptx_target.name == "check" or "bra" not in compiled.asm["ptx"]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_packed_weights_are_loaded_once(target, dtype):
    kernel = kernel_from(
        "x, packed, out, K",
        f"""
        m, n, k = tl.arange(0, 16), tl.arange(0, 64), tl.arange(0, 64)
        acc = tl.zeros((16, 64), tl.float32)
        for first in range(0, K, 64):
            words = tl.load(packed + first * 8 + k[:, None] // 8 * 64 + n[None, :])
            weights = ((words >> k[:, None] % 8 * 4 & 15) - 8).to(tl.{dtype})
            acc = tl.dot(tl.load(x + m[:, None] * K + first + k[None, :]).to(weights.dtype), weights, acc)
        tl.store(out + m[:, None] * 64 + n[None, :], acc)
        """,
    )
    rng = np.random.default_rng(0)
    x, nibbles = rng.integers(-3, 4, (16, 192)).astype(np.float16), rng.integers(0, 16, (24, 8, 64), np.uint32)
    packed = (nibbles << np.arange(0, 32, 4, dtype=np.uint32)[:, None]).sum(1, np.uint32).view(np.int32)
    out = np.zeros((16, 64), np.float32)
    for schedule in "", "-deepening":  # deeper trips have larger rings
        out[:] = 0
        compiled = kernel[(1,)](x, packed, out, 192, naiad_schedule=schedule)
        np.testing.assert_array_equal(out, x @ (nibbles.reshape(192, 64) - 8.0))
    assert compiled.metadata.shared < 16384


def test_large_invariant_operand_of_few_warps(target):
    kernel = kernel_from(
        "a, b, out, trips",
        """
        m, k, n = tl.arange(0, 64), tl.arange(0, 64), tl.arange(0, 8)
        left = tl.load(a + m[:, None] * 64 + k[None, :])
        acc = tl.zeros((64, 8), tl.float32)
        for trip in range(trips):
            acc = tl.dot(left, tl.load(b + (trip * 64 + k[:, None]) * 8 + n[None, :]), acc)
        tl.store(out + m[:, None] * 8 + n[None, :], acc)
        """,
    )
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in ((64, 64), (3, 64, 8)))
    out = np.zeros((64, 8), np.float32)
    kernel[(1,)](a, b, out, 3, num_warps=1)
    np.testing.assert_array_equal(out, a.astype(np.float32) @ b.sum(0))


def test_sums_in_flight_at_joins_are_not_serialised(target):
    """ptxas, which sees every kernel of the tests, is the judge."""
    kernel = kernel_from(
        "a, b, out, trips",
        """
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        first, second, some = (tl.zeros((64, 64), tl.float32),) * 3
        for trip in range(trips):
            tl.store(out + at, first + 2 * second)
            x, y = tl.load(a + trip * 4096 + at), tl.load(b + trip * 4096 + at)
            first, second = tl.dot(x, y, first), tl.dot(y, x, second)
        for trip in range(trips):
            if trip != 1:
                some += tl.dot(tl.load(a + trip * 4096 + at), tl.load(b + at))
        tl.store(out + 4096 + at, some)
        """,
    )
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 3, 64, 64)).astype(np.float32)
    out = np.zeros((2, 64, 64), np.float32)
    kernel[(1,)](a.astype(np.float16), b.astype(np.float16), out, 3)
    np.testing.assert_array_equal(out, [(a @ b + 2 * b @ a)[:2].sum(0), (a[0] + a[2]) @ b[0]])


@pytest.mark.parametrize("row", ["trip", "trips - 1 - trip", "tl.load(rows + trip)"])
def test_loops_prefetch_only_along_a_stride(ptx_target, row):
    kernel = kernel_from(
        "x, rows, out, trips",
        f"""
        i = tl.arange(0, 512)
        state = tl.zeros([512], tl.float32)
        for trip in range(trips):
            state = 2 * state + tl.load(x + ({row}) * 512 + i)
        tl.store(out + i, state)
        """,
    )
    x, rows = np.arange(7 * 512, dtype=np.float32).reshape(7, 512), np.array([3, 0, 6, 6, 1, 2, 5], np.int32)
    out = np.zeros(512, np.float32)
    compiled = kernel[(1,)](x, rows, out, 7)
    order = {"trip": np.arange(7), "trips - 1 - trip": np.arange(7)[::-1]}.get(row, rows)
    np.testing.assert_array_equal(out, 2.0 ** np.arange(7)[::-1] @ x[order])
    # Either that of x, or that of rows.
    assert ptx_target.name == "check" or compiled.asm["ptx"].count("prefetch") == 1


def test_trips_that_go_together_do_not_also_prefetch(ptx_target):
    kernel = kernel_from(
        "x, out",
        """
        i = tl.arange(0, 128)
        total = tl.zeros([128], tl.float32)
        for trip in range(130):
            total += tl.load(x + trip * 128 + i)
        tl.store(out + i, total)
        """,
    )
    x, out = np.arange(130 * 128, dtype=np.float32).reshape(130, 128), np.zeros(128, np.float32)
    compiled = kernel[(1,)](x, out, naiad_schedule="-lone-pipelining,-clusters,-splitting")
    np.testing.assert_array_equal(out, x.sum(0))
    assert "trips at once" in compiled.asm["schedule"]
    assert "prefetch.global" not in compiled.asm["ptx"]


def test_recurrence_on_an_outer_product_loads_whole_vectors(ptx_target):
    kernel = kernel_from(
        "q, k, v, out, trips",
        """
        i = tl.arange(0, 64)
        state = tl.zeros((64, 64), tl.float32)
        for trip in range(trips):
            at = trip * 64 + i
            state += tl.load(k + at)[:, None] * tl.load(v + at)[None, :]
            tl.store(out + at, tl.sum(state * tl.load(q + at)[:, None], 0))
        """,
    )
    q, k, v = np.random.default_rng(0).integers(-3, 4, (3, 5, 64)).astype(np.float32)
    out = np.zeros((5, 64), np.float32)
    compiled = kernel[(1,)](q, k, v, out, 5)
    np.testing.assert_array_equal(out, np.tril(q @ k.T) @ v)
    assert ptx_target.name == "check" or compiled.asm["ptx"].count("ld.global") <= 8


def test_a_product_that_a_loop_adds_to_is_converted_before_the_loop(ptx_target):
    kernel = kernel_from(
        "a, b, gates, rows, out, trips",
        """
        m, n = tl.arange(0, 16)[:, None], tl.arange(0, 64)[None, :]
        gate = tl.load(gates + m * 64 + n)
        total = tl.dot(tl.load(a + m * 16 + m.T), tl.load(b + m * 64 + n))
        for trip in range(trips):
            total += gate * tl.load(rows + trip * 64 + n)
        tl.store(out + m * 64 + n, total)
        """,
    )
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in ((16, 16), (16, 64)))
    gates, rows = (rng.integers(-3, 4, shape).astype(np.float32) for shape in ((16, 64), (5, 64)))
    out = np.zeros((16, 64), np.float32)
    compiled = kernel[(1,)](a, b, gates, rows, out, 5, num_warps=8)
    np.testing.assert_array_equal(out, a.astype(np.float32) @ b + gates * rows.sum(0))
    loop = re.search(r"^(\S+):$(.*)bra\S* \1;", compiled.asm["ptx"], re.M | re.S)[2]
    assert "ld.global" in loop
    assert "shared" not in loop


def test_trips_with_long_divisions_are_not_copied(ptx_target):
    kernel = kernel_from(
        "sizes, out",
        """
        i = tl.arange(0, 1024).to(tl.int64) << 33
        total = tl.zeros([1024], tl.int64)
        for axis in range(16):
            total += i // tl.load(sizes + axis) % tl.load(sizes + 16 + axis)
        tl.store(out + tl.arange(0, 1024), total)
        """,
    )
    sizes, out = np.arange(3, 35), np.zeros(1024, np.int64)
    compiled = kernel[(1,)](sizes, out, naiad_schedule="+lone-pipelining")
    np.testing.assert_array_equal(out, ((np.arange(1024)[:, None] << 33) // sizes[:16] % sizes[16:]).sum(1))
    assert 0 < compiled.asm["ptx"].count("div.") <= 32


@pytest.mark.parametrize(("rows", "warps"), [(2, 1), (8, 8)])
def test_one_warp_with_a_large_copy_gets_company(ptx_target, rows, warps):
    kernel = kernel_from(
        "x, out, diagonal, ROWS: tl.constexpr",
        """
        m, n = tl.arange(0, ROWS)[:, None], tl.arange(0, 512)[None, :]
        if diagonal < 0:
            tl.store(out + m * 512 + n, 0)
        else:
            tl.store(out + m * 512 + n, tl.load(x + m * 512 + n, n <= m + diagonal, 0))
        """,
    )
    x, out = np.arange(rows * 512).reshape(rows, 512).astype(np.int16), np.ones((rows, 512), np.int16)
    compiled = kernel[(1,)](x, out, 99, rows, num_warps=1)
    np.testing.assert_array_equal(out, np.tril(x, 99))
    assert f".reqntid {32 * warps}\n" in compiled.asm["ptx"]


@pytest.mark.parametrize(("dtype", "block"), [("float16", 4096), ("float32", 1024), ("int8", 128)])
def test_an_online_softmax_sums_across_threads_once(ptx_target, dtype, block):
    kernel = kernel_from(
        "x, out, n, BLOCK: tl.constexpr",
        """
        top, total = 0.0, 5.0
        for first in range(0, n, BLOCK):
            i = first + tl.arange(0, BLOCK)
            v = tl.where(i < n, tl.load(x + i, i < n).to(tl.float32), float("-inf"))
            higher = tl.maximum(top, tl.max(v))
            total = total * tl.exp(top - higher) + tl.sum(tl.exp(v - higher))
            top = higher
        tl.store(out, top + tl.log(total))
        """,
    )
    x, out = (3 * np.random.default_rng(0).standard_normal(21 * block + 48)).astype(dtype), np.zeros(1, np.float32)
    compiled = kernel[(1,)](x, out, len(x), block, naiad_schedule="-grid-schedules")
    np.testing.assert_allclose(out, np.log(5 + np.exp(x.astype(np.float64)).sum()), rtol=1e-6)
    loop = re.search(r"^(\S+):$(.*)bra\S* \1;", compiled.asm["ptx"], re.M | re.S)[2]
    assert "ex2" in loop
    assert not re.search(r"shfl[^\n]*\n\s*add", loop)
