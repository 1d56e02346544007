"""Each mistake gets one message, at its place. `^` marks that place in the text."""

import numpy as np
import pytest
from kernel_text import kernel_from

import naiad as triton

PREAMBLE = "i = tl.arange(0, 4); v = tl.load(x + i); m = v[:, None] + v; "
PREAMBLE += "block = tl.make_block_ptr(x, 4, 1, 0, 4, 0); desc = tl.make_tensor_descriptor(x, [4], [1], [4])\n"

MISTAKES = {
    "y = ^unknown": "'unknown' is not defined",
    "^tl.lod(x)": "has no attribute 'lod'",
    "^v.nothing": "a tile of fp32[4] has no attribute 'nothing'",
    "^n()": "a run-time int32 cannot be called",
    "y = 1 + (^1 // 0)": "division by zero",
    "^v + tl.arange(0, 8)": "[4] and [8] are incompatible",
    "^v & 1": "invalid operands of type fp32[4] and int32 for '&'",
    "^v // 2": "invalid operands",
    "^x + x": "invalid operands",
    "^x + 0.5": "invalid operands",
    "^v + None": "'+' does not apply to a tile of fp32[4] and None",
    "^i // i.to(tl.uint32)": "different signedness",
    "^i.to(tl.int8) + 200": "200 is out of range for type int8",
    "^i.to(tl.uint8) + -1": "negative number -1",
    "^y = 2**64": "does not fit in 64 bits",
    "^~v": "'~' does not apply",
    "^v.to(tl.int16, bitcast=True)": "cannot bitcast fp32",
    "^v.to(tl.float64, fp_downcast_rounding='rtz')": "only for conversions to a narrower float",
    "^v.to('fp16')": "'dtype' must be a type",
    "^x.to(tl.int32)": "cannot be converted",
    "^tl.load()": "tl.load is missing the argument 'pointer'",
    "^tl.load(x, msk=True)": "no parameter 'msk'",
    "^tl.load(x, pointer=x)": "two values for 'pointer'",
    "^tl.program_id(0, 1)": "at most 1 positional argument, but was given 2",
    "^tl.program_id(3)": "must be 0, 1, or 2",
    "^tl.load(i)": "'pointer' must be a pointer",
    "^tl.load(x + i, i)": "'mask' must be of type int1",
    "^tl.load(x, other=0)": "without 'mask'",
    "^tl.load(x, cache_modifier='.wb')": "must be '.ca', '.cg', '.cs' or '.cv'",
    "^tl.load(x + i, boundary_check=(0,))": "only for block pointers",
    "^tl.load(block, mask=i < 2)": "not for block pointers",
    "^tl.store(x, v)": "'value' has the shape [4]",
    "^tl.store(block, m)": "of the block's shape, [4]",
    "^tl.store(x.to(tl.pointer_type(tl.float32, const=True)), 1)": "constant pointer",
    "^tl.advance(block, (4,))": "not being used",
    "^desc.load([0, 0])": "one for each axis",
    "^tl.make_tensor_descriptor(x, [4], [2], [4])": "1 in the last dimension",
    "^tl.atomic_and(x, 1.0)": "tl.atomic_and does not support fp32",
    "^tl.arange(0, n)": "known at compile time",
    "^tl.arange(4, 4)": "must be greater than the start",
    "^tl.zeros((0,), tl.int32)": "positive extents",
    "^v.reshape(3)": "cannot be reshaped to [3]",
    "^m.permute(0, 0)": "duplicate axes",
    "^tl.sum(v, 1)": "invalid axis 1",
    "^tl.exp(i)": "expected fp32 or fp64",
    "^tl.dot(m, m[:2])": "inner dimensions differ: [4, 4] times [2, 4]",
    "^tl.dot(m, m.to(tl.float16))": "same type",
    "^tl.dot(m, m, v)": "'acc' must be a tile of fp32[4, 4]",
    "^tl.reduce(v, 0, lambda a, b: a < b)": "takes a run-time fp32 but returns a run-time int1",
    "tl.reduce(v, 0, lambda a, b: ^tl.load(x))": "'load' is not supported in it",
    "^v[4]": "index 4 is out of range",
    "^v[n]": "index must be known at compile time",
    "^v[2:2]": "is empty",
    "^a, b = 1, 2, 3": "3 values cannot be unpacked into 2 targets",
    "if ^v > 0: pass": "a condition must be a scalar",
    "if n > 0: y = 1\ntl.store(x, ^y)": "in only one arm",
    "for j in range(n): y = 1\ntl.store(x, ^y)": "only inside a run-time loop",
    "if n > 0: v = i\ntl.store(x + i, ^v)": "a tile of int32[4] on one path and a tile of fp32[4] on another",
    "y = v if ^n > 0 else i": "inconsistent types",
    "y = 0\n^for j in range(n): y += v": "'y' must keep its type, but it is a run-time int32 before the loop",
    "^for j in range(0.5 * n): pass": "must be integer scalars",
    "^for j in tl.static_range(n): pass": "must be known at compile time",
    "^if n > 0: return 1\nreturn v": "Inconsistent return types",
    "^tl.static_assert(n > 0)": "known at compile time",
    "^tl.static_assert(v.shape[0] == 8, f'got {v.shape}')": "static assertion failed: got (4,)",
    "^raise KeyError('no')": "KeyError was raised while compiling: no",
}

