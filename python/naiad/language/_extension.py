"""Extending the language with Python functions, which run while a kernel is compiled."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from ._builtin import F, outside_kernel
from ._types import dtype
from .extra import libdevice


def builtin(fn: F) -> F:
    """Let kernels call `fn`. It gets tiles, `constexpr`s, and a `_semantic` for the language's functions."""

    @functools.wraps(fn)
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("_semantic") is None:
            outside_kernel(fn.__name__)
        return fn(*args, **kwargs)

    vars(call)["__triton_builtin__"] = True
    return cast(F, call)


def extern(fn: F) -> F:
    """As `builtin`, for a function that calls `extern_elementwise`."""
    return builtin(fn)


def must_use_result(x: Any, s: bool | str = True) -> Any:
    """A decorator, with or without a note: a kernel that calls the function and drops the result is refused."""
    if isinstance(x, str):
        return lambda function: must_use_result(function, x)
    x._must_use_result = s
    return x


def _libdevice_function(symbol: str) -> Callable[..., Any] | None:
    """Its symbols mark the type with a letter or two before or after the function's name."""
    stem = symbol.removeprefix("__nv_").replace("powi", "pow").replace("fast_fdivide", "fast_divide")
    untyped = [stem, re.sub(r"(f|d|ll)$", "", stem), re.sub(r"^(f|d|ll|u)", "", stem).replace("mul64hi", "mulhi")]
    untyped += [re.sub(r"f(?=_r[nzud]$)", "", stem), stem.removeprefix("f").removesuffix("f")]
    name = next((name for name in untyped if name in libdevice.__all__), None)
    return getattr(libdevice, name) if name and symbol.startswith("__nv_") else None


@builtin
def extern_elementwise(
    lib_name: str,
    lib_path: str,
    args: Sequence[Any],
    arg_type_symbol_dict: Mapping[tuple[dtype, ...], tuple[str, dtype]],
    is_pure: bool,
    _semantic: Any = None,
) -> Any:
    """Call the symbol that is listed for the arguments' types. Naiad links no bitcode, so it must be libdevice's."""
    tiles = [_semantic.to_tensor(argument) for argument in args]
    types = tuple(tile.dtype for tile in tiles)
    if types not in arg_type_symbol_dict:
        raise TypeError(f"the arguments' types must be one of {list(arg_type_symbol_dict)}, not {types}")
    symbol, result_type = arg_type_symbol_dict[types]
    if (function := _libdevice_function(symbol)) is None:
        raise NotImplementedError(f"Naiad links no bitcode, and '{symbol}' is not a function of its libdevice")
    return function(*tiles, _semantic=_semantic).to(result_type)
