"""What the back end chooses for the benchmarks at their full size, and that a schedule can be set.

To rewrite the snapshots after a change that is meant, run this file with NAIAD_TEST_UPDATE=1."""

import functools
import os
import re
from pathlib import Path

import numpy as np
import pytest
from benchmarks import alias, blackwell, compiled_at_full_size, run, spellings, torch, workloads
from harness import GRID_SCHEDULES, OPTIMIZATIONS, run_python
from test_quantised import NF4, nf4_matmul
from test_serving_loops import paged_attention, scaled_by_groups

import naiad
import naiad.language as tl
from naiad.language.extra import shared

SNAPSHOTS = Path(__file__).with_name("schedules.txt")


@naiad.jit
def short_loops(X, Y, TRIPS: tl.constexpr):
    own = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    acc = tl.zeros((64, 64), tl.float32)
    for trip in range(TRIPS):
        acc += tl.load(X + own + trip * 4096)
    for trip in range(TRIPS):
        acc = tl.dot(tl.load(X + own + trip * 4096), tl.load(X + own + trip * 8192), acc)
    tl.store(Y + own, acc)


@naiad.jit
def through_buffer(X, Y):
    own = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    buffer = shared.allocate((64, 64), tl.float16)
    buffer.store(tl.load(X + own))
    tl.store(Y + own, tl.dot(tl.load(X + own + 4096), buffer.load()))


@naiad.jit
def own_descriptor(X, Y, Sizes):
    rows = tl.load(Sizes)
    tile = tl.load(Y + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]).to(tl.float16)
    tl.make_tensor_descriptor(X, [rows, 64], [64, 1], [64, 64]).store([0, 0], tile)


@naiad.jit
def heavy_loop(X, Y, n):
    acc = tl.zeros((8, 4096), tl.float32)
    for trip in range(n):
        acc += tl.load(X + trip * 32768 + tl.arange(0, 32768)).reshape(8, 4096)
    tl.store(Y + tl.arange(0, 4096), tl.sum(acc, 0))


@naiad.jit
def scaled_products(X, Y, Rows, n):
    own = tl.arange(0, 64)
    rows = tl.load(Rows + own)
    acc = tl.zeros((64, 64), tl.float32)
    for trip in range(n):
        a = tl.load(X + rows[:, None] * 4096 + trip * 64 + own[None, :])
        acc += tl.dot(a, tl.load(X + (trip * 64 + own[:, None]) * 64 + own[None, :])) * tl.load(Y + trip)
    tl.store(X + own[:, None] * 64 + own[None, :], acc)


@naiad.jit
def small_program(X, Y):
    own = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(Y + own, tl.load(X + own))


@naiad.jit
def selected_halves(X, Y):
    own = tl.arange(0, 2048)
    tl.store(Y + own, tl.where(own < 1024, tl.load(X + own), tl.load(X + 4096 + own)))


@naiad.jit
def long_row(X, Y, n):
    acc = tl.zeros((2048,), tl.float32)
    for first in range(0, n, 2048):
        acc += tl.load(X + first + tl.arange(0, 2048))
    tl.store(Y, tl.sum(acc))


def small(kernel, *rest):
    x, y = np.zeros(8 * 4096, np.float16), np.zeros(4096, np.float32)
    return lambda device, size: workloads.Job(lambda: kernel[(1,)](x, y, *rest), *[None] * 5)


def on_zeros(kernel, types, *rest):
    arrays = [np.zeros(4096, each) for each in types.split()]
    return lambda device, size: workloads.Job(lambda: kernel[(1,)](*arrays, *rest), *[None] * 5)


ROWS = (
    workloads.WORKLOADS
    | spellings.SPELLINGS
    | {
        "short_loops": small(short_loops, 3),
        "heavy_loop": small(heavy_loop, 0),
        "scaled_products": small(scaled_products, np.zeros(64, np.int32), 0),
        "small_program": small(small_program),
        "selected_halves": small(selected_halves),
        "long_row": small(long_row, 0),
        "through_buffer": small(through_buffer),
        "own_descriptor": small(own_descriptor, np.zeros(1, np.int32)),
        "nf4": on_zeros(nf4_matmul, "f2 i4 f4 f4", 0, NF4, 64),
        "block_scaled": on_zeros(scaled_by_groups, "i1 i1 f4 f4 f4", 0, 128),
        "paged_attention": on_zeros(paged_attention, "f2 f2 f2 i4 f4", 0, 16),
        "one_stage": functools.partial(workloads.matmul, shape=(256, 256, 256), gpu=(128, 256, 64, 8, 1)),
        "too_few_warps": functools.partial(workloads.matmul, shape=(256, 256, 256), gpu=(128, 256, 64, 2, 3)),
        "sm_100a_matmul": workloads.WORKLOADS["matmul_8192"],
        "sm_100a_attention": workloads.WORKLOADS["attention_d128"],
        "sm_100a_scaled": lambda device, size: blackwell.CASES["mxfp8_wide"](device),
    }
)


