"""Programs that a cluster shares: right, and with the bits that one CTA gives."""

import re
from pathlib import Path

import numpy as np
import pytest
from harness import run_python
from mock_driver import MOCK_FOLDER, needs_mock
from test_grids import AS_LAUNCHED, check_bits, normal, results

import naiad
import naiad.language as tl
from naiad.language.extra import libdevice

BY_TILES, BY_TRIPS = "share the tiles", "take runs of trips"


def check_cluster(target, way, launch, expected, tolerance):
    compiled = check_bits("clusters", launch, expected, tolerance)
    if target.name != "check" and not re.search(r"\.target sm_8", compiled.asm["ptx"]):
        found = re.search(r" clusters +yes: \d CTAs (.*)", compiled.asm["schedule"])
        assert found[1].startswith(way) if way else not found


def softmax_of(x):
    powers = np.exp(x.astype(np.float64) - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


# ---- By tiles ----


@naiad.jit
def standardize(X, Y, Means, n, BLOCK: tl.constexpr):
    X, first = Y if X is None else X, tl.program_id(0) * n
    total, squares = tl.zeros((1, BLOCK), tl.float32), tl.zeros((1, BLOCK), tl.float32)
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)[None, :]
        x = tl.load(X + first + i, i < n, 0).to(tl.float32)
        total += x
        squares += x * x
    mean = tl.sum(total, 1)[:, None] / n
    scale = tl.rsqrt(tl.sum(squares, 1)[:, None] / n - mean * mean)
    tl.store(Means + tl.program_id(0) + tl.zeros((1, 1), tl.int32), mean)
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)[None, :]
        tl.store(Y + first + i, (tl.load(X + first + i, i < n) - mean) * scale, i < n)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    ("dtype", "n", "block", "warps"),
    [("float16", 9008, 1024, 4), ("float32", 5000, 2048, 2), ("float16", 48, 4096, 16)],
)
def test_sums_for_each_element(ptx_target, dtype, n, block, warps, in_place):
    x = normal(dtype, 2, n)
    wide = x.astype(np.float64)
    expected = ((wide - wide.mean(1, keepdims=True)) / wide.std(1, keepdims=True)).astype(dtype)

    def launch(y, means, **options):
        y[:] = x
        return standardize[(len(x),)](None if in_place else x, y, means, n, block, num_warps=warps, **options)

    check_cluster(ptx_target, BY_TILES, launch, (expected, wide.mean(1).astype(np.float32)), 2e-3)


