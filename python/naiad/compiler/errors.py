"""The errors of compilation, where Triton keeps them."""

from ..errors import CompilationError, CompileTimeAssertionFailure, TritonError

__all__ = ["CompilationError", "CompileTimeAssertionFailure", "TritonError", "UnsupportedLanguageConstruct"]

# Syntax that kernels cannot use is a mistake like any other here, and handlers of Triton's class must catch it.
UnsupportedLanguageConstruct = CompilationError
