"""The layouts that the compiler chooses and draws. The simulator's own count of conflicts is the reference."""

import json
import re
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from test_command_line import naiad as command

import naiad
import naiad.language as tl
from naiad.language.extra import shared
from naiad.tools.tensor_descriptor import TensorDescriptor


@pytest.fixture
def profiled(monkeypatch, capfd):
    """Launch on the simulator; give the explanation's shared memory, and the passes and conflicts that were counted."""
    monkeypatch.setenv("NAIAD_TARGET", "sim:sm_80")
    monkeypatch.setenv("NAIAD_PROFILE", "1")
    monkeypatch.setenv("PATH", "")
    naiad._native.restart()

    def launch(kernel, *arguments, **options):
        ranges = json.loads(kernel[(1,)](*arguments, **options).explain("json"))["shared"]
        rows = re.findall(r"^ +(\d+) +(\d+) .*\.py:", "".join(capfd.readouterr()), re.MULTILINE)
        return ranges, *np.array(rows, int).sum(0)

    yield launch
    monkeypatch.undo()
    naiad._native.restart()


@naiad.jit
def grid(rows: tl.constexpr, columns: tl.constexpr):
    return tl.arange(0, rows)[:, None] * columns + tl.arange(0, columns)[None, :]


@pytest.mark.parametrize(("layout", "ways"), [("plain", 32), (((32, 4),), 4), (((32, 1),), 1)])
def test_planted_conflicts_are_counted(layout, ways, profiled):
    @naiad.jit
    def column(out, layout: tl.constexpr):
        tile = shared.allocate((32, 32), tl.int32, layout)
        tile.index(5, axis=1).store(tl.arange(0, 32))
        tl.store(out + tl.arange(0, 32), tile.index(5, axis=1).load())

    (buffer,), passes, conflicts = profiled(column, np.zeros(32, np.int32), layout, num_warps=1)
    assert (buffer["ways"], passes, conflicts) == (ways, 2 * ways, 2 * (ways - 1))


@pytest.mark.parametrize(
    ("axis", "kind", "layout", "ways"),
    [(0, None, "plain", 1), (1, None, "padded", 1), (1, "swizzled", "swizzled", 4), (0, "padded", "padded", 1)],
)
def test_a_buffer_with_no_layout_gets_the_best(axis, kind, layout, ways, profiled):
    @naiad.jit
    def line(out, axis: tl.constexpr):
        tile = shared.allocate((32, 32), tl.int32)
        tile.index(5, axis).store(tl.arange(0, 32))
        tl.store(out + tl.arange(0, 32), tile.index(5, axis).load())

    out = np.zeros(32, np.int32)
    (buffer,), passes, _ = profiled(line, out, axis, num_warps=1, shared_layout=kind)
    assert (buffer["layout"], passes, out.tolist()) == (layout, 2 * ways, list(range(32)))


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("kind", [None, "padded", "swizzled"])
def test_transposes_have_no_conflicts(kind, dtype, profiled):
    @naiad.jit
    def transpose(out, x):
        tl.store(out + grid(64, 64), tl.trans(tl.load(x + grid(64, 64))))

    x = np.random.default_rng(0).integers(100, size=(64, 64)).astype(dtype)
    out = np.zeros_like(x)
    (conversion,), _, conflicts = profiled(transpose, out, x, shared_layout=kind)
    np.testing.assert_array_equal(out, x.T)
    assert (conversion["layout"], conversion["ways"], conflicts) == (kind or "swizzled", 1, 0)


@pytest.mark.parametrize(
    ("dtype", "kind", "layouts", "has_conflicts"),
    [
        (np.float16, None, {"swizzled"}, False),
        (np.float16, "padded", {"padded"}, False),
        (np.float32, None, {"swizzled", "padded"}, False),
        (np.float32, "swizzled", {"swizzled"}, True),
    ],
)
def test_rings_are_padded_where_that_saves_passes(dtype, kind, layouts, has_conflicts, profiled):
    @naiad.jit
    def product(out, a, b, trips):
        total = tl.zeros((64, 64), tl.float32)
        for i in range(trips):
            total = tl.dot(tl.load(a + 2048 * i + grid(64, 32)), tl.load(b + 2048 * i + grid(32, 64)), total)
        tl.store(out + grid(64, 64), total)

    a, b = (np.random.default_rng(0).integers(-3, 4, shape).astype(dtype) for shape in ((5, 64, 32), (5, 32, 64)))
    out = np.zeros((64, 64), np.float32)
    ranges, _, conflicts = profiled(product, out, a, b, 5, shared_layout=kind)
    np.testing.assert_array_equal(out, (a @ b).sum(0))
    assert {each["layout"] for each in ranges if each["kind"] == "ring"} == layouts
    assert (conflicts > 0) == any(each["ways"] > 1 for each in ranges) == has_conflicts


