"""The functions that the compiler builds in. These are declarations: they run only inside kernels."""

from __future__ import annotations

import builtins
import enum
from collections.abc import Iterator, Sequence
from typing import Any

from ._aggregate import aggregate as _aggregate  # noqa: F401
from ._aggregate import aggregate_replace as aggregate_replace
from ._aggregate import tuple as tuple
from ._builtin import declared, declared_class, outside_kernel, register
from ._constexpr import constexpr as constexpr
from ._constexpr import unwrap
from ._extension import builtin as builtin
from ._extension import extern as extern
from ._extension import extern_elementwise as extern_elementwise
from ._extension import must_use_result as must_use_result
from ._tensor import Constant, DType, Shape, Value
from ._tensor import tensor as tensor
from ._tensor import tensor_descriptor as tensor_descriptor
from ._types import *  # noqa: F403
from ._types import dtype, float32

TRITON_MAX_TENSOR_NUMEL = 1 << 20

# Internals of Triton's that flash-linear-attention and PyTorch use in their kernels.
CONSTEXPR_0 = constexpr(0)
_unwrap_if_constexpr = unwrap


class PropagateNan(enum.Enum):
    """Whether `minimum`, `maximum` and `clamp` give NaN when just one operand is NaN."""

    NONE = 0
    ALL = 1


for _member in PropagateNan:
    register(_member, f"language.PropagateNan.{_member.name}")


@declared_class
class const:
    """As an annotation, marks a pointer through which nothing may be stored."""


@declared_class
class constexpr_type:
    """The `type` of a constant."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, constexpr_type) and bool(self.value == other.value)

    def __hash__(self) -> int:
        return hash(self.value)


@declared
def tuple_type(types: Sequence[Any], fields: Sequence[str] | None = None) -> Any:
    """The `type` of a tuple inside a kernel."""


@declared_class
class slice:
    """`start:stop:step` as a value, to index a tile with."""

    def __init__(self, start: Constant | None, stop: Constant | None, step: Constant | None) -> None:
        outside_kernel("slice")


def get_int_dtype(bitwidth: int, signed: bool) -> dtype:
    """The integer type of this many bits."""
    return dtype(f"{'int' if signed or unwrap(bitwidth) == 1 else 'uint'}{unwrap(bitwidth)}")


# ---- Programs and tiles ----


@declared
def to_tensor(x: Any) -> tensor:
    """A number as a scalar of its own type; a tile as it is."""


@declared
def program_id(axis: Constant) -> tensor:
    """This program's index along an axis of the grid."""


@declared
def num_programs(axis: Constant) -> tensor:
    """The grid's extent along an axis."""


@declared
def arange(start: Constant, end: Constant) -> tensor:
    """The integers from `start` up to `end`."""


@declared
def full(shape: Shape, value: Value, dtype: DType) -> tensor:
    """A tile filled with `value`."""


@declared
def cast(input: Value, dtype: DType, fp_downcast_rounding: str | None = None, bitcast: bool = False) -> tensor:
    """Convert to `dtype`, rounding "rtne" or "rtz", or with `bitcast` keep the bits."""


# ---- Shapes ----


@declared
def broadcast(input: Value, other: Value) -> builtins.tuple[tensor, tensor]:
    """Both operands, stretched to their common shape."""


@declared
def broadcast_to(input: Value, *shape: Constant | Shape) -> tensor:
    """Stretch the axes of extent 1 to `shape`."""


@declared
def expand_dims(input: Value, axis: Constant | Shape) -> tensor:
    """Insert axes of extent 1."""


@declared
def reshape(input: tensor, *shape: Constant | Shape, can_reorder: bool = False) -> tensor:
    """The same elements in another shape."""


@declared
def view(input: tensor, *shape: Constant | Shape) -> tensor:
    """The same elements in another shape, in any order."""


@declared
def permute(input: tensor, *dims: Constant | Shape) -> tensor:
    """Reorder the axes."""


@declared
def trans(input: tensor, *dims: Constant | Shape) -> tensor:
    """Reorder the axes; by default, swap the last two."""


@declared
def cat(input: tensor, other: tensor, can_reorder: bool = False, dim: Constant = 0) -> tensor:
    """Two tiles of one shape, end to end along an axis."""


