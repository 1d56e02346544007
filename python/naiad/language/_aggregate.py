"""Tuples and records of tiles and constants, as Python code holds them."""

import builtins
import functools
import typing
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, TypeVar

from ._builtin import Opaque, declared_class
from ._constexpr import constexpr, unwrap
from ._types import dtype

T = TypeVar("T")


@declared_class
class tuple(builtins.tuple[Any, ...]):
    """A tuple of tiles and constants, whose items may have names."""

    _fields: Sequence[str] | None = None

    @property
    def values(self) -> list[Any]:
        return list(self)

    def _make(self, items: Iterable[Any]) -> "tuple":
        made = tuple(items)
        made._fields = self._fields
        return made

    def __getattr__(self, name: str) -> Any:
        if name not in (self._fields or ()):
            raise AttributeError(f"the tuple has no field '{name}'")
        return self[(self._fields or ()).index(name)]


def is_aggregate(value: object) -> bool:
    return hasattr(type(value), "__aggregate_fields__")


def as_language_value(value: Any) -> Any:
    """As Python code that extends the language expects it, with each constant in a `constexpr`."""
    if isinstance(value, (builtins.tuple, list)):
        items = tuple(map(as_language_value, value))
        items._fields = getattr(value, "_fields", None)
        return items
    return value if isinstance(value, (Opaque, constexpr, dtype)) or is_aggregate(value) else constexpr(value)


def _as_field(cls: Any, name: str, value: Any) -> Any:
    return constexpr(value) if cls.__aggregate_types__[name] is constexpr else as_language_value(unwrap(value))


def assemble(cls: Any, values: Iterable[Any]) -> Any:
    """An instance with these fields, made without its constructor."""
    instance = object.__new__(cls)
    for name, value in zip(cls.__aggregate_fields__, values, strict=True):
        vars(instance)[name] = _as_field(cls, name, value)
    return instance


def _set_field(self: Any, name: str, value: Any) -> None:
    cls = type(self)
    if name not in cls.__aggregate_fields__:
        raise AttributeError(f"{cls.__name__} has no attribute '{name}'")
    if not vars(self).get("_constructors"):
        _refuse_change(self, name)
    wanted, field = cls.__aggregate_types__[name], _as_field(cls, name, value)
    if wanted is constexpr and isinstance(field.value, Opaque) and field.value._is_run_time:
        raise TypeError(f"{cls.__name__}.{name} is a tl.constexpr, but its value is known only at run time")
    if wanted is not Any and not any(isinstance(each, wanted) for each in (field, value, unwrap(value))):
        raise TypeError(f"Expected {wanted} for attribute '{name}', got {type(value)}")
    vars(self)[name] = field


def _refuse_change(self: Any, name: str) -> NoReturn:
    raise AttributeError(
        f"cannot assign to field '{name}' on immutable aggregate {type(self).__name__}; use aggregate_replace()"
    )


def _assign_fields(self: Any, *args: Any, **kwargs: Any) -> None:
    import inspect

    cls, kind = type(self), inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(name, kind) for name in cls.__aggregate_fields__])
    try:
        given = signature.bind_partial(*args, **kwargs).arguments
    except TypeError as error:
        raise TypeError(f"{cls.__name__}(): {error}") from None
    values = {**cls.__aggregate_defaults__, **given}
    for name in cls.__aggregate_fields__:
        if name not in values:
            raise TypeError(f"{cls.__name__}() is missing the required argument '{name}'")
        setattr(self, name, values[name])


def _constructor(initialize: Callable[..., None]) -> Callable[..., None]:
    """Fields can be assigned only while this runs, and must all be when the outermost call ends."""

    @functools.wraps(getattr(initialize, "fn", initialize))
    def construct(self: Any, *args: Any, **kwargs: Any) -> None:
        state = vars(self)
        state["_constructors"] = state.get("_constructors", 0) + 1
        initialize(self, *args, **kwargs)
        state["_constructors"] -= 1
        if not state["_constructors"]:
            del state["_constructors"]
            for name in self.__aggregate_fields__:
                if name not in state:
                    raise AttributeError(f"the constructor of {type(self).__name__} did not initialize '{name}'")

    return construct


def aggregate(cls: type[T]) -> type[T]:
    """Make a class an immutable record that kernels can build, pass and carry round loops.

    Its annotations are its fields. Its methods may be jit functions, or Python that runs while compiling.
    """
    made: Any = cls
    defaults: dict[str, Any] = {}
    for base in reversed(cls.__mro__[1:-1]):
        if "__aggregate_fields__" not in vars(base):
            raise TypeError(f"Aggregates can only inherit from other aggregates, not from {base.__name__}")
        defaults.update(vars(base)["__aggregate_defaults__"])
    types = typing.get_type_hints(cls)
    made.__aggregate_types__ = types
    made.__aggregate_fields__ = builtins.tuple(types)
    made.__aggregate_defaults__ = defaults | {name: value for name, value in vars(cls).items() if name in types}
    made.__triton_builtin__ = made.__triton_aggregate__ = True
    made.__init__ = _constructor(vars(cls).get("__init__", _assign_fields))
    made.__setattr__, made.__delattr__ = _set_field, _refuse_change
    return cls


def aggregate_replace(instance: T, **changes: Any) -> T:
    """A copy of an aggregate, with some fields changed."""
    if not is_aggregate(instance):
        raise TypeError(f"aggregate_replace() expects an aggregate instance, not {type(instance).__name__}")
    cls: Any = type(instance)
    for name in changes:
        if name not in cls.__aggregate_fields__:
            raise TypeError(f"{cls.__name__} has no field '{name}'")
    copy: T = cls(**{name: getattr(instance, name) for name in cls.__aggregate_fields__} | changes)
    return copy
