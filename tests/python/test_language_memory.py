"""Block pointers, tensor descriptors, atomics and hints."""

import numpy as np
import pytest
from kernel_text import kernel_from

from naiad import _native
from naiad.tools.tensor_descriptor import TensorDescriptor


def test_block_pointer_pads_and_clips(target):
    kernel = kernel_from(
        "x, seen, out",
        """
        source = tl.make_block_ptr(x, (5, 6), (1, 5), (-1, 2), (8, 8), (0, 1))
        tile = tl.load(source, boundary_check=(0, 1), padding_option="nan")
        tl.store(tl.make_block_ptr(seen, (8, 8), (8, 1), (0, 0), (8, 8), (1, 0)), tile)
        tl.store(tl.make_block_ptr(out, 5, 1, 2, 8, 0), 1.5, boundary_check=(0,))
        """,
    )
    x = np.arange(30, dtype=np.float32).reshape(6, 5)
    seen, out = np.zeros((8, 8), np.float32), np.zeros(12, np.float16)
    kernel[(1,)](x, seen, out)
    np.testing.assert_array_equal(seen, np.pad(x.T[:, 2:], ((1, 2), (0, 4)), constant_values=np.nan))
    assert out.tolist() == [0, 0, 1.5, 1.5, 1.5] + [0] * 7


def test_descriptors_made_on_the_host_and_in_the_kernel(target):
    kernel = kernel_from(
        "source, out, row_stride, column_stride",
        """
        copy = tl.make_tensor_descriptor(out, source.shape, [row_stride, column_stride], source.block_shape)
        for row in range(0, source.shape[0], source.block_shape[0]):
            copy.store([row, 0], source.load([row - 1, 4]) + source.strides[0])
        """,
    )
    x = np.arange(120, dtype=np.float32).reshape(10, 12)
    out = np.zeros((11, 12), np.float32)
    kernel[(1,)](TensorDescriptor.from_tensor(x, [4, 16]), out, 12, 1)
    np.testing.assert_array_equal(out[:10], np.pad(x[:9, 4:], ((1, 0), (0, 4))) + 12)
    assert not out[10].any()


def test_descriptor_gathers_and_scatters_rows(target):
    kernel = kernel_from(
        "x, out",
        """
        rows = tl.arange(0, 8)
        source = tl.make_tensor_descriptor(x, [6, 8], [8, 1], [1, 8])
        tl.make_tensor_descriptor(out, [7, 8], [8, 1], [1, 8]).scatter(source.gather(6 - rows, 4), rows, 0)
        """,
    )
    x, out = np.arange(48, dtype=np.int32).reshape(6, 8), np.full((8, 8), -1, np.int32)
    kernel[(1,)](x, out)
    np.testing.assert_array_equal(out[:7], np.pad(x[::-1, 4:], ((1, 0), (0, 4))))
    assert (out[7] == -1).all()


