"""Choices of the GPU back end that a result alone does not show, each with its result."""

import re

import numpy as np
import pytest

import naiad
import naiad.language as tl


def ptx_of(compiled, target):
    return "" if target.name == "check" else compiled.asm["ptx"]


@naiad.jit
def product(a_ptr, b_ptr, c_ptr, trips, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    m, n, k = tl.arange(0, M), tl.arange(0, N), tl.arange(0, K)
    a = tl.load(a_ptr + m[:, None] * K + k[None, :])
    b = tl.load(b_ptr + k[:, None] * N + n[None, :])
    places = c_ptr + m[:, None] * N + n[None, :]
    c = tl.load(places)
    for _ in range(trips):
        c = tl.dot(a, b, c, out_dtype=c.dtype)
    tl.store(places, c)


def run_product(shape, operand_dtype, sum_dtype):
    m, n, k = shape
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, size).astype(operand_dtype) for size in ((m, k), (k, n)))
    c = rng.integers(-9, 9, (m, n)).astype(sum_dtype)
    expected = c + 3 * (a.astype(np.int64) @ b.astype(np.int64))
    compiled = product[(1,)](a, b, c, 3, m, n, k)
    np.testing.assert_array_equal(c, expected)
    return compiled


@pytest.mark.parametrize("shape", [(1, 1, 16), (4, 2, 16), (16, 8, 32), (32, 64, 32), (64, 8, 16), (128, 64, 64)])
def test_fp16_sums_stay_in_fp16(target, shape):
    assert ".f32.f16.f16" not in ptx_of(run_product(shape, "float16", "float16"), target)


@pytest.mark.parametrize(("operand_dtype", "sum_dtype"), [("float16", "float32"), ("int8", "int32")])
def test_dot_moves_whole_vectors(target, operand_dtype, sum_dtype):
    ptx = ptx_of(run_product((64, 64, 64), operand_dtype, sum_dtype), target)
    assert ptx.count("ld.global") == ptx.count("ld.global.v4")
    assert ptx.count("st.global") == ptx.count("st.global.v4")


@naiad.jit
def product_in_spans(a_ptr, b_ptr, c_ptr, SPAN: tl.constexpr):
    i, k = tl.arange(0, 64), tl.arange(0, 128)
    a = tl.load(a_ptr + i[:, None] * 128 + k[None, :]).to(tl.float8e4nv)
    b = tl.load(b_ptr + k[:, None] * 64 + i[None, :]).to(tl.float8e4nv)
    places = c_ptr + i[:, None] * 64 + i[None, :]
    tl.store(places, tl.dot(a, b, tl.load(places), max_num_imprecise_acc=SPAN))


@pytest.mark.parametrize("span", [0, 32, 100, 128])
def test_short_spans_of_fp8_survive_a_large_sum(target, span):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, size).astype(np.float32) for size in ((64, 128), (128, 64)))
    c = np.full((64, 64), 2**20, np.float32)
    product_in_spans[(1,)](a, b, c, span)
    np.testing.assert_array_equal(c, 2**20 + a @ b)


@naiad.jit
def products_in_one_loop(a_ptr, b_ptr, c_ptr, last_ptr, trips, depth):
    m, n, k = tl.arange(0, 64), tl.arange(0, 256), tl.arange(0, 32)
    places = m[:, None] * 256 + n[None, :]
    total = tl.zeros((64, 256), tl.float32)
    for trip in range(trips):
        a = tl.load(a_ptr + trip * 2048 + m[:, None] * 32 + k[None, :])
        b = tl.load(b_ptr + trip * 8192 + k[:, None] * 256 + n[None, :])
        total = tl.dot(a, b, total)
        if trip % depth == depth - 1:
            tl.store(c_ptr + trip // depth * 16384 + places, total.to(tl.float16))
            total = tl.zeros((64, 256), tl.float32)
    tl.store(last_ptr + places, total.to(tl.float16))


def test_an_epilogue_in_a_branch_leaves_the_other_trips_in_flight(target):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, size).astype(np.float16) for size in ((7, 64, 32), (7, 32, 256)))
    c = np.zeros((3, 64, 256), np.float16)
    ptx = ptx_of(products_in_one_loop[(1,)](a, b, c, c[2], 7, 3), target)
    np.testing.assert_array_equal(c, np.add.reduceat(a.astype(np.float32) @ b, [0, 3, 6]))
    assert "wgmma" not in ptx or "wgmma.wait_group.sync.aligned 1" in ptx


@naiad.jit
def widen(x_ptr, out_ptr, DTYPE: tl.constexpr, N: tl.constexpr):
    i = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(out_ptr + i, tl.load(x_ptr + i).to(DTYPE).to(tl.float32))


