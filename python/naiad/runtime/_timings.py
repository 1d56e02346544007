"""The key under which a tuner's timings are kept on disk: all that decides which code they were taken on."""

import contextlib
import numbers
import os
from collections.abc import Mapping, Sequence
from typing import Any

from .. import _arrays, _cuda, knobs
from .._source import JITCallable
from ..language._constexpr import unwrap
from ..tools.tensor_descriptor import TensorDescriptor
from . import cache
from .jit import JITFunction


def _constant(value: Any) -> str:
    value = unwrap(value)
    if isinstance(value, JITCallable):
        return repr(list(value._describe(set())))
    return repr(list(map(_constant, value))) if isinstance(value, (tuple, list)) else repr(value)


def _argument(value: Any) -> str:
    """What a translation knows of an argument that is not declared constant."""
    if isinstance(value, tuple):
        return repr(list(map(_argument, value)))
    if isinstance(value, TensorDescriptor):
        return f"{_argument(value.base)}{list(value.block_shape)}"
    if isinstance(value, numbers.Real):
        return type(value).__name__
    with contextlib.suppress(TypeError, ValueError):  # the launch will say what is wrong
        if array := _arrays.describe(value):
            return f"{array.type} on {_cuda.properties(array.device) if array.device >= 0 else 'the host'}"
    return _constant(value)


def timings_key(
    function: JITFunction[Any], key: tuple[Any, ...], configs: Sequence[object], launches: Sequence[Mapping[str, Any]]
) -> str | None:
    """`launches` has each candidate's arguments and options. None if a constant has no text to know it by."""
    variables = {parameter.name for parameter in function.params if not parameter.is_constexpr}
    texts: dict[tuple[str, int], str] = {}  # the candidates share most values
    described = []
    for launch in launches:
        for name in sorted(launch.keys() - {"grid", "warmup"}):
            value = launch[name]
            if (name, id(value)) not in texts:
                texts[name, id(value)] = f"{name}={(_argument if name in variables else _constant)(value)}"
            described.append(texts[name, id(value)])
    described += _constant(function), repr(key)
    if any(" at 0x" in text for text in described):
        return None
    settings = [os.environ.get(name) for name in ("NAIAD_TARGET", "NAIAD_ARCH")]
    return cache.digest(cache.triton_key(), settings, knobs.language.fp32_default, *configs, *described)
