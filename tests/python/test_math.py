"""tl.math and libdevice, against mpmath, the C library and exact arithmetic."""

import functools
import math
import re
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from accuracy import (
    CASES,
    any_floats,
    correctly_rounded,
    edge_inputs,
    edge_values,
    errors,
    evaluate,
    joined,
    libm,
    sample_inputs,
)
from harness import ROOT

import naiad as triton
import naiad.language as tl
from naiad import _cuda
from naiad.language.extra import libdevice

# Elementwise code is the same for every architecture, so one is enough.
on_targets = pytest.mark.parametrize("target", ["check", "sim"] + ["gpu"] * _cuda.available(), indirect=True)
both_types = pytest.mark.parametrize("dtype", [np.float32, np.float64])
DIRECTIONS = {"rn": round, "rz": math.trunc, "rd": math.floor, "ru": math.ceil}


def assert_identical(got, want):
    want = np.asarray(want, got.dtype)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[want == want]), np.signbit(want[want == want]))


def random_floats(dtype, arity, count=300):
    random = np.random.default_rng(arity)
    return joined(edge_inputs(dtype, arity), [any_floats(random, dtype, count) for _ in range(arity)])


@functools.cache
def reference(index, dtype):
    case = CASES[index]
    inputs = joined(edge_inputs(dtype, case.arity), sample_inputs(case, dtype, 104))
    return inputs, correctly_rounded(case, inputs)


@both_types
@pytest.mark.parametrize("index", range(len(CASES)), ids=[case.name for case in CASES])
@on_targets
def test_within_the_bounds_of_cuda(target, index, dtype):
    case = CASES[index]
    inputs, want = reference(index, dtype)
    found = errors(case, inputs, evaluate(getattr(libdevice, case.name), *inputs), want)
    assert found.max() <= case.cuda[dtype is np.float64], [x[found.argmax()] for x in inputs]


@both_types
@on_targets
def test_angles_nearest_to_a_multiple_of_pi(target, dtype):
    hardest = 16367173 * 2.0**72 if dtype is np.float32 else 6381956970095103 * 2.0**797
    x = np.array([hardest, *(k * math.pi / 2 for k in (1, 2, 3, 161, 29327, 41721, 2**20 + 1, 2**29 + 3))], dtype)
    for case in (case for case in CASES if case.name in ("sin", "cos", "tan")):
        assert errors(case, [x], evaluate(getattr(libdevice, case.name), x), correctly_rounded(case, [x])).max() <= 2


@both_types
@on_targets
def test_exact_results_are_exact(target, dtype):
    bases, exponents = (a.ravel().astype(dtype) for a in np.meshgrid(np.arange(-10, 11), np.arange(8)))
    np.testing.assert_array_equal(evaluate(libdevice.pow, bases, exponents), bases.astype(int) ** exponents.astype(int))
    n = np.arange(1, 11)
    for function, x, want in [
        (libdevice.log2, 2.0 ** (9 * n - 50), 9 * n - 50),
        (libdevice.log10, 10.0**n, n),
        (libdevice.exp10, n, 10.0**n),
        (libdevice.cbrt, -(n**3), -n),
        (libdevice.tgamma, n, [math.factorial(k - 1) for k in n]),
    ]:
        assert_identical(evaluate(function, x.astype(dtype)), want)


@both_types
@pytest.mark.parametrize(
    "name", "floor ceil trunc rint nearbyint round logb copysign fdim fmod remainder nextafter".split()
)
@on_targets
def test_functions_without_error(target, name, dtype):
    arity = 2 if name in ("copysign", "fdim", "fmod", "remainder", "nextafter") else 1
    halves = np.arange(-40, 40, dtype=dtype) / 2
    inputs = joined(random_floats(dtype, arity), [halves, np.full_like(halves, 3)][:arity])
    with np.errstate(all="ignore"):
        rows = zip(*inputs, strict=True)
        want = np.nextafter(*inputs) if name == "nextafter" else [dtype(libm(name, *row)) for row in rows]
    assert_identical(evaluate(getattr(libdevice, name), *inputs), want)


