"""Triton's binding of cuBLAS, which benchmarks use as their yardstick."""

from types import SimpleNamespace

from naiad._cublas import CublasLt

nvidia = SimpleNamespace(cublas=SimpleNamespace(CublasLt=CublasLt))
