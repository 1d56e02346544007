"""Indices that are taken apart by divisors known only at run time, scatters, and long scans."""

import numpy as np
import pytest
from kernel_text import kernel_from

import naiad
import naiad.language as tl

DIGITS = """
    i = tl.program_id(0).to(TYPE) * 512 + tl.arange(0, 512)
    row = i // columns
    column = i - row * columns
    x = tl.load(X + row % rows * pitch + column // repeats, i < n)
    tl.store(out + i, x, i < n)
"""


def truncated(x, d):
    quotient = -1 if d == 0 else abs(x) // abs(d) * (1 if (x < 0) == (d < 0) else -1)
    return [quotient, x - quotient * d]


@pytest.mark.parametrize("index_type", ["tl.int32", "tl.int64"])
def test_each_size_of_divisor_gets_code_that_suits_it(target, index_type):
    """One compiled kernel is given them all, as libraries do that keep it under a key of their own."""
    kernel = kernel_from("X, out, n, rows, columns, repeats, pitch", DIGITS.replace("TYPE", index_type))
    x = np.arange(8 * 1024, dtype=np.int16)
    i = np.arange(1500)
    out = np.zeros(1500, np.int16)
    compiled = kernel[(3,)](x, out, 1500, 3, 48, 2, 1024, num_warps=2)
    for rows, columns, repeats in [(3, 48, 2), (3, 304, 2), (5, 34, 1), (2, 301, 3), (7, 1, 300), (-3, 48, 2)]:
        out.fill(-1)
        compiled[(3, 1, 1)](x, out, 1500, rows, columns, repeats, 1024)
        np.testing.assert_array_equal(out, i // columns % abs(rows) * 1024 + i % columns // repeats)
    if target.name not in ("check", "cpu"):
        assert "div." not in compiled.asm["ptx"]


@pytest.mark.parametrize("dividend", ["x", "x & 2**31 - 1", "x & 2**32 - 1", "x * 2 + 1", "x * 2**20"])
def test_narrow_dividends_by_any_divisor_of_64_bits(target, dividend):
    kernel = kernel_from(
        "X, D, out",
        f"""
        i = tl.arange(0, 32)
        x, d = tl.load(X + i).to(tl.int64), tl.load(D + tl.program_id(0))
        at = out + 64 * tl.program_id(0) + 2 * i
        tl.store(at, ({dividend}) // d)
        tl.store(at + 1, ({dividend}) % d)
        """,
    )
    sizes = [0, 1, 2, 3, 3075, 2**31 - 1, 2**31, 2**31 + 1, 2**32 - 2, 2**32 - 1, 2**32, 2**32 + 3, 2**63 - 1]
    divisors = np.array([*sizes, *(-size for size in sizes[1:]), -(2**63)])
    x = np.random.default_rng(0).integers(-(2**31), 2**31, 32, np.int32)
    x[:8] = -(2**31), 2**31 - 1, 0, -1, -2, 1, 3075 * 698368, 3075 * 698368 - 1
    out = np.zeros((len(divisors), 32, 2), np.int64)
    kernel[(len(divisors),)](x, divisors, out, num_warps=1)
    assert out.tolist() == [[truncated(eval(dividend, {"x": v}), d) for v in x.tolist()] for d in divisors.tolist()]


def test_compaction(target):
    kernel = kernel_from(
        "keep, places, out",
        """
        i = tl.arange(0, 512)
        tl.store(out + tl.load(places + i) - 1, i, tl.load(keep + i))
        """,
    )
    keep = np.random.default_rng(0).random(512) < 0.5
    out = np.zeros(keep.sum(), np.int64)
    compiled = kernel[(1,)](keep, keep.cumsum(), out, num_warps=2)
    np.testing.assert_array_equal(out, np.flatnonzero(keep))
    assert ".v2" not in compiled.asm["ptx"], "neighbouring lanes should take neighbouring elements"


@pytest.mark.parametrize("rows, columns, reverse", [(1, 2048, False), (1, 1024, True), (2, 1024, False)])
def test_scans_of_many_elements_in_each_thread(target, rows, columns, reverse):
    kernel = kernel_from(
        "X, bests, places, ROWS: tl.constexpr, COLUMNS: tl.constexpr, REVERSE: tl.constexpr",
        """
        at = tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]
        later_best = lambda a, i, b, j: (tl.maximum(a, b), tl.where(a > b, i, j))
        best, place = tl.associative_scan((tl.load(X + at), at.to(tl.int64)), 1, later_best, REVERSE)
        tl.store(bests + at, best)
        tl.store(places + at, place)
        """,
    )
    way = slice(None, None, -1 if reverse else 1)
    x = (np.random.default_rng(0).integers(0, 9, (rows, columns)) + np.arange(columns)[way] // 40).astype(np.int32)
    bests, places = np.zeros_like(x), np.zeros(x.shape, np.int64)
    kernel[(1,)](x, bests, places, rows, columns, reverse, num_warps=2)
    np.testing.assert_array_equal(bests[:, way], np.maximum.accumulate(x[:, way], 1))
    at = np.arange(x.size).reshape(x.shape)[:, way]
    latest = np.maximum.accumulate(np.where(x[:, way] == bests[:, way], np.arange(columns), 0), 1)
    np.testing.assert_array_equal(places[:, way], np.take_along_axis(at, latest, 1))


def test_triangular_mask(target):
    kernel = kernel_from(
        "X, out, diagonal",
        """
        row, column = tl.arange(0, 8)[:, None], tl.arange(0, 256)[None, :]
        tl.store(out + row * 256 + column, tl.load(X + row * 256 + column, column <= row + diagonal, 0))
        """,
    )
    x = np.arange(8 * 256, dtype=np.int16).reshape(8, 256)
    out = np.ones_like(x)
    kernel[(1,)](x, out, 13, num_warps=1)
    np.testing.assert_array_equal(out, np.tril(x, 13))


@naiad.jit
def sum_of_planes(X, Y):
    program, i = tl.program_id(0), tl.arange(0, 1024)
    at = program // 3 * 896 + i
    x = tl.load(X + at // 224 * 672 + program % 3 * 224 + at // 28 % 8 * 28 + i % 28, i < 896, 0.0)
    tl.store(Y + program, tl.sum(x))


def test_an_index_made_of_a_quotient_of_the_program_is_proved_regular(ptx_target):
    x, y = np.random.default_rng(0).integers(-9, 9, (2, 4, 3, 224)).astype(np.float32), np.zeros((2, 3), np.float32)
    compiled = sum_of_planes[(6,)](x, y)
    np.testing.assert_array_equal(y, x.sum((1, 3)))
    if ptx_target.name != "check":
        assert "16 bytes wide (proved)" in compiled.explain("full")
        assert "ld.global.b32" not in compiled.asm["ptx"]


@naiad.jit
def side_by_side(A, B, C, Y, n, WIDTH: tl.constexpr):
    i = tl.program_id(0) * 512 + tl.arange(0, 512)
    piece, at = i // WIDTH % 3, i // (3 * WIDTH) * WIDTH + i % WIDTH
    a, b, c = tl.load(A + at, i < n), tl.load(B + at, i < n), tl.load(C + at, i < n)
    tl.store(Y + i, tl.where(piece == 0, 2 * a.to(tl.float32), tl.where(piece == 1, b, c)), i < n)
    tl.store(Y + n + i, c, i < n)


@pytest.mark.parametrize("width", [24, 25])
def test_loads_skip_the_vectors_that_a_selection_discards(ptx_target, width):
    a, b, c = np.random.default_rng(0).integers(-99, 99, (3, 32, width)).astype(np.float16)
    y = np.zeros((2, 32, 3 * width), np.float32)
    compiled = side_by_side[(5,)](a, b, c, y, y[0].size, width)
    np.testing.assert_array_equal(y, [np.hstack([2 * a, b, c]), np.hstack([c, c, c])])
    if ptx_target.name != "check":
        assert compiled.asm["schedule"].count("discarded-loads") == (2 if width == 24 else 0)
