"""Functions written by `naiad compile --emit c`, on a card or the mock driver. test_cards.py runs this."""

import ctypes
import itertools
import runpy
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from harness import ROOT, CardCopies, cuda, cuda_handle, run, run_tool
from mock_driver import mock_state

import naiad
import naiad.language as tl
from naiad import _cuda, _native

sys.modules.update({"triton": naiad, "triton.language": tl})
mock = mock_state()
needs_mock = pytest.mark.skipif(mock is None, reason="only the mock tells what was launched")
_native.select_device(0)
TARGETS = ["sm_80", "sm_90"] if _cuda.properties(0)["major"] == 9 else ["sm_80"]
INVALID_VALUE = 1
KERNELS = ROOT / "bench/kernels.py"
MATMUL = ["--kernel", "matmul", "--signature", "*fp16, *fp16, *fp16," + "i32," * 8 + "64, 64, 64"]


def build(folder, source, *options, name="function"):
    """The function, which takes host arrays and copies them to the card and back."""
    if isinstance(source, str):
        (folder / "kernel.py").write_text(source)
        source = "kernel.py"
    run_tool("compile", source, *options, "--emit", "c", "-o", f"./{name}.c", cwd=folder)
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-include", f"{name}.h"]
    run("cc", "-std=c99", *strict, "-shared", "-fPIC", f"{name}.c", "-o", "function.so", "-ldl", cwd=folder)
    for compiler, language in ("c++", "c++"), ("clang", "c"):
        if shutil.which(compiler):
            run(compiler, "-x", language, *strict, "-fsyntax-only", f"{name}.c", cwd=folder)
    library = ctypes.CDLL(str(folder / "function.so"))

    def call(grid, *arguments, function=name):
        copies = CardCopies()
        moved = [ctypes.c_void_p(x.data_ptr()) if hasattr(x, "data_ptr") else x for x in copies.replace(arguments)]
        status = library[function](None, *(*grid, 1, 1)[:3], *moved)
        copies.copy_back()
        return status

    return call


def skewed(values, skew):
    """A copy that starts `skew` elements after a multiple of 16 bytes."""
    storage = np.zeros(values.size + 32, values.dtype)
    start = -storage.ctypes.data % 16 // values.itemsize + skew
    view = storage[start : start + values.size].reshape(values.shape)
    view[:] = values
    return view


