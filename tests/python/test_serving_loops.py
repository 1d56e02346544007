"""Quantised matmuls, paged attention and sampling, whose loads are joined, split or started early, against NumPy."""

import re

import numpy as np
import pytest

import naiad
import naiad.language as tl

RNG = np.random.default_rng(7)


def uses(compiled, optimization):
    return re.search(rf"{optimization} +yes", compiled.asm["schedule"])


def halves(*shape):
    return RNG.integers(-3, 4, shape).astype(np.float16)


@naiad.jit
def int4_matmul(A, Packed, Scales, C, K, group, FORM: tl.constexpr, M: tl.constexpr, N: tl.constexpr):
    rows, columns, ks = tl.arange(0, M), tl.arange(0, N), tl.arange(0, 32)
    a = A + rows[:, None] * K + ks[None, :]
    along_k = Packed + columns[None, :] * (K // 2) + ks[:, None] // 2
    acc = tl.zeros((M, N), tl.float32)
    for trip in range(K // 32):
        if FORM == "along n":
            packed = tl.load(Packed + (trip * 32 + ks)[:, None] * (N // 2) + tl.arange(0, N // 2)[None, :])
            nibbles = tl.interleave(packed & 15, packed >> 4)
        else:
            nibbles = tl.load(along_k) >> ks[:, None] % 2 * 4 & 15
        if FORM == "scale of each column":
            scale = tl.load(Scales + columns * 8)[None, :]
        elif FORM == "divided":
            scale = 1 / tl.load(Scales + columns * 8 + trip * 32 // group)[None, :]
        else:
            scale = tl.load(Scales + columns[None, :] * 8 + (trip * 32 + ks)[:, None] // 128)
        acc = tl.dot(tl.load(a), ((nibbles.to(tl.float16) - 8) * scale).to(tl.float16), acc)
        a += 32
        along_k += 16
    tl.store(C + rows[:, None] * N + columns[None, :], acc)


@pytest.mark.parametrize("rows", [16, 64])
@pytest.mark.parametrize("form", ["along k", "along n", "scale of each column", "divided"])
def test_trips_of_a_quantised_matmul_become_one(ptx_target, form, rows):
    """The arrays end with K, and no number of trips but the first is a multiple of those that are joined."""
    for k in (256, 160, 32, 0):
        a, nibbles = halves(rows, k), RNG.integers(0, 16, (k, 64)).astype(np.uint8)
        scales, c = (2.0 ** RNG.integers(-2, 3, (64, 8))).astype(np.float16), np.empty((rows, 64), np.float32)
        pairs = nibbles if form == "along n" else nibbles.T
        packed = np.ascontiguousarray(pairs[:, ::2] | pairs[:, 1::2] << 4)
        compiled = int4_matmul[(1,)](a, packed, scales, c, k, 64, form, rows, 64)
        groups = np.arange(k) // {"scale of each column": 1024, "divided": 64}.get(form, 128)
        weights = (nibbles - 8.0) * scales.T[groups].astype(float) ** (-1 if form == "divided" else 1)
        np.testing.assert_array_equal(c, a.astype(float) @ weights)
        if "schedule" in compiled.asm and k == 256:
            assert uses(compiled, "deepening")
            assert bool(uses(compiled, "stepwise-decoding")) == bool(uses(compiled, "wgmma"))


@naiad.jit
def rearranged_operands(A, B, C, start, stop, M: tl.constexpr):
    """Neither operand is zero where nothing is loaded, and B's halves change places."""
    rows, ks, offset = tl.arange(0, M), tl.arange(0, 16), 0
    acc = tl.zeros((M, 32), tl.float32)
    for k in range(start, stop, 16):
        a = tl.load(A + rows[:, None] * 256 + (k + ks)[None, :]) + 1
        b = tl.load(B + offset + tl.arange(0, 512)).reshape(2, 8, 32).permute(1, 2, 0)
        first, second = tl.split(b)
        b = tl.join(second, first).permute(2, 0, 1).reshape(16, 32) + tl.load(B + k)
        acc = tl.dot(a, b + 2, acc)
        offset += 512
    tl.store(C + rows[:, None] * 32 + tl.arange(0, 32)[None, :], acc)


@pytest.mark.parametrize(("start", "stop"), [(0, 256), (16, 49), (48, 16)])
def test_trips_past_the_end_add_nothing(ptx_target, start, stop):
    a, b, c = halves(16, 256), halves(16, 16, 32), np.empty((16, 32), np.float32)
    compiled = rearranged_operands[(1,)](a, b, c, start, stop, 16)
    expected = np.zeros((16, 32))
    for trip, k in enumerate(range(start, stop, 16)):
        expected += (a[:, k : k + 16] + 1.0).astype(float) @ (np.roll(b[trip], 8, 0) + b.flat[k] + 2)
    np.testing.assert_array_equal(c, expected)
    assert "schedule" not in compiled.asm or uses(compiled, "deepening")


@naiad.jit
def block_scaled_expert(A, W, AScales, WScales, C, expert, K, FORM: tl.constexpr):
    rows, ks = tl.arange(0, 64), tl.arange(0, 128)
    acc = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 128):
        a = tl.load(A + rows[:, None] * K + (k + ks)[None, :])
        if FORM == "descriptor":
            experts = tl.make_tensor_descriptor(W, [3, 64, K], [64 * K, K, 1], [1, 64, 128])
            w = experts.load([expert, 0, k]).reshape(64, 128).T
        elif FORM == "block pointer":
            block = tl.make_block_ptr(W, (3, 64, K), (64 * K, K, 1), (expert, 0, k), (1, 64, 128), (2, 1, 0))
            w = tl.load(block, boundary_check=(0,)).permute(0, 2, 1).reshape(128, 64)
        else:
            w = tl.load(W + (expert * 64 + rows[None, None, :]) * K + (k + ks)[:, None, None], expert < 3, 0)
            w = w.reshape(128, 64)
        product = tl.dot(a, w).to(tl.float32)
        acc += tl.load(WScales + k // 128) * (product * tl.load(AScales + k // 2 + rows)[:, None])
    tl.store(C + rows[:, None] * 64 + rows[None, :], acc)


@pytest.mark.parametrize("form", ["descriptor", "block pointer", "pointers"])
def test_a_block_of_one_expert_is_loaded_as_a_matrix(ptx_target, form):
    a, w = (RNG.integers(-9, 9, shape).astype(np.int8) for shape in ((64, 384), (3, 64, 384)))
    a_scales, w_scales = (RNG.integers(1, 9, shape).astype(np.float32) for shape in ((3, 64), 3))
    c = np.empty((64, 64), np.float32)
    for expert in (3, 2):
        compiled = block_scaled_expert[(1,)](a, w, a_scales, w_scales, c, expert, 384, form)
        scaled = a * a_scales.T.repeat(128, 1) * w_scales.repeat(128)
        np.testing.assert_array_equal(c, scaled.astype(float) @ w[expert].T if expert < 3 else 0)
    if "schedule" in compiled.asm:
        assert uses(compiled, "scale-folding") and uses(compiled, "early-loads") and not uses(compiled, "transposition")
        assert not uses(compiled, "wgmma") or len(re.findall("tma-loads +yes", compiled.asm["schedule"])) == 2


@naiad.jit
def paged_attention(Q, Keys, Values, Pages, Out, length, M: tl.constexpr):
    rows, ds = tl.arange(0, M), tl.arange(0, 64)
    q = tl.load(Q + rows[:, None] * 64 + ds[None, :])
    greatest, total = tl.full((M,), 0.0, tl.float32), tl.full((M,), 1.0, tl.float32)  # a sink, whose score is 0
    acc = tl.zeros((M, 64), tl.float32)
    for tile in range(tl.cdiv(length, 32)):
        tokens = tile * 32 + tl.arange(0, 32)
        places = (tl.load(Pages + tokens // 16) * 16 + tokens % 16) * 64
        keys = tl.load(Keys + places[None, :] + ds[:, None], tokens[None, :] < length, 0.0)
        values = tl.load(Values + places[:, None] + ds[None, :], tokens[:, None] < length, 0.0)
        scores = tl.where(tokens[None, :] < length, tl.dot(q, keys) / 32, float("-inf"))
        new = tl.maximum(greatest, tl.max(scores, 1))
        weights, alpha = tl.exp(scores - new[:, None]), tl.exp(greatest - new)
        total = total * alpha + tl.sum(weights, 1)
        acc = tl.dot(weights.to(tl.float16), values, acc * alpha[:, None])
        greatest = new
    tl.store(Out + rows[:, None] * 64 + ds[None, :], acc / total[:, None])


@pytest.mark.parametrize("rows", [16, 64])
def test_paged_attention_reads_no_page_past_its_table(ptx_target, rows):
    q, keys, values, out = halves(rows, 64), halves(12, 16, 64), halves(12, 16, 64), np.empty((rows, 64), np.float32)
    for length in (0, 20, 150):
        pages = RNG.permutation(12)[: naiad.cdiv(length, 32) * 2].astype(np.int32)
        compiled = paged_attention[(1,)](q, keys, values, pages, out, length, rows)
        k, v = (x[pages].reshape(-1, 64)[:length].astype(float) for x in (keys, values))
        weights = np.exp(q @ k.T / 32)
        np.testing.assert_allclose(out, weights @ v / (1 + weights.sum(1, keepdims=True)), atol=2e-3)
    if "schedule" in compiled.asm:
        assert uses(compiled, "early-loads") and bool(uses(compiled, "partial-sums")) == (rows == 16)


@naiad.jit
def scaled_by_groups(A, W, AScales, WScales, C, K, group):
    rows, columns, ks = tl.arange(0, 64), tl.program_id(0) * 128 + tl.arange(0, 128), tl.arange(0, 128)
    w_scales = WScales + columns // group * 4
    acc = tl.zeros((64, 128), tl.float32)
    for k in range(K // 128):
        a = tl.load(A + rows[:, None] * K + (k * 128 + ks)[None, :])
        w = tl.load(W + columns[None, :] * K + (k * 128 + ks)[:, None])
        acc += tl.dot(a, w).to(tl.float32) * tl.load(AScales + k * 64 + rows)[:, None] * tl.load(w_scales + k)[None, :]
    tl.store(C + rows[:, None] * 256 + columns[None, :], acc)


@pytest.mark.parametrize("group", [128, 255, 1])
def test_columns_share_a_scale_only_where_they_do(ptx_target, group):
    a, w = (RNG.integers(-9, 9, (rows, 512)).astype(np.int8) for rows in (64, 256))
    a_scales, w_scales = (RNG.integers(1, 9, shape).astype(np.float32) for shape in ((4, 64), (256, 4)))
    c = np.empty((64, 256), np.float32)
    compiled = scaled_by_groups[(2,)](a, w, a_scales, w_scales, c, 512, group)
    weights = w * w_scales[np.arange(256) // group].repeat(128, 1)
    np.testing.assert_array_equal(c, (a * a_scales.T.repeat(128, 1)).astype(float) @ weights.T)
    assert "schedule" not in compiled.asm or uses(compiled, "scale-folding")


@naiad.jit
def gathered_rows(A, Rows, B, C, K):
    own, ks = tl.arange(0, 16), tl.arange(0, 32)
    a, b = A + tl.load(Rows + own)[:, None] * K + ks[None, :], B + own[None, :] * K + ks[:, None]
    acc = tl.zeros((16, 16), tl.float32)
    for k in range(0, K, 32):
        acc += tl.dot(tl.load(a, ks[None, :] < K - k, 0.0), tl.load(b, ks[:, None] < K - k, 0.0))
        a, b = a + 32, b + 32
    tl.store(C + own[:, None] * 16 + own[None, :], acc)


@pytest.mark.parametrize("k", [272, 301])
def test_trips_over_gathered_rows_become_one(ptx_target, k):
    a, b, rows, c = halves(20, k), halves(16, k), RNG.integers(0, 20, 16), np.empty((16, 16), np.float32)
    compiled = gathered_rows[(1,)](a, rows, b, c, k)
    np.testing.assert_array_equal(c, a[rows].astype(float) @ b.T)
    assert "schedule" not in compiled.asm or uses(compiled, "deepening")


@naiad.jit
def int4_experts(A, Rows, Experts, Packed, C, K, stride):
    own, columns, ks = tl.program_id(0) * 16 + tl.arange(0, 16), tl.arange(0, 256), tl.arange(0, 128)
    expert = tl.load(Experts + tl.program_id(0))
    if expert >= 0:
        a = A + tl.load(Rows + own)[:, None] * K + ks[None, :]
        w = Packed + (expert * 256 + columns[:, None]) * stride + tl.arange(0, 64)[None, :]
        acc = tl.zeros((256, 16), tl.float32)
        for k in range(K // 128):
            packed = tl.load(w + k * 64)
            acc = tl.dot(tl.interleave(packed & 15, packed >> 4).to(tl.float16), tl.load(a + k * 128).T, acc)
        tl.store(C + own[:, None] * 256 + columns[None, :], acc.T)


def test_few_gathered_rows_meet_decoded_weights_behind_a_producer(ptx_target):
    a, nibbles = halves(20, 768), RNG.integers(0, 16, (2, 256, 768)).astype(np.uint8)
    rows, experts, c = RNG.integers(0, 20, (5, 16)), np.int32([1, -1, 0, 1, 0]), np.zeros((5, 16, 256), np.float32)
    packed = np.ascontiguousarray(nibbles[..., ::2] | nibbles[..., 1::2] << 4)
    compiled = int4_experts[(5,)](a, rows, experts, packed, c, 768, 384, num_warps=8)
    expected = a[rows].astype(float) @ nibbles[experts].transpose(0, 2, 1)
    np.testing.assert_array_equal(c, expected * (experts >= 0)[:, None, None])
    if "schedule" in compiled.asm and uses(compiled, "wgmma"):
        assert uses(compiled, "two-ctas")


@naiad.jit
def words_of_nibbles(A, Packed, C, K):
    rows, columns, ks = tl.arange(0, 16), tl.arange(0, 64), tl.arange(0, 128)
    acc = tl.zeros((16, 64), tl.float32)
    for k in range(0, K, 128):
        words = tl.load(Packed + (k + ks)[:, None] // 8 * 64 + columns[None, :])
        nibbles = words >> ks[:, None] % 8 * 4 & 15
        acc = tl.dot(tl.load(A + rows[:, None] * K + (k + ks)[None, :]), nibbles.to(tl.float16), acc)
    tl.store(C + rows[:, None] * 64 + columns[None, :], acc)


@pytest.mark.parametrize("stages", [1, 3])
def test_a_thread_reads_only_its_byte_of_a_word_of_nibbles(ptx_target, stages):
    a, nibbles, c = halves(16, 1280), RNG.integers(0, 16, (160, 8, 64)), np.empty((16, 64), np.float32)
    packed = (nibbles << np.arange(0, 32, 4)[:, None]).sum(1).astype(np.int32)
    compiled = words_of_nibbles[(1,)](a, packed, c, 1280, num_stages=stages, naiad_schedule="-grid-schedules")
    np.testing.assert_array_equal(c, a.astype(float) @ nibbles.reshape(-1, 64))
    assert "schedule" not in compiled.asm or stages == 1 or "ld.shared.u8" in compiled.asm["ptx"]


@naiad.jit
def scalars_after_a_branch(X, Counts, Table, Out, scales):
    own, count = tl.arange(0, 512), tl.load(Counts)
    x = tl.load(X + own + tl.load(Table)) + count
    place = 1
    if scales:
        x, place = x * 3, tl.load(Table + 1)
    free, held = tl.load(Table + tl.load(Table + 2)), tl.load(Table + place)
    tl.store(Counts, count + 1)
    tl.store(Out + own, x + free * 100 + held * 1000 + tl.load(Counts) * 10000)


@pytest.mark.parametrize("scales", [0, 2])
def test_scalar_loads_pass_a_branch_but_no_store(ptx_target, scales):
    x, counts, table = np.arange(520, dtype=np.int32), np.int32([7]), np.int32([4, 3, 4, 5, 6])
    out = np.empty(512, np.int32)
    compiled = scalars_after_a_branch[(1,)](x, counts, table, out, scales)
    np.testing.assert_array_equal(out, (x[4:516] + 7) * (3 if scales else 1) + (5600 if scales else 3600) + 80000)
    assert "schedule" not in compiled.asm or uses(compiled, "early-loads")


@naiad.jit
def dequantize(Q, Scales, Out, n, BLOCK: tl.constexpr):
    own = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Out + own, tl.load(Q + own, own < n) * tl.load(Scales + tl.program_id(0)), own < n)


@pytest.mark.parametrize(("block", "warps"), [(2048, 4), (4096, 16), (16384, 32)])
def test_a_large_dequantization_gets_more_warps(ptx_target, block, warps):
    q, scales = RNG.integers(-128, 128, block + 48).astype(np.int8), np.float32([0.5, 3])
    out = np.empty(len(q), np.float32)
    compiled = dequantize[(2,)](q, scales, out, len(q), block)
    np.testing.assert_array_equal(out, q * scales.repeat(block)[: len(q)])
    assert f".reqntid {32 * warps}\n" in compiled.asm["ptx"]
