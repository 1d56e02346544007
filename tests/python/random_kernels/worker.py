"""Comparisons run in a process of their own, which may crash, hang or lose its card."""

import contextlib
import multiprocessing
import time

from harness import is_on_card

from .compare import Failure, Step, compare

PATIENCE = 120  # seconds
PATIENCE_ON_CARD = 5  # a kernel that hangs takes the other workers' share of the card
GRACE = 3  # for the case in hand, when the run's time is up


def serve(connection):
    with contextlib.suppress(EOFError):
        while True:
            connection.send(compare(*connection.recv(), connection.send))


class Worker:
    def __init__(self, deadline):
        self.process, self.deadline = None, deadline + GRACE

    def start(self):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs,), daemon=True)
        self.process.start()
        theirs.close()

    def stop(self):
        self.process.kill()
        self.process.join()
        self.process = None

    def answer(self):
        """The worker names each step as it begins it, so that a death can be laid at its door."""
        step = Step("check")
        try:
            while True:
                patience, left = PATIENCE_ON_CARD if step.is_running else PATIENCE, self.deadline - time.monotonic()
                if not self.connection.poll(max(min(patience, left), 0)):
                    break
                if not isinstance(message := self.connection.recv(), Step):
                    return message
                step = message
            failure = Failure(step.target, "no answer in time") if patience <= left else None
        except (EOFError, ConnectionError):
            failure = Failure(step.target, "the process died")
        self.stop()
        return failure, []

    def compare(self, text, targets, same_bits):
        """The first Failure or None, and the targets that agreed."""
        if not self.process:
            self.start()
        self.connection.send((text, targets, same_bits))
        failure, agreed = self.answer()
        if self.process and failure and is_on_card(failure.target) and "wrong answer" not in failure.message:
            self.stop()  # a fault on a card spoils its context
        return failure, agreed
