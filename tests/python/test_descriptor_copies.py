"""Loads and stores of tensor descriptors that TMA makes, and the cases that it must leave to threads."""

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad.tools.tensor_descriptor import TensorDescriptor


@naiad.jit
def move_box(source, target, source_corner, target_corner):
    target.store(target_corner, source.load(source_corner) + 1)


def window(corner, block, shape):
    """The part of an array that a box covers, and the part of the box."""
    spans = [(max(c, 0), max(min(c + b, n), c, 0), c) for c, b, n in zip(corner, block, shape, strict=True)]
    return tuple(slice(lo, hi) for lo, hi, _ in spans), tuple(slice(lo - c, hi - c) for lo, hi, c in spans)


def describe(storage, shape, block):
    return TensorDescriptor(storage, list(shape), [s // storage.itemsize for s in storage.strides], list(block))


def has_tma(target):
    return target.name in ("sim", "gpu")


@pytest.mark.parametrize(
    ("dtype", "block", "warps"),
    [
        ("float32", (1024,), 4),
        ("int8", (2, 512), 32),
        ("float16", (512, 8), 4),
        ("float16", (64, 16), 1),
        ("int64", (16, 8), 8),
        ("float32", (128, 128), 8),
        ("uint8", (2, 4, 256), 4),
        ("int16", (2, 1, 4, 2, 32), 2),
    ],
)
def test_boxes_inside_and_over_every_edge(target, dtype, block, warps):
    storage_shape = [extent + 16 if extent > 4 else extent + 2 for extent in block]
    x = np.random.default_rng(0).integers(1, 99, storage_shape).astype(dtype)
    inside, before, beyond = ([outer] * (len(block) - 1) + [inner] for outer, inner in ((1, 0), (-1, -16), (3, 16)))
    for ragged, source_corner, target_corner in (
        (0, inside, beyond),
        (0, beyond, before),
        (1, before, inside),
        (1, inside, beyond),
    ):
        shape = [*storage_shape[:-1], storage_shape[-1] - ragged]
        box, y = np.zeros(block, dtype), np.zeros_like(x)
        expected = y.copy()
        in_array, in_box = window(source_corner, block, shape)
        box[in_box] = x[in_array]
        in_array, in_box = window(target_corner, block, shape)
        expected[in_array] = box[in_box] + 1
        arguments = describe(x, shape, block), describe(y, shape, block), tuple(source_corner), tuple(target_corner)
        compiled = move_box[(1,)](*arguments, num_warps=warps)
        np.testing.assert_array_equal(y, expected)
    if has_tma(target):
        assert "global.shared::cta.bulk_group" in compiled.asm["ptx"]


@naiad.jit
def copy_made_here(x_ptr, y_ptr, rows, stride):
    x = tl.make_tensor_descriptor(x_ptr, [rows, 32], [stride, 1], [16, 32], padding_option="nan")
    tl.make_tensor_descriptor(y_ptr, [16, 32], [32, 1], [16, 32]).store([0, 0], x.load([0, 0]))


@pytest.mark.parametrize(("rows", "stride"), [(12, 32), (0, 32), (12, 0)])
def test_arrays_that_no_map_describes(target, rows, stride):
    x, y = np.arange(512, dtype=np.float32).reshape(16, 32), np.zeros((16, 32), np.float32)
    copy_made_here[(1,)](x, y, rows, stride)
    expected = np.full_like(y, np.nan)
    expected[:rows] = x[:rows] if stride else x[0]
    np.testing.assert_array_equal(y, expected)


@naiad.jit
def double_in_place(array, times):
    for _ in range(times):
        array.store([0, 0], array.load([0, 0]) * 2)


def test_an_array_that_is_read_back_stays_with_the_threads(target):
    x = np.ones((32, 32), np.float32)
    compiled = double_in_place[(1,)](describe(x, x.shape, x.shape), 3)
    np.testing.assert_array_equal(x, 8)
    assert target.name == "check" or "cp.async.bulk" not in compiled.asm["ptx"]


@naiad.jit
def products_in_turn(a, b, c, tiles, depth):
    height: tl.constexpr = c.block_shape[0]
    for tile in range(tiles):
        total = tl.zeros(c.block_shape, tl.float32)
        for k in range(0, depth, 64):
            total = tl.dot(a.load([tile * height, k]), b.load([k, 0]), total)
        c.store([tile * height, 0], total.to(tl.float16))


@naiad.jit
def one_product(a, b, c):
    c.store([0, 0], tl.dot(a.load([0, 0]), b.load([0, 0])).to(tl.float16))


@pytest.mark.parametrize(("height", "width", "warps"), [(64, 64, 4), (128, 256, 8)])
def test_products(target, height, width, warps):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, size).astype(np.float16) for size in ((3 * height - 5, 128), (128, width - 4 * 2)))
    c = np.zeros((len(a), b.shape[1]), np.float16)
    blocks = (height, 64), (64, width), (height, width)
    arrays = [describe(x, x.shape, block) for x, block in zip((a, b, c), blocks, strict=True)]
    one_product[(1,)](*arrays, num_warps=warps)
    np.testing.assert_array_equal(c[:height], a[:height, :64].astype(np.float32) @ b[:64])
    products_in_turn[(1,)](*arrays, 3, 128, num_warps=warps)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b)


