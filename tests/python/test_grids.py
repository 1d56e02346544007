"""The schedules for many small programs and for a few long ones: right, and with the bits of the launched form."""

import re
from pathlib import Path

import numpy as np
import pytest
from harness import run_python
from mock_driver import MOCK_FOLDER, needs_mock

import naiad
import naiad.language as tl

AS_LAUNCHED = "-grid-schedules"


def normal(dtype, *shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def results(launch, outputs, **options):
    fresh = [np.full_like(output, 77) for output in outputs]
    return launch(*fresh, **options), fresh


def check_bits(name, launch, expected, tolerance):
    """`launch` takes arrays like those expected, and options. Gives the kernel that has the schedule forced."""
    _, plain = results(launch, expected, naiad_schedule=AS_LAUNCHED)
    for got, want in zip(plain, expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
    for schedule in ("", f"+{name}"):
        compiled, fitted = results(launch, expected, naiad_schedule=schedule)
        for got, want in zip(fitted, plain, strict=True):
            np.testing.assert_array_equal(got.view(np.uint8), want.view(np.uint8))
    return compiled


def check_schedule(target, name, launch, expected, tolerance):
    compiled = check_bits(name, launch, expected, tolerance)
    if target.name != "check":
        assert re.search(rf" {name} +yes", compiled.asm["schedule"])


# ---- Merging ----


@naiad.jit
def norm_rows(X, W, Y, Scales, stride, n, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(X + row * stride + i, i < n, 0).to(tl.float32)
    size = tl.sqrt(tl.sum(x * x) / n + 1e-6)
    tl.store(Y + row * stride + i, x / size * tl.load(W + i, i < n), i < n)
    tl.store(Scales + row, size)


@pytest.mark.parametrize(
    ("dtype", "n", "block", "warps"),
    [
        ("float16", 128, 128, 1),
        ("float16", 64, 64, 4),
        ("float32", 120, 128, 1),
        ("float32", 7, 8, 2),
        ("float16", 256, 256, 8),
        ("float16", 1024, 1024, 16),
    ],
)
def test_rows(ptx_target, dtype, n, block, warps):
    x, w = normal(dtype, 5000 if ptx_target.on_card else 37, n), normal(dtype, n)
    sizes = np.sqrt((x.astype(np.float64) ** 2).mean(1) + 1e-6)
    expected = (x / sizes[:, None] * w).astype(dtype), sizes.astype(np.float32)

    def launch(y, scales, **options):
        return norm_rows[(len(x),)](x, w, y, scales, n, n, block, num_warps=warps, **options)

    check_schedule(ptx_target, "merging", launch, expected, 2e-3)


@pytest.mark.parametrize("warps", [4, 16])
def test_a_program_is_small_by_what_each_thread_moves(ptx_target, warps):
    x = normal("float16", 2, 1024)
    compiled = norm_rows[(2,)](x, x[0], np.empty_like(x), np.empty(2, np.float32), 1024, 1024, 1024, num_warps=warps)
    assert ptx_target.name == "check" or bool(re.search(" merging +yes", compiled.asm["schedule"])) == (warps == 16)


@naiad.jit
def softmax_of_a_column(X, Y, rows, columns, BLOCK: tl.constexpr):
    column, own = tl.program_id(0), tl.arange(0, BLOCK)
    if column >= columns:
        return
    total = tl.zeros([BLOCK], tl.float32)
    for first in range(0, rows, BLOCK):
        total += tl.exp(tl.load(X + (first + own) * columns + column, first + own < rows, float("-inf")))
    for first in range(0, rows, BLOCK):
        at, inside = (first + own) * columns + column, first + own < rows
        tl.store(Y + at, tl.exp(tl.load(X + at, inside)) / tl.sum(total), inside)


def test_programs_that_each_take_a_column(ptx_target):
    x = normal("float32", 300, 1100 if ptx_target.on_card else 19)

    def launch(y, **options):
        return softmax_of_a_column[(x.shape[1] + 2,)](x, y, *x.shape, 128, **options)

    check_schedule(ptx_target, "merging", launch, [np.exp(x) / np.exp(x).sum(0)], 1e-5)
    assert ptx_target.name == "check" or "or more, 8 share a CTA" in launch(x.copy()).asm["schedule"]


@naiad.jit
def sum_of_a_column(X, Y, rows, columns, row_stride, column_stride, AXIS: tl.constexpr, HOW: tl.constexpr):
    own, sums, total = tl.arange(0, 128), tl.zeros([128], tl.float32), 0.0
    column, batch = tl.program_id(AXIS), tl.program_id((AXIS + 1) % 3)
    X += batch * rows * row_stride
    pointers = X + column * column_stride + own * row_stride
    for first in range(0, rows, 128):
        at, inside = first + own, first + own < rows
        if HOW == "advanced":
            sums += tl.load(pointers, inside, 0.0)
            pointers += 128 * row_stride
        elif HOW == "each trip":
            total += tl.sum(tl.load(X + at * row_stride + column * column_stride, inside, 0.0))
        else:
            sums += tl.load(X + at.to(tl.int64) * row_stride + column.to(tl.int64) * column_stride, inside, 0.0)
    tl.store(Y + batch * tl.num_programs(AXIS) + column, total if HOW == "each trip" else tl.sum(sums))


@pytest.mark.parametrize(("axis", "how"), [(0, "advanced"), (0, "each trip"), (1, "int64"), (2, "advanced")])
def test_programs_that_take_a_column_by_any_axis_and_stride(ptx_target, axis, how):
    x = normal("float32", 3, 300, 1101 if ptx_target.on_card else 19)
    grid = tuple(np.roll([x.shape[2], 3, 1], axis).tolist())

    def launch(y, **options):
        return sum_of_a_column[grid](x, y, *x.shape[1:], x.shape[2], 1, axis, how, **options)

    check_schedule(ptx_target, "merging", launch, [x.sum(1)], 1e-4)
    assert ptx_target.name == "check" or "or more, 8 share a CTA" in launch(x.sum(1)).asm["schedule"]


@naiad.jit
def row_times_vector(W, X, Y, n, GATED: tl.constexpr, BLOCK: tl.constexpr):
    row, total = W + tl.program_id(0) * n + tl.arange(0, BLOCK), tl.zeros([BLOCK], tl.float32)
    for first in range(0, n, BLOCK):
        x = tl.load(X + first + tl.arange(0, BLOCK))
        total += tl.load(row) * (x / (1 + tl.exp(-x)) if GATED else x)
        row += BLOCK
    tl.store(Y + tl.program_id(0), tl.sum(total))


@pytest.mark.parametrize("gated", [False, True])
def test_programs_that_all_work_on_one_vector(ptx_target, gated):
    w, x = normal("float32", 2100 if ptx_target.on_card else 11, 1536), normal("float32", 1536)

    def launch(y, **options):
        return row_times_vector[(len(w),)](w, x, y, 1536, gated, 512, **options)

    check_schedule(ptx_target, "merging", launch, [w @ (x / (1 + np.exp(-x)) if gated else x)], 1e-4)
    offer = launch(np.empty(len(w), np.float32)).asm.get("schedule", "")
    assert ptx_target.name == "check" or ("or more, 8 share a CTA" in offer) == gated


@naiad.jit
def write_slots(Keys, Slots, Cache, Last, HEAD: tl.constexpr):
    token, head = tl.program_id(0), tl.program_id(1)
    if token == tl.num_programs(0) - 1:
        tl.store(Last + head, token)
    slot = tl.load(Slots + token)
    if slot < 0:
        return
    d = tl.arange(0, HEAD)
    key = tl.load(Keys + (token * tl.num_programs(1) + head) * HEAD + d)
    product = key * 0.3
    tl.store(Cache + (slot * tl.num_programs(1) + head) * HEAD + d, (product + key) * (product - 1))


@pytest.mark.parametrize("tokens", [1, 8, 21])
def test_early_returns_and_gathered_addresses(ptx_target, tokens):
    tokens *= 70 if ptx_target.on_card else 1
    keys, slots = normal("float32", tokens, 3, 32), np.random.default_rng(0).permutation(tokens)
    slots[1::3] = -(2**40)
    cache = np.full_like(keys, 77)
    cache[slots[slots >= 0]] = (keys * 1.3 * (keys * 0.3 - 1))[slots >= 0]

    def launch(cache, last, **options):
        return write_slots[(tokens, 3)](keys, slots, cache, last, 32, **options)

    check_schedule(ptx_target, "merging", launch, (cache, np.full(3, tokens - 1, np.int32)), 1e-5)


@naiad.jit
def join_moments(count, mean, spread, other_count, other_mean, other_spread):
    total, gap = count + other_count, other_mean - mean
    return total, mean + gap * other_count / total, spread + other_spread + gap * gap * count * other_count / total


@naiad.jit
def variances(X, Y):
    x = tl.load(X + tl.program_id(0) * 64 + tl.arange(0, 64))
    _, _, spread = tl.reduce((tl.full((64,), 1, tl.float32), x, tl.zeros((64,), tl.float32)), 0, join_moments)
    tl.store(Y + tl.program_id(0), spread / 64)


@pytest.mark.parametrize("warps", [1, 4])
def test_a_combiner_that_does_not_commute(ptx_target, warps):
    x = normal("float32", 9000 if ptx_target.on_card else 45, 64)

    def launch(y, **options):
        return variances[(len(x),)](x, y, num_warps=warps, **options)

    check_schedule(ptx_target, "merging", launch, [x.var(1)], 1e-5)


@naiad.jit
def double(X, Y):
    i = tl.program_id(0) * 4 + tl.arange(0, 4)
    tl.store(Y + i, 2 * tl.load(X + i))


def test_a_large_grid_is_merged_by_default_and_in_place(ptx_target):
    x = np.arange(4 * 2051, dtype=np.int32)
    double[(2051,)](x, x, num_warps=1)
    np.testing.assert_array_equal(x, 2 * np.arange(len(x)))


# ---- Splitting ----


@naiad.jit
def linear(A, W, Bias, C, Tops, M, N, K, BM: tl.constexpr, BN: tl.constexpr):
    rows, cols = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    ks = tl.arange(0, 64)
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(tl.cdiv(K, 64)):
        at = k * 64 + ks
        a = tl.load(A + rows[:, None] * K + at[None, :], (rows < M)[:, None] & (at < K)[None, :], 0)
        acc = tl.dot(a, tl.load(W + cols[None, :] * K + at[:, None], (at < K)[:, None], 0), acc)
    tl.store(C + rows[:, None] * N + cols[None, :], acc * 0.1 + tl.load(Bias + cols), (rows < M)[:, None])
    if tl.program_id(1) == 0:
        tl.store(Tops + rows, rows + tl.num_programs(0), rows < M)


@pytest.mark.parametrize(
    ("dtype", "tile", "warps"),
    [("float16", (64, 64), 4), ("float16", (16, 64), 4), ("float16", (128, 256), 8), ("float32", (128, 32), 4)],
)
def test_products(ptx_target, dtype, tile, warps):
    """On a card, the grids get each of the schedules."""
    for across in (1, 12, 25, 80) if ptx_target.on_card else (1,):
        m, n, k = 2 * tile[0] - 3 if tile[0] < 128 or ptx_target.on_card else 120, across * tile[1], 528
        a, w, bias = normal(dtype, m, k), normal(dtype, n, k)[::-1].copy(), normal("float32", n)
        grid = naiad.cdiv(m, tile[0]), across
        expected = a.astype(np.float32) @ w.astype(np.float32).T * 0.1 + bias, np.arange(m, dtype=np.int32) + grid[0]

        def launch(c, tops, grid=grid, arrays=(a, w, bias), sizes=(m, n, k), **options):
            return linear[grid](*arrays, c, tops, *sizes, *tile, num_warps=warps, **options)

        check_schedule(ptx_target, "splitting", launch, expected, 3e-2 if dtype == "float32" else 1e-3)


@naiad.jit
def stepped_products(A, B, C, K, stride, STOP: tl.constexpr, BOTH: tl.constexpr):
    own, ks = tl.arange(0, 32), tl.arange(0, 32)
    a, b = A + own[:, None] + ks[None, :] * stride, B + ks[:, None] * 64 + own[None, :]
    left, right = tl.zeros((32, 32), tl.float32), tl.zeros((32, 32), tl.float32)
    for _ in range(0, STOP or K, 32):
        shared = tl.load(a)
        left, right = tl.dot(shared, tl.load(b), left), tl.dot(shared, tl.load(b + 32), right) if BOTH else right
        a, b = a + 32 * stride, b + 32 * 64
    tl.store(C + own[:, None] * 32 + own[None, :], left - right)


@pytest.mark.parametrize("both", [False, True])
@pytest.mark.parametrize(("k", "is_constant"), [(32, False), (288, False), (352, True), (384, True)])
def test_longer_trips_read_nothing_past_the_last(ptx_target, k, is_constant, both):
    a, b = normal("float16", k, 32), normal("float16", k, 64)
    products = a.T.astype(np.float32) @ b.astype(np.float32)

    def launch(c, **options):
        compiled = stepped_products[(1,)](a, b, c, k, 32, k * is_constant, both, **options)
        assert (
            ptx_target.name == "check"
            or "+" not in options["naiad_schedule"]
            or ("at once" if both else "become one") in compiled.asm["schedule"]
        )
        return compiled

    check_schedule(ptx_target, "splitting", launch, [products[:, :32] - products[:, 32:] * both], 1e-2)


@naiad.jit
def matrix_times_vector(A, X, Y, K, BM: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    total = tl.zeros((BM,), tl.float32)
    for first in range(0, K, BK):
        ks = first + tl.arange(0, BK)
        total += tl.sum(tl.load(A + rows[:, None] * K + ks[None, :]).to(tl.float32) * tl.load(X + ks)[None, :], 1)
    tl.store(Y + rows, total)


@naiad.jit
def column_means(X, Y, M, N):
    cols = tl.program_id(0) * 64 + tl.arange(0, 64)
    total = tl.zeros((32, 64), tl.float32)
    for first in range(0, M, 32):
        rows = first + tl.arange(0, 32)
        total += tl.load(X + rows[:, None] * N + cols[None, :], (rows < M)[:, None], 0)
    tl.store(Y + cols, tl.sum(total, 0) / M)


@pytest.mark.parametrize("programs", [1, 3, 40])
def test_sums_along_either_axis(ptx_target, programs):
    programs = programs if ptx_target.on_card else min(programs, 2)
    a, x, tall = normal("float16", programs * 16, 1024), normal("float16", 1024), normal("float32", 300, programs * 64)

    def multiply(y, **options):
        return matrix_times_vector[(programs,)](a, x, y, 1024, 16, 128, **options)

    def average(y, **options):
        return column_means[(programs,)](tall, y, *tall.shape, **options)

    check_schedule(ptx_target, "splitting", multiply, [a.astype(np.float32) @ x.astype(np.float32)], 1e-3)
    check_schedule(ptx_target, "splitting", average, [tall.mean(0)], 1e-5)


@naiad.jit
def wide_softmax(X, Y, n, BLOCK: tl.constexpr):
    X, Y, top, total = X + tl.program_id(0) * n, Y + tl.program_id(0) * n, float("-inf"), 0.0
    for first in range(0, n, BLOCK):
        i = first + tl.arange(0, BLOCK)
        x = tl.load(X + i, i < n, float("-inf")).to(tl.float32)
        new_top = tl.maximum(top, tl.max(x))
        top, total = new_top, total * tl.exp(top - new_top) + tl.sum(tl.exp(x - new_top))
    for first in range(0, n, BLOCK):
        i = first + tl.arange(0, BLOCK)
        tl.store(Y + i, tl.exp(tl.load(X + i, i < n) - top) / total, i < n)


@pytest.mark.parametrize(("dtype", "block", "warps"), [("float32", 1024, 4), ("float16", 512, 8), ("float16", 2048, 1)])
def test_a_few_long_rows(ptx_target, dtype, block, warps):
    x = normal(dtype, 2, 9 * block + 48)
    weights = np.exp(x.astype(np.float64))

    def launch(y, **options):
        return wide_softmax[(2,)](x, y, x.shape[1], block, num_warps=warps, **options)

    check_schedule(ptx_target, "lone-pipelining", launch, [np.float32(weights / weights.sum(1, keepdims=True))], 1e-7)


def test_parts_never_read_what_another_stores(ptx_target):
    x = normal("float32", 300, 64)
    expected = x.mean(0)
    compiled = column_means[(1,)](x, x[299], 300, 64, naiad_schedule="+splitting")
    np.testing.assert_allclose(x[299], expected, atol=1e-6)
    assert ptx_target.name == "check" or re.search("splitting +no: it accesses an array", compiled.asm["schedule"])


# ---- What is compiled, and when ----


@needs_mock
def test_all_grids_together_need_three_schedules_and_a_warm_up_compiles_them(tmp_path):
    program = """
import os, sys, naiad, harness, numpy, test_grids as cases
naiad.JITFunction.run = harness.launch_on_card
def entries():
    return sum(len(files) for _, _, files in os.walk(os.environ["NAIAD_CACHE_DIR"]))
x, y = cases.normal("float32", 256, 64 * 140), numpy.zeros(64 * 140, numpy.float32)
for programs in 140, 133, 132, 34, 33, 3, 1:
    cases.column_means[(programs,)](x, y, *x.shape)
    print(entries())
cases.double.warmup(x, y, grid=(1,), num_warps=1)
before = entries()
cases.double[(2048,)](x, x.copy(), num_warps=1)
print(entries() - before)
"""
    environment = {"LD_LIBRARY_PATH": str(MOCK_FOLDER), "NAIAD_CACHE_DIR": str(tmp_path), "NAIAD_PTXAS": ""}
    done = run_python("-c", program, extra_path=Path(__file__).parent, **environment)
    assert done.returncode == 0, done.stderr
    *entries, late = map(int, done.stdout.split())
    assert (sorted(set(entries)), late) == ([1, 2, 3], 0)
