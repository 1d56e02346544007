"""Each mistake in a launch gets one clear error, and leaves the kernel usable."""

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad.tools.tensor_descriptor import TensorDescriptor


@naiad.jit
def fill(out, value, small: tl.int8 = 0, N: tl.constexpr = 4):
    tl.store(out + tl.arange(0, N), value + small)


OUT = np.zeros(4, np.int32)
NESTED = ()
for _ in range(20000):
    NESTED = (NESTED,)


@pytest.mark.parametrize(
    ("args", "keywords", "error", "message"),
    [
        ((OUT,), {}, TypeError, r"fill\(\) missing required argument 'value'"),
        ((OUT, 1, 2, 4, 5), {}, TypeError, r"fill\(\) takes 4 arguments but 5 were given"),
        ((OUT, 1), {"value": 2}, TypeError, "multiple values for argument 'value'"),
        ((OUT, 1), {"num_wraps": 2}, TypeError, "unexpected keyword argument 'num_wraps'"),
        (([0, 0, 0, 0], 1), {}, TypeError, "argument 'out' is a list"),
        ((OUT.astype(complex), 1), {}, TypeError, "argument 'out': arrays of complex128"),
        ((OUT.astype(">i4"), 1), {}, TypeError, "argument 'out': arrays of >i4"),
        ((OUT, 2**64), {}, OverflowError, "'value' is 18446744073709551616, which does not fit in 64 bits"),
        ((OUT, -(2**63) - 1), {}, OverflowError, "does not fit in 64 bits"),
        ((OUT, 1, 256), {}, OverflowError, "'small' is 256, which does not fit in i8"),
        ((OUT, 1, 0.5), {}, TypeError, "'small' is declared as i8, but was given a float"),
        ((OUT, 1, OUT), {}, TypeError, "'small' is declared as i8, but was given an array"),
        ((OUT, (1,) * 2000), {}, ValueError, "too many arguments"),
        ((OUT, NESTED), {}, ValueError, "nested too deeply"),
        ((OUT, 1), {"num_warps": 3}, ValueError, "num_warps must be a power of 2"),
        ((OUT, 1), {"num_warps": 64}, ValueError, "num_warps must be from 1 to 32"),
        ((OUT, 1), {"num_stages": "2"}, TypeError, "num_stages must be an integer"),
        ((OUT, 1), {"num_ctas": 3}, ValueError, "num_ctas"),
        ((OUT, 1), {"extern_libs": {"mine": "mine.bc"}}, NotImplementedError, "extern_libs"),
        ((OUT, 1), {"N": "four"}, naiad.CompilationError, "arange"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_arguments(args, keywords, error, message):
    for _ in range(2):  # a failure is not cached as a success
        with pytest.raises(error, match=message):
            fill[(1,)](*args, **keywords)
    fill[(1,)](OUT, 7)
    assert OUT.tolist() == [7] * 4


@pytest.mark.parametrize("grid", [4, (), (1, 1, 1, 2), (1.0,), ("1",), None, (2**70,), lambda meta: 4])
def test_a_grid_must_be_one_to_three_integers(grid):
    with pytest.raises(TypeError, match="grid of fill"):
        fill[grid](OUT, 1)


@pytest.mark.parametrize("grid", [(1, 65536), (2**31,)])
def test_a_grid_must_fit_the_hardware(grid, target):
    with pytest.raises(ValueError, match="grid"):
        fill[grid](OUT, 1)


@pytest.mark.parametrize("name", ["gpu", "sm_90", "simulator"])
def test_host_arrays_need_a_host_target(name, monkeypatch):
    monkeypatch.setenv("NAIAD_TARGET", name)
    with pytest.raises(ValueError, match=f"NAIAD_TARGET is '{name}'"):
        fill[(1,)](OUT, 1)


def test_an_error_gives_its_place_and_the_calls_that_led_there():
    @naiad.jit
    def inner(x):
        return x + misspelt  # noqa: F821

    @naiad.jit
    def outer(out):
        tl.store(out, inner(1))

    with pytest.raises(naiad.CompilationError) as raised:
        outer[(1,)](OUT)
    error = raised.value
    assert (error.filename, error.line, error.column) == (__file__, inner.starting_line_number + 2, 20)
    assert "misspelt" in error.error_message
    assert "return x + misspelt" in str(error)
    assert f"{__file__}:{outer.starting_line_number + 2}" in str(error)


def test_too_much_shared_memory(monkeypatch):
    @naiad.jit
    def product(a, out, steps, N: tl.constexpr):
        tile = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
        total = tl.zeros((N, N), tl.float32)
        for step in range(steps):
            total = tl.dot(tl.load(a + step * N * N + tile), tl.load(a + (step + 1) * N * N + tile), total)
        tl.store(out + tile, total)

    monkeypatch.setenv("NAIAD_TARGET", "sim")  # where both operands of a dot lie in shared memory at once
    with pytest.raises(naiad.OutOfResources, match="shared memory"):
        product.warmup(np.zeros(1, np.float16), np.zeros(1, np.float32), 2, 256, num_warps=16, num_stages=8)


@pytest.mark.parametrize(
    ("base", "fields", "message"),
    [
        (np.zeros((4, 8), np.float32), ([4, 8], [8], [4, 8]), "one length"),
        (np.zeros(33, np.float32)[1:], ([4, 8], [8, 1], [4, 8]), "base must be 16-byte aligned"),
        (np.zeros((4, 6), np.float32), ([4, 6], [6, 1], [4, 8]), "strides must be 16-byte aligned"),
        (np.zeros((4, 8), np.float32), ([4, 4], [8, 2], [4, 4]), "must be contiguous"),
        (np.zeros((4, 8), np.float32), ([0, 8], [8, 1], [4, 8]), "must be positive"),
        (np.zeros((4, 8), np.int32), ([4, 8], [8, 1], [4, 8], "nan"), "padding"),
    ],
)
def test_bad_descriptors(base, fields, message):
    with pytest.raises(ValueError, match=message):
        TensorDescriptor(base, *fields)


def test_kernel_code_outside_a_kernel():
    with pytest.raises(RuntimeError, match=r"fill\[grid\]"):
        fill(OUT, 1)
    with pytest.raises(RuntimeError, match="arange works only inside a kernel"):
        tl.arange(0, 4)


def test_jit_needs_a_function_with_source():
    with pytest.raises(TypeError, match="expected a function"):
        naiad.jit(3)
    scope = {}
    exec("def unseen(out): pass", scope)
    with pytest.raises(ValueError, match="unseen must be defined in a file"):
        naiad.jit(scope["unseen"])
