"""Tiles large enough for a producer warpgroup, on grids with edges, against NumPy."""

import numpy as np
import pytest
import torch

import naiad
import naiad.language as tl

pytestmark = pytest.mark.usefixtures("target")


@naiad.jit
def matmul(a, b, c, M, N, K, a_row, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        x = tl.load(a + (rows % M)[:, None] * a_row + ks[None, :], ks[None, :] < K, 0)
        y = tl.load(b + ks[:, None] * N + columns[None, :], (ks[:, None] < K) & (columns[None, :] < N), 0)
        acc = tl.dot(x, y, acc)
    tl.store(c + rows[:, None] * N + columns[None, :], acc, (rows[:, None] < M) & (columns[None, :] < N))


def small_integers(shape, dtype, seed):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "block", "depth"),
    [
        (np.float16, (128, 256, 64), 328),  # TMA inside, and cp.async at each edge
        (np.float16, (128, 256, 64), 0),  # no trips: neither partition may wait for the other
        (np.float16, (128, 256, 64), 329),  # shifted rows, which the consumers fetch themselves
        (np.float32, (128, 128, 32), 168),  # computed transposed
    ],
)
def test_one_block_runs_several_programs(dtype, block, depth):
    rows, columns = 136, 272
    a, b = small_integers((rows, max(depth, 8)), dtype, 0), small_integers((max(depth, 8), columns), dtype, 1)
    c = np.full((rows, columns), np.nan, np.float32)
    grid = (naiad.cdiv(rows, block[0]), naiad.cdiv(columns, block[1]))
    matmul[grid](a, b, c, rows, columns, depth, a.shape[1], *block, num_warps=8, num_stages=4)
    np.testing.assert_array_equal(c, a[:, :depth].astype(np.float32) @ b[:depth])


def test_a_stride_that_no_tensor_map_can_have():
    a, b = small_integers((1, 256), np.float16, 0), small_integers((256, 256), np.float16, 1)
    c = np.zeros((128, 256), np.float32)
    matmul[(1, 1)](a, b, c, 128, 256, 256, 0, 128, 256, 64, num_warps=8)
    np.testing.assert_array_equal(c, np.broadcast_to(a.astype(np.float32) @ b, c.shape))


@naiad.jit
def attention(q, k, v, out, length, scale, D: tl.constexpr):
    at = tl.arange(0, 128)[:, None] * D + tl.arange(0, D)[None, :]
    keys = tl.arange(0, D)[:, None] * D + tl.arange(0, D)[None, :]
    queries = tl.load(q + at)
    acc, top, total = tl.zeros((128, D), tl.float32), tl.full((128,), -1e30, tl.float32), tl.zeros((128,), tl.float32)
    for n in range(0, length, D):
        scores = tl.dot(queries, tl.trans(tl.load(k + n * D + keys))) * scale
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        total = total * decay + tl.sum(weights, 1)
        acc = tl.dot(weights.to(tl.float16), tl.load(v + n * D + keys), acc * decay[:, None])
        top = new_top
    tl.store(out + at, acc / total[:, None])


@pytest.mark.parametrize("head", [64, 128])
@pytest.mark.parametrize("scale", [0.25, -8.0, 0.0])
def test_chained_dots_with_a_scale_of_any_sign(head, scale):
    """Were the scale moved outside the maximum when it is negative, the weights would overflow."""
    q, k, v = (small_integers((rows, head), np.float16, seed) for seed, rows in enumerate((128, 4 * head, 4 * head)))
    out = np.zeros((128, head), np.float32)
    attention[(1,)](q, k, v, out, len(k), scale, head, num_warps=8)
    scores = q.astype(np.float64) @ k.T * scale
    weights = np.exp2(scores - scores.max(1, keepdims=True))
    np.testing.assert_allclose(out, weights @ v / weights.sum(1, keepdims=True), atol=2e-3)


@naiad.jit
def products_by_address(table, count, N: tl.constexpr, GATHERS: tl.constexpr):
    """A row of the table is the addresses of a product's operands and result, and its depth."""
    own, ks = tl.arange(0, N), tl.arange(0, 64)
    rows = own ^ 1 if GATHERS else own
    for g in range(count):
        a = tl.load(table + 4 * g).to(tl.pointer_type(tl.float16))
        b = tl.load(table + 4 * g + 1).to(tl.pointer_type(tl.float16))
        c = tl.load(table + 4 * g + 2).to(tl.pointer_type(tl.float16))
        acc = tl.zeros((N, N), tl.float32)
        for k in range(0, tl.load(table + 4 * g + 3), 64):
            x = tl.load(tl.multiple_of(a + rows[:, None] * N + k + ks[None, :], [16, 16]))
            acc = tl.dot(x, tl.load(tl.multiple_of(b + (k + ks[:, None]) * N + own[None, :], [16, 16])), acc)
        tl.store(c + rows[:, None] * N + own[None, :], acc)


