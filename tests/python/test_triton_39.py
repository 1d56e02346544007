"""Kernels whose meaning or legality changed between Triton 3.6 and 3.9, with the values that 3.9.0 gives on a card."""

import numpy as np
import pytest
from kernel_text import kernel_from

INF = float("inf")
HELPERS = """
@triton.jit
def half(): return 0.5
@triton.jit
def keyword_only(a, *, k: tl.constexpr = 2): return a * k
@tl.core._aggregate
class Pair:
    a: tl.tensor
    @triton.constexpr_function
    def __init__(self, a): self.a = a
    @triton.jit
    def twice(self): return self.a * 2
"""
BODY = """
i = tl.arange(0, 16)
x = tl.load(X + i)
h = x.to(tl.float16)
b = x.to(tl.bfloat16)
{}
tl.store(Y + i, y + tl.zeros((16,), tl.float32))
"""
# x is 0.1 * (i + 1), and N points to a 2. Each body sets y, of which elements 0, 1 and 15 are given.
CASES = {
    "fp16 == literal": ("y = h == 0.1", [1.0, 0.0, 0.0]),
    "bf16 <= literal": ("y = b <= 0.1", [1.0, 0.0, 0.0]),
    "maximum(bf16, bf16) bits": ("y = tl.maximum(b, b).dtype.primitive_bitwidth", [16.0, 16.0, 16.0]),
    "maximum(fp16, 0.0) bits": ("y = tl.maximum(h, 0.0).dtype.primitive_bitwidth", [16.0, 16.0, 16.0]),
    "minimum(int8, 3) bits": ("y = tl.minimum(i.to(tl.int8), 3).dtype.primitive_bitwidth", [8.0, 8.0, 8.0]),
    "clamp(bf16) bits": ("y = tl.clamp(b, 0.0, 1.0).dtype.primitive_bitwidth", [16.0, 16.0, 16.0]),
    "fma(fp16, 2.0, 1.0) bits": ("y = tl.fma(h, 2.0, 1.0).dtype.primitive_bitwidth", [16.0, 16.0, 16.0]),
    "cumsum(bf16) bits": ("y = tl.cumsum(b).dtype.primitive_bitwidth", [16.0, 16.0, 16.0]),
    "cumprod(int8)": ("y = tl.cumprod(tl.full((16,), 20, tl.int8))", [20.0, 400.0, 0.0]),
    "fp16 * returned number bits": ("y = (h * half()).dtype.primitive_bitwidth", [16.0, 16.0, 16.0]),
    "relu(bf16) into dot": (
        "m = b[:, None] + b[None, :]\ny = tl.sum(tl.dot(tl.maximum(m, 0), m), 1)",
        [468.5, 512.3, 1122.0],
    ),
    "bf16 running maximum": ("y = b\nfor j in range(tl.load(N)):\n    y = tl.maximum(y, b + 1)", [1.102, 1.203, 2.594]),
    "softmax(dim=1) row sums": ("y = tl.sum(tl.softmax(x[:, None] * x[None, :], 1), 1)", [1.0, 1.0, 1.0]),
    "softmax(dim=1), not square": (
        "y = tl.sum(tl.softmax(x[:, None] + tl.zeros((16, 32), tl.float32), 1), 1)",
        [1.0, 1.0, 1.0],
    ),
    "dot takes acc's type": (
        "m = h[:, None] + h[None, :]\ny = tl.sum(tl.dot(m, m, tl.zeros((16, 16), tl.float16)).to(tl.float32), 1)",
        [467.8, 511.4, 1120.0],
    ),
    "batched dot_scaled": (
        "m = tl.full((2, 32, 32), 1.0, tl.float32).to(tl.float8e5)\ns = tl.full((2, 32, 1), 127, tl.uint8)\n"
        "y = tl.max(tl.dot_scaled(m, s, 'e5m2', m, s, 'e5m2'))",
        [32.0, 32.0, 32.0],
    ),
    "fdiv(approx)": ("y = tl.fdiv(x, x, approx=True)", [1.0, 1.0, 1.0]),
    "fdiv(tile, int)": ("y = tl.fdiv(x, 2)", [0.05, 0.1, 0.8]),
    "topk(descending=False)": ("y = tl.sum(tl.topk(x, 2, descending=False))", [0.3, 0.3, 0.3]),
    "cumprod(dtype)": ("y = tl.cumprod(h, dtype=tl.float32)", [0.09998, 0.01999, 0.002091]),
    "cat(dim)": ("y = tl.sum(tl.cat(x[:, None], x[:, None], dim=1), 1)", [0.2, 0.4, 3.2]),
    "clamp(int)": ("y = tl.clamp(i, 1, 2)", [1.0, 1.0, 2.0]),
    "squeeze, unsqueeze": ("y = tl.squeeze(tl.unsqueeze(x, 0), 0)", [0.1, 0.2, 1.6]),
    "to_tensor": ("y = tl.to_tensor(3)", [3.0, 3.0, 3.0]),
    "expect_zero": ("y = tl.expect_zero(x, i < 0)", [0.1, 0.2, 1.6]),
    "atomic_load": ("y = tl.atomic_load(N)", [2.0, 2.0, 2.0]),
    "atomic_store": ("tl.atomic_store(N, 2)\ny = x", [0.1, 0.2, 1.6]),
    "atomic_poll": ("y = tl.atomic_poll(N, 2)", [1.0, 1.0, 1.0]),
    "load .cs": ("y = tl.load(X + i, cache_modifier='.cs')", [0.1, 0.2, 1.6]),
    "walrus": ("y = (z := x + 1) * z", [1.21, 1.44, 6.76]),
    "constexpr declared first": (
        "k: tl.constexpr\nk, j = 4, 5\ny = (h * k).dtype.primitive_bitwidth + tl.sum(tl.arange(0, k))",
        [22.0, 22.0, 22.0],
    ),
    "chained comparison": ("y = 0 < i < 2", [0.0, 1.0, 0.0]),
    "keyword-only parameter": ("y = keyword_only(x, k=3)", [0.3, 0.6, 4.8]),
    "while on an integer": ("n = tl.load(N)\ny = x\nwhile n:\n    n -= 1\n    y += 1", [2.1, 2.2, 3.6]),
    "negative zero": ("y = 1 / -(x * 0)", [-INF, -INF, -INF]),
    "pointer_type('global')": ("y = tl.load(X.to(tl.pointer_type(tl.float32, 'global')) + i)", [0.1, 0.2, 1.6]),
    "aggregate": ("y = Pair(x).twice()", [0.2, 0.4, 3.2]),
}


@pytest.mark.parametrize("name", CASES)
def test_meaning(target, name):
    body, expected = CASES[name]
    x, y = np.arange(1, 17, dtype=np.float32) * np.float32(0.1), np.zeros(16, np.float32)
    kernel_from("X, N, Y", BODY.format(body), HELPERS)[(1,)](x, np.array([2], np.int32), y)
    assert y[[0, 1, 15]].tolist() == pytest.approx(expected, rel=5e-3)
