"""`naiad.tools.ragged_tma`."""

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad.tools.ragged_tma import atomic_add_ragged, create_ragged_descriptor, load_ragged, store_ragged


@naiad.jit
def move(source, stored, added, whole, start, size, AXIS: tl.constexpr):
    at = [1, 4, 0] if AXIS else [4, 0]
    block = load_ragged(source, start, size, at, AXIS)
    store_ragged(stored, start + 1, size, at, block + 1, AXIS)
    atomic_add_ragged(added, start, size - 1, at, block, AXIS)
    tl.store(whole + tl.arange(0, 8 * 16), block.reshape(8 * 16))


@pytest.mark.parametrize("axis", [0, 1])
def test_nothing_outside_a_slice_is_touched(target, axis):
    source = np.arange(2 * 20 * 16, dtype=np.float32).reshape(2, 20, 16)
    stored, added, whole = np.zeros_like(source), np.ones_like(source), np.ones((8, 16), np.float32)
    arrays = [array if axis else array[1] for array in (source, stored, added)]
    move[(1,)](*(create_ragged_descriptor(each, [1, 8, 16][1 - axis :], -2) for each in arrays), whole, 3, 9, axis)
    assert (whole[:5] == source[1, 7:12]).all() and not whole[5:].any()
    stored[1, 8:13] -= source[1, 7:12] + 1
    added[1, 7:11] -= source[1, 7:11]
    assert not stored.any() and (added == 1).all()


def test_the_last_axis_cannot_be_ragged():
    with pytest.raises(ValueError, match="axis 1 of 2 cannot be ragged"):
        create_ragged_descriptor(np.zeros((4, 16), np.float32), [4, 16], 1)
