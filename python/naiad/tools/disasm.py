"""Machine code as text, by way of the CUDA toolkit's `cuobjdump`."""

import os
import subprocess
import tempfile

__all__ = ["extract", "get_sass"]


def extract(file_path: str | os.PathLike[str], fun: str | None) -> str:
    """The SASS of one function of a cubin, or with None of all."""
    program = os.environ.get("TRITON_CUOBJDUMP_PATH", "cuobjdump")
    return subprocess.check_output([program, "-sass", *(["-fun", fun] if fun else []), file_path], text=True)


def get_sass(cubin_asm: bytes, fun: str | None = None) -> str:
    with tempfile.NamedTemporaryFile(suffix=".cubin", buffering=0) as file:
        file.write(cubin_asm)
        return extract(file.name, fun)
