"""Naiad, a compiler for the Triton kernel language: `import naiad as triton`."""

from . import _hooks, _native, backends, compiler, knobs, language, runtime, testing, tools
from ._integers import cdiv, next_power_of_2
from .compiler import CompilationError, compile
from .errors import TritonError
from .runtime import (
    Config,
    InterpreterError,
    JITFunction,
    KernelInterface,
    MockTensor,
    OutOfResources,
    TensorWrapper,
    autotune,
    heuristics,
    reinterpret,
)
from .runtime._allocation import set_allocator
from .runtime.jit import constexpr_function, jit

__version__ = _native.version

__all__ = [
    "CompilationError",
    "Config",
    "InterpreterError",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorWrapper",
    "TritonError",
    "autotune",
    "backends",
    "cdiv",
    "compile",
    "compiler",
    "constexpr_function",
    "heuristics",
    "jit",
    "knobs",
    "language",
    "next_power_of_2",
    "reinterpret",
    "runtime",
    "set_allocator",
    "testing",
    "tools",
]

_native.connect(_hooks)
