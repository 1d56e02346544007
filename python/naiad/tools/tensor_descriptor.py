"""Tensor descriptors that are made on the host."""

import operator
from collections.abc import Sequence
from typing import Any

from .. import _arrays
from ..language._types import from_signature

MAX_RANK = 5
ALIGNMENT = 16  # in bytes: what TMA needs


class TensorDescriptor:
    """An array that a kernel loads and stores a block at a time. `strides` count elements.

    Beyond `shape`, a load gives `padding`, which is "zero" or "nan", and a store does nothing. With
    `round_f32_to_tf32`, a load rounds to the nearest tf32, where a dot would otherwise drop the low bits.
    """

    def __init__(
        self,
        base: Any,
        shape: Sequence[int],
        strides: Sequence[int],
        block_shape: Sequence[int],
        padding: str = "zero",
        round_f32_to_tf32: bool = False,
    ) -> None:
        self.round_f32_to_tf32 = round_f32_to_tf32
        self.base, self.shape, self.strides, self.block_shape, self.padding = base, shape, strides, block_shape, padding
        if type(base).__name__ not in ("FakeTensor", "FunctionalTensor"):  # torch.compile traces with no memory
            self._launch_fields()

    @staticmethod
    def from_tensor(
        tensor: Any, block_shape: Sequence[int], padding: str = "zero", round_f32_to_tf32: bool = False
    ) -> "TensorDescriptor":
        """Describe the whole of a PyTorch, NumPy, CuPy or JAX array."""
        shape = tensor.shape
        if hasattr(tensor, "stride"):
            strides = tensor.stride()
        elif hasattr(tensor, "strides"):
            strides = [stride // tensor.itemsize for stride in tensor.strides]
        else:
            strides = [1] * len(shape)
            for axis in reversed(range(1, len(shape))):
                strides[axis - 1] = strides[axis] * shape[axis]
        return TensorDescriptor(tensor, shape, strides, block_shape, padding, round_f32_to_tf32)

    def __repr__(self) -> str:
        return f"TensorDescriptor(shape={list(self.shape)}, strides={list(self.strides)}, block={self.block_shape})"

    def _launch_fields(self) -> tuple[_arrays.Array, tuple[int, ...], tuple[tuple[int, ...], str, bool]]:
        """Checked at every launch, since autotuning hooks change descriptors in place."""
        array = _arrays.describe(self.base)
        if array is None:
            raise TypeError(f"a descriptor's base must be an array, not a {type(self.base).__name__}")
        element = from_signature(array.type.lstrip("*k"))
        if not 1 <= len(self.shape) == len(self.strides) == len(self.block_shape) <= MAX_RANK:
            raise ValueError(f"the shape, strides and block must have one length, from 1 to {MAX_RANK}: {self}")
        if array.address % ALIGNMENT:
            raise ValueError(f"a descriptor's base must be {ALIGNMENT}-byte aligned")
        if self.strides[-1] != 1:
            raise ValueError(f"a descriptor's last dimension must be contiguous: {self}")
        for stride in self.strides[:-1]:
            if stride * max(element.itemsize, 1) % ALIGNMENT:
                raise ValueError(f"a descriptor's strides must be {ALIGNMENT}-byte aligned: {self} of {element}")
        if min(self.shape) < 1 or min(self.block_shape) < 1:
            raise ValueError(f"a descriptor's shape and block must be positive: {self}")
        if self.padding != "zero" and not (self.padding == "nan" and element.is_floating()):
            raise ValueError(f"padding must be 'zero', or 'nan' for floats, not {self.padding!r} for {element}")
        item = max(element.itemsize, 1)
        span = _arrays.span(array.address, self.shape, self.strides, item, item)
        if span[0] and span != array.span:
            array = array._replace(span=span)
        if self.round_f32_to_tf32 and element.name != "fp32":
            raise ValueError(f"round_f32_to_tf32 is for fp32, not {element}")
        layout = tuple(map(operator.index, self.block_shape)), self.padding, bool(self.round_f32_to_tf32)
        return array, (*self.shape, *self.strides), layout
