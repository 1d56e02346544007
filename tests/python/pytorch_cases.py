"""What PyTorch asks of `triton`. test_pytorch.py runs this under `python -m naiad`."""

import os
from pathlib import Path

import bare_launch
import inductor_on_host
import pytest
import torch
import triton
import triton.language as tl
from mock_driver import needs_mock
from torch._dynamo.utils import counters
from torch._higher_order_ops import triton_kernel_wrap
from torch._inductor import config
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.codecache import CudaKernelParamCache, PyCodeCache
from torch._inductor.runtime import static_triton_launcher
from torch._inductor.runtime.triton_heuristics import CachingAutotuner, GridExpr
from torch._inductor.utils import fresh_cache
from torch.compiler._cache import CacheArtifactManager
from triton._C.libtriton import nvidia
from triton.tools import mxfp

from naiad import _assembler

inductor_on_host.install()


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
    layouts = dict.fromkeys(descriptors, ("stable", ([4], "triton.tools.tensor_descriptor", "TensorDescriptor")))
    arguments = {**arrays, "n": 4, **constants}
    if torch.__version__ < "2.12":
        return triton_kernel_wrap.identify_mutated_tensors(kernel, arguments, layouts)
    return [
        array.name
        for array in triton_kernel_wrap.identify_accessed_tensors(kernel, arguments, layouts).read_writes.writes
    ]


@pytest.mark.parametrize(
    ("way", "names"),
    [
        ("store", "first"),
        ("atomic", "second"),
        ("block", "second"),
        ("nowhere", ""),
        ("address", "source first second"),
        ("assembly", "source first second"),
    ],
)
def test_pytorch_learns_which_arrays_a_kernel_writes(way, names):
    assert written(route, WAY=way) == names.split()


def test_the_reason_is_given_when_every_array_must_count_as_written():
    with pytest.warns(RuntimeWarning, match="(?s)cannot tell what .*route.*static"):
        assert written(route, WAY="does not compile") == ["source", "first", "second"]


def test_writes_through_descriptors_and_of_every_candidate():
    assert written(route, ["first", "second"], WAY="descriptor") == ["second"]
    tuned = triton.autotune([triton.Config({"WAY": way}) for way in ("store", "atomic")], [])(route)
    assert written(tuned) == ["first", "second"]


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_users_kernel_in_a_compiled_function(backend, caplog):
    def spread(x):
        out = torch.empty_like(x)
        route[(1,)](x + 1, out, x, len(x), WAY="store")
        return out + x

    x = torch.arange(5)
    assert torch.compile(spread, backend=backend, fullgraph=True, dynamic=True)(x).tolist() == [1, 2, 3, 4, 5]
    assert x._version == 0 and "identify_" not in caplog.text


def test_an_input_that_is_only_read_is_not_taken_as_written():
    def first_of(x):
        out = torch.empty_like(x)
        route[(1,)](x, out, x, 4, WAY="store")
        return out

    x, weight = torch.full((4,), 2.0), torch.ones(4, requires_grad=True)
    loss = (x * weight).sum()
    torch.compile(first_of, backend="aot_eager", fullgraph=True)(x)
    loss.backward()
    assert weight.grad.tolist() == [2] * 4


def update_and_normalize(x, y):
    x.add_(y)  # one array under two names
    return x.softmax(1)


@pytest.fixture
def compile_afresh(monkeypatch):
    """Compiles a function anew and in this process, and compares it with eager mode."""
    monkeypatch.setattr(_assembler, "path", lambda: "ptxas")
    monkeypatch.setattr(_assembler, "cubin", bare_launch.mock_cubin)

    def compare(settings):
        torch._dynamo.reset()
        x, y = torch.randn(2, 5, 70)
        got, wanted = x.clone(), x.clone()
        with config.patch({"compile_threads": 1, **settings}):
            result = torch.compile(update_and_normalize, dynamic=True)(got, y.clone())
        torch.testing.assert_close((result, got), (update_and_normalize(wanted, y), wanted))

    with fresh_cache():
        yield compare


