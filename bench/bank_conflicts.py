"""Compare the simulator's counts of shared-memory passes and global sectors with Nsight Compute's.

    python -m naiad bank_conflicts.py

Needs a card and `ncu`. The kernels are compiled for sm_80, where the threads make every access themselves.
"""

import csv
import os
import re
import subprocess
import sys

import kernels
import torch

import naiad
import naiad.language as tl
from naiad.language.extra import shared

METRICS = (
    "memory_l1_wavefronts_shared",
    "memory_l1_wavefronts_shared_ideal",
    "memory_l2_theoretical_sectors_global",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
)


@naiad.jit
def planted(out):
    """A column of an unpadded tile lies in one bank."""
    tile = shared.allocate((32, 32), tl.int32, "plain")
    tile.index(5, axis=1).store(tl.arange(0, 32))
    tl.store(out + tl.arange(0, 32), tl.flip(tile.index(5, axis=1).load()))


def launch_all(device: str) -> None:
    a, b, c = (torch.ones(256, 256, dtype=torch.float16).to(device) for _ in range(3))
    planted[(1,)](torch.zeros(32, dtype=torch.int32).to(device), num_warps=1)
    kernels.transpose[(4, 4)](a, c, 256, 256, 64)
    kernels.matmul[(16,)](a, b, c, 256, 256, 256, 256, 1, 256, 1, 256, 64, 64, 64)
    c.cpu()


def output_of(prefix: list[str], device: str, **environment: str) -> str:
    command = [*prefix, sys.executable, "-m", "naiad", __file__, device]
    run = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
    if run.returncode:
        sys.exit(run.stdout + run.stderr)
    return run.stdout + run.stderr


def simulated() -> list[list[int]]:
    """For each launch: passes, conflicts and sectors."""
    tables = output_of([], "cpu", NAIAD_TARGET="sim:sm_80", NAIAD_PROFILE="1").split("wavefronts")[1:]
    rows = [re.findall(r"(\d+) +(\d+) +(\d+) +\d+  \S", table) for table in tables]
    return [[sum(map(int, column)) for column in zip(*table, strict=True)] for table in rows]


def measured() -> list[tuple[str, list[int]]]:
    profiler = ["ncu", "--clock-control", "none", "--target-processes", "all", "--csv", "--page", "raw"]
    lines = output_of([*profiler, "--metrics", ",".join(METRICS)], "cuda", NAIAD_ARCH="sm_80").splitlines()
    launches = []
    for row in csv.DictReader(line for line in lines if line.startswith('"')):
        if row["Kernel Name"]:
            passes, ideal, sectors, counter = (int(re.match(r"\d+", row[m].replace(",", ""))[0]) for m in METRICS)
            launches.append((row["Kernel Name"], [passes, passes - ideal, sectors, counter]))
    return launches


def main() -> None:
    print(f"{'simulator / ncu':16}{'passes':>18}{'conflicts':>18}{'sectors':>18}{'conflict counter':>18}")
    for ours, (name, theirs) in zip(simulated(), measured(), strict=True):
        pairs = "".join(f"{f'{x} / {y}':>18}" for x, y in zip(ours, theirs[:-1], strict=True))
        print(f"{name:16}{pairs}{theirs[-1]:18}")


if __name__ == "__main__":
    launch_all(sys.argv[1]) if sys.argv[1:] else main()
