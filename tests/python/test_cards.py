"""Arrays on a card: against the mock driver anywhere, and with the real libraries where there is a card."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import needs_card, run_python
from mock_driver import MOCK_FOLDER, needs_mock, run_cases

import naiad
import naiad.language as tl
from naiad import profiler
from naiad.profiler import viewer


@needs_mock
def test_against_the_mock_driver():
    run_cases(Path(__file__).with_name("mock_card_cases.py"), LD_LIBRARY_PATH=str(MOCK_FOLDER), MOCK_CUDA_CARDS="90,80")


@pytest.mark.parametrize("driver", [pytest.param("mock", marks=needs_mock), pytest.param("gpu", marks=needs_card)])
def test_ahead_of_time(driver):
    environment = {"LD_LIBRARY_PATH": str(MOCK_FOLDER), "MOCK_CUDA_CARDS": "90,80,86,120"} if driver == "mock" else {}
    run_cases(Path(__file__).with_name("ahead_of_time_cases.py"), NAIAD_VERIFY="0", **environment)


@needs_mock
@pytest.mark.parametrize(("cards", "assembled"), [((), 0), ((1,), 1), ((0, 1), 0)])
def test_a_kernel_from_a_compile_worker_is_assembled_ahead_if_its_card_is_known(cards, assembled, tmp_path):
    program = f"""
import pickle, naiad, naiad.language as tl, mock_driver
from naiad import _kernel, _native, backends, compiler
@naiad.jit
def put(out):
    tl.store(out, 1)
target = backends.compiler.GPUTarget("cuda", 80, 32)
sent = pickle.dumps(naiad.compile(compiler.ASTSource(put, dict(out="*i32")), target))
for card in {cards}:
    _native.select_device(card)
compiled = pickle.loads(sent)
_kernel._assemblers().shutdown()
print(mock_driver.mock_state().modules)
compiled._init_handles()
print(mock_driver.mock_state().modules)
"""
    script = tmp_path / "parent.py"
    script.write_text(program)
    done = run_python(
        script, extra_path=Path(__file__).parent, LD_LIBRARY_PATH=str(MOCK_FOLDER), MOCK_CUDA_CARDS="90,80"
    )
    assert done.stdout.split() == [str(assembled), "1"], done.stderr


@needs_mock
def test_a_driver_too_old_for_maps_that_a_kernel_makes():
    program = """
import naiad, numpy, harness, test_descriptor_copies as cases
naiad.JITFunction.run = harness.launch_on_card
cases.has_tma = lambda target: False
cases.test_extents_that_only_the_kernel_knows(None, numpy.float32)
cases.test_strides_that_only_the_kernel_knows(None, True, 64, 4, 2)
"""
    driver = {"LD_LIBRARY_PATH": str(MOCK_FOLDER), "MOCK_CUDA_VERSION": "12010"}
    done = run_python("-c", program, extra_path=Path(__file__).parent, **driver)
    assert done.returncode == 0, done.stderr


@needs_mock
def test_a_driver_with_no_card(tmp_path):
    program = """
import naiad, naiad.language as tl, types
@naiad.jit
def put(out):
    tl.store(out, 1)
