"""Compile a workload for a card that the machine lacks, under whichever compiler `import triton` finds."""

import os
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest import mock

import triton
from triton.backends.compiler import GPUTarget
from workloads import Job

IS_NAIAD = triton.jit.__module__.startswith("naiad")


@dataclass
class Launch:
    kernel: Any
    arguments: tuple[Any, ...]
    options: dict[str, Any]

    def compile(self, target: str) -> Any:
        """`target` is a name such as sm_100a. Triton always takes the card's own instructions."""
        if IS_NAIAD:
            os.environ["NAIAD_TARGET"] = f"sim:{target}"
        else:
            arch = int(target.removeprefix("sm_").removesuffix("a"))
            triton.runtime.driver.set_active(
                SimpleNamespace(
                    get_current_device=lambda: arch,
                    get_current_stream=lambda _: 0,
                    get_current_target=lambda: GPUTarget("cuda", arch, 32),
                )
            )
        return self.kernel.run(*self.arguments, **self.options | {"warmup": True})


def launch_of(job: Job) -> Launch:
    """What the job would launch. Nothing runs."""
    launches: list[Launch] = []

    def record(kernel: Any, *arguments: Any, **options: Any) -> None:
        launches.append(Launch(kernel, arguments, options))

    with mock.patch.object(triton.JITFunction, "run", record):
        job.launch()
    (launch,) = launches
    return launch
