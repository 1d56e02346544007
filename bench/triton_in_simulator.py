"""Check the simulator against PTX that Naiad did not write: an installed Triton's, for cards that are not here.

Run it under Triton, after `make test` has built the mock driver, through which the PTX reaches the simulator.
"""

import argparse
import ctypes
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from blackwell import CASES
from cardless import IS_NAIAD, Launch, launch_of
from run import worst_row_error
from workloads import Job

MAX_DYNAMIC_SHARED = 8  # a CUfunction_attribute


class MockDriver:
    def __init__(self, library: Path, card: int) -> None:
        self.library = ctypes.CDLL(str(library))
        context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), card)
        self.call("cuCtxSetCurrent", context)

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, name)(*arguments):
            raise RuntimeError(f"{name} gave error {status}")

    def load(self, ptx: str, name: str) -> ctypes.c_void_p:
        module, function, log = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.create_string_buffer(4096)
        options, values = (ctypes.c_int * 2)(5, 6), (ctypes.c_void_p * 2)(ctypes.addressof(log), len(log))
        if self.library.cuModuleLoadDataEx(ctypes.byref(module), ptx.encode(), 2, options, values):
            raise RuntimeError(log.value.decode())
        self.call("cuModuleGetFunction", ctypes.byref(function), module, name.encode())
        return function

    def tensor_map(self, descriptor: Any, layout: dict[str, Any]) -> Any:
        storage = ctypes.create_string_buffer(192)
        encoded = (ctypes.c_char * 128).from_buffer(storage, -ctypes.addressof(storage) % 64)
        rank, size = len(descriptor.shape), layout["elem_size"]
        wide, narrow = ctypes.c_uint64 * rank, ctypes.c_uint32 * rank
        self.call(
            "cuTensorMapEncodeTiled",
            encoded,
            size.bit_length() - 1,
            rank,
            ctypes.c_void_p(descriptor.base.data_ptr()),
            wide(*descriptor.shape[::-1]),
            wide(*(size * stride for stride in descriptor.strides[-2::-1])),
            narrow(*layout["block_size"][::-1]),
            narrow(*[1] * rank),
            0,
            layout["swizzle"],
            0,
            0,
        )
        return encoded

    def parameters(self, launch: Launch, compiled: Any) -> list[Any]:
        """An integer of any width can be read from the start of a 64-bit one."""
        values = dict(zip(launch.kernel.arg_names, launch.arguments, strict=False)) | launch.options
        layouts = iter(compiled.metadata.tensordesc_meta or ())
        parameters = []
        for name, kind in compiled.src.signature.items():
            value = values[name]
            if kind.startswith("tensordesc"):
                parameters += [
                    self.tensor_map(value, next(layouts)),
                    *map(ctypes.c_int64, (*value.shape, *value.strides)),
                ]
            elif kind == "fp32":
                parameters.append(ctypes.c_float(value))
            elif kind != "constexpr":
                parameters.append(ctypes.c_int64(value.data_ptr() if kind[0] == "*" else value))
        return [*parameters, ctypes.c_int64(), ctypes.c_int64()]  # two scratch areas, which these kernels do not use

    def run(self, launch: Launch, compiled: Any, ptx: str) -> None:
        function, facts = self.load(ptx, compiled.name), compiled.metadata
        parameters = self.parameters(launch, compiled)
        pointers = (ctypes.c_void_p * len(parameters))(*map(ctypes.addressof, parameters))
        self.call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED, facts.shared)
        self.call(
            "cuLaunchKernel",
            function,
            *(*launch.options["grid"], 1, 1)[:3],
            32 * facts.num_warps,
            1,
            1,
            facts.shared,
            None,
            pointers,
            None,
        )


def check(build: Callable[[str], Job], target: str, driver: MockDriver, strict: bool) -> str:
    """Gives the instructions that multiplied, or else those that moved data."""
    torch.manual_seed(0)
    job = build("cpu")
    launch = launch_of(job)
    compiled = launch.compile(target)
    ptx = compiled.asm["ptx"]
    if not strict:
        ptx = re.sub(r"^\{$", "{ //sim: lenient;", ptx, count=1, flags=re.M)
    for out in job.outputs:
        out.fill_(99)
    driver.run(launch, compiled, ptx)
    if not (error := worst_row_error(job)) <= job.tolerance:
        raise RuntimeError(f"a row is off by {error:.1e}")
    return " ".join(
        sorted(
            set(re.findall(r"\b(?:tcgen05\.mma|mma\.sync)\S*", ptx) or re.findall(r"\btcgen05\.(?:ld|st|cp)\S*", ptx))
        )
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression over the names of the kernels")
    parser.add_argument("--cards", type=int, nargs="+", default=[100, 120])
    parser.add_argument("--driver", type=Path, default=Path(__file__).parents[1] / "build/mock/libcuda.so.1")
    parser.add_argument("--strict", action="store_true", help="ask for the fences that Triton leaves out")
    args = parser.parse_args()
    if IS_NAIAD:
        parser.error("run this under Triton, and not under Naiad")
    from gluon_moves import MOVES

    os.environ["MOCK_CUDA_CARDS"] = ",".join(map(str, args.cards))
    results = []
    for index, card in enumerate(args.cards):
        driver = MockDriver(args.driver, index)
        cases = CASES | (MOVES if card // 10 == 10 else {})
        for name in filter(re.compile(args.only).search, cases):
            try:
                results.append("ok      " + check(cases[name], f"sm_{card}", driver, args.strict))
            except RuntimeError as error:
                results.append(f"FAILED  {error}")
            print(f"sm_{card} {name:22}{results[-1]}", flush=True)
    right = sum(result.startswith("ok") for result in results)
    print(f"{right} of {len(results)} right")
    return 0 if results and right == len(results) else 1


if __name__ == "__main__":
    sys.exit(main())
