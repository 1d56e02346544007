"""Triton's way of saying what a function is compiled for, to and from the values that a translation takes."""

import itertools
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from .._parameters import Descriptor, Specialization, Variable, rebuild_tuple
from ..language._types import canonical_type

if TYPE_CHECKING:
    from ..runtime.jit import JITFunction

Path = tuple[int, ...]  # a parameter's index, then indices into the tuples within it

DIVISIBILITY = "tt.divisibility"
# Of a descriptor: its padding and whether it rounds, and the likenesses of its extents and strides.
LOADING, SIZES = "naiad.loading", "naiad.sizes"
MAX_DIVISOR = 16


def _divisor(word: int) -> int:
    return (word | MAX_DIVISOR) & -(word | MAX_DIVISOR)


def _likeness(word: int) -> int:
    """A small number for which the same code would be compiled."""
    return _divisor(word) if word == 1 or word % 2 == 0 else 3


class ASTSource:
    """A jit function with the types and constants to compile it for.

    `signature` maps each parameter to a type such as "*fp16" or "i32", to "constexpr", or to a tuple of these.
    `constexprs` and `attrs` are keyed by a name or a path; an attribute is ["tt.divisibility", n].
    """

    def __init__(
        self,
        fn: "JITFunction[Any]",
        signature: Mapping[str, Any],
        constexprs: Mapping[str | Path, Any] | None = None,
        attrs: Mapping[Any, Any] | None = None,
    ) -> None:
        self.fn, self.name, self.signature = fn, fn.__name__, signature
        for name in signature:
            self._path(name)
        self.constants = {self._path(key): value for key, value in (constexprs or {}).items()}
        self.attrs = {self._path(key): value for key, value in (attrs or {}).items()}

    def hash(self) -> str:
        from ..runtime.cache import digest

        return digest(self.fn.cache_key, self._values())

    def _path(self, key: str | Path) -> Path:
        if isinstance(key, tuple):
            return key
        if key not in self.fn.arg_names:
            raise TypeError(f"{self.name}() has no parameter {key!r}")
        return (self.fn.arg_names.index(key),)

    def _attribute(self, path: Path, name: str, default: Any) -> Any:
        return next((value for key, value in self.attrs.get(path, ()) if key == name), default)

    def _map(self, leaf: Callable[[Path, Any], Any]) -> tuple[Any, ...]:
        """For each parameter, what `leaf` makes of the entries of its signature, in tuples of the same shape."""

        def walk(path: Path, entry: Any) -> Any:
            if isinstance(entry, tuple) and path not in self.constants:
                return rebuild_tuple(entry, (walk((*path, i), item) for i, item in enumerate(entry)))
            return leaf(path, entry)

        return tuple(walk((i,), self.signature.get(name)) for i, name in enumerate(self.fn.arg_names))

    def _value(self, path: Path, entry: Any) -> Any:
        parameter = self.fn.params[path[0]]
        if path in self.constants:
            return self.constants[path]
        if entry in (None, "constexpr"):
            if len(path) == 1 and parameter.has_default:
                return parameter.default
            raise TypeError(f"{self.name}() needs a type or a constant for its parameter '{parameter.name}'")
        if descriptor := re.fullmatch(r"tensordesc<(\w+)\[([\d, ]+)\]>", entry):
            block_shape = tuple(map(int, descriptor[2].split(",")))
            padding, rounds = self._attribute(path, LOADING, ["zero", False])
            return Descriptor(Variable(descriptor[1]), (block_shape, padding, rounds))
        return Variable(canonical_type(entry) or entry, self._attribute(path, DIVISIBILITY, 0))

    def _values(self) -> tuple[Any, ...]:
        return self._map(self._value)

    def _specialization(self) -> list[tuple[Any, Any]]:
        """Each parameter's type, with its value if that is a constant, or else "D" for a multiple of 16."""

        def detail(path: Path, entry: Any) -> Any:
            if path in self.constants:
                return self.constants[path]
            if sizes := self._attribute(path, SIZES, None):
                return self._attribute(path, LOADING, None), *(
                    size if size in (1, MAX_DIVISOR) else 0 for size in sizes
                )
            return "D" if self._attribute(path, DIVISIBILITY, 0) == MAX_DIVISOR else ""

        return list(zip(map(self.signature.get, self.fn.arg_names), self._map(detail), strict=True))

    @classmethod
    def _of(cls, function: "JITFunction[Any]", values: tuple[Any, ...], arguments: bytes | None = None) -> "ASTSource":
        """Given a call's packed `arguments`, it has their divisors too, and those that are 1 as constants."""
        source, words = cls(function, {}), iter(memoryview(arguments or b"").cast("Q"))

        def of_variable(path: Path, variable: Variable, word: int | None) -> str:
            is_integer = variable.type[0] in "iu" and variable.type[1:] != "1"
            if word is None or variable.specialization == Specialization.NEVER:
                return variable.type
            if is_integer and word == 1:
                return of_constant(path, 1)
            if (is_integer or variable.type[0] == "*") and variable.specialization == Specialization.FULL:
                if (divisor := _divisor(word)) > 1:
                    source.attrs[path] = [[DIVISIBILITY, divisor]]
            return variable.type

        def of_descriptor(path: Path, descriptor: Descriptor) -> str:
            sizes = [_likeness(word) for word in itertools.islice(words, 1 + 2 * len(descriptor.block_shape))][1:]
            source.attrs[path] = [[LOADING, [descriptor.padding, descriptor.rounds]], [SIZES, sizes]]
            return f"tensordesc<{descriptor.element}{list(descriptor.block_shape)}>"

        def of_constant(path: Path, value: Any) -> str:
            source.constants[path] = value
            return "constexpr"

        def entry(path: Path, value: Any) -> Any:
            if isinstance(value, Variable):
                return of_variable(path, value, next(words, None))
            if isinstance(value, Descriptor):
                return of_descriptor(path, value)
            if isinstance(value, tuple) and not function.params[path[0]].is_constexpr:
                return rebuild_tuple(value, [entry((*path, i), item) for i, item in enumerate(value)])
            return of_constant(path, value)

        source.signature = {name: entry((i,), values[i]) for i, name in enumerate(function.arg_names)}
        return source