@both_types
@on_targets
def test_classification_and_exponents(target, dtype):
    (x,) = random_floats(dtype, 1)
    finite = libdevice.finitef if dtype is np.float32 else libdevice.isfinited
    for ours, theirs in [(libdevice.isnan, np.isnan), (libdevice.isinf, np.isinf), (finite, np.isfinite)]:
        np.testing.assert_array_equal(evaluate(ours, x, dtype=bool), theirs(x))
    np.testing.assert_array_equal(evaluate(libdevice.signbit, x, dtype=np.int32), np.signbit(x))
    exponents = np.select([np.isinf(x), np.isnan(x) | (x == 0)], [2**31 - 1, -(2**31)], np.frexp(x)[1] - 1)
    np.testing.assert_array_equal(evaluate(libdevice.ilogb, x, dtype=np.int32), exponents)
    n = np.random.default_rng(0).integers(-2, 3, len(x), np.int32) * np.finfo(dtype).maxexp // 2 - 7
    n[::50], n[1::50] = 2**31 - 1, -(2**31)
    with np.errstate(all="ignore"):
        assert_identical(evaluate(libdevice.ldexp, x, n, dtype=dtype), np.ldexp(x, n))


@both_types
@on_targets
def test_integer_powers(target, dtype):
    x, n = np.array([-1, -1, -2, 0, 1.5], dtype), np.array([2**30 + 1, 2**30, -3, -1, 4], np.int32)
    assert_identical(evaluate(libdevice.pow, x, n, dtype=dtype), [-1, 1, -0.125, math.inf, 1.5**4])


@both_types
@pytest.mark.parametrize(("name", "exact"), [("jn", mp.besselj), ("yn", mp.bessely)])
@on_targets
def test_bessel_functions_of_any_order(target, name, exact, dtype):
    n, x = (a.ravel() for a in np.meshgrid(np.int32([0, 1, 2, 5, 16]), dtype([0.125, 2.404825557695773, 5, 16, 70])))
    want = [float(exact(int(order), float(at))) for order, at in zip(n, x, strict=True)]
    got, eps = evaluate(getattr(libdevice, name), n, x), np.finfo(dtype).eps
    assert np.all(np.abs(got - want) <= np.where(x < n, 16 * eps * np.abs(want), 4 * eps * np.maximum(np.abs(want), 1)))
    special = evaluate(getattr(libdevice, name), np.int32([-1, 3, 3, 3]), dtype([1, 0, math.inf, math.nan]))
    np.testing.assert_array_equal(special, [math.nan, 0 if name == "jn" else -math.inf, 0, math.nan])


def round_fraction(value, dtype, direction):
    step = Fraction(2) ** (math.frexp(abs(value))[1] - 1 - np.finfo(dtype).nmant)
    step /= 2 if abs(value) < step * 2 ** np.finfo(dtype).nmant else 1
    return float(DIRECTIONS[direction](value / step) * step)


@both_types
@pytest.mark.parametrize("direction", DIRECTIONS)
@on_targets
def test_directed_arithmetic(target, direction, dtype):
    inputs = list(np.random.default_rng(1).uniform(-4, 4, (3, 50)).astype(dtype))
    for name, arity, exact in [
        ("add", 2, lambda x, y: x + y),
        ("sub", 2, lambda x, y: x - y),
        ("mul", 2, lambda x, y: x * y),
        ("div", 2, lambda x, y: x / y),
        ("rcp", 1, lambda x: 1 / x),
        ("fma", 3, lambda x, y, z: x * y + z),
        ("sqrt", 1, lambda x: Fraction(math.isqrt(int(x * 4**200)), 2**200)),
    ]:
        columns = [np.abs(x) if name == "sqrt" else x for x in inputs[:arity]]
        rows = zip(*(map(Fraction, x.tolist()) for x in columns), strict=True)
        want = [round_fraction(exact(*row), dtype, direction) for row in rows]
        assert_identical(evaluate(getattr(libdevice, f"{name}_{direction}"), *columns), want)


FLOATS = {"float": np.float32, "double": np.float64}
INTEGERS = {"int": np.int32, "uint": np.uint32, "ll": np.int64, "ull": np.uint64}


@pytest.mark.parametrize("direction", DIRECTIONS)
@on_targets
def test_directed_conversions(target, direction):
    random = np.random.default_rng(2)
    for real_name, real in FLOATS.items():
        for whole_name, whole in INTEGERS.items():
            limits = np.iinfo(whole)
            x = real([-2.5, -1.5, -0.25, 0.5, 1.5, 2.75, 3e9, 1e19, 1e30, -1e30])
            want = [min(max(DIRECTIONS[direction](value), limits.min), limits.max) for value in x.tolist()]
            got = evaluate(getattr(libdevice, f"{real_name}2{whole_name}_{direction}"), x, dtype=whole)
            assert got.tolist() == want
            if real is np.float32 or limits.bits == 64 or direction == "rn":
                n = random.integers(limits.min, limits.max, 40, whole)
                got = evaluate(getattr(libdevice, f"{whole_name}2{real_name}_{direction}"), n, dtype=real)
                assert got.tolist() == [round_fraction(Fraction(value), real, direction) for value in n.tolist()]
    x = random.uniform(-9, 9, 40)
    got = evaluate(getattr(libdevice, f"double2float_{direction}"), x, dtype=np.float32)
    assert got.tolist() == [round_fraction(Fraction(value), np.float32, direction) for value in x]


