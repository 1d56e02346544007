"""tl.math. In fp32, exp, exp2, sqrt, rsqrt and fdiv are the hardware's approximations; libdevice has the exact ones."""

import naiad.language as tl

from ._algebraic import _rsqrt
from ._arguments import _floating, _real, _reals, _words
from ._exponential import _binary_log, _exp, _exp2, _natural_log
from ._floats import _divide, _sqrt, _unsigned
from ._special import _erf
from ._trigonometric import _cos, _sin


def abs(x):
    x = tl.to_tensor(x)
    if x.dtype.is_int_unsigned():
        return x
    if x.dtype.is_floating() and x.dtype.primitive_bitwidth == 8:
        return (x.to(tl.uint8, bitcast=True) & 0x7F).to(x.dtype, bitcast=True)
    if not x.dtype.is_floating() and not x.dtype.is_int():
        raise ValueError(f"expected a number, but got {x.dtype}")
    return _op("abs", x)


def exp(x):
    x = _real(x)
    return _exp(x) if x.dtype == tl.float64 else _op("exp2", x * 1.4426950408889634)


def exp2(x):
    x = _real(x)
    return _exp2(x) if x.dtype == tl.float64 else _op("exp2", x)


def sigmoid(x):
    return 1 / (1 + exp(-_real(x)))


def log(x):
    return _natural_log(_real(x))


def log2(x):
    return _binary_log(_real(x))


def sin(x):
    return _sin(_real(x))


def cos(x):
    return _cos(_real(x))


def erf(x):
    return _erf(_real(x))


def sqrt(x):
    return _op("sqrt", _real(x))


def sqrt_rn(x):
    return _sqrt(_real(x))


def rsqrt(x):
    return _rsqrt(_real(x))


def floor(x):
    return _op("round", _real(x), rounding="down")


def ceil(x):
    return _op("round", _real(x), rounding="up")


def fma(x, y, z):
    return _floating(_op("fma", x, y, z))


def fdiv(x, y, ieee_rounding=False, approx=False):
    if ieee_rounding and approx:
        raise ValueError("tl.fdiv: approx and ieee_rounding cannot both be True")
    if not tl.to_tensor(x).dtype.is_floating():
        _floating(y)
    dtype = (x / y if isinstance(y, tl.tensor) else tl.to_tensor(x) / y).dtype
    if approx and dtype != tl.float32:
        raise ValueError(f"tl.fdiv: approx division requires float32 operands, not {dtype}")
    x, y = tl.cast(x, dtype), tl.cast(y, dtype)
    return _divide(x, y) if ieee_rounding else x / y


def div_rn(x, y):
    return _divide(*_reals(x, y))


def umulhi(x, y):
    x, y = _words(x, y)
    return _op("mulhi", _unsigned(x), _unsigned(y)).to(x.dtype)
