"""Exponentials, logarithms, powers and the hyperbolic functions."""

import naiad.language as tl

from ._coefficients import (
    _atanh_coefficients,
    _atanh_tail_coefficients,
    _exp_coefficients,
    _ln_2,
    _ln_10,
    _log1p_coefficients,
    _log2_e,
    _log10_2,
    _log10_e,
    _sinh_coefficients,
    _tanh_coefficients,
    _two_thirds,
)
from ._floats import (
    _abs,
    _at_most,
    _bits,
    _by_type,
    _clamp,
    _constant,
    _copysign,
    _decompose,
    _exact_product,
    _exact_sum,
    _fma,
    _is_finite,
    _moderate_quotient,
    _moderate_root,
    _multiply,
    _nearest_multiple,
    _negate,
    _ordered_sum,
    _polynomial,
    _power_of_two,
    _rint,
    _scale,
    _unsigned,
)


def _exp_limit(x):
    """Far enough past overflow and underflow that a moderate factor cannot bring the result back."""
    return _by_type(x, 150.0, 1100.0)


def _expm1_rest(r, tail):
    """exp(r + tail) - 1 - r, for |r| up to log(2) / 2."""
    whole = r + tail
    return _fma(whole * whole, _polynomial(whole, _exp_coefficients(r)), tail)


def _exp_near_zero(r, tail):
    head, lost = _ordered_sum(1.0, r)
    return head + (lost + _expm1_rest(r, tail))


def _reduce_exponent(x):
    """x, which is within the limit, as r + tail + n log(2)."""
    whole, n = _nearest_multiple(x, _log2_e(x)[0])
    high, low = _ln_2(x)
    return _fma(whole, -high, x), whole * -low, n


def _bounded_exp_parts(x, tail=None):
    """exp(x + tail) as m * 2^n, so that it may be multiplied before it overflows. x is within the limit."""
    r, low, n = _reduce_exponent(x)
    return _exp_near_zero(r, low if tail is None else low + tail), n


def _exp_parts(x, tail=None):
    """The same for any x."""
    limit = _exp_limit(x)
    return _bounded_exp_parts(_clamp(x, -limit, limit), None if tail is None else tl.where(_abs(x) < limit, tail, 0.0))


def _exp(x):
    if x.dtype == tl.float64:
        return _scale(*_exp_parts(x))
    # 2^n stays normal. Whatever lies beyond is left in the fraction, and overflows or vanishes there.
    high, low = _log2_e(x)
    whole, n = _nearest_multiple(_clamp(x, -87.0, 88.0), high)
    return _op("exp2", _fma(x, low, _fma(x, high, _negate(whole)))) * _power_of_two(x, n)


def _exp2(x):
    if x.dtype == tl.float32:
        return _op("exp2", x, rounding="nearest")
    x = _clamp(x, -_exp_limit(x), _exp_limit(x))
    whole, n = _nearest_multiple(x, 1.0)
    high, low = _ln_2(x)
    r, lost = _exact_product(x - whole, high)
    return _scale(_exp_near_zero(r, _fma(x - whole, low, lost)), n)


def _exp10(x):
    high, low = _ln_10(x)
    product, lost = _exact_product(x, high)
    return _scale(*_exp_parts(product, _fma(x, low, lost)))


def _expm1(x):
    r, tail, n = _reduce_exponent(_clamp(x, -40.0, _by_type(x, 89.0, 710.0)))
    half = _power_of_two(x, n - 1)  # the whole power may overflow where the result does not
    head, lost = _exact_sum(half - 0.5, half * r)
    result = 2.0 * (head + _fma(half, _expm1_rest(r, tail), lost))
    return tl.where(_abs(x) < 2.0**-60, x, result)


def _half_exp(x):
    mantissa, n = _exp_parts(x)
    return _scale(mantissa, n - 1)


def _cosh(x):
    half = _half_exp(_abs(x))
    return half + _moderate_quotient(0.25, half)


def _odd_series(x, coefficients):
    """x + x^3 P(x^2)"""
    square = x * x
    return _fma(x, square * _polynomial(square, coefficients), x)


def _sinh(x):
    a = _abs(x)
    half = _half_exp(a)
    return _copysign(tl.where(a < 1.0, _odd_series(a, _sinh_coefficients(x)), half - _moderate_quotient(0.25, half)), x)


def _tanh(x):
    a = _abs(x)
    growth = _exp(2.0 * a) if x.dtype == tl.float64 else _op("exp2", _at_most(a, 10.0) * (2 * _log2_e(x)[0]))
    far = _fma(_moderate_quotient(1.0, growth + 1.0), -2.0, 1.0)
    return _copysign(tl.where(a < 0.75, _odd_series(a, _tanh_coefficients(x)), far), x)


def _log1p_rest(f):
    """log(1 + f) - f, for f from -1/3 to 1/3."""
    if f.dtype == tl.float32:
        return f * f * _polynomial(f, _log1p_coefficients(f))
    # With s = f / (2 + f), log(1 + f) = 2 atanh(s) and 2 s = f - s f. The series in s is a third as long.
    s = f / (2.0 + f)
    square = s * s
    half_f_squared = 0.5 * f * f
    return _fma(s, _fma(square, _polynomial(square, _atanh_coefficients(f)), half_f_squared), -half_f_squared)


def _log_parts(x, is_normal=False):
    """x as (1 + f) * 2^e, with e as a float."""
    mantissa, exponent = _decompose(x, 2 / 3, as_float=True, is_normal=is_normal)
    return mantissa - 1.0, exponent


