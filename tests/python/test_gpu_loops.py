"""Loops whose loads the GPU back end starts early, and work that it spares, each with its result."""

import re

import numpy as np
import pytest

import naiad
import naiad.language as tl


def small_integers(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(dtype)


@naiad.jit
def chunked_recurrence(keys, values, decays, states, first, stop, step):
    """Two states that decay by a scalar and a vector, and are stored before each chunk is added."""
    i = tl.arange(0, 64)
    square = i[:, None] * 64 + i[None, :]
    upper, lower = tl.zeros((64, 64), tl.float32), tl.zeros((64, 64), tl.float32)
    for chunk in range(first, stop, step):
        tl.store(states + square, upper)
        tl.store(states + 4096 + square, lower)
        states += 8192
        k, v = tl.load(keys + chunk * 4096 + square), tl.load(values + chunk * 4096 + square)
        upper = tl.dot(k, v, upper * tl.load(decays + chunk * 64))
        lower = tl.dot(v, k, lower * tl.load(decays + chunk * 64 + i, i < 60, 1.0)[:, None])


@pytest.mark.parametrize(("chunks", "stages"), [(range(4), 2), (range(3, -1, -2), 3), (range(4, 4), 2)])
def test_a_recurrence_reads_only_its_own_chunks(ptx_target, chunks, stages):
    keys, values = (small_integers((4, 64, 64), np.float16, seed) for seed in range(2))
    decays, states = small_integers((4, 64), np.float32), np.zeros((4, 2, 64, 64), np.float32)
    chunked_recurrence[(1,)](keys, values, decays, states, chunks.start, chunks.stop, chunks.step, num_stages=stages)
    upper = lower = np.zeros((64, 64), np.float32)
    for stored, chunk in zip(states, chunks, strict=False):
        np.testing.assert_array_equal(stored, [upper, lower])
        upper = upper * decays[chunk, 0] + keys[chunk] @ values[chunk]
        lower = lower * np.where(np.arange(64) < 60, decays[chunk], 1)[:, None] + values[chunk] @ keys[chunk]


@naiad.jit
def scaled_by_last_trip(a_ptr, scale_ptr, out_ptr, trips):
    i = tl.arange(0, 16)
    square = i[:, None] * 16 + i[None, :]
    total = tl.zeros((16, 16), tl.float32)
    for trip in range(trips):
        a = tl.load(a_ptr + trip * 256 + square)
        total = tl.dot(a, a, total * tl.load(scale_ptr + trip))
        tl.store(scale_ptr + trip + 1, trip + 2.0)
    tl.store(out_ptr + square, total)


def test_a_load_waits_for_what_its_loop_stores(ptx_target):
    a, out = small_integers((3, 16, 16), np.float16), np.zeros((16, 16), np.float32)
    scaled_by_last_trip[(1,)](a, np.zeros(4, np.float32), out, 3)
    np.testing.assert_array_equal(out, (a[0] @ a[0] * 2 + a[1] @ a[1]) * 3 + a[2] @ a[2])


@naiad.jit
def short_products(a_ptr, b_ptr, out_ptr, repeats, TRIPS: tl.constexpr):
    i, k = tl.arange(0, 64), tl.arange(0, 16)
    for repeat in range(repeats):
        total = tl.zeros((64, 64), tl.float32)
        for trip in range(TRIPS):
            a = tl.load(a_ptr + (repeat * TRIPS + trip) * 1024 + i[:, None] * 16 + k[None, :])
            total = tl.dot(a, tl.load(b_ptr + trip * 1024 + k[:, None] * 64 + i[None, :]), total)
        tl.store(out_ptr + repeat * 4096 + i[:, None] * 64 + i[None, :], total)


@pytest.mark.parametrize(("trips", "stages"), [(2, 2), (2, 4), (3, 3), (3, 2)])
def test_a_ring_with_a_slot_for_every_trip(ptx_target, trips, stages):
    a, b = small_integers((2, trips, 64, 16), np.float16), small_integers((trips, 16, 64), np.float16, 1)
    out = np.zeros((2, 64, 64), np.float32)
    short_products[(1,)](a, b, out, 2, trips, num_stages=stages)
    np.testing.assert_array_equal(out, (a @ b).sum(1))


@naiad.jit
def column_sums(x_ptr, out_ptr, ROWS: tl.constexpr):
    rows, columns = tl.arange(0, 8)[:, None], tl.arange(0, 64)[None, :]
    total = tl.zeros((8, 64), tl.float32)
    for first in range(8, ROWS, 8):
        total += first * tl.load(x_ptr + (first + rows) * 64 + columns, first + rows < ROWS, 0).to(tl.float32)
    tl.store(out_ptr + columns, tl.sum(total, 0)[None, :])


@pytest.mark.parametrize("rows", [8, 53, 64, 72, 135])
def test_trips_made_together_keep_their_indices(ptx_target, rows):
    x, out = small_integers((rows, 64), np.float16), np.ones(64, np.float32)
    column_sums[(1,)](x, out, rows)
    np.testing.assert_array_equal(out, (np.arange(rows) // 8 * 8) @ x.astype(np.int64))


@naiad.jit
def running_means(x_ptr, out_ptr, ROWS: tl.constexpr):
    """The counts are the same along a row, and the means are not."""
    rows, columns = tl.arange(0, 8)[:, None], tl.arange(0, 64)[None, :]
    mean, count = tl.zeros((8, 64), tl.float32), tl.zeros((8, 64), tl.float32)
    for first in range(0, ROWS, 8):
        inside = first + rows < ROWS
        x = tl.load(x_ptr + (first + rows) * 64 + columns, inside, 0).to(tl.float32)
        count = tl.where(inside, count + 1, count)
        if first == 0:
            mean = x
        else:
            mean = tl.where(inside, mean + (x - mean) / count, mean)
    tl.store(out_ptr + columns, tl.sum(mean * count, 0)[None, :] / ROWS)


def test_a_carried_tile_that_is_constant_along_an_axis(ptx_target):
    x, out = small_integers((99, 64), np.float16), np.zeros(64, np.float32)
    running_means[(1,)](x, out, len(x))
    np.testing.assert_allclose(out, x.astype(np.float64).mean(0), atol=1e-6)


@naiad.jit
def orders(out_ptr, SHIFT: tl.constexpr, LIMIT: tl.constexpr):
    i = tl.arange(0, 1024)
    x = i + SHIFT
    tl.store(out_ptr + i, (x < LIMIT) + 2 * (x <= LIMIT) + 4 * (x > LIMIT) + 8 * (x // 96 % 3 == 1) + 16 * (x % 96))


@pytest.mark.parametrize(
    ("shift", "limit"), [(0, 768), (0, 767), (1, 128), (-256, 0), (-256, -129), (2**31 - 512, 2**31 - 1)]
)
def test_comparisons_that_hold_for_a_whole_register(ptx_target, shift, limit):
    out = np.zeros(1024, np.int32)
    orders[(1,)](out, shift, limit, num_warps=1)
    x = np.arange(1024, dtype=np.int32) + np.int32(shift)
    rest = np.fmod(x, 96)
    in_second = np.fmod((x - rest) // 96, 3) == 1
    np.testing.assert_array_equal(out, (x < limit) + 2 * (x <= limit) + 4 * (x > limit) + 8 * in_second + 16 * rest)


@naiad.jit
def counts_of_tests(out_ptr, big, START: tl.constexpr, STOP: tl.constexpr):
    i = tl.arange(0, 8)
    count = tl.zeros((8,), tl.int32)
    for first in range(START, STOP, 8):
        wide = (first + i).to(tl.int64)
        count += (first + i < STOP) + 100 * (first == 0) + 10000 * (wide >= 1) + 1000000 * (big <= 2**63 - 1)
    tl.store(out_ptr + i, count)


@pytest.mark.parametrize(("start", "stop"), [(0, 80), (0, 79), (1, 81), (1, 80), (-16, 64)])
def test_comparisons_at_the_ends_of_a_loop(ptx_target, start, stop):
    out = np.zeros(8, np.int32)
    counts_of_tests[(1,)](out, 2**63, start, stop)
    first = np.arange(start, stop, 8)[:, None]
    index = first + np.arange(8)
    np.testing.assert_array_equal(out, ((index < stop) + 100 * (first == 0) + 10000 * (index >= 1)).sum(0))


@naiad.jit
def dropout(x_ptr, kept_ptr, seed, SAVES: tl.constexpr):
    i = tl.arange(0, 2048)
    kept = tl.rand(seed, i) > 0.5
    tl.store(x_ptr + i, tl.load(x_ptr + i) * kept)
    if SAVES:
        tl.store(kept_ptr + i, kept)


def test_random_numbers_are_drawn_once_for_two_layouts(ptx_target):
    x, kept = np.ones((2, 2048), np.float32), np.zeros(2048, bool)
    once, twice = (dropout[(1,)](x[saves], kept, 7, saves).asm["ptx"].count("mul.wide.u32") for saves in range(2))
    np.testing.assert_array_equal(x, [kept, kept])
    assert 900 < kept.sum() < 1150
    assert twice == once > 0


@naiad.jit
def centre(x_ptr, out_ptr, ticket_ptr, N: tl.constexpr):
    x = tl.load(x_ptr + tl.arange(0, N))
    tl.store(out_ptr + tl.arange(0, N), x - tl.max(x))
    if ticket_ptr is not None:
        tl.store(ticket_ptr + 1, tl.atomic_add(ticket_ptr, 1))


@pytest.mark.parametrize("waits", [False, True])
def test_a_kernel_that_would_spill_gets_more_warps_unless_it_may_wait(ptx_target, waits):
    x, out = small_integers(16384, np.float32), np.zeros(16384, np.float32)
    compiled = centre[(1,)](x, out, np.zeros(2, np.int32) if waits else None, len(x), num_warps=1)
    np.testing.assert_array_equal(out, x - x.max())
    launched = int(re.search(r"\.reqntid (\d+)", compiled.asm["ptx"])[1])
    assert (launched == 32) == waits
    assert (f"num_warps is raised from 1 to {launched // 32}" in compiled.explain()) != waits
    assert compiled.metadata.num_warps == (1 if ptx_target.name == "check" else launched // 32)


@naiad.jit
def pick(x, side, shape: tl.constexpr):
    chosen = tl.sum(tl.reshape(x, shape) * (tl.arange(0, 2)[None, :, None] == side), 1)
    return tl.reshape(tl.broadcast_to(chosen[:, None, :], shape), x.shape)


@naiad.jit
def merge_with_places(keys_ptr, places_ptr):
    """One bitonic merge, in which the places start from no load."""
    i = tl.arange(0, 512)
    keys, places = tl.load(keys_ptr + i), i % 128
    for level in tl.static_range(7):
        shape: tl.constexpr = (4 << level, 2, 64 >> level)
        left, right = pick(keys, 0, shape), pick(keys, 1, shape)
        keys ^= tl.where(left > right, left ^ right, 0)
        places ^= tl.where(left > right, pick(places, 0, shape) ^ pick(places, 1, shape), 0)
    tl.store(keys_ptr + i, keys)
    tl.store(places_ptr + i, places)


def test_places_that_follow_their_keys_stay_in_the_layout_of_the_keys(ptx_target):
    keys = np.tile(np.r_[0:128:2, 127:0:-2], (4, 1)).astype(np.int32)
    places, expected = np.zeros((4, 128), np.int64), np.argsort(keys)
    compiled = merge_with_places[(1,)](keys, places)
    np.testing.assert_array_equal(places, expected)
    assert compiled.asm["ptx"].count("bar.sync") <= 2


@naiad.jit
def sum_of_a_long_row(X, Y, n, HOW: tl.constexpr):
    i = tl.arange(0, 1024)[None, :] if HOW.startswith("matrix") else tl.arange(0, 1024)
    total = tl.full([1, 1] if HOW == "matrix, kept" else [1], 5, tl.float32)
    for first in range(0, n, 1024):
        x = tl.load(X + first + i)
        if HOW == "matrix":
            total += tl.sum(x, 1)
        elif HOW == "scalar":
            total = tl.sum(x) + total
        else:
            total += tl.sum(x, -1, keep_dims=True)
    tl.store(Y + tl.arange(0, 1), total.reshape([1]))


@pytest.mark.parametrize("how", ["scalar", "kept", "matrix", "matrix, kept"])
def test_threads_share_the_sum_of_a_row_once_whatever_its_shape(ptx_target, how):
    x, y = np.random.default_rng(0).integers(-9, 9, 9 * 1024).astype(np.float32), np.zeros(1, np.float32)
    compiled = sum_of_a_long_row[(1,)](x, y, x.size, how)
    assert y[0] == x.sum() + 5
    assert ptx_target.name == "check" or re.search("partial-sums +yes", compiled.asm["schedule"])
