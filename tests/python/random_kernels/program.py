"""A kernel as a tree of statements, and as the text of a case."""

import re
from dataclasses import dataclass, field

PREAMBLE = """\
from random_kernels.arrays import {imported}

import naiad
import naiad.language as tl
"""

COMBINERS = {
    "add_and_xor": "(a, b, c, d):\n    return a + c, b ^ d",
    "compose": "(a, b, c, d):\n    return a * c, b * c + d",
    "either": "(a, b):\n    return a | b",
    "last_nonzero": "(a, b):\n    return tl.where(b != 0, b, a)",
    "larger": "(a, b):\n    if a > b:\n        return a\n    return b",
}


@dataclass(frozen=True, eq=False)
class Statement:
    text: str
    body: tuple = ()
    orelse: tuple = ()
    simpler: tuple = ()
    """Texts that define the same variables more simply, the simplest first."""

    def lines(self, indent):
        if not self.text:  # a group that shrinking keeps or drops whole
            yield from block_lines(self.body, indent)
            return
        yield indent + self.text
        if self.text.endswith(":"):
            yield from block_lines(self.body, indent + "    ")
        if self.orelse:
            yield indent + "else:"
            yield from block_lines(self.orelse, indent + "    ")


def block_lines(statements, indent):
    for statement in statements or (Statement("pass"),):
        yield from statement.lines(indent)


@dataclass(frozen=True)
class Program:
    body: tuple
    arguments: dict = field(default_factory=dict)
    grid: tuple = (1,)
    options: dict = field(default_factory=dict)
    launches: int = 1
    """How often to launch it where the timing varies."""

    def text(self):
        """A module that defines `kernel`, ARGUMENTS, GRID, OPTIONS and perhaps LAUNCHES."""
        body = "\n".join(block_lines(self.body, "    "))
        words = set(re.findall(r"\w+", body))
        arguments = {name: value for name, value in self.arguments.items() if name in words}
        functions = [f"{name}{rest}" for name, rest in COMBINERS.items() if name in words]
        functions.append(f"kernel({', '.join(arguments)}):\n{body}")
        listed = "".join(f"    {name!r}: {value!r},\n" for name, value in arguments.items())
        launch = f"ARGUMENTS = {{\n{listed}}}\nGRID = {self.grid}\nOPTIONS = {self.options!r}\n"
        launch += f"LAUNCHES = {self.launches}\n" * (self.launches > 1)
        imported = "Buffer, Described" if "Described" in listed else "Buffer"
        return "\n\n".join(
            [PREAMBLE.format(imported=imported), *(f"@naiad.jit\ndef {function}\n" for function in functions), launch]
        )
