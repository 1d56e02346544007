"""Launches code as a foreign launcher does, with cuLaunchKernel alone: on the mock driver, in host memory."""

import ctypes
import functools
import os

from mock_driver import MOCK_FOLDER

# By the letters of PyTorch's static launcher, and by the types of a signature.
C_TYPES = {"i": ctypes.c_int32, "l": ctypes.c_int64, "f": ctypes.c_float, "d": ctypes.c_double}
C_TYPES |= {"i32": ctypes.c_int32, "i64": ctypes.c_int64, "fp32": ctypes.c_float, "fp64": ctypes.c_double}


@functools.cache
def _driver():
    """In a namespace of its own, so that nothing else in the process takes it for the real one."""
    new_namespace, dlmopen = ctypes.c_long(-1), ctypes.CDLL("libdl.so.2").dlmopen
    dlmopen.restype = ctypes.c_void_p
    library = ctypes.CDLL(None)
    library._handle = dlmopen(new_namespace, bytes(MOCK_FOLDER / "libcuda.so.1"), os.RTLD_NOW)
    context = ctypes.c_void_p()
    assert not library.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) and not library.cuCtxSetCurrent(context)
    return library


def mock_cubin(ptx, *_):
    return b"\x7fELF of " + ptx.encode()


def load(image, name, shared_bytes):
    module, function, dynamic_shared = ctypes.c_void_p(), ctypes.c_void_p(), 8
    assert not _driver().cuModuleLoadDataEx(ctypes.byref(module), image, 0, None, None)
    assert not _driver().cuModuleGetFunction(ctypes.byref(function), module, name.encode())
    assert not _driver().cuFuncSetAttribute(function, dynamic_shared, shared_bytes)
    return function.value


def launch(function, grid, warps, shared_bytes, types, arguments):
    values = [
        C_TYPES[kind](value) if kind in C_TYPES else ctypes.c_void_p(value.data_ptr())
        for kind, value in zip(types, arguments, strict=True)
    ]
    addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    shape = *grid, 32 * warps, 1, 1
    assert not _driver().cuLaunchKernel(ctypes.c_void_p(function), *shape, shared_bytes, None, addresses, None)
