"""Neighbouring programs that share one larger tile: right, and with the bits of the launched form."""

import re
from pathlib import Path

import numpy as np
import pytest
from harness import needs_card, run_python
from mock_driver import MOCK_FOLDER, needs_mock
from test_grids import check_bits, normal, results

import naiad
import naiad.language as tl
from naiad import _cuda
from naiad.tools.tensor_descriptor import TensorDescriptor

on_hopper = pytest.mark.parametrize("target", ["sim", pytest.param("gpu", marks=needs_card)], indirect=True)


def check_merging(launch, expected, members, tolerance=2e-3, by_tma=2):
    compiled = check_bits("tile-merging", launch, expected, tolerance)
    if "sm_90a" in compiled.asm["schedule"]:
        assert re.search(rf"tile-merging +yes: {members[0]} by {members[1]} programs", compiled.asm["schedule"])
        assert len(re.findall("tma-loads +yes", compiled.asm["schedule"])) >= by_tma


def product(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


# ---- Matmuls ----


@naiad.jit
def swizzled(A, B, C, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BAND: tl.constexpr):
    pid, across = tl.program_id(0), tl.cdiv(N, BN)
    top = pid // (BAND * across) * BAND
    height = min(tl.cdiv(M, BM) - top, BAND)
    rows = (top + pid % height) * BM + tl.arange(0, BM)
    cols = pid % (BAND * across) // height * BN + tl.arange(0, BN)
    ks = tl.arange(0, 32)
    a, b = A + (rows % M)[:, None] * K + ks[None, :], B + ks[:, None] * N + (cols % N)[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, 32):
        acc += tl.dot(tl.load(a, ks[None, :] < K - k, 0), tl.load(b, ks[:, None] < K - k, 0))
        a += 32
        b += 32 * N
    tl.store(C + rows[:, None] * N + cols[None, :], acc, (rows < M)[:, None] & (cols < N)[None, :])


@on_hopper
@pytest.mark.parametrize(("tile", "members"), [((32, 32), (4, 8)), ((64, 128), (2, 2))])
def test_a_swizzled_grid_with_ragged_edges(target, tile, members):
    m, n = (2100, 3088) if target.on_card else (330, 208)
    a, b = normal("float16", m, 48), normal("float16", 48, n)

    def launch(c, **options):
        return swizzled[(naiad.cdiv(m, tile[0]) * naiad.cdiv(n, tile[1]),)](a, b, c, m, n, 48, *tile, 4, **options)

    check_merging(launch, [product(a, b)], members)


@on_hopper
def test_a_grid_that_leaves_tiles_out_runs_only_its_own(target):
    a, b = normal("float16", 128, 32), normal("float16", 32, 192)
    expected = product(a, b)
    expected[64:, 128:] = 77

    def launch(c, **options):
        return swizzled[(5,)](a, b, c, 128, 192, 32, 64, 64, 4, **options)

    check_merging(launch, [expected], (2, 4))


@naiad.jit
def batched_blocks(X, W, Bias, Y, M, N, K):
    down, across = tl.cdiv(M, 32), tl.cdiv(N, 64)
    batch, tile = tl.program_id(0) // (down * across), tl.program_id(0) % (down * across)
    top, left = tile // across * 32, tile % across * 64
    x = tl.make_block_ptr(X + batch * M * K, (M, K), (K, 1), (top, 0), (32, 32), (1, 0))
    w = tl.make_block_ptr(W + batch * N * K, (K, N), (1, K), (0, left), (32, 64), (0, 1))
    acc = tl.zeros((32, 64), tl.float32)
    for _ in range(0, K, 32):
        a = tl.load(x, boundary_check=(0, 1), padding_option="zero")
        acc = tl.dot(a, tl.load(w, boundary_check=(0, 1), padding_option="zero"), acc)
        x, w = tl.advance(x, (0, 32)), tl.advance(w, (32, 0))
    cols = left + tl.arange(0, 64)
    acc = tl.maximum(acc * 0.3 + tl.load(Bias + cols, cols < N)[None, :], 0)
    y = tl.make_block_ptr(Y + batch * M * N, (M, N), (N, 1), (top, left), (32, 64), (1, 0))
    tl.store(y, acc, boundary_check=(0, 1))


@on_hopper
def test_block_pointers_a_batch_and_an_epilogue(target):
    batch, m, n = (9, 1000, 1168) if target.on_card else (2, 150, 144)
    x, w, bias = normal("float16", batch, m, 48), normal("float16", batch, n, 48), normal("float32", n)

    def launch(y, **options):
        return batched_blocks[(batch * naiad.cdiv(m, 32) * naiad.cdiv(n, 64),)](x, w, bias, y, m, n, 48, **options)

    check_merging(launch, [np.maximum(product(x, w.transpose(0, 2, 1)) * 0.3 + bias, 0)], (4, 4))


@naiad.jit
def add_product(A, B, C, Sizes, N, K):
    down, across = tl.program_id(1), tl.program_id(0)
    if down * 64 >= tl.load(Sizes) or across * 64 >= tl.load(Sizes + 1):
        return
    A += down.to(tl.int64) * 64 * K
    i, ks = tl.arange(0, 64), tl.arange(0, 64)
    acc = tl.zeros((64, 64), tl.int32)
    for k in range(0, K, 64):
        b = tl.load(B + (across * 64 + i)[None, :] * K + k + ks[:, None])
        acc = tl.dot(tl.load(A + i[:, None] * K + ks[None, :]), b, acc, out_dtype=tl.int32)
        A += 64
    c = C + down * 64 * N + across * 64 + i[:, None] * N + i[None, :]
    tl.store(c, tl.load(c) + acc + 1000 * down - across + tl.num_programs(0))


@on_hopper
def test_early_returns_moved_pointers_and_an_output_that_is_read(target):
    down, across = (33, 41) if target.on_card else (3, 3)
    a, b = ((20 * normal("float32", 64 * count, 128)).astype(np.int8) for count in (down, across))
    expected = np.full((64 * down + 128, 64 * across + 64), 77, np.int32)
    expected[: len(a), : len(b)] += a.astype(np.int32) @ b.T.astype(np.int32) + across + 1
    expected[: len(a), : len(b)] += 1000 * (np.arange(len(a))[:, None] // 64) - np.arange(len(b)) // 64

    def launch(c, **options):
        return add_product[(across + 1, down + 2)](a, b, c, np.int32([len(a), len(b)]), c.shape[1], 128, **options)

    check_merging(launch, [expected], (2, 4), 0)


@naiad.jit
def experts(X, W, Y, Tokens, Experts, N, K):
    block, cols = tl.program_id(0) // (N // 64), tl.program_id(0) % (N // 64) * 64 + tl.arange(0, 64)
    expert = tl.load(Experts + block)
    if expert < 0:
        return
    tokens, ks = tl.load(Tokens + block * 64 + tl.arange(0, 64)), tl.arange(0, 32)
    acc = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 32):
        w = tl.load(W + expert * N * K + cols[None, :] * K + k + ks[:, None])
        acc += tl.dot(tl.load(X + tokens[:, None] * K + k + ks[None, :]), w)
    tl.store(Y + tokens[:, None] * N + cols[None, :], acc)


@on_hopper
def test_only_columns_merge_where_each_block_of_rows_has_its_own_weights(target):
    blocks = 300 if target.on_card else 3
    x, w = normal("float16", 64 * blocks, 64), normal("float16", 2, 320, 64)
    tokens, chosen = np.random.default_rng(0).permutation(len(x)).astype(np.int32), np.int32([1, -1, 0] * (blocks // 3))
    expected = np.full((len(x), 320), 77, np.float32)
    for rows, expert in zip(tokens.reshape(-1, 64)[chosen >= 0], chosen[chosen >= 0], strict=True):
        expected[rows] = product(x[rows], w[expert].T)

    def launch(y, **options):
        return experts[(blocks * 5,)](x, w, y, tokens, chosen, 320, 64, **options)

    check_merging(launch, [expected], (1, 4), by_tma=1)


@naiad.jit
def described(a, b, c, K):
    top, left = tl.program_id(0) * 64, tl.program_id(1) * 64
    acc = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        acc = tl.dot(a.load([top, k]), b.load([left, k]).T, acc)
    c.store([top, left], acc)


@on_hopper
@pytest.mark.parametrize("shape", [(130, 280), (250, 200)])
def test_descriptors(target, shape):
    """The rows straddle sectors, so an even number of CTAs multicast."""
    m, n = (16 * shape[0], 11 * shape[1]) if target.on_card else shape
    a, b = normal("float16", m, 72), normal("float16", n, 72)

    def launch(c, **options):
        descriptors = (TensorDescriptor(x, list(x.shape), [x.shape[1], 1], [64, 64]) for x in (a, b, c))
        return described[naiad.cdiv(m, 64), naiad.cdiv(n, 64)](*descriptors, 72, **options)

    check_merging(launch, [product(a, b.T)], (2, 4))


@naiad.jit
def split_k(A, B, C, N, K):
    rows, cols = tl.program_id(0) * 32 + tl.arange(0, 32)[:, None], tl.program_id(1) * 32 + tl.arange(0, 32)[None, :]
    acc = tl.zeros((32, 32), tl.int32)
    for k in range(tl.program_id(2) * 32, K, 32 * tl.num_programs(2)):
        ks = k + tl.arange(0, 32)
        acc = tl.dot(tl.load(A + rows * K + ks[None, :]), tl.load(B + cols * K + ks[:, None]), acc, out_dtype=tl.int32)
    tl.atomic_add(C + rows * N + cols, acc)


@on_hopper
def test_sums_that_are_added_by_atomics(target):
    down, across = (61, 67) if target.on_card else (5, 3)
    a, b = ((20 * normal("float32", 32 * count, 96)).astype(np.int8) for count in (down, across))

    def launch(c, **options):
        return split_k[down, across, 2](a, b, c, len(b), 96, **options)

    check_merging(launch, [77 + a.astype(np.int32) @ b.T.astype(np.int32)], (4, 8), 0)


@on_hopper
def test_tf32_keeps_its_bits_from_mma_sync_to_wgmma(target):
    m, n = (2100, 3088) if target.on_card else (130, 208)
    a, b = normal("float32", m, 48), normal("float32", 48, n)

    def launch(c, **options):
        return swizzled[(naiad.cdiv(m, 32) * naiad.cdiv(n, 32),)](a, b, c, m, n, 48, 32, 32, 4, **options)

    check_merging(launch, [product(a, b)], (4, 8), 5e-2)


# ---- Attention ----


def attended(q, k, v, window):
    scores = product(q, k.swapaxes(-1, -2)) / 8
    back = np.arange(q.shape[-2])[:, None] - np.arange(q.shape[-2])
    weights = np.exp(np.where((back >= 0) & (back < window), scores, -np.inf))
    return product(weights, v) / weights.sum(-1, keepdims=True), np.log(weights.sum(-1))


@naiad.jit
def attend(q, k, v, acc, top, total, allowed):
    scores = tl.where(allowed, tl.dot(q, tl.trans(k)) * 0.125, -1e30)
    new_top = tl.maximum(top, tl.max(scores, 1))
    weights, decay = tl.where(allowed, tl.exp(scores - new_top[:, None]), 0), tl.exp(top - new_top)
    return tl.dot(weights.to(v.dtype), v, acc * decay[:, None]), new_top, total * decay + tl.sum(weights, 1)


@naiad.jit
def causal_in_two_loops(Q, K, V, Out, Lse, S, BM: tl.constexpr):
    head, first = tl.program_id(1) * S, (tl.num_programs(0) - 1 - tl.program_id(0)) * BM
    rows, d = first + tl.arange(0, BM), tl.arange(0, 64)[None, :]
    q = tl.load(Q + (head + rows[:, None]) * 64 + d)
    acc, top, total = tl.zeros((BM, 64), tl.float32), tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32)
    for is_diagonal in tl.static_range(2):
        start, stop = (first, first + BM) if is_diagonal else (0, first)
        k = tl.make_block_ptr(K + head * 64, (S, 64), (64, 1), (start, 0), (16, 64), (1, 0))
        v = V + (head + start + tl.arange(0, 16)[:, None]) * 64 + d
        for n in range(start, stop, 16):
            allowed = rows[:, None] >= n + tl.arange(0, 16)[None, :] if is_diagonal else True
            acc, top, total = attend(q, tl.load(k), tl.load(v), acc, top, total, allowed)
            k = tl.advance(k, (16, 0))
            v += 16 * 64
    tl.store(Out + (head + rows[:, None]) * 64 + d, acc / total[:, None])
    tl.store(Lse + head + rows, top + tl.log(total))


@on_hopper
@pytest.mark.parametrize(("rows", "warps"), [(32, 4), (16, 2)])
def test_causal_attention(target, rows, warps):
    heads, length = (40, 1120) if target.on_card else (1, 160)
    q, k, v = normal("float16", 3, heads, length, 64)

    def launch(out, lse, **options):
        grid = length // rows, heads
        return causal_in_two_loops[grid](q, k, v, out, lse, length, rows, num_warps=warps, **options)

    check_merging(launch, [x.astype(np.float32) for x in attended(q, k, v, length)], (64 // rows, 1), 3e-3, by_tma=0)


@naiad.jit
def narrow_attention(Q, K, V, Out, S: tl.constexpr, D: tl.constexpr):
    rows, d = tl.program_id(0) * 16 + tl.arange(0, 16)[:, None], tl.arange(0, D)[None, :]
    q = tl.load(Q + rows * D + d)
    acc, top, total = tl.zeros((16, D), tl.float32), tl.full((16,), -1e30, tl.float32), tl.zeros((16,), tl.float32)
    for n in range(0, S, 16):
        keys = n + tl.arange(0, 16)
        k, v = tl.load(K + keys[:, None] * D + d), tl.load(V + keys[:, None] * D + d)
        acc, top, total = attend(q, k, v, acc, top, total, rows >= keys[None, :])
    tl.store(Out + rows * D + d, acc / total[:, None])


@on_hopper
@pytest.mark.parametrize("width", [16, 32])
def test_narrow_queries_last_through_the_loop(target, width):
    """They would fit in registers, where ptxas loses them."""
    q, k, v = normal("float16", 3, 96, width)

    def launch(out, **options):
        return narrow_attention[(6,)](q, k, v, out, 96, width, **options)

    check_merging(launch, [attended(q, k, v, 96)[0].astype(np.float32)], (4, 1), 3e-3, by_tma=0)


@naiad.jit
def windows(Q, K, V, Out, Starts, WINDOW: tl.constexpr, KEYS: tl.constexpr):
    sequence, first = tl.program_id(0), tl.program_id(1) * 32
    base = tl.load(Starts + sequence)
    length = tl.load(Starts + sequence + 1) - base
    if first >= length:
        return
    rows, d = first + tl.arange(0, 32)[:, None], tl.arange(0, 64)[None, :]
    q = tl.load(Q + (base + rows) * 64 + d, rows < length, 0)
    acc, top, total = tl.zeros((32, 64), tl.float32), tl.full((32,), -1e30, tl.float32), tl.zeros((32,), tl.float32)
    for n in range(tl.maximum(first - WINDOW, 0) // KEYS * KEYS, tl.minimum(first + 32, length), KEYS):
        keys = n + tl.arange(0, KEYS)
        at, back = (base + keys[:, None]) * 64 + d, rows - keys[None, :]
        k, v = tl.load(K + at, keys[:, None] < length, 0), tl.load(V + at, keys[:, None] < length, 0)
        acc, top, total = attend(q, k, v, acc, top, total, (back >= 0) & (back < WINDOW))
    tl.store(Out + (base + rows) * 64 + d, acc / total[:, None], rows < length)


@on_hopper
@pytest.mark.parametrize(("keys", "members"), [(32, 2), (128, 4)])
def test_a_trip_that_a_program_would_not_make_leaves_it_untouched(target, keys, members):
    """An infinite value times a weight of zero would show."""
    lengths = [220, 40] * (150 if target.on_card else 1)
    starts = np.cumsum([0, *lengths], dtype=np.int32)
    q, k, v = normal("float16", 3, starts[-1], 64)
    parts = [attended(q[a:b], k[a:b], v[a:b], 40)[0] for a, b in zip(starts, starts[1:], strict=False)]
    expected = np.concatenate(parts).astype(np.float32)

    def launch(out, **options):
        return windows[(len(lengths), 7)](q, k, v, out, starts, 40, keys, **options)

    check_merging(launch, [expected], (members, 1), 3e-3, by_tma=2 * (members == 4))
    v[127] = np.inf
    _, (out,) = results(launch, [expected], naiad_schedule="+tile-merging")
    assert np.isnan(out[96:127]).all()
    untouched = slice(0, 96) if keys == 32 else slice(192, 220)
    np.testing.assert_allclose(out[untouched], expected[untouched], atol=3e-3)


# ---- The last wave ----

PERSISTENT = "+warp-specialization,-two-ctas,-tile-merging"


@naiad.jit
def add_bands(A, B, C, K):
    rows = (tl.program_id(0) + tl.program_id(1)) * 64 + tl.arange(0, 64)[:, None]
    i = tl.arange(0, 16)
    acc = tl.zeros((64, 16), tl.float32)
    for k in range(0, K, 16):
        acc = tl.dot(tl.load(A + rows * K + k + i[None, :]), tl.load(B + (k + i[:, None]) * 16 + i[None, :]), acc)
    tl.store(C + rows * 16 + i[None, :], acc)


@on_hopper
@pytest.mark.parametrize("axis", [0, 1])
def test_the_last_wave_is_split(target, axis):
    programs = _cuda.properties(0)["multiprocessor_count"] + 5 if target.on_card else 4
    a, b = normal("float16", 64 * programs, 512), normal("float16", 512, 16)

    def launch(c, **options):
        return add_bands[(1, programs) if axis else (programs,)](a, b, c, 512, **options)

    expected = product(a, b)
    compiled, (got,) = results(launch, [expected], naiad_schedule=PERSISTENT)
    _, (whole,) = results(launch, [expected], naiad_schedule=f"{PERSISTENT},-splitting")
    np.testing.assert_allclose(got, expected, atol=1e-3)
    np.testing.assert_array_equal(got, whole)
    assert "sm_90a" not in compiled.asm["schedule"] or "a last wave" in compiled.asm["schedule"]


# ---- What is compiled, and when ----


@naiad.jit
def shifted_by_columns(A, B, C, Shifts, M, N, K):
    """Each column of tiles reads its own part of A, so only the rows can merge."""
    pid, across = tl.program_id(0), N // 64
    top = pid // (8 * across) * 8
    height = min(M // 32 - top, 8)
    column = pid % (8 * across) // height
    rows, cols, ks = (top + pid % height) * 32 + tl.arange(0, 32), column * 64 + tl.arange(0, 64), tl.arange(0, 32)
    a = A + tl.load(Shifts + column) * 32 + rows[:, None] * 2 * K + ks[None, :]
    acc = tl.zeros((32, 64), tl.float32)
    for k in range(0, K, 32):
        acc += tl.dot(tl.load(a + k), tl.load(B + (k + ks)[:, None] * N + cols[None, :]))
    tl.store(C + rows[:, None] * N + cols[None, :], acc)


@on_hopper
def test_a_swizzled_grid_may_merge_along_one_direction(target):
    a, b, c = normal("float16", 384, 128), normal("float16", 64, 128), np.empty((384, 128), np.float32)
    shifted_by_columns[(24,)](a, b, c, np.int32([2, 1]), 384, 128, 64, naiad_schedule="+tile-merging")
    expected = np.hstack([product(a[:, 64:], b[:, :64]), product(a[:, 32:96], b[:, 64:])])
    np.testing.assert_allclose(c, expected, atol=1e-3)


@needs_mock
def test_a_launch_merges_tiles_only_if_most_members_exist(tmp_path):
    program = """
import naiad, harness, mock_driver, numpy, test_tile_merging as cases
naiad.JITFunction.run = harness.launch_on_card
a, b, c, shifts = (numpy.zeros(16, each) for each in ("f2", "f2", "f4", "i4"))
for m in 32, 4096:
    cases.shifted_by_columns[(m // 32 * 256,)](a, b, c, shifts, m, 256 * 64, 4096)
    print(b"__launched" in mock_driver.mock_state().last_ptx)
"""
    environment = {"LD_LIBRARY_PATH": str(MOCK_FOLDER), "MOCK_CUDA_IDLE": "1", "NAIAD_PTXAS": ""}
    done = run_python("-c", program, extra_path=Path(__file__).parent, NAIAD_CACHE_DIR=str(tmp_path), **environment)
    assert done.stdout.split() == ["False", "True"], done.stderr


@naiad.jit
def scanned_product(A, B, C, K, SCANS: tl.constexpr):
    rows, own = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None], tl.arange(0, 64)
    acc = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        acc = tl.dot(tl.load(A + rows * K + k + own[None, :]), tl.load(B + (k + own[:, None]) * 64 + own[None, :]), acc)
    x = acc.to(tl.int64)
    for _ in tl.static_range(SCANS):
        x = tl.cumsum(x, 1) * x + acc.to(tl.int64)
    tl.store(C + rows * 64 + own[None, :], x)


@needs_mock
def test_tiles_that_would_spill_are_not_merged(tmp_path):
    program = """
import naiad, harness, mock_driver, numpy, test_tile_merging as cases
naiad.JITFunction.run = harness.launch_on_card
a, b, c = (numpy.zeros(16, each) for each in ("f2", "f2", "i8"))
for scans in 0, 2:
    cases.scanned_product[(8192,)](a, b, c, 4096, scans)
    print(b"__launched" in mock_driver.mock_state().last_ptx)
"""
    environment = {"LD_LIBRARY_PATH": str(MOCK_FOLDER), "MOCK_CUDA_IDLE": "1", "NAIAD_PTXAS": ""}
    done = run_python("-c", program, extra_path=Path(__file__).parent, NAIAD_CACHE_DIR=str(tmp_path), **environment)
    assert done.stdout.split() == ["True", "False"], done.stderr


@needs_mock
def test_every_batch_size_of_a_matmul_together_needs_three_schedules(tmp_path):
    program = """
import naiad, harness, mock_driver, numpy, test_tile_merging as cases
naiad.JITFunction.run = harness.launch_on_card
a, b, c = (numpy.zeros(16, numpy.float16) for _ in range(3))
for m in *range(16, 4097, 16), 16:
    cases.swizzled[(naiad.cdiv(m, 32) * 16,)](a, b, c, m, 512, 4096, 32, 32, 8)
    code = mock_driver.mock_state().last_ptx
    print(hash(code), b"__launched" in code)
"""
    environment = {"LD_LIBRARY_PATH": str(MOCK_FOLDER), "MOCK_CUDA_IDLE": "1", "NAIAD_PTXAS": ""}
    done = run_python("-c", program, extra_path=Path(__file__).parent, NAIAD_CACHE_DIR=str(tmp_path), **environment)
    assert done.returncode == 0, done.stderr
    assert sorted(line.split()[1] for line in set(done.stdout.splitlines())) == ["False", "False", "True"]
