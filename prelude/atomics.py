"""Atomic operations that the hardware lacks."""

import naiad.language as tl

from ._arguments import _integer
from .reductions import _any


def atomic_poll(pointer, expected_value, sem=None, scope=None, timeout_ns=None):
    if not pointer.dtype.is_ptr() or not pointer.dtype.element_ty.is_int():
        raise ValueError(f"tl.atomic_poll: expected a pointer to integers, but got {pointer.dtype}")
    expected = tl.broadcast_to(tl.cast(expected_value, pointer.dtype.element_ty), pointer.shape)
    if sem not in (None, "acquire", "relaxed"):
        raise ValueError(f"tl.atomic_poll: 'sem' must be 'acquire' or 'relaxed', not {sem!r}")
    if timeout_ns is not None:
        if len(_integer(timeout_ns).shape) or (not isinstance(timeout_ns, tl.tensor) and timeout_ns < 0):
            raise ValueError("tl.atomic_poll: timeout_ns must be a non-negative scalar")
        start = _clock()
    pending, goes_on = tl.full(pointer.shape, True, tl.int1), tl.full((), True, tl.int1)
    while goes_on:
        pending &= tl.atomic_load(pointer, pending if len(pointer.shape) else None, "relaxed", scope) != expected
        goes_on = _any(pending)
        if timeout_ns is not None:
            goes_on &= (_clock() - start).to(tl.uint64) < tl.cast(timeout_ns, tl.uint64)
    _order_loads(sem, scope)  # once: each acquiring load would empty the cache that other programs are using
    return ~pending


def _atomic_extreme(op, pointers, values, pending):
    """For 16-bit floats: try again in every lane whose element changed meanwhile."""
    seen = tl.load(pointers, pending, volatile=True)
    while _any(pending):
        found = _atomic_cas(pointers, seen, _op(op, seen, values), sem="relaxed", mask=pending)
        pending &= found.to(tl.uint16, bitcast=True) != seen.to(tl.uint16, bitcast=True)
        seen = found
