"""Accesses fill their sectors for any mix of element widths, by the simulator's count."""

import itertools
import re

import numpy as np
import pytest

import naiad
import naiad.language as tl

TYPES = [np.int8, np.float16, np.float32, np.int64]


@pytest.fixture
def launch(monkeypatch, capfd):
    """Launch on the simulator; give the kernel, and each line's sectors over those that it needs, loads first."""
    monkeypatch.setenv("NAIAD_TARGET", "sim:sm_90")
    monkeypatch.setenv("NAIAD_PROFILE", "1")
    monkeypatch.setenv("PATH", "")
    naiad._native.restart()

    def run(kernel, *arguments, **options):
        compiled = kernel[(1,)](*arguments, **options)
        rows = re.findall(r"^ +\d+ +\d+ +(\d+) +([1-9]\d*) .*\.py:(\d+)", "".join(capfd.readouterr()), re.MULTILINE)
        return compiled, [int(sectors) / int(least) for sectors, least, _ in sorted(rows, key=lambda row: int(row[2]))]

    yield run
    monkeypatch.undo()
    naiad._native.restart()


def aligned(values):
    room = np.empty(values.nbytes + 32, np.uint8)
    copy = room[-room.ctypes.data % 32 :][: values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def numbers(dtype, *shape, high=100):
    return aligned(np.random.default_rng(0).integers(0, high, shape).astype(dtype))


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(TYPES, 2)))
def test_casts_fill_their_sectors(source, target, launch):
    @naiad.jit
    def cast(out, x, N: tl.constexpr):
        values = tl.load(x + tl.arange(0, N))
        tl.store(out + tl.arange(0, N), values)

    x, out = numbers(source, 4096), numbers(target, 4096, high=1)
    kernel, waste = launch(cast, out, x, 4096)
    np.testing.assert_array_equal(out, x.astype(target))
    assert waste == [1, 1]
    assert not re.search(r"shfl|\.shared", kernel.asm["ptx"])
    assert "wastes" not in kernel.explain()


@pytest.mark.parametrize("rows", [8, 32])
@pytest.mark.parametrize("target", [np.float16, np.float32])
@pytest.mark.parametrize("spelling", ["interleave", "broadcast"])
@pytest.mark.parametrize("source", [np.uint8, np.uint32])
def test_unpacked_fields_fill_their_sectors(source, spelling, target, rows, launch):
    @naiad.jit
    def unpack(out, x, ROWS: tl.constexpr, STEPS: tl.constexpr, SPELLING: tl.constexpr):
        FIELDS: tl.constexpr = 1 << STEPS
        words = tl.load(x + tl.arange(0, ROWS)[:, None] * 64 + tl.arange(0, 64)[None, :])
        columns = tl.arange(0, 64 * FIELDS)[None, :]
        if SPELLING == "interleave":
            for _ in tl.static_range(STEPS):
                words = tl.interleave(words, words)
            fields = words >> (columns % FIELDS * 4)
        else:
            fields = (words[:, :, None] >> (tl.arange(0, FIELDS) * 4)[None, None, :]).reshape(ROWS, 64 * FIELDS)
        tl.store(out + tl.arange(0, ROWS)[:, None] * 64 * FIELDS + columns, fields & 15)

    count = 2 * np.dtype(source).itemsize
    x, out = numbers(source, rows, 64, high=16**count), numbers(target, rows, 64, count, high=1)
    kernel, waste = launch(unpack, out, x, rows, count.bit_length() - 1, spelling)
    np.testing.assert_array_equal(out, x[:, :, None] >> 4 * np.arange(count) & 15)
    assert waste[-1] == 1
    assert spelling == "broadcast" or ".shared" not in kernel.asm["ptx"]


@pytest.mark.parametrize("target", [tl.float32, tl.int64])
def test_a_loop_keeps_its_wide_loads_and_the_store_shuffles(target, launch):
    @naiad.jit
    def total(out, x, trips, N: tl.constexpr):
        sums = tl.zeros([N], out.dtype.element_ty)
        for trip in range(trips):
            sums += tl.load(x + trip * N + tl.arange(0, N))
        tl.store(out + tl.arange(0, N), sums)

    x, out = numbers(np.int8, 3, 2048), numbers(np.float32 if target == tl.float32 else np.int64, 2048, high=1)
    kernel, waste = launch(total, out, x, 3, 2048)
    np.testing.assert_array_equal(out, x.sum(0))
    assert waste == [1, 1]
    assert re.search(r"ld\.global\S*\.v2\.b32", kernel.asm["ptx"])
    assert ".shared" not in kernel.asm["ptx"]


def test_a_store_under_a_mask_of_data_fills_its_sectors(launch):
    @naiad.jit
    def keep(out, x, N: tl.constexpr):
        values = tl.load(x + tl.arange(0, N))
        tl.store(out + tl.arange(0, N), values, values >= 0)

    x, out = numbers(np.float32, 1024), numbers(np.float32, 1024, high=1)
    _, waste = launch(keep, out, x, 1024)
    np.testing.assert_array_equal(out, x)
    assert waste == [1, 1]


def test_atomics_on_integers_fill_their_sectors(launch):
    @naiad.jit
    def count(out, x, N: tl.constexpr):
        values = tl.load(x + tl.arange(0, N))
        tl.atomic_add(out + tl.arange(0, N), values, sem="relaxed")

    x, out = numbers(np.int32, 1024), numbers(np.int32, 1024)
    _, waste = launch(count, out, x, 1024)
    np.testing.assert_array_equal(out, 2 * x)
    assert waste == [1, 1]


@pytest.mark.parametrize("columns", [4, 8])
def test_explain_tells_of_wasted_sectors(columns, launch):
    @naiad.jit
    def fill(out, COLUMNS: tl.constexpr):
        tl.store(out + tl.arange(0, 256)[:, None] * 64 + tl.arange(0, COLUMNS)[None, :], 1.0)

    kernel, (waste,) = launch(fill, numbers(np.float32, 256, 64), columns)
    assert waste == 8 / columns
    assert "16 bytes wide (proved)" in kernel.explain()
    assert ("wastes sectors: an instruction uses 16 of their 32 bytes" in kernel.explain()) == (waste > 1)
    assert ("make runs of 8 elements" in kernel.explain()) == (waste > 1)


@pytest.mark.parametrize("modifier", ["", ".cg"])
def test_eviction_policies_reach_l2(modifier, launch):
    @naiad.jit
    def copy(out, x, n, MODIFIER: tl.constexpr):
        offsets = tl.arange(0, 1024)
        values = tl.load(x + offsets, offsets < n, cache_modifier=MODIFIER, eviction_policy="evict_last")
        tl.store(out + offsets, values, offsets < n, eviction_policy="evict_first")

    x, out = numbers(np.float16, 1024), numbers(np.float16, 1024, high=1)
    kernel, _ = launch(copy, out[1:], x[1:], 1001, modifier)
    np.testing.assert_array_equal(out, np.where((np.arange(1024) - 1) % 1024 < 1001, x, 0))
    ptx = kernel.asm["ptx"]
    for instruction, priority in ("ld", "evict_last"), ("st", "evict_first"):
        policies = re.findall(rf"createpolicy\.fractional\.L2::{priority}\.b64 (\S+),", ptx)
        operands = re.findall(rf"{instruction}\.global.* (\S+);", ptx)
        assert operands
        assert set(operands) <= set(policies)
