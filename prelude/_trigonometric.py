"""Circular functions and their inverses. An angle is reduced to r + quadrant * pi/2, with |r| up to pi/4."""

import naiad.language as tl

from ._coefficients import (
    _asin_coefficients,
    _atan_coefficients,
    _cos_coefficients,
    _cospi_coefficients,
    _half_pi,
    _pi,
    _sin_coefficients,
    _sinpi_coefficients,
    _tan_coefficients,
    _turns_per_radian,
    _two_over_pi,
)
from ._exponential import _odd_series
from ._floats import (
    _abs,
    _bias,
    _bits,
    _by_type,
    _copysign,
    _divide,
    _fma,
    _fraction_bits,
    _is_finite,
    _moderate_quotient,
    _moderate_root,
    _nearest_multiple,
    _negate,
    _patched,
    _polynomial,
    _rint,
    _signed,
    _unsigned,
)
from .standard import _log2


def _reduce_small_angle(x):
    whole, quadrant = _nearest_multiple(x, _two_over_pi(x)[0])
    for part in _half_pi(x):
        x = _fma(whole, -part, x)
    return x, quadrant


def _table_window(words, index, count):
    """words[index : index + count] for an index that is known only at run time: one round of selects per bit."""
    for level in reversed(range(_log2(len(words) - count) + 1)):
        step = 1 << level
        is_set = (index & step) != 0
        kept = min(len(words), count + step - 1)
        words = [
            tl.where(is_set, words[i + step], words[i]) if i + step < len(words) else words[i] for i in range(kept)
        ]
    return words


def _fraction_of_turn(a):
    """The fraction of a / (2 pi) as two words. Bits of 1 / (2 pi) that would only add whole turns are skipped."""
    bits = _unsigned(_bits(a))
    width, point = bits.dtype.primitive_bitwidth, _fraction_bits(a)
    significand = (bits & ((1 << point) - 1)) | (1 << point)
    skipped = (bits >> point) - (_bias(a) + point - width)  # the table begins with a word of zeros
    table = [tl.full((), word, bits.dtype) for word in _turns_per_radian(a)]
    words = _table_window(table, skipped >> _log2(width), 4)
    shift = skipped & (width - 1)
    first, second, third = [_op("shl", words[i], shift) | _op("shr", words[i + 1], width - shift) for i in range(3)]
    carried = _op("mulhi", significand, third)
    low = significand * second + carried
    return significand * first + _op("mulhi", significand, second) + (low < carried).to(bits.dtype), low


