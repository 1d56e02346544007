"""What the math functions are built from. One text serves fp32 and fp64: the type of `x` picks the constants.

`*`, `/` and `+` may be fused or approximated by a target. Where a rounding error is recovered afterwards, the
functions here that round exactly once are used instead.
"""

import naiad.language as tl

from .reductions import _any


def _by_type(x, single, double):
    return double if x.dtype.primitive_bitwidth == 64 else single


def _fraction_bits(x):
    return _by_type(x, 23, 52)


def _bias(x):
    return _by_type(x, 127, 1023)


def _constant(x, value):
    return tl.full(x.shape, value, x.dtype)


def _bits(x):
    return x.to(_by_type(x, tl.int32, tl.int64), bitcast=True)


def _from_bits(bits):
    return bits.to(_by_type(bits, tl.float32, tl.float64), bitcast=True)


def _signed(word):
    return word.to(_by_type(word, tl.int32, tl.int64))


def _unsigned(word):
    return word.to(_by_type(word, tl.uint32, tl.uint64))


def _fma(x, y, z):
    return _op("fma", x, y, z)


def _multiply(x, y):
    return _op("mul", x, y, rounding="nearest")


def _divide(x, y):
    return _op("div", x, y, rounding="nearest")


def _sqrt(x):
    return _op("sqrt", x, rounding="nearest")


def _moderate_quotient(x, y, rounding=None):
    """Quicker on a GPU. y and 1 / y are normal; unless it is to be rounded, y may also be zero or infinite."""
    return _op("div", x, y, rounding=rounding, moderate=True)


def _moderate_root(x, rounding=None):
    """Quicker on a GPU. x is not subnormal, nor infinite if the root is to be rounded."""
    return _op("sqrt", x, rounding=rounding, moderate=True)


def _rint(x):
    return _op("round", x, rounding="nearest")


def _abs(x):
    return _op("abs", x)


def _negate(x):
    """Unlike 0 - x, it changes the sign of a zero."""
    return _op("neg", x)


def _at_most(x, limit):
    """NaN stays."""
    return _op("min", x, limit, propagate_nan=True)


def _clamp(x, low, high):
    return _at_most(_op("max", x, low, propagate_nan=True), high)


def _is_finite(x):
    return _abs(x) < float("inf")


def _is_infinite(x):
    return _abs(x) == float("inf")


def _copysign(magnitude, sign):
    return _from_bits(_bits(_abs(magnitude)) | (_bits(sign) & _by_type(sign, -(2**31), -(2**63))))


def _exact_product(x, y):
    """The rounded product and what rounding lost."""
    product = _multiply(x, y)
    return product, _fma(x, y, _negate(product))


def _ordered_sum(large, small):
    """The rounded sum and what rounding lost, if `large` is zero or has the larger exponent."""
    total = _op("add", large, small, rounding="nearest")
    return total, (large - total) + small


def _exact_sum(x, y):
    total = _op("add", x, y, rounding="nearest")
    y_part = total - x
    return total, (x - (total - y_part)) + (y - y_part)


def _times(x, constant):
    """By a constant that is given as a sum."""
    return _fma(x, constant[0], x * constant[1])


def _nearest_multiple(x, scale):
    """The whole number nearest to x * scale, as a float and as an int32, if it is below 2^22 (2^31 in fp64).

    Adding a large number leaves it in the low bits, which is quicker than a conversion.
    """
    shift = 1.5 * 2.0 ** _fraction_bits(x)
    shifted = _fma(x, scale, shift)
    return shifted - shift, _bits(shifted).to(tl.int32) - _by_type(x, 0x4B400000, 0)


def _power_of_two(x, n):
    """In the type of x. The result must be normal."""
    return _from_bits((n + _bias(x)).to(_by_type(x, tl.int32, tl.int64)) << _fraction_bits(x))


def _scale(x, n):
    """x * 2^n, rounded once, for x near 1 and n within twice the range of exponents."""
    half = n >> 1
    return _multiply(x * _power_of_two(x, half), _power_of_two(x, n - half))


def _decompose(x, lowest, as_float=False, is_normal=False):
    """A positive, finite x as m * 2^e, with m from `lowest` up to twice that. e is an int32, or else of x's type."""
    width = _fraction_bits(x)
    is_subnormal = tl.full(x.shape, False, tl.int1) if is_normal else x < _constant(x, 2.0 ** (1 - _bias(x)))
    bits = _bits(tl.where(is_subnormal, x * 2.0**width, x))
    field = (bits - _bits(_constant(x, lowest))) & -(1 << width)
    mantissa = _from_bits(bits - field)
    if as_float and x.dtype == tl.float32:
        return mantissa, _fma(field.to(x.dtype), 2.0**-width, tl.where(is_subnormal, -1.0 * width, 0.0))
    exponent = (field >> width).to(tl.int32)
    exponent = tl.where(is_subnormal, exponent - width, exponent)
    return mantissa, exponent.to(x.dtype) if as_float else exponent


def _is_regular(x):
    """Neither zero, infinite nor NaN."""
    return (x != 0) & _is_finite(x)


def _patched(result, mask, function, seldom=False):
    """`function()` where the mask is set. It is not computed unless needed: on a GPU, by the thread's own elements."""
    if _any(mask):
        result = (_seldom_where if seldom else tl.where)(mask, function(), result)
    return result


def _polynomial(x, coefficients):
    """Highest power first."""
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = _fma(x, total, coefficient)
    return total


def _piecewise(x, pieces):
    """Each piece is its start, a centre given as a sum, and a polynomial in the distance from that."""
    result = None
    for start, centre, coefficients in pieces:
        distance = x - centre[0] - centre[1] if centre[1] else x - centre[0]
        value = _polynomial(distance, coefficients)
        result = value if result is None else tl.where(x >= start, value, result)
    return result


def _round_to_tf32(x):
    """To the nearest, ties to even."""
    bits = x.to(tl.uint32, bitcast=True)
    rounded = (bits + 0xFFF + (bits >> 13 & 1)) >> 13 << 13
    return tl.where(x == x, rounded.to(tl.float32, bitcast=True), x)
