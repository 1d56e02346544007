"""Small helpers for shapes and indices."""

import naiad.language as tl


def cdiv(x, div):
    return (x + (div - 1)) // div


def next_power_of_2(n):
    if isinstance(n, tl.tensor):
        rest = n - 1
        for step in tl.static_range(_log2(n.dtype.primitive_bitwidth)):
            rest = rest | (rest >> (1 << step))
        return rest + 1
    return 1 << _log2(2 * n - 1) if n > 0 else 0


def _log2(i):
    """Rounded down."""
    return 1 + _log2(i >> 1) if i > 1 else 0


def zeros(shape, dtype):
    return tl.full(shape, 0, dtype)


def zeros_like(input):
    input = tl.to_tensor(input)
    return tl.full(input.shape, 0, input.dtype)


def ravel(x, can_reorder=False):
    return tl.reshape(x, (_product(x.shape),))


def squeeze(x, dim):
    axis = _axis(x, dim)
    if x.shape[axis] != 1:
        raise ValueError(f"tl.squeeze: axis {dim} of a tile of shape {x.shape} does not have an extent of 1")
    return tl.reshape(x, x.shape[:axis] + x.shape[axis + 1 :])


def unsqueeze(x, dim):
    return tl.expand_dims(x, dim)


def expect_zero(x, mask):
    tl.device_assert(x == 0, "expect_zero expected x == 0 where mask is true", mask)
    return x


def swizzle2d(i, j, size_i, size_j, size_g):
    position = i * size_j + j
    first_row = position // (size_g * size_j) * size_g
    rows = tl.minimum(size_i - first_row, size_g)
    within = position % (size_g * size_j)
    return first_row + within % rows, within // rows


def interleave(a, b):
    pairs = tl.join(a, b)
    if len(pairs.shape) == 1:
        return pairs
    return tl.reshape(pairs, (*pairs.shape[:-2], 2 * pairs.shape[-2]))


def flip(x, dim=None):
    axis = _axis(x, dim)
    mirrored = x.shape[axis] - 1 - _indices_along(x, axis)
    return tl.gather(x, tl.broadcast_to(mirrored, x.shape), axis)


def _product(extents):
    return extents[0] * _product(extents[1:]) if len(extents) else 1


def _axis(x, dim):
    """Counted from the front; None is the last."""
    rank = len(x.shape)
    axis = -1 if dim is None else dim
    if axis < -rank or axis >= rank:
        raise ValueError(f"axis {axis} is out of range for a tile of rank {rank}")
    return axis + rank if axis < 0 else axis


def _indices_along(x, axis):
    """With extents of 1 on the other axes."""
    extent = x.shape[axis]
    return tl.reshape(tl.arange(0, extent), [extent if i == axis else 1 for i in range(len(x.shape))])
