"""Print prelude/_coefficients.py: the polynomials and constants of the math library. Needs mpmath.

Each polynomial is a weighted least-squares fit at Chebyshev nodes, which is close to the minimax one. It has the
lowest degree that meets the tolerance. Coefficients are rounded from the constant term up, and the later ones make up
for the rounding of the earlier.
"""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import mpmath as mp

Number = Any
Function = Callable[[Number], Number]

mp.mp.dps = 70
PRECISIONS = (24, 53)
NODES = 96
MAX_DEGREE = 40
HEADER = '''\
"""Written by tools/fit_polynomials.py. Each function gives the table for the type of x."""

import naiad.language as tl

# fmt: off'''


def rounded(x: Number, bits: int) -> float:
    with mp.workprec(bits):
        return float(+mp.mpf(x))


def as_sum(x: Number, bits: int, count: int = 2) -> tuple[float, ...]:
    head = rounded(x, bits)
    return (head, *as_sum(x - head, bits, count - 1)) if count > 1 else (head,)


def remove_component(vector: list[Number], direction: list[Number]) -> list[Number]:
    share = mp.fdot(vector, direction) / mp.fdot(direction, direction)
    return [v - share * d for v, d in zip(vector, direction, strict=True)]


def orthogonalize(column: list[Number], basis: list[list[Number]]) -> list[Number]:
    for direction in basis:
        column = remove_component(column, direction)
    return column


def weighted_powers(xs: list[Number], weights: list[Number], target: list[Number], bits: int) -> list[list[Number]]:
    """As many as it takes to come within 2^-bits of the target."""
    columns: list[list[Number]] = []
    basis: list[list[Number]] = []
    while max(map(abs, target)) > mp.ldexp(1, -bits):
        if len(columns) > MAX_DEGREE:
            raise ValueError("no polynomial is close enough: split the interval")
        columns.append([weight * x ** len(columns) for x, weight in zip(xs, weights, strict=True)])
        basis.append(orthogonalize(columns[-1], basis))
        target = remove_component(target, basis[-1])
    return columns


@dataclass
class Polynomial:
    """`weight` turns an error in the polynomial into a relative error in the result; by default it is the result."""

    function: Function
    start: Number
    stop: Number
    weight: Function | None = None
    guard_bits: int = 2
    precisions: tuple[int, ...] = PRECISIONS

    def table(self, bits: int) -> tuple[float, ...]:
        if bits not in self.precisions:
            return ()
        angles = [mp.mpf(2 * i + 1) / (2 * NODES) for i in range(NODES)]
        xs = [self.start + (self.stop - self.start) * (1 - mp.cospi(angle)) / 2 for angle in angles]
        values = [self.function(x) for x in xs]
        weights = [abs(self.weight(x) if self.weight else 1 / value) for x, value in zip(xs, values, strict=True)]
        target = [weight * value for weight, value in zip(weights, values, strict=True)]
        columns = weighted_powers(xs, weights, target, bits + self.guard_bits)
        basis: list[list[Number]] = []
        for column in reversed(columns):
            basis.append(orthogonalize(column, basis))
        coefficients = []
        for column, direction in zip(columns, reversed(basis), strict=True):
            coefficients.append(rounded(mp.fdot(target, direction) / mp.fdot(column, direction), bits))
            target = [t - coefficients[-1] * c for t, c in zip(target, column, strict=True)]
        return tuple(reversed(coefficients))


@dataclass
class Pieces:
    """A piece that holds one of `zeros` (given roughly) is centred on it, and has no constant term."""

    function: Function
    breaks: list[float]
    zeros: tuple[float, ...] = ()
    centres: tuple[float, ...] = ()
    single_stop: float = mp.inf

    def piece(self, start: float, stop: float, bits: int) -> tuple[Any, ...]:
        for guess in self.zeros:
            if start <= guess < stop:
                zero = mp.findroot(self.function, guess)
                slope = Polynomial(lambda t, z=zero: self.function(z + t) / t, start - zero, stop - zero)  # type: ignore[misc]
                return start, as_sum(zero, bits), (*slope.table(bits), 0.0)
        centre = next((c for c in self.centres if start <= c < stop), (start + stop) / 2)
        shifted = Polynomial(lambda t: self.function(centre + t), start - centre, stop - centre)
        return start, (centre, 0.0), shifted.table(bits)

    def table(self, bits: int) -> tuple[Any, ...]:
        spans = zip(self.breaks, self.breaks[1:], strict=False)
        return tuple(self.piece(start, stop, bits) for start, stop in spans if bits > 24 or start < self.single_stop)


