"""Scratch buffers, their views and their layouts. Expected positions come from NumPy and the documented formulas."""

import json
import math
import runpy

import numpy as np
import pytest
from harness import ROOT
from kernel_text import load_module

import naiad
import naiad.language as tl
from naiad.language.extra import shared

# The only buffer of a kernel starts its shared memory, so this shows where elements really lie.
PEEK = "{ .reg .b32 at; mov.u32 at, __shared; add.u32 at, at, $1; ld.shared.u%d $0, [at]; }"

PROGRAM = """\
from naiad.language.extra import shared

@triton.jit
def numbers(shape: tl.constexpr):
    return tl.reshape(tl.arange(0, tl.zeros(shape, tl.int1).numel), shape)

@triton.jit
def kernel(out, raw, source, starts, addresses, PEEK: tl.constexpr):
    whole = shared.allocate({shape}, source.dtype.element_ty, {layout}, {order})
    {clear}
    {write}
    if PEEK is not None:
        tl.debug_barrier()
        at = tl.arange(0, {count})
        found = tl.inline_asm_elementwise(PEEK, "=r,r", [tl.load(addresses + at)], tl.uint32, False, 1)
        tl.store(raw + at, found)
    view = {read}
    tl.store(out + numbers(view.shape), view.load())
"""


PLAIN_RUN = naiad.JITFunction.run


def random_view(random, positions, starts):
    """The text of a chain of views that ends in powers of two, and the same done to `positions` by NumPy."""

    def start_below(limit):
        starts.append(int(random.integers(limit)))
        return starts[-1], str(starts[-1]) if random.random() < 0.5 else f"tl.load(starts + {len(starts) - 1})"

    def cut(text, positions, axis, length):
        start, written = start_below(positions.shape[axis] - length + 1)
        return f"{text}.slice({written}, {length}, {axis})", positions.take(range(start, start + length), axis)

    text = "whole"
    for step in random.choice(["index", "slice", "permute"], random.integers(5)):
        axis = int(random.integers(positions.ndim))
        if step == "permute":
            order = random.permutation(positions.ndim).tolist()
            text, positions = f"{text}.permute({order})", positions.transpose(order)
        elif step == "slice":
            text, positions = cut(text, positions, axis, int(random.integers(positions.shape[axis])) + 1)
        elif positions.ndim > 1:
            start, written = start_below(positions.shape[axis])
            text, positions = f"{text}.index({written}, {axis})", positions.take(start, axis)
    for axis, extent in enumerate(positions.shape):
        if extent & (extent - 1):
            text, positions = cut(text, positions, axis, 1 << (extent.bit_length() - 1))
    return text, positions


def clearing(shape):
    """Stores that cover the buffer: two overlapping halves along each extent that is no power of two."""
    views = ["whole"]
    for axis, extent in enumerate(shape):
        length = 1 << (extent.bit_length() - 1)
        views = [f"{view}.slice({start}, {length}, {axis})" for view in views for start in {0, extent - length}]
    return "; ".join(f"{view}.store(0)" for view in views)


