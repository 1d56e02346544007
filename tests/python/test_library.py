"""The prelude's reductions, sorting, random numbers and scaled products, against NumPy and published vectors."""

import numpy as np
import pytest

import naiad as triton
import naiad.language as tl

pytestmark = pytest.mark.usefixtures("target")


@triton.jit
def offsets(shape: tl.constexpr):
    return tl.reshape(tl.arange(0, tl.zeros(shape, tl.int1).numel), shape)


@triton.jit
def transform(function: tl.constexpr, out, source, shape: tl.constexpr, arguments: tl.constexpr, dtype: tl.constexpr):
    result = function(tl.load(source + offsets(shape)), *arguments)
    tl.static_assert(dtype is None or result.dtype == dtype)
    tl.store(out + offsets(result.shape), result)


def check(function, x, arguments, want, dtype=None, rtol=0):
    want = np.atleast_1d(want)
    out = np.zeros(want.shape, want.dtype)
    transform[(1,)](function, out, x, x.shape, arguments, dtype)
    np.testing.assert_allclose(out, want, rtol=rtol)


def numbers(shape, dtype):
    random = np.random.default_rng(0)
    if np.issubdtype(dtype, np.floating):
        return random.normal(size=shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize(
    ("dtype", "sum_type", "max_type"),
    [(np.int8, tl.int32, tl.int32), (np.uint16, tl.uint32, tl.int32), (np.float16, tl.float16, tl.float32)],
)
def test_narrow_types_widen(dtype, sum_type, max_type):
    x = (np.arange(128).reshape(4, 32) * 37 % 61).astype(dtype)
    check(tl.sum, x, (1,), x.sum(1, np.float64), sum_type)
    check(tl.cumsum, x, (1, True), x[:, ::-1].cumsum(1, np.float64)[:, ::-1], sum_type)
    check(tl.max, x, (0,), x.max(0), max_type)
    check(tl.min, x, (), x.min(), max_type)


def test_other_reductions():
    x = numbers((4, 16), np.int32)
    check(tl.xor_sum, x, (1,), np.bitwise_xor.reduce(x, 1))
    check(tl.reduce_or, x, (0,), np.bitwise_or.reduce(x, 0))
    check(tl.cumprod, x, (0,), x.cumprod(0, np.int32))
    check(tl.sum, x, (None, False, tl.int64), x.sum(dtype=np.int64))
    check(tl.sum, x > 0, (1,), (x > 0).sum(1))


def test_first_extreme_wins_and_nan_loses():
    x = np.round(numbers((8, 64), np.float32))
    x[::2, ::3] = np.nan
    check(tl.argmax, x, (1,), np.nanargmax(x, 1))
    check(tl.argmin, x, (-2,), np.nanargmin(x, 0))
    check(tl.argmax, x, (None,), np.nanargmax(x))
    check(tl.argmax, np.full(32, np.nan, np.float16), (0,), 0)


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax(axis):
    x = numbers((16, 16), np.float32)
    check(tl.softmax, x + 50, (axis,), np.exp(x) / np.exp(x).sum(axis, keepdims=True), rtol=2e-5)


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [((1,), 0, np.int32), ((256,), 0, np.float32), ((4, 16), -1, np.float16), ((8, 4), 0, np.uint64)]
    + [((2, 8, 2), 1, np.int8), ((3, 12), 1, np.float64)],
)
def test_sort_and_flip(shape, axis, dtype):
    x = numbers(shape, dtype)
    rising = np.sort(x, axis)
    check(tl.sort, x, (axis,), rising)
    check(tl.sort, x, (axis, True), np.flip(rising, axis))
    check(tl.flip, x, (axis,), np.flip(x, axis))


def test_sort_keeps_every_nan():
    x = np.float32([3, np.nan, -np.inf, -np.nan, 0, np.inf, -1, 1e-45])
    check(tl.sort, x, (), np.sort(x))


@pytest.mark.parametrize("k", [1, 4, 5, 32])
def test_topk(k):
    x = numbers((4, 32), np.float32)
    check(tl.topk, x, (k,), -np.sort(-x)[:, :k])


def test_bitonic_merge():
    x = np.sort(numbers((4, 32), np.int32))
    check(tl.bitonic_merge, np.hstack([x[:, ::2], x[:, ::-2]]), (), x)