@dataclass
class PerType:
    table: Callable[[int], tuple[Any, ...]]


def constant(value: Number, count: int = 2) -> PerType:
    return PerType(lambda bits: as_sum(value, bits, count))


def turns_per_radian(bits: int) -> tuple[str, ...]:
    width, count = (32, 8) if bits == 24 else (64, 20)
    with mp.workprec(2000):
        digits = int(mp.ldexp(1 / (2 * mp.pi), width * (count - 1)))
    return tuple(f"0x{digits >> width * i & (1 << width) - 1:0{width // 4}X}" for i in reversed(range(count)))


def of_square(function: Function) -> Function:
    return lambda square: function(mp.sqrt(square))


def odd_series(function: Function, limit: Number, slope: Number = 1) -> Polynomial:
    """P in function(x) = slope x + x^3 P(x^2)."""
    rest = of_square(lambda x: (function(x) - slope * x) / x**3)
    return Polynomial(rest, 0, limit**2, of_square(lambda x: x**3 / function(x)))


def cosine_series(function: Function, limit: Number) -> Polynomial:
    """P in function(x) = 1 + x^2 P(x^2)."""
    return Polynomial(
        of_square(lambda x: (function(x) - 1) / x**2), 0, limit**2, of_square(lambda x: x**2 / function(x))
    )


def log2_erfc(bits: int) -> tuple[float, ...]:
    stop = 3 if bits == 24 else 5
    return Polynomial(lambda t: mp.log(mp.erfc(1 + t), 2), 0, stop, lambda t: mp.erfc(1 + t)).table(bits)


def flattened_erfcx(q: Number) -> Number:
    a = 3 * (1 + q) / (1 - q)
    return (1 + 2 * a) * mp.exp(a * a) * mp.erfc(a) - 1


def erfinv_ratio(w: Number) -> Number:
    """erfinv(x) / x, where w = -log(1 - x^2)."""
    x = mp.sqrt(-mp.expm1(-w))
    log_complement = -w - mp.log1p(x)
    return mp.findroot(lambda r: mp.log(mp.erfc(r)) - log_complement, mp.sqrt(w)) / x


def stirling_series(a: Number) -> Number:
    return a * (mp.loggamma(a) - (a - 0.5) * mp.log(a) + a - mp.log(2 * mp.pi) / 2)


def hankel(order: int, inverse_square: Number) -> Number:
    """The slowly varying factor of J + iY."""
    x = 1 / mp.sqrt(inverse_square)
    return mp.besselk(order, -1j * x) * mp.sqrt(-1j * x) * mp.expj(-x) * 2 / mp.pi


def bessel_tables(n: int) -> Iterator[tuple[str, Any]]:
    def regular_part(x: Number) -> Number:
        return (mp.bessely(n, x) - 2 / mp.pi * (mp.log(x) * mp.besselj(n, x) - n / x)) / x**n

    j_breaks = ([1.25, 4, 8], [2, 5.5, 8])[n]
    y_breaks = ([0.5, 1.25, 2.5, 5.5, 8], [1.25, 3.5, 7, 8])[n]
    j_zeros, y_zeros = ((2.4, 5.5), (3.8, 7.0))[n], ((0.9, 4.0, 7.1), (2.2, 5.4))[n]
    yield f"j{n}_coefficients", Polynomial(of_square(lambda x: mp.besselj(n, x) / x**n), 0, j_breaks[0] ** 2)
    yield f"j{n}_pieces", Pieces(lambda x: mp.besselj(n, x), j_breaks, j_zeros)
    yield f"y{n}_pieces", Pieces(lambda x: mp.bessely(n, x), y_breaks, y_zeros)
    weight = of_square(lambda x: x**n / mp.bessely(n, x))
    yield f"y{n}_coefficients", Polynomial(of_square(regular_part), 0, y_breaks[0] ** 2, weight)
    yield f"amplitude{n}_coefficients", Polynomial(lambda s: abs(hankel(n, s)), 0, 1 / 64)
    yield f"phase{n}_coefficients", Polynomial(lambda s: mp.arg(hankel(n, s)) / mp.sqrt(s), 0, 1 / 64, mp.sqrt)
    yield f"i{n}_coefficients", Polynomial(of_square(lambda x: mp.besseli(n, x) / x**n), 0, 64)
    yield f"i{n}_pieces", Pieces(lambda t: mp.besseli(n, 1 / t) * mp.exp(-1 / t) / mp.sqrt(t), [0, 0.125])


