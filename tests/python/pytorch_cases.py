"""What PyTorch asks of `triton`. test_pytorch.py runs this under `python -m naiad`."""

import pytest
import torch
import triton
import triton.language as tl
from torch._higher_order_ops import triton_kernel_wrap
from triton._C.libtriton import nvidia

triton.backends.backends["cpu"] = triton.backends.backends["nvidia"]  # so that Dynamo traces launches with no card


@triton.jit
def route(source, first, second, n, WAY: tl.constexpr):
    value = tl.load(source)
    if WAY == "store":
        for i in range(n):
            tl.store(first + i, value)
    elif WAY == "atomic":
        tl.atomic_cas(second, value, value)
    elif WAY == "block":
        tl.store(tl.make_block_ptr(second, (n,), (1,), (0,), (4,), (0,)), tl.zeros((4,), tl.int32))
    elif WAY == "descriptor":
        second.store([0], first.load([0]))
    elif WAY == "address":
        tl.store(value.to(tl.int64).to(tl.pointer_type(tl.int32)), 1)
    elif WAY == "assembly":
        tl.inline_asm_elementwise("st.global.u32 [$1], 1; mov.u32 $0, 0;", "=r,l", [first], tl.int32, False, 1)
    else:
        tl.static_assert(WAY == "nowhere")


def written(kernel, descriptors=(), **constants):
    arrays = {name: torch.zeros(4, dtype=torch.int32) for name in ("source", "first", "second")}
    layouts = dict.fromkeys(descriptors, triton_kernel_wrap.create_tma_stable_metadata([4]))
    return triton_kernel_wrap.identify_mutated_tensors(kernel, {**arrays, "n": 4, **constants}, layouts)


@pytest.mark.parametrize(
    ("way", "names"),
    [
        ("store", "first"),
        ("atomic", "second"),
        ("block", "second"),
        ("nowhere", ""),
        ("address", "source first second"),
        ("assembly", "source first second"),
        ("does not compile", "source first second"),
    ],
)
def test_pytorch_learns_which_arrays_a_kernel_writes(way, names):
    assert written(route, WAY=way) == names.split()


def test_writes_through_descriptors_and_of_every_candidate():
    assert written(route, ["first", "second"], WAY="descriptor") == ["second"]
    tuned = triton.autotune([triton.Config({"WAY": way}) for way in ("store", "atomic")], [])(route)
    assert written(tuned) == ["first", "second"]


def test_a_users_kernel_in_a_compiled_function(caplog):
    def spread(x):
        out = torch.empty_like(x)
        route[(1,)](x + 1, out, x, len(x), WAY="store")
        return out + x

    x = torch.arange(5)
    assert torch.compile(spread, backend="aot_eager", fullgraph=True, dynamic=True)(x).tolist() == [1, 2, 3, 4, 5]
    assert x._version == 0 and "identify_mutated_tensors" not in caplog.text


def test_a_program_with_no_kernels():
    weight = torch.ones(3, requires_grad=True)
    torch.compile(lambda x: (x * x).sum(), backend="eager")(weight).backward()
    torch.optim.SGD([weight], lr=0.25).step()
    assert weight.tolist() == [0.5] * 3


def test_inductor_finds_what_it_imports():
    from torch._inductor.runtime import triton_compat, triton_heuristics

    assert triton_heuristics.CompiledKernel is triton.compiler.CompiledKernel and triton_compat.knobs is triton.knobs


def test_what_a_benchmark_of_ones_own_clears_the_cache_with():
    cache = triton.runtime.driver.active.get_empty_cache_for_benchmark()
    cache[-1] = 1
    triton.runtime.driver.active.clear_cache(cache)
    assert cache.nbytes > 100e6 and cache[-1] == 0


def test_the_binding_of_cublas():
    a, b, c = torch.arange(6.0).view(2, 3), torch.ones(4, 3), torch.empty(2, 4)
    nvidia.cublas.CublasLt(torch.empty(16, dtype=torch.uint8)).matmul(a, b, c)
    assert c.tolist() == [[3] * 4, [12] * 4]
