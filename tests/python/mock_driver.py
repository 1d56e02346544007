"""The stand-in for the CUDA driver that tests/c/mock builds. A process has one driver, so its tests get their own."""

import ctypes

import pytest
from harness import BUILD, run_python

MOCK_FOLDER = BUILD / "mock"
needs_mock = pytest.mark.skipif(not (MOCK_FOLDER / "libcuda.so.1").exists(), reason="the mock driver needs cuda.h")


class MockState(ctypes.Structure):
    """MockCuda of tests/c/mock/mock.h"""

    _fields_ = [
        ("capturing", ctypes.c_bool),
        ("assembler_error", ctypes.c_char_p),
        *((name, ctypes.c_int) for name in ("registers", "local_bytes", "modules", "retains", "launches")),
        ("last_stream", ctypes.c_void_p),
        ("waits", ctypes.c_int),
        ("dependent_launches", ctypes.c_int),
        ("encoded_maps", ctypes.c_int),
        ("last_ptx", ctypes.c_char_p),
        ("orderings", ctypes.c_char * 256),
    ]


def mock_state():
    """None if this process has the real driver."""
    state = getattr(ctypes.CDLL("libcuda.so.1"), "mock_cuda", None)
    if state is None:
        return None
    state.restype = ctypes.POINTER(MockState)
    return state().contents


def run_cases(path, **environment):
    if "LD_LIBRARY_PATH" in environment:
        environment["NAIAD_PTXAS"] = ""  # the mock would refuse its work
    done = run_python("-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", path, **environment)
    assert done.returncode == 0, done.stdout + done.stderr
