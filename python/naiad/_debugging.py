"""`print` and `breakpoint` under TRITON_INTERPRET=1.

The kernel is compiled all the same. Each such call leaves a probe in it, to which the checking interpreter brings the
tiles that the call needs; the call is then made on NumPy arrays.
"""

import ast
import builtins
import functools
import importlib
import re
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from ._handles import Handle, TileHandle
from ._host import OBJECT, STRING, Encoded, Host, decode, encode
from ._parameters import rebuild_tuple
from ._source import MISSING, Scope
from .language import core
from .language._aggregate import is_aggregate
from .language._constexpr import constexpr

Thunk = Callable[[Iterator[bytes]], Any]
"""Makes a value from the contents of a probe's tiles, of which it takes its own."""

MARK = re.compile("\u27e6(\\d+)\u27e7")  # in a string, for a field that is formatted later
CONVERSIONS: dict[str, Callable[[Any], str]] = {"s": str, "r": repr, "a": ascii}


def _to_array(dtype: str, shape: tuple[int, ...], contents: Iterator[bytes]) -> Any:
    import numpy as np

    bits = np.frombuffer(next(contents), np.uint64).astype(f"u{np.dtype(dtype).itemsize}")
    return bits.view(dtype).reshape(shape)[()]


def _format(value: Any, conversion: str, spec: str) -> str:
    """A format applies to each element of an array. The conversion "%" is that operator, and `spec` its template."""
    if conversion == "%":
        return str(spec % value)
    if conversion:
        return format(CONVERSIONS[conversion](value), spec)
    if not spec or not getattr(value, "ndim", None):
        return format(value, spec) if spec else str(value)
    return str(sys.modules["numpy"].array2string(value, formatter={"all": lambda element: format(element, spec)}))


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, constexpr) else value


def _framed(
    call: Callable[[], object], name: str, path: str, line: int, variables: dict[str, Any], scope: dict[str, Any]
) -> Callable[[], object]:
    """The call, made from a Python frame that looks like the kernel's and has a next line for a debugger to stop at."""
    source = f"def make(__call__):\n def frame({', '.join(variables)}): __call__()\n return frame"
    module: Any = ast.parse(source)
    module.body[0].body[0].body.append(ast.increment_lineno(ast.parse("return").body[0], 2))
    made: dict[str, Any] = {}
    exec(compile(ast.increment_lineno(module, line - 2), path, "exec"), scope, made)
    frame = made["make"](call)
    frame.__code__ = frame.__code__.replace(co_name=name)
    return functools.partial(frame, **variables)


class DebuggingHost(Host):
    def __init__(self, scope: Scope) -> None:
        super().__init__()
        self._scope, self.on_probe = scope, self._run_probe
        self._fields: list[tuple[Any, str, str, str]] = []
        self._probes: list[tuple[Thunk, Callable[[Any], object]]] = []

    def resolve(self, scope: Scope, name: str) -> Encoded | None:
        found = getattr(builtins, name, None) if scope.find(name) is MISSING else scope.find(name)
        return (OBJECT, found, None) if found is print or found is breakpoint else super().resolve(scope, name)

    def call(self, function: Any, arguments: tuple[Encoded, ...], keywords: tuple[str | None, ...] | None) -> Encoded:
        stops = function is breakpoint or getattr(function, "__name__", None) == "set_trace"
        if function is not print and not stops:
            return super().call(function, arguments, keywords)
        values, named = self.decode_arguments(arguments, keywords)
        if "hex" in named:
            return encode(self.invoke(core.device_print, *values, **named))
        frames = self.invoke_private("_call_stack") if stops else ()
        self._leave_probe((frames, tuple(values), tuple(named.items())), functools.partial(self._call_later, function))
        return encode(None)

    def operate(self, operation: str, operands: tuple[Encoded, ...]) -> Encoded | None:
        if operation == "mod" and operands[0][0] == STRING:
            template, values = (decode(operand, self) for operand in operands)
            if any(isinstance(each, Handle) for each in (values if isinstance(values, tuple) else (values,))):
                return encode(self.defer_format(values, "%", template, template))
        if operation not in ("defer_format", "settle_format", "import_name"):
            return super().operate(operation, operands)
        return encode(getattr(self, operation)(*(decode(operand, self) for operand in operands)))

    def defer_format(self, value: Any, conversion: str, spec: str, static_text: str) -> str:
        self._fields.append((value, conversion, spec, static_text))
        return f"\u27e6{len(self._fields) - 1}\u27e7"

    def settle_format(self, text: str) -> str:
        return MARK.sub(lambda mark: self._fields[int(mark[1])][-1], text)

    def import_name(self, path: str, member: str | None, binds_package: bool) -> Any:
        if member:
            return getattr(__import__(path, fromlist=[member]), member)
        return __import__(path) if binds_package else importlib.import_module(path)

    def explain(self, exception: BaseException) -> str:
        return self.settle_format(super().explain(exception))

    def _leave_probe(self, value: Any, action: Callable[[Any], object]) -> None:
        tiles: list[Any] = []
        self._probes.append((self._thunk(value, tiles), action))
        self.invoke_private("_probe", len(self._probes), *tiles)

    def _thunk(self, value: Any, tiles: list[Any]) -> Thunk:
        """Adds the tiles that it needs. No handle may be kept, for they die with the translation."""
        if isinstance(value, Handle) and (parts := self.invoke_private("_box_parts", value)):
            return self._thunk(parts, tiles)
        if isinstance(value, TileHandle):
            return self._tile_thunk(value, tiles)
        if isinstance(value, Handle):
            value = self.settle_format(str(value))
        if isinstance(value, str):
            return self._text_thunk(value, tiles)
        if isinstance(value, tuple):
            model, items = rebuild_tuple(value, [None] * len(value)), [self._thunk(item, tiles) for item in value]
            return lambda contents: rebuild_tuple(model, [item(contents) for item in items])
        if is_aggregate(value):
            fields = {name: self._thunk(_plain(getattr(value, name)), tiles) for name in value.__aggregate_fields__}
            return lambda contents: SimpleNamespace(**{name: field(contents) for name, field in fields.items()})
        return lambda contents: value

    def _tile_thunk(self, tile: Any, tiles: list[Any]) -> Thunk:
        dtype = _plain(tile.dtype)
        if dtype.is_bf16() or dtype.is_fp8():  # which NumPy lacks
            tile, dtype = tile.to(core.float32), core.float32
        tiles.append(tile)
        name = "uint64" if dtype.is_ptr() else "bool" if dtype.is_bool() else dtype.name.replace("fp", "float")
        return functools.partial(_to_array, name, tuple(map(int, tile.shape)))

    def _text_thunk(self, text: str, tiles: list[Any]) -> Thunk:
        fields = [self._thunk(self._fields[int(number)][:3], tiles) for number in MARK.findall(text)]

        def fill(contents: Iterator[bytes]) -> str:
            texts = (_format(*field(contents)) for field in fields)
            return MARK.sub(lambda _: next(texts), text)

        return fill

    def _call_later(self, function: Callable[..., object], call: Any) -> None:
        frames, values, named = call
        action: Callable[[], object] = functools.partial(function, *values, **dict(named))
        for owner, name, path, line, variables in frames:
            scope = (owner._scope if owner else self._scope).variables
            action = _framed(action, name, path, line, dict(variables), scope)
        action()

    def _run_probe(self, number: int, contents: tuple[bytes, ...]) -> None:
        thunk, action = self._probes[number - 1]
        action(thunk(iter(contents)))
