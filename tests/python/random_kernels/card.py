"""Launches on a card, with all of a case's arrays in one block that travels once each way."""

import copy
import functools
from types import SimpleNamespace

import numpy as np
from harness import cuda, cuda_handle

from naiad import _cuda, _native
from naiad.tools.tensor_descriptor import TensorDescriptor

from .arrays import Array, arrays_in

GAP, FILLER = 256, 0xA5  # round each array, to catch stray stores
LEAST_BLOCK = 32 << 20


@functools.cache
def _block(size):
    """Kept, because allocating on a card that other processes use is slow."""
    return cuda_handle("cuMemAlloc_v2", size)


def _moved(argument, addresses):
    """It tells its true extent, so that the launch knows which arguments overlap."""
    if isinstance(argument, TensorDescriptor):
        descriptor = copy.copy(argument)
        descriptor.base = _moved(argument.base, addresses)
        return descriptor
    if not isinstance(argument, Array):
        return argument
    pointer = addresses[id(argument.storage)] + argument.offset
    down_and_up = {"shape": (argument.offset + 1, argument.storage.size - argument.offset + 1), "strides": (-1, 1)}
    whole = SimpleNamespace(__cuda_array_interface__={"data": (pointer, False), "typestr": "|u1", **down_and_up})
    return SimpleNamespace(base=whole, data_ptr=lambda: pointer, dtype=argument.dtype, shape=argument.shape)


def launches_on_card(case, on_launch):
    """Yields the arguments after each of the case's launches. `on_launch` is called when one has been queued."""
    arguments = case.fresh_arguments()
    storages = {id(array.storage): array.storage for array in arrays_in(arguments).values()}
    spans, size = {}, GAP
    for key, storage in storages.items():
        spans[key] = slice(size, size + storage.size)
        size += storage.size + -storage.size % GAP + GAP
    before = np.full(size, FILLER, np.uint8)
    for key, storage in storages.items():
        before[spans[key]] = storage

    with _cuda.on_current_device():
        block, after = _block(max(1 << size.bit_length(), LEAST_BLOCK)), np.empty_like(before)
        addresses = {key: block + span.start for key, span in spans.items()}
        moved = {name: _moved(argument, addresses) for name, argument in arguments.items()}
        for _ in range(case.launches):
            cuda("cuMemcpyHtoD_v2", block, before.ctypes.data, size)
            _native.Launcher.run(case.kernel, grid=case.grid, warmup=False, **moved, **case.options)
            on_launch()
            cuda("cuMemcpyDtoH_v2", after.ctypes.data, block, size)
            for key, storage in storages.items():
                storage[:], after[spans[key]] = after[spans[key]], FILLER
            if (after != FILLER).any():
                raise AssertionError("wrong answer:\na store fell outside every array")
            yield arguments
