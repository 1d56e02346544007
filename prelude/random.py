"""Counter-based random numbers: Philox 4x32 and 4x64 (Salmon, Moraes, Dror and Shaw, SC 2011)."""

import naiad.language as tl

from ._arguments import _integer, _real, _word
from ._floats import _signed
from ._trigonometric import _reduce_small_angle, _sine


def _halves_of_product(x, y):
    if x.dtype == tl.uint64:
        return _op("mulhi", x, y), x * y
    product = x.to(tl.uint64) * y.to(tl.uint64)  # one instruction gives both
    return (product >> 32).to(tl.uint32), product.to(tl.uint32)


def philox_impl(c0, c1, c2, c3, k0, k1, n_rounds=10):
    if c0.dtype == tl.uint32:
        multipliers, key_steps = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
    elif c0.dtype == tl.uint64:
        multipliers, key_steps = (0xD2E7470EE14C6C93, 0xCA5A826395121157), (0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B)
    else:
        raise ValueError(f"Philox counters must be uint32 or uint64, not {c0.dtype}")
    m0, m2 = [tl.full((), multiplier, c0.dtype) for multiplier in multipliers]
    step0, step1 = [tl.full((), step, c0.dtype) for step in key_steps]
    for _ in tl.static_range(n_rounds):
        (high0, low0), (high2, low2) = _halves_of_product(c0, m0), _halves_of_product(c2, m2)
        c0, c1, c2, c3 = high2 ^ c1 ^ k0, low2, high0 ^ c3 ^ k1, low0
        k0, k1 = k0 + step0, k1 + step1
    return c0, c1, c2, c3


def philox(seed, c0, c1, c2, c3, n_rounds=10):
    key = _integer(seed).to(tl.uint64)
    is_wide = _word(c0).dtype.primitive_bitwidth == 64
    counters = [tl.to_tensor(c).to(tl.uint64 if is_wide else tl.uint32, bitcast=True) for c in (c0, c1, c2, c3)]
    if is_wide:
        return philox_impl(*counters, key, tl.zeros((1,), tl.uint64), n_rounds)
    return philox_impl(*counters, key.to(tl.uint32), (key >> 32).to(tl.uint32), n_rounds)


def randint4x(seed, offset, n_rounds=10):
    offset = tl.to_tensor(offset)
    zero = tl.zeros(offset.shape, tl.uint32)
    high = (offset >> 32).to(tl.uint32) if offset.dtype.primitive_bitwidth > 32 else zero
    return philox(seed, offset.to(tl.uint32), high, zero, zero, n_rounds)


def randint(seed, offset, n_rounds=10):
    return randint4x(seed, offset, n_rounds)[0]


def uint_to_uniform_float(x):
    """The scale is the largest that keeps the result below 1."""
    signed = _signed(_word(x))
    top = signed.dtype.primitive_bitwidth - 1
    return (signed ^ (signed >> top)).to(tl.float32) * ((1 - 2.0**-24) * 2.0**-top)


def rand(seed, offset, n_rounds=10):
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


def rand4x(seed, offsets, n_rounds=10):
    return tuple([uint_to_uniform_float(word) for word in randint4x(seed, offsets, n_rounds)])


def pair_uniform_to_normal(u1, u2):
    """The Box-Muller transform."""
    radius = tl.sqrt(-2.0 * tl.log(tl.maximum(1.0e-7, u1)))
    angle, quadrant = _reduce_small_angle(6.283185307179586 * _real(u2))
    return radius * _sine(angle, quadrant + 1), radius * _sine(angle, quadrant)


def randn(seed, offset, n_rounds=10):
    u1, u2, _, _ = rand4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(u1, u2)[0]


def randn4x(seed, offset, n_rounds=10):
    u1, u2, u3, u4 = rand4x(seed, offset, n_rounds)
    return (*pair_uniform_to_normal(u1, u2), *pair_uniform_to_normal(u3, u4))
