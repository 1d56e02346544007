"""What the compiler and the assembler accept."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from ... import _cuda
from ..._options import DEFAULTS
from ..compiler import BaseBackend as CUDABackend
from ..compiler import GPUTarget

__all__ = ["CUDABackend", "CUDAOptions", "get_ptxas", "min_dot_size", "ptx_get_version"]

CUDAOptions = dataclasses.make_dataclass(
    "CUDAOptions", [(name, Any, dataclasses.field(default=value)) for name, value in DEFAULTS.items()], frozen=True
)
"""Its fields are the options that a launch takes."""


def min_dot_size(target: GPUTarget) -> Callable[[Any, Any], tuple[int, int, int]]:
    """From its operands' types, the least M, N and K of a dot on the tensor cores. Naiad takes smaller ones too."""
    return lambda left, right: (1, 1, 256 // left.scalar.primitive_bitwidth)


class Assembler(NamedTuple):
    path: str
    version: str  # of CUDA, such as "13.0"


def get_ptxas(arch: int = 90) -> Assembler:
    """The driver can assemble whatever ptxas does not. With none, this tells of the oldest that would do."""
    return Assembler("libcuda.so.1", "{}.{}".format(*(_cuda.driver_version() or _cuda.OLDEST_DRIVER)))


def ptx_get_version(cuda_version: str) -> int:
    """The newest PTX that a version of CUDA takes, such as 90 for "13.0"."""
    major, minor = map(int, cuda_version.split(".")[:2])
    if major < 11:
        raise ValueError(f"CUDA {cuda_version} is too old for Naiad")
    return 10 * (major - 4) + minor - (major == 12 and minor >= 6)  # 12.6 brought no new PTX
