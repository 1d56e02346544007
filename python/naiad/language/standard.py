"""Declarations of the reductions, scans and orderings."""

from __future__ import annotations

import operator
from typing import Any

from ._builtin import declared
from ._tensor import Constant, DType, Shape, Value, tensor


def _log2(n: Any) -> int:
    """Of a constant power of two. PyTorch's sorting helpers import it."""
    return operator.index(n).bit_length() - 1


@declared
def zeros(shape: Shape, dtype: DType) -> tensor:
    """A tile of zeros."""


@declared
def zeros_like(input: tensor) -> tensor:
    """Zeros in the shape and type of `input`."""


@declared
def cdiv(x: Value, div: Value) -> Any:
    """The ceiling of x / div."""


@declared
def sigmoid(x: Value) -> tensor:
    """1 / (1 + exp(-x))."""


@declared
def softmax(
    x: tensor, dim: Constant | None = None, keep_dims: bool | None = None, ieee_rounding: bool = False
) -> tensor:
    """Exponentials that sum to 1 along `dim`, by default the first axis."""


@declared
def ravel(x: tensor, can_reorder: bool = False) -> tensor:
    """The elements as a vector."""


@declared
def squeeze(x: tensor, dim: Constant) -> tensor:
    """Remove an axis of extent 1."""


@declared
def unsqueeze(x: tensor, dim: Constant) -> tensor:
    """Insert an axis of extent 1."""


@declared
def swizzle2d(i: Value, j: Value, size_i: Value, size_j: Value, size_g: Value) -> tuple[tensor, tensor]:
    """Reorder a row-major walk so that it goes down the columns of each band of `size_g` rows."""


@declared
def sum(input: tensor, axis: Constant | None = None, keep_dims: bool = False, dtype: DType | None = None) -> tensor:
    """The sum along an axis, or of everything."""


@declared
def max(
    input: tensor,
    axis: Constant | None = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """The greatest element along an axis, or of everything; with `return_indices`, also where it is."""


@declared
def min(
    input: tensor,
    axis: Constant | None = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """The least element along an axis, or of everything; with `return_indices`, also where it is."""


@declared
def argmax(input: tensor, axis: Constant, tie_break_left: bool = True, keep_dims: bool = False) -> tensor:
    """The index of the greatest element along an axis."""


@declared
def argmin(input: tensor, axis: Constant, tie_break_left: bool = True, keep_dims: bool = False) -> tensor:
    """The index of the least element along an axis."""


@declared
def xor_sum(input: tensor, axis: Constant | None = None, keep_dims: bool = False) -> tensor:
    """The elements along an axis, combined by `^`."""


@declared
def reduce_or(input: tensor, axis: Constant | None, keep_dims: bool = False) -> tensor:
    """The elements along an axis, combined by `|`."""


@declared
def cumsum(input: tensor, axis: Constant = 0, reverse: bool = False, dtype: DType | None = None) -> tensor:
    """The running sum along an axis."""


@declared
def cumprod(input: tensor, axis: Constant = 0, reverse: bool = False, dtype: DType | None = None) -> tensor:
    """The running product along an axis."""


@declared
def sort(x: tensor, dim: Constant | None = None, descending: Constant = False) -> tensor:
    """Sort along the last axis."""


@declared
def topk(x: tensor, k: Constant, dim: Constant | None = None, descending: Constant = True) -> tensor:
    """The first `k` elements of the sorted last axis: by default, the greatest."""


@declared
def bitonic_merge(x: tensor, dim: Constant | None = None, descending: Constant = False) -> tensor:
    """Sort along the last axis, where the elements rise and then fall."""


@declared
def flip(x: tensor, dim: Constant | None = None) -> tensor:
    """Reverse an axis."""


@declared
def interleave(a: tensor, b: tensor) -> tensor:
    """The elements of `a` and `b` in turn, along the last axis."""