def _reduce_large_angle(x):
    """Payne and Hanek's method."""
    high, low = _fraction_of_turn(_abs(x))
    width = high.dtype.primitive_bitwidth
    quadrant = ((high + (1 << (width - 3))) >> (width - 2)).to(tl.int32)
    high, low = (high << 2) | (low >> (width - 2)), low << 2
    sign = _unsigned(_signed(high) >> (width - 1))
    high, low = high ^ sign, low ^ sign
    middle = high & ((1 << (width // 2)) - 1)
    top, middle, bottom = (high - middle).to(x.dtype), middle.to(x.dtype), low.to(x.dtype) * 2.0**-width
    unit, unit_tail = [part * 2.0**-width for part in _half_pi(x)[:2]]
    r = _fma(top, unit, _fma(middle, unit, _fma(top + middle, unit_tail, bottom * unit)))
    return tl.where((sign != 0) != (x < 0), -r, r), tl.where(x < 0, -quadrant, quadrant)


def _large_angle(x):
    """Beyond this, three parts of pi/2 are too few."""
    return _by_type(x, 2.0**16, 2.0**30)


def _of_angle(x, function):
    """`function(r, quadrant)`"""
    return _patched(
        function(*_reduce_small_angle(x)),
        _abs(x) > _large_angle(x),
        lambda: tl.where(_is_finite(x), function(*_reduce_large_angle(x)), float("nan")),
        seldom=True,
    )


def _by_quadrant(sine, cosine, quadrant):
    value = tl.where((quadrant & 1) != 0, cosine, sine)
    return tl.where((quadrant & 2) != 0, _negate(value), value)


def _sine(r, quadrant):
    cosine = _fma(r * r, _polynomial(r * r, _cos_coefficients(r)), 1.0)
    return _by_quadrant(_odd_series(r, _sin_coefficients(r)), cosine, quadrant)


def _sin(x):
    return tl.where(x == 0, x, _of_angle(x, _sine))


def _cos(x):
    return _of_angle(x, lambda r, quadrant: _sine(r, quadrant + 1))


def _tangent(r, quadrant):
    square = r * r
    excess = square * _polynomial(square, _tan_coefficients(r))
    tangent = _fma(r, excess, r)
    lost = _fma(r, excess, r - tangent)
    inverse = -_moderate_quotient(1.0, tangent)
    refined = _fma(inverse, _fma(inverse, lost, _fma(inverse, tangent, 1.0)), inverse)
    return tl.where((quadrant & 1) != 0, refined, tangent)


def _tan(x):
    return tl.where(x == 0, x, _of_angle(x, _tangent))


def _sine_of_half_turns(x, quadrants_ahead):
    x = _fma(_rint(0.5 * x), -2.0, x)
    whole, quadrant = _nearest_multiple(x, 2.0)
    f = _fma(whole, -0.5, x)
    square = f * f
    high, low = _pi(x)
    sine = _fma(f, high, f * _fma(square, _polynomial(square, _sinpi_coefficients(x)), low))
    cosine = _fma(square, _polynomial(square, _cospi_coefficients(x)), 1.0)
    return _by_quadrant(sine, cosine, quadrant + quadrants_ahead)


def _sinpi(x):
    result = _sine_of_half_turns(x, 0)
    return tl.where(result == 0, _copysign(result, x), result)


def _cospi(x):
    result = _sine_of_half_turns(x, 1)
    return tl.where(result == 0, 0.0, result)


def _quarter_turns_plus(count, angle):
    """count * pi/2 + angle"""
    high, low, _ = _half_pi(angle)
    return (angle + count * low) + count * high


def _arcsine_parts(a):
    """asin(a), or where a is near 1, half of acos(a)."""
    is_near_one = a > 0.5625
    square = tl.where(is_near_one, _fma(a, -0.5, 0.5), a * a)
    s = tl.where(is_near_one, _moderate_root(square, "nearest"), a)
    return _fma(s, square * _polynomial(square, _asin_coefficients(a)), s), is_near_one


def _asin(x):
    angle, is_near_one = _arcsine_parts(_abs(x))
    return _copysign(tl.where(is_near_one, _quarter_turns_plus(1, -2.0 * angle), angle), x)


def _acos(x):
    angle, is_near_one = _arcsine_parts(_abs(x))
    near_one = tl.where(x < 0, _quarter_turns_plus(2, -2.0 * angle), 2.0 * angle)
    return tl.where(is_near_one, near_one, _quarter_turns_plus(1, _negate(_copysign(angle, x))))


def _arctangent(slope, is_diagonal):
    """For a slope up to 1. The diagonal gives pi/4 correctly rounded, also where it is one infinity over another."""
    return tl.where(is_diagonal, 0.5 * _half_pi(slope)[0], _odd_series(slope, _atan_coefficients(slope)))


def _atan(x):
    a = _abs(x)
    angle = _arctangent(tl.where(a > 1, _moderate_quotient(1.0, a), a), a == 1)
    return _copysign(tl.where(a > 1, _quarter_turns_plus(1, -angle), angle), x)


def _atan2(y, x):
    rise, run = _abs(y), _abs(x)
    is_steep = rise > run
    slope = _divide(tl.where(is_steep, run, rise), tl.where(is_steep, rise, run))
    angle = tl.where((rise == 0) & (run == 0), 0.0, _arctangent(slope, rise == run))
    points_left = _bits(x) < 0
    count = tl.where(is_steep, 1.0, tl.where(points_left, 2.0, 0.0)).to(x.dtype)
    return _copysign(_quarter_turns_plus(count, tl.where(is_steep != points_left, -angle, angle)), y)