def test_a_thin_accumulator_leaves_with_no_conflicts(profiled):
    @naiad.jit
    def product(out, a, b):
        tl.store(out + grid(16, 64), tl.dot(tl.load(a + grid(16, 64)), tl.load(b + grid(64, 64))).to(tl.float16))

    a, b = (np.random.default_rng(0).integers(-3, 4, (rows, 64)).astype(np.float16) for rows in (16, 64))
    out = np.zeros_like(a)
    *_, conflicts = profiled(product, out, a, b)
    assert (conflicts, out.tolist()) == (0, (a @ b).tolist())


def test_a_transposed_accumulator_reaches_the_copy_engine_with_no_conflicts(profiled, monkeypatch):
    @naiad.jit
    def product(out, a, b, trips):
        total = tl.zeros((64, 64), tl.float32)
        for i in range(trips):
            total = tl.dot(tl.load(a + 2048 * i + grid(64, 32)), tl.load(b + 2048 * i + grid(32, 64)), total)
        out.store([0, 0], total)

    monkeypatch.setenv("NAIAD_TARGET", "sim")
    a, b = (np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32) for shape in ((5, 64, 32), (5, 32, 64)))
    out = np.zeros((64, 64), np.float32)
    ranges, _, conflicts = profiled(product, TensorDescriptor.from_tensor(out, [64, 64]), a, b, 5)
    np.testing.assert_array_equal(out, (a @ b).sum(0))
    assert (conflicts, ranges[-1]["kind"]) == (0, "operand")


def test_an_unknown_kind_is_refused():
    with pytest.raises(ValueError, match="shared_layout must be 'padded' or 'swizzled', not 'tiled'"):
        grid[(1,)](1, 1, shared_layout="tiled")


def drawn(*words):
    return [line.split() for line in command("layout", *words).stdout.splitlines()[3:]]


def test_drawing_of_banks_and_pads():
    cells = sum(drawn("fp16[3,6,16]", "8:+2, 32:+4"), [])
    index = np.arange(3 * 6 * 16)
    assert [int(cell) for cell in cells if "+" not in cell] == list(
        (index + index // 8 * 2 + index // 32 * 4) // 2 % 32
    )
    assert [cell for cell in cells if "+" in cell] == (["+2", "+2", "+2", "+6"] * 9)[:-1]
    assert {row[0] for row in drawn("fp16[8,64]", "swizzled")} == {str(bank) for bank in range(0, 32, 4)}


def test_drawing_of_threads():
    words = "fp32[16,8]", "registers 1:1 0:8, lanes 1:2 1:4 0:1 0:2 0:4"
    want = [[str(row % 8 * 4 + column // 2) for column in range(8)] for row in range(16)]
    assert drawn(*words) == want
    assert re.findall(r"m +(\d+)\x1b", command("layout", *words, "--color").stdout) == sum(want, [])
    picture = ElementTree.fromstring(command("layout", "--svg", *words).stdout)
    assert [text.text for text in picture.findall("{*}g/{*}text")] == sum(want, [])


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["fp32[4,4]"], 2, "needs a tile and a layout"),
        (["fp33[4]", "plain"], 1, "expected a type"),
        (["fp32[1024,1024]", "plain"], 1, "up to 65536 elements"),
        (["fp32[4,4]", "6:+1"], 1, "the interval must be a power of two"),
        (["fp32[64]", "lanes 0:1 0:2 0:4 0:8 0:64"], 1, "'0:64' is not an axis"),
        (["fp32[64]", "lanes 0:1 0:2 0:4 0:8 0:16"], 1, "does not give each bit"),
    ],
)
def test_bad_drawings(words, status, message):
    assert message in command("layout", *words, status=status).stderr