@functools.cache
def compiler_of(row):
    return compiled_at_full_size(ROWS[row], "sim:sm_100a" if row.startswith("sm_100a") else "sim")


def schedule_of(row, **options):
    """With no places, which move whenever a source is edited."""
    compiled = compiler_of(row)(**options)
    text = re.sub(r"(?m)^(\d+:\d+)? +", "    ", compiled.asm["schedule"])
    return f"{text}shared memory: {compiled.metadata.shared} bytes\n"


def snapshots():
    return dict(re.findall(r"(?ms)^== (\w+)\n(.*?\n)$", SNAPSHOTS.read_text()))


@pytest.fixture(scope="module", autouse=True)
def updated_if_asked():
    if os.environ.get("NAIAD_TEST_UPDATE"):
        SNAPSHOTS.write_text("\n".join(f"== {row}\n{schedule_of(row)}" for row in ROWS))


@pytest.mark.parametrize("row", ROWS)
def test_schedule_is_as_recorded(row):
    assert schedule_of(row) == snapshots()[row]


@pytest.mark.parametrize("name", OPTIMIZATIONS)
def test_switching_an_optimization_off_changes_a_snapshot_and_its_code(name):
    rows = [row for row, text in snapshots().items() if re.search(rf" {name} +yes", text)]
    assert rows
    for row in rows[:1]:
        assert schedule_of(row, naiad_schedule=f"-{name}") != snapshots()[row]
        used = compiler_of(row)(naiad_schedule=f"+{name}" * (name in GRID_SCHEDULES))
        assert compiler_of(row)(naiad_schedule=f"-{name}").asm["ptx"] != used.asm["ptx"]


@pytest.mark.parametrize("row", spellings.SPELLINGS)
def test_spelling_keeps_every_fast_path(row):
    def used(row):
        return set(re.findall(r"(\S+) +yes", schedule_of(row))) - set(GRID_SCHEDULES)

    assert used(row) >= used(row.partition("_")[0] + "_plain")
    assert "tma-stores" not in re.findall(r"(\S+) +no", schedule_of(row)) or row.startswith("attention")


@pytest.mark.parametrize("forced", ["", "+warp-specialization,+persistence,+tma-loads,+tma-stores"])
@pytest.mark.parametrize("row", spellings.SPELLINGS)
def test_spelling_is_right(row, forced, target, monkeypatch):
    alias(monkeypatch)
    launch = naiad.JITFunction.run
    monkeypatch.setattr(naiad.JITFunction, "run", lambda *args, **named: launch(*args, **named, naiad_schedule=forced))
    torch.manual_seed(0)
    assert run.measure(spellings.SPELLINGS[row], target.torch_device, "tiny")["ok"]


def test_forcing_overrules_a_drawback_but_no_obstacle():
    assert re.search("persistence +yes", schedule_of("attention_d128", naiad_schedule="+persistence"))
    refused = schedule_of("grouped_unhinted", naiad_schedule="+warp-specialization,-gated-stores")
    assert re.search("warp-specialization +no: the kernel may write", refused)


def test_an_unknown_name_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match=r"the schedule has 'persistence'; it takes \+ or - before any of unrolling, "):
        schedule_of("add", naiad_schedule="-wgmma, persistence")


def test_a_kernels_own_list_applies_after_that_of_the_environment():
    program = "from test_schedules import schedule_of\nprint(schedule_of('matmul_2048', naiad_schedule='+tma-stores'))"
    done = run_python("-c", program, extra_path=Path(__file__).parent, NAIAD_SCHEDULE="-tma-stores,-persistence")
    assert re.search("persistence +no: it is switched off", done.stdout)
    assert re.search("tma-stores +yes", done.stdout)


def test_a_stage_shows_the_candidate_that_runs():
    compiled = compiler_of("too_few_warps")()
    assert "warps: 8" in compiled.asm["schedule"]
    assert "unit=wgmma" in compiled.asm["choose-dot-units"]


def test_explain_says_why_an_optimization_was_refused():
    text = compiler_of("matmul_vocab_50257")().explain()
    assert re.search(r"Not used\n    tma-stores at .*kernels.py:\d+:5, because its rows are not known to start", text)
    assert "Not used" not in compiler_of("matmul_8192")().explain()
