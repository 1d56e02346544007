"""Resident memory over many compilations and then many launches, on the card if there is one."""

import argparse
import gc
import os
from pathlib import Path

import torch

import naiad
import naiad.language as tl

DISTINCT_KERNELS = 20  # the code of each stays on the card


def fill(out, n, VALUE: tl.constexpr):
    i = tl.arange(0, 256)
    tl.store(out + i, VALUE, i < n)


def report(name, count, step):
    """Prints the memory after each fifth of the steps."""
    sizes = []
    for part in range(5):
        for i in range(count * part // 5, count * (part + 1) // 5):
            step(i)
        gc.collect()
        sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20)
    print(f"{count} {name}:", *(f"{size:.2f}" for size in sizes), "MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compilations", type=int, default=10_000)
    parser.add_argument("--launches", type=int, default=1_000_000)
    args = parser.parse_args()
    out = torch.zeros(256, device="cuda" if torch.cuda.is_available() else "cpu")
    report("compilations", args.compilations, lambda i: naiad.jit(fill)[(1,)](out, 256, i % DISTINCT_KERNELS))
    kernel = naiad.jit(fill)
    report("launches", args.launches, lambda i: kernel[(1,)](out, 256 - i % 7, -1))
    assert (out == -1).all()


if __name__ == "__main__":
    main()
