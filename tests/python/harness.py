"""What conftest.py's fixtures are made of."""

import copy
import ctypes
import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import naiad
from naiad import _arrays, _cuda, _native
from naiad._parameters import rebuild_tuple
from naiad.language._types import from_signature
from naiad.tools.tensor_descriptor import TensorDescriptor

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("NAIAD_TEST_BUILD", ROOT / "build"))
HOST_TARGETS = ("check", "sim", "sim:sm_80", "cpu")
CARD_TARGETS = ("gpu", "gpu:sm_80")
# Between them, they have all that Ada and Blackwell get and the targets above lack. A card runs what it can of them.
LATER_ARCHES = ("sm_89", "sm_90_plain", "sm_120")
LATER_TARGETS = [f"{where}:{arch}" for where in ["sim"] + ["gpu"] * _cuda.available() for arch in LATER_ARCHES]
# The code that is shown has these only if they are forced.
GRID_SCHEDULES = "merging", "tile-merging", "splitting", "clusters", "lone-pipelining"
OPTIMIZATIONS = re.findall(r'X\(\w+, +"(.+)"\)', (ROOT / "src/gpu/schedule/options.h").read_text())

needs_card = pytest.mark.skipif(not _cuda.available(), reason="there is no card")


def is_on_card(target):
    return target.partition(":")[0] == "gpu"


class Target:
    def __init__(self, name):
        self.name = name
        self.on_card = is_on_card(name)
        self.torch_device = "cuda" if self.on_card else "cpu"


def run_python(*arguments, cwd=None, extra_path=None, **environment):
    """Run a fresh interpreter that finds this Naiad, and has the default target unless told otherwise."""
    path = os.pathsep.join(str(folder) for folder in (Path(naiad.__file__).parents[1], extra_path) if folder)
    inherited = {name: value for name, value in os.environ.items() if name != "NAIAD_TARGET"}
    environment = {**inherited, "PYTHONPATH": path, **environment}
    return subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=cwd, env=environment, capture_output=True, text=True
    )


def run(*command, status=0, cwd=None, stdin=None, **environment):
    """Run a program, which must end with this status."""
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, input=stdin, env=os.environ | environment)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def run_tool(*words, **options):
    return run(BUILD / "naiad", *words, **options)


class Assembler:
    """Runs ptxas in the background, and remembers across runs which texts it has passed."""

    program = shutil.which("ptxas")
    MAX_RUNNING = 4

    def __init__(self, folder):
        self.folder = folder
        self.running = {}

    def start(self, ptx):
        passed = self.folder / hashlib.sha256(ptx.encode()).hexdigest()
        if not self.program or passed.exists() or passed in self.running:
            return
        for _, process in list(self.running.values())[: -self.MAX_RUNNING]:
            process.wait()
        source = passed.with_suffix(f".{os.getpid()}.ptx")
        source.write_text(ptx)
        arch = re.search(r"^\.target\s+(\w+)", ptx, re.MULTILINE)[1]
        with source.with_suffix(".log").open("w") as log:
            command = [self.program, f"--gpu-name={arch}", "--output-file", os.devnull, source]
            self.running[passed] = source, subprocess.Popen(command, stdout=log, stderr=log)

    def finish(self):
        """Errors, and the C75xx notes with which ptxas reports that it serialised wgmma."""
        complaints = []
        for passed, (source, process) in self.running.items():
            status, log = process.wait(), source.with_suffix(".log")
            messages = log.read_text()
            log.unlink()
            if status or re.search(r"C75\d\d", messages):
                complaints.append(f"ptxas, on {source}:\n{messages[:2000]}")
            else:
                source.unlink()
                passed.touch()
        self.running.clear()
        return complaints


def cuda(name, *arguments):
    """Call the driver as a user's program would, apart from Naiad's binding. Integers are passed as 64 bits."""
    status = ctypes.CDLL("libcuda.so.1")[name](*(ctypes.c_uint64(x) if isinstance(x, int) else x for x in arguments))
    if status:
        raise RuntimeError(f"{name} failed with CUDA error {status}")


def cuda_handle(name, *arguments):
    """The address or handle that a call stores through its first parameter."""
    result = ctypes.c_uint64()
    cuda(name, ctypes.byref(result), *arguments)
    return result.value


class CardCopies:
    """Copies of host storages on the card. Each keeps its alignment, and ends where its allocation does."""

    def __init__(self):
        self.copies = {}

    def replace(self, value):
        if isinstance(value, tuple):
            return rebuild_tuple(value, map(self.replace, value))
        if isinstance(value, TensorDescriptor):
            descriptor = copy.copy(value)
            descriptor.base = self.replace(value.base)
            return descriptor
        array = _arrays.describe(value) if hasattr(value, "shape") and not isinstance(value, np.generic) else None
        if array is None or array.device != _arrays.ON_HOST:
            return value
        if array.begin not in self.copies:
            skew = array.begin % 16
            allocation = cuda_handle("cuMemAlloc_v2", max(skew + array.size, 1))
            cuda("cuMemcpyHtoD_v2", allocation + skew, array.begin, array.size)
            self.copies[array.begin] = allocation, allocation + skew, array.size
        address = self.copies[array.begin][1] + array.address - array.begin
        device = SimpleNamespace(type="cuda", index=_cuda.current_device())
        return SimpleNamespace(data_ptr=lambda: address, dtype=from_signature(array.type).element_ty, device=device)

    def copy_back(self):
        cuda("cuCtxSynchronize")
        for begin, (allocation, address, size) in self.copies.items():
            result = ctypes.create_string_buffer(size)
            cuda("cuMemcpyDtoH_v2", result, address, size)
            if result.raw != ctypes.string_at(begin, size):  # which may be read-only
                ctypes.memmove(begin, result, size)
            cuda("cuMemFree_v2", allocation)


def launch_on_card(function, *args, **kwargs):
    """JITFunction.run, with host arrays moved to the card for the launch."""
    copies = CardCopies()
    with _cuda.on_current_device():
        try:
            moved = {name: copies.replace(value) for name, value in kwargs.items()}
            return _native.Launcher.run(function, *copies.replace(args), **moved)
        finally:
            copies.copy_back()
