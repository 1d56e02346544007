"""Compare the targets on random kernels, or on cases saved in files."""

import argparse
import collections
import math
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import CARD_TARGETS

from naiad import _cuda

from .compare import PASSES
from .generate import FAMILIES, family_of, generate
from .shrink import shrink
from .worker import Worker

MOST_SAVED = 20  # of each kind


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m random_kernels", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="cases to run in place of random ones")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--step", type=int, default=1, help="between seeds; odd ones get random schedules")
    parser.add_argument("--families", nargs="+", choices=FAMILIES)
    parser.add_argument("--same-bits", action="store_true", help="compare the grid schedules, on floats that round")
    parser.add_argument("--modest", action="store_true", help="no large dots, which take long to assemble")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no kernel after this long")
    parser.add_argument("--failures", type=int, default=math.inf, help="start no kernel after so many have failed")
    parser.add_argument("--targets", nargs="*", help="see docs/random-kernels.md; by default, all for a GPU")
    parser.add_argument("--card", action="store_true", help="only on the card, each kernel on one of the targets")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--save", type=Path, default=Path("build/random-kernels"), help="where failures go")
    parser.add_argument("--shrink", type=int, help="how many failures of each kind to shrink: 2, or none with --card")
    options = parser.parse_args()
    if options.card and not _cuda.available():
        parser.error("--card needs a card")
    if options.families is None:
        options.families = [name for name, family in FAMILIES.items() if any(family.forces) or not options.same_bits]
    if options.same_bits and options.targets is None:
        options.targets = ["gpu" if options.card else "sim"]
    if options.shrink is None:
        options.shrink = 0 if options.card else 2
    if options.card:
        options.turns = options.targets or ["gpu:sm_80", "gpu", "gpu", "gpu"]
        options.targets = sorted(set(options.turns))
    elif options.targets is None:
        options.targets = [PASSES, "sim", "sim:sm_80"] + [*CARD_TARGETS] * _cuda.available()
    return options


class Run:
    def __init__(self, options):
        self.options = options
        self.kinds, self.families, self.agreed = (collections.Counter() for _ in range(3))
        self.count = self.skipped = 0
        self.start = time.monotonic()
        self.lock, self.local = threading.Lock(), threading.local()

    def goes_on(self):
        return time.monotonic() < self.start + self.options.seconds

    def compare(self, text, targets):
        if not hasattr(self.local, "worker"):
            self.local.worker = Worker(self.start + self.options.seconds)
        return self.local.worker.compare(text, targets, self.options.same_bits)

    def attempt(self, text, targets):
        """The Failure or None, and how many of its kind there have been."""
        failure, agreed = self.compare(text, targets)
        with self.lock:
            self.count += 1
            if self.count % 1000 == 0:
                print(f"{self.count} done, {self.kinds.total()} failed", flush=True)
            self.agreed.update(agreed)
            if not failure:
                self.skipped += len(targets) - len(agreed)
                return None, 0
            self.kinds[failure.kind()] += 1
            return failure, self.kinds[failure.kind()]

    def try_file(self, path):
        if self.goes_on() and (failure := self.attempt(path.read_text(), self.options.targets)[0]):
            print(f"{path}: {failure.target}: {failure.message}\n", flush=True)

    def shrunk(self, program, failure):
        failures = [failure]

        def fails(text):
            if not self.goes_on():
                return False
            again, _ = self.compare(text, [failure.target] * (failure.target != "check"))
            same = again is not None and again.kind() == failure.kind()
            failures.extend([again] * same)
            return same

        return shrink(program, fails), failures[-1]

    def try_seed(self, seed):
        options = self.options
        if not self.goes_on() or self.kinds.total() >= options.failures:
            return
        program = generate(seed, options.modest, options.card, options.families)
        targets = [options.turns[seed // 2 % len(options.turns)]] if options.card else options.targets
        failure, times = self.attempt(program.text(), targets)
        if not failure:
            return
        with self.lock:
            self.families[family_of(seed, options.families)] += 1
        if times <= options.shrink:
            program, failure = self.shrunk(program, failure)
        path = options.save / f"seed_{seed}.py"
        if times <= max(options.shrink, MOST_SAVED):
            options.save.mkdir(parents=True, exist_ok=True)
            path.write_text(program.text())
        if times <= max(options.shrink, 2):
            print(f"{path}: {failure.target}: {failure.message}\n", flush=True)

    def report(self):
        for (target, message), times in self.kinds.most_common():
            print(f"{times:6} {target}: {message}")
        if self.families:
            print("failures by family:", ", ".join(f"{name} {times}" for name, times in self.families.most_common()))
        agreed = ", ".join(f"{self.agreed[target]} on {target}" for target in self.options.targets)
        print(f"{self.count} kernels in {time.monotonic() - self.start:.0f} s: {self.kinds.total()} failed")
        if self.options.same_bits:
            print(f"kept their bits: {agreed}; {self.skipped} had no other schedule or did not fit")
        else:
            print(f"agreed with check: {agreed}; {self.skipped} runs did not fit the hardware or the time")


def main():
    os.environ.update(NAIAD_VERIFY="1", NAIAD_CACHE_DIR="", CUDA_CACHE_DISABLE="1", OPENBLAS_NUM_THREADS="1")
    os.environ.setdefault("NAIAD_SIM_SEED", "1")
    options = parse_options()
    run, seeds = Run(options), range(options.first, options.first + options.count * options.step, options.step)
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(run.try_file, options.files) if options.files else pool.map(run.try_seed, seeds))
    run.report()
    return bool(run.kinds)


if __name__ == "__main__":
    sys.exit(main())
