"""The state of a kernel being written: its statements so far, and the values in scope."""

import math
import random
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from .arrays import ANY, BOOL, FLOATS, FP8S, INTS, exact_limit, is_float
from .program import Statement

MOST_TO_SIMULATE = 8  # programs
MOST_WITH_LARGE_TILES = 160  # more than a card has multiprocessors, and few enough to interpret


class Value(NamedTuple):
    text: str
    dtype: str
    shape: tuple = ()
    bound: float = ANY


class Index(NamedTuple):
    """An int32 expression with known limits, fit for addresses."""

    text: str
    low: int
    high: int

    def plus(self, other):
        if other.text == "0" or self.text == "0":
            return self if other.text == "0" else other
        return Index(f"({self.text} + {other.text})", self.low + other.low, self.high + other.high)

    def times(self, other):
        if other.text == "1":
            return self
        corners = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        return Index(f"{self.text} * {other.text}", min(corners), max(corners))


def literal(number):
    return Index(str(number), number, number)


@dataclass
class Scope:
    values: list
    indices: list  # scalars
    statements: list = field(default_factory=list)
    trip: Index | None = None  # of a loop's body: counts its trips from 0
    may_step: bool = True  # whether every trip that goes on reaches the end of the body
    steps: list = field(default_factory=list)  # statements for the end of a loop's body


def cast(value, dtype):
    """Exact if the value's bound allows, and rounded in one way otherwise."""
    if value.dtype == dtype:
        return value
    if (value.dtype in FP8S or dtype in FP8S) and "float32" not in (value.dtype, dtype):
        value = cast(value, "float32")
    bound = 1 if value.dtype == BOOL else value.bound if is_float(value.dtype) else ANY
    fits = is_float(dtype) and bound <= exact_limit(dtype)
    return Value(f"{value.text}.to(tl.{dtype})", dtype, value.shape, bound if fits else ANY)


def tame(value, dtype, limit):
    """Whole numbers no larger than `limit`, made from any value."""
    if not (is_float(value.dtype) and value.bound <= limit):
        value = Value(f"({cast(value, 'int32').text} % {limit + 1})", "int32", value.shape, limit)
    return cast(value, dtype)._replace(bound=value.bound)


def along(text, axis, rank):
    return text if rank == 1 else f"{text}[{', '.join(':' if i == axis else 'None' for i in range(rank))}]"


def program_number(rank, axis=0):
    rest = f" + tl.num_programs({axis}) * ({program_number(rank, axis + 1)})" if axis + 1 < rank else ""
    return f"tl.program_id({axis}){rest}"


