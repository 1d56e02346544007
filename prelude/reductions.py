"""Reductions and scans, with Triton's rules for the type of the result."""

import naiad.language as tl

from ._arguments import _integer
from .standard import _axis, _indices_along


def sum(input, axis=None, keep_dims=False, dtype=None):
    return tl.reduce(_as_summand(input, dtype), axis, tl.add, keep_dims=keep_dims)


def cumsum(input, axis=0, reverse=False, dtype=None):
    return _accumulate(_as_summand(input, dtype), axis, tl.add, reverse)


def cumprod(input, axis=0, reverse=False, dtype=None):
    return _accumulate(_as_summand(input, dtype), axis, tl.mul, reverse)


def xor_sum(input, axis=None, keep_dims=False):
    return tl.reduce(_integer(input), axis, lambda a, b: a ^ b, keep_dims=keep_dims)


def reduce_or(input, axis, keep_dims=False):
    return tl.reduce(_integer(input), axis, lambda a, b: a | b, keep_dims=keep_dims)


def max(input, axis=None, return_indices=False, return_indices_tie_break_left=True, keep_dims=False):
    return (_extreme_and_index if return_indices else _extreme)("max", input, axis, keep_dims)


def min(input, axis=None, return_indices=False, return_indices_tie_break_left=True, keep_dims=False):
    return (_extreme_and_index if return_indices else _extreme)("min", input, axis, keep_dims)


def argmax(input, axis, tie_break_left=True, keep_dims=False):
    return _extreme_and_index("max", input, axis, keep_dims)[1]


def argmin(input, axis, tie_break_left=True, keep_dims=False):
    return _extreme_and_index("min", input, axis, keep_dims)[1]


def softmax(x, dim=None, keep_dims=None, ieee_rounding=False):
    axis = 0 if dim is None else dim
    weights = tl.exp(x - max(x, axis, keep_dims=True))
    return tl.fdiv(weights, sum(weights, axis, keep_dims=True), ieee_rounding)


def _accumulate(x, axis, combine, reverse):
    """Narrow floats are rounded once, so that every target gives the same."""
    return tl.associative_scan(_widen(x) if x.dtype.is_floating() else x, axis, combine, reverse).to(x.dtype)


def _widen(x):
    if x.dtype.primitive_bitwidth >= 32:
        return x
    return x.to(tl.float32 if x.dtype.is_floating() else tl.int32)


def _as_summand(x, dtype):
    x = tl.to_tensor(x)
    if dtype is not None:
        return x.to(dtype)
    if x.dtype.is_int() and x.dtype.primitive_bitwidth < 32:
        return x.to(tl.int32 if x.dtype.is_int_signed() else tl.uint32)
    return x


def _extreme(op, x, axis, keep_dims):
    return tl.reduce(_widen(tl.to_tensor(x)), axis, lambda a, b: _op(op, a, b), keep_dims=keep_dims)


def _extreme_and_index(op, x, axis, keep_dims):
    if axis is None:
        best, index = _extreme_and_index(op, tl.ravel(x), 0, False)
        ones = [1 for _ in x.shape]
        return (tl.broadcast_to(best, ones), tl.broadcast_to(index, ones)) if keep_dims else (best, index)
    # Two plain reductions take half the comparisons of one over pairs. NaN loses, and ties go to the lower index.
    best, axis = _extreme(op, x, axis, False), _axis(x, axis)
    extent = x.shape[axis]
    index = _extreme(
        "min", tl.where(_widen(x) == tl.expand_dims(best, axis), _indices_along(x, axis), extent), axis, False
    )
    best, index = best.to(x.dtype), tl.where(index < extent, index, 0)
    return (tl.expand_dims(best, axis), tl.expand_dims(index, axis)) if keep_dims else (best, index)


def _any(mask):
    """A scalar, so that a whole program may skip work that none of its elements needs."""
    return reduce_or(mask.to(tl.int32), None) != 0 if len(mask.shape) else mask
