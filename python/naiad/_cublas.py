"""cuBLAS in the form of Triton's binding. Here it is PyTorch that calls it."""

from typing import Any


class CublasLt:
    """Products of PyTorch matrices, the second of which is given transposed."""

    def __init__(self, workspace: Any) -> None:
        import torch  # which has a workspace of its own

        self._one = torch.ones((), device=workspace.device)

    def matmul(self, a: Any, b: Any, c: Any) -> None:
        """c = a @ b.T"""
        import torch

        if a.element_size() == 1:
            torch._scaled_mm(a, b.T, self._one, self._one, out_dtype=c.dtype, use_fast_accum=True, out=c)
        else:
            torch.mm(a, b.T, out=c)
