"""Kernels that loop over tiles of arrays whose addresses they load: gates for their stores, and multicast."""

import re

import numpy as np
import pytest
from test_tile_merging import on_hopper

import naiad
import naiad.language as tl


@naiad.jit
def run_jobs(Memory, Jobs, Starts):
    """A job is the places of its A, B and C, and its depth. Each program has a list of them."""
    for job in range(tl.load(Starts + tl.program_id(0)), tl.load(Starts + tl.program_id(0) + 1)):
        a, b = place_of(Memory, Jobs + 4 * job), place_of(Memory, Jobs + 4 * job + 1)
        i, ks = tl.arange(0, 128), tl.arange(0, 64)
        acc = tl.zeros((128, 128), tl.float32)
        for k in range(0, tl.load(Jobs + 4 * job + 3), 64):
            left = tl.load(a + i[:, None] * 128 + (k + ks)[None, :])
            acc = tl.dot(left, tl.load(b + (k + ks)[:, None] * 128 + i[None, :]), acc)
        tl.store(place_of(Memory, Jobs + 4 * job + 2) + i[:, None] * 128 + i[None, :], acc.to(tl.int32) & 3)


@naiad.jit
def place_of(Memory, entry):
    """The compiler cannot tell which array this points into. One test makes the hint false."""
    return tl.multiple_of((Memory.to(tl.int64) + 2 * tl.load(entry)).to(tl.pointer_type(tl.float16)), 16)


SIZE = 128 * 128


def check_jobs(lists, schedule, skew=0):
    """Jobs name matrices by number."""
    count = 1 + max(max(job[:3]) for jobs in lists for job in jobs)
    memory = np.random.default_rng(0).integers(0, 3, count * SIZE + 8).astype(np.float16)
    matrices = memory[skew : skew + count * SIZE].reshape(count, 128, 128)
    expected = matrices.astype(np.float32)
    table = np.int32([job for jobs in lists for job in jobs])
    for a, b, c, depth in table:
        expected[c] = expected[a, :, :depth] @ expected[b, :depth] % 4
    table[:, :3] = table[:, :3] * SIZE + skew
    starts = np.cumsum([0, *map(len, lists)], dtype=np.int32)
    compiled = run_jobs[(len(lists),)](memory, table, starts, num_warps=8, num_stages=4, naiad_schedule=schedule)
    np.testing.assert_array_equal(matrices, expected)
    return compiled.asm["schedule"]


def is_used(name, schedule):
    return "sm_90a" not in schedule or re.search(f"{name} +yes", schedule)


@on_hopper
@pytest.mark.parametrize("skew", [0, 3])
def test_a_producer_waits_for_what_its_program_stores(target, skew):
    """Most jobs read the result of the one before, or overwrite its operand."""
    chain = [(0, 1, 2, 128), (2, 1, 3, 128), (0, 3, 2, 64), (0, 1, 4, 128), (1, 1, 0, 0), (2, 4, 1, 128), (1, 3, 4, 64)]
    programs = 132 if target.on_card else 1
    lists = [[(a + 5 * p, b + 5 * p, c + 5 * p, depth) for a, b, c, depth in chain] for p in range(programs)]
    assert is_used("gated-stores", check_jobs(lists, "", skew))


@on_hopper
@pytest.mark.parametrize("programs", [3, 4])
def test_neighbours_share_only_what_both_want(target, programs):
    """They share A, B, both or neither, fall out of step, and end at different times."""
    programs += 128 * target.on_card
    operands = [
        [(0, 1, 128), (0, 2, 128), (3, 2, 128), (0, 1, 64), (1, 2, 128), *[(2, 2, 128)] * 3],
        [(0, 2, 128), (1, 2, 128), (3, 2, 128), (0, 1, 128), (1, 2, 128), (3, 0, 128)],
        [],
        [(1, 0, 128)],
    ]
    lists = [[(a, b, 4 + 8 * p + i, depth) for i, (a, b, depth) in enumerate(operands[p % 4])] for p in range(programs)]
    assert is_used("multicast", check_jobs(lists, ""))
