"""The compiler's own values, such as tiles, in the hands of Python code that runs while a kernel is compiled."""

import builtins
import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from .language import core
from .language._aggregate import as_language_value
from .language._builtin import Opaque
from .language._tensor import tensor, tensor_descriptor

if TYPE_CHECKING:
    from ._host import Encoded, Host


class Handle(Opaque):
    """Whatever is done with it, the compiler does as if the kernel had."""

    def __init__(self, host: "Host", encoded: "Encoded") -> None:
        self._host, self._encoded = host, encoded

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not self._host.invoke(builtins.hasattr, self, name):
            raise AttributeError(f"{self} has no attribute '{name}'")
        return as_language_value(self._host.invoke(builtins.getattr, self, name))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._host.invoke(self, *args, **kwargs)

    def __repr__(self) -> str:
        return str(self._host.invoke(builtins.str, self))

    def __format__(self, spec: str) -> str:
        return str(self._host.invoke(builtins.format, self, spec))

    def __hash__(self) -> int:
        return hash(self._encoded)


class TileHandle(Handle, tensor):
    _is_run_time = True
    __iter__ = None  # Python would otherwise index it until that failed

    @property
    def handle(self) -> "TileHandle":
        """What Triton's builder takes."""
        return self

    def __getitem__(self, index: Any) -> Any:
        indices = [
            self._host.invoke(core.slice, each.start, each.stop, each.step) if isinstance(each, slice) else each
            for each in (index if isinstance(index, tuple) else (index,))
        ]
        return self._host.invoke(builtins.getattr, self, "__getitem__")(indices)

    def __bool__(self) -> bool:
        raise TypeError("the truth of a tile is not known while compiling")


class DescriptorHandle(Handle, tensor_descriptor):
    _is_run_time = True


def _operator(name: str) -> Callable[..., Any]:
    return lambda self, *other, **context: self._host.invoke(builtins.getattr, self, name)(*other)


for _name in (
    "add",
    "sub",
    "mul",
    "matmul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
):
    setattr(TileHandle, f"__{_name}__", _operator(f"__{_name}__"))
    setattr(TileHandle, f"__r{_name}__", _operator(f"__r{_name}__"))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "invert"):
    setattr(TileHandle, f"__{_name}__", _operator(f"__{_name}__"))


def make_handle(host: "Host", encoded: "Encoded") -> Handle:
    plain = Handle(host, encoded)
    for kind, declared in (TileHandle, tensor), (DescriptorHandle, tensor_descriptor):
        if host.invoke(builtins.isinstance, plain, declared):
            return kind(host, encoded)
    return plain


class Semantic:
    """What such code is given as `_semantic` and as `_generator`."""

    # The methods of Triton's that take what the language's functions of the same name do.
    FUNCTIONS = "add arange cast clamp dot expand_dims full join maximum minimum mul num_programs permute program_id"
    FUNCTIONS += " split sub to_tensor where"

    def __init__(self, host: "Host") -> None:
        self.invoke = host.invoke
        self.builder = SimpleNamespace(create_assert=functools.partial(host.invoke_private, "_always_assert"))
        for name in self.FUNCTIONS.split():
            setattr(self, name, functools.partial(host.invoke, getattr(core, name)))

    def call_JitFunction(self, fn: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return self.invoke(fn, *args, **kwargs)