@naiad.jit
def one_wide_tile(X, Y, Places, Least, n, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(X + row * n + i, i < n, float("-inf"))
    top, place = tl.max(x, 0, return_indices=True)
    powers = tl.exp(x - top)
    tl.store(Y + row * n + i, powers / tl.sum(powers), i < n)
    tl.store(Places + row, place)
    tl.store(Least + row, tl.min(tl.where(i < n, x, 0).to(tl.int8)))


def test_one_wide_tile(ptx_target):
    x = normal("float32", 2, 12000) * 3
    x[0, [700, 5000, 11000]] = 15
    expected = softmax_of(x).astype(np.float32), x.argmax(1).astype(np.int32), x.astype(np.int8).min(1)

    def launch(*outputs, **options):
        return one_wide_tile[(len(x),)](x, *outputs, x.shape[1], 16384, num_warps=8, **options)

    check_cluster(ptx_target, BY_TILES, launch, expected, 1e-5)


# ---- By trips ----


@naiad.jit
def online_softmax(X, Y, Logs, n, scale, SPELLING: tl.constexpr, BLOCK: tl.constexpr):
    Y += tl.program_id(0) * n
    X = Y if X is None else X + tl.program_id(0) * n
    top, total, pointers = float("-inf"), 0.0, X + tl.arange(0, BLOCK)
    for start in range(0, n, BLOCK):
        x = tl.load(pointers, start + tl.arange(0, BLOCK) < n, float("-inf"))
        pointers += BLOCK
        new_top = tl.maximum(tl.max(x), top)
        if SPELLING == "plain":
            total = total * tl.exp(top - new_top) + tl.sum(tl.exp(x - new_top))
        elif SPELLING == "fused":
            total = tl.sum(tl.exp2(x * scale - new_top * scale)) + tl.exp2((top - new_top) * scale) * total
        elif SPELLING == "guarded":
            new_top = tl.where(new_top > float("-inf"), new_top, 0.0)
            total = total * tl.exp(top - new_top) + tl.sum(tl.exp(x - new_top))
        else:
            safe = tl.where(new_top == float("-inf"), 0.0, new_top)
            total = tl.fma(total, tl.exp(top - safe), tl.sum(tl.exp(x - safe)))
        top = new_top
    tl.store(Logs + tl.program_id(0), top + tl.log(total))
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        tl.store(Y + i, tl.exp(tl.load(X + i, i < n) - top) / total, i < n)


@pytest.mark.parametrize("spelling", ["plain", "fused", "guarded", "safe"])
@pytest.mark.parametrize(("n", "in_place"), [(100, False), (5000, True), (128 * 128, False), (128 * 129 + 3, False)])
def test_online_softmax_with_masked_runs(ptx_target, spelling, n, in_place):
    x = normal("float32", 3, n) * 4 - 150
    x[1, 90 : n - 7] = -np.inf
    x[2, 90 : n - 7] = np.finfo(np.float32).min
    logs = np.log(np.exp(x.astype(np.float64) + 150).sum(1)) - 150

    def launch(y, logs, **options):
        y[:] = x
        source = None if in_place else x
        return online_softmax[(len(x),)](source, y, logs, n, 1 / np.log(2), spelling, 128, num_warps=1, **options)

    check_cluster(ptx_target, BY_TRIPS, launch, (softmax_of(x).astype(np.float32), logs.astype(np.float32)), 1e-4)


def test_a_nan_in_any_run_shows(ptx_target):
    x = normal("float32", 2, 5000)
    x[0, 3000], x[1, 2048:4096] = np.nan, np.nan
    for schedule in (AS_LAUNCHED, "+clusters"):
        y, logs = np.zeros_like(x), np.zeros(2, np.float32)
        online_softmax[(2,)](x, y, logs, 5000, 1.0, "plain", 128, num_warps=1, naiad_schedule=schedule)
        assert np.isnan(logs).all()


@naiad.jit
def statistics(X, Out, Places, first: tl.constexpr, n, BLOCK: tl.constexpr):
    best, place, least, total, count, trips = float("-inf"), -1, 5.0, 0.5, 3, 0
    for start in range(first, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        x = tl.load(X + i, i < n, 0)
        top, at = tl.max(x, 0, return_indices=True)
        if top > best:
            best, place = top, start + at
        least = tl.minimum(least, tl.min(x))
        total -= tl.sum(x)
        count += tl.sum((x > 1).to(tl.int32))
        trips += 2
    tl.store(Out + tl.arange(0, 2), tl.join(least, total))
    tl.store(Places, place)
    tl.store(Places + 1 + tl.arange(0, 2), tl.join(count, trips))


@pytest.mark.parametrize(("first", "n"), [(0, 0), (640, 100), (64, 9000), (0, 17000)])
def test_sums_extremes_choices_and_counters(ptx_target, first, n):
    x = normal("float32", 17000)
    x[[3000, 8000, 16999]] = 9
    part = x[first:n].astype(np.float64)
    floats = np.float32([part.min(initial=5), 0.5 - part.sum()])
    integers = np.int32([3000 if part.size else -1, 3 + (part > 1).sum(), 2 * len(range(first, n, 64))])

    def launch(*outputs, **options):
        return statistics[(1,)](x, *outputs, first, n, 64, num_warps=1, **options)

    check_cluster(ptx_target, BY_TRIPS, launch, (floats, integers), 1e-4)


@naiad.jit
def decode_attention(Q, K, V, Lengths, Out, most, D: tl.constexpr, BN: tl.constexpr):
    sequence, d = tl.program_id(0), tl.arange(0, D)[None, :]
    own = (sequence * 16 + tl.arange(0, 16)[:, None]) * D + d
    q, length = tl.load(Q + own), tl.load(Lengths + sequence)
    acc, top, total = (
        tl.zeros((16, D), tl.float32),
        tl.full((16,), float("-inf"), tl.float32),
        tl.zeros((16,), tl.float32),
    )
    for first in range(0, length, BN):
        t = first + tl.arange(0, BN)
        at, is_real = (sequence * most + t[:, None]) * D + d, (t < length)[:, None]
        s = tl.where((t < length)[None, :], tl.dot(q, tl.load(K + at, is_real, 0).T) * D**-0.5, float("-inf"))
        new_top = tl.maximum(top, tl.max(s, 1))
        p, decay = tl.exp(s - new_top[:, None]), tl.exp(top - new_top)
        total = total * decay + tl.sum(p, 1)
        acc = tl.dot(p.to(q.dtype), tl.load(V + at, is_real, 0), acc * decay[:, None])
        top = new_top
    tl.store(Out + own, acc / total[:, None])


@pytest.mark.parametrize(("size", "block", "lengths"), [(128, 32, [2200, 40]), (64, 64, [700])])
def test_decode_attention(ptx_target, size, block, lengths):
    q, keys = normal("float16", len(lengths), 16, size), normal("float16", len(lengths), max(lengths), size)
    values = keys[:, ::-1].copy()
    scores = q.astype(np.float64) @ keys.astype(np.float64).mT * size**-0.5
    expected = [softmax_of(scores[i, :, :n]) @ values[i, :n] for i, n in enumerate(lengths)]

    def launch(out, **options):
        arguments = q, keys, values, np.int32(lengths), out, max(lengths), size, block
        return decode_attention[(len(lengths),)](*arguments, **options)

    check_cluster(ptx_target, BY_TRIPS, launch, [np.float32(expected)], 2e-3)


@naiad.jit
def needs_its_order(X, Out, n, KIND: tl.constexpr):
    top, total = float("-inf"), 0.0
    for start in range(0, n, 64):
        x = tl.load(X + start + tl.arange(0, 64))
        new_top = tl.maximum(top, tl.max(x))
        decay, fresh = tl.exp(top - new_top), tl.sum(tl.exp(x - new_top))
        if KIND == "forgets":
            total = total * (decay * 0.99) + fresh
        elif KIND == "other rate":
            total = total * decay + tl.sum(tl.exp2(x - new_top))
        elif KIND == "unscaled":
            total = total + fresh
        else:
            total = total * decay + fresh
            tl.store(Out + 1, total if KIND == "stores its state" else tl.max(x))
        top = new_top
    tl.store(Out, total)


@pytest.mark.parametrize("kind", ["forgets", "other rate", "unscaled", "stores its state", "stores in one place"])
def test_recurrences_that_need_their_order(ptx_target, kind):
    x, top, total = normal("float32", 40, 64), -np.inf, 0.0
    for row in x.astype(np.float64):
        new_top = max(top, row.max())
        decay = 1 if kind == "unscaled" else np.exp(top - new_top) * (0.99 if kind == "forgets" else 1)
        total, top = total * decay + (np.exp2 if kind == "other rate" else np.exp)(row - new_top).sum(), new_top
    last = {"stores its state": total, "stores in one place": x[-1].max()}.get(kind, 77)

    def launch(out, **options):
        return needs_its_order[(1,)](x, out, x.size, kind, num_warps=1, **options)

    check_cluster(ptx_target, None, launch, [np.float32([total, last])], 1e-5)


@naiad.jit
def sum_in_order(X, Out, n, ROUNDS_UP: tl.constexpr):
    total = tl.zeros((32,), tl.float32)
    for row in range(n):
        x = tl.load(X + row * 32 + tl.arange(0, 32))
        total = libdevice.add_ru(total, x) if ROUNDS_UP else total + x
    tl.store(Out + tl.arange(0, 32), total)


@pytest.mark.parametrize("rounds_up", [False, True])
def test_a_sum_whose_rounding_was_asked_for_keeps_its_order(ptx_target, rounds_up):
    x, out, total = normal("float32", 300, 32), np.zeros(32, np.float32), np.zeros(32, np.float32)
    for row in x:
        exact, total = total.astype(np.float64) + row, total + row
        total = np.where(rounds_up & (total < exact), np.nextafter(total, np.inf), total)
    sum_in_order[(1,)](x, out, len(x), rounds_up, enable_fp_fusion=rounds_up, naiad_schedule="+clusters")
    np.testing.assert_array_equal(out, total)


# ---- Launches ----


def on_mock_card(program, **environment):
    start = "import naiad, harness, mock_driver, numpy, test_clusters as cases\n"
    start += "naiad.JITFunction.run = harness.launch_on_card\n"
    environment |= {"LD_LIBRARY_PATH": str(MOCK_FOLDER), "NAIAD_PTXAS": "", "NAIAD_CACHE_DIR": ""}
    done = run_python("-c", start + program, extra_path=Path(__file__).parent, **environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@needs_mock
def test_a_launch_does_without_a_cluster_where_it_must():
    program = """
x = cases.normal("float32", 2, 16384)
for cooperative in False, True:
    y, logs = numpy.zeros_like(x), numpy.zeros(2, numpy.float32)
    cases.online_softmax[(2,)](x, y, logs, 16384, 1.0, "plain", 128, num_warps=1, launch_cooperative_grid=cooperative)
    assert numpy.allclose(y, cases.softmax_of(x))
    print(b"reqnctapercluster" in mock_driver.mock_state().last_ptx, logs.tobytes().hex())
"""
    lines = on_mock_card(program) + on_mock_card(program, MOCK_CUDA_NO_CLUSTERS="1")
    uses, bits = zip(*map(str.split, lines), strict=True)
    assert (uses, len(set(bits))) == (("True", "False", "False", "False"), 1)


@needs_mock
def test_every_batch_size_of_a_row_kernel_together_needs_three_schedules():
    program = """
x, y, logs = (numpy.zeros(16, numpy.float32) for _ in range(3))
for rows in range(1, 4097):
    cases.online_softmax[(rows,)](x, y, logs, 128256, 1.0, "plain", 4096)
    print(hash(mock_driver.mock_state().last_ptx))
"""
    assert len(set(on_mock_card(program, MOCK_CUDA_IDLE="1"))) == 3


@naiad.jit
def product_of_whole_trips(A, B, C, K):
    """No launch can tell how long its loop is."""
    rows, own = tl.arange(0, 4)[:, None], tl.arange(0, 64)
    acc = tl.zeros((4, 64), tl.float64)
    for k in range(0, K - K % 64, 64):
        a, b = tl.load(A + rows * K + k + own[None, :]), tl.load(B + (k + own[:, None]) * 64 + own[None, :])
        acc = tl.dot(a, b, acc, out_dtype=tl.float64)
    tl.store(C + rows * 64 + own[None, :], acc)


@pytest.mark.parametrize("schedule", ["+lone-pipelining", "+splitting"])
def test_forcing_another_schedule_keeps_the_runs(ptx_target, schedule):
    a, b = normal("float64", 4, 512), normal("float64", 512, 64)

    def launch(c, **options):
        return product_of_whole_trips[(1,)](a, b, c, 512, num_warps=8, **options)

    (plain,), (forced,) = (results(launch, [a @ b], naiad_schedule=way)[1] for way in (AS_LAUNCHED, schedule))
    np.testing.assert_allclose(plain, a @ b, atol=1e-12)
    np.testing.assert_array_equal(forced, plain)
