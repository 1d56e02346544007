"""Declarations of the elementwise functions."""

from __future__ import annotations

from ._builtin import declared
from ._tensor import Value, tensor


@declared
def abs(x: Value) -> tensor:
    """The magnitude."""


@declared
def floor(x: Value) -> tensor:
    """Round down to a whole number."""


@declared
def ceil(x: Value) -> tensor:
    """Round up to a whole number."""


@declared
def exp(x: Value) -> tensor:
    """e to the power x."""


@declared
def exp2(x: Value) -> tensor:
    """2 to the power x."""


@declared
def log(x: Value) -> tensor:
    """The natural logarithm."""


@declared
def log2(x: Value) -> tensor:
    """The logarithm to base 2."""


@declared
def sin(x: Value) -> tensor:
    """The sine."""


@declared
def cos(x: Value) -> tensor:
    """The cosine."""


@declared
def erf(x: Value) -> tensor:
    """The error function."""


@declared
def sqrt(x: Value) -> tensor:
    """The square root, approximate in float32."""


@declared
def sqrt_rn(x: Value) -> tensor:
    """The square root, rounded to nearest."""


@declared
def rsqrt(x: Value) -> tensor:
    """1 / sqrt(x)."""


@declared
def fdiv(x: Value, y: Value, ieee_rounding: bool = False, approx: bool = False) -> tensor:
    """x / y, approximate in float32 unless `ieee_rounding`."""


@declared
def div_rn(x: Value, y: Value) -> tensor:
    """x / y, rounded to nearest."""


@declared
def fma(x: Value, y: Value, z: Value) -> tensor:
    """x * y + z, rounded once."""


@declared
def umulhi(x: Value, y: Value) -> tensor:
    """The high half of the unsigned product."""
