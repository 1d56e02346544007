"""Rows at odd addresses, in the shapes on which ptxas once gave all of a thread's vectors one shift."""

import numpy as np
import pytest

import naiad
import naiad.language as tl

pytestmark = pytest.mark.usefixtures("target")


@naiad.jit
def sum_rows(x, out, stride, n, BLOCK: tl.constexpr):
    acc = tl.zeros((BLOCK,), tl.float32)
    for first in range(0, n, BLOCK):
        i = first + tl.arange(0, BLOCK)
        acc += tl.load(x + tl.program_id(0) * stride + i, i < n, 0.0)
    tl.store(out + tl.program_id(0), tl.sum(acc))


def test_row_sums_of_a_slice():
    x, out = np.random.default_rng(0).integers(0, 100, (8, 50257)).astype(np.float16), np.zeros(8, np.float32)
    sum_rows[(8,)](x, out, 50257, 50256, 4096)
    np.testing.assert_array_equal(out, x[:, :-1].sum(1, np.float64))


@naiad.jit
def sum_picked_rows(table, labels, out, rows, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    r, c = tl.arange(0, ROWS), tl.arange(0, COLUMNS)[None, :]
    label = tl.load(labels + r, mask=r < rows, other=0)
    picked = tl.load(table + (label[:, None] * n + c), mask=c < n, other=0.0)
    tl.store(out + r, tl.sum(picked.to(tl.float32), 1))


@pytest.mark.parametrize(
    ("rows", "columns", "warps", "n"), [(32, 256, 4, 128), (32, 256, 4, 123), (64, 128, 4, 122), (128, 256, 16, 123)]
)
def test_sums_of_gathered_rows_of_odd_length(rows, columns, warps, n):
    rng = np.random.default_rng(39)
    table, labels = rng.integers(-99, 100, (50, n)).astype(np.float16), rng.integers(0, 50, rows)
    out = np.full(rows, -77, np.float32)
    sum_picked_rows[(1,)](table, labels, out, rows, n, rows, columns, num_warps=warps)
    np.testing.assert_array_equal(out, table[labels].sum(1, np.float64))