@pytest.mark.parametrize(
    "kind, dtype, reference",
    [("add", np.float32, np.add), ("xor", np.int64, np.bitwise_xor), ("max", np.float16, np.maximum)],
)
def test_descriptor_atomics(target, kind, dtype, reference):
    kernel = kernel_from(
        "x, out",
        f"""
        tile = tl.load(x + tl.program_id(0) * 32 + tl.arange(0, 32))
        tl.make_tensor_descriptor(out, [24], [1], [32]).atomic_{kind}([0], tile)
        """,
    )
    x = np.random.default_rng(0).integers(-50, 50, (4, 32)).astype(dtype)
    out = x[3].copy()
    kernel[(3,)](x, out)
    np.testing.assert_array_equal(out, np.concatenate([reference.reduce(x)[:24], x[3, 24:]]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_atomic_extremes_of_floats(target, dtype):
    kernel = kernel_from(
        "x, low, high, old",
        """
        i = tl.arange(0, 64)
        tl.store(old + i, tl.atomic_max(high + i, tl.load(x + i), sem="relaxed", scope="cta"))
        tl.atomic_min(low + i, tl.load(x + i), mask=i < 60)
        """,
    )
    values = np.array([-np.inf, -2.5, -1e-30, -0.0, 0.0, 1e-30, 3.0, np.inf], dtype)
    x, start = np.repeat(values, 8), np.tile(values, 8)
    low, high, old = start.copy(), start.copy(), np.zeros_like(x)
    kernel[(1,)](x, low, high, old)
    np.testing.assert_array_equal(old, start)
    np.testing.assert_array_equal(high, np.maximum(x, start))
    np.testing.assert_array_equal(low, np.where(np.arange(64) < 60, np.minimum(x, start), start))


def test_compare_and_swap(target):
    kernel = kernel_from("x, old", "i = tl.arange(0, 4)\ntl.store(old + i, tl.atomic_cas(x + i, 2, i + 10))")
    x, old = np.array([2, 1, 2, 3], np.int64), np.zeros(4, np.int64)
    kernel[(1,)](x, old)
    assert (x.tolist(), old.tolist()) == ([10, 1, 12, 3], [2, 1, 2, 3])


@pytest.mark.parametrize(
    "hint", ["n = tl.multiple_of(n, 8)", "tl.multiple_of(n, 8)", "tl.multiple_of(input=n, values=[8])"]
)
def test_hints_take_effect_as_bare_statements(hint):
    """The checking interpreter tests a promise only if its value is used."""
    kernel = kernel_from("out, n", f"for _ in range(2):\n    {hint}\n    tl.store(out, n)")
    out = np.zeros(1, np.int32)
    kernel[(1,)](out, 24)
    assert out[0] == 24
    with pytest.warns(RuntimeWarning, match="false hint: multiple_of promises 8, but 25") as warnings:
        kernel[(1,)](out, 25)
    assert out[0] == 25 and len(warnings) == 1


def test_hint_in_a_branch_does_not_outlive_it():
    kernel = kernel_from("out, n", "if n % 8 == 0:\n    tl.multiple_of(n, 8)\ntl.store(out, n)")
    out = np.zeros(1, np.int32)
    kernel[(1,)](out, 25)
    assert out[0] == 25


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.float16, np.uint32, np.float64])
@pytest.mark.parametrize("size", [1, 300])
def test_atomic_loads_and_stores(any_target, dtype, size):
    kernel = kernel_from(
        "x: tl.const, y, N: tl.constexpr",
        """
        i = tl.arange(0, N)
        tl.atomic_store(y + i, tl.atomic_load(x + i, i % 3 != 1, "relaxed", "sys"), i % 3 != 1)
        (y + N).atomic_store(x.atomic_load(), sem="relaxed", scope="cta")
        """,
    )
    x, y = (np.arange(size) % 7 - 3).astype(dtype), np.ones(size + 1, dtype)
    kernel[(1,)](x, y, size)
    np.testing.assert_array_equal(y, [*np.where(np.arange(size) % 3 != 1, x, 1), x[0]])


def test_atomic_poll_gives_up_at_its_timeout(target):
    kernel = kernel_from(
        "flags, out, timeout",
        """
        i = tl.arange(0, 256)
        tl.store(out + i, tl.atomic_poll(flags + i, i, timeout_ns=timeout))
        tl.store(out + 256, tl.atomic_poll(flags + 3, 3, "relaxed"))
        tl.store(out + 257, tl.atomic_poll(flags, 1, timeout_ns=0))
        """,
    )
    flags, out = np.arange(256, dtype=np.int16) & ~8, np.zeros(258, np.bool_)
    kernel[(1,)](flags, out, 2000)
    assert out.tolist() == [*(np.arange(256) & 8 == 0), True, False]


def test_atomic_poll_waits_for_a_later_program(monkeypatch, request):
    monkeypatch.setenv("NAIAD_TARGET", "sim")
    monkeypatch.setenv("NAIAD_SIM_SEED", "1")
    _native.restart()
    request.addfinalizer(lambda: (monkeypatch.undo(), _native.restart()))
    kernel = kernel_from(
        "flag, payload, out",
        """
        i = tl.arange(0, 256)
        if tl.program_id(0) == 0:
            tl.atomic_poll(flag, 1)
            tl.store(out + i, tl.load(payload + 255 - i))
        else:
            tl.store(payload + i, i)
            tl.atomic_store(flag, 1)
        """,
    )
    out = np.zeros(256, np.int32)
    kernel[(2,)](np.zeros(1, np.int32), np.zeros(256, np.int32), out)
    np.testing.assert_array_equal(out, np.arange(256)[::-1])
