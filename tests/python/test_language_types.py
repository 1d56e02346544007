"""Promotion, conversions and the operators on tiles."""

import numpy as np
import pytest
from kernel_text import kernel_from

import naiad
import naiad.language as tl

TYPES = {"b": "int1", "i8": "int8", "u8": "uint8", "i16": "int16", "i32": "int32", "u32": "uint32", "i64": "int64"}
TYPES |= {"e4": "float8e4nv", "e5": "float8e5", "h": "float16", "bf": "bfloat16", "f": "float32", "d": "float64"}

# As Triton 3.9 has them.
RESULTS = {
    "int1": "b + b; b & True; h < 1; not i8",
    "int8": "i8 + b; i8 + 1; i8 << 1; -i8; i8 // 2; tl.where(b, i8, 0); tl.maximum(i8, 0); tl.clamp(i8, 0, 9)",
    "uint8": "i8 + u8; u8 * 255; ~u8",
    "int16": "u8 + i16",
    "int32": "b + 1; i8 + one; tl.cumprod(i8); tl.topk(i8, 2); one; tl.where(b, 1, 0); tl.core.to_tensor(-2**31)",
    "uint32": "i32 + u32; i32 >> u32; tl.core.to_tensor(2**31)",
    "int64": "u32 + i64; tl.core.to_tensor(2**32); tl.core.to_tensor(-2**31 - 1)",
    "uint64": "tl.core.to_tensor(2**63)",
    "fp16": "h * 2.0; h + i64; h + bf; e4 + e5; tl.where(b, h, 0.0); tl.maximum(h, 0.0); tl.fma(h, 2, 1.0)",
    "bf16": "bf * 2; bf + bf; tl.minimum(bf, bf); tl.cumsum(bf); tl.cumprod(bf); tl.max(bf, 0, True)[0]",
    "fp32": "h / h; h / 2; bf % bf; bf + i8; i64 / i64; i8 * 0.5; h * half; e4 / i8; tl.fdiv(h, 2); tl.max(bf)",
    "fp64": "d + f; i32 + 1e300; tl.core.to_tensor(1e-40); tl.fdiv(1, d)",
}


@pytest.mark.parametrize("dtype", RESULTS)
def test_result_types(capsys, dtype):
    tiles = [f"{name} = tl.load(x + tl.arange(0, 4)).to(tl.{full})" for name, full in TYPES.items()]
    expressions = RESULTS[dtype].split("; ")
    prints = [f"tl.static_print(({expression}).dtype)" for expression in expressions]
    kernel_from("x", "\n".join(["one, half = 1, 0.5", *tiles, *prints]))[(1,)](np.ones(4, np.float32))
    assert dict(zip(expressions, capsys.readouterr().out.split(), strict=True)) == dict.fromkeys(expressions, dtype)


def compute(expressions, x, y, dtype):
    """Each expression of the tiles `x` and `y`, as a row."""
    lines = [f"i = tl.arange(0, {len(x)})", "x, y = tl.load(X + i), tl.load(Y + i)"]
    lines += [f"tl.store(out + {row * len(x)} + i, {expression})" for row, expression in enumerate(expressions)]
    out = np.zeros((len(expressions), len(x)), dtype)
    kernel_from("X, Y, out", "\n".join(lines))[(1,)](x, y, out)
    return out


def check(cases, x, y, dtype):
    for (expression, want), got in zip(cases.items(), compute(list(cases), x, y, dtype), strict=True):
        np.testing.assert_array_equal(got, np.broadcast_to(want, got.shape), err_msg=expression)


def test_integer_operators(target):
    x, y = np.array([7, -7, 7, -7, 0, 100, -128, 5], np.int32), np.array([2, 2, -2, -2, 3, 7, 1, 5], np.int32)
    cases = {
        "x // y": np.trunc(x / y),
        "x % y": np.fmod(x, y),
        "100 // y": np.trunc(100 / y),
        "x ** 3": x**3,
        "x ** 0": 1,
        "(x >> (y & 3).to(tl.uint32)).to(tl.int32)": x >> (y & 3),
        "x.to(tl.uint8) >> 1": x.astype(np.uint8) >> 1,
        "x.to(tl.int8) * 3": x.astype(np.int8) * np.int8(3),
        "x.to(tl.uint8) < 300": 1,
        "x.to(tl.uint32) > -1": 1,
        "x < 2**31": 1,
        "(x > 0) + (y > 0)": (x > 0) ^ (y > 0),
        "0 < x <= y": (x > 0) & (x <= y),
        "x > 0 and not y > 2 or x == -128": (x > 0) & (y <= 2) | (x == -128),
        "x in (7, 100)": np.isin(x, (7, 100)),
        "max(x, y, 3)": np.maximum(np.maximum(x, y), 3),
        "tl.clamp(x, -3, y * y)": np.clip(x, -3, y * y),
    }
    check(cases, x, y, np.int64)


