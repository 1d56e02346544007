"""Products in the OCP microscaling formats. Operands are unpacked and scaled to 16 bits, and the product also
names them as they are stored, for a target that can multiply those."""

import naiad.language as tl

from ._arguments import _exactly
from ._floats import _from_bits


def dot_scaled(
    lhs,
    lhs_scale,
    lhs_format,
    rhs,
    rhs_scale,
    rhs_format,
    acc=None,
    fast_math=False,
    lhs_k_pack=True,
    rhs_k_pack=True,
    out_dtype=tl.float32,
):
    rank = len(lhs.shape)
    if rank != len(rhs.shape) or rank < 2 or rank > 3:
        raise ValueError(f"tl.dot_scaled: both operands must have rank 2, or both 3, not {lhs.shape} and {rhs.shape}")
    if out_dtype != tl.float32:
        raise ValueError(f"tl.dot_scaled: out_dtype must be fp32, not {out_dtype}")
    dtype = tl.float16 if "fp16" in (lhs_format, rhs_format) else tl.bfloat16
    a = _unpack_operand(lhs, lhs_format, lhs_k_pack, dtype)
    b = _unpack_operand(_swap_last_axes(rhs), rhs_format, rhs_k_pack, dtype)
    if lhs_scale is not None and rhs_scale is not None and lhs_scale.shape[-1] != rhs_scale.shape[-1]:
        factors = f"lhs: {a.shape[-1] // lhs_scale.shape[-1]} vs rhs: {b.shape[-1] // rhs_scale.shape[-1]}"
        raise ValueError(f"Operands must have the same scale factor; ({factors})")
    a = _apply_scales("lhs_scale", a, lhs_scale, fast_math)
    b = _apply_scales("rhs_scale", b, rhs_scale, fast_math)
    product = tl.dot(a, _swap_last_axes(b), acc)
    is_plain = rank == 2 and lhs_k_pack and rhs_k_pack and lhs_scale is not None and rhs_scale is not None
    if (
        is_plain
        and len(lhs_scale.shape) == len(rhs_scale.shape) == 2
        and lhs.dtype.primitive_bitwidth == rhs.dtype.primitive_bitwidth == 8
    ):
        stored = _as_stored(lhs, lhs_format), _as_stored(rhs, rhs_format)
        return _block_scaled(product, *stored, _as_scales(lhs_scale), _as_scales(rhs_scale))
    return product


def _as_stored(x, format):
    return x.to(tl.uint8 if format == "e2m1" else tl.float8e4nv if format == "e4m3" else tl.float8e5, bitcast=True)


def _as_scales(scales):
    return scales if scales.dtype == tl.float8e4nv else scales.to(tl.uint8)


def _swap_last_axes(x):
    return tl.permute(x, (1, 0) if len(x.shape) == 2 else (0, 2, 1))


def _decode_e2m1(nibbles, dtype):
    """Placed at the bottom of the type's exponents, the subnormal 0.5 comes out right as well."""
    shift, factor = (9, 2.0**14) if dtype == tl.float16 else (6, 2.0**126)
    bits = ((nibbles & 8) << 12) | ((nibbles & 7) << shift)
    return bits.to(dtype, bitcast=True) * tl.full((), factor, dtype)


def _unpack_operand(x, format, is_packed_along_k, dtype):
    """K is the last axis."""
    if format == "e2m1":
        if not is_packed_along_k:
            return _swap_last_axes(_unpack_operand(_swap_last_axes(x), format, True, dtype))
        pairs = _exactly(x, tl.uint8).to(tl.uint16)
        return tl.interleave(_decode_e2m1(pairs, dtype), _decode_e2m1(pairs >> 4, dtype))
    if not is_packed_along_k:
        raise ValueError(f"tl.dot_scaled: only e2m1 can be packed along an axis other than K, not {format}")
    for name, stored in (("e4m3", tl.float8e4nv), ("e5m2", tl.float8e5), ("bf16", tl.bfloat16), ("fp16", tl.float16)):
        if name == format:
            raw = tl.uint8 if stored.primitive_bitwidth == 8 else tl.uint16
            return (x if x.dtype == stored else _exactly(x, raw).to(stored, bitcast=True)).to(dtype)
    raise ValueError(f"tl.dot_scaled: the format must be e2m1, e4m3, e5m2, bf16 or fp16, not {format}")


def _decode_e8m0(scales, fast_math):
    if not scales.dtype.is_int() or scales.dtype.primitive_bitwidth != 8:
        raise ValueError(f"tl.dot_scaled: scales must be uint8 or fp8e4nv, not {scales.dtype}")
    exponent = scales.to(tl.uint8).to(tl.int32)
    factors = _from_bits(tl.maximum(exponent << 23, 1 << 22))  # the smallest, 2^-127, is subnormal
    return factors if fast_math else tl.where(exponent == 255, float("nan"), factors)


def _apply_scales(name, x, scales, fast_math):
    if scales is None:
        return x
    is_e4m3 = scales.dtype == tl.float8e4nv
    group = 16 if scales.shape[-1] * 16 == x.shape[-1] else 32
    shape = [*x.shape[:-1], x.shape[-1] // group]
    if list(scales.shape[-2:]) != shape[-2:] or x.shape[-1] % group:
        raise ValueError(f"{name} must be a tensor of shape {shape}, or twice as long. Got {list(scales.shape)}")
    factors = scales.to(tl.float32) if is_e4m3 else _decode_e8m0(scales, fast_math)
    factors = factors.to(tl.bfloat16) if x.dtype == tl.bfloat16 else factors  # fp16 cannot hold them
    spread = tl.reshape(tl.broadcast_to(tl.expand_dims(factors, -1), (*shape, group)), x.shape)
    return (x * spread).to(x.dtype)