def twice_atanh_rest(s: Number) -> Number:
    return (2 * mp.atanh(s) - 2 * s) / s**3


THIRD = 0.3334
TABLES: dict[str, Any] = {
    "ln_2": constant(mp.log(2)),
    "ln_10": constant(mp.log(10)),
    "log2_e": constant(1 / mp.log(2)),
    "log10_2": constant(mp.log10(2)),
    "log10_e": constant(1 / mp.log(10)),
    "two_thirds": constant(mp.mpf(2) / 3),
    "sqrt_2": constant(mp.sqrt(2)),
    "pi": constant(+mp.pi),
    "half_pi": constant(mp.pi / 2, 3),
    "two_over_pi": constant(2 / mp.pi),
    "log_sqrt_two_pi": constant(mp.log(2 * mp.pi) / 2),
    "turns_per_radian": PerType(turns_per_radian),
    "exp_coefficients": Polynomial(lambda r: (mp.expm1(r) - r) / r**2, -0.347, 0.347, lambda r: r * r / mp.expm1(r)),
    "sinh_coefficients": odd_series(mp.sinh, 1),
    "tanh_coefficients": odd_series(mp.tanh, 0.75),
    "log1p_coefficients": Polynomial(lambda f: (mp.log1p(f) - f) / f**2, -THIRD, THIRD, lambda f: f, 2, (24,)),
    "atanh_coefficients": Polynomial(of_square(twice_atanh_rest), 0, 0.0401, lambda z: z / 2, 3, (53,)),
    "atanh_tail_coefficients": Polynomial(
        of_square(lambda s: (twice_atanh_rest(s) - mp.mpf(2) / 3) / s**2), 0, 0.0295, lambda z: z * z / 2, 12
    ),
    "sin_coefficients": odd_series(mp.sin, 0.79),
    "cos_coefficients": cosine_series(mp.cos, 0.79),
    "tan_coefficients": odd_series(mp.tan, 0.79),
    "sinpi_coefficients": odd_series(mp.sinpi, 0.25, mp.pi),
    "cospi_coefficients": cosine_series(mp.cospi, 0.25),
    "asin_coefficients": odd_series(mp.asin, 0.5625),
    "atan_coefficients": odd_series(mp.atan, 1),
    "erf_coefficients": Polynomial(of_square(lambda a: mp.erf(a) / a - 1), 0, 1, of_square(lambda a: a / mp.erf(a))),
    "log2_erfc_coefficients": PerType(log2_erfc),
    "erfcx_coefficients": Polynomial(flattened_erfcx, -1, 1, lambda q: 1),
    "erfinv_pieces": Pieces(erfinv_ratio, [0, 6, 16], centres=(2.0,)),
    "erfinv_tail_pieces": Pieces(lambda root: erfinv_ratio(root**2), [4, 8, 16, 27.5], single_stop=16),
    "stirling_coefficients": Polynomial(of_square(lambda t: stirling_series(1 / t)), 0, 1 / 16, mp.sqrt, 4),
    "lgamma_pieces": Pieces(lambda x: mp.loggamma(x) / ((x - 1) * (x - 2)), [0.5, 1, 2, 4]),
    "inverse_gamma_coefficients": Polynomial(lambda f: (mp.rgamma(1 + f) - 1) / f, -0.5, 0.5, lambda f: 2 * f),
    **dict(bessel_tables(0)),
    **dict(bessel_tables(1)),
}


def literal(value: Any) -> str:
    if isinstance(value, tuple):
        return "(" + ", ".join(literal(item) for item in value) + ("," if len(value) == 1 else "") + ")"
    return str(value)


def main() -> None:
    print(HEADER)
    for name, recipe in TABLES.items():
        single, double = (literal(recipe.table(bits)) for bits in PRECISIONS)
        print(f"\n\ndef _{name}(x):\n    if x.dtype == tl.float32:")
        for text, indent in ((single, " " * 8), (double, " " * 4)):
            print(
                textwrap.fill(
                    f"return {text}",
                    120,
                    initial_indent=indent,
                    subsequent_indent=indent + " " * 8,
                    break_on_hyphens=False,
                )
            )


if __name__ == "__main__":
    main()
