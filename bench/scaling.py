"""How the time and memory from source to PTX grow when a kernel is made ten times as long. Needs no card."""

import argparse
import multiprocessing
import os
import runpy
import tempfile
import time
from pathlib import Path

os.environ["NAIAD_CACHE_DIR"] = ""

import naiad
from naiad.backends.compiler import GPUTarget
from naiad.compiler import ASTSource

KERNEL = """
import naiad
import naiad.language as tl

@naiad.jit
def helper(a, b):
    return tl.where(a > b, a * 0.5, b) + 1

@naiad.jit
def kernel(x, y, n):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    square = tl.arange(0, 64)[:, None] * n + tl.arange(0, 64)[None, :]
    v = tl.load(x + i, i < n).to(tl.float32)
    total = tl.zeros((64, 64), tl.float32)
    {body}
    tl.store(y + i, v, i < n)
    tl.store(y + square, total)
"""
STATEMENTS = {
    "arithmetic": "v = v * {k}.5 + tl.exp(v)",
    "calls": "v = helper(v, v * {k})",
    "loads and stores": "tl.store(y + i + {k} * n, tl.load(x + i + {k} * n, i < n) + v, i < n)",
    "reductions": "v -= tl.max(v) * {k}",
    "branches": "if n > {k}: v = v * {k} + tl.load(x + i + {k})",
    "loops": "for j in range(n): v = v * {k} + tl.load(x + i + j * {k})",
    "dots": "total = tl.dot(tl.load(x + square + {k} * 64), total.to(tl.float16))",
    "pipelined loops": "for j in range(n): total += tl.dot(tl.load(x + square + j * n), tl.load(x + square + {k} * j))",
}


def peak_megabytes():
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def compile_repeated(statement, count):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.py")
        path.write_text(KERNEL.format(body="\n    ".join(statement.format(k=k + 2) for k in range(count))))
        source = ASTSource(
            runpy.run_path(str(path))["kernel"],
            {"x": "*fp16", "y": "*fp16", "n": "i32"},
            attrs={(i,): [["tt.divisibility", 16]] for i in range(3)},
        )
        start = time.process_time()
        naiad.compile(source, target=GPUTarget("cuda", 90, 32))
        return (time.process_time() - start) * 1e3


def cost(statement, count):
    """Milliseconds of processor time, and the megabytes by which the process grows."""
    compile_repeated("pass", 1)
    before = peak_megabytes()
    return compile_repeated(statement, count), peak_megabytes() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--statements", type=int, default=40, help="in the shorter kernel")
    count = parser.parse_args().statements
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        for name, statement in STATEMENTS.items():
            short, long = (min(pool.apply(cost, (statement, n)) for _ in range(3)) for n in (count, 10 * count))
            growth = (
                f"{a:7.1f} to {b:7.1f} {unit}, {b / a:4.1f} x"
                for a, b, unit in zip(short, long, ("ms", "MB"), strict=True)
            )
            print(f"{name:18}", *growth, sep="  ")


if __name__ == "__main__":
    main()
