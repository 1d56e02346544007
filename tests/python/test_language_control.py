"""Branches, loops and early exits. The reference is Python itself, running the same text."""

import random
import re

import numpy as np
import pytest
from harness import ROOT
from kernel_text import kernel_from, load_module

import naiad as triton
import naiad.language as tl


class RandomFunction:
    """Text that means the same in Python and in a kernel: small non-negative integers, and any mix of exits."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0

    def value(self, names):
        a, b = self.random.choices(names, k=2)
        return self.random.choice([f"({a} * 3 + {b}) % 101", f"({a} + {self.random.randrange(9)}) % 101", a, "7"])

    def condition(self, names):
        a, b = self.random.choices(names, k=2)
        return self.random.choice([f"{a} % 3 == 0", f"{a} < {b}", f"{a} % 2 == 1 and {b} > 5", "ON", "not ON"])

    def loop(self, names, depth):
        self.loops += 1
        i, bound = f"i{self.loops}", self.random.choice(names)
        head = self.random.choice(
            [
                [f"for {i} in range({bound} % 5):"],
                [f"for {i} in range({bound} % 7, 0, -2):"],
                [f"for {i} in static_range(3):"],
                [f"{i} = 0", f"while {i} < {bound} % 4:", f"    {i} += 1"],
                [f"{i} = 0", "while True:", f"    {i} += 1", f"    if {i} > 3:", "        break"],
            ]
        )
        return head + self.block([*names, i], depth - 1, in_loop=True)

    def statement(self, names, depth, in_loop):
        kind = self.random.choice(["set", "set", "swap", "exit"] + ["if", "if", "loop", "loop"] * (depth > 0))
        if kind == "set":
            return [f"{self.random.choice('abc')} = {self.value(names)}"]
        if kind == "swap":
            return [f"a, b = b, {self.value(names)} if {self.condition(names)} else c"]
        if kind == "loop":
            return self.loop(names, depth)
        if kind == "exit":
            leave = self.random.choice([f"return {self.value(names)}, b"] + ["break", "continue"] * 2 * in_loop)
            return [leave] if self.random.random() < 0.1 else [f"if {self.condition(names)}:", f"    {leave}"]
        lines = [f"if {self.condition(names)}:", *self.block(names, depth - 1, in_loop)]
        return lines + ["else:", *self.block(names, depth - 1, in_loop)] * self.random.randrange(2)

    def block(self, names, depth, in_loop):
        statements = [self.statement(names, depth, in_loop) for _ in range(self.random.randint(1, 4))]
        return [f"    {line}" for lines in statements for line in lines]

    def text(self):
        body = self.block(["a", "b", "c"], 3, False) + self.block(["a", "b", "c"], 3, False)
        return "\n".join(["def function(a, b, c, ON):", *body, "    return a + c, b", ""])


def check_random_function(seed):
    text = RandomFunction(seed).text()
    reference = load_module(text, static_range=range)["function"]
    kernel = kernel_from(
        "inputs, out",
        """
        at = tl.program_id(0) * 2
        first, second = function(tl.load(inputs + at), tl.load(inputs + at + 1), 4, True)
        tl.store(out + at, first)
        tl.store(out + at + 1, second)
        """,
        helpers="@triton.jit\n" + text,
        static_range=tl.static_range,
    )
    inputs = np.random.default_rng(seed).integers(0, 40, (12, 2), np.int32)
    out = np.full_like(inputs, -1)
    kernel[(len(inputs),)](inputs, out, num_warps=1)
    assert out.tolist() == [list(reference(a, b, 4, True)) for a, b in inputs.tolist()], text


def test_random_control_flow_agrees_with_python():
    for seed in range(150):
        check_random_function(seed)


def test_random_control_flow_on_every_target(target):
    for seed in range(1000, 1004):
        check_random_function(seed)


@triton.jit
def record_range(out, start, stop, step, BREAKS: tl.constexpr):
    count = 0
    for i in range(start, stop, step):
        tl.store(out + 1 + count, i)
        count += 1
        if BREAKS and count == 8:
            break
    tl.store(out, count)


@pytest.mark.parametrize("breaks", [False, True])
def test_ranges_with_run_time_steps(target, breaks):
    top = 2**31 - 1
    for bounds in [(0, 10, 3), (10, 0, -3), (5, 5, 2), (3, 9, -2), (9, 3, 2), (top - 5, top, 4), (-top, top, 2**30)]:
        out = np.zeros(9, np.int32)
        record_range[(1,)](out, *bounds, breaks)
        assert out[1 : 1 + out[0]].tolist() == list(range(*bounds))


def test_unsigned_range_counts_down():
    kernel = kernel_from("out, n", "for i in range(n.to(tl.uint32), 0, -1):\n    tl.store(out + i, i)")
    out = np.zeros(5, np.int32)
    kernel[(1,)](out, 3)
    assert out.tolist() == [0, 1, 2, 3, 0]


@triton.jit
def first_row_above(rows, count, limit, N: tl.constexpr):
    for r in range(count):
        row = tl.load(rows + r * N + tl.arange(0, N))
        if tl.sum(row) > limit:
            return r, row
    return -1, tl.zeros([N], tl.float32)


@triton.jit
def search(rows, count, limit, where, found, N: tl.constexpr):
    r, row = first_row_above(rows, count, limit, N)
    tl.store(where, r)
    tl.store(found + tl.arange(0, N), row)


def test_tile_returned_from_inside_a_loop(target):
    rows = np.arange(5 * 32, dtype=np.float32).reshape(5, 32)
    for limit, want in [(2000.0, 2), (0.0, 0), (1e9, -1)]:
        where, found = np.zeros(1, np.int32), np.ones(32, np.float32)
        search[(1,)](rows, 5, limit, where, found, 32)
        assert where[0] == want
        np.testing.assert_array_equal(found, rows[want] * (want >= 0))


def test_while_test_has_its_effects_once_a_trip_and_not_after_break(target):
    kernel = kernel_from("counter, stop", "while tl.atomic_add(counter, 1) < 10:\n    if stop:\n        break")
    for stop, want in [(False, 11), (True, 1)]:
        counter = np.zeros(1, np.int32)
        kernel[(1,)](counter, stop)
        assert counter[0] == want


def test_loop_target_keeps_its_last_value():
    kernel = kernel_from("out, n", "i = 99\nfor i in range(n):\n    pass\ntl.store(out, i)")
    out = np.zeros(1, np.int32)
    for n, want in [(5, 4), (0, 99)]:
        kernel[(1,)](out, n)
        assert out[0] == want


def test_name_first_bound_beside_a_return_is_visible_afterwards():
    kernel = kernel_from("out, n", "if n < 0:\n    return\nelse:\n    twice = 2 * n\ntl.store(out, twice)")
    out = np.zeros(1, np.int32)
    kernel[(1,)](out, 21)
    kernel[(1,)](out, -3)
    assert out[0] == 42


def test_constant_assigned_only_in_a_dead_branch_stays_constant():
    kernel = kernel_from(
        "out, n, N: tl.constexpr",
        """
        for i in range(n):
            if N > 100:
                N = N // 2
            tl.store(out + tl.arange(0, N), i)
        """,
    )
    out = np.zeros(4, np.int32)
    kernel[(1,)](out, 3, 4)
    assert out.tolist() == [2] * 4


def test_nested_loops_are_evaluated_once(capsys):
    depth = 18
    lines = [f"{'    ' * level}for i{level} in range(n):" for level in range(depth)]
    inner = ["tl.static_print('body')", "total += 1", "if total == 5:", "    tl.store(out, total)", "    return"]
    kernel = kernel_from("out, n", "\n".join(["total = 0", *lines, *("    " * depth + line for line in inner)]))
    out = np.zeros(1, np.int32)
    kernel[(1,)](out, 2)
    assert out[0] == 5
    assert capsys.readouterr().out == "body\n"


def test_tuples_and_block_pointers_pass_through_branches_and_loops(target):
    kernel = kernel_from(
        "x, out, n, skip",
        """
        window = tl.make_block_ptr(x, (n,), (1,), (0,), (8,), (0,))
        state = (tl.zeros([8], tl.float32), (0, tl.float32))
        for i in range(tl.cdiv(n, 8)):
            if i != skip:
                state = (state[0] + tl.load(window, boundary_check=0), (state[1][0] + 1, tl.float32))
            window = window.advance((8,))
        tl.store(out + tl.arange(0, 8), state[0] + state[1][0].to(state[1][1]))
        """,
    )
    x, out = np.arange(29, dtype=np.float32), np.zeros(8, np.float32)
    kernel[(1,)](x, out, 29, 2)
    np.testing.assert_array_equal(out, np.pad(x, (0, 3)).reshape(4, 8)[[0, 1, 3]].sum(0) + 3)


@triton.jit
def farther_from_zero(a, b):
    if tl.abs(a) > tl.abs(b):
        return a
    if tl.abs(a) == tl.abs(b):
        b = tl.maximum(a, b)
    return b


@triton.jit
def collatz_step_and_parity(n):
    if n % 2 == 0:
        return n // 2, 0
    tl.device_assert(n % 2 == 1)
    return 3 * n + 1, 1


@triton.jit
def swap_pairs(a, b):
    return b, a


def test_branches_in_functions_of_one_element(target):
    kernel = kernel_from(
        "x, out",
        """
        i = tl.arange(0, 64)
        v = tl.load(x + i)
        tl.store(out + i, tl.associative_scan(v, 0, farther_from_zero))
        step, parity = tl.map_elementwise(collatz_step_and_parity, tl.abs(v))
        tl.store(out + 64 + i, 2 * step + parity)
        tl.store(out + 128 + i, tl.map_elementwise(swap_pairs, v, pack=2)[0])
        """,
        **{f.__name__: f for f in (farther_from_zero, collatz_step_and_parity, swap_pairs)},
    )
    x = (np.random.default_rng(0).integers(-9, 10, 64) * np.arange(64)).astype(np.int32)
    out = np.zeros((3, 64), np.int32)
    kernel[(1,)](x, out, debug=True)
    assert out[0].tolist() == [max(x[: i + 1], key=lambda v: (abs(v), v)) for i in range(64)]
    np.testing.assert_array_equal(out[1], np.where(x % 2, 2 * (3 * abs(x) + 1) + 1, abs(x)))
    np.testing.assert_array_equal(out[2], x.reshape(32, 2)[:, ::-1].ravel())


def test_example_in_the_reference(target):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/language.md").read_text(), re.DOTALL)[1]
    x, out = np.ones((4, 96), np.float32), np.zeros(1, np.int32)
    x[0, 0] = x[1, 95] = 0
    load_module(example)["first_full_row"][(1,)](x, 4, out, 96)
    assert out[0] == 2


def test_assignment_expressions(any_target):
    kernel = kernel_from(
        "x, out",
        """
        at, last = 0, 0
        while (item := tl.load(x + at)) > 0:
            at += 1
            if item == 2:
                continue
            if item > 50:
                break
            tl.store(out + 3, (last := last + item))
        squares = [(side := k) * k for k in (1, 2, 3)]
        size: tl.constexpr
        tl.store(out + tl.arange(0, (size := 1)), item)
        tl.store(out + size, last)
        tl.store(out + 2, side + squares[1])
        """,
    )
    for items, want in ([5, 2, 7, -1], [-1, 12, 7, 12]), ([5, 60, 7, -1], [60, 5, 7, 5]), ([-4], [-4, 0, 7, 0]):
        out = np.zeros(4, np.int32)
        kernel[(1,)](np.array(items, np.int32), out)
        assert out.tolist() == want


def test_returned_numbers_stay_constants(target):
    helpers = """
        @triton.jit
        def sign(x):
            for _ in range(2):
                if x < 0:
                    return -1, 0.5
            return 1, 0.5
    """.rstrip(" ")
    body = "a, b = sign(n)\ntl.static_assert(not isinstance(sign(n)[1], tl.tensor))\ntl.store(out, a + b)"
    body += "\nknown = -1\ntl.static_assert(isinstance(sign(known)[0], tl.tensor))"
    kernel, out = kernel_from("out, n", body, helpers), np.zeros(1, np.float32)
    for n in (-3, 3):
        kernel[(1,)](out, n)
        assert out[0] == np.sign(n) + 0.5