def byte_addresses(index, layout, size, row):
    if layout != "swizzled":
        return (index + sum(index // interval * padding for interval, padding in layout)) * size
    offset, row_bytes = index * size, row * size
    return offset ^ (offset // max(row_bytes, 128) % min(row_bytes // 16, 8) * 16)


@pytest.mark.parametrize("seed", range(20))
def test_random_views(seed, target):
    random = np.random.default_rng(seed)
    dtype = np.dtype(random.choice(["u1", "u2", "u2", "u4"]))
    stored = [
        *random.choice([1, 2, 3, 3, 5, 8], random.integers(3)),
        random.choice([3, 8, 16]),
        random.choice([4, 12, 32, 64]),
    ]
    stored = [int(extent) for extent in stored[-1 if seed % 10 == 9 else 0 :]]
    layout = [
        (1 << int(random.integers(1, 9)), int(random.choice([1, 2, 4, 8, 16]))) for _ in range(random.integers(4))
    ]
    if stored[-1] >= 32 and random.random() < 0.4:
        layout = "swizzled"
    order = random.permutation(len(stored)).tolist()
    count = math.prod(stored)
    positions = np.arange(count).reshape(stored).transpose(np.argsort(order[::-1]))
    starts = []
    (write, written), (read, wanted) = (random_view(random, positions, starts) for _ in range(2))
    loaded = f"source + numbers({written.shape})"
    write += random.choice([f".copy_from({loaded})", f".store(tl.load({loaded}) ^ tl.load(source + {written.size}))"])
    addresses = byte_addresses(np.arange(count), layout, dtype.itemsize, stored[-1])
    while addresses.max() > 90000:  # more than a block may have
        layout.pop()
        addresses = byte_addresses(np.arange(count), layout, dtype.itemsize, stored[-1])

    peeked = naiad.next_power_of_2(count)
    fields = dict(shape=positions.shape, layout=repr(layout), order=order, count=peeked)
    text = PROGRAM.format(**fields, clear=clearing(positions.shape), write=write, read=read)

    source = np.append(random.integers(1, np.iinfo(dtype).max, written.size), 0).astype(dtype)
    out, raw = np.zeros(wanted.shape, dtype), np.zeros(peeked, dtype)
    peek = None if target.name in ("check", "cpu") else PEEK % (8 * dtype.itemsize)
    arrays = out, raw, source, np.int32([*starts, 0]), np.resize(addresses, peeked).astype(np.int32)
    load_module(text)["kernel"][(1,)](*arrays, peek, num_warps=int(random.choice([1, 2, 4, 8])))
    memory = np.zeros(count, dtype)
    memory[written.ravel()] = source[:-1]
    np.testing.assert_array_equal(out, memory[wanted], err_msg=text)
    if peek:
        assert len(set(addresses)) == count
        np.testing.assert_array_equal(raw[:count], memory, err_msg=text)


ORDERING = """\
from naiad.language.extra import shared

@triton.jit
def kernel(out, x, n):
    at = tl.arange(0, 256)
    a, b = shared.allocate((3, 256), tl.int32, [(32, 4)]), shared.allocate((4, 256), tl.int32)
    for i in tl.static_range(3):
        a.index(i).store(i)
        b.index(i).copy_from(x + at)
    total, i = at, n
{body}
    tl.store(out + at, total + tl.flip(total))
"""


def random_statements(random, indent):
    lines = []
    for _ in range(random.integers(2, 7)):
        slot = random.choice([str(random.integers(3)), f"(i + {random.integers(3)}) % 3"])
        view, source = f"{random.choice(['a', 'b'])}.index({slot})", f"x + {random.integers(64)} + i + at"
        simple = [f"{view}.copy_from({source})", f"{view}.copy_from(x + 256 * i + at)", f"{view}.store(total)"]
        simple += [f"total = total * 3 + {view}.load()", f"total += tl.flip({view}.load())"]
        compound = ["for i in range(n):", "if i % 2:"] if len(indent) < 12 else []
        lines.append(indent + random.choice(simple + compound))
        if lines[-1].endswith(":"):
            lines += random_statements(random, indent + "    ")
    return lines


@pytest.mark.parametrize("seed", range(6))
def test_random_orderings_agree_with_the_interpreter(seed, target, monkeypatch):
    body = "\n".join(random_statements(np.random.default_rng(seed), "    "))
    kernel = load_module(ORDERING.format(body=body))["kernel"]
    x, got, want = np.arange(2048, dtype=np.int32) ** 2, np.zeros(256, np.int32), np.zeros(256, np.int32)
    kernel[(1,)](got, x, 4)
    with monkeypatch.context() as patch:
        patch.setenv("NAIAD_TARGET", "check")
        patch.setattr(naiad.JITFunction, "run", PLAIN_RUN)
        kernel[(1,)](want, x, 4)
    np.testing.assert_array_equal(got, want)


def test_a_sum_that_carries_across_an_interval(target):
    """With 8:+2, stacked indices over a ring of three start at 12, and a slice from 5 crosses 8."""

    @naiad.jit
    def kernel(out, group, slot):
        rings = shared.allocate((2, 3, 4), tl.int32, [(8, 2)])
        for i in range(6):
            rings.index(i // 3).index(i % 3).store(4 * i + tl.arange(0, 4))
        line = shared.allocate((16,), tl.int32, [(8, 2)])
        line.store(tl.arange(0, 16))
        tl.store(out + tl.arange(0, 4), rings.index(group).index(slot).load())
        tl.store(out + 4 + tl.arange(0, 4), line.slice(3, 9).slice(slot, 4).load())
        tl.store(out + 8, rings.index(1).index(1).index(slot).load())

    out = np.zeros(9, np.int32)
    kernel[(1,)](out, 1, 2)
    assert out.tolist() == [20, 21, 22, 23, 5, 6, 7, 8, 18]


@pytest.mark.parametrize(("layout", "size"), [([(8, 2)], 4 * 78), ([(8, 1), (32, 4)], 4 * 75), ("plain", 256)])
def test_size_is_exact(layout, size, monkeypatch):
    @naiad.jit
    def kernel(out, layout: tl.constexpr):
        buffer = shared.allocate((64,), tl.int32, layout)
        buffer.store(7)
        tl.store(out, buffer.index(63).load())

    monkeypatch.setenv("NAIAD_TARGET", "sim")
    assert kernel[(1,)](np.zeros(1, np.int32), layout if layout == "plain" else tuple(layout)).metadata.shared == size


def test_values_are_taken_when_asked_for(target):
    """Copies are asynchronous and tiles are lazy, but neither may show."""

    @naiad.jit
    def kernel(out, x, y, turns):
        at = tl.arange(0, 256)
        ring = shared.allocate((2, 256), tl.float32)
        front, back = ring.index(0), ring.index(1)
        front.copy_from(x + at)
        front.copy_from(x + 255 - at, mask=at < 100)
        back.copy_from(y + at)
        tl.store(y + at, 0.0)
        for _ in range(turns):
            before = front.load()
            front.store(tl.flip(back.load()))
            back.store(before + 1)
            front, back = back, front
        tl.store(out + at, front.load())
        tl.store(out + 256 + at, back.load())

    x, y, out = np.arange(256, dtype=np.float32), np.arange(256, 512, dtype=np.float32), np.zeros((2, 256), np.float32)
    want = np.where(np.arange(256) < 100, x[::-1], 0) + 3, y[::-1].copy()
    kernel[(1,)](out, x, y, 3)
    np.testing.assert_array_equal(out, want)


def test_a_write_converts_and_broadcasts(target):
    @naiad.jit
    def kernel(out, x):
        at = tl.arange(0, 64)
        rows = shared.allocate((4, 64), tl.float32, [(32, 1)])
        rows.slice(0, 2).store(at)
        rows.slice(2, 2).copy_from(x + at[None, :], mask=at < 60)
        tl.store(out + 64 * tl.arange(0, 4)[:, None] + at, rows.load())

    x, out = np.arange(100, 160, dtype=np.int16), np.zeros((4, 64), np.float32)
    kernel[(1,)](out, x)
    assert out.tolist() == 2 * [list(range(64))] + 2 * [[*x, 0, 0, 0, 0]]


def test_more_copies_than_are_remembered(target):
    @naiad.jit
    def kernel(out, x, chosen):
        at = tl.arange(0, 128)
        slots = shared.allocate((12, 128), tl.int32)
        for i in range(12):
            slots.index(i).copy_from(x + 128 * i + at)
        tl.store(out + at, tl.flip(slots.index(chosen).load()))

    x, out = np.arange(12 * 128, dtype=np.int32).reshape(12, 128), np.zeros(128, np.int32)
    for chosen in (0, 3, 4, 11):
        kernel[(1,)](out, x, chosen)
        np.testing.assert_array_equal(out, x[chosen, ::-1])


PRODUCTS = """\
from naiad.language.extra import shared

@triton.jit
def grid(view):
    return tl.arange(0, view.shape[0])[:, None] * view.shape[1] + tl.arange(0, view.shape[1])[None, :]

@triton.jit
def kernel(out, x, n):
    a = shared.allocate({a_shape}, x.dtype.element_ty, {layouts[0]!r}, {orders[0]})
    b = shared.allocate({b_shape}, x.dtype.element_ty, {layouts[1]!r}, {orders[1]})
    for i in tl.static_range({slots}):
        {a}.copy_from(x + 16 * i + grid({a}))
        {b}.copy_from(x + 48 * i + grid({b}))
    total = tl.zeros({shape}, {total})
    p, q = {a}.load(), {b}.load()
    for trip in range(n):
{body}
    tl.store(out + grid(total), total)
"""


def random_products(random):
    """A loop of loads, dots and writes in any order, on two rings of any layout, and the arrays for it."""
    dtype = np.dtype(random.choice(["f2", "f2", "f2", "f4", "i1"]))
    m, n, slots = (
        int(random.choice([32, 64, 64, 128])),
        int(random.choice([16, 32, 64, 128])),
        int(random.integers(2, 5)),
    )
    k = int(random.choice([32, 64, 128, 256])) // dtype.itemsize
    n = max(n, 32 // dtype.itemsize)
    while slots * (m + n) * k * dtype.itemsize > 1 << 17:
        k //= 2
    if random.random() < 0.7:
        fields = dict(a_shape=(slots, m, k), b_shape=(slots, k, n), a="a.index(i)", b="b.index(i)")
        orders = [[2, 1, 0], [1, 2, 0]]
    else:
        fields = dict(a_shape=(slots * m, k), b_shape=(n * slots, k), a=f"a.slice(i * {m}, {m})")
        fields["b"], orders = f"b.slice({n} * i, {n}).trans()", [[1, 0], [1, 0]]
    lines = []
    for _ in range(random.integers(1, 4)):
        lines.append(f"i = (trip + {random.integers(4)}) % {slots}")
        loads = random.choice([f"p, q = {fields['a']}.load(), {fields['b']}.load()", f"q = {fields['b']}.load()"])
        view = fields[random.choice(["a", "b"])]
        write = random.choice([f"copy_from(x + 32 * trip + grid({view}))"] * 3 + ["store(trip)"])
        steps = [loads, "total = tl.dot(p, q, total, out_dtype=total.dtype)"]
        steps.insert(
            random.choice([0, 1, 2, 2]), f"j, i = i, (i + {random.integers(3)}) % {slots}; {view}.{write}; i = j"
        )
        lines += steps
    fields["layouts"] = [[None, None, "swizzled", [(64, 16)]][random.integers(4)] for _ in range(2)]
    fields["orders"] = [orders[random.integers(2)] for _ in range(2)]
    total, body = "tl.int32" if dtype.kind == "i" else "tl.float32", "\n".join(" " * 8 + line for line in lines)
    text = PRODUCTS.format(**fields, slots=slots, shape=(m, n), total=total, body=body)
    return text, np.zeros((m, n), np.float32), random.integers(-3, 4, 1 << 16).astype(dtype)


@pytest.mark.parametrize("seed", range(10, 18))
def test_random_products_agree_with_the_interpreter(seed, target, monkeypatch):
    text, got, x = random_products(np.random.default_rng(seed))
    kernel, want = load_module(text)["kernel"], got.copy()
    kernel[(1,)](got, x, 5, num_warps=4 << seed % 2)
    with monkeypatch.context() as patch:
        patch.setenv("NAIAD_TARGET", "check")
        patch.setattr(naiad.JITFunction, "run", PLAIN_RUN)
        kernel[(1,)](want, x, 5)
    np.testing.assert_array_equal(got, want, err_msg=text)


@pytest.mark.parametrize("columns", [16, 32, 64, 256])
def test_wgmma_needs_no_copy_of_a_buffer(columns, monkeypatch):
    @naiad.jit
    def kernel(out, x, y, N: tl.constexpr):
        rows, at = tl.arange(0, 64)[:, None], tl.arange(0, N)[None, :]
        a, b = shared.allocate((64, 64), tl.float16), shared.allocate((64, N), tl.float16)
        a.copy_from(x + rows * 64 + rows.T)
        b.copy_from(y + rows * N + at)
        tl.store(out + rows * N + at, tl.dot(a.trans().load(), b.load()))

    monkeypatch.setenv("NAIAD_TARGET", "sim")
    x, y = (np.random.default_rng(n).integers(-3, 4, (64, n)).astype(np.float16) for n in (64, columns))
    out = np.zeros((64, columns), np.float32)
    ranges = json.loads(kernel[(1,)](out, x, y, columns).explain("json"))["shared"]
    np.testing.assert_array_equal(out, x.T.astype(np.float32) @ y)
    assert [each["kind"] for each in ranges if each["kind"] != "conversion"] == ["buffer", "buffer"]


def test_the_example(target, capsys):
    runpy.run_path(ROOT / "examples/ring_matmul.py", run_name="__main__")
    assert capsys.readouterr().out == "right\n"


@naiad.jit
def misuse(out, n, action: tl.constexpr):
    action(shared.allocate((3, 16), tl.float32), out, n)


@naiad.jit
def index_too_far(buffer, out, n):
    buffer.index(3)


@naiad.jit
def slice_too_far(buffer, out, n):
    buffer.trans().slice(4, 8).slice(6, 4)


@naiad.jit
def odd_extent(buffer, out, n):
    buffer.load()


@naiad.jit
def repeated_axis(buffer, out, n):
    buffer.permute(0, 0)


@naiad.jit
def index_too_far_at_run_time(buffer, out, n):
    buffer.index(n).store(1.0)


@naiad.jit
def read_before_writing(buffer, out, n):
    tl.store(out + tl.arange(0, 16), buffer.index(0).load())


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (index_too_far, naiad.CompilationError, r"taking 1 from index 3 leaves axis 0 of .3, ?16."),
        (slice_too_far, naiad.CompilationError, r"taking 4 from index 6 leaves axis 0 of .8, ?3."),
        (odd_extent, naiad.CompilationError, r"must be powers of two, not .3, ?16."),
        (repeated_axis, naiad.CompilationError, "a permutation of the 2 axes"),
        (index_too_far_at_run_time, naiad.InterpreterError, "takes 1 from index 5 of a buffer's axis that has 3"),
        (read_before_writing, naiad.InterpreterError, "never written"),
    ],
)
def test_bad_views(action, error, message):
    with pytest.raises(error, match=message):
        misuse[(1,)](np.zeros(16, np.float32), 5, action)


@pytest.mark.parametrize("index", [-1, 3])
def test_the_sanitizer_finds_a_view_that_leaves_its_buffer(index, monkeypatch):
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    with pytest.raises(naiad.InterpreterError, match=f"starts at index {index}, and must start at 0 to 2"):
        misuse[(1,)](np.zeros(16, np.float32), index, index_too_far_at_run_time)


UNWRITTEN = """\
from naiad.language.extra import shared

@triton.jit
def kernel(out, x, n):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    earlier = shared.allocate((64, 64), tl.float16)  # whose memory the other buffer takes over
    earlier.copy_from(x + at)
    ones = earlier.trans().load()
    for trip in range(2):
        buffer = shared.allocate((64, 64), tl.float16)
        buffer.slice(0, 32).store(1)
        if trip < n:
            buffer.slice(32, 32).store(1)
        tile = buffer.load()
        {use}
"""


@pytest.mark.parametrize("simulator", ["sim", "sim:sm_80"])
@pytest.mark.parametrize(
    "use",
    [
        "tl.store(out + at, tile * 2 + ones)",
        "tl.store(out + at, tl.dot(ones, tile))",
        "tl.store(out + at, tl.load(x + tile.to(tl.int32)) * ones)",
        "tl.store(out + at, ones, mask=tile > 0)",
    ],
)
def test_the_sanitizer_finds_reads_of_what_was_never_written(use, simulator, monkeypatch):
    monkeypatch.setenv("NAIAD_TARGET", simulator)
    kernel = load_module(UNWRITTEN.format(use=use))["kernel"]
    out, x = np.zeros(4096, np.float16), np.ones(4096, np.float16)
    kernel[(1,)](out, x, 2)
    assert out.all()
    line = "15:28" if "dot" in use else "14:16"  # a dot reads the buffer itself
    for written_trips in (0, 1):
        with pytest.raises(naiad.InterpreterError, match=f":{line}: uninitialised shared memory"):
            kernel[(1,)](out, x, written_trips)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        (((24, 2),), r"in 24:\+2, the interval must be a power of two"),
        (((8, 0),), r"in 8:\+0, the padding must be from 1"),
        ((8, 2), r"a list of \(interval, padding\) pairs"),
        ("tiled", "the layout 'tiled' is not"),
        ("swizzled", r"those of fp32\[4,12\] have 48"),
    ],
)
def test_bad_layouts(layout, message):
    @naiad.jit
    def kernel(layout: tl.constexpr):
        shared.allocate((4, 12), tl.float32, layout)

    with pytest.raises(naiad.CompilationError, match=message):
        kernel[(1,)](layout)
