"""The error function and its relatives, and the gamma function."""

import naiad.language as tl

from ._coefficients import (
    _erf_coefficients,
    _erfcx_coefficients,
    _erfinv_pieces,
    _erfinv_tail_pieces,
    _inverse_gamma_coefficients,
    _lgamma_pieces,
    _log2_erfc_coefficients,
    _log_sqrt_two_pi,
    _pi,
    _sqrt_2,
    _stirling_coefficients,
)
from ._exponential import (
    _exp_parts,
    _expm1_rest,
    _extended_log,
    _log_of_normal,
    _natural_log,
    _reduce_exponent,
    _rough_log,
)
from ._floats import (
    _abs,
    _at_most,
    _by_type,
    _clamp,
    _constant,
    _copysign,
    _divide,
    _exact_product,
    _exact_sum,
    _fma,
    _is_finite,
    _is_infinite,
    _moderate_quotient,
    _multiply,
    _negate,
    _ordered_sum,
    _patched,
    _piecewise,
    _polynomial,
    _power_of_two,
    _rint,
    _scale,
    _sqrt,
    _times,
)
from ._trigonometric import _sinpi


def _erf_near_zero(x):
    return _fma(x, _polynomial(x * x, _erf_coefficients(x)), x)


def _erf(x):
    a = _abs(x)
    exponent = _polynomial(_at_most(a, _by_type(x, 4.0, 6.0)) - 1.0, _log2_erfc_coefficients(x))
    return _copysign(tl.where(a < 1.0, _erf_near_zero(a), 1.0 - tl.exp2(exponent)), x)


def _scaled_erfc(a, may_be_huge=False):
    """exp(a^2) erfc(a) for a finite a >= 0. Times 1 + 2a it is nearly flat in (a - 3) / (a + 3), out to infinity."""
    bounded = _at_most(a, 2.0**60) if may_be_huge else a
    excess = _polynomial(_moderate_quotient(bounded - 3.0, bounded + 3.0, "nearest"), _erfcx_coefficients(a))
    inverse = 1.0 / (a + 0.5) if may_be_huge else _moderate_quotient(1.0, a + 0.5)
    guess = _fma(excess, 0.5 * inverse, 0.5 * inverse)
    residual = _fma(guess, -0.5, _fma(excess, 0.5, _fma(_negate(guess), a, 0.5)))
    return _fma(residual, inverse, guess)


def _within_reach(x, spread):
    """|x|, cut off where exp(spread * x^2) has overflowed or vanished."""
    return _at_most(_abs(x), (_by_type(x, 106.0, 748.0) / abs(spread)) ** 0.5)


def _gaussian_times(a, spread, factor):
    """factor * exp(spread * a^2), where spread is a power of two and a is within reach."""
    exponent, lost = _exact_product(spread * a, a)
    r, tail, n = _reduce_exponent(exponent)
    product = _fma(factor, r + _expm1_rest(r, tail + lost), factor)
    offset = 64 if spread < 0 else -64  # keeps the power normal
    return _multiply(product * _power_of_two(a, n + offset), 2.0**-offset)


def _erfcx(x):
    a = _abs(x)
    positive = tl.where(a < 2.0**-60, 1.0, tl.where(_is_infinite(a), 0.0, _scaled_erfc(a, may_be_huge=True)))
    return _patched(positive, x < 0, lambda: _gaussian_times(_within_reach(x, 1.0), 1.0, 2.0) - positive)


def _erfc(x):
    a = _within_reach(x, -1.0)
    tail = _gaussian_times(a, -1.0, _scaled_erfc(a))
    return tl.where(_abs(x) < 0.5, 1.0 - _erf_near_zero(x), tl.where(x < 0, 2.0 - tail, tail))


def _normcdf(x):
    z = _times(0.5 * _clamp(x, -64.0, 64.0), _sqrt_2(x))
    tail = _gaussian_times(_within_reach(x, -0.5), -0.5, 0.5 * _scaled_erfc(_abs(z)))
    return tl.where(_abs(z) < 0.5, _fma(_erf_near_zero(z), 0.5, 0.5), tl.where(x > 0, 1.0 - tail, tail))


def _outer_erfinv_ratio(w, complement, reach):
    if reach > 8.0:  # the complement may be subnormal
        w = -_natural_log(complement)
    tails = [piece for piece in _erfinv_tail_pieces(w) if piece[0] < reach]
    ratio = _piecewise(w, _erfinv_pieces(w)[1:])
    if len(tails):
        ratio = tl.where(w < 16.0, ratio, _piecewise(_sqrt(w), tails))
    return tl.where(complement > 0, ratio, tl.where(complement == 0, float("inf"), float("nan")))


