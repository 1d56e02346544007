"""What vLLM, SGLang, triton_kernels and Helion ask of `triton`. test_serving.py runs this under `python -m naiad`."""

import dataclasses
import functools

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.backends.nvidia import compiler as nvidia
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.language.core import _aggregate

ONE = tl.constexpr(1)


@triton.jit
def fill(out, n, stride, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i * stride, ONE, i < n)


def test_gluon_defines_kernels_and_refuses_to_launch_them():
    from triton.experimental.gluon.language.nvidia.hopper import mbarrier

    layout = gl.constexpr(gl.BlockedLayout([1], [32], [4], [0]))

    @gluon.jit(do_not_specialize=["x"])
    def shared(x: gl.shared_memory_descriptor | None, BLOCK: gl.constexpr):
        mbarrier.wait(gl.arange(0, BLOCK, layout))

    assert shared.__name__ == "shared" and shared.is_gluon() and not fill.is_gluon()
    assert shared.params[1].is_constexpr and gl.float16 is tl.float16
    for kernel in shared, triton.autotune([triton.Config({})], [])(shared):
        with pytest.raises(NotImplementedError, match="shared is a Gluon kernel"):
            kernel[(1,)](layout, 32)


def test_the_monitor_of_late_compilations(monkeypatch):
    """It wraps the serializer, so that no constant can make that fail."""
    serialized, late = [], []
    serialize = triton.runtime.jit.serialize_specialization_data
    wrapped = functools.wraps(serialize)(lambda *args: serialized.append(serialize(*args)))
    monkeypatch.setattr(triton.runtime.jit, "serialize_specialization_data", wrapped)
    monkeypatch.setattr(triton.knobs.runtime, "jit_post_compile_hook", lambda fn, **_: late.append(fn.name))
    for _ in range(2):
        fill[(1,)](np.zeros(8), 8, 1, BLOCK=8)
    assert late == ["fill"] and len(serialized) == 1


def test_a_kernel_that_is_specialised_by_rewriting_its_text():
    """As triton_kernels does, which also passes `arch=None` to every matmul."""
    scope = {**fill.get_capture_scope(), "ONE": tl.constexpr(7)}
    assert fill.get_capture_scope()["ONE"] is ONE
    template = type(fill.fn)((lambda out, n, stride: None).__code__, scope)
    rewritten = triton.JITFunction(template)
    rewritten._unsafe_update_src(fill.src.replace(", BLOCK: tl.constexpr", "").replace("BLOCK", "16"))
    rewritten.file_name, rewritten.def_file_line_number = "template.py", fill.def_file_line_number + 100
    out = np.zeros(16)
    with pytest.raises(triton.InterpreterError, match=f"template.py:{fill.fn.__code__.co_firstlineno + 103}:"):
        rewritten[(1,)](np.zeros(4), 15, 1)
    rewritten[(1,)](out, 15, 1, arch=None)
    assert out.tolist() == [7] * 15 + [0]
    with pytest.raises(NotImplementedError, match="the option arch"):
        fill[(1,)](out, 15, 1, 16, arch="sm90")


def test_what_the_back_end_accepts():
    least = nvidia.min_dot_size(triton.runtime.driver.active.get_current_target())
    assert [least(each, each) for each in (tl.int8, tl.bfloat16, tl.float32)] == [(1, 1, 32), (1, 1, 16), (1, 1, 8)]
    assert [nvidia.ptx_get_version(each) for each in ("11.8", "12.1", "12.8", "13.2")] == [78, 81, 87, 92]
    assert nvidia.ptx_get_version(nvidia.get_ptxas(90).version) >= 81
    options = dataclasses.asdict(nvidia.CUDAOptions())
    assert "maxnreg" in options and fill[(1,)](np.zeros(8), 8, 1, 8, **options).metadata.num_warps == 4


@_aggregate
class Row:
    start: tl.tensor

    @triton.jit
    def maximum(self):
        return tl.reduce(tl.load(self.start + tl.arange(0, 16)), 0, larger)


@triton.jit
def larger(a, b):
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def row_maximum(x, out):
    tl.store(out, Row(x).maximum())


def test_an_aggregate_and_a_reduction_that_stays_in_bf16():
    bits, out = (np.arange(16, dtype=np.float32).view(np.uint32) >> 16).astype(np.uint16), np.zeros(1)
    row_maximum[(1,)](triton.reinterpret(bits, tl.bfloat16), out)
    assert out[0] == 15
