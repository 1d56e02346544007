"""Packed weights and their decoding, in each of the usual spellings, against NumPy."""

import re

import numpy as np
import pytest

import naiad
import naiad.language as tl

RNG = np.random.default_rng(18)
HALVES = [tl.float16, tl.bfloat16]


def rounded(x, half):
    """To the nearest value of that type, as fp32."""
    x = np.asarray(x, np.float32)
    if half == tl.float16:
        with np.errstate(over="ignore"):
            return x.astype(np.float16).astype(np.float32)
    bits = x.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


@naiad.jit
def decode(W, Z, S, Out, HALF: tl.constexpr, FORM: tl.constexpr, N: tl.constexpr):
    i = tl.arange(0, N)
    w, z, scale = tl.load(W + i), tl.load(Z + i), tl.load(S + i).to(HALF)
    nibble, zero = w >> i % 8 * 4 & 15, z & 15
    if FORM == "offset":
        out = (nibble - 8).to(HALF) * scale
    elif FORM == "zero point":
        out = (nibble - (zero + 1)).to(HALF) * scale
    elif FORM == "in halves":
        out = (nibble.to(HALF) - zero.to(HALF)) * scale
    elif FORM == "in fp32":
        out = (scale.to(tl.float32) * (nibble.to(tl.float32) - 8)).to(HALF)
    elif FORM == "signed":
        out = (w << 28 >> 28).to(HALF) * scale
    elif FORM == "wrapped":
        out = (nibble.to(tl.uint8) - zero.to(tl.uint8)).to(HALF) * scale
    elif FORM == "byte":
        out = ((w.to(tl.uint8).to(tl.float32) - 128) * scale.to(tl.float32)).to(HALF)
    else:
        out = (w & 2047).to(HALF) * scale
    tl.store(Out + i, out)


FORMS = {
    "offset": lambda w, nibble, zero: nibble - 8,
    "zero point": lambda w, nibble, zero: nibble - zero - 1,
    "in halves": lambda w, nibble, zero: nibble - zero,
    "in fp32": lambda w, nibble, zero: nibble - 8,
    "signed": lambda w, nibble, zero: w << 28 >> 28,
    "wrapped": lambda w, nibble, zero: (nibble - zero) % 256,
    "byte": lambda w, nibble, zero: w % 256 - 128,
    "too wide": lambda w, nibble, zero: w & 2047,
}


