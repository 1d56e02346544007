"""The current card, its stream and its limits."""

import os
import re
import sys
from collections.abc import Callable
from typing import Any

from .. import _cuda, _native, knobs
from .compiler import GPUTarget

# What the host targets model, by capability: the SMs and a CTA's KiB of shared memory, of an A100, an A40, an L40S, an
# H100, a B200 and an RTX 5090.
SIMULATED = {80: (108, 163), 86: (84, 99), 89: (142, 99), 90: (132, 227), 100: (148, 227), 120: (170, 99)}


def _host_target() -> str:
    return "check" if knobs.runtime.interpret else os.environ.get("NAIAD_TARGET", "")


class Utilities:
    @staticmethod
    def get_device_properties(device: Any) -> dict[str, int]:
        if _cuda.available():
            return dict(_cuda.properties(device if isinstance(device, int) else device.index or 0))
        named = re.match(r"sim:sm_(\d+)", _host_target())
        capability = max(int(named[1]), min(SIMULATED)) if named else 90
        multiprocessors, shared = SIMULATED[max(known for known in SIMULATED if known <= capability)]
        return {
            "warpSize": 32,
            "max_num_regs": 65536,
            "major": capability // 10,
            "minor": capability % 10,
            "multiprocessor_count": multiprocessors,
            "max_shared_mem": shared << 10,
        }


class CudaDriver:
    """With no card, it describes the card that is simulated."""

    utils = Utilities()

    @staticmethod
    def is_active() -> bool:
        return bool(_host_target()) or _cuda.available()

    def get_current_device(self) -> int:
        return _cuda.current_device()

    def set_current_device(self, device: int) -> None:
        if torch := sys.modules.get("torch"):
            torch.cuda.set_device(device)
        else:
            _native.select_device(device)

    def get_current_stream(self, device: int | None = None) -> int:
        return _cuda.current_stream(self.get_current_device() if device is None else device)

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        properties = self.utils.get_device_properties(self.get_current_device() if device is None else device)
        return properties["major"], properties["minor"]

    def get_current_target(self) -> GPUTarget:
        major, minor = self.get_device_capability()
        return GPUTarget("cuda", 10 * major + minor, 32)

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", self.get_current_device()) if _cuda.available() else torch.device("cpu")

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda if _cuda.available() else torch.cpu

    def get_empty_cache_for_benchmark(self) -> Any:
        """A PyTorch tensor that is larger than any card's L2 cache, for `clear_cache`."""
        import torch

        return torch.empty(_cuda.FLUSH_BYTES // 4, dtype=torch.int32, device=self.get_active_torch_device())

    def clear_cache(self, cache: Any) -> None:
        cache.zero_()

    def get_benchmarker(self) -> Callable[..., Any]:
        from ..testing import do_bench

        return do_bench


class CpuDriver(CudaDriver):
    """A launch goes where its arrays are, so making this the active driver changes nothing."""

    @staticmethod
    def is_active() -> bool:
        return not CudaDriver.is_active()  # programs expect just one to be
