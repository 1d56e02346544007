"""Count the machine instructions of each matmul's and attention's main loops at full size, for cards that are not here.

A main loop is an innermost one that multiplies, or a producer's that copies for one. What counts is its usual trip:
the path with the most products, then the most TMA loads, then the widest copies, and then the fewest instructions.
Where a kernel tests alignment as it runs, that is the aligned path, so a misaligned row may run more.
Two ratios are given, for as many loops as both compilers have: that of the longest loop, and that of the instructions
that all the warps of a CTA issue.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import workloads
from cardless import launch_of

PRODUCT, BULK_LOAD, COPY = r"\b(?:[HIQ]MMA|UTC\w*MMA|[HIQ]GMMA)", r"\bUTMALDG", r"\bLDGSTS\S*\.128"
SPILL = r"\b(?:STL|LDL)"
ROWS = "matmul|linear|grouped|attention|experts"

Counts = dict[str, Any]


@dataclass
class Block:
    lines: list[str]
    successors: list[int]

    def count(self, pattern: str) -> int:
        return len(re.findall(pattern, "\n".join(self.lines)))


@cache
def disassemble(ptx: str) -> str:
    """Both compilers' PTX goes through the ptxas on the path."""
    target = re.findall(r"^\.target (\w+)", ptx, re.M)[0]
    with tempfile.NamedTemporaryFile() as cubin:
        subprocess.run(["ptxas", f"-arch={target}", "-o", cubin.name, "-"], input=ptx.encode(), check=True)
        return subprocess.run(["nvdisasm", "-c", cubin.name], capture_output=True, text=True, check=True).stdout


def basic_blocks(sass: str) -> list[Block]:
    blocks, labels = [Block([], [])], {}
    for label, text in re.findall(r"^(\.L_x_\d+):|/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", sass, re.M):
        if label or (blocks[-1].lines and re.search(r"\b(BRA|CALL|EXIT|RET)\b", blocks[-1].lines[-1])):
            blocks.append(Block([], []))
        if label:
            labels[label] = len(blocks) - 1
        else:
            blocks[-1].lines.append(text)
    for index, block in enumerate(blocks):
        last = block.lines[-1] if block.lines else ""
        block.successors = [labels[name] for name in re.findall(r"\b(?:BRA|CALL)\b.*\((\.L_x_\d+)\)", last)]
        if index + 1 < len(blocks) and not re.match(r"((BRA(\.U)?|CALL\S*) `\(\.L_x|EXIT|RET)", last):
            block.successors.append(index + 1)
    return blocks


def reachable(blocks: list[Block], start: int, without: int = -1) -> set[int]:
    seen, stack = set(), [start]
    while stack:
        if (index := stack.pop()) not in seen and index != without:
            seen.add(index)
            stack += blocks[index].successors
    return seen


def natural_loops(blocks: list[Block]) -> dict[int, set[int]]:
    """The blocks of each loop, by its head."""
    live = reachable(blocks, 0)
    backwards = [Block([], []) for _ in blocks]
    for index in live:
        for successor in blocks[index].successors:
            backwards[successor].successors.append(index)
    loops: dict[int, set[int]] = {}
    for head in live:
        outside = reachable(blocks, 0, head)
        for tail in set(backwards[head].successors) - outside:
            loops[head] = loops.get(head, {head}) | reachable(backwards, tail, head)
    return loops


def usual_trip(blocks: list[Block], loops: dict[int, set[int]], head: int) -> tuple[int, ...]:
    """Its products, TMA loads, wide copies, instructions negated, and spills. A loop within it is run once."""

    @cache
    def best_from(index: int) -> tuple[int, ...] | None:
        block = blocks[index]
        rests = [
            (0,) * 5 if successor == head else best_from(successor)
            for successor in block.successors
            if successor in loops[head] and (successor == head or index not in loops.get(successor, ()))
        ]
        own = (block.count(PRODUCT), block.count(BULK_LOAD), block.count(COPY), -len(block.lines), block.count(SPILL))
        rest = max(filter(None, rests), default=None)
        return rest and tuple(map(sum, zip(own, rest, strict=True)))

    return best_from(head) or (0,) * 5


