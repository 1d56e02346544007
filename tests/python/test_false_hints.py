"""No result depends on a hint. These are false as libraries ship them, and the interpreter only warns."""

import contextlib

import numpy as np
import pytest

import naiad
import naiad.language as tl


@pytest.fixture
def warned(target):
    return pytest.warns(RuntimeWarning, match="false hint") if target.name == "check" else contextlib.nullcontext()


def small_integers(*shape, low=-2, high=3):
    return np.random.default_rng(shape).integers(low, high, shape).astype(np.float16)


@naiad.jit
def window_decode(q, k, v, out, length, window, D: tl.constexpr, BLOCK: tl.constexpr):
    head, d = tl.arange(0, 16), tl.arange(0, D)
    queries = tl.load(q + head[:, None] * D + d[None, :])
    acc, total = tl.zeros((16, D), tl.float32), tl.zeros((16,), tl.float32)
    for start in range(tl.maximum(length - window, 0), length, BLOCK):
        start = tl.multiple_of(start, BLOCK)  # true of full attention, and left in when the window was added
        n = start + tl.arange(0, BLOCK)
        scores = tl.dot(queries, tl.load(k + n[None, :] * D + d[:, None], n[None, :] < length, 0.0))
        p = tl.exp(tl.where(n[None, :] < length, scores, float("-inf")))
        total += tl.sum(p, 1)
        acc = tl.dot(p.to(tl.float16), tl.load(v + n[:, None] * D + d[None, :], n[:, None] < length, 0.0), acc)
    tl.store(out + head[:, None] * D + d[None, :], acc / total[:, None])


def test_hint_on_a_loop_index(warned):
    v, out = small_integers(256, 64, low=1, high=5), np.zeros((16, 64), np.float32)
    with warned:
        window_decode[(1,)](np.zeros((16, 64), np.float16), small_integers(256, 64), v, out, 128, 33, 64, 64)
    np.testing.assert_allclose(out, np.broadcast_to(v[95:128].mean(0, np.float64), out.shape), rtol=1e-6)


@naiad.jit
def copy_rows(x, starts, out, n, BLOCK: tl.constexpr):
    start = tl.multiple_of(tl.load(starts + tl.program_id(0)), 8)
    i = tl.arange(0, BLOCK)
    tl.store(out + tl.program_id(0) * n + i, tl.load(x + start + i, i < n), i < n)


@pytest.mark.parametrize("n", [1000, 1001, 1024])
def test_hint_on_a_loaded_offset(warned, n):
    x, out = small_integers(4096), np.zeros((2, n), np.float16)
    with warned:
        copy_rows[(2,)](x, np.array([0, 1003], np.int32), out, n, 1024)
    np.testing.assert_array_equal(out, [x[:n], x[1003 : 1003 + n]])


@naiad.jit
def wrapping_matmul(a, b, c, N, K, b_stride, BLOCK: tl.constexpr):
    m, n = tl.arange(0, BLOCK), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    columns = tl.max_contiguous(tl.multiple_of(n % N, BLOCK), BLOCK)  # the usual idiom, false in the last tile
    k = tl.arange(0, 32)
    a, b = a + m[:, None] * K + k[None, :], b + k[:, None] * b_stride + columns[None, :]
    acc = tl.zeros((BLOCK, BLOCK), tl.float32)
    for left in range(K, 0, -32):
        acc += tl.dot(tl.load(a, k[None, :] < left, 0.0), tl.load(b, k[:, None] < left, 0.0))
        a += 32
        b += 32 * b_stride
    tl.store(c + m[:, None] * N + n[None, :], acc, n[None, :] < N)


def test_wrapping_hint_on_half_of_a_fused_weight(warned):
    a, b, c = small_integers(64, 256), small_integers(256, 200)[:, :100], np.zeros((64, 100), np.float32)
    with warned:
        wrapping_matmul[(2,)](a, b, c, 100, 256, 200, 64)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b)


@naiad.jit
def pick(x, indices, out, HINT: tl.constexpr):
    i = tl.arange(0, 1024)
    tl.store(out + i, tl.load(x + HINT(tl.load(indices + i), 8)))


@pytest.mark.parametrize("hint", [tl.multiple_of, tl.max_contiguous, tl.max_constancy])
def test_hints_on_indices_in_no_order(warned, hint):
    x, indices = small_integers(1024, high=100), np.random.default_rng(0).permutation(1024).astype(np.int32)
    out = np.zeros_like(x)
    with warned:
        pick[(1,)](x, indices, out, hint)
    np.testing.assert_array_equal(out, x[indices])


@naiad.jit
def shifted_box(x, out, start):
    source = tl.make_tensor_descriptor(x, [32, 128], [128, 1], [32, 64])
    tl.store(out + tl.arange(0, 32)[:, None] * 64 + tl.arange(0, 64)[None, :], source.load([0, start]))


def test_a_descriptor_at_an_odd_offset_is_refused_or_right(target):
    x, out = small_integers(32, 128, high=100), np.zeros((32, 64), np.float16)
    if target.name == "check":
        with pytest.raises(naiad.InterpreterError, match="last offset must be a multiple of 16 bytes"):
            shifted_box[(1,)](x, out, 3)
        return
    shifted_box[(1,)](x, out, 3)
    np.testing.assert_array_equal(out, x[:, 3:67])
