"""Descriptors whose bounds along one axis are chosen inside the kernel, as for the rows of one expert among many.

A descriptor checks an index against one fixed extent. So the ragged axis is given a huge extent, a slice is placed to
end where that does, and two further axes move the address back: one steps by the ragged stride, and the other by its
negative, modulo 2**64 once it is multiplied by that extent.
"""

from collections.abc import Sequence
from typing import Any

from .. import language as tl
from ..runtime.jit import jit
from .tensor_descriptor import MAX_RANK, TensorDescriptor

__all__ = ["atomic_add_ragged", "create_ragged_descriptor", "load_ragged", "store_ragged", "to_ragged_indices"]

EXTENT_BITS = 30
EXTENT = tl.constexpr(1 << EXTENT_BITS)
UNBOUNDED = (1 << 31) - (1 << 16)
FIRST_AXIS = tl.constexpr(0)


def create_ragged_descriptor(T: Any, block_shape: Sequence[int], ragged_dim: int = 0) -> TensorDescriptor:
    """For the functions below. The array has two or three axes, and the last cannot be the ragged one."""
    whole = TensorDescriptor.from_tensor(T, block_shape)
    shape, rank = list(whole.shape), len(whole.shape)
    axis = ragged_dim + rank if ragged_dim < 0 else ragged_dim
    if rank + 2 > MAX_RANK or not 0 <= axis < rank - 1:
        raise ValueError(f"axis {ragged_dim} of {rank} cannot be ragged: there may be three, and it is not the last")
    if shape[axis] > EXTENT.value:
        raise ValueError(f"a ragged axis has at most 2**{EXTENT_BITS} elements, not {shape[axis]}")
    shape[axis], step = EXTENT.value, whole.strides[axis]
    strides = [(1 << (64 - EXTENT_BITS)) - step, step, *whole.strides]
    return TensorDescriptor(T, [UNBOUNDED, UNBOUNDED, *shape], strides, [1, 1, *block_shape])


@jit
def to_ragged_indices(slice_off: Any, slice_size: Any, row: Any) -> Any:
    """The offsets along the two leading axes and the ragged one, for `row` of a slice."""
    return EXTENT, slice_off + slice_size, EXTENT - slice_size + row


@jit
def _offsets(slice_off: Any, slice_size: Any, coords: Any, axis: tl.constexpr) -> Any:
    back, forth, row = to_ragged_indices(slice_off, slice_size, coords[axis])
    return [back, forth] + coords[:axis] + [row] + coords[axis + 1 :]


@jit
def load_ragged(TMA: Any, slice_off: Any, slice_size: Any, coords: Any, ragged_dim: tl.constexpr = FIRST_AXIS) -> Any:
    """The block at `coords` within `T[slice_off : slice_off + slice_size]`, with zeros past the slice's end."""
    tl.static_assert(
        len(TMA.block_shape) == len(coords) + 2, "this needs a ragged descriptor, and an offset for each axis"
    )
    return TMA.load(_offsets(slice_off, slice_size, coords, ragged_dim)).reshape(TMA.block_shape[2:])


@jit
def store_ragged(
    TMA: Any, slice_off: Any, slice_size: Any, coords: Any, data: Any, ragged_dim: tl.constexpr = FIRST_AXIS
) -> None:
    """Store a block, but for what lies past the slice's end."""
    TMA.store(_offsets(slice_off, slice_size, coords, ragged_dim), data[None, None])


@jit
def atomic_add_ragged(
    TMA: Any, slice_off: Any, slice_size: Any, coords: Any, data: Any, ragged_dim: tl.constexpr = FIRST_AXIS
) -> None:
    """Add a block atomically, but for what lies past the slice's end."""
    TMA.atomic_add(_offsets(slice_off, slice_size, coords, ragged_dim), data[None, None])
