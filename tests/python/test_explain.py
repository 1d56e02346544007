"""An explanation must agree with the PTX, name the true cause, and give a remedy that works."""

import json
import re

import pytest

import naiad
import naiad.language as tl
from naiad.backends.compiler import GPUTarget
from naiad.compiler import ASTSource


@pytest.fixture(autouse=True)
def _without_assembler(monkeypatch):
    monkeypatch.setenv("PATH", "")


def explained(kernel, arch=80, options=None, **entries):
    """Each entry is a type, a type and its divisor, or a constant. Gives the operations by kind, and the PTX."""
    signature, constants, divisors = {}, {}, {}
    for index, name in enumerate(kernel.arg_names):
        entry = entries[name]
        if not isinstance(entry, str):
            signature[name], constants[name] = "constexpr", entry
            continue
        signature[name], _, divisor = entry.partition(":")
        if divisor:
            divisors[index,] = [["tt.divisibility", int(divisor)]]
    compiled = naiad.compile(ASTSource(kernel, signature, constants, divisors), GPUTarget("cuda", arch, 32), options)
    found = {}
    for operation in json.loads(compiled.explain("json"))["operations"]:
        found.setdefault(operation["kind"], []).append(operation)
        assert operation["file"] == __file__ and (operation["cause"] or "") in compiled.explain()
        assert (operation["instruction"] or "") in compiled.asm["ptx"]
    return found, compiled.asm["ptx"]


@naiad.jit
def product(A, B, C, trips, sam, sak, M: tl.constexpr, K: tl.constexpr, PRECISION: tl.constexpr):
    m, k = tl.arange(0, M), tl.arange(0, K)
    a = A + m[:, None] * sam + k[None, :] * sak
    acc = tl.zeros((M, M), tl.float32)
    for step in range(trips):
        b = tl.load(B + (step * K + k)[:, None] * M + m[None, :])
        acc = tl.dot(tl.load(a), b, acc, input_precision="ieee" if PRECISION else "tf32")
        a += K * sak
    tl.store(C + m[:, None] * M + m[None, :], acc)


GOOD = dict(A="*fp16:16", B="*fp16:16", C="*fp32:16", trips="i32", sam="i32:8", sak=1, M=64, K=64, PRECISION=False)


def load_of_a(**changes):
    found, ptx = explained(product, **GOOD | changes)
    return found["load"][-1], ptx


def test_the_best_has_no_cause():
    found, ptx = explained(product, **GOOD, options={"num_stages": 4})
    assert [len(found[kind]) for kind in ("loop", "load", "dot", "store")] == [1, 2, 1, 1]
    assert found["loop"][0]["buffers"] == 4 and "cp.async.wait_group 2" in ptx
    for load in found["load"]:
        assert (load["instruction"], load["bytes"], load["buffers"], load["basis"]) == ("cp.async.cg", 16, 4, "proved")
    assert not any(operation["cause"] for kind in ("loop", "load", "dot") for operation in found[kind])
    assert found["dot"][0]["line"] == found["loop"][0]["line"] + 2


@pytest.mark.parametrize("divisor", [2, 4])
def test_a_stride_is_blamed(divisor):
    load, ptx = load_of_a(sam=f"i32:{divisor}")
    assert load["cause"] == (
        f"`sam` is only known to be a multiple of {divisor}, so rows of `A` count as {2 * divisor}-byte aligned"
    )
    assert load["remedy"] == "have `sam` be a multiple of 8" and load["basis"] == "guarded"
    assert f"{2 * divisor} bytes at a time" in load["detail"] and re.search(rf"cp\.async\.ca.*, {2 * divisor}\b", ptx)


def test_every_culprit_is_named_and_no_other():
    assert re.findall(r"`(\w+)` is", load_of_a(A="*fp16:4", sam="i32")[0]["cause"]) == ["A", "sam"]
    assert re.findall(r"`(\w+)` is", load_of_a(A="*fp16:4")[0]["cause"]) == ["A"]


def test_an_unknown_inner_stride_is_blamed():
    load, _ = load_of_a(sak="i32")
    assert load["bytes"] == 2 and "adjacent" in load["cause"] and "`sak`" in load["remedy"]


def test_tma_is_reported_where_it_is_used():
    for changes, loads in (({}, 2), ({"sam": "i32:4"}, 1)):
        found, _ = explained(product, 90, **GOOD | changes)
        assert [load["instruction"] for load in found["load"]].count("cp.async.bulk.tensor") == loads


@naiad.jit
def move_box(X, Y, n):
    source = tl.make_tensor_descriptor(X, [n, 64], [64, 1], [64, 64])
    tl.make_tensor_descriptor(Y, [n, 64], [64, 1], [64, 64]).store([0, 0], source.load([0, 0]))