def test_index_helpers():
    @triton.jit
    def swizzled(position):
        i, j = tl.swizzle2d(position // 4, position % 4, 4, 4, 3)
        return 4 * i + j

    @triton.jit
    def with_negatives(x):
        return tl.ravel(tl.interleave(x, tl.zeros_like(x) - x))

    x = np.arange(16, dtype=np.int32)
    check(swizzled, x, (), [0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11, 12, 13, 14, 15])
    check(with_negatives, x.reshape(4, 4), (), np.stack([x, -x], 1).ravel())
    check(tl.cdiv, x, (3,), -(-x // 3))


def test_philox_known_answers():
    """The vectors that Philox's authors publish, made from the digits of pi."""

    @triton.jit
    def kernel(out, words):
        counters = [tl.load(words + i) for i in (0, 1, 2, 3, 4, 5)]
        results = tl.philox_impl(*counters)
        for i in tl.static_range(4):
            tl.store(out + i, results[i])

    out = np.zeros(4, np.uint32)
    kernel[(1,)](out, np.uint32([0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xA4093822, 0x299F31D0]))
    assert out.tolist() == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]
    out = np.zeros(4, np.uint64)
    kernel[(1,)](out, np.uint64([8, 1, 2, 3, 2**63 + 5, 6]))
    assert out.tolist() == np.random.Philox(counter=[7, 1, 2, 3], key=2**63 + 5 + (6 << 64)).random_raw(4).tolist()


def philox(seed, offset):
    c, k = [offset % 2**32, offset >> 32, 0, 0], [seed % 2**32, seed >> 32]
    for _ in range(10):
        first, second = 0xD2511F53 * c[0], 0xCD9E8D57 * c[2]
        c = [second >> 32 ^ c[1] ^ k[0], second % 2**32, first >> 32 ^ c[3] ^ k[1], first % 2**32]
        k = [(k[0] + 0x9E3779B9) % 2**32, (k[1] + 0xBB67AE85) % 2**32]
    return c


@pytest.mark.parametrize(("seed", "first", "dtype"), [(42, 0, np.int32), (2**40 + 7, 2**35, np.int64)])
def test_random_numbers(seed, first, dtype):
    @triton.jit
    def draw(counters, generator: tl.constexpr, seed):
        return generator(seed, counters)

    counters = first + np.arange(64, dtype=dtype)
    words = np.uint32([philox(seed, counter) for counter in counters.tolist()])
    signed = words.view(np.int32)
    uniform = np.where(signed < 0, ~signed, signed).astype(np.float32) * np.float32(4.6566127342e-10)
    angle = (np.float32(2 * np.pi) * uniform[:, 1]).astype(np.float64)
    check(draw, counters, (tl.randint, seed), words[:, 0], tl.uint32)
    check(draw, counters, (tl.rand, seed), uniform[:, 0], tl.float32)
    check(draw, counters, (tl.randn, seed), np.sqrt(-2 * np.log(uniform[:, 0])) * np.cos(angle), tl.float32, 1e-6)


E2M1 = np.array([sign * size for sign in (1, -1) for size in (0, 0.5, 1, 1.5, 2, 3, 4, 6)])


def encoded_operand(random, format, along_k):
    """Its bytes and its values, with K last."""
    codes = random.integers(0, 16, (32, 64), np.uint8)
    if format == "e2m1":
        return (codes[:, ::2] | codes[:, 1::2] << 4 if along_k else codes[::2] | codes[1::2] << 4), E2M1[codes]
    halves = E2M1[codes].astype(np.float16)
    return (halves if format == "fp16" else (halves.view(np.uint16) >> 8).astype(np.uint8)), E2M1[codes]


@pytest.mark.parametrize(
    ("formats", "along_k"), [(("e2m1", "e5m2"), True), (("fp16", "e2m1"), True), (("e2m1", "e2m1"), False)]
)
def test_dot_scaled(formats, along_k):
    @triton.jit
    def kernel(out, operands, scales, shapes: tl.constexpr, formats: tl.constexpr, along_k: tl.constexpr):
        a, b = [tl.load(operands[i] + offsets(shapes[i])) for i in (0, 1)]
        a_scale, b_scale = [tl.load(pointer + offsets((32, 2))) for pointer in scales]
        product = tl.dot_scaled(a, a_scale, formats[0], b, b_scale, formats[1], lhs_k_pack=along_k, rhs_k_pack=along_k)
        tl.store(out + offsets((32, 32)), product)

    random = np.random.default_rng(1)
    (a, a_values), (b, b_values) = (encoded_operand(random, format, along_k) for format in formats)
    scales = random.integers(126, 130, (2, 32, 2), np.uint8)
    scales[0, 5, 1] = 255
    a_factors, b_factors = np.where(scales == 255, np.nan, 2.0 ** (scales - 127.0)).repeat(32, 2)
    out = np.zeros((32, 32), np.float32)
    kernel[(1,)](out, (a, b.T.copy()), tuple(scales), (a.shape, b.T.shape), formats, along_k)
    np.testing.assert_array_equal(out, (a_values * a_factors) @ (b_values * b_factors).T)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (tl.topk, (9,), "k must be from 1 to 8, not 9"),
        (tl.sort, (1,), "axis 1 is out of range for a tile of rank 1"),
        (tl.xor_sum, (), "expected an integer type, but got fp32"),
    ],
)
def test_mistakes(function, arguments, message):
    with pytest.raises(triton.CompilationError, match=message):
        check(function, np.ones(8, np.float32), arguments, np.ones(8))


@triton.jit
def extreme(x, IS_MAX: tl.constexpr, SPREADS: tl.constexpr):
    if IS_MAX:
        return tl.reduce(x, 0, greater_or_nan) if SPREADS else tl.max(x)
    return tl.reduce(x, 0, less_or_nan) if SPREADS else tl.min(x)


@triton.jit
def greater_or_nan(a, b):
    return tl.maximum(a, b, tl.PropagateNan.ALL)


@triton.jit
def less_or_nan(a, b):
    return tl.minimum(a, b, tl.PropagateNan.ALL)


@pytest.mark.parametrize("is_max", [False, True])
@pytest.mark.parametrize("spreads", [False, True])
def test_extremes_of_a_long_row_mind_nans_and_infinities(is_max, spreads):
    reference = [[np.fmin, np.minimum], [np.fmax, np.maximum]][is_max][spreads].reduce
    nans = np.array([0x7FC00000, 0x7FFFFFFF, 0xFFC00000, 0xFFFFFFFF], np.uint32).view(np.float32)
    row = numbers(1024, np.float32)
    for values in row, abs(row), -abs(row), row * np.float32(1e-42), np.full_like(row, np.inf), row - np.inf:
        for nan, count in [(0, 0), *((nan, count) for nan in nans for count in (1, 1000, 1024))]:
            x = np.concatenate([np.full(count, nan, np.float32), values[count:]])
            check(extreme, x, (is_max, spreads), reference(x))
