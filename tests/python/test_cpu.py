"""What only the CPU target has: runs, fusion, routines at each level, threads, and the system's compiler."""

import ctypes
import importlib.util
import itertools
import os
import shutil
import subprocess
import textwrap
from pathlib import Path

import numpy as np
import pytest
from harness import run_python, run_tool

import naiad
import naiad.language as tl
from naiad import _native

RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _on_the_processor(monkeypatch):
    monkeypatch.delenv("NAIAD_TARGET")


@pytest.fixture
def settings(monkeypatch):
    """Start the library afresh with some environment variables."""

    def restart(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        _native.restart()

    yield restart
    monkeypatch.undo()
    _native.restart()


@pytest.fixture(params=["native", "avx2", "portable", "clang"])
def toolchain(request, settings):
    if request.param == "clang":
        if not shutil.which("clang"):
            pytest.skip("clang is not installed")
        settings(CC="clang -g0")
    elif request.param != "native":
        settings(NAIAD_ARCH=request.param)


def whole_numbers(dtype, *shape):
    return RANDOM.integers(-4, 5, shape).astype(dtype)


def strides(array):
    return [stride // array.itemsize for stride in array.strides]


def run_beside_interpreter(kernel, monkeypatch, *arguments):
    """Run one program on copies of the arrays, here and in the interpreter. They must agree, signs of zeros too."""
    results = []
    for name in ("cpu", "check"):
        monkeypatch.setenv("NAIAD_TARGET", name)
        copies = [x.copy() if isinstance(x, np.ndarray) else x for x in arguments]
        kernel[(1,)](*copies)
        results.append(np.concatenate([x.ravel() for x in copies if isinstance(x, np.ndarray)]))
    got, expected = results
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


# ---- Runs ----


@naiad.jit(do_not_specialize=["start", "step", "period", "low", "high"])
def pick(x_ptr, out_ptr, start, step, period, low, high, N: tl.constexpr):
    i = tl.arange(0, N)
    at = start + i * step
    inside = (low <= at) & (at < high)
    tl.store(out_ptr + i, tl.load(x_ptr + 512 + at % period, inside, -1))
    tl.store(out_ptr + N + i, tl.load(x_ptr + 512 + tl.maximum(tl.minimum(at // period, 99), -99), high >= at, -1))
    tl.store(out_ptr + 2 * N + i, tl.load(x_ptr + (at & 15) + ((at >> 3) & 31).to(tl.int64) * 16, inside, i))
    tl.store(out_ptr + 3 * N + i, tl.load(x_ptr + 512 + at.to(tl.int8)), inside)


def test_runs_end_where_masks_change_and_indices_wrap(monkeypatch):
    x, edge = np.arange(1024, dtype=np.int32), 2**31
    for _ in range(300):
        start = int(RANDOM.choice([0, -70, edge - 90, -edge + 40]) + RANDOM.integers(-30, 30))
        step, period = int(RANDOM.choice([0, 1, 1, -1, 2, -3, 2**29 + 1])), int(RANDOM.choice([1, 5, 64, 100, -7]))
        low, high = (int(np.clip(start + RANDOM.integers(-90, 90), -edge, edge - 1)) for _ in range(2))
        results = {name: np.zeros(4 * 96, np.int32) for name in ("cpu", "check")}
        for name, out in results.items():
            monkeypatch.setenv("NAIAD_TARGET", name)
            pick[(1,)](x, out, start, step, period, low, high, 96)
        np.testing.assert_array_equal(*results.values(), err_msg=str((start, step, period, low, high)))


@naiad.jit(do_not_specialize=["n", "step"])
def double(x_ptr, out_ptr, n, step, ROWS: tl.constexpr):
    i = tl.arange(0, ROWS)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tl.store(out_ptr + i * step, tl.load(x_ptr + i, i < n) * 2, i < n)


@pytest.mark.parametrize("rows", [1, 4])
def test_a_tile_is_loaded_before_it_is_stored_over(rows):
    for shift in (None, 0, 1, -1, 9, 64, -64, 300):
        for n, step in ((64 * rows, 1), (64 * rows - 5, 1), (64 * rows, 2), (0, 1)):
            source = np.arange(1500, dtype=np.float32)
            written = source if shift is not None else source.copy()
            first, expected = 100 + (shift or 0), source.copy()
            expected[first : first + n * step : step] = 2 * source[100 : 100 + n]
            double[(1,)](source[100:], written[first:], n, step, rows)
            np.testing.assert_array_equal(written, expected, err_msg=str((shift, n, step)))


@naiad.jit
def rotate(x_ptr, trips):
    i = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    a, b, c = tl.load(x_ptr + i), tl.load(x_ptr + 256 + i), tl.load(x_ptr + 512 + i)
    for _ in range(trips):
        a, b, c = b + tl.trans(b), a, tl.dot(c, c, c) % 5
    tl.store(x_ptr + i, a)
    tl.store(x_ptr + 256 + i, b)
    tl.store(x_ptr + 512 + i, c)


def test_a_carried_tile_outlives_its_readers():
    x = np.abs(whole_numbers(np.float32, 3, 16, 16))
    a, b, c = x.copy()
    for _ in range(5):
        a, b, c = b + b.T, a, (c @ c + c) % 5
    rotate[(1,)](x, 5)
    np.testing.assert_array_equal(x, [a, b, c])


@naiad.jit
def down_columns(x_ptr, out_ptr, rows, columns):
    c, r = tl.arange(0, 16)[:, None], tl.arange(0, 4)[None, :]
    total = tl.zeros((16, 4), tl.float32)
    for top in range(0, rows, 4):
        inside = (top + r < rows) & (c < columns)
        total = tl.where(inside, total + tl.load(x_ptr + (top + r) * columns + c, inside), total)
    picked = tl.gather(total, (c + r) % 4, 1)
    turned = tl.permute(tl.join(tl.cumsum(total, 1), picked), (2, 0, 1))
    tl.store(out_ptr + r * 16 + c, tl.split(tl.permute(turned, (1, 2, 0)))[1] + tl.max(turned, 0))
    tl.store(out_ptr + 64 + c, tl.sum(total, 1, keep_dims=True) + tl.argmax(total, 1)[:, None])


def test_a_kernel_whose_first_axis_is_contiguous(monkeypatch):
    x = whole_numbers(np.float32, 22, 13)
    run_beside_interpreter(down_columns, monkeypatch, x, np.zeros(80, np.float32), *x.shape)


@naiad.jit
def clamp_every_way(x_ptr, out_ptr, BOUNDS: tl.constexpr):
    i = tl.arange(0, 16)
    x = tl.load(x_ptr + i)
    for n in tl.static_range(len(BOUNDS)):
        bound = tl.full((), BOUNDS[n], x.dtype)
        tl.store(out_ptr + n * 64 + i, tl.maximum(x, bound))
        tl.store(out_ptr + n * 64 + 16 + i, tl.minimum(x, bound))
        tl.store(out_ptr + n * 64 + 32 + i, tl.maximum(x, bound, propagate_nan=tl.PropagateNan.ALL))
        tl.store(out_ptr + n * 64 + 48 + i, tl.minimum(x, bound, propagate_nan=tl.PropagateNan.ALL))


def test_constant_bounds_mind_nan_and_the_sign_of_zero(monkeypatch):
    bounds = (0.0, -0.0, 1.5, -np.inf, np.nan)
    x = np.resize(np.array([*bounds, np.inf, -2, 2], np.float32), 16)
    run_beside_interpreter(clamp_every_way, monkeypatch, x, np.zeros(320, np.float32), bounds)


@naiad.jit
def wander(x_ptr, out_ptr, STEPS: tl.constexpr):
    i = tl.arange(0, 16)
    at, x = i, tl.load(x_ptr + i)
    for _ in tl.static_range(STEPS):
        at, x = (at * 5 + 1) ^ i, x * 0.5 + 1
    tl.store(out_ptr + i, tl.load(x_ptr + (at & 15)) + x)


def test_long_chains_are_cut(monkeypatch):
    x = whole_numbers(np.float32, 16)
    run_beside_interpreter(wander, monkeypatch, x, np.zeros_like(x), 200)
    options = ["--kernel", "wander", "--signature", "*fp32,*fp32,20000", "--target", "cpu"]
    assert "naiad_program" in run_tool("compile", __file__, *options).stdout


# ---- Routines ----


@naiad.jit
def product(a_ptr, b_ptr, c_ptr, depth, a0, a1, b0, b1, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    m, n = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
    total = tl.load(c_ptr + m * N + n)
    for start in range(0, depth, K):
        k = start + tl.arange(0, K)
        a = tl.load(a_ptr + m * a0 + k[None, :] * a1, k[None, :] < depth, 0)
        b = tl.load(b_ptr + k[:, None] * b0 + n * b1, k[:, None] < depth, 0)
        total = tl.dot(a, b, total, out_dtype=total.dtype)
    tl.store(c_ptr + m * N + n, total)


@pytest.mark.usefixtures("toolchain")
@pytest.mark.parametrize(
    ("dtype", "m", "n", "k"), [("float32", 23, 119, 150), ("float16", 8, 36, 21), ("float64", 7, 61, 16)]
)
def test_dots_of_any_shape_and_strides(dtype, m, n, k):
    unspecialised = naiad.jit(product.fn, do_not_specialize=["a0", "a1", "b0", "b1"])
    depth = 2 * k + 3
    for arrange in (np.ascontiguousarray, np.asfortranarray, lambda x: np.repeat(x, 2, 1)[::-1, ::2]):
        a, b = arrange(whole_numbers(dtype, m, depth)), arrange(whole_numbers(dtype, depth, n))
        c = whole_numbers(np.promote_types(dtype, "float32"), m, n)
        expected = c + a.astype(float) @ b.astype(float)
        unspecialised[(1,)](a, b, c, depth, *strides(a), *strides(b), m, n, k)
        np.testing.assert_array_equal(c, expected)


@naiad.jit
def padded_product(a_ptr, b_ptr, c_ptr, a_depth, b_depth, PADDING: tl.constexpr):
    i, j = tl.arange(0, 16)[:, None], tl.arange(0, 16)[None, :]
    a, b = tl.load(a_ptr + i * 16 + j, j < a_depth, 0), tl.load(b_ptr + i * 16 + j, i < b_depth, PADDING)
    tl.store(c_ptr + i * 16 + j, tl.dot(a, b))


@pytest.mark.parametrize("padding", [0, 2])
def test_a_dot_skips_only_what_is_zero_in_both_operands(padding):
    a, b, c = whole_numbers(np.float32, 3, 16, 16)
    a[3, 8] = b[8, 5] = np.inf
    k = np.arange(16)
    for a_depth, b_depth in ((16, 16), (5, 5), (12, 3), (3, 12), (0, 0), (16, -4)):
        padded_product[(1,)](a, b, c, a_depth, b_depth, padding)
        with np.errstate(invalid="ignore"):
            products = np.where(k < a_depth, a, 0)[:, :, None] * np.where(k[:, None] < b_depth, b, padding)
            np.testing.assert_array_equal(c, products.sum(1))


@naiad.jit(do_not_specialize=["rows", "columns"])
def ragged_product(a_ptr, b_ptr, c_ptr, rows, columns):
    a = tl.make_block_ptr(a_ptr, (rows, 40), (40, 1), (0, 0), (16, 16), (1, 0))
    b = tl.make_block_ptr(b_ptr, (40, columns), (1, 40), (0, 0), (16, 32), (0, 1))
    at = tl.arange(0, 16)[:, None] * 32 + tl.arange(0, 32)[None, :]
    total = tl.load(c_ptr + at)
    for _ in range(3):
        total += tl.dot(tl.load(a, boundary_check=(0, 1)), tl.load(b, boundary_check=(0, 1)))
        a, b = tl.advance(a, (0, 16)), tl.advance(b, (16, 0))
    tl.store(c_ptr + at, total)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_rows_and_columns_of_padding_still_meet_infinities(dtype):
    a, b = whole_numbers(dtype, 2, 32, 40)
    a[1, 39] = b[2, 5] = np.inf
    for rows, columns in ((16, 32), (5, 32), (16, 19), (3, 3), (0, 7), (9, 0)):
        c = whole_numbers(np.float32, 16, 32)
        padded = [np.where(np.arange(32)[:, None] < live, x, 0) for x, live in ((a, rows), (b, columns))]
        with np.errstate(invalid="ignore"):
            expected = c + (padded[0][:16, None] * padded[1]).sum(2, dtype=float)
        ragged_product[(1,)](a, b, c, rows, columns)
        np.testing.assert_array_equal(c, expected)


@naiad.jit(do_not_specialize=["rows", "period"])
def wrapped_product(a_ptr, b_ptr, c_ptr, rows, period, USE: tl.constexpr):
    i, j = tl.arange(0, 16)[:, None], tl.arange(0, 16)[None, :]
    total = tl.zeros((16, 16), tl.float32)
    for k in range(0, 48, 16):
        total += tl.dot(tl.load(a_ptr + i % period * 48 + k + j), tl.load(b_ptr + (k + i) * 16 + j % period))
    if USE == "summed":
        total += tl.sum(total)
    if USE == "late":
        tl.store(c_ptr + 255, 12)
        rows = tl.load(c_ptr + 255).to(tl.int32)
    tl.store(c_ptr + i * 16 + j, tl.where(total > 0, total, total * 2), (i < rows) & (j < rows + 1))
    if USE == "twice":
        tl.store(c_ptr + 256 + i * 16 + j, total)


@pytest.mark.parametrize("use", ["once", "summed", "late", "twice"])
def test_a_dot_leaves_out_only_what_is_never_stored(use, monkeypatch):
    a, b = whole_numbers(np.float32, 2, 16 * 48)
    for extents in ((16, 16), (5, 5), (5, 9), (9, 5), (0, 3), (-7, 16)):
        run_beside_interpreter(wrapped_product, monkeypatch, a, b, np.zeros(512, np.float32), *extents, use)


@naiad.jit(do_not_specialize=["rounds", "depth", "jump"])
def power(a_ptr, b_ptr, c_ptr, rounds, depth, jump):
    i, j = tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
    for _ in range(rounds):
        total = tl.zeros((32, 32), tl.float32)
        for start in range(0, depth, 32):
            k = start + tl.where(start >= 64, jump, 0)
            a = tl.load(a_ptr + i * 160 + k + j, start + j < depth, 0)
            total = tl.dot(a, tl.load(b_ptr + (k + i) * 32 + j, start + i < depth, 0), total)
        tl.store(c_ptr + i * 32 + j, total % 7)


@pytest.mark.parametrize(("depth", "jump"), [(128, 0), (101, 0), (128, 32), (101, -5), (20, 0), (0, 0)])
def test_trips_are_joined_and_operands_kept_only_while_that_is_right(depth, jump):
    """The output is a part of b, or lies apart from it. Between launches, b changes."""
    a, b = np.abs(whole_numbers(np.float32, 32, 160)), np.zeros((160, 32), np.float32)
    k = np.arange(depth) + jump * (np.arange(depth) >= 64)
    for overlaps in (False, False, True):
        b[:] = np.abs(whole_numbers(np.float32, *b.shape))
        c, model = b[:32] if overlaps else np.zeros((32, 32), np.float32), b.copy()
        for _ in range(4):
            expected = a[:, k] @ model[k] % 7
            model[:32] = expected if overlaps else model[:32]
        power[(1,)](a, b, c, 4, depth, jump)
        np.testing.assert_array_equal(c, expected)


@naiad.jit(do_not_specialize=["depth", "top", "m", "n", "c0", "c1"])
def stored_product(a_ptr, b_ptr, c_ptr, depth, top, m, n, c0, c1):
    i, j, k = tl.arange(0, 32)[:, None], tl.arange(0, 64)[None, :], tl.arange(0, 32)
    for left in range(0, 128, 64):
        total = tl.zeros((32, 64), c_ptr.dtype.element_ty)
        for start in range(0, depth, 32):
            a = tl.load(a_ptr + i * 2100 + (start + k)[None, :], (i < 20) & (start + k < depth)[None, :], 0)
            b = tl.load(b_ptr + (start + k)[:, None] * 128 + left + j, (start + k < depth)[:, None] & (j < 25), 0)
            total += tl.dot(a, b)
        tl.store(c_ptr + i * c0 + (left + j) * c1, total, (top <= i) & (i < m) & (left + j < n))


@pytest.mark.parametrize(("dtype", "total"), [("float32", "float32"), ("int8", "int32")])
def test_a_dot_that_writes_its_array_itself_stores_what_the_kernel_asked(dtype, total):
    a, b = whole_numbers(dtype, 32, 2100), whole_numbers(dtype, 2100, 128)
    shapes = [(0, 32, 128, 130, 1), (0, 7, 70, 70, 1), (0, 25, 9, 200, 1), (3, 30, 128, 128, 1), (0, 32, 64, 128, 2)]
    for depth, (top, m, n, c0, c1) in itertools.product((0, 45, 2100), [*shapes, (0, 0, 5, 128, 1)]):
        a[19] = whole_numbers(dtype, 2100)
        sums = a[:, :depth].astype(int) @ b[:depth] * (np.arange(32) < 20)[:, None] * (np.arange(128) % 64 < 25)
        c, expected = np.full((2, 32 * 200), 77, total)
        expected[np.arange(top, m)[:, None] * c0 + np.arange(n) * c1] = sums[top:m, :n]
        stored_product[(1,)](a, b, c, depth, top, m, n, c0, c1)
        np.testing.assert_array_equal(c, expected)


def test_a_dot_reads_its_operand_before_it_is_stored_over(monkeypatch):
    results = []
    a, b = whole_numbers(np.float32, 32, 2100), whole_numbers(np.float32, 64, 128)
    for name in ("cpu", "check"):
        monkeypatch.setenv("NAIAD_TARGET", name)
        results.append(a.copy())
        stored_product[(1,)](results[-1], b, results[-1].ravel()[2100:], 64, 0, 31, 128, 2100, 1)
    np.testing.assert_array_equal(*results)


@pytest.mark.usefixtures("toolchain")
def test_dots_of_bytes_are_exact_and_wrap():
    a, b = (RANDOM.integers(-128, 128, shape, np.int8) for shape in ((9, 4099), (4099, 20)))
    a[:2], b[:, :2], b[0] = [[-128], [127]], [-128, 127], 125
    for start in (0, 2**31 - 5, -(2**31)):
        c = np.full((9, 20), start, np.int32)
        product[(1,)](a, b, c, 4099, *strides(a), *strides(b), 9, 20, 2048)
        np.testing.assert_array_equal(c, (start + a.astype(int) @ b).astype(np.int32))


@naiad.jit
def bf16_product(a_ptr, b_ptr, c_ptr):
    i, j = tl.arange(0, 16)[:, None], tl.arange(0, 16)[None, :]
    a, b = tl.load(a_ptr + i * 16 + j).to(tl.bfloat16), tl.load(b_ptr + i * 16 + j).to(tl.bfloat16)
    tl.store(c_ptr + i * 16 + j, tl.dot(a, b, tl.load(c_ptr + i * 16 + j)))


@pytest.mark.parametrize(
    ("row", "column", "start"),
    [
        ([2.0**-130, 0], [2.0**100, 0], 0),
        ([2.0**100, 0], [2.0**-133, 0], 0),
        ([2.0**-70, 0], [2.0**-70, 0], 0),
        ([129 * 2.0**-64, 130 * 2.0**-64], [129 * 2.0**-63, -128 * 2.0**-63], 0),
        ([0, 0], [1, -1], 2.0**-140),
    ],
)
def test_dots_of_bf16_keep_subnormals(row, column, start):
    """In a, in b, as a product, as the difference of two normal products, and in c."""
    for i, j in ((0, 0), (7, 15), (15, 3)):
        a, b, c = np.zeros((3, 16, 16), np.float32)
        a[:, 0], b[0] = 1, 3
        a[i], b[:, j], c[i, j] = 0, 0, start
        a[i, 5:7], b[5:7, j] = row, column
        expected = (a.astype(float) @ b + c).astype(np.float32)
        bf16_product[(1,)](a, b, c)
        assert expected[i, j] != 0
        np.testing.assert_array_equal(c, expected)


@naiad.jit
def along_rows(x_ptr, out_ptr, sums_ptr, ROWS: tl.constexpr, N: tl.constexpr):
    r = tl.arange(0, ROWS)
    i = r[:, None] * N + tl.arange(0, N)[None, :]
    x = tl.load(x_ptr + i)
    tl.store(out_ptr + r, tl.sum(x, 1))
    tl.store(out_ptr + ROWS + r, tl.max(x, 1))
    tl.store(out_ptr + 2 * ROWS + r, tl.min(x, 1))
    tl.store(sums_ptr + i, tl.cumsum(x, 1))


@pytest.mark.usefixtures("toolchain")
@pytest.mark.parametrize("n", [155, 80])
def test_reductions_along_rows(n):
    x = whole_numbers(np.float32, 8, n) * np.arange(n, dtype=np.float32)
    x[1, ::3], x[2], x[3], x[4], x[5], x[6] = np.nan, np.nan, -np.inf, 0.0, -0.0, -0.0
    x[4, 70], x[5, 70] = -0.0, 0.0
    out, sums = np.zeros((3, 8), np.float32), np.zeros_like(x)
    along_rows[(1,)](x, out, sums, *x.shape)
    np.testing.assert_array_equal(out, [x.sum(1), np.fmax.reduce(x, 1), np.fmin.reduce(x, 1)])
    np.testing.assert_array_equal(np.signbit(out[:, 4:7]), [[0, 0, 1], [0, 0, 1], [1, 1, 1]])
    np.testing.assert_array_equal(sums, x.cumsum(1))


@naiad.jit(do_not_specialize=["low", "high"])
def padded_rows(x_ptr, out_ptr, low, high, OTHER: tl.constexpr, ROWS: tl.constexpr, N: tl.constexpr):
    r, i = tl.arange(0, ROWS), tl.arange(0, N)[None, :]
    at, inside = r[:, None] * N + i, (low <= i) & (i < high - r[:, None])
    x = tl.load(x_ptr + at, inside, OTHER)
    centred, size = tl.where(inside, x - tl.max(x, 1)[:, None], 1), tl.abs(x)
    whole = tl.where(size < 9, x, 7).to(tl.int32)
    floats = tl.sum(x, 1), tl.min(x, 1), tl.sum(centred * x, 1), tl.max(size, 1), tl.sum(size + centred, 1)
    others = tl.sum(whole + i, 1), tl.min(whole, 1), tl.xor_sum(whole * i, 1), tl.argmin(size, 1)
    for k in tl.static_range(len(floats + others)):
        tl.store(out_ptr + (N + k) * ROWS + r, (floats + others)[k])
    tl.store(out_ptr + at, size * 2)


@pytest.mark.usefixtures("toolchain")
@pytest.mark.parametrize(("other", "rows", "n"), [(3.0, 1, 4096), (-0.0, 2, 512), (-np.inf, 1, 64), (2.0, 3, 24)])
def test_padding_counts_in_reductions_although_it_is_computed_once(other, rows, n, monkeypatch):
    x, out = whole_numbers(np.float32, rows, n), np.zeros((n + 9) * rows, np.float32)
    for low, high in ((0, n), (0, n - 1), (0, n * 5 // 8 + 3), (5, 22), (n - 3, n), (0, 1), (0, 0)):
        run_beside_interpreter(padded_rows, monkeypatch, x, out, low, high, other, rows, n)


@naiad.jit(do_not_specialize=["n"])
def accumulate(x_ptr, out_ptr, n, START: tl.constexpr):
    r, i = tl.arange(0, 2), tl.arange(0, 512)[None, :]
    plain = masked = peak = kept = watched = fed = tl.full((2, 512), START, tl.float32)
    for first in range(0, n, 512):
        inside = first + i < n
        x = tl.load(x_ptr + r[:, None] * 1100 + first + i, inside, 1)
        plain += x
        masked = tl.where(inside, x + masked, masked)
        peak = tl.where(inside, tl.maximum(peak, x - 9), peak)
        kept = tl.where(inside, kept, kept + x)
        fed += watched
        watched += x
    results = tl.sum(plain, 1), tl.sum(masked, 1), tl.max(peak, 1), tl.sum(kept, 1), tl.sum(watched, 1), tl.max(fed, 1)
    for k in tl.static_range(len(results)):
        tl.store(out_ptr + 2 * k + r, results[k])


@pytest.mark.parametrize("start", [0, -7])
def test_an_accumulator_goes_only_if_nothing_but_its_reduction_sees_it(start, monkeypatch):
    x = whole_numbers(np.float32, 2, 1100)
    for n in (0, 5, 512, 1100):
        run_beside_interpreter(accumulate, monkeypatch, x, np.zeros(12, np.float32), n, start)


@naiad.jit(do_not_specialize=["n"])
def reuse(x_ptr, first_ptr, second_ptr, n):
    i = tl.arange(0, 512)
    x = tl.load(x_ptr + i, i < n, 0) * 2
    tl.store(first_ptr + i, x - tl.sum(x), i < n)
    if second_ptr is not None:
        tl.store(second_ptr + i, x, i < n)


@pytest.mark.parametrize("shift", [0, 1, -40, 200])
def test_a_load_is_not_repeated_once_its_array_may_have_changed(shift):
    """A shift of 200 leaves the arrays apart."""
    for second in (None, np.zeros(200, np.float32)):
        memory = whole_numbers(np.float32, 450)
        x = memory[50:250] * 2
        reuse[(1,)](memory[50:250], memory[50 + shift :][:200], second, 200)
        np.testing.assert_array_equal(memory[50 + shift :][:200], x - x.sum())
        assert second is None or (second == x).all()


@naiad.jit
def transpose(x_ptr, out_ptr, M: tl.constexpr, N: tl.constexpr):
    m, n = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
    tl.store(out_ptr + n * M + m, tl.load(x_ptr + m * N + n))


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64"])
def test_transposing(dtype):
    x, out = RANDOM.integers(-128, 128, (37, 51)).astype(dtype), np.zeros((51, 37), dtype)
    transpose[(1,)](x, out, *x.shape)
    np.testing.assert_array_equal(out, x.T)


@naiad.jit
def elementary(x_ptr, half_ptr, out_ptr, n):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    x = tl.load(x_ptr + i)
    tl.store(out_ptr + i, tl.exp2(x))
    tl.store(out_ptr + n + i, tl.load(half_ptr + i))
    tl.store(half_ptr + i, x * 500)


@pytest.mark.usefixtures("toolchain")
def test_exp2_and_half_precision():
    every_half = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    x = np.linspace(-126, 127.999, every_half.size, dtype=np.float32)
    x[:8] = [np.nan, np.inf, -np.inf, 128, 1e30, -1e30, -151, 1e-9]
    halves, out = every_half.copy(), np.zeros((2, x.size), np.float32)
    elementary[(x.size // 1024,)](x, halves, out, x.size)
    np.testing.assert_array_equal(out[0, :8], [np.nan, np.inf, 0, np.inf, np.inf, 0, 0, 1])
    np.testing.assert_array_max_ulp(out[0, 8:], np.exp2(x[8:].astype(float)).astype(np.float32), 1)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out[1], every_half.astype(np.float32))
        np.testing.assert_array_equal(halves, (x * np.float32(500)).astype(np.float16))


@naiad.jit
def in_halves(x_ptr, y_ptr, out_ptr, n):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    x, y = tl.load(x_ptr + i, i < n), tl.load(y_ptr + i, i < n)
    tl.store(out_ptr + i, (x * y + x).to(tl.float32) * 0.75, i < n)


@pytest.mark.usefixtures("toolchain")
def test_each_step_in_half_precision_rounds():
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)[:-3]
    for y in (RANDOM.permutation(x), np.full_like(x, 1.001), np.full_like(x, -0.5)):
        out = np.zeros_like(x)
        in_halves[(64,)](x, y, out, x.size)
        with np.errstate(all="ignore"):
            expected = ((x * y + x).astype(np.float32) * np.float32(0.75)).astype(np.float16)
        np.testing.assert_array_equal(
            out.view(np.uint16), np.where(np.isnan(expected), 0x7FFF, expected.view(np.uint16))
        )


# ---- Threads ----


@naiad.jit
def take_turns(turn_ptr, out_ptr):
    program = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
    while tl.atomic_add(turn_ptr, 0) != program:
        pass
    tl.atomic_add(out_ptr + tl.arange(0, 512), program * 1.0)
    tl.atomic_add(turn_ptr, 1)


def test_every_program_runs_once_and_may_wait_for_earlier_ones():
    turn, out = np.zeros(1, np.int32), np.zeros(512, np.float32)
    take_turns[(7, 5, 3)](turn, out)
    assert turn[0] == 105
    np.testing.assert_array_equal(out, sum(range(105)))


@naiad.jit(do_not_specialize=["n", "step"])
def pile_up(out_ptr, n, step):
    i = tl.arange(0, 64)
    tl.atomic_add(out_ptr + tl.program_id(0) % 5 + i * step, i + 1.0, i < n)


@pytest.mark.usefixtures("toolchain")
def test_atomic_sums_that_overlap_at_every_alignment_lose_nothing():
    for n, step in ((64, 1), (37, 1), (64, 2), (9, 0)):
        out, expected = np.zeros((2, 140), np.float32)
        pile_up[(20_000,)](out, n, step)
        np.add.at(expected, np.arange(5)[:, None] + np.arange(n) * step, np.tile(4000 * np.arange(1, n + 1), (5, 1)))
        np.testing.assert_array_equal(out, expected)


@naiad.jit
def scatter(out_ptr, places_ptr, x_ptr, seen_ptr):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    places, x = tl.load(places_ptr + i), tl.load(x_ptr + i)
    tl.atomic_add(out_ptr + places, x, places % 3 != 0)
    tl.atomic_add(out_ptr + 1, tl.sum(x))
    if seen_ptr is not None:
        tl.store(x_ptr + i, tl.load(seen_ptr + places))


@pytest.mark.parametrize("size", [100, 1 << 20])
def test_pending_sums_all_arrive_and_touch_nothing_else(size):
    """The greater size has more blocks than there are slots. Adding even a zero would make a signalling NaN quiet."""
    places, x = RANDOM.integers(size, size=64_000), whole_numbers(np.float32, 64_000)
    out = np.zeros(size, np.float32)
    out.view(np.uint32)[::3] = 0x7F800001
    expected = out.copy()
    np.add.at(expected, places[places % 3 != 0], x[places % 3 != 0])
    expected[1] += x.sum()
    scatter[(1000,)](out, places, x, None)
    np.testing.assert_array_equal(out.view(np.uint32), expected.view(np.uint32))


def test_a_program_sees_its_sums_through_another_argument():
    out, x = np.zeros(64_000, np.float32), np.ones(64_000, np.float32)
    places = np.arange(64_000)
    scatter[(1000,)](out, places, x, out)
    np.testing.assert_array_equal(x[2:], places[2:] % 3 != 0)


@naiad.jit(debug=True)
def insist(x_ptr):
    i = tl.program_id(0) * 1024 + tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tl.device_assert(tl.load(x_ptr + i) == 0, "100% zero")


def test_an_assertion_on_any_thread_names_its_element():
    x = np.zeros((200, 32, 32), np.int8)
    insist[(200,)](x)
    x[171, 3, 30] = 1
    with pytest.raises(Exception, match=r"100% zero \(in element \[3, 30\] of program \(171, 0, 0\)\)"):
        insist[(200,)](x)


@naiad.jit
def talk(x_ptr):
    x = tl.load(x_ptr + tl.arange(0, 2)[:, None] * 12 + tl.arange(0, 12)[None, :])
    tl.device_print('"%d\\ ??/ é', x.to(tl.float16), x.to(tl.int8), x > 0)
    tl.device_print("bits", x, hex=True)
    tl.device_print("done")


def test_prints_are_those_of_the_interpreter(capfd, monkeypatch):
    x = whole_numbers(np.float32, 24)
    talk[(2, 2)](x)
    printed = capfd.readouterr().out
    monkeypatch.setenv("NAIAD_TARGET", "check")
    talk[(2, 2)](x)
    assert printed.count("\n") == 4 * (4 * 24 + 1)
    assert printed == capfd.readouterr().out


FORKING = """
    import os, signal, numpy as np, naiad, naiad.language as tl

    @naiad.jit
    def count(x_ptr):
        i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(x_ptr + i, tl.load(x_ptr + i) + 1)

    x = np.zeros(1 << 20, np.int32)
    count[(1024,)](x)
    print("threads", len(os.listdir("/proc/self/task")), flush=True)
    if not (child := os.fork()):
        signal.alarm(60)
    count[(1024,)](x)
    assert (x == 2).all()
    assert not child or os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.parametrize("threads", [1, 3])
def test_threads_are_openmps_and_a_fork_does_without_them(tmp_path, threads):
    (tmp_path / "fork.py").write_text(textwrap.dedent(FORKING))
    run = run_python(tmp_path / "fork.py", OMP_NUM_THREADS=str(threads), OPENBLAS_NUM_THREADS="1")
    assert (run.returncode, run.stdout) == (0, f"threads {threads}\n"), run.stderr


FORKING_WITH_TORCH = """
    import os, signal, torch, naiad, naiad.language as tl

    @naiad.jit
    def count(x_ptr):
        i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(x_ptr + i, tl.load(x_ptr + i) + 1)

    torch.set_num_threads(3)
    x = torch.zeros(1 << 20)
    for uses_torch in (False, True):
        if not (child := os.fork()):
            signal.alarm(60)
            count[(1024,)](x)
            os._exit(int(x.sum() != 2 << 20 if uses_torch else x[-1] != 1))
        assert os.waitpid(child, 0)[1] == 0
        count[(1024,)](x)
    assert torch.get_num_threads() == 3 and x.sum() == 2 << 20
"""


def test_children_may_launch_after_pytorch_and_use_pytorch_after_a_launch(tmp_path):
    (tmp_path / "fork.py").write_text(textwrap.dedent(FORKING_WITH_TORCH))
    run = run_python(tmp_path / "fork.py")
    assert run.returncode == 0, run.stderr


# ---- Inductor ----


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
def test_inductor_writes_triton_for_the_processor(tmp_path):
    cases = Path(__file__).with_name("inductor_cpu_cases.py")
    options = ["-m", "naiad", "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", cases]
    run = run_python(*options, TORCHINDUCTOR_CACHE_DIR=str(tmp_path), TORCHINDUCTOR_COMPILE_THREADS="2")
    assert run.returncode == 0, run.stdout + run.stderr


# ---- The system's compiler ----


@naiad.jit
def fill(x_ptr):
    tl.store(x_ptr + tl.arange(0, 8), 7)


def test_the_cache_spares_the_compiler_but_tells_levels_apart(tmp_path, settings):
    counter, scratch = tmp_path / "cc", tmp_path / "scratch"
    counter.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\nexec cc "$@"\n')
    counter.chmod(0o700)
    scratch.mkdir()
    for arch in ("", "", "portable", "portable"):
        settings(CC=counter, NAIAD_CACHE_DIR=tmp_path / "cache", TMPDIR=scratch, NAIAD_ARCH=arch)
        x = np.zeros(8, np.int32)
        fill[(1,)](x)
        assert (x == 7).all()
    calls = (tmp_path / "calls").read_text().splitlines()
    assert len(calls) == 1 + ("-mavx2" in calls[0])
    assert not os.listdir(scratch)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"CC": "", "PATH": "/nowhere"}, "needs a C compiler, but none of cc, gcc and clang runs"),
        ({"CC": "no-such-compiler"}, "CC, which is 'no-such-compiler', cannot run"),
        ({"CC": "cc --no-such-option"}, "(?s)the C compiler 'cc --no-such-option' failed.*\n.*no-such-option"),
        ({"TMPDIR": "/nowhere"}, "cannot make a directory in /nowhere"),
    ],
)
def test_a_broken_toolchain_is_explained(settings, variables, message):
    settings(NAIAD_CACHE_DIR="", **variables)
    with pytest.raises(Exception, match=message):
        fill[(1,)](np.zeros(8, np.int32))


def test_a_full_disk_is_no_obstacle(settings):
    settings(NAIAD_CACHE_DIR="", TMPDIR="/proc")  # which has no blocks free
    x = np.zeros(8, np.int32)
    fill[(1,)](x)
    assert (x == 7).all()


@naiad.jit
def assemble(x_ptr):
    tl.store(x_ptr, tl.inline_asm_elementwise("mov.b32 $0, 1;", "=r", [], tl.int32, True, 1))


def test_inline_ptx_is_refused():
    with pytest.raises(naiad.CompilationError, match="inline PTX cannot run on the cpu target"):
        assemble[(1,)](np.zeros(1, np.int32))


# ---- Ahead of time ----


@pytest.mark.parametrize("compiler", ["cc -march=native -fopenmp", "clang -fwrapv"])
def test_kernels_written_as_c_need_no_library(tmp_path, compiler):
    if not shutil.which(compiler.split()[0]):
        pytest.skip("that compiler is not installed")
    kernels = [("product", "product", "*fp16,*fp16,*fp32,i32,i32,i32,i32,i32,8,32,16"), ("transpose", "insist", "*i8")]
    for name, kernel, signature in kernels:  # one is named like a routine
        options = ["--kernel", kernel, "--signature", signature, "--target", "cpu", "--debug", "--emit", "c"]
        run_tool("compile", __file__, *options, "-o", name, cwd=tmp_path)
    options = "-std=c11 -O2 -Wall -Wextra -Werror -shared -fPIC product.c transpose.c -lm -o kernels.so"
    subprocess.run(f"{compiler} {options}".split(), cwd=tmp_path, check=True)
    library = ctypes.CDLL(tmp_path / "kernels.so")

    a, b, c = whole_numbers(np.float16, 8, 40), whole_numbers(np.float16, 32, 40).T, np.zeros((8, 32), np.float32)
    assert library.product(None, 1, 1, 1, a.ctypes, b.ctypes, c.ctypes, 40, *strides(a), *strides(b)) == 0
    np.testing.assert_array_equal(c, a.astype(float) @ b)
    x = np.zeros((50, 1024), np.int8)
    x[49, 5] = 1
    assert [library.transpose(None, programs, 1, 1, x.ctypes) for programs in (0, 49, 50)] == [0, 0, 710]