def low_24(x, signed):
    return (x + signed * 2**23) % 2**24 - signed * 2**23


@pytest.mark.parametrize("dtype", INTEGERS.values())
@on_targets
def test_integer_functions(target, dtype):
    limits = np.iinfo(dtype)
    bits, signed = limits.bits, limits.min < 0
    inputs = np.random.default_rng(3).integers(limits.min, limits.max, (3, 64), dtype)
    inputs[0, :4] = 0, 1, limits.min, limits.max
    cases = [
        ("clz", 1, lambda x: bits - (x % 2**bits).bit_length()),
        ("popc", 1, lambda x: (x % 2**bits).bit_count()),
        ("ffs", 1, lambda x: (x & -x).bit_length()),
        ("brev", 1, lambda x: int(f"{x % 2**bits:0{bits}b}"[::-1], 2)),
        ("mulhi", 2, lambda x, y: x * y >> bits),
        ("hadd", 2, lambda x, y: (x + y) >> 1),
        ("rhadd", 2, lambda x, y: (x + y + 1) >> 1),
    ]
    narrow_cases = [
        ("mul24", 2, lambda x, y: low_24(x, signed) * low_24(y, signed)),
        ("sad", 3, lambda x, y, z: abs(x - y) + z),
        (
            "byte_perm",
            3,
            lambda x, y, s: sum(((y << 32 | x % 2**32) >> 8 * (s >> 4 * i & 7) & 255) << 8 * i for i in range(4)),
        ),
    ]
    for name, arity, exact in cases + (narrow_cases if bits == 32 else []):
        got = evaluate(getattr(libdevice, name), *inputs[:arity]).view(f"u{bits // 8}")
        assert got.tolist() == [exact(*row) % 2**bits for row in inputs[:arity].T.tolist()], name


def test_bits_of_floats():
    x = edge_values(np.float64)[1:]
    low, high = x.view(np.int32).reshape(-1, 2).T
    assert_identical(evaluate(libdevice.double2loint, x, dtype=np.int32), low)
    assert_identical(evaluate(libdevice.double2hiint, x, dtype=np.int32), high)
    assert_identical(evaluate(libdevice.hiloint2double, high, low, dtype=np.float64), x)
    assert_identical(evaluate(libdevice.longlong_as_double, x.view(np.int64), dtype=np.float64), x)
    assert_identical(evaluate(libdevice.float_as_int, np.float32([1, -2]), dtype=np.int32), [0x3F800000, -(2**30)])
    assert_identical(evaluate(libdevice.int_as_float, np.int32([0x3F800000]), dtype=np.float32), [1])
    assert_identical(evaluate(libdevice.saturatef, np.float32([math.nan, -3, 0.25, 7])), [0, 0, 0.25, 1])
    assert_identical(evaluate(libdevice.llround, np.float64([-2.5, 2**40 + 0.5]), dtype=np.int64), [-3, 2**40 + 1])
    np.testing.assert_allclose(evaluate(libdevice.rcp64h, np.float64([3, -1e9])), [1 / 3, -1e-9], rtol=2**-19)


