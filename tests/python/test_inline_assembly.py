"""Inline assembly: packs of narrow elements, several results, and constraints that do not fit."""

from pathlib import Path

import numpy as np
import pytest
from harness import run_python
from mock_driver import MOCK_FOLDER, needs_mock

import naiad
import naiad.language as tl


@naiad.jit
def apply(x_ptr, out_ptr, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr, PACK: tl.constexpr, N: tl.constexpr):
    i = tl.arange(0, N)
    x = tl.load(x_ptr + i)
    y = tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [x], out_ptr.dtype.element_ty, is_pure=True, pack=PACK)
    tl.store(out_ptr + i, y)


@pytest.mark.parametrize("count", [2, 96, 1024])
@pytest.mark.parametrize(
    ("dtype", "text", "constraints", "pack", "reference"),
    [
        ("uint8", "and.b32 $0, $1, 0x1f1f1f1f; shl.b32 $0, $0, 3;", "=r,r", 4, lambda x: x << 3),
        ("int16", "neg.s16 ${0}, ${1};", "=h,h", 1, lambda x: -x),
        ("int32", "add.s32 $0, $0, 7;", "=r,0,~{memory}", 1, lambda x: x + 7),
        (
            "int64",
            "{ .reg .b64 t; shl.b64 t, $2, 40; mov.b64 $0, t; shl.b64 $1, $3, 40; }",
            "=l,=l,l,l",
            2,
            lambda x: x << 40,
        ),
        ("float32", "mul.f32 $0, $1, $1;", "=f, f", 1, lambda x: x * x),
    ],
)
def test_packs(ptx_target, count, dtype, text, constraints, pack, reference):
    x = np.arange(count).astype(dtype)
    out = np.zeros_like(x)
    apply[(1,)](x, out, text, constraints, pack, count)
    np.testing.assert_array_equal(out, reference(x))


@pytest.mark.parametrize(
    ("text", "constraints", "message"),
    [
        ("mov.b32 $0, $1;", "=r", "take 2 constraints, not 1"),
        ("mov.b32 $0, $1;", "r,r", "must begin with '='"),
        ("mov.b32 $0, $1;", "=r,z", "unknown constraint 'z'"),
        ("mov.b32 $0, $1;", "=r,h", r"\$1 holds 32 bits"),
        ("mov.b32 $0, $2;", "=r,r", r"no \$2 among its 2 registers"),
    ],
)
def test_mistakes(ptx_target, text, constraints, message):
    x = np.zeros(4, np.int32)
    with pytest.raises(Exception, match=message):
        apply[(1,)](x, x, text, constraints, 1, 4)


@needs_mock
def test_assembled_for_the_real_card_and_its_driver(tmp_path):
    """One cache serves all, so each header also shows that no other's code was taken for it."""
    program = """
import harness, naiad, numpy
from kernel_text import kernel_from
naiad.JITFunction.run = harness.launch_on_card
for value in "tl.inline_asm_elementwise('mov.u32 $0, 7;', '=r', [], tl.int32, True, 1)", "7":
    out = numpy.zeros(1, numpy.int32)
    print(*kernel_from("out", f"tl.store(out, {value})")[(1,)](out).asm["ptx"].splitlines()[1:3], out[0])
"""
    for card, driver, header, portable in [
        (89, 12040, ".version 8.4 .target sm_89", ".version 8.1 .target sm_89"),
        (89, 12060, ".version 8.5 .target sm_89", ".version 8.1 .target sm_89"),
        (86, 12060, ".version 8.5 .target sm_86", ".version 8.1 .target sm_86"),
        (90, 12080, ".version 8.7 .target sm_90a", ".version 8.1 .target sm_90a"),
        (120, 13010, ".version 9.1 .target sm_120a", ".version 8.7 .target sm_120"),
    ]:
        mock = {"LD_LIBRARY_PATH": str(MOCK_FOLDER), "MOCK_CUDA_CARDS": str(card), "MOCK_CUDA_VERSION": str(driver)}
        done = run_python("-c", program, extra_path=Path(__file__).parent, NAIAD_CACHE_DIR=str(tmp_path), **mock)
        assert done.stdout.splitlines() == [f"{header} 7", f"{portable} 7"], done.stderr
