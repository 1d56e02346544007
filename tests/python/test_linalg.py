"""The Linalg exporter: what its output computes when MLIR's own tools run it, the forms it takes, and its refusals."""

import re

import mlir
import numpy as np
import pytest
from harness import ROOT
from random_kernels.compare import Case, check_target
from random_kernels.generate import generate

import naiad
import naiad.language as tl
from naiad.language.extra import libdevice

USUAL_RUN = naiad.JITFunction.run
DIALECTS = {"arith", "bufferization", "func", "linalg", "math", "memref", "scf", "tensor"}


def ramp(count, dtype=np.float32):
    return np.arange(1, count + 1).astype(dtype)


def exported(kernel, *args, form="linalg", **options):
    return mlir.export(kernel.warmup(*args, grid=(1,), **options), form)


def ops_of(text):
    return set(re.findall(r'(?:^ *|= )"?([a-z]+\.\w+)', text, re.MULTILINE))


# ---- Results ----


def test_generated_kernels(linalg, monkeypatch):
    monkeypatch.setattr(naiad.JITFunction, "run", USUAL_RUN)  # or the reference too would go through MLIR
    cases = [Case(generate(seed).text()) for seed in range(mlir.FORMS.index(linalg.name), 32, len(mlir.FORMS))]
    assert sum(check_target(case, linalg.name, case.launch("check")[0]) for case in cases) >= 12


@naiad.jit
def set_then_raise(x, before):
    tl.store(before, tl.atomic_xchg(x, 1.5))
    tl.store(before + 1, tl.atomic_max(x, 2.5))


def test_a_constant_is_exchanged_in_memory_that_holds_floats_as_integers(linalg):
    x, before = np.full(1, -3, np.float32), np.zeros(2, np.float32)
    set_then_raise[(1,)](x, before)
    assert [*before, *x] == [-3, 1.5, 2.5]


@naiad.jit(do_not_specialize=["start", "modulus", "low", "high"])
def wrapped_rows(x, out, start, modulus, low, high):
    rows, columns = tl.arange(0, 8)[:, None], tl.arange(0, 4)[None, :]
    at = (start + rows) % modulus * 4 + columns
    tl.store(out + rows * 4 + columns, tl.load(x + at, (rows >= low) & (rows <= high), -1.0))


def test_a_modulus_may_wrap_any_number_of_times_or_meet_negative_numbers(linalg):
    x = ramp(128)
    for start, modulus in ((0, 8), (5, 9), (40, 7), (1, 3), (0, 1), (-5, 3), (2**31 - 3, 5), (3, -4)):
        for low, high in ((0, 7), (-3, 20), (2, 5), (6, 1)):
            out = np.zeros((8, 4), np.float32)
            wrapped_rows[(1,)](x[64:], out, start, modulus, low, high)
            rows = np.arange(8)[:, None]
            at = np.fmod((start + rows).astype(np.int32), modulus) * 4 + np.arange(4)
            np.testing.assert_array_equal(out, np.where((rows >= low) & (rows <= high), x[64 + at], -1))


@naiad.jit(do_not_specialize=["start", "stride"])
def strided_read(x, out, start, stride):
    i = tl.arange(0, 8)
    at = start + i * stride
    tl.store(out + i, tl.load(x + at, (at >= 0) & (at < 16), 0.0))
    tl.store(out + 8 + i, tl.load(x + i * stride, i % 4 == 0, 0.0))
    tl.store(out + 16 + i, tl.load(x + i, start + i < 0, 0.0))


def test_indices_that_wrap_keep_their_meaning(linalg):
    x, i = ramp(64), np.arange(8, dtype=np.int32)
    for start, stride in ((1, 2), (-4, 3), (2, 2**30), (2**31 - 3, 1)):
        out = np.zeros((3, 8), np.float32)
        strided_read[(1,)](x, out, start, stride)
        at = np.int32(start) + i * np.int32(stride)
        np.testing.assert_array_equal(out[0], np.where((at >= 0) & (at < 16), x[at % 64], 0))
        np.testing.assert_array_equal(out[1], np.where(i % 4 == 0, x[i * np.int32(stride) % 64], 0))
        np.testing.assert_array_equal(out[2], np.where(np.int32(start) + i < 0, x[i], 0))


@naiad.jit
def permute_twice(x, order):
    i = tl.arange(0, 8)
    for _ in range(2):
        tl.store(x + i, tl.load(x + tl.load(order + i)))


def test_a_gather_sees_earlier_stores(linalg):
    x, order = ramp(8), np.array([3, 0, 7, 1, 2, 6, 4, 5], np.int32)
    permute_twice[(1,)](x, order)
    np.testing.assert_array_equal(x, ramp(8)[order][order])


@naiad.jit
def move_rows(table, ids, out, count):
    rows, columns = tl.arange(0, 4), tl.arange(0, 8)[None, :]
    chosen = tl.load(ids + rows)[:, None]
    live = (rows < count)[:, None]
    tl.store(out + (5 - chosen) * 8 + columns, tl.load(table + chosen * 8 + columns, live), live)


