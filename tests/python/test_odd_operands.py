"""Products whose operands have rows at any address, in either memory order, against NumPy."""

import numpy as np
import pytest

import naiad
import naiad.language as tl


@naiad.jit
def indices(start, extent, BLOCK: tl.constexpr, EDGE: tl.constexpr):
    own = start + tl.arange(0, BLOCK)
    if EDGE == "masked":
        return own, own < extent
    elif EDGE == "inset":
        return own, (own >= 3) & (own < extent)
    else:
        return own % extent, tl.full((BLOCK,), True, tl.int1)


@naiad.jit(do_not_specialize=["M", "N", "K"])
def product(a, b, c, M, N, K, a_m, a_k, b_k, b_n, BLOCK: tl.constexpr, EDGE: tl.constexpr):
    BM: tl.constexpr = BLOCK[0]
    BN: tl.constexpr = BLOCK[1]
    top, left = tl.program_id(0) * BM, tl.program_id(1) * BN
    rows, live_rows = indices(top, M, BM, EDGE)
    columns, live_columns = indices(left, N, BN, EDGE)
    acc = tl.zeros((BM, BN), c.dtype.element_ty)
    for k in range(0, K, BLOCK[2]):
        ks = k + tl.arange(0, BLOCK[2])
        x = tl.load(a + rows[:, None] * a_m + ks[None, :] * a_k, live_rows[:, None] & (ks < K)[None, :], 0)
        y = tl.load(b + ks[:, None] * b_k + columns[None, :] * b_n, (ks < K)[:, None] & live_columns[None, :], 0)
        acc = tl.dot(x, y, acc, out_dtype=acc.dtype)
    rows, columns = (top + tl.arange(0, BM))[:, None], (left + tl.arange(0, BN))[None, :]
    tl.store(c + rows * 2 * BN + columns, acc, (rows < M) & (columns < N) if EDGE == "wrapped" else None)


def operand(rng, shape, dtype, by_columns, multiple):
    """Its stride is an odd number of times `multiple`, and its storage ends with its last element."""
    count, length = shape[::-1] if by_columns else shape
    stride = (-(-length // multiple) + int(rng.integers(8)) | 1) * multiple
    storage = rng.integers(-2, 3, (count - 1) * stride + length).astype(dtype)
    rows = np.ndarray((count, length), dtype, storage, strides=(stride * storage.itemsize, storage.itemsize))
    return rows.T if by_columns else rows


def as_loaded(rows, count, edge):
    if edge.startswith("wrapped"):
        return np.take(rows, np.arange(count), 0, mode="wrap")
    padded = np.pad(rows, [(0, count - len(rows)), (0, 0)])
    padded[: 3 * (edge == "inset")] = 0
    return padded


# The letters say which axis of A and of B is contiguous, and the numbers what their strides are multiples of.
CASES = [
    (np.float16, "kn", (16, 1), (128, 256, 32), 8, "masked"),
    (np.float16, "kn", (16, 1), (128, 256, 32), 8, "wrapped"),
    (np.float16, "kn", (16, 1), (128, 256, 32), 8, "wrapped and stored"),
    (np.float16, "kn", (16, 2), (128, 256, 32), 8, "inset"),
    (np.float16, "mn", (16, 2), (128, 256, 32), 8, "masked"),
    (np.float16, "mn", (1, 16), (128, 256, 32), 8, "masked"),
    (np.float16, "mk", (2, 16), (128, 256, 32), 8, "wrapped"),
    (np.float16, "kk", (16, 1), (128, 256, 32), 8, "wrapped"),
    (np.float16, "kk", (1, 1), (128, 256, 64), 8, "masked"),
    (np.float16, "kk", (1, 1), (256, 128, 64), 8, "wrapped"),
    (np.float16, "kk", (1, 2), (128, 128, 128), 8, "inset"),
    (np.float16, "kk", (2, 1), (128, 128, 32), 8, "masked"),
    (np.float16, "kn", (4, 16), (128, 256, 64), 8, "masked"),
    (np.float32, "kk", (1, 1), (128, 256, 32), 8, "masked"),
    (np.float16, "kn", (1, 16), (128, 128, 64), 4, "masked"),
    (np.float16, "mn", (2, 1), (128, 128, 64), 8, "wrapped"),
    (np.int8, "kk", (1, 1), (128, 128, 64), 4, "wrapped"),
    (np.float32, "kn", (16, 1), (128, 256, 16), 8, "masked"),
    (np.int8, "kn", (16, 1), (128, 256, 64), 8, "wrapped"),
    (np.float16, "kn", (1, 1), (16, 64, 32), 4, "masked"),
    (np.int8, "mn", (1, 2), (32, 32, 32), 2, "wrapped"),
]


@pytest.mark.parametrize("dtype, orders, multiples, block, warps, edge", CASES)
def test_every_edge_of_an_operand_with_odd_rows(target, dtype, orders, multiples, block, warps, edge):
    rng, (height, width, depth) = np.random.default_rng(7), block
    for rest in 0, 1, 7, 8, 9, -9, -8, -1:
        m, n, k = height + rest % height, width + rest % width, 3 * depth + int(rng.integers(2) * rng.integers(depth))
        a = operand(rng, (m, k), dtype, orders[0] == "m", multiples[0])
        b = operand(rng, (k, n), dtype, orders[1] == "k", multiples[1])
        c = np.zeros((2 * height, 2 * width), np.int32 if dtype == np.int8 else np.float32)
        strides = [stride // a.itemsize for stride in a.strides + b.strides]
        variant = product[(2, 2)](a, b, c, m, n, k, *strides, block, edge, num_warps=warps)

        wanted = as_loaded(a, len(c), edge).astype(float) @ as_loaded(b.T, c.shape[1], edge).T
        if edge == "wrapped":
            wanted[m:] = wanted[:, n:] = 0
        np.testing.assert_array_equal(c, wanted, f"{m} x {n} x {k}, strides {strides}")
    if target.name in ("sim", "gpu") and edge != "wrapped and stored":
        assert "shifted when they are read" in variant.explain()


@naiad.jit
def product_with_shifted_columns(a, b, c, first, N, K, stride):
    rows, places, ks = tl.arange(0, 128), first + tl.arange(0, 128), tl.arange(0, 64)
    acc = tl.zeros((128, 128), tl.float32)
    for k in range(0, K, 64):
        x = tl.load(a + rows[:, None] * stride + (k + ks)[None, :])
        acc = tl.dot(x, tl.load(b + (places % N)[None, :] * stride + (k + ks)[:, None]), acc)
    tl.store(c + rows[:, None] * 128 + (places - first)[None, :], acc, (places < N)[None, :])


@pytest.mark.parametrize("first", [3, -5, -70])
def test_rows_that_wrap_out_of_step_with_their_shifts(target, first):
    """The remainders of negative places wrap too, and then the rows are not a stride apart."""
    n, k, rng = 37, 192, np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, (count, k + 1)).astype(np.float16) for count in (128, 2 * n))
    c, places = np.zeros((128, 128), np.float32), np.arange(first, first + 128)
    variant = product_with_shifted_columns[(1,)](a, b[n:], c, first, n, k, k + 1, num_warps=8)
    np.testing.assert_array_equal(c, a[:, :k].astype(float) @ b[n + np.fmod(places, n), :k].T * (places < n))
    if target.name in ("sim", "gpu"):
        assert variant.explain("full").count("TMA copies the rows") == 2
