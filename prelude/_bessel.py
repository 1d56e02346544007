"""Bessel functions. Near 0 they are even or odd, and up to 8 their pieces are centred on the zeros. Above, they are an
amplitude times a sine."""

import naiad.language as tl

from ._coefficients import (
    _amplitude0_coefficients,
    _amplitude1_coefficients,
    _half_pi,
    _i0_coefficients,
    _i0_pieces,
    _i1_coefficients,
    _i1_pieces,
    _j0_coefficients,
    _j0_pieces,
    _j1_coefficients,
    _j1_pieces,
    _phase0_coefficients,
    _phase1_coefficients,
    _two_over_pi,
    _y0_coefficients,
    _y0_pieces,
    _y1_coefficients,
    _y1_pieces,
)
from ._exponential import _bounded_exp_parts, _exp_limit, _natural_log
from ._floats import (
    _abs,
    _at_most,
    _bits,
    _constant,
    _copysign,
    _divide,
    _fma,
    _is_finite,
    _is_infinite,
    _moderate_quotient,
    _moderate_root,
    _negate,
    _patched,
    _piecewise,
    _polynomial,
    _scale,
    _sqrt,
)
from ._trigonometric import _large_angle, _reduce_large_angle, _reduce_small_angle, _sine


def _oscillation(a, order, quadrants_ahead, reduce_angle):
    """Y of order 0 or 1 for a >= 8; J is one quadrant ahead."""
    inverse = _moderate_quotient(1.0, a)
    square = inverse * inverse
    amplitude = _polynomial(square, (_amplitude1_coefficients if order else _amplitude0_coefficients)(a))
    amplitude = _moderate_quotient(amplitude, _moderate_root(a, "nearest"))
    phase = inverse * _polynomial(square, (_phase1_coefficients if order else _phase0_coefficients)(a))
    r, quadrant = reduce_angle(a)
    high, low, _ = _half_pi(a)
    r, more = _reduce_small_angle((r - 0.5 * high) + (phase - 0.5 * low))
    return amplitude * _sine(r, quadrant + more + (quadrants_ahead - order))


def _with_oscillation(near, a, order, quadrants_ahead):
    result = _patched(near, a >= 8.0, lambda: _oscillation(a, order, quadrants_ahead, _reduce_small_angle))
    return _patched(
        result,
        a > _large_angle(a),
        lambda: tl.where(_is_infinite(a), 0.0, _oscillation(a, order, quadrants_ahead, _reduce_large_angle)),
        seldom=True,
    )


def _small_j0(x):
    return _polynomial(x * x, _j0_coefficients(x))


def _small_j1(x):
    return x * _polynomial(x * x, _j1_coefficients(x))


def _j0(x):
    a = _abs(x)
    return _with_oscillation(tl.where(a < 1.25, _small_j0(a), _piecewise(a, _j0_pieces(x))), a, 0, 1)


def _j1(x):
    a = _abs(x)
    result = _with_oscillation(tl.where(a < 2.0, _small_j1(a), _piecewise(a, _j1_pieces(x))), a, 1, 1)
    return tl.where(_bits(x) < 0, _negate(result), result)


def _logarithmic_term(x, first_kind):
    """2/pi log(x) J(x), for small x."""
    return _natural_log(x) * (first_kind * _two_over_pi(x)[0])


def _y0(x):
    small = _logarithmic_term(x, _small_j0(x)) + _polynomial(x * x, _y0_coefficients(x))
    return _with_oscillation(tl.where(x < 0.5, small, _piecewise(x, _y0_pieces(x))), x, 0, 0)


def _y1(x):
    regular = _fma(x, _polynomial(x * x, _y1_coefficients(x)), _logarithmic_term(x, _small_j1(x)))
    small = tl.where(x == 0, float("-inf"), regular - _divide(_two_over_pi(x)[0], x))
    return _with_oscillation(tl.where(x < 1.25, small, _piecewise(x, _y1_pieces(x))), x, 1, 0)


def _largest(x):
    return tl.max(x) if len(x.shape) else x


def _raise_order(n, x, previous, current):
    """Order n from orders 0 and 1. It is stable for Y, and for J while n is below x."""
    for k in range(1, _largest(n)):
        following = _fma((2.0 * k.to(x.dtype)) / x, current, -previous)
        moves = (k < n) & _is_finite(current)
        previous, current = tl.where(moves, current, previous), tl.where(moves, following, current)
    return tl.where(n < 0, float("nan"), tl.where(n == 0, previous, current))


def _lower_order(n, a, j0, j1):
    """J of order n >= a, from the ratios J(k) / J(k - 1). They converge from any start that is high enough."""
    highest = _largest(n)
    start = highest + 24 + (8 * _sqrt(highest.to(tl.float32))).to(tl.int32)
    ratio, product = _constant(a, 0.0), _constant(a, 1.0)
    for k in range(start, 1, -1):
        denominator = _fma(-a, ratio, 2.0 * k.to(a.dtype))
        ratio = a / tl.where(denominator == 0, 2.0**-60, denominator)
        product = tl.where(k <= n, product * ratio, product)
    return product * tl.where(_abs(j1) > _abs(j0), j1, j0 * a / _fma(-a, ratio, 2.0))


def _jn(n, x):
    a = _abs(x).to(tl.float64)  # the errors of a recurrence add up
    j0, j1 = _j0(a), _j1(a)
    falls = (n > 1) & (a <= n.to(tl.float64))
    result = tl.where(falls, _lower_order(tl.where(falls, n, 0), a, j0, j1), _raise_order(n, a, j0, j1)).to(x.dtype)
    return tl.where((_bits(x) < 0) & ((n & 1) != 0), _negate(result), result)


def _yn(n, x):
    wide = x.to(tl.float64)
    return _raise_order(n, wide, _y0(wide), _y1(wide)).to(x.dtype)


def _growth(a, pieces):
    """I of order 0 or 1 for a >= 8."""
    bounded = _at_most(a, _exp_limit(a))
    mantissa, n = _bounded_exp_parts(bounded)
    product = mantissa * _piecewise(_moderate_quotient(1.0, bounded), pieces)
    return _scale(_moderate_quotient(product, _moderate_root(bounded, "nearest"), "nearest"), n)


def _modified_bessel(a, near, far_pieces):
    return _patched(near, a >= 8.0, lambda: _growth(a, far_pieces))


def _i0(x):
    return _modified_bessel(_abs(x), _polynomial(x * x, _i0_coefficients(x)), _i0_pieces(x))


def _i1(x):
    a = _abs(x)
    return _copysign(_modified_bessel(a, a * _polynomial(x * x, _i1_coefficients(x)), _i1_pieces(x)), x)