def steps(array):
    return [stride // array.itemsize for stride in array.strides]


AWKWARD_KERNEL = '''
import triton
import triton.language as tl

@triton.jit
def größe(int, new, half, flag, stream, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.device_assert(stream < 1000, """*/ "quoted" \\\\ ??/ é
#error""")
    tl.store(new + i, tl.load(int + i, i < stream) * half.to(tl.float32) + flag, i < stream)
'''


@pytest.mark.parametrize("target", TARGETS)
def test_awkward_names_and_every_alignment(target, tmp_path):
    kernel = ["--kernel", "größe", "--signature", "*fp32, *fp32:16, fp16, i1, i32, 512", "--debug"]
    grow = build(tmp_path, AWKWARD_KERNEL, *kernel, "--target", target)
    values, two = np.arange(590, dtype=np.float32), 0x4000
    for skew, n in itertools.product(range(4), (0, 1, 496, 504, 508, 510, 511)):
        out = skewed(0 * values, 0)
        assert grow((1,), skewed(values, skew), out, two, True, n) == 0
        assert np.array_equal(out, np.where(values < n, 2 * values + 1, 0))
    assert grow((1,), values, skewed(values, 1), two, True, 16) == INVALID_VALUE
    assert grow((1, 1 << 16), values, out, two, True, 16) == INVALID_VALUE
    assert grow((1, 0), values, None, two, True, 16) == 0


STRIDED_KERNEL = """
import triton
import triton.language as tl

@triton.jit
def move(X, Y, x_row, x_column, y_row, y_column):
    r, c = tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
    tl.store(Y + r * y_row + c * y_column, tl.load(X + r * x_row + c * x_column))
"""


def test_any_strides(tmp_path):
    move = build(tmp_path, STRIDED_KERNEL, "--kernel", "move", "--signature", "*i32, *i32, i32, i32, i32, i32")
    views = [lambda a: a[:32, :32], lambda a: a[:32, :32].T, lambda a: a[:32, 1:65:2], lambda a: a[1:33, 1:33]]
    for source, destination, width in itertools.product(views, views, (80, 81)):
        whole = np.arange(40 * width, dtype=np.int32).reshape(40, width)
        x, y = source(whole), destination(np.zeros_like(whole))
        assert move((1,), x, y, *steps(x), *steps(y)) == 0
        assert np.array_equal(x, y)


GRID_KERNELS = """
import triton
import triton.language as tl

@triton.jit
def small(X, Y, rows):
    i = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(Y + i, tl.load(X + i) + rows)

@triton.jit
def long(X, Y, rows):
    cols, total = tl.program_id(0) * 64 + tl.arange(0, 64), tl.zeros((32, 64), tl.int32)
    for first in range(0, rows, 32):
        total += tl.load(X + (first + tl.arange(0, 32))[:, None] * 192 + cols[None, :])
    tl.store(Y + cols, tl.sum(total, 0))
"""


def test_grids_get_their_schedules(tmp_path_factory):
    signature, texts = ["--signature", "*i32:16, *i32:16, i32"], []
    small, long = (
        build(tmp_path_factory.mktemp(name), GRID_KERNELS, "--kernel", name, *signature) for name in ("small", "long")
    )
    x = np.arange(2100 * 16, dtype=np.int32)
    for programs in 3, 2100:
        y = np.zeros_like(x)
        assert small((programs,), x, y, 5) == 0
        assert np.array_equal(y, np.where(x < programs * 16, x + 5, 0))
        texts.append(mock and mock.last_ptx)
    x = np.arange(320 * 192, dtype=np.int32).reshape(320, 192)
    for rows in 64, 320:
        y = np.zeros(192, np.int32)
        assert long((3,), x, y, rows, function="function_apart") == 0
        assert np.array_equal(y, x[:rows].sum(0))
        texts.append(mock and mock.last_ptx)
    assert not mock or len(set(texts)) == 4


@pytest.mark.skipif("sm_90" not in TARGETS, reason="only Hopper merges tiles")
def test_tiles_are_merged_and_a_last_wave_is_split(tmp_path_factory):
    def matmul(tile, *options):
        signature = "*fp16:16, *fp16:16, *fp16:16, i32:16, i32:16, i32:16, i32:16, 1, i32:16, 1, i32:16, " + tile
        options = "--kernel", "matmul", "--signature", signature, "--target", "sm_90", *options
        return build(tmp_path_factory.mktemp("matmul"), KERNELS, *options)

    def check(function, programs, m, n, k, mark):
        a, b = (skewed(np.random.default_rng(k).integers(-2, 3, s).astype(np.float16), 0) for s in ((m, k), (k, n)))
        c = skewed(np.zeros((m, n), np.float16), 0)
        assert function((programs,), a, b, c, m, n, k, k, n, n, function="function_apart") == 0
        assert np.array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
        assert not mock or mark in mock.last_ptx

    check(matmul("16, 32, 16"), 41 * 23, 41 * 16, 23 * 32, 32, b"__launched_")
    programs = _cuda.properties(0)["multiprocessor_count"] + 3
    persistent = matmul("64, 16, 16", "--schedule=+warp-specialization,-two-ctas,-tile-merging")
    check(persistent, programs, 64 * programs, 16, 512, b"__first_")


@pytest.mark.skipif("sm_90" not in TARGETS, reason="older cards have no clusters")
def test_a_cluster_shares_a_row_if_it_can_be_placed(tmp_path, monkeypatch):
    options = "--kernel", "wide_softmax", "--signature", "*fp32:16, *fp32:16, i32:16, 2048", "--target", "sm_90"
    softmax = build(tmp_path, ROOT / "bench/schedule_kernels.py", *options)
    x = skewed(np.random.default_rng(0).standard_normal((2, 40000), np.float32), 0)
    outputs = [skewed(np.zeros_like(x), 0) for _ in range(2)]
    for y in outputs:
        assert softmax((2,), x, y, x.shape[1], function="function_apart") == 0
        assert not mock or (b"reqnctapercluster" in mock.last_ptx) == (y is outputs[0])
        monkeypatch.setenv("MOCK_CUDA_NO_CLUSTERS", "1")
    np.testing.assert_allclose(outputs[0], np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    assert np.array_equal(*outputs)


@pytest.mark.parametrize("name", ["load", "driver", "launch", "Guard", "aligned", "words"])
def test_a_function_named_like_something_in_its_own_launcher(name, tmp_path):
    move = build(tmp_path, STRIDED_KERNEL, "--kernel", "move", "--signature", "*i32, *i32, 32, 1, 32, 1", name=name)
    x = np.arange(1024, dtype=np.int32)
    y = np.zeros_like(x)
    assert move((1,), x, y) == 0 and np.array_equal(x, y)


@pytest.fixture(scope="module", params=TARGETS)
def matmul(request, tmp_path_factory):
    function = build(tmp_path_factory.mktemp("matmul"), KERNELS, *MATMUL, "--target", request.param)
    return SimpleNamespace(call=function, target=request.param)


def matmul_arguments(m, n, k, transposed="", skews=(0, 0, 0)):
    random = np.random.default_rng(m * n * k)
    a, b = (random.integers(-2, 3, shape).astype(np.float16) for shape in ((m, k), (k, n)))
    a = skewed(a.T, skews[0]).T if "a" in transposed else skewed(a, skews[0])
    b = skewed(b.T, skews[1]).T if "b" in transposed else skewed(b, skews[1])
    c = skewed(np.zeros((m, n), np.float16), skews[2])
    return (naiad.cdiv(m, 64) * naiad.cdiv(n, 64),), a, b, c, m, n, k, *steps(a), *steps(b), n


SHAPES = [(64, 64, 128), (67, 64, 128), (64, 72, 136), (64, 64, 132), (64, 64, 129), (64, 66, 128), (64, 65, 128)]


@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
def test_matmul_of_any_shape_and_alignment(matmul, transposed):
    cases = [(shape, (0, 0, 0)) for shape in [*SHAPES, (65, 67, 130)]]
    for shape, skews in cases + [(SHAPES[0], skews) for skews in ((1, 0, 0), (0, 2, 0), (0, 0, 4))]:
        arguments = matmul_arguments(*shape, transposed, skews)
        assert matmul.call(*arguments) == 0
        a, b, c = arguments[1:4]
        assert np.array_equal(c, a.astype(np.float32) @ b), (shape, skews)


@needs_mock
@pytest.mark.parametrize(("target", "cards"), [("sm_80", (0, 1, 2, 3)), ("sm_90_plain", (0, 3))])
def test_cards_with_less_shared_memory_get_code_that_fits(target, cards, tmp_path):
    """The cards are an sm_90, an sm_80, an sm_86 and an sm_120. Three stages take 144 KB, and the last two have 99."""
    signature = "*fp16:16, *fp16:16, *fp16:16, 128, 256, i32:16, 256, 1, 256, 1, 256, 128, 256, 64"
    call = build(tmp_path, KERNELS, *MATMUL[:3], signature, "--num-warps", "8", "--target", target)
    _, a, b, c, *_ = matmul_arguments(128, 256, 256)
    ran = []
    try:
        for card in cards:
            _native.select_device(card)
            c[:] = 0
            assert call((1,), a, b, c, 256) == 0
            assert np.array_equal(c, a.astype(np.float32) @ b)
            ran.append(mock.last_ptx)
    finally:
        _native.select_device(0)
    assert [ptx == ran[0] for ptx in ran] == [card < 2 for card in cards]


def launched_by_python(kernel, grid, *arguments):
    copies = CardCopies()
    ptx = kernel[grid](*copies.replace(arguments)).asm["ptx"]
    copies.copy_back()
    return ptx


@needs_mock
@pytest.mark.parametrize("transposed", ["", "b"])
def test_a_call_runs_the_code_that_a_launch_from_python_would(matmul, transposed, monkeypatch):
    monkeypatch.setenv("MOCK_CUDA_IDLE", "1")
    monkeypatch.setenv("NAIAD_ARCH", matmul.target)
    _native.restart()
    kernel = runpy.run_path(str(KERNELS))["matmul"]
    for shape in SHAPES:
        arguments = matmul_arguments(*shape, transposed)
        assert matmul.call(*arguments) == 0
        assert mock.last_ptx.decode() == launched_by_python(kernel, *arguments, 64, 64, 64), shape


DIVIDING_KERNEL = """
import triton
import triton.language as tl

@triton.jit
def rows(X, Y):
    i = tl.program_id(0) * 65536 + tl.arange(0, 512)
    tl.store(Y + i % 512, tl.load(X + i % 64))
"""


@needs_mock
def test_a_grid_beyond_the_limit_gets_code_without_one(tmp_path, monkeypatch):
    rows = build(tmp_path, DIVIDING_KERNEL, "--kernel", "rows", "--signature", "*i32, *i32")
    x, y = skewed(np.arange(64, dtype=np.int32), 0), skewed(np.zeros(512, np.int32), 0)
    assert rows((2,), x, y) == 0 and np.array_equal(y, np.tile(x, 8))
    limited = mock.last_ptx
    monkeypatch.setenv("MOCK_CUDA_IDLE", "1")
    assert rows((1 << 14,), x, y) == 0 and mock.last_ptx == limited
    assert rows(((1 << 14) + 1,), x, y) == 0 and mock.last_ptx != limited


REVERSING_KERNEL = """
import triton
import triton.language as tl

@triton.jit
def reverse(X, Y):
    i = tl.arange(0, 1024)
    tl.store(Y + (1023 - i), tl.load(X + i))
"""


@pytest.mark.parametrize("target", TARGETS)
def test_arguments_that_overlap(target, tmp_path):
    reverse = build(tmp_path, REVERSING_KERNEL, "--kernel", "reverse", "--signature", "*i32, *i32", "--target", target)
    codes = []
    for function, at in ("function", None), ("function_apart", 1024), ("function", 0), ("function", 4):
        x = skewed(np.arange(2048, dtype=np.int32), 0)
        y = skewed(x[:1024], 0) if at is None else x[at : at + 1024]
        assert reverse((1,), x, y, function=function) == 0 and np.array_equal(y, np.arange(1024)[::-1])
        codes.append(mock and mock.last_ptx)
    assert not mock or codes[0] == codes[1] != codes[2]


def test_after_the_card_is_reset(tmp_path):
    """Last, since the reset takes with it whatever other tests have loaded."""
    move = build(tmp_path, STRIDED_KERNEL, "--kernel", "move", "--signature", "*i32, *i32, 32, 1, 32, 1")
    for _ in range(2):
        x = np.arange(1024, dtype=np.int32)
        y = np.zeros_like(x)
        assert move((1,), x, y) == 0 and np.array_equal(x, y)
        cuda("cuDevicePrimaryCtxReset_v2", 0)
        cuda("cuCtxSetCurrent", cuda_handle("cuDevicePrimaryCtxRetain", 0))
