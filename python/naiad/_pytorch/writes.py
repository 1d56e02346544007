"""Telling torch.compile which arrays a user's kernel writes.

PyTorch finds that out by walking Triton's IR, and failing that takes every array to be written.
"""

import functools
import warnings
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from .._arrays import pointer_type_of
from .._options import Options
from .._parameters import Descriptor, Variable, rebuild_tuple
from ..errors import TritonError
from ..runtime import Autotuner, JITFunction

MODULE = "torch._higher_order_ops.triton_kernel_wrap"
CONSEQUENCE = "so torch.compile will copy every array that it is given, and may take inputs to have been changed"
OTHERWISE = f"It cannot say which arrays a user's kernel writes, {CONSEQUENCE}"


def _stand_in(value: Any, descriptor: Any = None) -> Any:
    """What a launch would translate the kernel for, from a tensor or a number that is only being traced."""
    import sympy
    import torch
    from torch._inductor.ir import IRNode

    if isinstance(value, tuple):
        return rebuild_tuple(value, map(_stand_in, value))
    if isinstance(value, (torch.Tensor, IRNode)):
        pointer = Variable(pointer_type_of(value.dtype))
        return Descriptor(pointer, (tuple(descriptor[1][0]), "zero", False)) if descriptor else pointer
    numbers = {"i1": (bool, torch.SymBool), "fp32": (float, torch.SymFloat), "i32": (int, torch.SymInt, sympy.Expr)}
    return next((Variable(name) for name, kinds in numbers.items() if isinstance(value, kinds)), value)


def _written_by(function: JITFunction[Any], arguments: Mapping[str, Any], descriptors: Mapping[str, Any]) -> set[str]:
    given = ((p, arguments.get(p.name, p.default)) for p in function.params)
    values = tuple(value if p.is_constexpr else _stand_in(value, descriptors.get(p.name)) for p, value in given)
    return function._make_kernel(values, Options(arguments)).written_parameters()


def written_arguments(kernel: Any, arguments: Mapping[str, Any], descriptors: Mapping[str, Any]) -> list[str]:
    """The arrays that the kernel may write, whichever candidate an autotuner picks."""
    is_tuned = isinstance(kernel, Autotuner)
    candidates = [{**arguments, **config.all_kwargs()} for config in kernel.configs] if is_tuned else [arguments]
    written = set().union(*(_written_by(kernel.fn if is_tuned else kernel, each, descriptors) for each in candidates))
    return [name for name in arguments if name in written]


def _as_accesses(module: ModuleType, written: list[str], arguments: Mapping[str, Any]) -> Any:
    """Any array may be read, which only rules out fusing something into the kernel."""
    import torch
    from torch._inductor.dependencies import ReadWrites, StarDep
    from torch._inductor.ir import IRNode
    from torch.utils._ordered_set import OrderedSet

    read = [name for name, value in arguments.items() if isinstance(value, (torch.Tensor, IRNode))]
    accesses = ReadWrites(OrderedSet(map(StarDep, read)), OrderedSet(map(StarDep, written)), OrderedSet())
    return module.TensorAccesses(read_writes=accesses, can_fuse_epilogue=False)


# PyTorch's function, from 2.12 and before that, and the form of its answer.
FUNCTIONS: dict[str, Callable[[ModuleType, list[str], Mapping[str, Any]], Any]] = {
    "identify_accessed_tensors": _as_accesses,
    "identify_mutated_tensors": lambda module, written, arguments: written,
}


def adapt(module: ModuleType) -> None:
    name = next((name for name in FUNCTIONS if hasattr(module, name)), next(iter(FUNCTIONS)))
    original = getattr(module, name)

    @functools.wraps(original)
    def identify(kernel: Any, kwargs: Mapping[str, Any], tma_descriptor_metadata: Mapping[str, Any]) -> Any:
        try:
            return FUNCTIONS[name](module, written_arguments(kernel, kwargs, tma_descriptor_metadata), kwargs)
        except (TritonError, TypeError, ValueError) as error:
            warnings.warn(
                f"Naiad cannot tell what {kernel} writes, {CONSEQUENCE}: {error}", RuntimeWarning, stacklevel=2
            )
            return original(kernel, kwargs, tma_descriptor_metadata)

    setattr(module, name, identify)