@naiad.jit
def products_through_pointers(a_ptr, b_ptr, c_ptr, height, width, depth, stride, skew):
    rows, columns, k = tl.program_id(0) * 128 + tl.arange(0, 128), tl.arange(0, 256), tl.arange(0, 64)
    batch = tl.program_id(1)
    total = tl.zeros((128, 256), tl.float32)
    for step in range(0, depth, 64):
        a = tl.load(a_ptr + rows[:, None] * depth + step + k[None, :])
        total = tl.dot(a, tl.load(b_ptr + (step + k[:, None]) * 256 + columns[None, :]), total)
    places = c_ptr + batch * height * stride + skew + rows[:, None] * stride + columns[None, :]
    tl.store(places, (total + batch).to(tl.float16), (rows < height)[:, None] & (columns < width)[None, :])


@pytest.mark.parametrize(("width", "stride", "skew"), [(240, 256, 0), (240, -256, 256 * 399), (250, 251, 0)])
def test_products_stored_through_pointers(target, width, stride, skew):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, size).astype(np.float16) for size in ((256, 128), (128, 256)))
    c = np.zeros((2, 200, abs(stride)), np.float16)
    products_through_pointers[(2, 2)](a, b, c, 200, width, 128, stride, skew, num_warps=8)
    expected = np.zeros_like(c)
    expected[..., :width] = a[:200].astype(np.float32) @ b[:, :width] + np.arange(2)[:, None, None]
    np.testing.assert_array_equal(c, expected if stride > 0 else expected[::-1, ::-1])


@naiad.jit
def products_through_a_block_pointer(a_ptr, b_ptr, c_ptr, height, width, depth):
    top, k = tl.program_id(0) * 128, tl.arange(0, 64)
    total = tl.zeros((128, 256), tl.float32)
    for step in range(0, depth, 64):
        a = tl.load(a_ptr + (top + tl.arange(0, 128))[:, None] * depth + step + k[None, :])
        total = tl.dot(a, tl.load(b_ptr + (step + k[:, None]) * 256 + tl.arange(0, 256)[None, :]), total)
    c = tl.make_block_ptr(c_ptr, (height, width), (width, 1), (top, 0), (128, 256), (1, 0))
    tl.store(c, total.to(tl.float16), boundary_check=(0, 1))


def test_products_stored_through_a_block_pointer(target):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, size).astype(np.float16) for size in ((256, 128), (128, 256)))
    c = np.zeros((256, 240), np.float16)
    compiled = products_through_a_block_pointer[(2,)](a, b, c, 200, 240, 128, num_warps=8)
    np.testing.assert_array_equal(c[:200], a[:200].astype(np.float32) @ b[:, :240])
    assert not c[200:].any()
    assert not has_tma(target) or "tensor.2d.global.shared::cta.bulk_group" in compiled.asm["ptx"]


@naiad.jit
def double_heads(x_ptr, y_ptr, rows, head_stride):
    at = tl.program_id(0) * head_stride
    x = tl.make_tensor_descriptor(x_ptr + at, [rows, 32], [32, 1], [16, 32])
    tl.make_tensor_descriptor(y_ptr + at, [rows, 32], [32, 1], [16, 32]).store([0, 0], x.load([0, 0]) * 2)


def test_arrays_inside_an_argument(target):
    x, y = np.arange(3 * 512, dtype=np.float32).reshape(3, 16, 32), np.zeros((3, 16, 32), np.float32)
    compiled = double_heads[(3,)](x, y, 11, 512)
    np.testing.assert_array_equal(y, np.where(np.arange(16)[:, None] < 11, 2 * x, 0))
    if has_tma(target):
        assert compiled.asm["ptx"].count("cp.async.bulk.tensor.3d") == 1


@naiad.jit
def double_sequences(x_ptr, y_ptr, starts):
    start = tl.load(starts + tl.program_id(0))
    rows = tl.load(starts + tl.program_id(0) + 1) - start
    x = tl.make_tensor_descriptor(x_ptr + start * 64, [rows, 64], [64, 1], [16, 64], padding_option="nan")
    tile = x.load([0, 0])
    y = tl.make_tensor_descriptor(y_ptr + start * 64, [rows, 64], [64, 1], [16, 64])
    y.store([0, 0], tile + tl.sum((tile != tile).to(tl.int32), 0)[None, :])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_extents_that_only_the_kernel_knows(target, dtype):
    lengths = np.array([16, 3, 0, 9, 1] * 4)
    starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    x = np.random.default_rng(0).integers(0, 99, (starts[-1], 64)).astype(dtype)
    for _ in range(2):  # the second launch finds the tables as the first left them
        y = np.zeros_like(x)
        compiled = double_sequences[(len(lengths),)](x, y, starts)
        np.testing.assert_array_equal(y, x + np.repeat(16 - lengths, lengths)[:, None])
    if has_tma(target):
        assert compiled.asm["ptx"].count("tensormap.cp_fenceproxy") == 1