@pytest.mark.parametrize("half", HALVES, ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_decoding_is_exact_to_the_sign_of_zero(ptx_target, form, half):
    for n in (32, 2048):
        w, z = RNG.integers(-(2**31), 2**31, (2, n)).astype(np.int32)
        scale = rounded(RNG.standard_normal(n) * 2.0 ** RNG.integers(-24, 13, n), half)
        out = np.empty(n, np.float32)
        decode[(1,)](w, z, scale, out, half, form, n)
        whole = FORMS[form](w, w >> np.arange(n) % 8 * 4 & 15, z & 15)
        expected = rounded(rounded(whole, half) * scale, half)
        np.testing.assert_array_equal(out.view(np.uint32), expected.view(np.uint32))


@naiad.jit
def unpack_fields(W, Out, MASK: tl.constexpr, RUN: tl.constexpr, FIRST: tl.constexpr, SECOND: tl.constexpr):
    """RUN neighbours share a word. The index's low bit adds FIRST to the shift, and its next three SECOND each."""
    i = tl.arange(0, 256)
    shifts = (i & 1) * FIRST + (i >> 1 & 7) * SECOND & 31
    tl.store(Out + i, (tl.load(W + i // RUN) >> shifts & MASK).to(tl.float16))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.uint8, np.int8], ids=lambda t: t.__name__)
@pytest.mark.parametrize("mask", [1, 3, 7, 15, 255])
def test_fields_at_any_place_of_a_word(monkeypatch, mask, dtype):
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    w, i = RNG.integers(0, 2**32, 256).astype(dtype), np.arange(256)
    for run, first, second in [
        (1, 0, 4),
        (2, 4, 8),
        (16, 2, 4),
        (16, 1, 2),
        (8, 16, 4),
        (2, 4, 0),
        (4, 8, 16),
        (2, 3, 6),
    ]:
        for warps in (1, 4):
            out = np.empty(256, np.float16)
            unpack_fields[(1,)](w, out, mask, run, first, second, num_warps=warps)
            shifts = (i & 1) * first + (i >> 1 & 7) * second & 31
            np.testing.assert_array_equal(out, w[i // run].astype(np.int64) >> shifts & mask)


@naiad.jit
def packed_matmul(A, W, S, C, K, HALF: tl.constexpr, FORM: tl.constexpr, M: tl.constexpr, N: tl.constexpr):
    BK: tl.constexpr = 32
    m, n, k = tl.arange(0, M), tl.arange(0, N), tl.arange(0, BK)
    total = tl.zeros((M, N), tl.float32)
    for step in range(tl.cdiv(K, BK)):
        ks = step * BK + k
        if FORM == "bytes along k":
            w = tl.load(W + (ks // 2)[:, None] + n[None, :] * (K // 32 * 16)) >> (k % 2 * 4)[:, None] & 15
        elif FORM == "interleaved":
            pairs = tl.load(W + n[:, None] * (K // 32 * 16) + (step * BK // 2 + tl.arange(0, BK // 2))[None, :])
            w = tl.interleave(pairs & 15, pairs >> 4).T
        elif FORM == "words along k":
            w = tl.load(W + (ks >> 3)[:, None] * N + n[None, :]) >> (ks % 8 * 4)[:, None] & 15
        else:
            w = tl.load(W + ks[:, None] * (N // 8) + (n // 8)[None, :]) >> (n % 8 * 4)[None, :] & 15
        scale = tl.load(S + step * N + n).to(HALF)
        b = ((w.to(tl.float32) - 8) * scale.to(tl.float32)[None, :]).to(HALF)
        total = tl.dot(tl.load(A + m[:, None] * K + ks[None, :]).to(HALF), b, total)
    tl.store(C + m[:, None] * N + n[None, :], total)


def packed(nibbles, dtype):
    """Along the last axis."""
    return np.ascontiguousarray(nibbles[:, ::2] | nibbles[:, 1::2] << 4).view(dtype)


PACKINGS = {
    "bytes along k": lambda w: packed(w.T, np.uint8),
    "interleaved": lambda w: packed(w.T, np.uint8),
    "words along k": lambda w: np.ascontiguousarray(packed(w.T, np.int32).T),
    "words along n": lambda w: packed(w, np.int32),
}


def multiply_packed(form, rows, half, columns=64, depth=480):
    a = RNG.integers(-4, 5, (rows, depth)).astype(np.float16)
    w = RNG.integers(0, 16, (depth, columns)).astype(np.uint8)
    scales = (RNG.integers(1, 9, (depth // 32, columns)) / 4).astype(np.float16)
    c = np.empty((rows, columns), np.float32)
    compiled = packed_matmul[(1,)](a, PACKINGS[form](w), scales, c, depth, half, form, rows, columns)
    np.testing.assert_array_equal(c, a.astype(float) @ ((w - 8.0) * scales.repeat(32, 0)))
    return compiled


@pytest.mark.parametrize(("rows", "half"), [(16, tl.float16), (32, tl.bfloat16), (64, tl.float16)], ids=str)
@pytest.mark.parametrize("form", PACKINGS)
def test_products_of_packed_weights(ptx_target, form, rows, half):
    multiply_packed(form, rows, half)


@pytest.mark.parametrize("form", PACKINGS)
def test_packed_weights_are_decoded_once_and_two_at_a_time(monkeypatch, form):
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    ptx = multiply_packed(form, 32, tl.float16).asm["ptx"]
    assert not re.search(r"cvt\.rn\.\w+\.[suf]\d", ptx)
    assert ptx.count("mul.rn.f16x2") == ptx.count("mma.sync")  # each two words of B serve two fragments of A
    # The activations, the weights and the scales, in front of the loop and in it.
    assert len(re.findall(r"cp\.async\.c[ag]", ptx)) >= 2 * 3


@naiad.jit
def divide_widened(Starts, Divisors, Quotients, Remainders):
    p, i = tl.program_id(0), tl.arange(0, 64)
    x = tl.load(Starts + p).to(tl.int64) + i.to(tl.int64) - 32
    y = tl.load(Divisors + p).to(tl.int64)
    tl.store(Quotients + p * 64 + i, x // y)
    tl.store(Remainders + p * 64 + i, x % y)


def test_widened_integers_are_divided_in_words(ptx_target):
    edges = [-(2**31), -(2**31) + 1, -1000, -3, -1, 1, 2, 7, 1536, 2**31 - 1]
    starts, divisors = (np.array(grid, np.int32).ravel() for grid in np.meshgrid([0, *edges], edges))
    quotients, remainders = np.empty((2, len(starts), 64), np.int64)
    compiled = divide_widened[(len(starts),)](starts, divisors, quotients, remainders)
    x, y = starts.astype(np.int64)[:, None] + np.arange(-32, 32), divisors.astype(np.int64)[:, None]
    np.testing.assert_array_equal(remainders, np.fmod(x, y))
    np.testing.assert_array_equal(quotients, (x - np.fmod(x, y)) // y)
    if ptx_target.name != "check":
        assert not re.search(r"(div|rem)\.[su]64", compiled.asm["ptx"])


@naiad.jit
def divide_steps(Out, start, STEP: tl.constexpr, BY: tl.constexpr, MASK: tl.constexpr):
    i = tl.arange(0, 1024)
    x = (start & MASK) + i * STEP
    tl.store(Out + i, x // BY)
    tl.store(Out + 1024 + i, x % BY)


@pytest.mark.parametrize("mask", [0xFFF, 0xFFC, 0x7FFFFFFF, -1024])
@pytest.mark.parametrize(("step", "by"), [(1, 2), (2, 8), (3, 4), (-2, 2), (8, 4)])
def test_quotients_that_step_evenly(ptx_target, step, by, mask):
    for start in (5, 4095, -1023, 2**31 - 3):
        out = np.empty((2, 1024), np.int32)
        divide_steps[(1,)](out, start, step, by, mask, num_warps=1)
        x = ((start & mask) + np.arange(1024) * step).astype(np.int32).astype(np.int64)
        np.testing.assert_array_equal(out, [(x - np.fmod(x, by)) // by, np.fmod(x, by)])


NF4 = (-1.0, -0.6962, -0.5251, -0.3949, -0.2844, -0.1848, -0.0911, 0.0)
NF4 += (0.0796, 0.1609, 0.2461, 0.3379, 0.4407, 0.5626, 0.7230, 1.0)


@naiad.jit
def select_entry(codes, TABLE: tl.constexpr):
    half: tl.constexpr = len(TABLE) // 2
    if half == 0:
        return tl.full(codes.shape, TABLE[0], tl.float32)
    else:
        return tl.where(codes & half != 0, select_entry(codes, TABLE[half:]), select_entry(codes, TABLE[:half]))


@naiad.jit
def nf4_matmul(A, Packed, Table, C, K, TABLE: tl.constexpr, M: tl.constexpr):
    rows, columns, ks = tl.arange(0, M), tl.arange(0, 64), tl.arange(0, 64)
    acc = tl.zeros((M, 64), tl.float32)
    for k in range(0, K, 64):
        codes = tl.load(Packed + (k + ks)[:, None] // 8 * 64 + columns[None, :]) >> ks[:, None] % 8 * 4 & 15
        if TABLE is None:
            weights = tl.gather(tl.load(Table + tl.arange(0, 16))[:, None].broadcast_to(16, 64), codes, 0)
        else:
            weights = select_entry(codes, TABLE)
        acc = tl.dot(tl.load(A + rows[:, None] * K + (k + ks)[None, :]), weights.to(tl.float16), acc)
    tl.store(C + rows[:, None] * 64 + columns[None, :], acc)


@pytest.mark.parametrize("rows", [16, 64])
@pytest.mark.parametrize("table", [NF4, None], ids=["selects", "gather"])
def test_codes_are_looked_up_by_shuffles(ptx_target, table, rows):
    a, c = RNG.integers(-3, 4, (rows, 192)).astype(np.float16), np.empty((rows, 64), np.float32)
    packed = RNG.integers(-(2**31), 2**31, (24, 64)).astype(np.int32)
    compiled = nf4_matmul[(1,)](a, packed, np.float32(NF4), c, 192, table, rows)
    codes = packed.repeat(8, 0) >> np.arange(192)[:, None] % 8 * 4 & 15
    np.testing.assert_allclose(c, a.astype(float) @ np.float32(NF4).astype(np.float16)[codes], atol=1e-4)
    if "ptx" in compiled.asm:
        assert compiled.asm["ptx"].count("shfl.sync.idx") > compiled.asm["ptx"].count("selp") / 2
