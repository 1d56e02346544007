"""Work that only some elements need, for which each thread of a GPU branches by itself."""

import numpy as np
import pytest
from kernel_text import kernel_from

COLLATZ = """
    steps = tl.zeros_like(x)
    wanted = x % EVERY == 0
    if tl.max(wanted.to(tl.int32)) != 0:
        n = tl.abs(x) + y
        count = tl.zeros_like(x)
        while tl.max((n > 1).to(tl.int32)) != 0:
            half = n >> 1
            is_odd = (n & 1) != 0
            if tl.max(is_odd.to(tl.int32)) != 0:
                half = tl.where(is_odd, 3 * n + 1, half)
            count = tl.where(n > 1, count + 1, count)
            n = tl.where(n > 1, half, n)
        steps = tl.where(wanted, count * scale, steps)
        x = tl.where(wanted, -x, x)
    tl.store(out + at, steps * 1024 + x)
"""
LOADS = """
    at = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    x = tl.load(X + at)
    y = tl.load(Y + tl.arange(0, COLUMNS))[None, :]
"""
PARAMETERS = "X, Y, out, scale, EVERY: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr"


def collatz(n):
    return 0 if n <= 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)


def run(body, rows, columns, every, programs=2, **options):
    random = np.random.default_rng(rows + columns)
    x, y = random.integers(-20, 20, (programs * rows, columns), np.int32), random.integers(0, 3, columns, np.int32)
    out = np.zeros_like(x)
    compiled = kernel_from(PARAMETERS, LOADS + body)[(programs,)](x, y, out, 3, every, rows, columns, **options)
    return x, y, out, compiled


@pytest.mark.parametrize("rows, columns, every, warps", [(2, 4, 2, 2), (4, 64, 2, 1), (32, 32, 7, 1), (2, 128, 99, 4)])
def test_loops_and_branches_of_single_elements(target, rows, columns, every, warps):
    x, y, out, compiled = run(COLLATZ, rows, columns, every, num_warps=warps)
    wanted = x % every == 0
    np.testing.assert_array_equal(out, np.where(wanted, np.vectorize(collatz)(abs(x) + y) * 3 * 1024 - x, x))
    assert "bar.sync" not in compiled.asm["ptx"]
    assert "shfl" not in compiled.asm["ptx"]


@pytest.mark.parametrize(
    "change, reference",
    [
        ("tl.where(wanted, x * y + scale, x)", lambda x, y, wanted: np.where(wanted, x * y + 3, x)),
        # In these, an element does depend on the others, so the whole program must branch.
        ("tl.where(wanted, tl.sum(x), x)", lambda x, y, wanted: np.where(wanted, x.sum(), x)),
        ("tl.where(x > 0, x * y, x)", lambda x, y, wanted: np.where(x > 0, x * y, x)),
        ("tl.where(wanted, x * y, x + 1)", lambda x, y, wanted: np.where(wanted, x * y, x + 1)),
    ],
)
def test_only_what_cannot_change_an_element_is_left_to_the_threads(target, change, reference):
    body = f"""
    wanted = x % EVERY == 0
    if tl.max(wanted.to(tl.int32)) != 0:
        x = {change}
    tl.store(out + at, x)
    """
    x, y, out, _ = run(body, 16, 64, 13, programs=1, num_warps=2)
    np.testing.assert_array_equal(out, reference(x, y, x % 13 == 0))


@pytest.mark.parametrize("schedule", ["-merging", "+merging"])
def test_rare_cases_of_the_math_library_among_usual_ones(ptx_target, schedule):
    kernel = kernel_from(
        "X, out, n",
        """
        i = tl.program_id(0) * 128 + tl.arange(0, 128)
        x = tl.load(X + i, i < n)
        tl.store(out + i, tl.sin(x), i < n)
        tl.store(out + n + i, x % 0.37, i < n)
        """,
    )
    random = np.random.default_rng(0)
    x = (random.normal(size=600) * np.where(random.random(600) < 0.2, 1e20, 1)).astype(np.float32)
    out = np.zeros((2, 600), np.float32)
    compiled = kernel[(5,)](x, out, 600, num_warps=1, naiad_schedule=schedule)
    np.testing.assert_allclose(out[0], np.sin(x.astype(np.float64)), rtol=2.0**-22)
    np.testing.assert_array_equal(out[1], np.fmod(x, np.float32(0.37)))
    assert ("programs share a CTA" in compiled.asm["schedule"]) == (schedule == "+merging")


@pytest.mark.parametrize("schedule", ["", "+splitting", "+clusters", "+tile-merging", "+warp-specialization"])
def test_under_the_schedules_of_loops(ptx_target, schedule):
    kernel = kernel_from(
        "A, B, out, K",
        """
        rows, inner = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None], tl.arange(0, 16)
        sums = tl.zeros((64, 16), tl.float32)
        for k in range(0, K, 16):
            a = tl.load(A + rows * K + k + inner[None, :])
            b = tl.load(B + (k + inner)[:, None] * 16 + inner[None, :])
            sums += tl.dot((a % 0.75).to(tl.float16), b)
        tl.store(out + rows * 16 + inner[None, :], tl.cos(sums * 8192))
        """,
    )
    random = np.random.default_rng(0)
    a = (random.integers(0, 9, (128, 64)) * np.where(random.random((128, 64)) < 0.02, 2.0**30, 0.25)).astype(np.float32)
    b, out = random.integers(0, 2, (64, 16)).astype(np.float16), np.zeros((128, 16), np.float32)
    kernel[(2,)](a, b, out, 64, naiad_schedule=schedule)
    np.testing.assert_allclose(out, np.cos(np.fmod(a.astype(np.float64), 0.75) @ b * 8192), rtol=2.0**-22)
