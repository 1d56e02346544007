"""What `jit` makes under TRITON_INTERPRET=1."""

import copy
import sys
from typing import Any

from .._debugging import DebuggingHost
from .._parameters import rebuild_tuple
from ..tools.tensor_descriptor import TensorDescriptor
from .jit import JITFunction, T, TensorWrapper


class InterpretedFunction(JITFunction[T]):
    """Runs in the checking interpreter. PyTorch tensors on a card are copied to the host and back."""

    def _new_host(self) -> DebuggingHost:
        return DebuggingHost(self._scope)

    def run(self, *args: Any, **kwargs: Any) -> Any:
        storages: dict[int, tuple[Any, Any]] = {}  # whole storages, so that views go on sharing memory

        def on_host(value: Any) -> Any:
            torch = sys.modules.get("torch")
            if isinstance(value, tuple):
                return rebuild_tuple(value, map(on_host, value))
            if isinstance(value, (TensorWrapper, TensorDescriptor)):
                wrapper = copy.copy(value)
                wrapper.base = on_host(value.base)
                return wrapper
            if not (torch and isinstance(value, torch.Tensor) and value.is_cuda):
                return value
            storage = value.untyped_storage()
            if storage.data_ptr() not in storages:
                storages[storage.data_ptr()] = storage, storage.cpu()
            host_copy = storages[storage.data_ptr()][1]
            return value.new_empty(0, device="cpu").set_(host_copy, value.storage_offset(), value.shape, value.stride())

        compiled = super().run(*on_host(args), **{name: on_host(value) for name, value in kwargs.items()})
        for original, host_copy in storages.values():
            original.copy_(host_copy)
        return compiled
