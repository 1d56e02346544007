"""Code that is compiled with `plain_launch` needs nothing of its launcher."""

import bare_launch
import pytest
import torch
from harness import OPTIMIZATIONS
from mock_driver import needs_mock

import naiad
import naiad.language as tl
from naiad.backends.compiler import GPUTarget
from naiad.compiler import ASTSource


@naiad.jit
def matmul(a, b, c, K, step, DESCRIBED: tl.constexpr):
    first_row = tl.program_id(0) * 128
    m, n, k = first_row + tl.arange(0, 128), tl.arange(0, 256), tl.arange(0, 64)
    acc = tl.zeros((128, 256), tl.float32)
    for first in range(0, K, 64):
        if DESCRIBED:
            left = tl.make_tensor_descriptor(a, (256, K), (K, 1), (128, 64)).load([first_row, first])
        else:
            left = tl.load(a + m[:, None] * K + (first + k)[None, :] * step)
        acc = tl.dot(left, tl.load(b + (first + k)[:, None] * 256 + n[None, :]), acc)
    if DESCRIBED:
        tl.make_tensor_descriptor(c, (256, 256), (256, 1), (128, 256)).store([first_row, 0], acc.to(tl.float16))
    else:
        tl.store(c + m[:, None] * 256 + n[None, :], acc.to(tl.float16))


@naiad.jit
def reverse(source, out):
    i = tl.arange(0, 1024)
    tl.store(out + 1023 - i, tl.load(source + i))


def run_bare(kernel, programs, types, arguments, constants=None, **options):
    signature = dict(zip(kernel.arg_names, types, strict=False))
    source = ASTSource(kernel, signature, constants, {name: [["tt.divisibility", 16]] for name in signature})
    compiled = naiad.compile(source, GPUTarget("cuda", 90, 32), {"plain_launch": True, **options})
    ptx, metadata = compiled.asm["ptx"], compiled.metadata
    assert ptx.partition(".entry")[2].partition(")")[0].count(".param") == len(arguments)
    function = bare_launch.load(ptx.encode(), metadata.name, metadata.shared)
    bare_launch.launch(function, (programs, 1, 1), metadata.num_warps, metadata.shared, types, arguments)


@needs_mock
@pytest.mark.parametrize("forced", [[], OPTIMIZATIONS], ids=["chosen", "forced"])
@pytest.mark.parametrize("described", [False, True])
def test_a_matmul_takes_only_its_arguments(described, forced):
    a, b = torch.randint(-1, 2, (256, 128)).half(), torch.randint(-1, 2, (128, 256)).half()
    c, constants = torch.zeros(256, 256).half(), {"step": 1, "DESCRIBED": described}
    schedule = ",".join(f"+{name}" for name in forced)
    run_bare(matmul, 2, ["*fp16"] * 3 + ["i32"], [a, b, c, 128], constants, num_warps=8, naiad_schedule=schedule)
    assert torch.equal(c.float(), a.float() @ b.float())


@needs_mock
def test_arguments_may_overlap():
    x = torch.arange(1024.0)
    run_bare(reverse, 1, ["*fp32"] * 2, [x, x])
    assert torch.equal(x, torch.arange(1024.0).flip(0))


@naiad.jit
def remainders(out):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + i, i % 7)


@needs_mock
@pytest.mark.parametrize("promised", [0, 3, 2**23, 2**31 - 1])
def test_a_promise_of_few_programs(promised):
    out = torch.zeros(3 * 256, dtype=torch.int32)
    run_bare(remainders, 3, ["*i32"], [out], naiad_max_programs=promised)
    assert out.tolist() == [i % 7 for i in range(len(out))]


def test_naiad_itself_does_not_rely_on_that_promise(monkeypatch):
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    out = torch.zeros(3 * 256, dtype=torch.int32)
    remainders[(3,)](out, plain_launch=True, naiad_max_programs=2)
    assert out.tolist() == [i % 7 for i in range(len(out))]


def test_naiad_launches_the_same_code_with_no_limit_on_the_grid(monkeypatch):
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    out, source = torch.zeros(512, dtype=torch.int32), ASTSource(remainders, {"out": "*i32"}, {}, {})
    source.attrs[(0,)] = [["tt.divisibility", 16]]
    for is_plain in False, True:
        launched = remainders[(2,)](out.zero_(), plain_launch=is_plain)
        compiled = naiad.compile(source, GPUTarget("cuda", 90, 32), {"plain_launch": is_plain})
        assert (launched.asm["ptx"] == compiled.asm["ptx"]) == is_plain
        assert out.tolist() == [i % 7 for i in range(512)]
