"""`explain` opens with the line that was made expensive, and says in what way."""

import json

import numpy as np
import pytest
from kernel_text import kernel_from

import naiad
import naiad.language as tl


@naiad.jit
def mostly_cheap(X, Y, n, trips, SLOW: tl.constexpr):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    x = tl.load(X + i)
    if SLOW == "scattered":
        x += tl.load(X + i * n)  # global memory
    if SLOW == "remainder":
        x += ((x.to(tl.int64) << 20) % n).to(tl.float32)  # division
    if SLOW == "powers":
        for _ in range(trips):
            x = tl.exp2(x)  # special functions
    if SLOW == "transposes":
        for _ in range(trips):
            x = tl.sum(tl.cumsum(x, 0), 0) + x  # moving tiles between threads
    if SLOW == "chase":
        at = 0
        for _ in range(trips):  # waiting for loads
            at = tl.load(X + at).to(tl.int32)
        x += at
    tl.store(Y + i, x)


def compiled(kernel, *constants):
    x = np.zeros(1024, np.float32)
    return kernel.warmup(x, x.copy(), 77, 77, *constants, grid=(1,))


@pytest.mark.parametrize("slow", ["scattered", "remainder", "powers", "transposes", "chase"])
def test_the_costliest_line_comes_first(slow):
    kernel = compiled(mostly_cheap, slow)
    costs = json.loads(kernel.explain("json"))["costs"]
    assert [cost["percent"] for cost in costs] == sorted((cost["percent"] for cost in costs), reverse=True)
    assert 90 <= sum(cost["percent"] for cost in costs) <= 103
    quoted, share = kernel.explain().split("\n\n")[1].splitlines()[:2]
    assert quoted.startswith(f"{__file__}:{costs[0]['line']}: ") and quoted.endswith("# " + costs[0]["mostly"])
    assert share == f"    about {costs[0]['percent']}% of the work, mostly {costs[0]['mostly']}"


def test_a_long_explanation_is_cut_unless_all_is_asked_for():
    loads = [f"x += tl.load(X + {row * 1024} + i)" for row in range(100)]
    body = ["i = tl.arange(0, 1024)", "x = i * 1.0", *loads, "tl.store(Y + i * n, x)"]
    kernel = compiled(kernel_from("X, Y, n, trips", "\n".join(body)))
    short, full = kernel.explain().splitlines(), kernel.explain("full").splitlines()
    assert len(short) < 70 and short[:-2] == full[: len(short) - 2] and "tl.store" in short[2]
    assert short[-1].startswith(f"{len(full) - len(short) + 2} more lines")
    assert sum("load at column" in line for line in full) == 100
