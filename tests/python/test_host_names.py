"""What kernels see of the live interpreter: globals, closures, modules and Python objects."""

import enum
import linecache
import math
import operator
import sys
import types

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad.language import float16, store
from naiad.language.extra import libdevice

OFFSET = tl.constexpr(10)
settings = types.ModuleType("settings")
settings.factor = 2


def result_of(kernel, *args, count=1):
    out = np.zeros(count)
    kernel[(1,)](out, *args)
    return out[0] if count == 1 else out.tolist()


@naiad.jit
def shifted(x):
    return x * settings.factor + OFFSET


@naiad.jit
def put_shifted(out, x):
    store(out, shifted(x).to(float16))


def test_rebinding_a_global_recompiles(monkeypatch):
    assert result_of(put_shifted, 3) == 16
    monkeypatch.setattr(sys.modules[__name__], "OFFSET", tl.constexpr(20))
    assert result_of(put_shifted, 3) == 26
    monkeypatch.setattr(settings, "factor", 3)
    assert result_of(put_shifted, 3) == 29
    monkeypatch.delattr(sys.modules[__name__], "OFFSET")
    with pytest.raises(naiad.CompilationError, match="OFFSET"):
        result_of(put_shifted, 3)


def test_rebinding_to_an_equal_value_does_not(monkeypatch):
    out = np.zeros(1)
    first = put_shifted[(1,)](out, 3)
    monkeypatch.setattr(sys.modules[__name__], "OFFSET", tl.constexpr(10))
    assert put_shifted[(1,)](out, 3) is first


def test_changes_in_place_recompile():
    sizes, table, array = tl.constexpr([1, [2]]), {"a": 3, "b": [4]}, np.array([6])
    options, wrapped = types.SimpleNamespace(step=5, unread=0), tl.constexpr(7)

    @naiad.jit
    def kernel(out):
        tl.store(
            out, sizes.value[0] + sizes.value[1][0] + table["a"] + table["b"][-1] + options.step + array[0] + wrapped
        )

    changes = [
        lambda: operator.setitem(sizes.value, 0, 2),
        lambda: operator.setitem(sizes.value[1], 0, 3),
        lambda: table.update(a=4),
        lambda: table["b"].append(5),
        lambda: setattr(options, "step", 6),
        lambda: array.fill(7),
        lambda: setattr(wrapped, "value", 8),
    ]
    for total, change in enumerate(changes, 28):
        assert result_of(kernel) == total
        change()
    assert result_of(kernel) == 35
    last = kernel.warmup(np.zeros(1))
    options.unread, table["c"], table["b"] = 1, 1, [4, 5]
    assert kernel.warmup(np.zeros(1)) is last


def test_changes_to_what_python_code_reads_recompile(monkeypatch):
    class Tiles:
        def __init__(self):
            self.sizes = {"m": 1}

        def size(self):
            return self.sizes["m"]

        twice = property(lambda self: 2000 * self.size())

    tiles, bonus, calls = Tiles(), [10], []

    @naiad.constexpr_function
    def extra():
        calls.append(None)
        return bonus[0] * settings.factor + OFFSET.value

    @naiad.jit
    def kernel(out):
        tl.store(out, tiles.size() + extra() + tiles.twice)

    assert (result_of(kernel), result_of(kernel), len(calls)) == (2031, 2031, 1)
    tiles.sizes["m"] = 2
    assert result_of(kernel) == 4032
    bonus[0] = 20
    assert result_of(kernel) == 4052
    monkeypatch.setattr(settings, "factor", 3)
    assert result_of(kernel) == 4072
    monkeypatch.setitem(globals(), "OFFSET", tl.constexpr(0))
    assert (result_of(kernel), result_of(kernel), len(calls)) == (4062, 4062, 5)


def test_closures_are_live():
    @naiad.jit
    def kernel(out):
        tl.store(out, captured)

    captured = 1.5
    assert result_of(kernel) == 1.5
    captured = 2.5
    assert result_of(kernel) == 2.5


def test_rebinding_one_of_the_languages_own_functions():
    @naiad.jit
    def kernel(out, x):
        tl.store(out, rounding(x))

    rounding = tl.floor
    assert result_of(kernel, 1.5) == 1
    rounding = tl.ceil
    assert result_of(kernel, 1.5) == 2


def test_python_runs_while_compiling():
    class Level(enum.IntEnum):
        LOW = 3

    table = {"a": 5}

    @naiad.constexpr_function
    def bits_of(element, times=1):
        return element.primitive_bitwidth * times

    @naiad.jit
    def kernel(out):
        tl.store(out, bits_of(out.dtype.element_ty, times=2))
        tl.store(out + 1, math.log2(8) + table["a"])
        tl.store(out + 2, Level.LOW + len(Level.LOW.name))
        tl.store(out + 3, naiad.next_power_of_2(33) + naiad.cdiv(7, 2))
        tl.store(out + 4, tl.core.get_int_dtype(16, signed=False).primitive_bitwidth)

    assert result_of(kernel, count=5) == [128, 8, 6, 68, 16]
    assert bits_of(tl.constexpr(tl.int8)) == 8


