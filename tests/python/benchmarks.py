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
    run, workloads, spellings = map(importlib.import_module, ("run", "workloads", "spellings"))


def compiled_at_full_size(build, **options):
    """For an H100. Nothing runs, so the large arrays are never touched."""
    launch = naiad.JITFunction.run

    def compile_only(*args, **named):
        return launch(*args, **named | options | {"warmup": True})

    with pytest.MonkeyPatch.context() as patch:
        alias(patch)
        patch.setenv("NAIAD_TARGET", "sim")
        patch.setattr(naiad.JITFunction, "run", compile_only)
        for module in workloads, spellings:
            patch.setattr(module, "randn", lambda device, dtype, *shape: torch.empty(shape, dtype=dtype))
        return build("cpu", "gpu").launch()
