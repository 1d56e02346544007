"""One array under two names: which launches get the code for arguments that overlap."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import naiad
import naiad.language as tl
from naiad import _arrays
from naiad.tools.tensor_descriptor import TensorDescriptor


@pytest.fixture(autouse=True)
def _simulate(monkeypatch):
    monkeypatch.setenv("NAIAD_TARGET", "sim")


@naiad.jit(do_not_specialize=["a", "b", "out"])
def add(a, b, out):
    i = tl.arange(0, 4)
    tl.store(out + i, tl.load(a + i) + tl.load(b + i))


def takes_fast_code(*arrays):
    """Whether a launch would run the code of one on separate arrays."""
    return add.warmup(*arrays) is add.warmup(*(torch.zeros(4) for _ in arrays))


@pytest.fixture(params=["numpy", "torch", "torch without DLPack's functions", "subclass"])
def pool(request, monkeypatch):
    if request.param == "numpy":
        return np.zeros(64, np.float32)
    if request.param == "subclass":
        return torch.zeros(64).as_subclass(type("Marked", (torch.Tensor,), {}))
    _arrays.describe(torch.zeros(1))
    if request.param != "torch":
        monkeypatch.setitem(_arrays.quick_arrays, torch.Tensor, (*_arrays.quick_arrays[torch.Tensor][:2], None))
    return torch.zeros(64)


def test_views_of_one_buffer_overlap_only_if_their_spans_do(pool):
    rows, other = pool.reshape(8, 8), pool * 0
    assert takes_fast_code(pool[:4], pool[4:8], pool[8:12])
    assert takes_fast_code(pool, pool, other), "both are only read"
    assert takes_fast_code(rows[:2, :4], other, pool[12:16])
    assert not takes_fast_code(rows[:2, :4], other, pool[11:15])
    assert not takes_fast_code(other, pool[8:12], rows[:, 0])
    assert not takes_fast_code(other, pool, pool)


def test_a_view_of_one_element_stands_for_its_whole_storage(pool):
    assert not takes_fast_code(pool[:1], pool * 0, pool[2:6])
    assert takes_fast_code(pool[:1], pool[1:2], pool * 0)


def test_reversed_and_empty_arrays():
    pool, other = np.zeros(64, np.float32), np.zeros(4, np.float32)
    assert not takes_fast_code(pool[20:10:-1], other, pool[8:12])
    assert takes_fast_code(pool[20:11:-1], other, pool[8:12])
    tensor = torch.zeros(8)
    assert takes_fast_code(tensor[4:4], torch.zeros(0), tensor)


def test_wrappers_keep_their_array_s_span():
    words = torch.zeros(16, dtype=torch.int32)
    first, second, third = (naiad.reinterpret(words[at : at + 4], tl.float32) for at in (0, 4, 6))
    assert takes_fast_code(first, first, second)
    assert not takes_fast_code(first, third, second)


def test_an_object_that_poses_as_a_tensor_goes_by_its_strides_if_it_has_any():
    def posing(tensor, *names):
        return SimpleNamespace(**{name: getattr(tensor, name) for name in ("data_ptr", "dtype", "device", *names)})

    pool = torch.zeros(16)
    first, second, third = (posing(pool[at : at + 4], "shape", "stride", "element_size") for at in (0, 4, 6))
    assert takes_fast_code(first, first, second)
    assert not takes_fast_code(first, third, second)
    assert not takes_fast_code(first, first, posing(pool[4:8]))


def test_a_relaunch_looks_at_its_own_arguments():
    x, y = np.ones(4, np.float32), np.ones(4, np.float32)
    compiled = add.warmup(*[naiad.MockTensor(tl.float32)] * 3)
    assert compiled[(1,)](x, x, y) is compiled
    in_place = compiled[(1,)](x, y, y)
    assert in_place is add.warmup(x, y, y) is not compiled
    assert in_place[(1,)](y, y, x) is compiled
    assert compiled[(1,)](x.ctypes.data, x, y) is not compiled, "nothing is known of a bare address"
    assert y.tolist() == [12] * 4


@naiad.jit
def move_block(pair):
    pair[1].store([0, 0], pair[0].load([0, 0]))


def test_descriptors_in_a_tuple_go_by_their_own_shapes():
    def variant(source, destination, rows=8):
        return move_block.warmup(tuple(TensorDescriptor(x, [rows, 8], [8, 1], [8, 8]) for x in (source, destination)))

    pool = torch.zeros(32, 8)
    fast = variant(torch.zeros(8, 8), torch.zeros(8, 8))
    assert variant(pool, pool[8:]) is fast
    assert variant(pool[:2], pool[8:10], rows=9) is not fast


@naiad.jit
def rotate(arrays):
    for k in tl.static_range(len(arrays)):
        tl.store(arrays[k], tl.load(arrays[k - 1]))


def test_many_ways_to_overlap_make_few_variants():
    arrays = [torch.zeros(4) for _ in range(5)]
    variants = {rotate.warmup(chosen) for chosen in itertools.product(arrays, repeat=5)}
    assert 2 < len(variants) <= 8


@naiad.jit
def reverse(x, y, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(y + (N - 1 - i), tl.load(x + i))


def test_a_compiled_kernel_remembers_how_its_arguments_overlapped():
    x = torch.zeros(1024)
    for compiled in reverse.warmup(x, x.clone(), 1024), reverse.warmup(x, x, 1024):
        assert compiled._kernel.compile(naiad._native.parse_target("sim"), compiled._arguments) is compiled
