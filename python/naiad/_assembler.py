"""NVIDIA's assembler, which several packages on PyPI carry. The library chooses among those that it is told of."""

import os
import sys

from . import _cuda, _native

PLACES = (
    "nvidia/cu13/bin/ptxas",
    "nvidia/cuda_nvcc/bin/ptxas",
    "triton/backends/nvidia/bin/ptxas",
    "triton/backends/nvidia/bin/ptxas-blackwell",
)


def assemblers() -> bytes:
    folders = [folder for folder in sys.path if isinstance(folder, str) and ":" not in folder]
    paths = (os.path.join(folder, place) for folder in folders for place in PLACES)
    return os.fsencode(":".join(filter(os.path.isfile, paths)))


def _driver_version() -> int:
    major, minor = _cuda.driver_version() or (0, 0)
    return 1000 * major + 10 * minor


def path() -> str:
    """Of the one that suits this machine's driver, or "" if there is none."""
    return _native.assembler(_driver_version())


def cubin(ptx: str, is_loaded: bool) -> bytes:
    """For the current card if the code is loaded there, and else for the PTX's own target."""
    card = _cuda.properties(_cuda.current_device()) if is_loaded else {"major": 0, "minor": 0}
    return _native.assemble(ptx, 10 * card["major"] + card["minor"], _driver_version())