def _log_special_cases(x, result):
    # As unsigned words, NaN and all negative numbers lie above infinity. The fma gives NaN for those.
    infinity = _constant(x, float("inf"))
    result = tl.where(_unsigned(_bits(x)) < _unsigned(_bits(infinity)), result, _fma(x, infinity, infinity))
    return tl.where(x == 0, float("-inf"), result)


def _assemble_log(f, exponent, rest):
    high, low = _ln_2(f)
    return _fma(exponent, high, f + _fma(exponent, low, rest))


def _log_of_parts(f, exponent):
    if f.dtype == tl.float64:
        return _assemble_log(f, exponent, _log1p_rest(f))
    # ln 2 rounds so well to fp32 that its tail is not needed.
    return _fma(exponent, _ln_2(f)[0], _fma(f * _polynomial(f, _log1p_coefficients(f)), f, f))


def _natural_log(x):
    return _log_special_cases(x, _log_of_parts(*_log_parts(x)))


def _rough_log(x):
    """Of a normal x. In fp32 it is the hardware's, whose error near 1 is absolute."""
    return _op("log2", x, moderate=True) * _ln_2(x)[0] if x.dtype == tl.float32 else _log_of_normal(x)


def _log_of_normal(x):
    return _log_of_parts(*_log_parts(x, is_normal=True))


def _binary_log(x):
    f, exponent = _log_parts(x)
    high, low = _log2_e(x)
    return _log_special_cases(x, exponent + _fma(f, high, _fma(_log1p_rest(f), high, f * low)))


def _decimal_log(x):
    high, low = _log10_e(x)
    if x.dtype == tl.float32:
        f, exponent = _log_parts(x)
        octave, octave_tail = _log10_2(x)
        tail = _fma(_log1p_rest(f), high, _fma(f, low, exponent * octave_tail))
        return _log_special_cases(x, _fma(exponent, octave, _fma(f, high, tail)))
    head, tail = _extended_log(x)
    return _log_special_cases(x, _fma(head, high, _fma(tail, high, head * low)))


def _log1p(x):
    u = 1.0 + x
    f, exponent = _log_parts(u, is_normal=True)
    result = _assemble_log(f, exponent, _log1p_rest(f) + _moderate_quotient(x - (u - 1.0), u))
    return tl.where(x == 0, x, _log_special_cases(u, result))


def _extended_log(x):
    """log(x) as a sum, with about ten bits more than the type has, for a positive, finite x."""
    mantissa, exponent = _decompose(x, 0.5**0.5)
    f = mantissa - 1.0
    reciprocal = _moderate_quotient(1.0, mantissa + 1.0)
    s = _multiply(f, reciprocal)
    s_tail = _fma(_negate(s), f, _fma(s, -2.0, f)) * reciprocal
    # log(mantissa) = 2 s + s^3 (2/3 + s^2 P(s^2))
    square, square_tail = _exact_product(s, s)
    cube, cube_tail = _exact_product(square, s)
    cube_tail = _fma(3.0 * square, s_tail, _fma(square_tail, s, cube_tail))
    high, low = _two_thirds(x)
    factor, factor_tail = _ordered_sum(high, _fma(square, _polynomial(square, _atanh_tail_coefficients(x)), low))
    term, term_tail = _exact_product(cube, factor)
    tail = _fma(s_tail, 2.0, _fma(cube, factor_tail, _fma(cube_tail, factor, term_tail)))
    head, lost = _ordered_sum(2.0 * s, term)
    octaves, octaves_tail = _exact_product(exponent.to(x.dtype), _ln_2(x)[0])
    head, also_lost = _ordered_sum(octaves, head)
    return _ordered_sum(head, _fma(exponent.to(x.dtype), _ln_2(x)[1], octaves_tail) + (tail + lost + also_lost))


def _pow(x, y, y_is_odd):
    a = _abs(x)
    head, tail = _extended_log(a)
    product, lost = _exact_product(y, _log_special_cases(a, head))
    result = _scale(*_exp_parts(product, _fma(y, tail, lost)))
    result = tl.where((y == 0) | (x == 1) | ((a == 1) & (y == y)), 1.0, result)
    result = tl.where(y_is_odd, _copysign(result, x), result)
    return tl.where((x < 0) & _is_finite(x) & (_rint(y) != y), float("nan"), result)


def _is_odd(y):
    return _abs(_fma(_rint(0.5 * y), -2.0, y)) == 1


def _log1p_or_log_of_twice(x, near):
    """log1p(near), which tends to log(2 x), without overflow."""
    is_large = x > 2.0**60
    return _log1p(tl.where(is_large, x, near)) + tl.where(is_large, _constant(x, _ln_2(x)[0]), 0.0)


def _asinh(x):
    a = _abs(x)
    return _copysign(
        _log1p_or_log_of_twice(
            a, _fma(a, _moderate_quotient(a, 1.0 + _moderate_root(_fma(a, a, 1.0), "nearest"), "nearest"), a)
        ),
        x,
    )


def _acosh(x):
    excess = x - 1.0
    return tl.where(
        x < 1, float("nan"), _log1p_or_log_of_twice(x, excess + _moderate_root(_fma(excess, x, excess), "nearest"))
    )


def _atanh(x):
    a = _abs(x)
    result = 0.5 * _log1p(_fma(2.0 * a, _moderate_quotient(a, 1.0 - a, "nearest"), 2.0 * a))
    return tl.where(a > 1, float("nan"), _copysign(tl.where(a == 1, float("inf"), result), x))