def test_an_exception_in_python_is_the_cause_of_the_error():
    @naiad.constexpr_function
    def fail(kind):
        raise kind("no such size")

    @naiad.jit
    def kernel(out, KIND: tl.constexpr):
        tl.store(out, fail(KIND))

    with pytest.raises(naiad.CompilationError, match="LookupError: no such size") as raised:
        result_of(kernel, LookupError)
    assert isinstance(raised.value.__cause__, LookupError)
    with pytest.raises(KeyboardInterrupt):
        result_of(kernel, KeyboardInterrupt)


def test_helpers_written_to_tritons_convention():
    def pick(condition, value, *, _semantic):
        return value if condition.value else tl.constexpr(-1)

    pick.__triton_builtin__ = True

    @naiad.jit
    def kernel(out, x):
        tl.store(out, pick(True, x))
        tl.store(out + 1, pick(False, x))

    assert result_of(kernel, 7, count=2) == [7, -1]


def test_replacing_a_callees_source():
    @naiad.jit
    def callee():
        return 1

    @naiad.jit
    def kernel(out):
        tl.store(out, callee())

    assert result_of(kernel) == 1
    callee._unsafe_update_src(callee.src.replace("1", "2"))
    assert result_of(kernel) == 2


def test_a_kernel_defined_in_a_notebook_cell(monkeypatch):
    cell = "@naiad.jit\ndef kernel(out):\n    tl.store(out, 5)\n"
    monkeypatch.setitem(linecache.cache, "<cell-1>", (len(cell), None, cell.splitlines(True), "<cell-1>"))
    scope = {"naiad": naiad, "tl": tl, "__name__": "__main__"}
    exec(compile(cell, "<cell-1>", "exec"), scope)
    assert result_of(scope["kernel"]) == 5


def test_static_print_reaches_standard_output(capsys):
    @naiad.jit
    def kernel(out):
        tl.static_print("size", 4)

    result_of(kernel)
    assert capsys.readouterr().out == "size 4\n"


def declared_functions():
    for module in (tl, tl.math, tl.extra.cuda, libdevice):
        for value in vars(module).values():
            if isinstance(value, types.FunctionType) and naiad.language._builtin.path_of(value):
                yield pytest.param(value, id=naiad.language._builtin.path_of(value))


def test_the_compiler_has_every_declared_function():
    """Libraries probe with hasattr, so a name that is declared must work."""

    @naiad.jit
    def kernel(out, function: tl.constexpr):
        tl.static_assert(function is not None)

    missing = []
    for declared in declared_functions():
        try:
            result_of(kernel, *declared.values)
        except naiad.CompilationError:
            missing.append(declared.id)
    assert not missing


def test_types_and_constants_on_the_host():
    assert tl.dtype("fp16") is tl.float16 and tl.pointer_type(tl.int32) is tl.pi32_t
    assert tl.pointer_type(tl.int32, const=True) != tl.pi32_t
    assert eval(repr(tl.float8e4nv), {"triton": naiad}) is tl.float8e4nv
    assert (tl.int8.get_int_min_value(), tl.int8.get_int_max_value(), tl.uint8.get_int_max_value()) == (-128, 127, 255)
    assert tl.bfloat16.is_bf16() and tl.bfloat16.is_floating() and not tl.bfloat16.is_int()
    assert (2 ** tl.constexpr(3) - 1).value == 7 and [0, 1, 2][tl.constexpr(2)] == 2
    assert tl.float16 == tl.constexpr(tl.float16)
    sizes = [0, 1, 2, 3, 1024, 1025, 2**40 + 1]
    assert [naiad.next_power_of_2(n) for n in sizes] == [0, 1, 2, 4, 1024, 2048, 2**41]
    assert naiad.next_power_of_2(np.array(sizes)).tolist() == [0, 1, 2, 4, 1024, 2048, 2**41]


def test_defaults_are_bound_where_a_function_is_defined():
    factor, callees = 2, []
    for offset in (10, 20):

        @naiad.jit
        def scaled(x, by: tl.constexpr = factor, *, plus=offset, then=lambda v: -v):
            return then(x * by + plus)

        callees.append(scaled)
    factor = 3

    @naiad.jit
    def kernel(out, callee: tl.constexpr):
        n = 100
        later = lambda n=n: n  # noqa: E731
        n = 200
        tl.store(out, callee(tl.load(out) + 1) + later())

    assert [result_of(kernel, callee) for callee in callees] == [88, 78]
    assert callees[0].cache_key != callees[1].cache_key
