"""Telling torch.compile which arrays a user's kernel writes.

PyTorch finds that out by walking Triton's IR, and failing that copies every array. There is no hook for another answer,
so under `python -m naiad` its function is wrapped as soon as its module is loaded.
"""

import functools
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from ._arrays import pointer_type_of
from ._options import Options
from ._parameters import Descriptor, KernelParam, Variable
from .errors import TritonError
from .runtime import Autotuner, JITFunction

MODULE, FUNCTION = "torch._higher_order_ops.triton_kernel_wrap", "identify_mutated_tensors"


def _stand_in(parameter: KernelParam, value: Any, descriptor: Any) -> Any:
    """What a launch would translate the kernel for, from a tensor or a number that is only being traced."""
    import sympy
    import torch
    from torch._inductor.ir import IRNode

    if parameter.is_constexpr:
        return value
    if isinstance(value, (torch.Tensor, IRNode)):
        pointer = Variable(pointer_type_of(value.dtype))
        return Descriptor(pointer, (tuple(descriptor[1][0]), "zero")) if descriptor else pointer
    numbers = {"i1": (bool, torch.SymBool), "fp32": (float, torch.SymFloat), "i32": (int, torch.SymInt, sympy.Expr)}
    return next((Variable(name) for name, kinds in numbers.items() if isinstance(value, kinds)), value)


def _written_by(function: JITFunction[Any], arguments: Mapping[str, Any], descriptors: Mapping[str, Any]) -> set[str]:
    values = tuple(_stand_in(p, arguments.get(p.name, p.default), descriptors.get(p.name)) for p in function.params)
    return function._make_kernel(values, Options(arguments)).written_parameters()


def written_arguments(kernel: Any, arguments: Mapping[str, Any], descriptors: Mapping[str, Any]) -> list[str]:
    """The arrays that the kernel may write, whichever candidate an autotuner picks."""
    is_tuned = isinstance(kernel, Autotuner)
    candidates = [{**arguments, **config.all_kwargs()} for config in kernel.configs] if is_tuned else [arguments]
    written = set().union(*(_written_by(kernel.fn if is_tuned else kernel, each, descriptors) for each in candidates))
    return [name for name in arguments if name in written]


def _adapt(module: ModuleType) -> None:
    if (original := getattr(module, FUNCTION, None)) is None:
        return

    @functools.wraps(original)
    def identify(*args: Any, **kwargs: Any) -> Any:
        try:
            return written_arguments(*args, **kwargs)
        except (TritonError, TypeError, ValueError):  # PyTorch then takes every array to be written
            return original(*args, **kwargs)

    setattr(module, FUNCTION, identify)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == MODULE else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_adapt(module: ModuleType) -> None:
                execute(module)
                _adapt(module)

            spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec


def install() -> None:
    if MODULE in sys.modules:
        _adapt(sys.modules[MODULE])
    else:
        sys.meta_path.insert(0, _Finder)
