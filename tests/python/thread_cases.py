"""Threads that launch the same kernels at once, while another changes all that a launch reads. It needs no pytest.

With the argument `card`, the arrays are on the mock driver's. It prints whether there is a GIL.
"""

import ctypes
import gc
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import naiad
import naiad.language as tl
from naiad import _arrays, _cuda, _native

THREADS, LAUNCHES = 6, int(sys.argv[2])
ON_CARD = sys.argv[1] == "card"
OFFSET = tl.constexpr(1000)
grid, factors = [1], [2, 3]


@naiad.jit
def fill(out, value, FACTORS: tl.constexpr, NAME: tl.constexpr):
    tl.store(out + tl.arange(0, 4), value * FACTORS[0] + len(NAME) + OFFSET)


class Tensor:
    """Four numbers, with the methods by which the extension reads PyTorch's."""

    shape, is_cpu = [4], not ON_CARD

    def __init__(self, dtype, element):
        self.dtype, self.values = dtype, (element * 4)()

    def data_ptr(self):
        return ctypes.addressof(self.values)

    def element_size(self):
        return ctypes.sizeof(self.values) // 4

    def stride(self):
        return (1,)

    def get_device(self):
        return 0 if ON_CARD else -1

    def untyped_storage(self):
        return SimpleNamespace(data_ptr=self.data_ptr, nbytes=lambda: ctypes.sizeof(self.values))


def register():
    _arrays.quick_arrays[Tensor] = _arrays._pointer_types, lambda device: 0, None


def launch(thread):
    out = Tensor(*[("int32", ctypes.c_int32), ("float64", ctypes.c_double)][thread % 2])
    _arrays.pointer_type_of(out.dtype)
    start.wait()
    for value in range(LAUNCHES):
        name = "x" * (thread % 3)
        compiled = fill[grid](out, value, factors, NAME=name)
        assert list(out.values) == [2 * value + len(name) + 1000] * 4 and bool(compiled.function) == ON_CARD


def disturb():
    """Each change leaves the results as they were."""
    global OFFSET
    start.wait()
    for turn in itertools.takewhile(lambda _: not finished.wait(0.0001), itertools.count(1)):
        OFFSET, grid[:], factors[:], Tensor.shape[:] = tl.constexpr(int("1000")), [1] * (1 + turn % 3), [2, 3], [4]
        fill.pre_run_hooks[:] = [lambda *args, **kwargs: None] * (turn % 3)
        register()
        if turn % 50 == 0:
            fill._forget()
            _native.watch_launches(turn % 100 == 0)
        if turn % 400 == 0:
            _native.restart()
            gc.collect()


register()
assert not ON_CARD or _cuda.available()
sys.setswitchinterval(1e-5)
start, finished = threading.Barrier(THREADS + 1), threading.Event()
with ThreadPoolExecutor(THREADS + 1) as pool:
    disturbance = pool.submit(disturb)
    try:
        list(pool.map(launch, range(THREADS)))
    finally:
        finished.set()
    disturbance.result()
print(getattr(sys, "_is_gil_enabled", lambda: True)())
