"""Cubins from ptxas: which assembler makes them, and that the cache then spares all assembling."""

import shutil
import subprocess

import pytest
from harness import run_python
from mock_driver import MOCK_FOLDER, needs_mock

import naiad
import naiad.language as tl
from naiad import _assembler, _cuda
from naiad.backends.compiler import GPUTarget
from naiad.compiler import ASTSource

PROGRAM = """
import ctypes, naiad, naiad.language as tl
from naiad import _cuda

@naiad.jit
def put(out: tl.pointer_type(tl.int32)):
    tl.store(out, 7)

with _cuda.on_current_device():
    out, result = _cuda.call_driver("allocate", 4), ctypes.c_int()
    put[(1,)](out)
    download = ctypes.CDLL("libcuda.so.1").cuMemcpyDtoH_v2
    assert not download(ctypes.byref(result), ctypes.c_uint64(out), ctypes.c_size_t(4))
print(result.value)
"""
STORE_IF_FIRST = "tl.store(out + tl.program_id(0), 7, tl.program_id(0) == 0)"
# The mock driver takes its output for a cubin.
STAND_IN = """#!/bin/sh
[ "$1" = --version ] && echo "Cuda compilation tools, release {version}, V{version}.1" && exit
echo {version} $2 >> calls
{work}
"""


class Machine:
    def __init__(self, folder):
        self.folder, self.assemblers = folder, []
        (folder / "program.py").write_text(PROGRAM)

    def install(self, version, work=r"printf '\177ELF of '; cat"):
        path = self.folder / f"ptxas-{version}"
        path.write_text(STAND_IN.format(version=version, work=work))
        path.chmod(0o755)
        self.assemblers.append(str(path))

    def run(self, cache="cache", **environment):
        """The stand-ins' calls."""
        (self.folder / "calls").write_text("")
        if self.assemblers:
            environment |= {"LD_LIBRARY_PATH": str(MOCK_FOLDER), "NAIAD_PTXAS": ":".join(self.assemblers)}
        done = run_python("program.py", cwd=self.folder, NAIAD_CACHE_DIR=cache, **environment)
        assert (done.stdout, done.stderr) == ("7\n", "")
        return (self.folder / "calls").read_text().splitlines()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@needs_mock
def test_a_moved_cache_needs_no_assembling(machine):
    machine.install("12.8")
    assert machine.run() == ["12.8 -arch=sm_90a"]
    (machine.folder / "cache").rename(machine.folder / "moved")
    assert machine.run("moved", CUDA_DISABLE_PTX_JIT="1") == []
    assert machine.run("moved", MOCK_CUDA_CARDS="89") == ["12.8 -arch=sm_89"]
    machine.install("13.0")
    assert machine.run("moved") == ["13.0 -arch=sm_90a"]


@needs_mock
@pytest.mark.parametrize(
    ("driver", "installed", "chosen"),
    [
        (13000, ["13.4", "12.9", "12.8"], ["12.9"]),
        (12040, ["13.0", "12.9", "12.8"], ["12.8"]),
        (12090, ["11.8", "13.0"], []),
    ],
)
def test_the_assembler_suits_the_driver(driver, installed, chosen, machine):
    for version in installed:
        machine.install(version)
    assert [call.split()[0] for call in machine.run(MOCK_CUDA_VERSION=str(driver))] == chosen


@needs_mock
@pytest.mark.parametrize("work", ["exit 1", "true", r"printf '\177ELF for another driver'"])
def test_the_driver_assembles_what_ptxas_does_not(work, machine):
    machine.install("13.0", work)
    assert len(machine.run()) == 1


@needs_mock
def test_the_two_schedules_of_a_first_launch_are_assembled_at_once(machine):
    (machine.folder / "program.py").write_text(
        PROGRAM.replace("put[(1,)]", "put[(4096,)]").replace("tl.store(out, 7)", STORE_IF_FIRST)
    )
    # Each waits for the other to start, and says if it gives up.
    meet = "for i in $(seq 200); do [ $(wc -l < calls) = 2 ] && break; sleep 0.1; done"
    machine.install("13.0", rf"{meet}; [ $i = 200 ] && echo alone >> calls; printf '\177ELF of '; cat")
    assert machine.run() == ["13.0 -arch=sm_90a"] * 2


@pytest.mark.skipif(not (_cuda.available() and _assembler.path()), reason="needs a card and ptxas")
def test_a_card_runs_a_cached_kernel_with_no_assembler_of_its_own(machine):
    machine.run()
    machine.run(CUDA_DISABLE_PTX_JIT="1", CUDA_CACHE_DISABLE="1")


def test_triton_s_variable_places_the_cache(tmp_path):
    program = "import os, naiad; del os.environ['NAIAD_CACHE_DIR']; print(naiad.knobs.cache.dir)"
    assert run_python("-c", program, TRITON_CACHE_DIR=str(tmp_path)).stdout == f"{tmp_path}/naiad\n"


@naiad.jit
def move(source, out):
    tl.store(out + tl.arange(0, 64), source.load([0]))


@naiad.jit
def put(out):
    tl.store(out, 7)


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
def test_a_compiled_kernel_gives_its_cubin(tmp_path):
    target = GPUTarget("cuda", 90, 32)
    asm = naiad.compile(ASTSource(put, {"out": "*i32"}), target).asm
    command = [_assembler.path(), "-v", "-arch=sm_90a", "-o", "/dev/fd/1", "-"]
    with open(tmp_path / "put.cubin", "wb") as cubin:
        subprocess.run(command, input=asm["ptx"].encode(), stdout=cubin, check=True)
    assert "cubin" in asm and asm["cubin"] == (tmp_path / "put.cubin").read_bytes()

    asm = naiad.compile(ASTSource(move, {"source": "tensordesc<fp32[64]>", "out": "*fp32"}), target).asm
    assert "cubin" not in asm
    with pytest.raises(KeyError, match="compile with plain_launch"):
        asm["cubin"]
