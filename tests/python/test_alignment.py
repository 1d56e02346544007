"""Right at every alignment, with nothing touched that was not asked for, and from few variants."""

import itertools
import json

import numpy as np
import pytest

import naiad
import naiad.language as tl

GUARD = 0xA5
ROWS = 3


def placed(count, dtype, skew):
    """An array that starts `skew` elements past a 16-byte boundary, and the bytes round it, which hold GUARD."""
    size = np.dtype(dtype).itemsize
    storage = np.full(count * size + 96, GUARD, np.uint8)
    start = 32 + -storage.ctypes.data % 16 + skew * size
    return storage[start : start + count * size].view(dtype), storage


@naiad.jit
def copy_rows(X, Y, n, x_stride, y_stride, ROWS: tl.constexpr, BLOCK: tl.constexpr, STAGES: tl.constexpr):
    r, c = tl.arange(0, 4)[:, None], tl.arange(0, BLOCK)[None, :]
    for start in tl.range(0, n, BLOCK, num_stages=STAGES):
        inside = (r < ROWS) & (start + c < n)
        tl.store(Y + r * y_stride + start + c, tl.load(X + r * x_stride + start + c, inside), inside)


@pytest.mark.parametrize("stages", [1, 3])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.uint64])
def test_every_base_stride_and_length(dtype, stages, monkeypatch):
    """The source takes every combination. The destination takes each too, paired with a shuffled one of the source."""
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    lanes = 16 // np.dtype(dtype).itemsize
    block, rng = 16 * lanes, np.random.default_rng(0)
    layouts = list(itertools.product(range(lanes), repeat=2))
    for extra in range(lanes):
        n = block + 2 * lanes + extra
        for (x_skew, x_rest), (y_skew, y_rest) in zip(layouts, rng.permutation(layouts).tolist(), strict=True):
            x_stride, y_stride = block + 3 * lanes + x_rest, block + 3 * lanes + y_rest
            x, _ = placed((ROWS - 1) * x_stride + n, dtype, x_skew)
            y, y_storage = placed((ROWS - 1) * y_stride + n, dtype, y_skew)
            x.view(np.uint8)[:] = rng.integers(0, GUARD, x.nbytes, np.uint8)
            # Through a buffer of its own, an array's storage is exactly its elements, so the simulator guards reads.
            exact = (np.frombuffer(memoryview(array), dtype) for array in (x, y))
            copy_rows[(1,)](*exact, n, x_stride, y_stride, ROWS, block, stages, num_warps=1)

            case = f"n={n}, skews {x_skew} and {y_skew}, strides {x_stride} and {y_stride}"
            for row in range(ROWS):
                assert np.array_equal(y[row * y_stride :][:n], x[row * x_stride :][:n]), case
            assert np.count_nonzero(y_storage != GUARD) == ROWS * n * y.itemsize, case


@naiad.jit
def add(X, Y, Z, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Z + i, tl.load(X + i, i < n) + tl.load(Y + i, i < n), i < n)


@naiad.jit
def matmul(A, B, C, M, N, K, sam, sak, sbk, sbn, scm, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, cols, ks = tl.arange(0, BM), tl.arange(0, BN), tl.arange(0, BK)
    a = A + (rows % M)[:, None] * sam + ks[None, :] * sak
    b = B + ks[:, None] * sbk + (cols % N)[None, :] * sbn
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(K, BK)):
        live = ks < K - step * BK
        acc = tl.dot(tl.load(a, live[None, :], 0.0), tl.load(b, live[:, None], 0.0), acc)
        a += BK * sak
        b += BK * sbk
    tl.store(C + rows[:, None] * scm + cols[None, :], acc, (rows < M)[:, None] & (cols < N)[None, :])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_every_length_shares_two_variants(dtype, monkeypatch):
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    x, _ = placed(4096, dtype, 0)
    assert len({add.warmup(x, x, x, n, 1024, grid=(1,)) for n in range(1, 4097)}) <= 2


