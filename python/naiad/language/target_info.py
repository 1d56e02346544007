"""What kernels may ask, while they are being compiled, about the current card."""

from ..backends.compiler import GPUTarget
from ..backends.driver import CudaDriver


def current_target() -> GPUTarget | None:
    return CudaDriver().get_current_target() if CudaDriver.is_active() else None


def is_cuda() -> bool:
    return True


def is_hip() -> bool:
    return False


is_hip_cdna3 = is_hip_cdna4 = is_hip_gfx1250 = is_hip


def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    target = current_target()
    return target is not None and target.arch >= 10 * major + minor
