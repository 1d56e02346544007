"""Roots, norms, remainders, and the functions that take a float apart."""

import naiad.language as tl

from ._exponential import _log_special_cases
from ._floats import (
    _abs,
    _bias,
    _bits,
    _constant,
    _copysign,
    _decompose,
    _exact_product,
    _exact_sum,
    _fma,
    _fraction_bits,
    _from_bits,
    _is_finite,
    _is_infinite,
    _is_regular,
    _negate,
    _patched,
    _power_of_two,
    _rint,
    _scale,
    _sqrt,
)
from .reductions import _any


def _rsqrt(x):
    return _op("rsqrt", x) if x.dtype == tl.float32 else 1.0 / _sqrt(x)


def _cube_root_parts(x):
    """|x| as m * 8^n, and nearly 1 / cbrt(m): to 20 bits in fp32 and 40 in fp64."""
    mantissa, exponent = _decompose(_abs(x), 1.0)
    n = (exponent + 1200) // 3 - 400
    m = mantissa * _power_of_two(x, exponent - 3 * n)
    inverse = _op("exp2", _op("log2", m.to(tl.float32)) * (-1 / 3)).to(x.dtype)
    return m, n, _refine_inverse_cube_root(m, inverse) if x.dtype == tl.float64 else inverse


def _newton_residual(root, factor, target):
    """root^2 * factor - target, where they nearly cancel."""
    square, lost = _exact_product(root, root)
    return _fma(lost, factor, _fma(square, factor, -target))


def _refine_inverse_cube_root(m, inverse):
    factor, lost = _exact_product(m, inverse)
    excess = _fma(lost, inverse * inverse, _newton_residual(inverse, factor, 1.0))
    return _fma(excess, inverse * (-1 / 3), inverse)


def _cbrt(x):
    m, n, inverse = _cube_root_parts(x)
    root = m * (inverse * inverse)
    root = _fma(_newton_residual(root, root, m), inverse * inverse * (-1 / 3), root)
    return tl.where(_is_regular(x), _copysign(root * _power_of_two(x, n), x), x)


def _rcbrt(x):
    m, n, inverse = _cube_root_parts(x)
    special = tl.where(x == 0, float("inf"), tl.where(x == x, 0.0, x))
    return _copysign(tl.where(_is_regular(x), _refine_inverse_cube_root(m, inverse) * _power_of_two(x, -n), special), x)


def _scale_together(values):
    """The values times 2^-n, so that their squares neither overflow nor vanish; n; and whether one is infinite."""
    largest = _abs(values[0])
    for value in values[1:]:
        largest = _op("max", largest, _abs(value))
    bias = _bias(largest)
    n = _op("min", (_bits(largest) >> _fraction_bits(largest)).to(tl.int32) - bias, bias - 1)
    n = _op("max", n, 1 - bias)
    return [value * _power_of_two(largest, -n) for value in values], n, _is_infinite(largest)


def _norm(values):
    scaled, n, is_infinite = _scale_together(values)
    total = scaled[0] * scaled[0]
    for value in scaled[1:]:
        total = _fma(value, value, total)
    return tl.where(is_infinite, float("inf"), _sqrt(total) * _power_of_two(total, n))


def _inverse_norm(values):
    scaled, n, is_infinite = _scale_together(values)
    total, tail = _exact_product(scaled[0], scaled[0])
    for value in scaled[1:]:
        square, square_tail = _exact_product(value, value)
        total, lost = _exact_sum(total, square)
        tail = tail + (square_tail + lost)
    guess = _rsqrt(total)
    refined = _fma(_fma(tail, guess * guess, _newton_residual(guess, total, 1.0)), -0.5 * guess, guess)
    return tl.where(is_infinite, 0.0, tl.where(total == 0, guess, refined) * _power_of_two(total, -n))


def _ldexp(x, n):
    mantissa, exponent = _decompose(_abs(x), 1.0)
    limit = 2 * _bias(x) - 2
    total = tl.minimum(tl.maximum(exponent + tl.minimum(tl.maximum(n, -2 * limit), 2 * limit), -limit), limit)
    return tl.where(_is_regular(x), _copysign(_scale(mantissa, total), x), x)


def _ilogb(x):
    special = tl.where(_is_infinite(x), 2**31 - 1, -(2**31))
    return tl.where(_is_regular(x), _decompose(_abs(x), 1.0)[1], special)


def _logb(x):
    return _log_special_cases(_abs(x), _decompose(_abs(x), 1.0)[1].to(x.dtype))


def _nextafter(x, y):
    bits = _bits(x)
    moved = _from_bits(tl.where((x < y) == (x > 0), bits + 1, bits - 1))
    moved = tl.where(x == 0, _copysign(_from_bits(_constant(bits, 1)), y), moved)
    return tl.where(x == y, y, tl.where((x != x) | (y != y), float("nan"), moved))


def _round(x):
    """Ties go away from zero."""
    return _op("round", _op("add", x, _copysign(_constant(x, 0.5), x), rounding="zero"), rounding="zero")


def _subtract_multiple(a, b):
    """a mod b, exactly, where the quotient is small enough to be right within 1."""
    rest = _fma(_negate(_rint(a / b)), b, a)
    return tl.where(rest < 0, rest + b, rest)


def _long_modulo(a, b, step):
    """Each round takes so many leading bits off the quotient."""
    rest = tl.where(_is_finite(a) & (b > 0), a, float("nan"))
    while _any(rest >= b):
        gap = _decompose(rest, 1.0)[1] - _decompose(b, 1.0)[1]
        rest = tl.where(rest >= b, _subtract_multiple(rest, _ldexp(b, tl.maximum(gap - step, 0))), rest)
    return rest


def _modulo(a, b):
    """For magnitudes."""
    step = _fraction_bits(a) - 4
    rest = tl.where(a < b, a, _subtract_multiple(a, b))
    return _patched(rest, ~(a < b * 2.0**step), lambda: _long_modulo(a, b, step))


def _fmod(x, y):
    return _copysign(_modulo(_abs(x), _abs(y)), x)


def _remainder(x, y):
    b = _abs(y)
    rest = _modulo(_abs(x), 2.0 * b)  # twice, to learn whether the quotient is odd
    is_odd = rest >= b
    rest = tl.where(is_odd, rest - b, rest)
    rest = tl.where((2.0 * rest > b) | (is_odd & (2.0 * rest == b)), rest - b, rest)
    return tl.where(_bits(x) < 0, _negate(rest), rest)