@pytest.mark.parametrize("arch", [80, 90])
def test_descriptors_are_reported(arch):
    found, ptx = explained(move_box, arch, X="*fp16:16", Y="*fp16:16", n="i32")
    (load,), store = found["load"], found["store"][0]
    assert (load["bytes"], load["basis"]) == (store["bytes"], store["basis"]) == (16, "promised")
    assert ("bulk" in store["instruction"]) == ("bulk" in ptx) == (arch == 90)


@pytest.mark.parametrize(
    "changes, options, instruction, cause",
    [
        ({}, {}, "wgmma.mma_async", ""),
        ({}, {"num_warps": 2}, "mma.sync", "four warps"),
        ({"M": 32}, {}, "mma.sync", "32 by 32"),
        ({"M": 16, "K": 8}, {}, "fma", "K is 8"),
        ({"A": "*fp32:16", "B": "*fp32:16", "M": 16, "K": 16, "PRECISION": True}, {}, "fma", "IEEE"),
    ],
)
def test_why_a_dot_is_not_wgmma(changes, options, instruction, cause):
    found, ptx = explained(product, 90, options, **GOOD | changes)
    (dot,) = found["dot"]
    assert dot["instruction"] == instruction and cause in (dot["cause"] or "")
    assert ("wgmma" in ptx) == (not dot["cause"])


@naiad.jit
def chase(Table, X, stride, SCALE: tl.constexpr, STEP: tl.constexpr, CHEQUERED: tl.constexpr, BLOCK: tl.constexpr):
    start = tl.load(Table) * SCALE
    i = tl.arange(0, BLOCK)
    tl.store(X + start + i * STEP, 1.0, (i * i) % 3 == 0 if CHEQUERED else None)


@pytest.mark.parametrize(
    "changes, width, basis, cause",
    [
        ({}, 16, "proved", ""),
        ({"SCALE": 1}, 16, "guarded", "`start` is known only at run time"),
        ({"STEP": 2}, 4, "proved", "not known to be adjacent"),
        ({"CHEQUERED": True}, 4, "proved", "the mask"),
        ({"BLOCK": 256}, 8, "proved", "128 threads share only 256 elements"),
    ],
)
def test_what_limits_a_store(changes, width, basis, cause):
    entries = dict(Table="*i32", X="*fp32:16", stride="i32", SCALE=4, STEP=1, CHEQUERED=False, BLOCK=512)
    found, ptx = explained(chase, **entries | changes)
    (store,) = found["store"]
    assert (store["bytes"], store["basis"]) == (width, basis)
    assert cause in (store["cause"] or "") and bool(cause) == bool(store["cause"])
    assert max(4 * int(count or 1) for count in re.findall(r"st\.global(?:\.v(\d))?\.b32", ptx)) == width


@naiad.jit
def loops(X, Y, n, KIND: tl.constexpr, STAGES: tl.constexpr, BLOCK: tl.constexpr):
    i, total, at = tl.arange(0, BLOCK), tl.zeros((BLOCK,), tl.int32), 0
    if KIND == 0:
        while at < n:
            total += tl.load(X + at + i)
            at += BLOCK
    else:
        for step in tl.range(n, num_stages=STAGES):
            total += tl.load(X + (tl.max(total) if KIND == 1 else step * BLOCK) + i)
            if KIND == 2:
                tl.store(X + i, total)
    tl.atomic_add(Y + i, total)


@pytest.mark.parametrize(
    "kind, stages, block, cause",
    [
        (0, 3, 512, "while loop"),
        (1, 3, 512, "its address waits"),
        (2, 3, 512, "a write"),
        (3, None, 512, "feeds a dot"),
        (3, 1, 512, "num_stages is 1"),
        (3, 3, 32768, "shared memory"),
        (3, 3, 512, ""),
    ],
)
def test_why_a_loop_is_not_pipelined(kind, stages, block, cause):
    entries = dict(X="*i32:16", Y="*i32:16", n="i32", KIND=kind, STAGES=stages, BLOCK=block)
    found, ptx = explained(loops, options={"num_warps": max(block // 1024, 4)}, **entries)
    (loop,), (atomic,) = found["loop"], found["atomic"]
    assert cause in (loop["cause"] or "") and atomic["bytes"] == 4
    assert ("cp.async" in ptx) == (loop["buffers"] == 3) == (not loop["cause"])


def test_unknown_format():
    with pytest.raises(ValueError, match="'xml'"):
        naiad.compile(
            ASTSource(
                chase,
                dict.fromkeys(chase.arg_names, "i32") | {"Table": "*i32", "X": "*fp32"},
                {"SCALE": 1, "STEP": 1, "CHEQUERED": False, "BLOCK": 16},
            ),
            GPUTarget("cuda", 80, 32),
        ).explain("xml")