def test_every_depth_shares_six_variants(monkeypatch):
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    rng, variants = np.random.default_rng(0), set()
    (a, _), (b, _), (c, _) = (
        placed(64 * 512, np.float16, 0),
        placed(512 * 64, np.float16, 0),
        placed(4096, np.float32, 0),
    )
    a[:], b[:] = rng.integers(-2, 3, (2, a.size))
    for k in range(1, 513):
        arguments = a, b, c, 64, 64, k, k, 1, 64, 1, 64, 64, 64, 64
        variants.add(matmul.warmup(*arguments, grid=(1,)))
        if k % 61 == 1 or 192 <= k < 208:
            matmul[(1,)](*arguments)
            expected = a[: 64 * k].reshape(64, k).astype(np.float32) @ b[: 64 * k].reshape(k, 64).astype(np.float32)
            assert np.array_equal(c.reshape(64, 64), expected), k
    assert len(variants) <= 6


def scattered_rows(rng, rows, n, stride, dtype, skew):
    """An array of exactly that many rows, a view of them, and the storage with its guards."""
    flat, storage = placed((rows - 1) * stride + n, dtype, skew)
    view = np.lib.stride_tricks.as_strided(flat, (rows, n), (stride * flat.itemsize, flat.itemsize))
    if rng:
        view[:] = rng.integers(1, 4, view.shape)
    return np.frombuffer(memoryview(flat), dtype), view, storage


@naiad.jit
def copy_tile(X, Y, Picks, m, n, x_stride, y_stride, PICKED: tl.constexpr, M: tl.constexpr, N: tl.constexpr):
    r, c = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
    source = tl.load(Picks + r, r < m, 0) if PICKED else r
    x = tl.load(X + source * x_stride + c % (n - 5), (r < m) & (c < n - 2), 7)
    tl.store(Y + (source if PICKED else r) * y_stride + c, x, (r < m) & (c < n))


@pytest.mark.parametrize(
    "dtype, shape, picked",
    [
        (np.uint8, (2, 1024), False),
        (np.uint16, (16, 256), False),
        (np.uint16, (2, 1024), True),
        (np.uint32, (8, 128), True),
        (np.uint32, (4, 512), False),
    ],
)
def test_many_vectors_in_a_thread(dtype, shape, picked, monkeypatch):
    """Their stores go in a loop, as do those that a mask or a remainder cuts."""
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    rng = np.random.default_rng(1)
    for m, n in (shape, (shape[0] - 1, shape[1] - 37)):
        x, source, _ = scattered_rows(rng, m, n, n + 3, dtype, 1)
        y, result, storage = scattered_rows(None, m, n, n + 5, dtype, 3)
        picks = rng.permutation(m).astype(np.int32)
        copy_tile[(1,)](x, y, picks, m, n, n + 3, n + 5, picked, *shape, num_warps=1)
        columns = np.arange(n)
        assert np.array_equal(result, np.where(columns < n - 2, source[:, columns % (n - 5)], 7))
        assert np.count_nonzero(storage != GUARD) == result.size * result.itemsize


@pytest.mark.parametrize("arch", ["sm_90", "sm_80"])
@pytest.mark.parametrize("m, n, k", [(50, 61, 136), (50, 61, 131), (64, 40, 130), (3, 64, 129)])
def test_products_of_ragged_operands(m, n, k, arch, monkeypatch):
    monkeypatch.setenv("NAIAD_TARGET", f"sim:{arch}")
    rng = np.random.default_rng(2)
    (a, left, _), (b, right, _) = (scattered_rows(rng, *s, s[1], np.float16, 0) for s in ((m, k), (k, n)))
    c, result, storage = scattered_rows(None, m, n, n + 1, np.float32, 1)
    matmul[(1,)](a, b, c, m, n, k, k, 1, n, 1, n + 1, 64, 64, 64)
    assert np.array_equal(result, left.astype(np.float32) @ right)
    assert np.count_nonzero(storage.view(np.uint32) != GUARD * 0x01010101) == result.size


@naiad.jit(do_not_specialize=["x_step", "y_step"])
def sum_strided(X, Y, Steps, rows, n, x_step, y_step, BLOCK: tl.constexpr):
    i, total = tl.arange(0, BLOCK), tl.zeros((BLOCK,), tl.int32)
    at = i * x_step
    for row in range(rows):
        total += tl.load(X + at, i < n, 0) * tl.load(X + row + i * tl.load(Steps + row), i < n, 0)
    tl.store(Y + i * y_step, total, i < n)