def test_rows_are_gathered_and_scattered(linalg):
    table, ids, out = ramp(48).reshape(6, 8), np.array([4, 0, 2, 2**30], np.int32), np.zeros((6, 8), np.float32)
    for last in (2**30, 5):
        ids[-1] = last
        move_rows[(1,)](table, ids, out, 3)
        np.testing.assert_array_equal(out[::-1], np.where(np.isin(range(6), ids[:3])[:, None], table, 0))


@naiad.jit(do_not_specialize=["rounds"])
def ping_pong(first, second, rounds):
    i = tl.arange(0, 4)
    source, target = first + i, second + i
    for _ in range(rounds):
        tl.store(target, tl.load(source) * 2)
        source, target = target, source
    flag = first if rounds % 2 else second + 1
    while tl.load(flag) < 100:
        tl.store(flag, tl.load(flag) + 50)
    tl.store(second + 4, (flag == first).to(tl.float32))


def test_a_pointer_may_change_its_array(linalg):
    first, second = ramp(4), np.zeros(5, np.float32)
    ping_pong[(1,)](first, second, 3)
    assert (first.tolist(), second.tolist()) == ([104, 8, 12, 16], [8, 16, 24, 32, 1])


@naiad.jit
def count_down(x, out, steps):
    i = tl.arange(0, 4)
    older, newer = tl.load(x + i), tl.load(x + 4 + i)
    while tl.max(tl.load(steps + i)) > 0:
        left = tl.load(steps + i)
        older, newer = newer, older + newer * left
        tl.store(steps + i, left - 1)
    tl.store(out + i, older)


def test_tiles_change_places_in_a_while_loop(linalg):
    x, out, steps = ramp(8), np.zeros(4, np.float32), np.array([3, 1, 2, 0], np.int32)
    older, newer = x[:4], x[4:]
    for done in range(3):
        older, newer = newer, older + newer * (steps - done)
    count_down[(1,)](x, out, steps)
    np.testing.assert_array_equal(out, older)


@naiad.jit(do_not_specialize=["start", "stop", "step"])
def sum_range(out, start, stop, step):
    total, count = tl.zeros((), tl.int64), 0
    for i in range(start, stop, step):
        total += i
        count += 1
    tl.store(out, total)
    tl.store(out + 1, count)


def test_loops_run_as_ranges_do(linalg):
    out = np.zeros(2, np.int64)
    for bounds in ((0, 10, 3), (10, -5, -4), (3, 3, 2), (5, 0, 1), (-(2**31), 2**31 - 1, 2**30 + 1)):
        sum_range[(1,)](out, *bounds)
        assert out.tolist() == [sum(range(*bounds)), len(range(*bounds))]


@naiad.jit
def sum_in_place(x):
    tl.store(x, tl.sum(tl.load(x + tl.arange(0, 4096)), dtype=tl.float16))


def test_a_sum_of_halves_keeps_growing(linalg):
    x = np.ones(4096, np.float16)
    sum_in_place[(1,)](x)
    assert x[0] == 4096


@naiad.jit
def tally(values, top, total, lock):
    x = tl.load(values + tl.program_id(0) * 4 + tl.arange(0, 4))
    tl.atomic_max(top + tl.arange(0, 4) % 2, x)
    tl.atomic_add(total, tl.sum(x))
    tl.atomic_cas(lock, 0.0, tl.max(x))


def test_atomics_on_floats(linalg):
    values = np.array([-5, -7, -3, -9, -4, 2, -8, 1], np.float32)
    top, total, lock = np.full(2, -np.inf, np.float32), np.zeros(1, np.float32), np.zeros(1, np.float32)
    tally[(2,)](values, top, total, lock)
    assert (top.tolist(), total[0], lock[0]) == ([-3, 2], values.sum(), -3)


@naiad.jit
def round_every_way(x, n, out):
    i = tl.arange(0, 8)
    wide, whole = tl.load(x + i), tl.load(n + i)
    tl.store(out + i, libdevice.double2float_rd(wide))
    tl.store(out + 8 + i, libdevice.double2float_ru(wide))
    tl.store(out + 16 + i, libdevice.double2float_rz(wide))
    tl.store(out + 24 + i, libdevice.int2float_rd(whole))
    tl.store(out + 32 + i, libdevice.int2float_ru(whole))
    tl.store(out + 40 + i, libdevice.int2float_rz(whole))


def test_directed_conversions(linalg):
    x = np.array([0.1, -0.1, 1e300, -1e300, 1e-300, -1e-300, 0.5, np.inf])
    n = np.array([2**31 - 1, -(2**31), 2**24 + 1, -(2**24) - 1, 2**24 + 3, -(2**24) - 3, 0, 7], np.int32)
    got, want = np.zeros((2, 48), np.float32)
    round_every_way[(1,)](x, n, got)
    naiad._native.Launcher.run(round_every_way, x, n, want, grid=(1,), warmup=False)
    np.testing.assert_array_equal(got.view(np.uint32), want.view(np.uint32))


@naiad.jit
def checked_sum(a, b):
    tl.device_assert(b < 9, 'too "large"')
    return a + b