put[(1,)](types.SimpleNamespace(data_ptr=lambda: 256, dtype=tl.int32, device=types.SimpleNamespace(type="cuda")))
"""
    script = tmp_path / "no_card.py"
    script.write_text(program)
    done = run_python(script, LD_LIBRARY_PATH=str(MOCK_FOLDER), MOCK_CUDA_CARDS="0")
    assert done.returncode == 1 and done.stderr.splitlines()[-1].startswith("RuntimeError")
    assert "CUDA_ERROR_NO_DEVICE" in done.stderr


@naiad.jit
def increment(x, n, BLOCK: tl.constexpr = 256):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) + 1, i < n)


@needs_card
def test_gpu_torch_streams_and_graphs():
    torch = pytest.importorskip("torch")
    x = torch.zeros(1000, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10_000_000)  # a launch on any other stream would overtake the fill
        x.fill_(5)
        increment[(4,)](x, 1000)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        increment[(8,)](x, 1000, BLOCK=128)  # first compiled here
    graph.replay()
    graph.replay()
    assert x.tolist() == [8] * 1000


@needs_card
def test_gpu_pinned_and_pageable_tensors():
    @naiad.jit
    def move(source, destination):
        tl.store(destination, tl.load(source))

    torch = pytest.importorskip("torch")
    out = torch.zeros(1, device="cuda")
    pinned = torch.ones(1).pin_memory()
    move[(1,)](pinned, out)
    assert out.item() == 1
    with pytest.raises(ValueError, match="'source' is in host memory"):
        move[(1,)](torch.ones(1), out)


@needs_card
def test_gpu_timing_and_tuning():
    torch = pytest.importorskip("torch")
    x = torch.zeros(1 << 20, device="cuda")
    tuned = naiad.autotune([naiad.Config({"BLOCK": b}) for b in (256, 1024)], ["n"], restore_value=["x"])(increment)

    def launch():
        tuned[lambda meta: (len(x) // meta["BLOCK"],)](x, len(x))

    launch()
    assert (x == 1).all()
    for name in "do_bench", "do_bench_cudagraph", "do_bench_proton", "do_bench_cudagraph_proton":
        low, high = getattr(naiad.testing, name)(launch, rep=1, quantiles=[0.2, 0.8])
        assert 0 < low <= high


@naiad.jit
def mirror(source, destination, n, BLOCK: tl.constexpr = 256):
    tl.extra.cuda.gdc_launch_dependents()
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.extra.cuda.gdc_wait()
    tl.store(destination + i, tl.load(source + n - 1 - i) + 1)


@needs_card
@pytest.mark.parametrize("asked", [False, True])
def test_gpu_dependent_launches_see_all_that_came_before(asked):
    torch = pytest.importorskip("torch")
    x, y = torch.zeros(2, 1 << 16, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for source, destination in [(x, y), (y, x)] * 100:
            mirror[(len(x) // 256,)](source, destination, len(x), launch_pdl=asked)
    graph.replay()
    assert (x == 200).all()


@naiad.jit
def meet(arrived, seen):
    tl.atomic_add(arrived, 1)
    while tl.atomic_add(arrived, 0) < tl.num_programs(0):
        pass
    tl.store(seen + tl.program_id(0), tl.atomic_add(arrived, 0))


@needs_card
def test_gpu_cooperative_programs_can_wait_for_each_other():
    torch = pytest.importorskip("torch")
    arrived, seen = torch.zeros(2, 32, device="cuda", dtype=torch.int32)
    meet[(32,)](arrived, seen, launch_cooperative_grid=True)
    assert seen.tolist() == [32] * 32
    with pytest.raises(naiad.OutOfResources):
        increment[(1 << 20,)](seen, 0, launch_cooperative_grid=True)


@needs_card
def test_gpu_threads_on_their_own_streams():
    torch = pytest.importorskip("torch")

    def count_to(total):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.zeros(1000, device="cuda", dtype=torch.int16)
            for _ in range(total):
                increment[(4,)](x, 1000)
            return x.unique().tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count_to, [100, 200, 300, 400])) == [[100], [200], [300], [400]]


@needs_card
def test_gpu_profilers_see_the_kernel_by_its_name(tmp_path):
    torch = pytest.importorskip("torch")
    x = torch.zeros(1000, device="cuda")
    profiler.start(str(tmp_path / "run"))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
        increment[(4,)](x, 1000)
        profiler.finalize()
    assert "increment" in [event.name for event in trace.events()]
    (launch,) = viewer.parse(["time/us"], tmp_path / "run.hatchet")[0].children
    assert launch.name == "increment" and launch.values["time/us"] > 0


@needs_card
def test_gpu_cupy():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.asarray(np.arange(300, dtype=np.int32))
        increment[(2,)](x[1:], 299)
        assert x.get().tolist() == [0, *range(2, 301)]


@needs_card
def test_gpu_jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    x = jax.numpy.arange(200, dtype="bfloat16")
    increment[(1,)](x, 200)
    assert x.astype("int32").tolist() == list(range(1, 201))