class Writer:
    def __init__(self, seed, is_modest, program_counts, large_chance):
        """A count of None stands for a few programs."""
        self.random, self.is_modest = random.Random(seed), is_modest
        self.grid = (self.pick(1, 1, 2, 3),)
        self.is_tidy = self.chance(0.4)
        self.is_large = self.chance(0.12 if self.is_tidy else 0.02) and not is_modest
        if self.chance(large_chance) and not is_modest:
            self.is_tidy = self.is_large = True
        if seed % (2 if self.is_large else 10) == 1:  # more programs than the simulator has multiprocessors
            self.grid = self.pick((5,), (2, 2), (1, 4), (2, 1, 2), (1, 2, 2))
        if programs := self.pick(*program_counts):
            programs = min(programs, MOST_WITH_LARGE_TILES) if self.is_large else programs
            self.grid = (programs,) if programs % 2 or self.chance(0.8) else (programs // 2, 2)
        first_axis = self.pick(1, 2) if len(self.grid) == 1 and seed % 7 == 3 else 0
        self.grid = (1,) * first_axis + self.grid
        self.programs = math.prod(self.grid)
        self.is_crowded = self.programs > MOST_TO_SIMULATE
        self.most_elements = 32768 if self.is_large else 4096
        self.box_chance = self.pick(0, 0, 0.15, 0.15, 0.3, 0.9)
        self.lie_chance = self.pick(0.1, 0.4) if self.chance(0.15) else 0
        self.fuses = self.chance(0.8)
        self.has_dots = self.is_small = False
        self.arguments = {}
        self.scopes = [Scope([], [Index("pid", 0, self.programs - 1)])]
        self.emit(f"pid = {program_number(len(self.grid), first_axis)}")
        self.names = 0
        self.used, self.last_found = set(), None
        odd = (3, 5, 6, 12, 24, 48, 96, 100) if self.chance(0.12) else ()
        self.extents = self.random.choices((1, 2, 4, 8, 16, 16, 32, 32, 64, 64, 128, 256, 1024, *odd, *odd), k=4)

    @property
    def scope(self):
        return self.scopes[-1]

    def chance(self, probability):
        return self.random.random() < probability

    def quirk(self, probability):
        """A tidy kernel has few of the quirks that keep code off the fastest paths."""
        return self.chance(probability / 8 if self.is_tidy else probability)

    def pick(self, *choices):
        return self.random.choice(choices)

    def weighted(self, table):
        return self.random.choices(list(table), table.values())[0]

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def emit(self, text, **parts):
        self.scope.statements.append(Statement(text, **parts))

    def let(self, prefix, text, *simpler):
        name = self.name(prefix)
        self.emit(f"{name} = {text}", simpler=tuple(f"{name} = {other}" for other in simpler))
        return name

    def define(self, value, *sources):
        """Give a value a name that later statements may use. It may shrink to one of its sources."""
        alike = [cast(x, value.dtype) for x in sources if x.shape == value.shape]
        simpler = [x.text for x in alike if not is_float(x.dtype) or x.bound <= value.bound]
        count = math.prod(value.shape)
        ramp = Value(f"tl.reshape(tl.arange(0, {count}), {value.shape})", "int32", value.shape)
        ramp = tame(ramp, value.dtype, min(value.bound, 6)) if is_float(value.dtype) else cast(ramp, value.dtype)
        plain = [cast(Value(f"tl.full({value.shape}, 1, tl.int32)", "int32"), value.dtype).text]
        named = value._replace(text=self.let("v", value.text, *plain, *[ramp.text] * bool(value.shape), *simpler))
        self.scope.values.append(named)
        return named

    def argument(self, prefix, value):
        name = self.name(prefix)
        self.arguments[name] = value
        return name

    def number(self, number, constant=0.4):
        """A literal, or an argument that is known only at launch."""
        return literal(number) if self.chance(constant) else Index(self.argument("n", number), number, number)

    @contextmanager
    def block(self, trip=None):
        scope = Scope(list(self.scope.values), list(self.scope.indices), trip=trip)
        self.scopes.append(scope)
        yield scope
        self.scopes.pop()

    @contextmanager
    def compound(self, head):
        with self.block() as scope:
            yield
        self.emit(head, body=tuple(scope.statements))

    @contextmanager
    def whole(self):
        """Write statements that would race if shrinking took some away."""
        statements, first = self.scope.statements, len(self.scope.statements)
        yield
        statements[first:] = [Statement("", tuple(statements[first:]))]

    @contextmanager
    def before_block(self):
        """Write in front of the construct whose block is being written."""
        inner = self.scopes.pop()
        yield
        self.scopes.append(inner)

    def find(self, test=lambda value: True):
        """A value in scope, most likely a recent one that nothing has used; or None."""
        found = [value for value in self.scope.values if test(value)]
        if not found:
            return None
        weights = [(1 + age) * (1 if value.text in self.used else 6) for age, value in enumerate(found)]
        value = self.last_found = self.random.choices(found, weights)[0]
        self.used.add(value.text)
        return value

    def sum_sign(self, is_exact):
        """A sum may become a dot's accumulator, and so be rounded in another order. A difference never does."""
        return "+" if is_exact or not self.has_dots else "-"

    def shape(self, rank=None):
        rank = rank or self.pick(1, 1, 2, 2, 2, 2, 2, 3, 3, 4)
        shape = self.random.choices(self.extents, k=rank)
        while padded_size(shape) > self.most_elements:
            shape[shape.index(max(shape))] //= 4
        return tuple(shape)

    def dtype(self):
        return self.pick(*INTS, *FLOATS, *FP8S, BOOL, *["int32"] * 4, *["float32"] * 4, *["float16"] * 3)


def padded_size(shape):
    return math.prod(1 << (extent - 1).bit_length() for extent in shape)