def test_strides_that_no_launch_sees(monkeypatch):
    """One variant serves all, and is wide where they are 1."""
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    n, variants = 501, set()
    x = np.random.default_rng(3).integers(0, 100, 3 * n + 3, np.int32)
    steps, i = np.array([1, 3, 0, 1], np.int32), np.arange(n)
    for x_step, y_step in itertools.product((0, 1, 2), (1, 2)):
        y = np.zeros(n * y_step, np.int32)
        variants.add(sum_strided[(1,)](x, y, steps, len(steps), n, x_step, y_step, 512))
        assert np.array_equal(y[::y_step], sum(x[i * x_step] * x[row + i * s] for row, s in enumerate(steps)))
        assert y.sum() == y[::y_step].sum()
    (variant,) = variants
    tiles = [each for each in json.loads(variant.explain("json"))["operations"] if "is not 1" in (each["detail"] or "")]
    assert [(each["bytes"], each["basis"]) for each in tiles] == [(16, "guarded")] * 3


@naiad.jit(do_not_specialize=["skew", "m", "k", "stride"])
def product_of_rows(A, B, C, skew, m, k, stride, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    """C = A @ B.T, where A starts `skew` elements in, and B is padded."""
    rows, cols, total = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.zeros((M, N), C.dtype.element_ty)
    for start in range(0, k, K):
        ks = start + tl.arange(0, K)
        a = tl.load(A + skew + rows * stride + ks[None, :], (rows < m) & (ks[None, :] < k), 0)
        total = tl.dot(a, tl.load(B + cols * 4 * K + ks[:, None]), total, out_dtype=total.dtype)
    tl.store(C + rows * N + cols, total)


@pytest.mark.parametrize(
    "dtype, shape, warps, arch",
    [
        (np.float16, (128, 256, 16), 8, "sm_90"),
        (np.float32, (128, 256, 8), 8, "sm_90"),
        (np.float16, (16, 8, 64), 2, "sm_80"),
        (np.int8, (16, 8, 32), 1, "sm_80"),
    ],
)
def test_every_base_and_stride_of_an_operand(dtype, shape, warps, arch, monkeypatch):
    """Its rows are copied in aligned units, none of which may reach past the array's last byte."""
    monkeypatch.setenv("NAIAD_TARGET", f"sim:{arch}")
    (rows, columns, depth), lanes, rng = shape, 16 // np.dtype(dtype).itemsize, np.random.default_rng(4)
    b, _ = placed(columns * 4 * depth, dtype, 0)
    b[:] = rng.integers(-2, 3, b.size)
    for skew, rest in itertools.product(range(lanes), repeat=2):
        m, k = rows - rng.integers(3), 3 * depth + rng.integers(2) * rng.integers(depth)
        stride = 4 * depth + rest
        a = np.frombuffer(memoryview(placed(skew + (m - 1) * stride + k, dtype, 0)[0]), dtype)
        a[:] = rng.integers(-2, 3, a.size)
        c = np.ones((rows, columns), np.int32 if dtype == np.int8 else np.float32)
        variant = product_of_rows[(1,)](a, b, c, skew, int(m), int(k), stride, *shape, num_warps=warps)
        left = np.array([a[skew + row * stride :][:k] for row in range(m)], c.dtype)
        assert np.array_equal(c[:m], left @ b.reshape(columns, -1)[:, :k].T) and not c[m:].any(), (skew, rest, m, k)
    assert "shifted when they are read" in variant.explain()


@naiad.jit
def copy_hinted(X, Y, stride, width, HINTED: tl.constexpr):
    columns = tl.arange(0, 1024)
    for row in range(3):
        if HINTED == "stride":
            at = row * tl.multiple_of(stride, 16) + columns
        else:
            at = tl.multiple_of(row * stride + columns, 16) if HINTED == "offsets" else row * stride + columns
        x, y = X + at, Y + at
        if HINTED == "pointers":
            x, y = tl.multiple_of(x, 16), tl.multiple_of(y, 16)
        tl.store(y, tl.load(x, columns < width), columns < width)


@pytest.mark.parametrize("hinted", ["stride", "offsets", "pointers"])
def test_a_false_hint_under_a_ragged_mask_is_harmless_as_in_triton(hinted, monkeypatch):
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    x, y = np.arange(3 * 1010).astype(np.float16), np.zeros(3 * 1010, np.float16)
    copy_hinted[(1,)](x, y, 1010, 1010, hinted)
    assert np.array_equal(x, y)