UNSUPPORTED = {
    "^v[0] = 1": "assigning to a subscript",
    "^with v: pass": "'with'",
    "^import os": "'import'",
    "^def inner(): pass": "a function definition",
    "y = ^{1: 2}": "a dictionary",
    "^for j in range(2): pass\nelse: pass": "'else' on a loop",
    "^v.to(tl.float8e4b8)": "fp8e4b8",
}

PAST_THE_LIMITS = {
    "tl.zeros((2048, 1024), tl.int8)": "1048576 elements",
    "tl.arange(0, 2**21)": "1048576 elements",
    "tl.zeros((1,) * 40, tl.int8)": "axes",
    "2**200": "128 bits",
    "tl.static_print((0,) * 2**40)": "steps",
    "for j in tl.static_range(2**60): pass": "steps",
    "t: tl.constexpr = ()\nfor j in tl.static_range(99): t: tl.constexpr = (t, t)": "steps",
    "t: tl.constexpr = ()\nfor j in tl.static_range(200): t: tl.constexpr = (t,)": "nested more than",
    "s = 'ab'\nfor j in tl.static_range(99): s += s": "a string is longer",
    "kernel(x, n)": "calls are nested more than",
    "if n == 0: return\n" * 300 + "pass": "nested more than",
}


def failure(body, helpers=""):
    with pytest.raises(triton.CompilationError) as caught:
        kernel_from("x, n", PREAMBLE + body, helpers)[(1,)](np.zeros(4, np.float32), 5)
    return caught.value


@pytest.mark.parametrize("text", MISTAKES | UNSUPPORTED)
def test_message_and_place(text):
    error = failure(text.replace("^", ""))
    assert (MISTAKES | UNSUPPORTED)[text] in error.error_message
    assert text in MISTAKES or "not supported" in error.error_message
    before = text.partition("^")[0].split("\n")
    assert (error.line, error.column) == (3 + len(before), 5 + len(before[-1]))


@pytest.mark.parametrize("text", PAST_THE_LIMITS, ids=range(len(PAST_THE_LIMITS)))
def test_limits(text):
    assert PAST_THE_LIMITS[text] in failure(text).error_message


def test_chain_of_calls():
    helpers = (
        "@triton.jit\ndef inner(v):\n    return tl.sum(v, 2)\n@triton.jit\ndef outer(v):\n    return 1 + inner(v)\n"
    )
    places = [line.split(">:")[1] for line in str(failure("outer(v)", helpers)).splitlines() if ">:" in line]
    assert places[0].startswith("3:12: ")
    assert places[1:] == ["6:16: called from here", "10:5: called from here"]
