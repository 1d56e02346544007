"""Element types, and the arrays that a case passes to its kernel."""

import functools
import math
from typing import NamedTuple

import numpy as np

import naiad.language as tl
from naiad.tools.tensor_descriptor import TensorDescriptor

ANY = math.inf
"""The bound of a value that may hold anything. A float with a finite bound holds whole numbers no larger."""

BOOL = "int1"
INTS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
FP8S = ("float8e4nv", "float8e5")

# For each float type: the number up to which all whole numbers are exact, and the bits of the largest non-NaN.
FORMATS = {
    "float8e4nv": (16, 0x7E),
    "float8e5": (8, 0x7C),
    "float16": (2**11, 0x7C00),
    "bfloat16": (2**8, 0x7F80),
    "float32": (2**24, 0x7F800000),
    "float64": (2**53, 0x7FF << 52),
}


def is_float(dtype):
    return dtype in FORMATS


def exact_limit(dtype):
    return FORMATS[dtype][0]


def size_of(dtype):
    return max(getattr(tl, dtype).primitive_bitwidth // 8, 1)


def encode(numbers, dtype):
    """The bits of numbers, cut to fit."""
    if dtype == "bfloat16":
        return encode(numbers, "float32") >> 16
    if dtype == "float8e5":
        return encode(numbers, "float16") >> 8
    if dtype == "float8e4nv":
        half = encode(numbers / 256, "float16")
        return half >> 8 & 0x80 | half >> 7 & 0x7F
    return numbers.astype(dtype).view(f"u{size_of(dtype)}")


class Buffer(NamedTuple):
    """`size` random elements from -`bound` to `bound`, or of any value if that is None. The kernel's pointer is at
    element `start`. Buffers that name the same `storage` are one array."""

    dtype: str
    size: int
    start: int = 0
    bound: int | None = None
    storage: str | None = None


@functools.lru_cache(maxsize=64)
def initial_bits(buffer, seed, has_fractions):
    random, bits = np.random.default_rng(seed), f"u{size_of(buffer.dtype)}"
    if buffer.dtype == BOOL:
        return random.integers(0, 2, buffer.size, bits)
    if buffer.bound is not None:
        draw = (
            random.uniform
            if has_fractions and is_float(buffer.dtype)
            else functools.partial(random.integers, endpoint=True)
        )
        return encode(draw(-buffer.bound, buffer.bound, buffer.size), buffer.dtype).astype(bits)
    noise = random.integers(0, 256 ** size_of(buffer.dtype), buffer.size, bits)
    usual = random.normal(0, 30, buffer.size)
    if not is_float(buffer.dtype):
        usual = usual.astype(np.int64)
    return np.where(random.random(buffer.size) < 0.2, noise, encode(usual, buffer.dtype)).astype(bits)


class Described(NamedTuple):
    """A tensor descriptor that is made on the host."""

    buffer: Buffer
    shape: list
    strides: list
    block_shape: list
    padding: str


class Array:
    """A Buffer's elements, in a form that a launch takes."""

    def __init__(self, buffer, name, storages, has_fractions):
        """`storages` has the bytes of the case's arrays so far, by name."""
        name = buffer.storage or name
        if name not in storages:
            storages[name] = initial_bits(buffer, tuple(name.encode()), has_fractions).view(np.uint8).copy()
        self.buffer, self.storage = buffer, storages[name]
        self.base = self.storage.view(f"u{size_of(buffer.dtype)}")
        self.dtype, self.shape = getattr(tl, buffer.dtype), self.base.shape
        self.offset = buffer.start * self.base.itemsize

    def data_ptr(self):
        return self.base.ctypes.data + self.offset

    def contents(self):
        """Its bits, with one zero and one NaN: targets may differ in their signs and payloads."""
        if not is_float(self.buffer.dtype):
            return self.base
        bits = self.base.dtype.type
        no_sign = bits(np.iinfo(bits).max >> 1)
        magnitude = self.base & no_sign
        is_nan = magnitude > bits(FORMATS[self.buffer.dtype][1])
        return np.where(is_nan, no_sign, np.where(magnitude == 0, magnitude, self.base))


def instantiate(argument, name, storages, has_fractions=False):
    if isinstance(argument, Described):
        return TensorDescriptor(Array(argument.buffer, name, storages, has_fractions), *argument[1:])
    return Array(argument, name, storages, has_fractions) if isinstance(argument, Buffer) else argument


def arrays_in(arguments):
    bases = {name: value.base if isinstance(value, TensorDescriptor) else value for name, value in arguments.items()}
    return {name: value for name, value in bases.items() if isinstance(value, Array)}