APPROXIMATIONS = {
    **{name: (getattr(tl, name), getattr(np, name)) for name in "exp exp2 log log2 sin cos sqrt floor ceil".split()},
    **{
        f"fast_{name}f": (getattr(libdevice, f"fast_{name}f"), getattr(np, name))
        for name in "exp log log2 log10 sin cos tan".split()
    },
    "fast_exp10f": (libdevice.fast_exp10f, lambda x: 10**x),
    "rsqrt": (tl.rsqrt, lambda x: x**-0.5),
    "rsqrt_rn": (libdevice.rsqrt_rn, lambda x: x**-0.5),
    "erf": (tl.erf, np.vectorize(math.erf)),
    "sigmoid": (tl.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
}


@pytest.mark.parametrize("name", APPROXIMATIONS)
@on_targets
def test_fast_functions(target, name):
    ours, exact = APPROXIMATIONS[name]
    x = np.linspace(0.01, 6, 100, dtype=np.float32)
    np.testing.assert_allclose(evaluate(ours, x), exact(x.astype(np.float64)), rtol=2e-6, atol=3e-7)


@on_targets
def test_functions_of_several_arguments(target):
    x, y, z = np.random.default_rng(4).uniform(0.5, 2, (3, 64)).astype(np.float32)
    assert_identical(evaluate(tl.div_rn, x, y), x / y)
    assert_identical(evaluate(tl.sqrt_rn, x), np.sqrt(x))
    assert_identical(evaluate(tl.fma, x, y, z), x.astype(np.longdouble) * y + z)
    np.testing.assert_allclose(evaluate(tl.fdiv, x, y), x / y, rtol=3e-7)
    np.testing.assert_allclose(evaluate(libdevice.fast_powf, x, y), x**y, rtol=2e-6)
    a, b = x.view(np.int32) * 7, y.view(np.int32) * 3
    assert_identical(
        evaluate(tl.umulhi, a, b).view(np.uint32), a.view(np.uint32).astype(np.uint64) * b.view(np.uint32) >> 32
    )


@on_targets
def test_literals_and_scalars_mix_with_tiles(target):
    @triton.jit
    def kernel(out, x_ptr, scalar):
        at = tl.arange(0, 4)
        x = tl.load(x_ptr + at)
        tl.store(out + at, libdevice.pow(x, 0.1) + libdevice.pow(2, x) + libdevice.atan2(scalar, x) + tl.sin(scalar))

    x, out = np.float64([0.5, 1, 2, 3]), np.zeros(4)
    kernel[(1,)](out, x, 0.0)
    np.testing.assert_allclose(out, x**0.1 + 2**x, rtol=1e-15)


@on_targets
def test_functions_that_branch_or_loop_work_in_combiners(target):
    @triton.jit
    def kernel(out, x_ptr):
        at = tl.arange(0, 24)
        x = tl.load(x_ptr + at)
        tl.store(out + at, tl.associative_scan(x, 0, lambda a, b: (a + b) % 7.0))
        tl.store(out + 24 + at, tl.map_elementwise(lambda a: tl.fma(tl.sin(a), 2, 1), x))

    x, out = np.arange(24, dtype=np.float32) * 30001, np.zeros((2, 24), np.float32)
    x[0] = 3
    kernel[(1,)](out, x)
    np.testing.assert_allclose(out, [np.cumsum(x) % 7, 2 * np.sin(x) + 1], atol=1e-6)


@pytest.mark.parametrize(
    ("function", "dtype", "message"),
    [
        (tl.exp, np.float16, "expected fp32 or fp64, but got fp16"),
        (libdevice.tanh, np.int32, "expected fp32 or fp64, but got int32"),
        (libdevice.clz, np.float32, "expected a 32- or 64-bit integer, but got fp32"),
        (libdevice.float2int_rn, np.float64, "expected fp32, but got fp64"),
    ],
)
def test_wrong_types_are_refused(function, dtype, message):
    with pytest.raises(triton.CompilationError, match=message):
        evaluate(function, np.ones(4, dtype))


def test_python_declares_all_of_libdevice():
    text = "".join(path.read_text() for path in ROOT.glob("prelude/libdevice*.py"))
    assert sorted(libdevice.__all__) == sorted(re.findall(r"^def ([a-z]\w*)", text, re.MULTILINE))


@triton.jit
def clamped(X, Logs, Tests, FLOOR: tl.constexpr, NANS: tl.constexpr):
    own = tl.arange(0, 8)
    x = tl.maximum(tl.load(X + own), FLOOR, NANS)
    tl.store(Logs + own, tl.log(x))
    tl.store(Tests + own, (x < 0.5) * 1 + (x <= 0.5) * 2 + (x == 0.5) * 4 + (x != 0.5) * 8 + (x > 0.5) * 16)


@on_targets
@pytest.mark.parametrize("nans", [tl.PropagateNan.NONE, tl.PropagateNan.ALL])
@pytest.mark.parametrize("floor", [-1.0, 0.0, 1e-7, 0.5, 0.75])
def test_a_clamp_settles_only_the_tests_below_it(target, floor, nans):
    x = np.float32([-np.inf, -2, 0, 1e-41, 0.5, 3, np.inf, np.nan])
    logs, tests = np.empty(8, np.float32), np.empty(8, np.int32)
    clamped[(1,)](x, logs, tests, floor, nans)
    y = (np.maximum if nans == tl.PropagateNan.ALL else np.fmax)(x, np.float32(floor))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(logs, np.log(y), rtol=2e-7)
    np.testing.assert_array_equal(tests, (y < 0.5) + 2 * (y <= 0.5) + 4 * (y == 0.5) + 8 * (y != 0.5) + 16 * (y > 0.5))