def measure(ptx: str) -> Counts:
    blocks = basic_blocks(disassemble(ptx))
    loops = natural_loops(blocks)

    def has(head: int, pattern: str) -> bool:
        return any(blocks[index].count(pattern) for index in loops[head])

    def innermost(heads: list[int]) -> list[int]:
        return sorted(head for head in heads if not any(other != head and other in loops[head] for other in heads))

    def is_producers(head: int) -> bool:
        waits = has(head, "SYNCS.PHASECHK") and not has(head, "LDTM")
        return waits and has(head, rf"{BULK_LOAD}|\bLDG") and reachable(blocks, head).isdisjoint(multiplying)

    multiplying = innermost([head for head in loops if has(head, PRODUCT)])
    copying = innermost([head for head in loops if is_producers(head)])
    warps = int(re.findall(r"^\.reqntid (\d+)", ptx, re.M)[0]) // 32 - 4 * bool(copying)
    has_issuer = copying and has(multiplying[0], r"UTC\w*MMA") and not has(multiplying[0], r"\bBAR\.")
    trips = [[usual_trip(blocks, loops, head) for head in heads] for heads in (multiplying, copying)]
    return {
        "multiplying": [-trip[3] for trip in trips[0]],
        "copying": [-trip[3] for trip in trips[1]],
        "products": [trip[0] for trip in trips[0]],
        "warps": 1 if has_issuer else warps,
        "spills": sum(trip[4] for role in trips for trip in role),
    }


def describe(row: Counts) -> str:
    text = ",".join(map(str, row["multiplying"])) + (" + " + ",".join(map(str, row["copying"]))) * bool(row["copying"])
    return f"{text:18}{row['products'][0]:4} products, {row['spills']:2} spills"


def compare(row: Counts, other: Counts) -> str:
    count = min(len(row["multiplying"]), len(other["multiplying"]))
    loops = [(side["multiplying"][:count], side["copying"][:count], side["warps"]) for side in (row, other)]
    longest = [max(multiplying + copying) for multiplying, copying, _ in loops]
    issued = [warps * sum(multiplying) + 4 * sum(copying) for multiplying, copying, warps in loops]
    return f"  against {describe(other)}  longest x{longest[0] / longest[1]:.2f}  issued x{issued[0] / issued[1]:.2f}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", default=["sm_86", "sm_89", "sm_100", "sm_100a", "sm_120"])
    parser.add_argument("--only", default=ROWS, help="a regular expression over workload names")
    parser.add_argument("--save", type=Path, help="write the counts as JSON")
    parser.add_argument("--against", type=Path, help="print ratios to counts saved earlier")
    args = parser.parse_args()
    sys.setrecursionlimit(10000)
    earlier = json.loads(args.against.read_text()) if args.against else {}
    results: dict[str, Counts] = {}
    for name in filter(re.compile(args.only).search, workloads.WORKLOADS):
        with mock.patch.object(workloads, "randn", lambda device, dtype, *shape: torch.empty(shape, dtype=dtype)):
            job = workloads.WORKLOADS[name]("cpu", "gpu")
        for target in args.targets:
            key = f"{target} {name}"
            try:
                results[key] = measure(launch_of(job).compile(target).asm["ptx"])
                ratios = compare(results[key], earlier[key]) if key in earlier else ""
                print(f"{key:33}{describe(results[key])}{ratios}", flush=True)
            except Exception as error:
                print(f"{key:33}FAILED {type(error).__name__}: {str(error).strip().splitlines()[-1][:150]}", flush=True)
    if args.save:
        args.save.write_text(json.dumps(results, indent=1) + "\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
