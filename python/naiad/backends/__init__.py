"""The back ends, in the form in which PyTorch looks for them."""

from typing import NamedTuple

from . import compiler, driver
from .compiler import BaseBackend

__all__ = ["Backend", "BaseBackend", "backends", "compiler", "driver"]


class Backend(NamedTuple):
    compiler: type[BaseBackend]
    driver: type[driver.CudaDriver]


backends = {"nvidia": Backend(BaseBackend, driver.CudaDriver), "cpu": Backend(BaseBackend, driver.CpuDriver)}
