"""The live interpreter, as the compiler's host: it answers for the names and objects that a kernel uses.

A value crosses to C as a triple: its naiad_value_kind, the Python object to hand back if there is one, and a payload.
"""

import builtins
import enum
import functools
import numbers
import operator
import sys
from collections import namedtuple
from collections.abc import Callable
from types import BuiltinMethodType, MethodType, ModuleType
from typing import Any

from . import _integers
from ._dependencies import Dependencies, is_fixed
from ._handles import Handle, Semantic, make_handle
from ._parameters import Descriptor, Variable
from ._source import MISSING, ConstexprFunction, JITCallable, Scope
from .errors import CompilationError
from .language import _builtin, _types
from .language._aggregate import as_language_value, assemble, is_aggregate
from .language._constexpr import constexpr

NONE, BOOL, INT, UINT, FLOAT, STRING, TUPLE, BUILTIN, FUNCTION, OBJECT, PRIVATE, VARIABLE, DESCRIPTOR = range(13)
AGGREGATE = 13

Encoded = tuple[int, Any, Any]

_builtin.register(_integers.cdiv, "cdiv")
_builtin.register(_integers.next_power_of_2, "next_power_of_2")
for _name in ("abs", "bool", "float", "getattr", "hasattr", "int", "isinstance", "len", "list", "max", "min", "print"):
    _builtin.register(getattr(builtins, _name), f"builtins.{_name}")
for _name in ("format", "range", "str", "tuple"):
    _builtin.register(getattr(builtins, _name), f"builtins.{_name}")


def function_fields(function: JITCallable) -> tuple[Any, ...]:
    function._was_translated = True
    first_line = max(1, function.def_file_line_number - function._lines_of_decorators)
    return function._defined_name, function._text, function.file_name, first_line, function._scope


def _encode_integer(value: Any, origin: Any) -> Encoded:
    number = operator.index(value)
    if -(1 << 63) <= number < 1 << 63:
        return INT, origin, number
    return (UINT, origin, number) if 0 <= number < 1 << 64 else (OBJECT, value, None)


def encode(value: Any) -> Encoded:
    while isinstance(value, constexpr):
        value = value.value
    if path := _builtin.path_of(value):
        return BUILTIN, None, path
    origin = value if isinstance(value, enum.Enum) else None  # for its name and value
    if value is None:
        return NONE, None, None
    if isinstance(value, ModuleType):
        return OBJECT, value, None
    if isinstance(value, bool):
        return BOOL, None, value
    if isinstance(value, Variable):
        return VARIABLE, None, (value.type, value.divisor, value.specialization)
    if isinstance(value, (int, numbers.Integral)):
        return _encode_integer(value, origin)
    if isinstance(value, (float, numbers.Real)):
        return FLOAT, origin, float(value)
    if isinstance(value, str):
        return STRING, origin, value
    if isinstance(value, (tuple, list)):
        fields = getattr(value, "_fields", None)
        return TUPLE, value if fields else None, (tuple(map(encode, value)), fields)
    return _encode_object(value)


def _encode_object(value: Any) -> Encoded:
    if isinstance(value, JITCallable) and not isinstance(value, ConstexprFunction):
        return FUNCTION, value, function_fields(value)
    if isinstance(value, _types.pointer_type):
        return BUILTIN, None, "language." + value._signature
    if isinstance(value, Descriptor):
        return DESCRIPTOR, None, (value.element, value.block_shape, value.padding == "nan", value.rounds)
    if isinstance(value, Handle):
        value._host.require_running()
        return value._encoded
    if is_aggregate(value):
        fields = value.__aggregate_fields__
        return AGGREGATE, type(value), (tuple(encode(vars(value)[name]) for name in fields), fields)
    if isinstance(value, getattr(sys.modules.get("numpy"), "bool_", ())):
        return BOOL, None, bool(value)
    return OBJECT, value, None


def decode(encoded: Encoded, host: "Host") -> Any:
    kind, origin, payload = encoded
    if kind == AGGREGATE:
        return assemble(origin, (decode(item, host) for item in payload[0]))
    if kind == TUPLE:
        items, fields = [decode(item, host) for item in payload[0]], payload[1]
        if not fields:
            return tuple(items)
        named: Any = origin if hasattr(origin, "_make") else namedtuple("tuple", fields)
        return named._make(items)
    if kind == PRIVATE:
        return make_handle(host, encoded)
    if origin is not None:
        return origin
    if kind == FUNCTION:
        raise TypeError("a function of the language's own library cannot be passed to Python code")
    if kind != BUILTIN:
        return payload
    if payload.startswith("language.*"):
        return _types.from_signature(payload.removeprefix("language."))
    found = _builtin.at_path(payload)
    return Handle(host, encoded) if found is None else found


