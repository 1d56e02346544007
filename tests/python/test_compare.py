"""bench/compare.py times a program's launches without changing what the program computes."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

COMPARE = Path(__file__).parents[2] / "bench/compare.py"
PROGRAM = """
import sys, torch, triton, triton.language as tl

@triton.autotune([triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 32})], ["n"], restore_value=["X"])
@triton.jit
def count_up(X, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(X + i, tl.load(X + i, i < n) + 1, i < n)

x = torch.zeros(64)
for n in 64, 64, int(sys.argv[1]):
    count_up[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, n)
assert x.tolist() == [3] * 48 + [2] * 16
"""


def test_each_distinct_launch_is_timed_once(tmp_path):
    pytest.importorskip("torch")
    program, saved = tmp_path / "program.py", tmp_path / "saved.json"
    program.write_text(PROGRAM)
    subprocess.run([sys.executable, "-m", "naiad", COMPARE, "--record", saved, program, "48"], check=True)
    rows = json.loads(saved.read_text())["launches"]
    assert {key: row["launches"] for key, row in rows.items()} == {
        "count_up(float32[64], 64)": 2,
        "count_up(float32[64], 48)": 1,
    }


def test_the_worst_gap_comes_first():
    def rows(**times):
        return {name: {"us": us, "first_ms": 1, "launches": 1} for name, us in times.items()}

    lines = runpy.run_path(str(COMPARE))["report"](rows(a=1, b=8, c=1), rows(a=8, b=4)).splitlines()
    assert [line.split() for line in lines[1:3]] == [["0.50", "8.0", "4.0", "1", "b"], ["8.00", "1.0", "8.0", "1", "a"]]
    assert lines[3].startswith("Geometric mean 2.00") and lines[4].endswith("only: c")
