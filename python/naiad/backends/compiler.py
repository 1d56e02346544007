"""What a kernel is compiled for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._options import Options


class GPUTarget(NamedTuple):
    backend: str
    arch: int
    warp_size: int


class BaseBackend:
    """The compiler for one target."""

    def __init__(self, target: GPUTarget) -> None:
        if not self.supports_target(target):
            raise ValueError(f"Naiad compiles for the CPU and for CUDA capability 8.0 and up, not for {target}")
        self.target = target
        self._target_name = "cpu" if target.backend == "cpu" else f"sm_{target.arch}"

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return target.backend == "cpu" or (target.backend == "cuda" and int(target.arch) >= 80)

    def hash(self) -> str:
        return f"{self.target.backend}-{self.target.arch}"

    def parse_options(self, options: Mapping[str, Any]) -> Options:
        return Options(options)
