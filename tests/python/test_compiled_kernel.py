"""Compiling without launching, and launching what was compiled."""

import gc
import pickle
import re
import shutil
import threading
import weakref

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad.backends.compiler import GPUTarget
from naiad.compiler import ASTSource


@naiad.jit
def add(x, out, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + BLOCK, i < n)


SIGNATURE = {"x": "*fp32", "out": "*fp32", "n": "i32", "BLOCK": "constexpr"}
ALIGNED = {(i,): [["tt.divisibility", 16]] for i in range(3)}


def compile_add(arch=90, attrs=ALIGNED, **options):
    source = ASTSource(add, SIGNATURE, {"BLOCK": 512}, attrs)
    return naiad.compile(source, GPUTarget("cuda", arch, 32), options)


@pytest.mark.parametrize(
    ("arch", "written_for"),
    [(90, "sm_90a"), (80, "sm_80"), (87, "sm_86"), (89, "sm_89"), (103, "sm_100"), (130, "sm_120")],
)
def test_compile_needs_no_card(arch, written_for):
    compiled = compile_add(arch, num_warps=2)
    assert f".target {written_for}" in compiled.asm["ptx"]
    assert (compiled.metadata.name, compiled.metadata.num_warps) == ("add", 2)
    assert list(compiled.asm)[0] == "front" and "load" in compiled.asm["front"]
    with pytest.raises(KeyError, match="no stage 'ttgir'"):
        compiled.asm["ttgir"]


def test_the_hash_follows_the_code():
    assert compile_add().hash == compile_add().hash
    assert len({compile_add().hash, compile_add(80).hash, compile_add(num_warps=2).hash}) == 3


def test_the_cache_key_follows_what_compile_is_given():
    def key(block=512, arch=90, **options):
        backend = naiad.compiler.make_backend(GPUTarget("cuda", arch, 32))
        source = ASTSource(add, SIGNATURE, {"BLOCK": block})
        return naiad.compiler.get_cache_key(source, backend, backend.parse_options(options), {})

    assert key() == key(num_warps=4) and len({key(), key(256), key(arch=80), key(num_warps=2)}) == 4


def test_repr_names_the_compiled_kernel(monkeypatch):
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    named = naiad.jit(add.fn, repr=lambda call: f"add_{call.signature['x'][1:]}_{call.constants['BLOCK']}")
    x = np.zeros(4, np.float16)
    compiled = named[(1,)](x, x, 4, 8)
    assert compiled.name == compiled.metadata.name == "add_fp16_8" and x.tolist() == [8] * 4


def test_repr_is_shown_the_arguments_that_are_one():
    named = naiad.jit(add.fn, repr=lambda call: f"add_{call.signature['n']}_{call.constants.get('n')}")
    x = np.zeros(4, np.int32)
    assert [named[(1,)](x, x, n, 4).name for n in (1, 2, 1)] == ["add_constexpr_1", "add_i32_None", "add_constexpr_1"]
    assert x.tolist() == [12, 4, 0, 0]


def test_bad_sources():
    with pytest.raises(TypeError, match="needs a type or a constant for its parameter 'BLOCK'"):
        naiad.compile(ASTSource(add, SIGNATURE), GPUTarget("cuda", 90, 32))
    with pytest.raises(TypeError, match="no parameter 'y'"):
        ASTSource(add, {"y": "i32"})
    with pytest.raises(naiad.CompilationError, match="fp31"):
        naiad.compile(ASTSource(add, {**SIGNATURE, "x": "*fp31"}, {"BLOCK": 4}), GPUTarget("cuda", 90, 32))
    with pytest.raises(ValueError, match="gfx942"):
        naiad.compile(ASTSource(add, SIGNATURE, {"BLOCK": 4}), GPUTarget("hip", "gfx942", 64))


def test_a_relaunch_is_right_at_any_alignment(monkeypatch):
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    compiled, x, out = compile_add(), np.arange(513, dtype=np.float32), np.zeros(513, np.float32)
    compiled[(1, 1, 1)](x[1:], out[1:], 7, 512)
    assert out[:9].tolist() == [0, 513, 514, 515, 516, 517, 518, 519, 0]
    compiled.run(1, 1, 1, 0, compiled.function, compiled.packed_metadata, None, None, None, x, out, 512, 512)
    assert out[:512].tolist() == (x[:512] + 512).tolist()
    with pytest.raises(TypeError, match="'n' is declared as i32"):
        compiled[(1,)](x, out, x)


@naiad.jit
def shift(x, BY: tl.constexpr, bias, out, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i) + BY + (0 if bias is None else tl.load(bias + i)))


