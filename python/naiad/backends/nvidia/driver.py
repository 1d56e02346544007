"""The driver, where Triton keeps it."""

from ..driver import CudaDriver

__all__ = ["CudaDriver"]
