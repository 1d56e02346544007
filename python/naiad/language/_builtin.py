"""The objects that stand for the compiler's own functions and types, and the paths by which it knows them."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_paths: dict[int, str] = {}  # by identity: most values are not ours, and may not be hashable
_objects: dict[str, Any] = {}


class Opaque:
    """One of the compiler's own values, such as a tile."""

    _is_run_time = False


def register(value: T, path: str) -> T:
    _paths[id(value)] = path
    _objects[path] = value
    return value


def path_of(value: object) -> str | None:
    return _paths.get(id(value))


def at_path(path: str) -> Any:
    return _objects.get(path)


def outside_kernel(name: str) -> NoReturn:
    raise RuntimeError(f"{name} works only inside a kernel: is the function missing @jit?")


def _path(definition: Any) -> str:
    module = definition.__module__.removeprefix("naiad.")
    is_nested = module.startswith(("language.math", "language.extra"))
    return f"{module if is_nested else 'language'}.{definition.__name__}"


def stand_in(name: str, path: str) -> Callable[..., Any]:
    """For a function that the compiler implements. Python can call it only with the `_semantic` of a compilation."""

    def forward(*args: Any, _semantic: Any = None, **kwargs: Any) -> Any:
        if _semantic is None:
            outside_kernel(name)
        return _semantic.invoke(forward, *args, **kwargs)

    forward.__name__ = forward.__qualname__ = name
    return register(forward, path)


def declared(declaration: F) -> F:
    """Declare a function that the compiler implements. The declaration gives its signature and its documentation."""
    return cast(F, functools.wraps(declaration)(stand_in(declaration.__name__, _path(declaration))))


def declared_class(declaration: type[T]) -> type[T]:
    return register(declaration, _path(declaration))
