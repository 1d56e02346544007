"""`naiad.knobs`: settings, and hooks on launches and compilations."""

import os

import numpy as np
import pytest
from harness import run_python

import naiad
import naiad.language as tl
from naiad import knobs


@pytest.fixture(autouse=True)
def _restore(monkeypatch):
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    with knobs.runtime.scope(), knobs.language.scope(), knobs.compilation.scope():
        yield


@naiad.jit(launch_metadata=lambda grid, kernel, args: {"seen": (grid, kernel.num_warps, args["value"])})
def put(out, value, at=0):
    tl.store(out + at, value)


@naiad.jit
def square(x, out, PRECISION: tl.constexpr = None):
    at = 16 * tl.arange(0, 16)[:, None] + tl.arange(0, 16)
    tl.store(out + at, tl.dot(tl.load(x + at), tl.load(x + at), input_precision=PRECISION))


def bits_of_square(**constants):
    x, out = np.random.default_rng(0).random((16, 16), np.float32), np.empty((16, 16), np.float32)
    square[(1,)](x, out, **constants)
    return -np.log2(np.abs(out / (x.astype(float) @ x) - 1).max())


def test_the_default_precision_of_dots():
    assert bits_of_square() < 12
    knobs.language.fp32_default = "ieee"
    assert os.environ["TRITON_F32_DEFAULT"] == "ieee"
    assert bits_of_square() > 20 > 12 > bits_of_square(PRECISION="tf32")
    knobs.language.fp32_default = "exact"
    with pytest.raises(naiad.CompilationError, match="'ieee', 'tf32'"):
        bits_of_square()
    del knobs.language.fp32_default
    assert bits_of_square() < 12


def test_line_information_can_be_left_out():
    out = np.zeros(1, np.int32)
    assert ".loc " in put[(1,)](out, 2).asm["ptx"].replace("\t", " ")
    knobs.compilation.disable_line_info = True
    assert ".loc " not in put[(1,)](out, 2).asm["ptx"].replace("\t", " ")


def test_a_scope_undoes_assignments_and_children_inherit_them():
    with knobs.runtime.scope():
        knobs.runtime.debug, knobs.runtime.launch_exit_hook = True, print
        assert knobs.runtime.knobs == {"interpret": False, "debug": True}
        assert run_python("-c", "import naiad; print(naiad.knobs.runtime.debug)").stdout == "True\n"
    assert "TRITON_DEBUG" not in os.environ
    assert isinstance(knobs.runtime.launch_exit_hook, knobs.HookChain)


def test_fusion_can_be_forbidden_and_a_copy_stands_apart():
    out, before = np.zeros(1, np.int32), knobs.language.copy()
    assert put[(1,)](out, 2, enable_fp_fusion=True).metadata.enable_fp_fusion
    os.environ["TRITON_FORCE_DISABLE_FP_FUSION"] = "1"
    knobs.refresh_knobs()
    assert not put[(1,)](out, 2, enable_fp_fusion=True).metadata.enable_fp_fusion
    before.fp32_default = "ieee"
    assert before.fp_fusion_enabled(None) and knobs.language.fp32_default is None


def test_listeners_hear_of_compiling_and_tuning():
    heard, out = [], np.zeros(2, np.int32)
    tuned = naiad.autotune([naiad.Config({}, warps) for warps in (1, 2)], [], cache_results=False)(naiad.jit(put.fn))
    with knobs.autotuning.scope():
        knobs.compilation.listener = lambda src, times, **_: heard.append(
            (src.name, times.total > times.total_lowering)
        )
        knobs.autotuning.listener = lambda fn, best_config, cache_hit, **_: heard.append((fn, best_config, cache_hit))
        tuned[(1,)](out, 2)
    assert heard == [("put", True), ("put", True), (tuned.fn, tuned.best_config, False)]


def test_what_would_have_no_effect_is_refused():
    with pytest.raises(AttributeError):
        knobs.compilation.dump_ir = True
    with pytest.raises(NotImplementedError, match="instrumentation_mode"):
        knobs.compilation.instrumentation_mode = "consan"
    assert not knobs.compilation.instrumentation_mode and knobs.runtime.add_stages_inspection_hook is None
    with pytest.raises(TypeError, match="callable"):
        knobs.runtime.launch_enter_hook = 3


def test_hooks_surround_each_way_of_launching():
    out, events = np.zeros(1, np.int32), []

    def note(metadata):
        events.append((metadata.get()["name"], metadata.get()["seen"], out[0]))

    knobs.runtime.launch_enter_hook = knobs.runtime.launch_exit_hook = chain = knobs.HookChain()
    chain.add(note)
    compiled = put.warmup(out, 5, grid=(1,), num_warps=2)
    put[(2,)](out, value=5, num_warps=2)
    compiled[(1, 3)](out, 7, 0)
    chain.remove(note)
    put[(1,)](out, 9)
    first, second = ((2, 1, 1), 2, 5), ((1, 3, 1), 2, 7)
    assert events == [("put", first, 0), ("put", first, 5), ("put", second, 5), ("put", second, 7)]


def test_a_failed_launch_still_ends_and_a_failed_hook_stops_it():
    out, ended = np.zeros(1, np.int32), []
    knobs.runtime.launch_exit_hook = ended.append
    with pytest.raises(naiad.InterpreterError):
        put[(1,)](out, 5, 1000)
    knobs.runtime.launch_enter_hook = lambda _: 1 / 0
    with pytest.raises(ZeroDivisionError):
        put[(1,)](out, 5)
    assert (len(ended), out[0]) == (1, 0)


def test_each_compilation_is_announced_once():
    kernel, told = naiad.jit(put.fn), []
    knobs.runtime.jit_post_compile_hook = lambda fn, compile, is_manual_warmup, **_: told.append(
        (fn.jit_function, compile["signature"]["out"], is_manual_warmup)
    )
    kernel.warmup(np.zeros(1, np.int32), 2, grid=(1,))
    for dtype in np.int32, np.int64, np.int64:
        kernel[(1,)](np.zeros(1, dtype), 2)
    assert told == [(kernel, "*i32", True), (kernel, "*i64", False)]


def test_the_cache_follows_tritons_variable(monkeypatch, tmp_path):
    """Helion points it at a temporary folder while it tunes."""
    monkeypatch.delenv("NAIAD_CACHE_DIR")
    for name in "temporary", "lasting":
        monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / name))
        naiad.jit(put.fn)[(1,)](np.zeros(1, np.int32), 2)
        assert knobs.cache.dir == f"{tmp_path / name}/naiad" and any((tmp_path / name).rglob("*.naiad"))


def test_the_cache_folder_can_be_assigned_within_a_scope(monkeypatch, tmp_path):
    monkeypatch.delenv("NAIAD_CACHE_DIR", raising=False)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "outer"))
    with knobs.cache.scope():
        knobs.cache.dir = tmp_path / "inner"
        assert knobs.cache.dir == str(tmp_path / "inner/naiad")
    assert knobs.cache.dir == str(tmp_path / "outer/naiad")