@pytest.mark.parametrize("gathers", [False, True])
def test_products_that_read_earlier_results(target, gathers):
    arrays = np.zeros((6, 128, 128), np.float16)
    arrays[0], arrays[1] = small_integers((128, 128), np.float16, 0), np.roll(np.eye(128), 1, 0)
    # Each reads the result before it, the one before that, or neither; the third has no trips.
    steps = [
        (0, 1, 2, 128),
        (2, 1, 3, 128),
        (0, 1, 2, 0),
        (1, 3, 4, 128),
        (0, 1, 5, 64),
        (4, 1, 4, 128),
        (1, 4, 0, 128),
    ]
    expected = arrays.astype(np.float32)
    for a, b, c, depth in steps:
        expected[c] = expected[a][:, :depth] @ expected[b][:depth]
    placed = torch.from_numpy(arrays).to(target.torch_device)
    table = np.array([[*(placed[i].data_ptr() for i in step[:3]), step[3]] for step in steps], np.int64)
    products_by_address[(1,)](table, len(steps), 128, gathers, num_warps=8, num_stages=4)
    np.testing.assert_array_equal(placed.cpu().numpy(), expected)


@naiad.jit
def strided_matmul(a, b, c, K, a_row, a_step, b_step, b_column, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, columns = tl.arange(0, BM)[:, None], tl.arange(0, BN)[None, :]
    acc = tl.zeros((BM, BN), c.dtype.element_ty)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        x = tl.load(a + rows * a_row + ks[None, :] * a_step)
        acc = tl.dot(x, tl.load(b + ks[:, None] * b_step + columns * b_column), acc, out_dtype=acc.dtype)
    tl.store(c + rows * BN + columns, acc)


@pytest.mark.parametrize("orders", ["CC", "FF", "FC"])
@pytest.mark.parametrize(("dtype", "block", "warps"), [("int8", (128, 256, 128), 8), ("float8_e5m2", (16, 64, 32), 4)])
def test_bytes_in_either_memory_order(target, orders, dtype, block, warps):
    rows, columns, depth = block[0], block[1], 3 * block[2]
    x, y = small_integers((rows, depth), np.int32, 0), small_integers((depth, columns), np.int32, 1)
    a, b = (
        torch.from_numpy(np.asarray(values, order=order)).to(target.torch_device, getattr(torch, dtype))
        for values, order in zip((x, y), orders, strict=True)
    )
    c = torch.zeros(rows, columns, dtype=torch.int32 if dtype == "int8" else torch.float32, device=a.device)
    strided_matmul[(1,)](a, b, c, depth, *a.stride(), *b.stride(), *block, num_warps=warps)
    np.testing.assert_array_equal(c.cpu().numpy(), x @ y)


@naiad.jit
def masked_matmul(a, b, c, M, N, K, b_row, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Writes whole tiles, so that what the masks left out shows."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        x = tl.load(a + rows * K + ks[None, :], rows < M, 0)
        acc = tl.dot(x, tl.load(b + ks[:, None] * b_row + columns, columns < N, 0), acc)
    tl.store(c + rows * (tl.num_programs(1) * BN) + columns, acc.to(tl.float16))


@pytest.mark.parametrize(("rows", "columns"), [(70, 136), (5, 208), (128, 131), (64, 8)])
@pytest.mark.parametrize(("block", "stages"), [((64, 128, 64), 4), ((64, 128, 32), 2)])
def test_tiles_that_a_mask_cuts_short(rows, columns, block, stages):
    a, b = small_integers((rows, 128), np.float16, 0), small_integers((128, 256), np.float16, 1)
    c, expected = np.full((128, 256), np.nan, np.float16), np.zeros((128, 256), np.float16)
    masked_matmul[(2, 2)](a, b, c, rows, columns, 128, 256, *block, num_stages=stages)
    expected[:rows, :columns] = a.astype(np.float32) @ b[:, :columns]
    np.testing.assert_array_equal(c, expected)


@naiad.jit
def wrapping_matmul(a, b, c, M, N, K, limit, USE: tl.constexpr, CLAMPS: tl.constexpr):
    rows, columns = tl.program_id(0) * 64 + tl.arange(0, 64), tl.program_id(1) * 128 + tl.arange(0, 128)
    acc = tl.zeros((64, 128), tl.float32)
    for k in range(0, K, 64):
        ks = k + tl.arange(0, 64)
        x = tl.load(a + (tl.where(rows < M, rows, 0) if CLAMPS else rows % M)[:, None] * K + ks[None, :])
        acc = tl.dot(x, tl.load(b + ks[:, None] * N + (columns % N)[None, :]), acc)
    if USE == "summed":
        acc += tl.sum(acc, 0)[None, :]
    height = limit if USE == "stored" else M
    tl.store(c + rows[:, None] * 256 + columns[None, :], acc, (rows < height)[:, None] & (columns < N)[None, :])


@pytest.mark.parametrize("use", ["masked", "stored", "summed"])
@pytest.mark.parametrize("clamps", [False, True])
def test_rows_that_wrap_are_left_out_only_if_nothing_uses_them(use, clamps):
    rows, columns = 80, 144
    a, b = small_integers((rows, 128), np.float16, 0), small_integers((128, columns), np.float16, 1)
    c, expected = np.zeros((128, 256), np.float32), np.zeros((128, 256), np.float32)
    wrapping_matmul[(2, 2)](a, b, c, rows, columns, 128, 128, use, clamps, num_stages=4)
    own = np.arange(128)
    product = a[np.where(own < rows, own, 0) if clamps else own % rows].astype(np.float32) @ b
    if use == "summed":
        product += product.reshape(2, 64, -1).sum(1).repeat(64, 0)
    height = 128 if use == "stored" else rows
    expected[:height, :columns] = product[:height]
    np.testing.assert_array_equal(c, expected)


@naiad.jit
def scaled_matmul(a, b, c, a_scales, b_scales, M, K, group, BM: tl.constexpr):
    rows, columns = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, 128)
    acc = tl.zeros((BM, 128), tl.float32)
    for step in range(K // 64):
        ks = step * 64 + tl.arange(0, 64)
        x = tl.load(a + rows[:, None] * K + ks[None, :], rows[:, None] < M, 0)
        part = tl.dot(x, tl.load(b + ks[:, None] * 128 + columns[None, :]))
        part *= tl.load(a_scales + rows * (K // 64) + step, rows < M, 1)[:, None]
        acc += part * tl.load(b_scales + columns // group * (K // 64) + step)[None, :]
    tl.store(c + rows[:, None] * 128 + columns[None, :], acc, rows[:, None] < M)


@pytest.mark.parametrize(("block", "warps"), [(64, 4), (128, 8)])
def test_scales_for_each_trip(block, warps):
    rows, steps, group = 150, 7, 48
    a, b = small_integers((rows, 64 * steps), np.float16, 0), small_integers((64 * steps, 128), np.float16, 1)
    a_scales, b_scales = small_integers((rows, steps), np.float32, 2), small_integers((3, steps), np.float32, 3)
    c = np.zeros((rows, 128), np.float32)
    grid = (naiad.cdiv(rows, block),)
    scaled_matmul[grid](a, b, c, a_scales, b_scales, rows, 64 * steps, group, block, num_warps=warps, num_stages=4)
    np.testing.assert_array_equal(
        c, (a * a_scales.repeat(64, 1)) @ (b * b_scales[np.arange(128) // group].repeat(64, 1).T)
    )


@naiad.jit
def matmul_in_halves(a, b, c, tiles, K, SECOND: tl.constexpr):
    x = tl.make_tensor_descriptor(a, [tiles * 128, K], [K, 1], [128, 64])
    y = tl.make_tensor_descriptor(b, [K, 256], [256, 1], [64, 256])
    z = tl.make_tensor_descriptor(c, [tiles * 128, 256], [256, 1], [128, 128])
    for tile in range(tiles):
        acc = tl.zeros((128, 256), tl.float32)
        for k in range(0, K, 64):
            acc = tl.dot(x.load([tile * 128, k]), y.load([k, 0]), acc)
        left, right = acc.to(tl.float16).reshape(128, 2, 128).permute(0, 2, 1).split()
        z.store([tile * 128, tl.program_id(0)], left)
        z.store([tile * 128, tl.program_id(0) + SECOND], right)


@pytest.mark.parametrize("second", [128, 64])
def test_two_stores_share_a_buffer_and_keep_their_order(second):
    a, b = small_integers((256, 128), np.float16, 0), small_integers((128, 256), np.float16, 1)
    c, expected = np.zeros((256, 256), np.float16), np.zeros((256, 256), np.float16)
    matmul_in_halves[(1,)](a, b, c, 2, 128, second, num_warps=8, num_stages=4)
    expected[:, :128], expected[:, second : second + 128] = np.hsplit(a.astype(np.float32) @ b, 2)
    np.testing.assert_array_equal(c, expected)


@naiad.jit
def decoding_matmul(a, packed, scales, c, K, BM: tl.constexpr):
    rows, columns = tl.arange(0, BM)[:, None], tl.arange(0, 128)[None, :]
    acc = tl.zeros((BM, 128), tl.float32)
    for k in range(0, K, 64):
        ks = k + tl.arange(0, 64)
        nibbles = tl.load(packed + ks[:, None] // 2 * 128 + columns) >> (ks % 2 * 4)[:, None] & 15
        weights = (nibbles - 8).to(tl.float16) * tl.load(scales + k // 64 * 128 + columns)
        acc = tl.dot(tl.load(a + rows * K + ks[None, :]), weights, acc)
    tl.store(c + rows * 128 + columns, acc)


@pytest.mark.parametrize(("block", "warps"), [(64, 4), (128, 8)])
def test_weights_that_are_decoded_in_registers(target, block, warps):
    a, scales = small_integers((block, 256), np.float16, 0), small_integers((4, 128), np.float16, 1)
    nibbles = np.random.default_rng(2).integers(0, 16, (256, 128)).astype(np.int8)
    c = np.zeros((block, 128), np.float32)
    compiled = decoding_matmul[(1,)](a, nibbles[::2] | nibbles[1::2] << 4, scales, c, 256, block, num_warps=warps)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ ((nibbles - 8) * scales.repeat(64, 0)))
    if target.name in ("sim", "gpu"):
        assert "computed transposed; B is in registers" in compiled.explain()


@naiad.jit
def half_fixed_operand(a, b, c, K):
    rows, own = tl.arange(0, 64)[:, None], tl.arange(0, 16)
    acc = tl.zeros((64, 16), tl.float32)
    for k in range(0, K, 16):
        y = tl.load(b + (k + own[:, None]) * 16 + own[None, :])
        scores = tl.dot(tl.load(a + rows * K + k + own[None, :]), y)
        acc = tl.dot(tl.where(own[None, :] < 8, scores, 3).to(tl.float16), y, acc)
    tl.store(c + rows * 16 + own[None, :], acc)


def test_an_operand_in_registers_of_which_no_trip_changes_half(target):
    a, b = small_integers((64, 64), np.float16, 0), small_integers((64, 16), np.float16, 1)
    c = np.zeros((64, 16), np.float32)
    half_fixed_operand[(1,)](a, b, c, 64)
    trips = zip(np.hsplit(a.astype(np.float32), 4), np.vsplit(b, 4), strict=True)
    np.testing.assert_array_equal(c, sum(np.where(np.arange(16) < 8, x @ y, 3) @ y for x, y in trips))


@naiad.jit
def products_that_lead_on(a, b, c, start, count, K):
    """Where each product's rows start is stored after the one before."""
    own, ks = tl.arange(0, 128), tl.arange(0, 64)
    for g in range(count):
        first = tl.load(start)
        acc = tl.zeros((128, 128), tl.float32)
        for k in range(0, K, 64):
            x = tl.load(a + (first + own[:, None]) * K + k + ks[None, :])
            acc = tl.dot(x, tl.load(b + (k + ks[:, None]) * 128 + own[None, :]), acc)
        tl.store(c + (g * 128 + own[:, None]) * 128 + own[None, :], acc)
        tl.store(start, first + 3)


def test_a_scalar_that_steers_the_loads_and_is_stored_meanwhile():
    a, b = small_integers((140, 128), np.float16, 0), small_integers((128, 128), np.float16, 1)
    c = np.zeros((3, 128, 128), np.float32)
    products_that_lead_on[(1,)](a, b, c, np.ones(1, np.int32), 3, 128, num_warps=8, num_stages=4)
    np.testing.assert_array_equal(c, [a[first : first + 128].astype(np.float32) @ b for first in (1, 4, 7)])


@naiad.jit
def matmul_of_some_rows(a, b, c, M, K, a_row, c_row):
    m, n, k = tl.program_id(0).to(tl.int64) * 128 + tl.arange(0, 128), tl.arange(0, 256), tl.arange(0, 64)
    a, b = a + m[:, None] * a_row + k[None, :], b + k[:, None] * 256 + n[None, :]
    acc = tl.zeros((128, 256), tl.float32)
    for first in range(0, K, 64):
        rows = tl.load(a, (m[:, None] < M) & (k[None, :] < K - first), 0.0)
        acc = tl.dot(rows, tl.load(b, k[:, None] < K - first, 0.0), acc)
        a += 64
        b += 64 * 256
    tl.store(c + m[:, None] * c_row + n[None, :], acc.to(tl.float16), m[:, None] < M)


def test_empty_arrays_have_null_addresses(target):
    """Every load is masked off, so the rows that are stored must be zeros."""
    empty = torch.zeros(0, 512, dtype=torch.float16, device=target.torch_device)
    b = torch.ones(512, 256, dtype=torch.float16, device=target.torch_device)
    assert empty.data_ptr() == 0
    matmul_of_some_rows[(2,)](empty, b, empty, 0, 512, 512, 256, num_warps=8)
    c = torch.ones(128, 256, dtype=torch.float16, device=target.torch_device)
    matmul_of_some_rows[(1,)](empty, empty, c, 128, 0, 512, 256, num_warps=8)
    assert not c.any()
