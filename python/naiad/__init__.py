"""Naiad, a compiler for the Triton kernel language: `import naiad as triton`."""

from . import _native

# The names are imported at their first use, so that a process which runs no kernel pays for none.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import backends, compiler, knobs, language, runtime, testing, tools
    from ._integers import cdiv, next_power_of_2
    from .compiler import CompilationError, compile
    from .errors import TritonError
    from .language._aggregate import aggregate
    from .language._extension import must_use_result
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
    from .runtime._async_compile import AsyncCompileMode, FutureKernel
    from .runtime.jit import constexpr_function, jit

__version__ = _native.version

__all__ = [
    "AsyncCompileMode",
    "CompilationError",
    "Config",
    "FutureKernel",
    "InterpreterError",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorWrapper",
    "TritonError",
    "aggregate",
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
    "must_use_result",
    "next_power_of_2",
    "reinterpret",
    "runtime",
    "set_allocator",
    "testing",
    "tools",
]

_SUBMODULES = ("backends", "compiler", "errors", "knobs", "language", "runtime", "testing", "tools")
_HOMES = {
    "AsyncCompileMode": "runtime._async_compile",
    "CompilationError": "errors",
    "FutureKernel": "runtime._async_compile",
    "TritonError": "errors",
    "aggregate": "language._aggregate",
    "cdiv": "_integers",
    "compile": "compiler",
    "constexpr_function": "runtime.jit",
    "jit": "runtime.jit",
    "must_use_result": "language._extension",
    "next_power_of_2": "_integers",
    "set_allocator": "runtime._allocation",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in _SUBMODULES:
            return import_module(f"{__name__}.{name}")
        if name not in __all__:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        globals()[name] = value = getattr(import_module(f"{__name__}.{_HOMES.get(name, 'runtime')}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, *_SUBMODULES})