@declared
def join(a: Value, b: Value) -> tensor:
    """Stack two tiles along a new last axis."""


@declared
def split(a: tensor) -> builtins.tuple[tensor, tensor]:
    """The two halves of a last axis of extent 2."""


# ---- Arithmetic ----


@declared
def add(x: Value, y: Value, sanitize_overflow: bool = True) -> tensor:
    """x + y."""


@declared
def sub(x: Value, y: Value, sanitize_overflow: bool = True) -> tensor:
    """x - y."""


@declared
def mul(x: Value, y: Value, sanitize_overflow: bool = True) -> tensor:
    """x * y."""


@declared
def minimum(x: Value, y: Value, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """The lesser of each pair."""


@declared
def maximum(x: Value, y: Value, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """The greater of each pair."""


@declared
def clamp(x: Value, min: Value, max: Value, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """Limit each element to a range."""


@declared
def where(condition: Value, x: Value, y: Value) -> tensor:
    """`x` where `condition` holds and `y` elsewhere. Both are evaluated."""


@declared
def dot(
    input: tensor,
    other: tensor,
    acc: tensor | None = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: DType | None = None,
) -> tensor:
    """The matrix product, added to `acc`. For float32, `input_precision` is "tf32", "tf32x3" or "ieee"."""


@declared
def dot_scaled(
    lhs: tensor,
    lhs_scale: tensor | None,
    lhs_format: str,
    rhs: tensor,
    rhs_scale: tensor | None,
    rhs_format: str,
    acc: tensor | None = None,
    fast_math: bool = False,
    lhs_k_pack: bool = True,
    rhs_k_pack: bool = True,
    out_dtype: DType = float32,
) -> tensor:
    """The product of two matrices in microscaling formats."""


@declared
def reduce(input: Any, axis: Constant | None, combine_fn: Any, keep_dims: bool = False) -> Any:
    """Combine a tile, or a tuple of tiles, along an axis with a jit function."""


@declared
def associative_scan(input: Any, axis: Constant, combine_fn: Any, reverse: bool = False) -> Any:
    """The running combination of a tile, or of a tuple of tiles, along an axis."""


@declared
def histogram(input: tensor, num_bins: Constant, mask: tensor | None = None) -> tensor:
    """How often each integer from 0 up to `num_bins` occurs."""


@declared
def gather(src: tensor, index: tensor, axis: Constant) -> tensor:
    """The elements of `src` that `index` picks along an axis."""


@declared
def map_elementwise(scalar_fn: Any, *args: Value, pack: Constant = 1) -> Any:
    """Apply a jit function of scalars, which may branch, to each element."""


@declared
def inline_asm_elementwise(
    asm: str, constraints: str, args: Sequence[Value], dtype: Any, is_pure: bool, pack: Constant
) -> Any:
    """Run PTX on `pack` elements at a time."""


# ---- Memory ----


@declared
def load(
    pointer: tensor,
    mask: Value | None = None,
    other: Value | None = None,
    boundary_check: Shape = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
) -> tensor:
    """Read through pointers or a block pointer. Where `mask` is false, nothing is read and the result is `other`."""


@declared
def store(
    pointer: tensor,
    value: Value,
    mask: Value | None = None,
    boundary_check: Shape = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> None:
    """Write through pointers or a block pointer, except where `mask` is false."""


@declared
def make_block_ptr(
    base: tensor,
    shape: Sequence[Value],
    strides: Sequence[Value],
    offsets: Sequence[Value],
    block_shape: Shape,
    order: Shape,
) -> tensor:
    """A pointer to one block of a strided array."""


@declared
def advance(base: tensor, offsets: Sequence[Value]) -> tensor:
    """A block pointer, moved by `offsets`."""


@declared
def make_tensor_descriptor(
    base: tensor, shape: Sequence[Value], strides: Sequence[Value], block_shape: Shape, padding_option: str = "zero"
) -> tensor_descriptor:
    """Describe an array whose last axis is contiguous, and whose base and rows are 16-byte aligned."""


@declared
def load_tensor_descriptor(desc: tensor_descriptor, offsets: Sequence[Value]) -> tensor:
    """Read the block at `offsets`."""


@declared
def store_tensor_descriptor(desc: tensor_descriptor, offsets: Sequence[Value], value: tensor) -> None:
    """Write the block at `offsets`."""


@declared
def atomic_add(
    pointer: tensor, val: Value, mask: Value | None = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Add atomically, and give the old values."""


@declared
def atomic_max(
    pointer: tensor, val: Value, mask: Value | None = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Keep the greater atomically, and give the old values."""


@declared
def atomic_min(
    pointer: tensor, val: Value, mask: Value | None = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Keep the lesser atomically, and give the old values."""


@declared
def atomic_and(
    pointer: tensor, val: Value, mask: Value | None = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Apply `&` atomically, and give the old values."""


@declared
def atomic_or(
    pointer: tensor, val: Value, mask: Value | None = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Apply `|` atomically, and give the old values."""


@declared
def atomic_xor(
    pointer: tensor, val: Value, mask: Value | None = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Apply `^` atomically, and give the old values."""


@declared
def atomic_xchg(
    pointer: tensor, val: Value, mask: Value | None = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Store atomically, and give the old values."""


@declared
def atomic_cas(pointer: tensor, cmp: Value, val: Value, sem: str | None = None, scope: str | None = None) -> tensor:
    """Store `val` atomically where memory holds `cmp`, and give the old values."""


@declared
def atomic_load(pointer: tensor, mask: Value | None = None, sem: str | None = None, scope: str | None = None) -> tensor:
    """Read atomically; `sem` is "acquire" or "relaxed"."""


@declared
def atomic_store(
    pointer: tensor, val: Value, mask: Value | None = None, sem: str | None = None, scope: str | None = None
) -> None:
    """Write atomically; `sem` is "release" or "relaxed"."""


@declared
def atomic_poll(
    pointer: tensor,
    expected_value: Value,
    sem: str | None = None,
    scope: str | None = None,
    timeout_ns: Value | None = None,
) -> tensor:
    """Wait until each integer has been seen to equal `expected_value`, or time runs out. Gives which have."""


@declared
def debug_barrier() -> None:
    """Order the program's memory accesses before this point ahead of those after it."""


# ---- Promises and checks ----


@declared
def multiple_of(input: Value, values: Constant | Shape) -> tensor:
    """Promise that, along each axis, every run of consecutive values begins at a multiple of `values`."""


@declared
def max_contiguous(input: Value, values: Constant | Shape) -> tensor:
    """Promise that, along each axis, the values are consecutive in groups of `values`."""


@declared
def max_constancy(input: Value, values: Constant | Shape) -> tensor:
    """Promise that, along each axis, the values are equal in groups of `values`."""


@declared
def assume(cond: Value) -> None:
    """Promise that `cond` holds."""


@declared
def expect_zero(x: Value, mask: Value) -> tensor:
    """`x`, which should be zero where `mask` holds. Checked only with `debug=True`."""


@declared
def static_assert(cond: Any, msg: str = "") -> None:
    """Fail the compilation unless `cond` holds."""


@declared
def static_print(*values: Any, sep: str = " ", end: str = "\n", file: Any = None, flush: bool = False) -> None:
    """Print while compiling."""


@declared
def device_assert(cond: Value, msg: str = "", mask: Value | None = None) -> None:
    """Fail the launch unless `cond` holds. Checked only with `debug=True`."""


@declared
def device_print(prefix: str, *args: Value, hex: bool = False) -> None:
    """Print while running."""


# ---- Loops ----


@declared
def range(
    arg1: Value,
    arg2: Value | None = None,
    step: Value | None = None,
    num_stages: Constant | None = None,
    loop_unroll_factor: Constant | None = None,
    disallow_acc_multi_buffer: bool = False,
    flatten: bool = False,
    warp_specialize: bool = False,
    disable_licm: bool = False,
) -> Iterator[tensor]:
    """Python's `range`, with advice on how to compile the loop."""


@declared
def static_range(arg1: Constant, arg2: Constant | None = None, step: Constant | None = None) -> Iterator[constexpr]:
    """A range that is unrolled, so that its index is a constant."""


@declared
def condition(arg1: Value, disable_licm: bool = False) -> tensor:
    """The condition of a `while` loop, with advice on how to compile it."""
