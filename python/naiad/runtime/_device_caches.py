"""`JITFunction.device_caches`: Triton's view of what a function has compiled, and its keys for calls.

Serving engines use the keys to warm up one call of each kind. A launch never looks here.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from .._options import Options
from .._source import JITCallable
from ..backends.compiler import BaseBackend, GPUTarget


class KernelCache(dict[Any, Any]):
    """Emptying it has the function compile anew."""

    def __init__(self, forget: Callable[[], None]) -> None:
        self._forget = forget

    def clear(self) -> None:
        super().clear()
        self._forget()


class DeviceCache(NamedTuple):
    kernels: KernelCache  # the latest CompiledKernel for each key
    keys: dict[Any, str]  # Triton's memo for `compute_cache_key`
    target: GPUTarget
    backend: BaseBackend
    binder: Callable[..., tuple[dict[str, Any], list[tuple[Any, Any]], dict[str, Any]]]


class DeviceCaches(KernelCache):
    """A DeviceCache for each device, made when it is asked for."""

    def __init__(self, create: Callable[[], DeviceCache], forget: Callable[[], None]) -> None:
        super().__init__(forget)
        self._create = create

    def __missing__(self, device: Any) -> Any:
        return self.setdefault(device, self._create())


def _stable(value: Any) -> Any:
    if isinstance(value, (tuple, list)):
        return type(value).__name__, *map(_stable, value)
    return value.cache_key if isinstance(value, JITCallable) else value


def compute_cache_key(kernel_key_cache: object, specialization: Sequence[Any], options: Mapping[str, Any]) -> str:
    """From what a binder gives. Once one call has been compiled, others with its key need no compiling."""
    return f"{[_stable(each) for each in specialization]} {Options(options)}"