def _has_handles(*values: Encoded) -> bool:
    """Those last only as long as their translation."""
    return any(kind == PRIVATE or (kind in (TUPLE, AGGREGATE) and _has_handles(*rest[0])) for kind, _, rest in values)


class Host:
    """Serves one translation."""

    call_back: Callable[..., tuple[bool, Encoded]]
    """Set by the extension: naiad_translation_call."""
    on_probe: Callable[[int, tuple[bytes, ...]], None] | None = None
    """As in naiad_launch_options. A kernel that has it runs on the host only in the checking interpreter."""

    def __init__(self) -> None:
        self.dependencies = Dependencies(encode)
        self.exception: BaseException | None = None

    def resolve(self, scope: Scope, name: str) -> Encoded | None:
        value = scope.find(name)
        if value is MISSING:
            return None
        if name in scope.cells:
            self.dependencies.read(scope.cells[name], "cell_contents", value)
        else:
            self.dependencies.read(scope.variables, name, value)
        return encode(value)

    def attribute(self, owner: Any, name: str) -> Encoded | None:
        value = getattr(owner, name, MISSING)
        if value is MISSING:
            return None
        # A method is a new object each time. What it reads is seen to when it is called.
        is_method = isinstance(value, (MethodType, BuiltinMethodType)) and not isinstance(owner, ModuleType)
        if not (is_fixed(owner) or is_method or _has_handles(encode(value))):
            is_variable = isinstance(owner, ModuleType) and name in vars(owner)
            if not self.dependencies.read(vars(owner) if is_variable else owner, name, value):
                self.dependencies.run(tuple, owner)
        return encode(value)

    def decode_arguments(
        self, arguments: tuple[Encoded, ...], keywords: tuple[str | None, ...] | None
    ) -> tuple[list[Any], dict[str, Any]]:
        pairs = zip(keywords or [None] * len(arguments), (decode(each, self) for each in arguments), strict=True)
        values, named = [], {}
        for keyword, value in pairs:
            if keyword is None:
                values.append(value)
            else:
                named[keyword] = value
        return values, named

    def call(self, function: Any, arguments: tuple[Encoded, ...], keywords: tuple[str | None, ...] | None) -> Encoded:
        values, named = self.decode_arguments(arguments, keywords)
        context: dict[str, Any] = {}
        if getattr(function, "__triton_builtin__", False) or is_aggregate(getattr(function, "__self__", None)):
            import inspect

            values = [as_language_value(value) for value in values]
            parameters = inspect.signature(function).parameters
            context = {name: Semantic(self) for name in ("_semantic", "_generator") if name in parameters}
            named = {name: as_language_value(value) for name, value in named.items()}
        call = functools.partial(function, *values, **context | named)
        return encode(self.dependencies.run(call, function, *values, *named.values()))

    def operate(self, operation: str, operands: tuple[Encoded, ...]) -> Encoded | None:
        function = getattr(operator, operation, None) or getattr(builtins, operation, None)
        if function is None:
            return None
        values = [decode(operand, self) for operand in operands]
        repeat = functools.partial(function, *values)
        result = repeat()
        if not all(is_fixed(origin) for kind, origin, _ in operands if kind == OBJECT):
            key = operation, *(id(origin) if kind == OBJECT else repr(payload) for kind, origin, payload in operands)
            if _has_handles(*operands, encode(result)) or not self.dependencies.read(repeat, None, result, key):
                self.dependencies.run(tuple, *values)
        return encode(result)

    def invoke(self, function: Any, /, *args: Any, _semantic: Any = None, _generator: Any = None, **kwargs: Any) -> Any:
        """Have the compiler make a call, as if the kernel had."""
        keywords = (None,) * len(args) + tuple(kwargs)
        succeeded, result = self.call_back(encode(function), tuple(map(encode, (*args, *kwargs.values()))), keywords)
        if not succeeded:
            raise CompilationError(result[2])
        return decode(result, self)

    def invoke_private(self, name: str, *arguments: Any) -> Any:
        """Call one of the compiler's functions that the language has no name for."""
        return self.invoke(Handle(self, (BUILTIN, None, f"builtins.{name}")), *arguments)

    def require_running(self) -> None:
        """Its values point into the compiler's memory, which is gone afterwards."""
        self.invoke(len, ())

    def explain(self, exception: BaseException) -> str:
        self.exception = exception
        return f"{type(exception).__name__}: {exception}"
