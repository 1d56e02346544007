"""The scripts of bench/, under Naiad."""

import importlib
import sys

import pytest
from harness import ROOT

import naiad
import naiad.tools.tensor_descriptor

torch = pytest.importorskip("torch")

# They are ordinary Triton code. Only they get Naiad under that name: PyTorch keeps whatever it finds there.
ALIASES = {"triton" + name: sys.modules["naiad" + name] for name in ("", ".language", ".tools.tensor_descriptor")}


def alias(patch):
    for name, module in ALIASES.items():
        patch.setitem(sys.modules, name, module)


with pytest.MonkeyPatch.context() as patch:
    alias(patch)
    patch.syspath_prepend(ROOT / "bench")
    run, workloads, spellings, blackwell = map(importlib.import_module, ("run", "workloads", "spellings", "blackwell"))


def compiled_at_full_size(build, target="sim"):
    """A function from options to the row's kernel, by default for an H100. Nothing runs, so no array is filled."""
    calls = []
    with pytest.MonkeyPatch.context() as patch:
        alias(patch)
        patch.setattr(naiad.JITFunction, "run", lambda *args, **named: calls.append((args, named)))
        for module in workloads, spellings:
            patch.setattr(module, "randn", lambda device, dtype, *shape: torch.empty(shape, dtype=dtype))
        build("cpu", "gpu").launch()
    ((args, named),) = calls

    def compile_with(**options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("NAIAD_TARGET", target)
            return naiad.JITFunction.run(*args, **named | options | {"warmup": True})

    return compile_with
