"""Gluon, as far as importing it and defining kernels: libraries do that whether or not one will run.

Every name and submodule is a placeholder, but for those that Gluon shares with the Triton language.
"""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from .. import language as tl
from ..runtime.jit import JITFunction, T, constexpr_function

__all__ = ["GluonJITFunction", "constexpr_function", "jit"]
__path__: list[str] = []


class GluonJITFunction(JITFunction[T]):
    def is_gluon(self) -> bool:
        return True

    def _make_kernel(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError(f"{self.__name__} is a Gluon kernel, and Naiad does not support Gluon")

    def run(self, *args: Any, **kwargs: Any) -> NoReturn:
        self._make_kernel()


def jit(fn: T | None = None, **options: Any) -> GluonJITFunction[T] | Callable[[T], GluonJITFunction[T]]:
    return (lambda function: GluonJITFunction(function, **options)) if fn is None else GluonJITFunction(fn, **options)


class _Placeholder(ModuleType):
    """It serves as a module, a function, a class or a layout alike."""

    __path__: list[str] = []

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        shared = getattr(tl, name, None) if self.__name__ == f"{__name__}.language" else None
        is_shared = isinstance(shared, tl.dtype) or name in ("constexpr", "dtype", "pointer_type", "tensor")
        return shared if shared is not None and is_shared else _Placeholder(f"{self.__name__}.{name}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """A decorator leaves its function or class as it is."""
        is_definition = len(args) == 1 and not kwargs and hasattr(args[0], "__qualname__")
        return args[0] if is_definition else self

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        return ()

    def __or__(self, other: object) -> "_Placeholder":  # in annotations
        return self

    __ror__ = __or__

    def __repr__(self) -> str:
        return f"<{self.__name__}, which Naiad does not support>"


class _Submodules:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, _Submodules, is_package=True) if name.startswith(f"{__name__}.") else None  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> ModuleType:
        return _Placeholder(spec.name)

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        pass


def __getattr__(name: str) -> Any:
    return getattr(_Placeholder(__name__), name)


sys.meta_path.append(_Submodules)
