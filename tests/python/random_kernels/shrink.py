"""Make a failing kernel small. A change that breaks the kernel is rejected by the interpreter, so any may be tried."""

import dataclasses
import re

from .program import Statement


def variants(statement):
    """What might stand in the statement's place, the smallest first."""
    yield ()
    for text in statement.simpler:
        yield (Statement(text),)
    if statement.text.startswith("if"):
        yield statement.body
        yield statement.orelse
    elif index := re.match(r"for (\w+) in [\w.]+\(0,", statement.text):
        yield Statement(f"{index[1]} = tl.program_id(0) * 0"), *statement.body


def shrink_block(block, fails):
    """From the last statement back, so that a value's users go before it does."""
    for at in reversed(range(len(block))):
        statement, before, after = block[at], block[:at], block[at + 1 :]

        def fails_with(*statements, before=before, after=after):
            return fails((*before, *statements, *after))

        chosen = next((variant for variant in variants(statement) if fails_with(*variant)), None)
        block = (*before, *([shrink_inside(statement, fails_with)] if chosen is None else chosen), *after)
    return block


def shrink_inside(statement, fails):
    for part in ("orelse", "body") if statement.text else ():

        def fails_with(block, statement=statement, part=part):
            return fails(dataclasses.replace(statement, **{part: block}))

        statement = dataclasses.replace(statement, **{part: shrink_block(getattr(statement, part), fails_with)})
    return statement


def shrink(program, fails):
    """`fails` takes the text of a case."""
    answers = {}

    def still_fails(**changes):
        text = dataclasses.replace(program, **changes).text()
        if text not in answers:
            answers[text] = fails(text)
        return answers[text]

    while True:
        before = program.text()
        program = dataclasses.replace(program, body=shrink_block(program.body, lambda body: still_fails(body=body)))
        if still_fails(grid=(1,)):
            program = dataclasses.replace(program, grid=(1,))
        if program.text() == before:
            return program
