"""An access outside the storage of its argument fails the launch, however the pointer got there."""

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad.tools.tensor_descriptor import TensorDescriptor


@pytest.fixture(autouse=True, params=["check", "sim", "sim:sm_80"])
def _checked(request, monkeypatch):
    monkeypatch.setenv("NAIAD_TARGET", request.param)


def refused(argument, index, program=0):
    words = rf"(?s)out.of.bounds(?=.*'{argument}')(?=.*index {index}\b)(?=.*program \({program}, 0, 0\))"
    return pytest.raises(naiad.InterpreterError, match=words)


def floats(count):
    return np.zeros(count, np.float32)


@naiad.jit
def copy(out, x, n, shift):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + i, tl.load(x + shift + i, i < n), i < n)


def test_either_end():
    copy[(4,)](floats(1000), floats(1000), 1000, 0)
    with refused("x", 1000, program=3):
        copy[(4,)](floats(1024), floats(1000), 1001, 0)
    with refused("x", -1):
        copy[(4,)](floats(1024), floats(1000), 1000, -1)
    with refused("out", 1000, program=3):
        copy[(4,)](floats(1000), floats(1024), 1024, 0)


def test_another_argument_is_outside_too():
    out, x = floats(4), floats(4)
    distance = (out.ctypes.data - x.ctypes.data) // 4
    with refused("x", distance):
        copy[(1,)](out, x, 1, distance)


def test_a_view_may_reach_the_rest_of_its_storage():
    whole = np.arange(64, dtype=np.float32)
    copy[(1,)](whole[:8], whole[8:16], 8, 48)
    assert whole[:8].tolist() == list(range(56, 64))


def test_chosen_pointers():
    @naiad.jit
    def gather(out, short, long, split, index):
        lanes = tl.arange(0, 32)
        tl.store(out + lanes, tl.load(tl.where(lanes < split, short, long) + index))

    @naiad.jit
    def walk(out, short, long, trips):
        at = long
        if trips > 20:
            at = short
        for _ in range(trips):
            at += 1
        tl.store(out, tl.load(at))

    gather[(1,)](floats(32), floats(8), floats(64), 3, 7)
    gather[(1,)](floats(32), floats(8), floats(64), 0, 8)
    with refused("short", 8):
        gather[(1,)](floats(32), floats(8), floats(64), 3, 8)
    walk[(1,)](floats(1), floats(8), floats(64), 20)
    with refused("short", 21):
        walk[(1,)](floats(1), floats(8), floats(64), 21)


def test_a_pipelined_load_in_the_last_of_many_programs():
    @naiad.jit
    def product(out, a, b, K):
        rows, columns, steps = tl.arange(0, 128), tl.arange(0, 256), tl.arange(0, 64)
        a += tl.program_id(0) * 128 * K
        out += tl.program_id(0) * 128 * 256
        total = tl.zeros((128, 256), tl.float32)
        for k in range(0, K, 64):
            left = tl.load(a + rows[:, None] * K + k + steps[None, :])
            total = tl.dot(left, tl.load(b + (k + steps)[:, None] * 256 + columns[None, :]), total)
        tl.store(out + rows[:, None] * 256 + columns[None, :], total)

    a, b = np.ones((12 * 128 - 1, 128), np.float16), np.ones((128, 256), np.float16)
    with refused("a", a.size, program=11):
        product[(12,)](floats(12 * 128 * 256), a, b, 128, num_warps=8)


def test_a_descriptor_that_claims_too_much():
    @naiad.jit
    def fill(out, row):
        out.store([row, 0], tl.full((16, 32), 1, tl.float32))

    with refused("out.*", r"\d+"):
        fill[(1,)](TensorDescriptor(np.zeros((16, 32), np.float32), [64, 32], [32, 1], [16, 32]), 16)
