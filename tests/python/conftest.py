"""A test that takes the `target` fixture runs once on each target, and writes its launches with host arrays.

On a card those arrays are copied over and back. Whatever PTX a test compiles must also satisfy ptxas.
The `linalg` fixture sends launches through MLIR instead, in each form, and `any_target` does both.
`ptx_target` leaves out cpu, which runs no PTX. Without any of these, host arrays go to the checking interpreter.
"""

import functools
import os
import shutil
import tempfile

import miscompiles
import mlir
import pytest
from harness import CARD_TARGETS, HOST_TARGETS, Assembler, Target, launch_on_card
from mock_driver import MOCK_FOLDER

import naiad
from naiad import _cuda, _kernel, _native

_cache = tempfile.TemporaryDirectory(prefix="naiad-tests-")
os.environ.update(NAIAD_VERIFY="1", NAIAD_TARGET="check", NAIAD_CACHE_DIR=_cache.name)
for _name in ("NAIAD_ARCH", "TRITON_INTERPRET", "TRITON_DEBUG"):
    os.environ.pop(_name, None)


def pytest_configure():
    """Where the tools are promised, as in CI, no check may be skipped for want of one."""
    missing = [tool for tool in ("ptxas", "cuobjdump") if not shutil.which(tool)]
    missing += [] if (MOCK_FOLDER / "libcuda.so.1").exists() else ["the mock driver"]
    if missing and os.environ.get("NAIAD_TEST_NEEDS_CUDA_TOOLS"):
        raise pytest.UsageError(f"NAIAD_TEST_NEEDS_CUDA_TOOLS is set, but these are missing: {', '.join(missing)}")


def pytest_report_header():
    card = "yes" if _cuda.available() else "none"
    return f"card: {card}; ptxas: {Assembler.program or 'none, so PTX is not assembled'}"


@pytest.fixture(scope="session")
def assembler(request, tmp_path_factory):
    cache = getattr(request.config, "cache", None)
    return Assembler(cache.mkdir("assembled") if cache else tmp_path_factory.mktemp("assembled"))


@pytest.fixture(autouse=True)
def _assemble_all_ptx(assembler, monkeypatch):
    wrap = _kernel.Kernel.wrap

    def wrap_and_assemble(kernel, target, arguments, info):
        compiled = wrap(kernel, target, arguments, info)
        if compiled._info.ptx:
            miscompiles.require_none(compiled._info.ptx)
            assembler.start(compiled._info.ptx)
        return compiled

    monkeypatch.setattr(_kernel.Kernel, "wrap", wrap_and_assemble)
    yield
    if complaints := assembler.finish():
        pytest.fail("\n".join(complaints), pytrace=False)


TARGETS = HOST_TARGETS + (CARD_TARGETS if _cuda.available() else ())


@pytest.fixture(params=TARGETS)
def target(request, monkeypatch):
    yield from _launching_on(Target(request.param), monkeypatch)


@pytest.fixture(params=[name for name in TARGETS if name != "cpu"])
def ptx_target(request, monkeypatch):
    yield from _launching_on(Target(request.param), monkeypatch)


@pytest.fixture(params=mlir.FORMS)
def linalg(request, monkeypatch):
    yield from _launching_on(Target(request.param), monkeypatch)


@pytest.fixture(params=TARGETS + mlir.FORMS)
def any_target(request, monkeypatch):
    yield from _launching_on(Target(request.param), monkeypatch)


def _launching_on(chosen, monkeypatch):
    if chosen.name in mlir.FORMS:
        if not mlir.find_tools():
            pytest.skip("MLIR's tools are not installed")
        monkeypatch.setenv("NAIAD_TARGET", "check")  # for the translation
        monkeypatch.setattr(naiad.JITFunction, "run", functools.partialmethod(mlir.launch_in_mlir, form=chosen.name))
        yield chosen
        return
    if not chosen.on_card:
        monkeypatch.setenv("NAIAD_TARGET", chosen.name)
        yield chosen
        return
    monkeypatch.delenv("NAIAD_TARGET")
    monkeypatch.setattr(naiad.JITFunction, "run", launch_on_card)
    if chosen.name == "gpu":
        yield chosen
        return
    monkeypatch.setenv("NAIAD_ARCH", chosen.name.removeprefix("gpu:"))
    _native.restart()
    yield chosen
    monkeypatch.delenv("NAIAD_ARCH")
    _native.restart()
