"""Aggregates, and the other ways in which Python code takes part in a kernel."""

import re

import numpy as np
import pytest
from harness import ROOT
from kernel_text import kernel_from

import naiad
import naiad.language as tl


@naiad.aggregate
class Moments:
    total: tl.tensor
    count: tl.tensor
    WIDTH: tl.constexpr = 4

    @staticmethod
    @naiad.jit
    def empty():
        return Moments(tl.zeros((4,), tl.float32), tl.to_tensor(0))

    @naiad.jit
    def __add__(self, row):
        return tl.aggregate_replace(self, total=self.total + row, count=self.count + 1)

    @naiad.jit
    def __rmul__(self, factor):
        return Moments(self.total * factor, self.count)

    @naiad.jit
    def __getitem__(self, index):
        return self.total[index]

    @property
    def mean(self):
        return self.total / self.count

    def offsets(self, _semantic=None):
        return tl.arange(0, self.WIDTH, _semantic=_semantic)


@naiad.aggregate
class Weighted(Moments):
    weights: tl.tuple

    def __init__(self, base, weight):
        self.total, self.count, self.WIDTH = base.total, base.count, base.WIDTH
        self.weights = (weight, base.total.shape[0].value + 1)

    @naiad.constexpr_function
    def squared(self):
        return self.weights[0] * self.weights[0]


@tl.core.builtin
def halves(x, dtype, _semantic=None, _generator=None):
    pairs = tl.reshape(x, (x.shape[0] // 2, 2), _semantic=_semantic)
    even, odd = pairs.split(_semantic=_semantic)
    return (-even[::-1]).to(dtype, _semantic=_semantic), _generator.call_JitFunction(
        doubled, [_semantic.add(odd, 1)], {}
    )


@naiad.must_use_result("It changes nothing.")
@naiad.jit
def doubled(x):
    return 2 * x


@tl.core.extern
def external(x, symbol, _semantic=None):
    return tl.core.extern_elementwise(
        "", "", [x], {(tl.float32,): (symbol.value, tl.float32)}, True, _semantic=_semantic
    )


kept = []


def keep(x):
    kept.append(x)
    return kept[0]


def run(body, *args):
    x, out = np.arange(12, dtype=np.float32), np.zeros(4, np.float32)
    names = {name: globals()[name] for name in ("Moments", "Weighted", "halves", "doubled", "external", "keep")}
    kernel_from("x, out, n", "i = tl.arange(0, 4)\nrow = tl.load(x + i)\n" + body, **names)[(1,)](x, out, 3)
    return out.tolist()


def test_carried_round_loops_and_through_branches(any_target):
    body = """
m = Moments.empty()
for r in range(n):
    if r != 1:
        m += tl.load(x + r * m.WIDTH + m.offsets())
tl.static_assert(isinstance(m, Moments) and not isinstance(m.WIDTH, tl.tensor))
tl.store(out + tl.arange(0, m.WIDTH), (10 * m).mean + m[0])
"""
    assert run(body) == [48, 58, 68, 78]


def test_inheritance_and_constructors():
    assert run("w = Weighted(Moments(row, n), 3)\ntl.store(out + i, w.mean * w.squared() + w.weights[1])") == [
        5,
        8,
        11,
        14,
    ]


def test_python_sees_constants_wrapped_and_cannot_change_them():
    @naiad.aggregate
    class Shape:
        rows: "tl.constexpr"
        columns: tl.constexpr = 7

    shape = Shape(3)
    assert (shape.rows.value, tl.aggregate_replace(shape, columns=2).columns.value, shape.columns.value) == (3, 2, 7)
    with pytest.raises(AttributeError, match="immutable"):
        shape.rows = 4
    out = np.zeros(1)
    kernel_from("out, S: tl.constexpr", "tl.store(out, tl.sum(tl.full((S.rows, S.columns), 1, tl.int32)))")[(1,)](
        out, shape
    )
    assert out[0] == 21


def test_builtins_build_with_the_language():
    assert run("a, b = halves(row, tl.int32)\ntl.store(out + i, tl.cat(a.to(tl.float32), b))") == [-2, 0, 4, 8]
    assert run("tl.store(out + i, external(row, '__nv_exp2f'))") == [1, 2, 4, 8]


@pytest.mark.parametrize(
    "body, complaint",
    [
        ("Moments(row)", "missing the required argument 'count'"),
        ("Moments(row, 1)", "for attribute 'count'"),
        ("Moments(row, n, n)", "known only at run time"),
        ("m = Moments(row, n)\nm.count = n", "cannot be changed in place"),
        ("Moments(row, n).median", "Moments.* has no attribute 'median'"),
        ("Moments(row, n) - 1", "'-' does not apply to the aggregate"),
        ("m = Moments(row, n)\nfor _ in range(n):\n    m = Weighted(m, 1)", "must keep its type"),
        ("halves(row[:3], tl.int32)", "cannot be reshaped"),
        ("external(row, 'mine')", "links no bitcode, and 'mine'"),
        ("doubled(row)", "not being used. It changes nothing"),
        ("for r in range(n):\n    keep(row + r)\nkeep(row)", "a loop that has ended"),
    ],
)
def test_mistakes(body, complaint):
    kept.clear()
    with pytest.raises(naiad.CompilationError, match=complaint):
        run(body)


def test_a_tile_does_not_outlive_its_compilation():
    kept.clear()
    run("keep(row)")
    with pytest.raises(naiad.CompilationError, match="has ended"):
        run("keep(row + 1)")


def test_example_in_the_reference():
    example = re.findall(r"```python\n(@triton.aggregate.*?)```", (ROOT / "docs/language.md").read_text(), re.S)[0]
    body = "r = Running(tl.zeros((64,), tl.float32)).plus(x).plus(x + 64)\ntl.store(x, tl.sum(r.total))"
    x = np.ones(128, np.float32)
    kernel_from("x", body, example)[(1,)](x)
    assert x[0] == 128


@tl.core.builtin
def stop(message, _semantic=None):
    _semantic.builder.create_assert(_semantic.to_tensor(False).handle, message.value)


@naiad.jit
def put_unless_negative(out, n):
    if n < 0:
        stop("too few")
    tl.store(out, n)


@pytest.mark.parametrize("name", ["check", "sim", "cpu"])
def test_an_assertion_from_the_builder_needs_no_debug(name, monkeypatch):
    """Helion's kernels guard their grids so."""
    monkeypatch.setenv("NAIAD_TARGET", name)
    out = np.zeros(1, np.int32)
    put_unless_negative[(1,)](out, 3)
    with pytest.raises(naiad.InterpreterError, match="too few"):
        put_unless_negative[(1,)](out, -3)
    assert out[0] == 3
