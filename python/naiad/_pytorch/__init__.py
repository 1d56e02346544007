"""What PyTorch needs of Triton and has no hook for. Each of its modules is adapted as soon as it is loaded.

An adapter has the MODULE's name, `adapt`, and in OTHERWISE what is lost if PyTorch lacks something that it wraps.
"""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from . import artifacts, launchers, writes

ADAPTERS = {adapter.MODULE: adapter for adapter in (artifacts, launchers, writes)}


def _warn_of_unknown_pytorch(adapter: ModuleType, missing: str) -> None:
    warnings.warn(
        f"Naiad does not know this PyTorch, which has no {missing}. {adapter.OTHERWISE}", RuntimeWarning, stacklevel=2
    )


def _adapt(adapter: ModuleType, module: ModuleType) -> None:
    try:
        adapter.adapt(module)
    except AttributeError as error:
        _warn_of_unknown_pytorch(adapter, f"{error.name} in {adapter.MODULE}")


def _expect_modules(torch_folders: Sequence[str]) -> None:
    for name, adapter in ADAPTERS.items():
        _, *packages, last = name.split(".")
        if PathFinder.find_spec(last, [os.path.join(folder, *packages) for folder in torch_folders]) is None:
            _warn_of_unknown_pytorch(adapter, name)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == "torch._C":  # the first thing that PyTorch cannot do without
            _expect_modules(path)
        spec = PathFinder.find_spec(name, path, target) if name in ADAPTERS else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_adapt(module: ModuleType) -> None:
                execute(module)
                _adapt(ADAPTERS[name], module)

            spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec


def install() -> None:
    if "torch._C" in sys.modules:
        _expect_modules(sys.modules["torch"].__path__)
    for name, adapter in ADAPTERS.items():
        if name in sys.modules:
            _adapt(adapter, sys.modules[name])
    sys.meta_path.insert(0, _Finder)
