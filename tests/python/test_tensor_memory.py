"""The code for sm_100a, in the simulator and on a card that has it. tests/c/test_mutations.c damages its ordering."""

import re
from pathlib import Path

import numpy as np
import pytest
from benchmarks import alias, blackwell, run, torch, workloads
from harness import run_python
from kernel_text import kernel_from
from test_producers import matmul, small_integers

import naiad
from naiad import _cuda

CARD = _cuda.properties(_cuda.current_device()) if _cuda.available() else {}
ON_CARD = ["gpu:sm_100a"] * ((CARD.get("major"), CARD.get("minor")) == (10, 0))
on_sm_100a = pytest.mark.parametrize("target", ["sim:sm_100a", *ON_CARD], indirect=True)


def decisions(compiled, name):
    return set(re.findall(rf" {name} +(.*)", compiled.asm["schedule"]))


@on_sm_100a
@pytest.mark.parametrize("name", blackwell.CASES)
def test_types_and_shapes(name, target, monkeypatch):
    alias(monkeypatch)
    torch.manual_seed(0)
    job = blackwell.CASES[name](target.torch_device)
    ptx = job.launch().asm["ptx"]
    assert run.worst_row_error(job) <= job.tolerance
    assert "tcgen05.mma" in ptx and "mma.sync" not in ptx
    assert ("block_scale" in ptx) == (name.startswith(("mx", "nv")) and name != "mxfp8_mxfp4")


@on_sm_100a
def test_yardstick(target, monkeypatch):
    """At full size on a card."""
    alias(monkeypatch)
    torch.manual_seed(0)
    names = workloads.WORKLOADS if target.on_card else ("matmul_k8193", "grouped_misaligned", "matmul_int4")
    for name in names:
        job = workloads.WORKLOADS[name](target.torch_device, "gpu" if target.on_card else "tiny")
        job.launch()
        assert run.worst_row_error(job) <= job.tolerance, name


@on_sm_100a
@pytest.mark.parametrize(
    ("block", "depth", "schedule", "issuer"),
    [
        ((128, 64, 64), 328, "", "yes: with two buffers of sums"),
        ((128, 64, 64), 0, "", "yes: with two buffers of sums"),  # no trips, so the consumers get zeros
        ((256, 128, 32), 72, "-persistence", "yes"),  # the epilogue takes the memory of the rings
        ((128, 256, 64), 329, "", "no: an operand has to pass through registers"),
    ],
)
def test_one_block_runs_several_programs(block, depth, schedule, issuer, target):
    rows, columns = 520, 272
    a, b = small_integers((rows, max(depth, 8)), np.float16, 0), small_integers((max(depth, 8), columns), np.float16, 1)
    c = np.full((rows, columns), np.nan, np.float32)
    grid = (naiad.cdiv(rows, block[0]), naiad.cdiv(columns, block[1]))
    compiled = matmul[grid](a, b, c, rows, columns, depth, a.shape[1], *block, num_warps=8, naiad_schedule=schedule)
    np.testing.assert_array_equal(c, a[:, :depth].astype(np.float32) @ b[:depth])
    assert decisions(compiled, "issuing-warp") == {issuer}


LOOP = """
own = tl.arange(0, 128)[:, None] * 32 + tl.arange(0, 32)[None, :]
square = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
p = q = tl.load(x + own).to(tl.float32)
for i in range(n):
    a, b = tl.load(x + i * 4096 + own), tl.load(x + i * 1024 + square)
    {trip}
tl.store(out + own, p + 3 * q)
"""


@on_sm_100a
@pytest.mark.parametrize(
    "trip",
    [
        "p, q = tl.dot(a, b, p), q + p",  # read after it has been added to
        "p, q = tl.dot(a, b, q), tl.dot(-a, b, p)",  # each moves to the other's place
        "p = q = tl.dot(a, b, p)",
        "p = tl.dot(a, b, p); q += p",
        "p, q = tl.dot(a, b), p",
        "p = tl.dot(a.to(tl.float32), b.to(tl.float32), tl.dot(a, b, p))",  # products of two shapes
        "p = tl.dot(a, b, p) if i % 2 else p",
    ],
)
def test_sums_that_a_loop_carries(trip, target, monkeypatch):
    kernel = kernel_from("out, x, n", LOOP.format(trip=trip))
    x, (got, want) = small_integers((4, 128, 32), np.float16, 0), np.zeros((2, 128, 32), np.float32)
    assert "tcgen05.mma" in kernel[(1,)](got, x, 4, num_warps=8).asm["ptx"]
    monkeypatch.setenv("NAIAD_TARGET", "check")
    naiad._native.Launcher.run(kernel, want, x, 4, grid=(1,), warmup=False)
    np.testing.assert_array_equal(got, want)


@on_sm_100a
@pytest.mark.parametrize(
    ("columns", "first", "reason"),
    [(1024, "", "exceed the 512 columns"), (64, "while tl.atomic_add(flag, 0): pass", "may wait for a program")],
)
def test_what_falls_back_to_mma_sync(columns, first, reason, target):
    body = f"""
    {first}
    m, n, k = tl.arange(0, 64)[:, None], tl.arange(0, {columns}), tl.arange(0, 16)
    tl.store(c + m * {columns} + n, tl.dot(tl.load(a + m * 16 + k), tl.load(b + k[:, None] * {columns} + n)))
    """
    a, b = small_integers((64, 16), np.float16, 0), small_integers((16, columns), np.float16, 1)
    c = np.zeros((64, columns), np.float32)
    compiled = kernel_from("a, b, c, flag", body)[(1,)](
        a, b, c, np.zeros(1, np.int32), num_warps=16 if columns > 64 else 4
    )
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b)
    assert "tcgen05" not in compiled.asm["ptx"] and reason in compiled.asm["schedule"]


@pytest.mark.parametrize(("where", "count"), [("sim:sm_100a", 60)] + [(card, 2000) for card in ON_CARD])
def test_generated_kernels(where, count, tmp_path):
    options = ["--count", count, "--families", "product", "attention", "--save", tmp_path, "--targets", where]
    done = run_python("-m", "random_kernels", *options, cwd=Path(__file__).parent)
    assert done.returncode == 0, done.stdout + done.stderr


@on_sm_100a
def test_no_kernel_holds_tensor_memory_that_the_one_ahead_may_need(target):
    """The simulator runs one launch at a time, so only the order of the instructions can show this."""
    kernel = kernel_from(
        "out, x, n", "\ntl.extra.cuda.gdc_launch_dependents()" + LOOP.format(trip="p = tl.dot(a, b, p)")
    )
    ptx = kernel[(1,)](np.zeros((128, 32), np.float32), small_integers((128, 32), np.float16, 0), 1).asm["ptx"]
    assert ptx.index("griddepcontrol.wait") < ptx.index("tcgen05.alloc") < ptx.index("launch_dependents")