def _inverse_erf(x, complement, reach, log=_rough_log):
    """erfinv(x), given 1 - x^2. Its ratio to x is smooth in w = -log(1 - x^2), and sqrt(w) stays below `reach`."""
    pieces = _erfinv_pieces(x)
    w = -log(complement)
    is_outer = ~(complement > 2.718281828459045 ** -pieces[1][0])
    ratio = _piecewise(w, pieces[:1])
    return x * _patched(ratio, is_outer, lambda: _outer_erfinv_ratio(w, complement, reach), seldom=reach > 4.0)


def _erfinv(x):
    return _inverse_erf(x, _fma(_negate(x), x, 1.0), _by_type(x, 4.0, 8.0))


def _erfcinv(y):
    return _inverse_erf(1.0 - y, y * (2.0 - y), 32.0, _log_of_normal)


def _normcdfinv(p):
    root = _inverse_erf(2.0 * p - 1.0, 4.0 * p * (1.0 - p), 32.0)
    return tl.where(_is_finite(root), _times(root, _sqrt_2(p)), root)


def _stirling_rest(a):
    """lgamma(a) - (a - 1/2) log(a) + a - log(2 pi) / 2, for a >= 4."""
    inverse = _moderate_quotient(1.0, a)
    return inverse * _polynomial(inverse * inverse, _stirling_coefficients(a))


def _lgamma_from_two(a, log_a):
    near = (a - 1.0) * (a - 2.0) * _piecewise(a, _lgamma_pieces(a)[-1:])
    far = _fma(a - 0.5, log_a - 1.0, _stirling_rest(a) + (_log_sqrt_two_pi(a)[0] - 0.5))
    return tl.where(a < 4.0, near, far)


def _reflected_lgamma(a, positive):
    """lgamma(-a), given lgamma(a)."""
    reflected = _log_of_normal(_moderate_quotient(_pi(a)[0], _abs(a * _sinpi(a)), "nearest")) - positive
    return tl.where(_rint(a) == a, float("inf"), reflected)


def _lgamma(x):
    """Up to 4, the zeros at 1 and 2 are factored out. Below -1/2, the reflection formula is used."""
    a = _abs(x)
    log_a = _natural_log(a)
    is_small = a < 0.5
    zeros = tl.where(is_small, x * (x - 1.0), (a - 1.0) * (a - 2.0))
    near = zeros * _piecewise(tl.where(is_small, x + 1.0, a), _lgamma_pieces(x)[:-1])
    positive = _patched(tl.where(is_small, near - log_a, near), a >= 2.0, lambda: _lgamma_from_two(a, log_a))
    result = _patched(positive, x <= -0.5, lambda: _reflected_lgamma(a, positive))
    return tl.where(result == 0, 0.0, result)


def _gamma_near_zero(x):
    """For |x| < 4: from 1 + f, with |f| up to 1/2, by the recurrence."""
    whole = _rint(x)
    f = x - whole
    above, below = _constant(x, 1.0), _constant(x, 1.0)
    for k in tl.static_range(1, 4):
        above = tl.where(whole > k, above * (x - k), above)
    for k in tl.static_range(5):
        below = tl.where(whole <= -k, below * (x + k if k else x), below)
    return _divide(above, _fma(below * f, _polynomial(f, _inverse_gamma_coefficients(x)), below))


def _extended_lgamma(a):
    """As a sum, for a from 4 to a few hundred."""
    log_head, log_tail = _extended_log(a)
    product, lost = _exact_product(a - 0.5, log_head)
    head, lost_a = _ordered_sum(product, -a)
    high, low = _log_sqrt_two_pi(a)
    head, lost_constant = _exact_sum(head, high)
    return _ordered_sum(head, _stirling_rest(a) + (_fma(a - 0.5, log_tail, lost) + lost_a + lost_constant + low))


def _gamma_far_from_zero(x):
    a = _at_most(_abs(x), 256.0)
    head, tail = _extended_lgamma(a)
    mantissa, n = _exp_parts(tl.where(x < 0, -head, head), tl.where(x < 0, -tail, tail))
    reflected = _divide(_times(mantissa, _pi(x)), a * _sinpi(x))
    return _scale(tl.where(x < 0, reflected, mantissa), n)


def _tgamma(x):
    result = _patched(_gamma_near_zero(x), _abs(x) >= 4.0, lambda: _gamma_far_from_zero(x))
    result = tl.where(x == 0, _copysign(_constant(x, float("inf")), x), result)
    return tl.where((x < 0) & (_rint(x) == x), float("nan"), result)