@needs_mock
def test_what_the_cpp_wrapper_is_told_launches_each_kernel(compile_afresh, monkeypatch):
    tune_and_save, launched = CachingAutotuner.run, []

    def run(tuner, *args, stream):
        tune_and_save(tuner, *(x.clone() if torch.is_tensor(x) else x for x in args), stream=stream)
        saved = CudaKernelParamCache.get(tuner.inductor_meta["kernel_name"])
        named, meta = dict(zip(saved["def_args"], args, strict=True)), saved["triton_meta"]
        passed = [name for name in saved["call_args"] if name not in meta["constants"]]
        assert saved["global_scratch"] is saved["profile_scratch"] is None
        function = bare_launch.load(Path(saved["cubin_path"]).read_bytes(), saved["mangled_name"], saved["shared_mem"])
        grid = GridExpr.from_meta(saved["inductor_meta"], saved["config"]).eval_slow(named)
        types, arguments = [meta["signature"][name] for name in passed], [named[name] for name in passed]
        bare_launch.launch(function, grid, saved["num_warps"], saved["shared_mem"], types, arguments)
        options, block = tuner.launchers[0].bin._kernel.options, saved["config"]["XBLOCK"]
        assert options.naiad_max_programs == (2**31 // block if block > 1 else 0)
        launched.append(options.plain_launch)

    monkeypatch.setattr(CachingAutotuner, "run", run)
    compile_afresh({"triton.store_cubin": True})
    assert launched and all(launched)


@needs_mock
def test_the_static_launcher_is_taken_only_if_the_program_insists(compile_afresh, monkeypatch):
    launches = []

    class Launcher:
        """The part that is in C++."""

        def _load_kernel(path, name, shared_bytes, device):
            loaded = None, bare_launch.load(Path(path).read_bytes(), name, shared_bytes), 32, 0
            return loaded if hasattr(static_triton_launcher.StaticallyLaunchedCudaKernel, "close") else loaded[1:]

        def _launch_kernel(function, x, y, z, warps, shared_bytes, types, arguments, stream):
            launches.append(bare_launch.launch(function, (x, y, z), warps, shared_bytes, types, arguments))

    monkeypatch.setattr(static_triton_launcher.StaticallyLaunchedCudaKernel, "C_impl", Launcher)
    compile_afresh({"use_static_cuda_launcher": True})
    assert not launches
    with fresh_cache():
        for _ in "compiled", "recalled":
            launches.clear()
            compile_afresh({"use_static_cuda_launcher": True, "strict_static_cuda_launcher": True})
            assert launches
            PyCodeCache.cache_clear()
    assert counters["inductor"]["triton_bundler_load_static_autotuner"]


def test_saved_caches_carry_naiads_entries_to_other_folders(compile_afresh, monkeypatch):
    recalled = []
    monkeypatch.setattr(triton.knobs.compilation, "listener", lambda cache_hit, **_: recalled.append(cache_hit))
    monkeypatch.delenv("NAIAD_CACHE_DIR", raising=False)  # so that the cache moves with Inductor's
    monkeypatch.setenv("NAIAD_VERIFY", "0")  # which would compile everything again
    route[(1,)](*torch.zeros(3, 4), 1, WAY="nowhere")
    with CacheArtifactManager.with_fresh_cache():
        assert torch.compiler.save_cache_artifacts() is None
        compile_afresh({})
        saved, info = torch.compiler.save_cache_artifacts()
    assert info.naiad_artifacts and not recalled[1]
    with fresh_cache():
        torch.compiler.load_cache_artifacts(saved)
        recalled.clear()
        with monkeypatch.context() as moved:  # as Inductor does, if the variable is unset
            moved.setenv("TRITON_CACHE_DIR", os.environ["TRITON_CACHE_DIR"] + "/0")
            compile_afresh({})
    assert recalled and all(recalled)


def test_a_descriptor_from_the_host_is_refused_to_pytorchs_launchers():
    tuner = CachingAutotuner.__new__(CachingAutotuner)
    tuner.device_props, tuner.inductor_meta = inductor_on_host.H100, {"store_cubin": True}
    meta = dict(num_warps=4, num_stages=1, debug=False, device_type="cuda", signature={"x": "tensordesc<fp16[8, 8]>"})
    with pytest.raises(NotImplementedError, match="cannot pass the tensor descriptor 'x'"):
        tuner._create_compile_options(triton.Config({}), meta)


def test_compile_workers_get_the_same_compiler():
    inductor_on_host.start_workers()
    with pytest.raises(Exception, match="SystemError: worker has naiad.runtime.jit"):
        AsyncCompile().triton(
            "kernel", "import triton; raise SystemError('worker has ' + triton.jit.__module__)"
        ).result()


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
    triton.testing.cublas().matmul(a, 2 * b, c)
    assert c.tolist() == [[6] * 4, [24] * 4]


def test_microscaling_tensors():
    values = torch.tensor([[0.25, 0.26, 0.75, -1.25, 1.75], [2.5, -3.5, 5.0, 5.1, float("nan")]])
    elements = mxfp.MXFP4Tensor(values)
    assert elements.to(torch.float32).tolist() == [[0, 0.5, 1, -1, 2], [2, -4, 4, 6, 6]]
    assert elements.to_packed_tensor(1).tolist() == [[0x10, 0xA2, 0x04], [0xE4, 0x76, 0x07]]
    for axis in 0, 1:
        assert elements.unpack_packed_tensor(elements.to_packed_tensor(axis), axis, (2, 5)).equal(elements.data)
    scales = mxfp.MXScaleTensor(torch.tensor([1.0, 3.9, 0.3, 1e-44, 0.0, -1.0]))
    assert scales.data.tolist() == [127, 128, 125, 0, 255, 255]
    assert scales.to(torch.float32).nan_to_num(7).tolist() == [1, 2, 0.25, 2.0**-127, 7, 7]
    assert set(mxfp.MXScaleTensor(size=500).random(0.5, 2).to(torch.float32).tolist()) == {0.5, 1, 2}
    assert len(mxfp.MXFP4Tensor(size=500).random().data.unique()) == 16
