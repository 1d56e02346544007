"""A kernel's parameters, and what stands for their values in a translation."""

import enum
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ._options import OPTION_NAMES
from .language._types import canonical_type, dtype

if TYPE_CHECKING:
    import inspect


class Role(enum.IntEnum):
    """How a parameter takes its value. In step with native/call.h."""

    INFERRED = 0
    CONSTANT = 1
    IGNORED = 2
    POINTER = 3
    SIGNED = 4
    UNSIGNED = 5
    REAL = 6


class Specialization(enum.IntEnum):
    """naiad_specialization"""

    FULL = 0
    ONLY_ONE = 1
    NEVER = 2


class Variable:
    """A scalar or a pointer that is given at launch."""

    def __init__(self, type: str, divisor: int = 0, specialization: int = Specialization.FULL) -> None:
        self.type = type
        self.divisor = divisor
        self.specialization = specialization

    def __repr__(self) -> str:
        return f"{self.type}:{self.divisor}" if self.divisor else self.type


class Descriptor:
    """A tensor descriptor that is given at launch."""

    def __init__(self, base: Variable, layout: tuple[tuple[int, ...], str, bool]) -> None:
        self.element = base.type.lstrip("*k")
        self.block_shape, self.padding, self.rounds = layout

    def __repr__(self) -> str:
        return f"tensordesc<{self.element}{list(self.block_shape)}, {self.padding}{', tf32' * self.rounds}>"


def rebuild_tuple(original: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    """A tuple of `items` that has the fields of `original`, if that has any."""
    return original._make(items) if hasattr(original, "_make") else tuple(items)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def table_row(name: str, annotation: str, *default: Any) -> tuple[Any, ...]:
    """What _native.Launcher is told of a parameter. `annotation` is a type, "constexpr", "ignored" or anything else."""
    role, bits = {"constexpr": Role.CONSTANT, "ignored": Role.IGNORED}.get(annotation, Role.INFERRED), 64
    if annotation.startswith("*"):
        role = Role.POINTER
    elif integer := re.fullmatch(r"([iu])(\d+)", annotation):
        bits = int(integer[2])
        role = Role.SIGNED if integer[1] == "i" and bits > 1 else Role.UNSIGNED
    elif canonical_type(annotation):
        role = Role.REAL
    return name, role, annotation, bits, name in OPTION_NAMES, *default


def _read_annotation(annotation: Any) -> str:
    if isinstance(annotation, dtype):
        return annotation._signature
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation).strip("'\" ")
    if "constexpr" in text:
        return "constexpr"
    if pointer := re.fullmatch(r"[\w.]*pointer_type\((.*)\)", text):  # as text, under postponed evaluation
        text = "*" + pointer[1]
    return canonical_type(text) or text.rpartition(".")[2]


class KernelParam:
    """One parameter of a jit function."""

    def __init__(
        self, num: int, param: "inspect.Parameter", do_not_specialize: bool, do_not_specialize_on_alignment: bool
    ) -> None:
        self.num = num
        self.name = param.name
        self.default = param.default
        self.has_default = param.default is not param.empty
        self.do_not_specialize = do_not_specialize
        self.do_not_specialize_on_alignment = do_not_specialize_on_alignment
        self.annotation = "" if param.annotation is param.empty else _read_annotation(param.annotation)
        self.annotation_type = canonical_type(self.annotation) or ""
        self.is_constexpr = self.annotation == "constexpr"
        self.is_const = self.annotation == "const" or self.annotation.startswith("*k")

    def _table_row(self) -> tuple[Any, ...]:
        annotation = "constexpr" if self.is_constexpr else self.annotation_type
        return table_row(self.name, annotation, *([self.default] if self.has_default else []))

    def _qualify(self, value: Any) -> None:
        """Mark the variables in `value` with what the definition says of this parameter."""
        for leaf in leaves(value):
            if not isinstance(leaf, Variable):
                continue
            if self.do_not_specialize:
                leaf.specialization = Specialization.NEVER
            elif self.do_not_specialize_on_alignment:
                leaf.specialization = Specialization.ONLY_ONE
            if self.is_const and leaf.type.startswith("*"):
                leaf.type = "*k" + leaf.type.lstrip("*k")
