"""Warming up as serving engines do: one call for each of Triton's keys, after which nothing more may compile."""

import itertools
import threading
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.runtime.jit import compute_cache_key
from naiad.tools.tensor_descriptor import TensorDescriptor

Pair = namedtuple("Pair", "scale shift")


def copy_rows(x, out, n, stride, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    for row in range(2):
        tl.store(out + row * BLOCK + i, tl.load(x + row * stride + i, i < n, 0))


@naiad.jit
def twice(x):
    return 2 * x


def varied(x, out, pair, big, flag, THEN: tl.constexpr, TYPE: tl.constexpr):
    value = THEN(x.load([0]) * pair.scale + pair.shift + big % 7 + flag)
    tl.store(out + tl.arange(0, 16), value.to(TYPE))


@pytest.fixture
def compilations(monkeypatch):
    """Of any kind, as the library sees them."""
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    made, wrap = [], naiad._kernel.Kernel.wrap
    monkeypatch.setattr(naiad._kernel.Kernel, "wrap", lambda *args: made.append(wrap(*args)) or made[-1])
    with knobs.runtime.scope(), knobs.autotuning.scope(), knobs.compilation.scope():
        yield made


class Placeholder:
    def __init__(self, address=0):
        self.dtype, self.data_ptr = tl.float16, lambda: address


def aligned(count):
    whole = np.zeros(count + 8, np.float16)
    return whole[-whole.ctypes.data % 16 // 2 :][:count]


def key(kernel, *args, **kwargs):
    _, keys, _, _, binder = kernel.device_caches[0]
    return compute_cache_key(keys, *binder(*args, **kwargs)[1:])


@pytest.mark.parametrize("wrap", [lambda kernel: kernel, naiad.heuristics({})])
def test_nothing_compiles_after_one_call_of_each_class(compilations, wrap):
    kernel = wrap(naiad.jit(copy_rows))
    for address, n, stride in itertools.product((0, 1), (1, 2, 16), (2, 16)):
        kernel.warmup(Placeholder(address), Placeholder(), n, stride, BLOCK=256, num_stages=2, num_warps=1, grid=(1,))
    compilations.clear()
    knobs.autotuning.print = True  # as vLLM's monitor does
    x, out = aligned(600), aligned(512)
    x[:] = np.arange(600)
    for skip, n, stride in itertools.product((0, 1, 2, 4), (1, 3, 4, 200, 256), (7, 12, 24, 32)):
        kernel[(1,)](x[skip:], out, n, stride, 256, num_warps=1, num_stages=2, debug=False)
        rows = [x[skip + row * stride :][:n] for row in range(2)]
        assert (out.reshape(2, 256) == np.pad(rows, ((0, 0), (0, 256 - n)))).all()
    kernel[(1,)](x[4:], x[8:], 4, 4, 256, num_warps=1, num_stages=2)
    assert x[8:13].tolist() == [4, 5, 6, 7, 0] and not compilations


def test_without_a_warm_up_each_alignment_gets_its_own_code(compilations):
    kernel, x = naiad.jit(copy_rows), aligned(600)
    assert kernel[(1,)](x, x, 256, 7, 256) is not kernel[(1,)](x, x, 256, 24, 256)
    assert len(compilations) == 2


def test_a_warm_up_gets_the_best_code_for_its_own_arguments(compilations):
    warmed, cold, x = naiad.jit(copy_rows), naiad.jit(copy_rows), aligned(600)
    warmed.warmup(x, x, 256, 7, 256, grid=(1,))
    best = warmed.warmup(x, x, 256, 24, 256, grid=(1,))
    assert warmed[(1,)](x, x, 256, 24, 256) is best and best.asm["ptx"] == cold[(1,)](x, x, 256, 24, 256).asm["ptx"]


def test_keys_tell_apart_what_triton_does():
    kernel, x = naiad.jit(copy_rows, do_not_specialize=["n"]), aligned(64)
    assert len({key(kernel, x, x, n, stride, 4) for n in (1, 3, 16) for stride in (2, 3, 8)}) == 1
    assert key(kernel, x, x, 3, 3, BLOCK=4, num_warps=4, instrumentation_mode="") == key(kernel, x, x, 3, 3, 4)
    calls = [(x, x, 3, stride, 4) for stride in (1, 3, 16, 1 << 40)] + [(x[1:], x, 3, 3, 4), (x, x, 3, 3, 8)]
    assert len({key(kernel, *call) for call in calls} | {key(kernel, *calls[0], num_warps=2)}) == 7
    with pytest.raises(TypeError, match="missing required argument 'BLOCK'"):
        key(kernel, x, x, 3, 3)


def test_the_caches_hold_what_was_compiled_until_they_are_cleared(compilations):
    kernel, x = naiad.jit(copy_rows), aligned(64)
    first = kernel[(1,)](x, x, 16, 16, 16)
    cache = kernel.device_caches[0][0]
    second = kernel[(1,)](x, x, 16, 16, 32)
    assert cache == {key(kernel, x, x, 16, 16, 16): first, key(kernel, x, x, 16, 16, 32): second}
    kernel.device_caches.clear()
    again = kernel[(1,)](x, x, 16, 16, 16)
    assert again is not first and list(kernel.device_caches[0][0].values()) == [again]


def test_compiling_in_two_steps_gives_the_code_of_a_launch(compilations):
    """As Helion's autotuner does, to leave the second to another process."""
    kernel, x, keywords = naiad.jit(copy_rows), aligned(600), {"BLOCK": 256, "num_warps": 1}
    _, _, target, backend, binder = kernel.device_caches[0]
    out = aligned(512)
    options, *source = kernel._pack_args(backend, keywords, *binder(x, out, 200, 24, **keywords))
    compiled = kernel.compile(kernel.ASTSource(kernel, *source), target=target, options=options.__dict__)
    assert compiled.asm["ptx"] == kernel[(1,)](x, out, 200, 24, **keywords).asm["ptx"]


def test_a_hook_can_put_compiling_off_until_it_is_preloaded(compilations):
    told, x, out = [], aligned(16), aligned(16)
    x[:] = range(16)
    call = TensorDescriptor.from_tensor(x, [16]), out, Pair(1, 0.5), 7 << 40, True, twice, tl.int32
    knobs.runtime.jit_cache_hook = lambda compile, **_: told.append(compile["specialization_data"]) or True
    assert naiad.jit(varied)[(1,)](*call, num_warps=2) is None and not compilations
    knobs.runtime.jit_cache_hook = None
    kernel = naiad.jit(varied)
    assert kernel.preload(*told) is kernel[(1,)](*call, num_warps=2)
    assert (out == 2 * x + 3).all()
    with pytest.raises(ValueError, match="from the data of test_warmup.varied"):
        twice.preload(*told)


def test_warming_up_on_threads(compilations):
    kernel, x, threads = naiad.jit(copy_rows), aligned(600), set()
    knobs.compilation.listener = lambda **_: threads.add(threading.current_thread())
    with ThreadPoolExecutor(2) as pool:
        with naiad.AsyncCompileMode(pool):
            futures = [kernel.warmup(x, x, 16, 16, block, grid=(1,)) for block in (16, 16, 32)]
        assert [future.result() for future in futures] == [kernel[(1,)](x, x, 16, 16, block) for block in (16, 16, 32)]
        assert futures[0].name == "copy_rows" and threads and threading.current_thread() not in threads
        with naiad.AsyncCompileMode(pool, ignore_errors=True):
            kernel.warmup(x, x, 16, 16, "wide", grid=(1,))
        with pytest.raises(naiad.CompilationError), naiad.AsyncCompileMode(pool):
            kernel.warmup(x, x, 16, 16, "wide", grid=(1,))
