"""Naiad under Triton's name. _naiad_switch decides whether `import triton` finds this package."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

import naiad
from naiad import *  # noqa: F403
from naiad import _pytorch

# Libraries choose their code by this number; docs/compatibility.md explains it. The file beside this package
# declares the same to importlib.metadata, in the older format because wheels drop nested dist-info folders.
__version__ = "3.9.0"
__all__ = naiad.__all__


class _Submodules:
    """Makes each triton.X the very module naiad.X, so that there is one of every class."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith("triton."):
            return None
        own_name = "naiad" + name.removeprefix("triton")
        try:
            module = importlib.import_module(own_name)
        except ModuleNotFoundError as error:
            if not f"{own_name}.".startswith(f"{error.name}."):
                raise
            return None
        return ModuleSpec(name, _Submodules, origin=getattr(module, "__file__", None), loader_state=module)  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(placeholder: ModuleType) -> None:
        assert placeholder.__spec__ is not None
        sys.modules[placeholder.__name__] = placeholder.__spec__.loader_state


sys.meta_path.insert(0, _Submodules)
_pytorch.install()
errors = naiad.errors
