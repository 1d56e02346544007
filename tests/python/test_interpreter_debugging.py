"""How kernels are debugged under TRITON_INTERPRET=1."""

import collections
import pdb
import sys

import numpy as np
import pytest
from harness import run, run_python

import naiad
import naiad.language as tl

PROGRAM = """
import sys, torch, triton, triton.language as tl
sys.breakpointhook = lambda: print("stopped")

@triton.jit
def show(x):
    v = tl.load(x + tl.arange(0, 4))
    {statement}

show[(1,)](torch.arange(4.0))
"""
Pair = collections.namedtuple("Pair", "left right")


@pytest.fixture(autouse=True)
def _interpret(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")


@pytest.fixture
def stops(monkeypatch):
    """For each breakpoint reached, the Python frames from its own outwards: their function, line and variables."""
    seen = []

    def hook():
        frames, frame = [], sys._getframe(1)
        while frame.f_code.co_filename == __file__:
            frames.append((frame.f_code.co_name, frame.f_lineno, dict(frame.f_locals)))
            frame = frame.f_back
        seen.append(frames)

    monkeypatch.setattr(sys, "breakpointhook", hook)
    return seen


@pytest.mark.parametrize(
    "statement, expected",
    [
        ('print("v", v, "sum", tl.sum(v))', "v [0. 1. 2. 3.] sum 6.0\n"),
        ('print(f"sum={tl.sum(v)}")', "sum=6.0\n"),
        ("breakpoint()", "stopped\n"),
    ],
)
def test_python_inside_a_kernel(tmp_path, statement, expected):
    path = tmp_path / "program.py"
    path.write_text(PROGRAM.format(statement=statement))
    done = run_python("-m", "naiad", path)
    assert done.stdout == expected, done.stderr


def test_formats(capsys):
    @naiad.jit
    def show(x, WIDTH: tl.constexpr):
        v = tl.load(x + tl.arange(0, 2))
        total = tl.sum(v)
        print(f"{total:.2f}|{total:>{WIDTH}}|{v:.1e}|{v!r}|{total=!s}|{v.to(tl.int32):#x}|{WIDTH:03}")
        label = f"max {tl.max(v)}"
        print(label + "!", "{} and {:.3f}".format(v, total), "%.1f %s" % (total, WIDTH), str(v), format(total, "g"))  # noqa: UP031, UP032

    show[(1,)](np.array([1.5, 16], np.float32), 6)
    assert capsys.readouterr().out.splitlines() == [
        "17.50|  17.5|[1.5e+00 1.6e+01]|array([ 1.5, 16. ], dtype=float32)|total=17.5|[0x1 0x10]|006",
        "max 16.0! [ 1.5 16. ] and 17.500 17.5 6 [ 1.5 16. ] 17.5",
    ]


def test_any_arguments(capsys):
    @naiad.jit
    def show(n):
        i = tl.arange(0, 2)
        print()
        print(n, None, 2.5, i.dtype, sep=", ", end=";\n", flush=True)
        print(i[:, None] * 3 + tl.arange(0, 3)[None, :], (i, Pair(i > 0, "text")))
        print("to errors", n, file=sys.stderr)

    show[(1,)](-7)
    i, table = np.arange(2, dtype=np.int32), np.arange(6).reshape(2, 3)
    assert capsys.readouterr() == (f"\n-7, None, 2.5, int32;\n{table} {(i, Pair(i > 0, 'text'))}\n", "to errors -7\n")


@pytest.mark.parametrize("dtype", [tl.int8, tl.int64, tl.float16, tl.bfloat16, tl.float64, tl.float8e5, tl.float8e4nv])
def test_types(capsys, dtype):
    @naiad.jit
    def show(DTYPE: tl.constexpr):
        print(f"{(tl.arange(0, 2) * 4 - 3).to(tl.float32).to(DTYPE):+.0f}")

    show[(1,)](dtype)
    assert capsys.readouterr().out == "[-3 +1]\n"


def test_pointers(capsys):
    @naiad.jit
    def show(x):
        print(x, x + tl.arange(0, 2))
        print(tl.advance(tl.make_block_ptr(x, [8], [1], [2], [4], [0]), [3]))

    x = np.zeros(8, np.float32)
    show[(1,)](x)
    plain, block = capsys.readouterr().out.splitlines()
    assert plain == f"{x.ctypes.data} [{x.ctypes.data} {x.ctypes.data + 4}]"
    assert f"base={np.uint64(x.ctypes.data)!r}" in block
    assert f"offsets=({np.int32(5)!r},)" in block


def test_aggregates_and_descriptors(capsys):
    @tl.core._aggregate
    class State:
        count: tl.tensor
        SIZE: tl.constexpr

    @naiad.jit
    def show(x):
        print(State(tl.program_id(0) + 3, 8))
        print(tl.make_tensor_descriptor(x, [8], [1], [4]))

    show[(1,)](np.zeros(8, np.float32))
    state, descriptor = capsys.readouterr().out.splitlines()
    assert state == f"namespace(count={np.int32(3)!r}, SIZE=8)"
    assert f"shape=({np.int64(8)!r},)" in descriptor


def test_prints_follow_the_control_flow(capsys):
    @naiad.jit
    def report(label, value):
        print(label, value)

    @naiad.jit
    def show(n):
        total = 0
        for i in range(n):
            total += i
            if i % 2 == tl.program_id(0):
                report(f"trip {i} of {tl.program_id(0)}:", total)
        print("done")

    for _ in range(2):
        show[(2,)](3)
        assert capsys.readouterr().out == "trip 0 of 0: 0\ntrip 2 of 0: 3\ndone\ntrip 1 of 1: 1\ndone\n"


def test_texts_for_the_compiler_show_types(capsys):
    @naiad.jit
    def show(x):
        v = tl.load(x)
        tl.static_print(f"v is {v}")
        tl.device_print(f"{v}", v)
        print("bits", v, hex=True)
        assert v < 0, f"{v} is not negative"

    with pytest.raises(naiad.InterpreterError, match="int32 is not negative"):
        show[(1,)](np.array([10], np.int32), debug=True)
    assert capsys.readouterr().out.splitlines() == [
        "v is int32",
        "pid (0, 0, 0) idx () int32: 10",
        "pid (0, 0, 0) idx () bits: 0x0000000a",
    ]


def test_breakpoint_sees_every_frame(stops):
    @naiad.jit
    def double(tile):
        doubled = tile * 2
        breakpoint()
        return doubled

    @naiad.jit
    def kernel(x, BLOCK: tl.constexpr):
        for trip in range(3):
            v = tl.load(x + trip * BLOCK + tl.arange(0, BLOCK))
            if trip > 0:
                tl.store(x + tl.arange(0, BLOCK), double(v))

    x = np.arange(6, dtype=np.float16)
    kernel[(1,)](x, 2)
    assert x[:2].tolist() == [8, 10]
    assert len(stops) == 2
    (inner, inner_line, inside), (outer, outer_line, outside) = stops[1]
    assert (inner, inner_line - double.starting_line_number) == ("double", 3)
    assert (outer, outer_line - kernel.starting_line_number) == ("kernel", 5)
    assert inside["doubled"].tolist() == [8, 10]
    assert inside["doubled"].dtype == np.float16
    assert (outside["trip"], outside["BLOCK"], outside["x"], outside["v"].tolist()) == (2, 2, x.ctypes.data, [4, 5])


def test_a_debugger_can_end_the_launch(monkeypatch):
    @naiad.jit
    def kernel(x):
        tl.store(x + tl.program_id(0), 1)
        pdb.set_trace()

    def set_trace():
        raise KeyboardInterrupt

    monkeypatch.setattr(pdb, "set_trace", set_trace)
    x = np.zeros(2, np.int32)
    with pytest.raises(KeyboardInterrupt):
        kernel[(2,)](x)
    assert x.tolist() == [1, 0]


@pytest.mark.parametrize(
    "statement", ["breakpoint()", "import pdb; pdb.set_trace()", "from pdb import set_trace as stop; stop()"]
)
def test_in_pdb(tmp_path, statement):
    path = tmp_path / "program.py"
    path.write_text(
        "import numpy, naiad, naiad.language as tl\n"
        "@naiad.jit\n"
        "def show(x):\n"
        "    v = tl.load(x + tl.arange(0, 4)) + tl.program_id(0)\n"
        f"    {statement}\n"
        "    tl.store(x, 5)\n"
        "show[(2,)](numpy.arange(4))\n"
        "print('finished')\n"
    )
    commands = "p v.tolist(), v.shape\nc\np int(numpy.sum(v))\nc\n"
    done = run(sys.executable, path, stdin=commands, PYTHONPATH=naiad.__path__[0] + "/..")
    assert done.stdout.count(f"{path}(") == done.stdout.count(")show()") == 2
    assert "([0, 1, 2, 3], (4,))" in done.stdout
    assert "(Pdb) 15\n" in done.stdout
    assert done.stdout.endswith("finished\n")


def test_without_the_interpreter(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET")

    @naiad.jit
    def stops():
        breakpoint()

    @naiad.jit
    def imports():
        import io  # noqa: F401

    with pytest.raises(naiad.CompilationError, match="only if TRITON_INTERPRET=1"):
        stops[(1,)]()
    with pytest.raises(naiad.CompilationError, match="'import' is not supported"):
        imports[(1,)]()