@naiad.jit
def sum_small(x):
    tl.store(x, tl.reduce(tl.load(x + tl.arange(0, 4)), 0, checked_sum))


def test_assertions_are_kept_under_debug(linalg):
    x = ramp(4)
    sum_small[(1,)](x, debug=True)
    assert x[0] == 10
    with pytest.raises(RuntimeError, match="died"):
        sum_small[(1,)](x + 8, debug=True)
    mlir.server_for.cache_clear()


# ---- Forms ----


@naiad.jit
def größe(x, y, n, scale, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, i < n) * scale + tl.num_programs(1) * 100 + tl.program_id(2), i < n)


def test_calling_convention(linalg):
    x, y = ramp(6, np.float16), np.zeros(6, np.float32)
    text = mlir.export(größe[(2, 3, 5)](x, y, 6, 0.5, 4), linalg.name)
    assert mlir.signature_of(text)[1] == ["memref<*xf16>", "memref<*xf32>", "i32", "f32", *["i32"] * 6]
    np.testing.assert_array_equal(y, ramp(6) / 2 + 304)
    assert "memref.copy" in text
    assert not ops_of(text) & {"scf.if", "scf.for", "memref.load", "memref.store"}


@naiad.jit
def project(x, w, bias, y, rows, STRIDE: tl.constexpr):
    a = tl.load(tl.make_block_ptr(x, (rows, 16), (16, 1), (0, 0), (16, 16), (1, 0)), boundary_check=(0,))
    b = tl.load(tl.make_block_ptr(w, (16, 16), (16, 1), (0, 0), (16, 16), (1, 0)))
    c = tl.load(tl.make_block_ptr(bias, (rows, 16), (STRIDE, 1), (0, 0), (16, 16), (1, 0)), boundary_check=(0,))
    tl.store(y + tl.arange(0, 16), tl.sum(tl.dot(a, tl.trans(b)) + c, 0))


@pytest.mark.parametrize("form", mlir.FORMS)
@pytest.mark.parametrize("stride", [0, 16, -16])
def test_structured_kernels_use_named_ops_and_no_zero_stride(form, stride):
    text = exported(project, *[ramp(256)] * 4, 9, stride, form=form)
    ops = ops_of(text)
    assert {"linalg.matmul", "linalg.reduce", "linalg.transpose", "memref.copy"} <= ops
    assert {op.partition(".")[0] for op in ops} <= DIALECTS
    assert not ops & {"scf.for", "memref.load", "arith.divsi"}
    assert ("linalg.broadcast" in ops) == (stride == 0)
    assert all("0" not in strides.split(", ") for strides in re.findall(r"strided<\[(.*?)\]", text))


def test_an_unstructured_load_is_a_loop_or_a_gather():
    loop, gather = (exported(permute_twice, ramp(8), ramp(8, np.int32), form=form) for form in mlir.FORMS)
    assert (loop.count("scf.for"), gather.count("scf.for")) == (2, 1)
    assert re.search(r"linalg\.generic .* ins\(\S+ : memref<8xindex>\)[^}]* memref\.load", gather)


def test_the_manual_gives_the_passes_that_are_tested():
    manual = (ROOT / "docs/linalg.md").read_text()
    assert re.findall(r"--[\w=-]+", re.search(r"^mlir-opt .*?```", manual, re.M | re.S)[0]) == list(mlir.PASSES)


# ---- Refusals ----


@naiad.jit
def unexportable(x, y, addresses, WHAT: tl.constexpr):
    i = tl.arange(0, 4)
    if WHAT == "tl.device_print":
        tl.device_print("i", i)
    if WHAT == "inline PTX":
        tl.store(x + i, tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [i], tl.int32, True, 1))
    if WHAT == "a pointer made from an integer":
        tl.store(tl.load(addresses).to(tl.pointer_type(tl.float32)), 1.0)
    if WHAT == "a tile of pointers into more than one array":
        tl.store(tl.where(i < 2, x + i, y + i), 1.0)
    if WHAT == "a cast between pointers to elements of different sizes":
        tl.store(x.to(tl.pointer_type(tl.int8)), 1)
    if WHAT == "a choice between pointers into arrays of different types":
        tl.store(addresses if tl.program_id(0) else tl.cast(y, tl.pointer_type(tl.int64)), 1)
    if WHAT == "arithmetic with a directed rounding":
        tl.store(x, libdevice.add_rz(tl.load(x), tl.load(x + 1)))
    if WHAT == "a volatile load in a while loop":
        while tl.load(x, volatile=True) == 0:
            pass


@pytest.mark.parametrize("what", re.findall(r'WHAT == "(.*)"', unexportable.src))
def test_refusal_names_the_construct(what):
    y = ramp(4, np.float64 if "types" in what else np.float32)
    with pytest.raises(naiad.CompilationError) as refusal:
        exported(unexportable, ramp(4), y, ramp(4, np.int64), what)
    assert refusal.value.error_message == f"{what} cannot be exported to Linalg"
    assert refusal.value.line
    assert what in (ROOT / "docs/linalg.md").read_text().replace("`", "")
