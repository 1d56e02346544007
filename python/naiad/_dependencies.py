"""What a translation read from the live program, so that a launch can tell whether its code is still right.

The extension runs `checks` before each launch. Each is (holder, name, value), and holds while it reads that very value:

| holder | name | |
|---|---|---|
| a dictionary | a string | that item |
| a function | None | its result |
| anything else | a string | that attribute |
"""

import collections
import functools
import operator
import sys
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from ._source import MISSING, ConstexprFunction
from .language._aggregate import is_aggregate
from .language._constexpr import constexpr

Check = tuple[Any, str | None, Any]

MOST_OBJECTS = 256  # that one call is taken to depend on: the nearest to it
COLLECTIONS = (list, dict, set, collections.deque)


def is_fixed(value: Any) -> bool:
    """Whether it is Naiad's own, or of a kind that cannot change."""
    kind = value if isinstance(value, type) else type(value)
    name = value.__name__ if isinstance(value, ModuleType) else str(kind.__module__)
    is_enum = hasattr(kind, "__members__")
    return name.startswith("naiad.") or is_enum or isinstance(value, (int, float, str, bytes, range, type(None)))


def _read(holder: Any, name: str | None) -> Any:
    try:
        if name is None:
            return holder()
        return holder[name] if type(holder) is dict else getattr(holder, name)
    except Exception:
        return MISSING


def _same(first: Any, second: Any) -> bool:
    """Compare encoded values, without running any object's own comparison."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if type(first) is tuple:
        return len(first) == len(second) and all(map(_same, first, second))
    return type(first) in (int, float, str) and repr(first) == repr(second)


def _members(collection: Any) -> list[Any]:
    return [*collection, *collection.values()] if isinstance(collection, dict) else [*collection]


def _has_members(collection: Any, members: list[Any]) -> bool:
    now = _members(collection)
    return len(now) == len(members) and all(map(operator.is_, now, members))


def _unchanged(collection: Any) -> Check:
    return functools.partial(_has_members, collection, _members(collection)), None, True


def _contents(value: Any) -> Iterable[Check]:
    """For the parts that a value is encoded from."""
    if isinstance(value, constexpr):
        yield value, "value", value.value
        yield from _contents(value.value)
    elif isinstance(value, (tuple, list)):
        yield from [_unchanged(value)] if isinstance(value, list) else ()
        for item in value:
            yield from _contents(item)


def _names(code: CodeType) -> list[str]:
    return [
        *code.co_names,
        *(name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner)),
    ]


def _variables(function: FunctionType) -> Iterable[Check]:
    """The variables that a function names, and those of the modules among them."""
    names, scope = _names(function.__code__), function.__globals__
    for holder in function.__closure__ or ():
        yield holder, "cell_contents", _read(holder, "cell_contents")
    for name in filter(scope.__contains__, names):
        yield scope, name, scope[name]
        if isinstance(scope[name], ModuleType) and not is_fixed(scope[name]):
            inner = vars(scope[name])
            yield from ((inner, each, inner[each]) for each in names if each in inner)


def _step(value: Any, home: dict[str, Any] | None) -> tuple[list[Check], list[Any]]:
    """The checks of one object, and the objects that it leads to. Plain functions count only in the module `home`."""
    if isinstance(value, ConstexprFunction) and not value.__module__.startswith("naiad."):
        value, home = value.fn, value.__globals__
    if isinstance(value, FunctionType):
        checks = list(_variables(value)) if value.__globals__ is home else []
        return checks, [found for holder, _, found in checks if type(holder) is not dict or holder is home]
    if isinstance(value, constexpr):
        return [(value, "value", value.value)], [value.value]
    if isinstance(value, (tuple, *COLLECTIONS)):
        return [] if isinstance(value, tuple) else [_unchanged(value)], _members(value)
    if isinstance(value, (ModuleType, type)) or is_fixed(value) or is_aggregate(value):
        return [], []
    if isinstance(value, MethodType):
        return [], [value.__func__, value.__self__]
    if hasattr(type(value), "tobytes"):
        data = value.tobytes()
        return [(lambda: value.tobytes() == data, None, True)], []
    slots = [name for name in getattr(type(value), "__slots__", ()) if not name.startswith("__")]
    checks = [(value, name, _read(value, name)) for name in slots]
    return checks, [
        *(found for _, _, found in checks),
        getattr(value, "__dict__", None),
        getattr(value, "__self__", None),
    ]


class Dependencies:
    def __init__(self, encode: Callable[[Any], Any]) -> None:
        self.checks: list[Check] = []
        self._encode = encode
        self._reads: dict[Any, tuple[Any, str | None, Any]] = {}  # the holder, the name and the encoded value
        self._wholes: list[Check] = []
        self._visited: dict[int, Any] = {}

    def read(self, holder: Any, name: str | None, value: Any, key: Any = None) -> bool:
        """Depend on one value. False if reading it again gives another, so that it cannot be watched."""
        key = key or (id(holder), name)
        if key not in self._reads:
            encoded = self._encode(value)
            again = _read(holder, name)
            if again is not value and not _same(encoded, self._encode(again)):
                return False
            self._reads[key] = holder, name and sys.intern(name), encoded
            self.checks += self._checks_of(*self._reads[key], again)
        return True

    def _checks_of(self, holder: Any, name: str | None, encoded: Any, value: Any) -> list[Check]:
        if _read(holder, name) is value:
            return [(holder, name, value), *_contents(value)]
        return [(lambda: _same(encoded, self._encode(_read(holder, name))), None, True)]

    def run(self, function: Callable[[], Any], *inputs: Any) -> Any:
        """Call Python code that may read anything within its inputs. What it changes itself, it is free to."""
        called = getattr(inputs[0], "__func__", inputs[0])
        home = (
            None
            if str(getattr(called, "__module__", "")).startswith("naiad.")
            else getattr(called, "__globals__", None)
        )
        checks, waiting, limit = [], collections.deque(inputs), len(self._visited) + MOST_OBJECTS
        while waiting and len(self._visited) < limit:
            value = waiting.popleft()
            if id(value) not in self._visited and not isinstance(value, (int, float, str)):
                self._visited[id(value)] = value
                more, further = _step(value, home)
                checks += more
                waiting += further
        result = function()
        kept = [check for check in checks if _read(*check[:2]) is check[2] is not MISSING]
        self._wholes += kept
        self.checks += kept
        return result

    def renew(self) -> bool:
        """After a check has failed: whether all that was read is still worth the same. If so, watch the new objects."""
        checks = list(self._wholes)
        if any(_read(holder, name) is not value for holder, name, value in checks):
            return False
        for holder, name, encoded in self._reads.values():
            value = _read(holder, name)
            if not _same(encoded, self._encode(value)):
                return False
            checks += self._checks_of(holder, name, encoded, value)
        self.checks[:] = checks
        return True