def test_float_operators(target):
    x = np.array([5.5, -5.5, 0.0, 1000.25, np.nan, 3.0, -0.75, np.inf], np.float16)
    y = np.array([2.0, 2.0, -4.0, 0.5, 1.0, np.nan, -0.5, 2.0], np.float16)
    wide = x.astype(np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        cases = {
            "x % y": np.fmod(wide, y),
            "x / 4": wide / 4,
            "x * 0.1": x * np.float16(0.1),
            "x ** 2": (wide * wide).astype(np.float16),
            "x != y": x != y,
            "x >= y": x >= y,
            "tl.maximum(x, y)": np.fmax(x, y),
            "tl.minimum(x, y, propagate_nan=tl.PropagateNan.ALL)": np.minimum(x, y),
            "x.to(tl.int1)": x != 0,
            "(-x).to(tl.int16, bitcast=True) < 0 and x == x": ~np.signbit(x) & ~np.isnan(x),
        }
    check(cases, x, y, np.float32)


def test_numbers_reach_fp64_with_all_their_digits():
    x = np.array([0.1, 0.0])
    cases = {
        "x + 0.1": x + 0.1,
        "x == 0.1": [1, 0],
        "tl.maximum(x, 0.1)": 0.1,
        "0.1": 0.1,
        "tl.load(X + i, i < 0, 0.1)": 0.1,
    }
    check(cases, x, x, np.float64)


def test_narrowing_rounds_as_asked(target):
    x = np.array([1 + 3 * 2**-12, -1 - 3 * 2**-12, 1 + 2**-11, 65535.0], np.float32)
    cases = {
        "x.to(tl.float16)": [1 + 2**-10, -1 - 2**-10, 1, np.inf],
        "x.to(tl.float16, fp_downcast_rounding='rtz')": [1, -1, 1, 65504],
        "x.to(tl.float8e4nv)": [1, -1, 1, 448],
        "x.to(tl.float8e4b15)": [1, -1, 1, 1.75],
    }
    check(cases, x, x, np.float32)


def test_every_fp8e4b15(target):
    codes = np.arange(256, dtype=np.uint8)
    exponent, mantissa = (codes >> 3 & 15).astype(int), codes & 7
    values = np.where(codes & 128, -1, 1) * np.where(
        exponent, (8 + mantissa) * 2.0 ** (exponent - 18), mantissa * 2.0**-17
    )
    cases = {"x.to(tl.float8e4b15, bitcast=True)": values, "y.to(tl.float8e4b15)": values.clip(-1.75, 1.75)}
    check(cases, codes, values.astype(np.float32), np.float32)


def test_pointer_arithmetic_and_pointers_in_memory(target):
    kernel = kernel_from(
        "x, table, out, back",
        """
        i = tl.arange(0, 8)
        pointers = table.to(tl.pointer_type(x.dtype))
        tl.store(pointers + i, 7 + x - i.to(tl.uint32))
        tl.debug_barrier()
        loaded = tl.load(pointers + i)
        tl.store(out + i, tl.load(tl.where(loaded > x + back, loaded, x)))
        """,
    )
    x, out = np.arange(10, 18, dtype=np.float32), np.zeros(8, np.float32)
    kernel[(1,)](x, np.zeros(8, np.int64), out, 3)
    assert out.tolist() == [17, 16, 15, 14, 10, 10, 10, 10]


def test_argument_equal_to_one_is_a_tile_like_any_other(target):
    kernel = kernel_from("out, n", "n += 0\ntl.store(out, n.to(tl.float32) / 4 + n.dtype.primitive_bitwidth)")
    out = np.zeros(1, np.float32)
    kernel[(1,)](out, 1)
    assert out[0] == 32.25


def test_types_of_tiles_and_pointers(capsys):
    kernel = kernel_from(
        "x: tl.const",
        """
        p = x + tl.zeros((2, 4), tl.int32)
        block = tl.make_block_ptr(x, (8,), (1,), (0,), (4,), (0,))
        tl.static_print(p.shape, p.numel, p.dtype, p.dtype.element_ty, p.type.is_block(), p.type.scalar.is_const())
        tl.static_print(block.dtype.element_ty.shape, block.type.element_ty.element_ty == tl.float16)
        """,
    )
    kernel[(1,)](np.zeros(8, np.float16))
    assert capsys.readouterr().out.splitlines() == ["(2, 4) 8 const_pointer<fp16> fp16 True True", "(4,) True"]
    assert tl.pointer_type(tl.float16, const=True).name == "const_pointer<fp16>"


def test_static_assertion_that_arguments_equal_one():
    kernel = kernel_from("out, a, b", "tl.static_assert(a == 1 and 1 == b, 'must be dense')\ntl.store(out, a + b)")
    out = np.zeros(1, np.int32)
    kernel[(1,)](out, 1, 1)
    assert out[0] == 2
    with pytest.raises(naiad.InterpreterError, match="must be dense"):
        kernel[(1,)](out, 1, 2)


@pytest.mark.parametrize("source", ["float16", "bfloat16", "float32", "float64"])
def test_float_to_byte_keeps_the_low_byte(any_target, source):
    x = np.array([127.5, 128, 200, 255, 256, 304, 1024 + 64, -0.5, -128, -130, -200, -304, 0, 3.75, np.nan, 20480])
    whole = np.nan_to_num(x).astype(np.int64)
    cases = {
        f"x.to(tl.{source}).to(tl.int8)": whole.astype(np.int8),
        f"x.to(tl.{source}).to(tl.uint8)": whole.clip(0).astype(np.uint8),
        f"tl.full((16,), 200, tl.{source}).to(tl.int8)": -56,
        "tl.full((16,), 300.5, tl.uint8)": 44,
    }
    check(cases, x, x, np.int32)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_sums_of_narrow_floats_keep_growing(any_target, dtype):
    kernel = kernel_from(
        "X, out, DTYPE: tl.constexpr",
        """
        i = tl.arange(0, 3000)[:, None] * 2 + tl.arange(0, 2)[None, :]
        x = tl.load(X + i).to(DTYPE)
        tl.store(out + i, tl.cumsum(x, 0))
        tl.store(out + 6000 + i, tl.associative_scan(x, 0, lambda a, b: a + b, reverse=True))
        tl.store(out + 12000 + i, tl.associative_scan((x, x), 0, lambda a, b, c, d: (a + c, b))[0])
        tl.store(out + 18000 + i, tl.sum(x, 0, keep_dims=True))
        tl.store(out + 24000 + i, tl.reduce((x, x), 0, lambda a, b, c, d: (a + c, b + d), keep_dims=True)[1])
        """,
    )
    x, out = np.ones((3000, 2), np.float32) * np.float32([1, 2]), np.zeros((5, 3000, 2), np.float32)
    kernel[(1,)](x, out, getattr(tl, dtype))
    running = x.cumsum(0)
    for got, want in zip(out, [running, running[::-1], running, running[-1], running[-1]], strict=True):
        np.testing.assert_allclose(got, np.broadcast_to(want, got.shape), rtol=0.03)


@pytest.mark.parametrize("size", [8, 32, 64])
def test_int8_dot_that_overflows_wraps(any_target, size):
    kernel = kernel_from(
        "a, c, N: tl.constexpr",
        """
        i = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
        x = tl.load(a + i)
        tl.store(c + i, tl.dot(x, x.T, tl.load(c + i)))
        """,
    )
    a = np.random.default_rng(0).integers(-128, 128, (size, size), np.int8)
    c = np.full((size, size), 2**31 - 1000, np.int32) * np.int32([1, -1] * (size // 2))
    want = (c + a.astype(np.int64) @ a.T).astype(np.int32)
    kernel[(1,)](a, c, size)
    np.testing.assert_array_equal(c, want)


@pytest.mark.parametrize(
    "expression, operation",
    [
        ("x + 1", "add"),
        ("-2 - x", "sub"),
        ("-(~x)", "sub"),
        ("tl.mul(x, x)", "mul"),
        ("tl.sum(x, dtype=x.dtype)", "add"),
    ],
)
@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_overflow_is_checked_under_debug(expression, operation, dtype):
    body = f"i = tl.arange(0, 3)\nx = tl.load(p + i)\ntl.store(p + i, {expression})"
    kernel, large = kernel_from("p", body), np.array([1, np.iinfo(dtype).max, 2], dtype)
    kernel[(1,)](np.array([1, 5, 2], dtype), debug=True)
    kernel[(1,)](large.copy())
    kernel[(1,)](large.copy(), debug=True, sanitize_overflow=False)
    with pytest.raises(naiad.InterpreterError, match=f"{dtype.__name__} overflow detected for operation {operation}"):
        kernel[(1,)](large, debug=True)


def test_wrapping_that_is_meant_passes_the_overflow_check(target):
    body = """
        i = tl.arange(0, 24)
        x = tl.load(p + i)
        noise = tl.randint(7, i).to(tl.int32) & 0
        tl.store(p + i, tl.add(x, 1, sanitize_overflow=False) + noise + (tl.sum(i + 1) - 300))
    """
    x = np.full(24, 2**31 - 1, np.int32)
    kernel_from("p", body)[(1,)](x, debug=True, num_ctas=2)
    assert (x == -(2**31)).all()


def test_floats_print_as_hexadecimal_floats(target, capfd):
    kernel_from("p", "tl.device_print('x', tl.load(p), hex=True)")[(1,)](np.float16([-1.5]))
    assert float.fromhex(capfd.readouterr().out.split()[-1]) == -1.5


def test_subnormal_powers_are_kept_on_request(target):
    x = np.float32([-130])
    kernel_from("p", "tl.store(p, tl.exp2(tl.load(p)))")[(1,)](x, enable_reflect_ftz=False)
    assert x[0] == 2.0**-130