@pytest.mark.parametrize("count", [1, 256])
@pytest.mark.parametrize("dtype", [tl.float16, tl.bfloat16, tl.float32, tl.int16])
@pytest.mark.parametrize("byte", [np.int8, np.uint8])
def test_every_byte_widens_exactly(target, byte, dtype, count):
    x, out = np.arange(256).astype(byte), np.zeros(256, np.float32)
    widen[(256 // count,)](x, out, dtype, count, num_warps=1)
    assert out.tobytes() == x.astype(np.float32).tobytes()


@naiad.jit
def twiddle(x_ptr, out_ptr):
    i = tl.arange(0, 512)
    x = tl.load(x_ptr + i)
    tl.store(out_ptr + i, ((x >> 3) ^ (x << 5)) | (x & 0x41))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_packed_elements_keep_their_bits_apart(target, dtype):
    x = np.random.default_rng(0).integers(1 << 16, size=512).astype(dtype)
    out = np.zeros_like(x)
    twiddle[(1,)](x, out, num_warps=1)
    np.testing.assert_array_equal(out, ((x >> 3) ^ (x << 5)) | (x & 0x41))


@naiad.jit
def square_and_add(x_ptr, y_ptr, out_ptr):
    x, y = tl.load(x_ptr), tl.load(y_ptr)
    tl.store(out_ptr, x * x - y)
    tl.store(out_ptr + 1, y - (-x) * (-x + 0.0))


@pytest.mark.parametrize("fuses", [False, True])
def test_products_fuse_as_asked(target, fuses):
    x, y, out = np.float32([1 + 2**-20]), np.float32([1 + 2**-19]), np.zeros(2, np.float32)
    square_and_add[(1,)](x, y, out, enable_fp_fusion=fuses)
    lost = 2**-40 if fuses and target.name not in ("check", "cpu") else 0
    np.testing.assert_array_equal(out, [lost, -lost])


@naiad.jit
def share_a_product(x_ptr, out_ptr):
    x = tl.load(x_ptr)
    square = x * x
    tl.store(out_ptr, square)
    tl.store(out_ptr + 1, square - 1)


def test_a_half_precision_product_fuses_though_it_has_another_use(target):
    x, out = np.float16([1 + 2**-7]), np.zeros(2, np.float16)
    share_a_product[(1,)](x, out)
    np.testing.assert_array_equal(out, [1 + 2**-6, 2**-6 + (0 if target.name in ("check", "cpu") else 2**-14)])


@naiad.jit
def add_next(first_a, last_a, first_b, last_b):
    tl.device_assert(last_a + 1 == first_b, "not neighbours")
    return first_a, last_b


@naiad.jit(debug=True)
def scan_intervals(x_ptr, out_ptr, N: tl.constexpr):
    i = tl.arange(0, N)
    x = tl.load(x_ptr + i)
    first, last = tl.associative_scan((x, x), 0, add_next)
    tl.store(out_ptr + i, last - first)


@pytest.mark.parametrize("count", [8, 96, 1024])
def test_scan_asserts_only_on_real_pairs(target, count):
    x, out = np.arange(count, dtype=np.int32), np.zeros(count, np.int32)
    scan_intervals[(1,)](x, out, count)
    np.testing.assert_array_equal(out, x)
    if not target.on_card:  # where a failed assertion ends the process's use of the card
        x[-3] = 0
        with pytest.raises(Exception, match="not neighbours"):
            scan_intervals[(1,)](x, out, count)


@pytest.mark.parametrize("divisor", [3.0, -(2.0**127), 2.0**-140, 2.0**-126])
def test_a_shared_divisor_of_any_size(divisor, target):
    @naiad.jit
    def kernel(x, y, out):
        rows, columns = tl.arange(0, 2)[:, None], tl.arange(0, 1024)[None, :]
        tl.store(out + rows * 1024 + columns, tl.load(x + rows * 1024 + columns) / tl.load(y + rows))

    y = np.array([[7.0], [divisor]], np.float32)
    x = (np.random.default_rng(0).uniform(0.5, 1.5, (2, 1024)) * y).astype(np.float32)
    out = np.zeros_like(x)
    kernel[(1,)](x, y, out)
    np.testing.assert_allclose(out, x.astype(np.float64) / y, rtol=2.0**-22)


@naiad.jit
def walsh(x_ptr, out_ptr, BITS: tl.constexpr):
    i = tl.program_id(0) * 2**BITS + tl.arange(0, 2**BITS)
    x = tl.load(x_ptr + i)
    for bit in tl.static_range(BITS):
        low, high = x.reshape(2 ** (BITS - 1 - bit), 2, 2**bit).permute(0, 2, 1).split()
        x = tl.join(low + high, low - high).permute(0, 2, 1).reshape(2**BITS)
    tl.store(out_ptr + i, x)


def test_butterflies_keep_the_tile_shared_among_threads(ptx_target):
    bits, want = 11, np.random.default_rng(38).integers(-9, 10, (2, 2048)).astype(np.float32)
    out = np.zeros_like(want)
    compiled = walsh[(2,)](want, out, bits, num_warps=8)
    for bit in range(bits):
        low, high = want.reshape(-1, 2, 2**bit).swapaxes(0, 1)
        want = np.stack([low + high, low - high], 1).reshape(out.shape)
    np.testing.assert_array_equal(out, want)
    assert len(re.findall(r"\b(add|sub)(\.rn)?\.f32\b", compiled.asm["ptx"])) <= bits * 2**bits // 256