def test_a_relaunch_takes_its_constants_or_not():
    x = np.arange(4, dtype=np.int32)
    compiled = shift.warmup(x, 8, None, x, 4, grid=(1,))
    run_prefix = 1, 1, 1, 0, compiled.function, compiled.packed_metadata, None, None, None
    for launch in compiled[(1,)], lambda *args: compiled.run(*run_prefix, *args):
        for between, after in ((8, None), (4,)), ((None,), ()), ((), ()), ((8, None), ()):
            out = np.zeros(4, np.int32)
            launch(x, *between, out, *after)
            assert out.tolist() == [8, 9, 10, 11]
        with pytest.raises(TypeError, match="takes 5 arguments, or 2 without its constants, but 1 were"):
            launch(x)


@naiad.jit
def product(a, b, out, k):
    rows, inner = tl.arange(0, 128), tl.arange(0, 64)
    total = tl.zeros((128, 128), tl.float32)
    for start in range(0, k, 64):
        left = tl.load(a + rows[:, None] * k + start + inner)
        total = tl.dot(left, tl.load(b + (start + inner[:, None]) * 128 + rows), total)
    tl.store(out + rows[:, None] * 128 + rows, total)


@pytest.mark.parametrize("num_warps", [1, 8])
def test_metadata_has_the_warps_and_memory_that_a_launch_takes(num_warps):
    source = ASTSource(
        product, {"a": "*fp16", "b": "*fp16", "out": "*fp32", "k": "i32"}, {}, ALIGNED | {"k": ALIGNED[0,]}
    )
    compiled = naiad.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": num_warps})
    threads = int(re.search(r"\.(?:req|max)ntid (\d+)", compiled.asm["ptx"])[1])
    assert compiled.metadata.num_warps * 32 == threads >= 4 * 32
    assert compiled.metadata.shared >= 2 * (128 * 64 * 2)


def test_warmup_launches_nothing(monkeypatch):
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    x, out = np.ones(4, np.float32), np.zeros(4, np.float32)
    compiled = add.warmup(naiad.MockTensor(tl.float32), out, 4, BLOCK=4, grid=(1,))
    assert compiled.src.signature == SIGNATURE and not out.any()
    compiled[(1,)](x, out, 4)
    assert out.tolist() == [5] * 4


def test_pickling_carries_what_the_kernel_names():
    step = 3

    @naiad.jit
    def increase(x):
        return x + step

    @naiad.jit
    def kernel(out):
        tl.store(out, increase(tl.load(out)))

    out = np.zeros(1, np.int32)
    compiled = pickle.loads(pickle.dumps(kernel[(1,)](out)))
    compiled[(1,)](out)
    pickle.loads(pickle.dumps(kernel))[(1,)](out)
    assert out[0] == 9


def test_the_cache_key_follows_callees_and_constants():
    def make(size, negate):
        callee = naiad.jit(_negated if negate else _same)

        def kernel(out):
            tl.store(out, callee(size))

        return naiad.jit(kernel).cache_key

    assert make(1, False) == make(1, False)
    assert len({make(1, False), make(2, False), make(1, True)}) == 3


def _same(x):
    return x


def _negated(x):
    return -x


def test_hooks_and_overrides_see_each_launch():
    seen = []

    class Logged(naiad.JITFunction):
        def run(self, *args, **kwargs):
            seen.append(kwargs["grid"])
            return super().run(*args, **kwargs)

    kernel, x = Logged(add.fn), np.zeros(4, np.float32)
    kernel.add_pre_run_hook(lambda *args, **kwargs: seen.append((len(args), kwargs)))
    kernel[(1,)](x, x, 4, BLOCK=4)
    assert seen == [(1,), (3, {"BLOCK": 4})] and x.tolist() == [4] * 4


def test_threads_share_a_kernel(monkeypatch):
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    kernel, results = naiad.jit(add.fn), np.zeros((8, 64), np.float32)

    def work(row):
        for block in (16, 32, 64) * 3:
            kernel[(1,)](row, row, 16, block)

    threads = [threading.Thread(target=work, args=(row,)) for row in results]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (results[:, :16] == 3 * 112).all() and not results[:, 16:].any()


def test_a_launch_keeps_neither_its_arrays_nor_its_function_alive():
    kernel, x = naiad.jit(add.fn), np.zeros(4, np.float32)
    kernel[lambda meta: (1,)](x, x, 4, 4)[(1,)](x, x, 4)
    references = weakref.ref(kernel), weakref.ref(x)
    del x
    assert references[1]() is None
    del kernel
    gc.collect()
    assert references[0]() is None


@pytest.mark.skipif(not shutil.which("ptxas") or not shutil.which("cuobjdump"), reason="needs the CUDA toolkit")
def test_machine_code():
    @naiad.jit
    def root(x):
        tl.store(x, tl.rsqrt(tl.load(x)))

    assert "MUFU.RSQ" in root[(1,)](np.ones(1, np.float32)).asm["sass"]
