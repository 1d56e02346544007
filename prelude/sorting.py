"""Bitonic sorting networks. They order integer keys of shape [outer, n, inner] along the middle axis."""

import naiad.language as tl

from ._floats import _bits, _from_bits
from .reductions import _widen
from .standard import _axis, _indices_along, _log2, _product


def sort(x, dim=None, descending=False):
    axis = _axis(x, dim)
    return _first_in_order(x, x.shape[axis], axis, descending)


def topk(x, k, dim=None, descending=True):
    axis = _axis(x, dim)
    tl.static_assert(1 <= k <= x.shape[axis], f"tl.topk: k must be from 1 to {x.shape[axis]}, not {k}")
    # As in Triton, where tl.max or tl.min drops the rest.
    return _first_in_order(_widen(x) if k < x.shape[axis] else x, k, axis, descending)


def bitonic_merge(x, dim=None, descending=False):
    axis = _axis(x, dim)
    n = x.shape[axis]
    if n != tl.next_power_of_2(n):
        return _first_in_order(x, n, axis, descending)
    return _from_keys(_merge_runs(_to_keys(x, axis, descending), n), x, axis, descending)


def _first_in_order(x, k, axis, descending):
    keys = _pad_keys(_to_keys(x, axis, descending))
    run = tl.next_power_of_2(k)
    for level in tl.static_range(1, _log2(run) + 1):
        keys = _merge_runs(keys, 1 << level)
    # Of a rising run and a falling one, the smaller elements at each position are the smaller half, and bitonic.
    while keys.shape[1] > run:
        outer, n, inner = keys.shape
        smaller = tl.min(tl.reshape(keys, (outer, n // (2 * run), 2, run * inner)), 2)
        keys = _merge_runs(tl.reshape(smaller, (outer, n // 2, inner)), run)
    return _from_keys(keys if k == run else keys[:, :k, :], x, axis, descending)


def _merge_runs(keys, run):
    """Order each bitonic run: the even ones rising, the odd ones falling."""
    outer, n, inner = keys.shape
    runs = tl.reshape(keys, (outer, n // run, run * inner))
    # Inverted keys fall when they are made to rise, which spares every step a choice of direction.
    inversion = -(_indices_along(runs, 1) & 1).to(keys.dtype) if run < n else 0
    pairs = runs ^ inversion
    for level in tl.static_range(_log2(run)):
        pairs = tl.reshape(pairs, (outer, n // run << level, 2, (run >> (level + 1)) * inner))
        partner = pairs ^ tl.xor_sum(pairs, 2, keep_dims=True)
        pairs = tl.where(_indices_along(pairs, 2) != 0, _op("max", pairs, partner), _op("min", pairs, partner))
    return tl.reshape(tl.reshape(pairs, runs.shape) ^ inversion, keys.shape)


def _pad_keys(keys):
    """Up to a power of two, with keys that sort last."""
    outer, n, inner = keys.shape
    padded = tl.next_power_of_2(n)
    if padded == n:
        return keys
    index = tl.broadcast_to(tl.arange(0, padded)[None, :, None], (outer, padded, inner))
    last = (1 << (keys.dtype.primitive_bitwidth - keys.dtype.is_int_signed())) - 1
    return tl.where(index < n, tl.gather(keys, tl.minimum(index, n - 1), 1), tl.full((), last, keys.dtype))


def _mirror_negatives(bits):
    """Between the bits of floats and integers in the same order, either way."""
    top = bits.dtype.primitive_bitwidth - 1
    return bits ^ ((bits >> top) & ((1 << top) - 1))


def _to_keys(x, axis, descending):
    keys = _widen(x)
    if x.dtype.is_floating():
        keys = _mirror_negatives(_bits(tl.where(keys != keys, float("nan"), keys)))
    shape = (_product(x.shape[:axis]), x.shape[axis], _product(x.shape[axis + 1 :]))
    return tl.reshape(~keys if descending else keys, shape)


def _from_keys(keys, x, axis, descending):
    values = ~keys if descending else keys
    if x.dtype.is_floating():
        values = _from_bits(_mirror_negatives(values))
    return tl.reshape(values.to(x.dtype), (*x.shape[:axis], keys.shape[1], *x.shape[axis + 1 :]))
