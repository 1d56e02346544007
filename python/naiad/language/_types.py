"""The language's types, as host code sees them. There is one object for each, so they compare by identity."""

import enum
import math
import re
from collections.abc import Sequence
from typing import Any, ClassVar

from ._builtin import declared_class, register
from ._constexpr import unwrap

__all__ = [
    "bfloat16",
    "block_type",
    "dtype",
    "float16",
    "float32",
    "float64",
    "float8e4b15",
    "float8e4b8",
    "float8e4nv",
    "float8e5",
    "float8e5b16",
    "int1",
    "int16",
    "int32",
    "int64",
    "int8",
    "pi32_t",
    "pointer_type",
    "uint16",
    "uint32",
    "uint64",
    "uint8",
    "void",
]

# Bits in all, bits of mantissa, and the exponent's bias.
FLOAT_FORMATS = {
    "fp8e4b15": (8, 3, 15),
    "fp8e4nv": (8, 3, 7),
    "fp8e4b8": (8, 3, 8),
    "fp8e5": (8, 2, 15),
    "fp8e5b16": (8, 2, 16),
    "fp16": (16, 10, 15),
    "bf16": (16, 7, 127),
    "fp32": (32, 23, 127),
    "fp64": (64, 52, 1023),
}
SYNONYMS = {"bool": "i1", "u1": "i1", "int": "i32", "float": "fp32", "half": "fp16", "double": "fp64"}

_instances: dict[Any, Any] = {}