@naiad.jit
def many_products(a, b, c, table, count, BLOCK: tl.constexpr, DESCRIBED: tl.constexpr):
    """A row of the table is where a product's operands start, their row strides, and its depth, all in eights."""
    own = tl.arange(0, BLOCK)
    for g in range(tl.program_id(0), count, tl.num_programs(0)):
        a_start, b_start = 8 * tl.load(table + 5 * g), 8 * tl.load(table + 5 * g + 1)
        a_row, b_row = 8 * tl.load(table + 5 * g + 2), 8 * tl.load(table + 5 * g + 3)
        depth = 8 * tl.load(table + 5 * g + 4)
        acc = tl.zeros((BLOCK, BLOCK), tl.float32)
        for k in range(0, depth, 64):
            if DESCRIBED:
                x = tl.make_tensor_descriptor(a + a_start, [BLOCK, depth], [a_row, 1], [BLOCK, 64]).load([0, k])
                y = tl.make_tensor_descriptor(b + b_start, [depth, BLOCK], [b_row, 1], [64, BLOCK]).load([k, 0])
            else:
                ks = k + tl.arange(0, 64)
                x = tl.load(a + a_start + own[:, None] * a_row + ks[None, :], ks[None, :] < depth, 0)
                y = tl.load(b + b_start + ks[:, None] * b_row + own[None, :], ks[:, None] < depth, 0)
            acc = tl.dot(x, y, acc)
        tl.store(c + (g * BLOCK + own[:, None]) * BLOCK + own[None, :], acc)


@pytest.mark.parametrize("described", [False, True])
@pytest.mark.parametrize(("block", "warps", "stages"), [(64, 4, 2), (128, 8, 4)])
def test_strides_that_only_the_kernel_knows(target, described, block, warps, stages):
    rng = np.random.default_rng(1)
    a, b = (rng.integers(-3, 4, 60000).astype(np.float16) for _ in range(2))
    # More changes of map than the ring has slots, with single trips between them.
    table = [(8 * g, 16 * g, 200 + 8 * (g % 3), 136 + 8 * g, depth) for g, depth in enumerate([200, 0, *[64] * 14, 72])]
    if not described:
        table.append((0, 0, 200, 0, 128))  # a stride that no map can have
    c = np.zeros((len(table), block, block), np.float32)
    options = {"num_warps": warps, "num_stages": stages}
    compiled = many_products[(2,)](a, b, c, np.array(table, np.int32) // 8, len(table), block, described, **options)
    for product, (a_start, b_start, a_row, b_row, depth) in zip(c, table, strict=True):
        x = a[a_start + np.arange(block)[:, None] * a_row + np.arange(depth)]
        y = b[b_start + np.arange(depth)[:, None] * b_row + np.arange(block)]
        np.testing.assert_array_equal(product, x.astype(np.float32) @ y)
    if has_tma(target) and (described or block == 128):
        assert "tensormap.cp_fenceproxy" in compiled.asm["ptx"]


@naiad.jit
def square_what_was_stored(source, scratch, out, n):
    own = tl.arange(0, 64)
    for k in range(0, n, 64):
        tl.store(scratch + own[:, None] * n + k + own[None, :], tl.load(source + own[:, None] * n + k + own[None, :]))
    acc = tl.zeros((64, 64), tl.float32)
    for k in range(0, n, 64):
        x = tl.load(scratch + own[:, None] * n + k + own[None, :])
        acc = tl.dot(x, x.T, acc)
    tl.store(out + own[:, None] * 64 + own[None, :], acc)


def test_tma_sees_what_the_program_stored(target):
    x, out = np.random.default_rng(2).integers(-3, 4, (64, 192)).astype(np.float16), np.zeros((64, 64), np.float32)
    compiled = square_what_was_stored[(1,)](x, np.zeros_like(x), out, 192)
    np.testing.assert_array_equal(out, x.astype(np.float32) @ x.T)
    if has_tma(target):
        assert "fence.proxy.async.global" in compiled.asm["ptx"]


@naiad.jit
def load_twice(source, out):
    at = tl.arange(0, 8)[None, :]
    for row in range(2):
        tl.store(out + 8 * row + at, source.load([0, 0]) if row else source.gather(tl.zeros((1,), tl.int32), 0))


def test_a_descriptor_that_rounds_to_tf32(target):
    ulp = 2.0**-10
    x = np.float32([[1 + ulp / 2, 1 + 3 * ulp / 2, -1 - 0.51 * ulp, 1 + 0.49 * ulp, 2 - ulp / 4, 0, np.inf, np.nan]])
    for rounds, want in (True, [[1, 1 + 2 * ulp, -1 - ulp, 1, 2, 0, np.inf, np.nan]]), (False, x):
        out = np.zeros((2, 8), np.float32)
        load_twice[(1,)](TensorDescriptor.from_tensor(x, [1, 8], round_f32_to_tf32=rounds), out)
        np.testing.assert_array_equal(out, np.repeat(want, 2, 0))
    with pytest.raises(ValueError, match="for fp32, not fp16"):
        TensorDescriptor.from_tensor(x.astype(np.float16), [1, 8], round_f32_to_tf32=True)
