"""Declarations of what only CUDA devices have."""

from __future__ import annotations

from ..._builtin import declared
from ..._constexpr import constexpr
from ..._tensor import DType, tensor
from . import libdevice as libdevice


@declared
def globaltimer() -> tensor:
    """The card's clock, in nanoseconds."""


@declared
def smid() -> tensor:
    """The index of the multiprocessor that runs this program."""


@declared
def num_warps() -> constexpr:
    """The launch option `num_warps`."""


@declared
def num_threads() -> constexpr:
    """32 threads for each of `num_warps`."""


@declared
def gdc_wait() -> None:
    """Wait until the kernel before this one on the stream has finished."""


@declared
def gdc_launch_dependents() -> None:
    """Let the next kernel on the stream begin."""


@declared
def convert_custom_float8_sm80(arg: tensor, dst_ty: DType, fp_downcast_rounding: str | None = None) -> tensor:
    """Convert to or from `float8e4b15`."""


@declared
def convert_custom_float8_sm70(arg: tensor, dst_ty: DType, fp_downcast_rounding: str | None = None) -> tensor:
    """The same conversion."""