@declared_class
class dtype:
    """The type of a scalar, such as `float32`."""

    SINT_TYPES: ClassVar = ["int8", "int16", "int32", "int64"]
    UINT_TYPES: ClassVar = ["int1", "uint8", "uint16", "uint32", "uint64"]
    FP_TYPES: ClassVar = list(FLOAT_FORMATS)
    STANDARD_FP_TYPES: ClassVar = ["fp16", "bf16", "fp32", "fp64"]

    class KIND(enum.IntEnum):
        BOOLEAN, INTEGRAL, FLOATING = range(3)

    class SIGNEDNESS(enum.IntEnum):
        SIGNED, UNSIGNED = range(2)

    name: str
    primitive_bitwidth: int
    itemsize: int
    int_bitwidth: int
    fp_mantissa_width: int
    exponent_bias: int
    element_ty: "dtype"
    _signature: str  # as naiad.h spells it
    _arguments: tuple[Any, ...]

    def __new__(cls, name: str) -> "dtype":
        name = unwrap(name)
        if not cls.is_dtype(name):
            raise ValueError(f"there is no type named {name!r}")
        fields: dict[str, Any] = {"_signature": name.replace("uint", "u").replace("int", "i")}
        if name in FLOAT_FORMATS:
            bits, fields["fp_mantissa_width"], fields["exponent_bias"] = FLOAT_FORMATS[name]
        elif name == "void":
            bits = 0
        else:
            bits = fields["int_bitwidth"] = int(name.partition("int")[2])
        made: dtype = cls._intern((name,), name=name, primitive_bitwidth=bits, itemsize=bits // 8, **fields)
        return made

    @classmethod
    def _intern(cls, arguments: tuple[Any, ...], **fields: Any) -> Any:
        fresh = object.__new__(cls)
        vars(fresh).update(fields, _arguments=arguments)
        return _instances.setdefault((cls, arguments), fresh)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        """An expression, which torch.compile writes into the programs that it generates."""
        return f"triton.language.{self.codegen_name()}" if type(self) is dtype else self.name

    def codegen_name(self) -> str:
        return self.name.replace("bf", "bfloat").replace("fp", "float")

    @property
    def scalar(self) -> "dtype":
        return self

    @staticmethod
    def is_dtype(name: object) -> bool:
        return name in (*dtype.SINT_TYPES, *dtype.UINT_TYPES, *dtype.FP_TYPES, "void")

    def is_floating(self) -> bool:
        return self.name in FLOAT_FORMATS

    def is_standard_floating(self) -> bool:
        return self.name in self.STANDARD_FP_TYPES

    def is_fp8(self) -> bool:
        return self.name.startswith("fp8")

    def is_int_signed(self) -> bool:
        return self.name in self.SINT_TYPES

    def is_int_unsigned(self) -> bool:
        return self.name in self.UINT_TYPES

    def is_int(self) -> bool:
        return self.is_int_signed() or self.is_int_unsigned()

    def is_bool(self) -> bool:
        return self.name == "int1"

    def is_void(self) -> bool:
        return self.name == "void"

    def kind(self) -> KIND:
        if not self.is_int() and not self.is_floating():
            raise TypeError(f"{self} is not a type of number")
        return self.KIND.BOOLEAN if self.is_bool() else self.KIND.INTEGRAL if self.is_int() else self.KIND.FLOATING

    @property
    def int_signedness(self) -> SIGNEDNESS:
        if not self.is_int():
            raise AttributeError(f"{self} is not a type of integer")
        return self.SIGNEDNESS.SIGNED if self.is_int_signed() else self.SIGNEDNESS.UNSIGNED

    def with_element_ty(self, element_ty: "dtype") -> "dtype":
        """A type of the same shape."""
        return block_type(element_ty, self.shape) if isinstance(self, block_type) else element_ty

    def is_ptr(self) -> bool:
        return isinstance(self, pointer_type)

    def is_block(self) -> bool:
        return isinstance(self, block_type)

    def is_const(self) -> bool:
        return isinstance(self, pointer_type) and self.const

    def get_int_max_value(self) -> int:
        return (1 << (self.int_bitwidth - self.is_int_signed())) - 1

    def get_int_min_value(self) -> int:
        return -1 - self.get_int_max_value() if self.is_int_signed() else 0


# is_fp16, is_int32 and so on.
for _name in (*dtype.SINT_TYPES, *dtype.UINT_TYPES, *dtype.FP_TYPES):
    setattr(dtype, f"is_{_name}", lambda self, name=_name: self.name == name)


@declared_class
class pointer_type(dtype):
    """The type of a pointer to `element_ty`. Nothing can be stored through one that is `const`."""

    address_space = "global"
    const: bool

    def __new__(cls, element_ty: dtype, address_space: str | int = "global", const: bool = False) -> "pointer_type":
        element_ty = unwrap(element_ty)
        if not isinstance(element_ty, dtype):
            raise TypeError(f"a pointer's element must be a dtype, not {element_ty!r}")
        if unwrap(address_space) not in ("global", "constant", 1):
            raise ValueError(f"the address space must be 'global' or 'constant', not {address_space!r}")
        const = const or unwrap(address_space) == "constant"
        made: pointer_type = cls._intern(
            (element_ty, "global", bool(const)),
            name=f"{'const_' if const else ''}pointer<{element_ty}>",
            element_ty=element_ty,
            const=bool(const),
            _signature=("*k" if const else "*") + element_ty._signature,
        )
        return made


@declared_class
class block_type(dtype):
    """The type of a tile."""

    shape: tuple[int, ...]
    numel: int

    def __new__(cls, element_ty: dtype, shape: Sequence[int]) -> "block_type":
        extents = tuple(map(unwrap, shape))
        name = f"<{extents}, {element_ty}>"
        fields = {"element_ty": element_ty, "shape": extents, "numel": math.prod(extents), "_signature": name}
        made: block_type = cls._intern((element_ty, extents), name=name, **fields)
        return made

    @property
    def scalar(self) -> dtype:
        return self.element_ty


def _scalar(name: str) -> dtype:
    return register(dtype(name), "language." + dtype(name).codegen_name())


void, int1 = _scalar("void"), _scalar("int1")
int8, int16, int32, int64 = map(_scalar, dtype.SINT_TYPES)
uint8, uint16, uint32, uint64 = map(_scalar, dtype.UINT_TYPES[1:])
float8e4b15, float8e4nv, float8e4b8, float8e5, float8e5b16 = map(_scalar, dtype.FP_TYPES[:5])
float16, bfloat16, float32, float64 = map(_scalar, dtype.STANDARD_FP_TYPES)
pi32_t = pointer_type(int32)

_scalars: dict[str, dtype] = {
    spelling: scalar
    for scalar in _instances.values()
    if type(scalar) is dtype and scalar is not void
    for spelling in (scalar.name, scalar._signature, scalar.codegen_name())
}


def canonical_type(text: str) -> str | None:
    """naiad.h's spelling of a scalar or pointer type that is written as in Triton, C or NumPy. None if it is none."""
    match = re.fullmatch(r"(const )?(\*k?)?(?:\w+\.)*(\w+?)(?:_t)? ?(\*)?", text)
    if match is None:
        return None
    is_const, prefix, name, suffix = match.groups()
    scalar = _scalars.get(SYNONYMS.get(name, name))
    if scalar is None:
        return None
    pointer = prefix or suffix or ""
    return ("*k" if pointer and is_const else pointer) + scalar._signature


def from_signature(text: str) -> dtype:
    if text.startswith("*"):
        return pointer_type(from_signature(text[1:].removeprefix("k")), const=text.startswith("*k"))
    return _scalars[text]


def str_to_ty(name: str, c: object = None) -> dtype:
    """The scalar or pointer type that a signature calls `name`."""
    if (canonical := canonical_type(name)) is None:
        raise ValueError(f"there is no type named {name!r}")
    return from_signature(canonical)
