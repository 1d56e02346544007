"""What the C extension calls for the cases that it does not handle itself. native/native.h lists the names."""

import enum
import numbers
import operator
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

from . import _arrays, _cuda, errors, knobs
from ._arrays import quick_arrays
from ._assembler import assemblers
from ._parameters import Descriptor, Variable, rebuild_tuple
from ._streams import order_streams, wait, wait_for_card
from ._watching import after_launch, before_launch
from .language._constexpr import constexpr
from .language._types import dtype
from .tools.tensor_descriptor import TensorDescriptor

__all__ = [
    "Descriptor",
    "Variable",
    "adapt",
    "after_launch",
    "assemblers",
    "before_launch",
    "constexpr",
    "default_placement",
    "given_entries",
    "make_error",
    "on_message",
    "order_streams",
    "quick_arrays",
    "rebuild_tuple",
    "wait",
    "wait_for_card",
]

ADAPTED_ARRAY, ADAPTED_NUMBER, ADAPTED_CONSTANT, ADAPTED_DESCRIPTOR = range(4)

given_entries: set[tuple[str, bytes]] = set()
"""Entries from another cache, which follow this one when a program moves it, as Inductor does."""

DRIVER_ERROR = 5
# By naiad_error_kind: the exception while compiling, and while running.
EXCEPTIONS: dict[int, tuple[type[Exception], type[Exception]]] = {
    1: (errors.CompilationError, errors.InterpreterError),
    2: (errors.CompileTimeAssertionFailure, errors.InterpreterError),
    3: (errors.OutOfResources, errors.OutOfResources),
    4: (ValueError, ValueError),
    6: (OSError, OSError),
    7: (MemoryError, MemoryError),
}


def adapt(parameter: str, value: Any) -> tuple[int, Any]:
    """Sort an argument that is not a number, a tuple or None."""
    if isinstance(value, (constexpr, dtype, str, enum.Enum)):
        return ADAPTED_CONSTANT, value
    try:
        if isinstance(value, TensorDescriptor):
            return ADAPTED_DESCRIPTOR, value._launch_fields()
        if (number := _as_number(value)) is not None:
            return ADAPTED_NUMBER, number
        if (array := _arrays.describe(value)) is not None:
            return ADAPTED_ARRAY, array
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"argument '{parameter}': {error}") from None
    if callable(value):
        return ADAPTED_CONSTANT, value
    raise TypeError(
        f"argument '{parameter}' is a {type(value).__name__}, but a kernel takes arrays, numbers, tuples and tensor "
        "descriptors, unless the parameter is marked tl.constexpr"
    )


def _as_number(value: Any) -> bool | int | float | None:
    if isinstance(value, numbers.Integral):
        return operator.index(value)
    if isinstance(value, numbers.Real):
        return float(value)
    numpy = sys.modules.get("numpy")
    return bool(value) if numpy and isinstance(value, numpy.bool_) else None


def default_placement() -> tuple[int, Callable[[int], int]]:
    """The device, and what gives its stream, for a launch with no array to say, or only pinned ones."""
    on_host = os.environ.get("NAIAD_TARGET") or knobs.runtime.interpret or not _cuda.available()
    return _arrays.ON_HOST if on_host else _cuda.current_device(), _cuda.current_stream


def make_error(
    kind: int, message: str, report: str, path: str | None, line: int, column: int, while_running: int
) -> Exception:
    """The exception for a naiad_error."""
    if kind == DRIVER_ERROR and message.startswith("the CUDA driver cannot assemble"):
        return errors.PTXASError(report)
    error = EXCEPTIONS.get(kind, (RuntimeError, RuntimeError))[while_running](report)
    if isinstance(error, errors.CompilationError):
        error.error_message, error.filename, error.line, error.column = message, path, line, column
    return error


def on_message(text: str, is_warning: int) -> None:
    if is_warning:
        warnings.warn(text, RuntimeWarning, stacklevel=2)
    else:
        print(text)
