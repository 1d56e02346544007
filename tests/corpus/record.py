"""Record what the benchmarks, the random kernels and the tests compile for a GPU. Needs no card."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[2]


def record_benchmarks(_: argparse.Namespace) -> None:
    """At the sizes that they have on a card. Nothing runs, so the large arrays are never touched."""
    import torch
    import workloads

    import naiad

    launch = naiad.JITFunction.run
    with (
        mock.patch.object(workloads, "randn", lambda device, dtype, *shape: torch.empty(shape, dtype=dtype)),
        mock.patch.object(naiad.JITFunction, "run", lambda *args, **named: launch(*args, **named | {"warmup": True})),
    ):
        for build in workloads.WORKLOADS.values():
            build("cpu", "gpu").launch()


def record_generated(options: argparse.Namespace) -> None:
    import contextlib

    from random_kernels.compare import Case
    from random_kernels.generate import generate

    import naiad

    for seed in range(options.kernels):
        with contextlib.suppress(naiad.OutOfResources):
            Case(generate(seed).text()).stages("sm_90")


def record_tests(_: argparse.Namespace) -> None:
    """Those for one simulated target, and those that take no target."""
    others = "not check] and not check- and not cpu and not sm_80 and not linalg and not random_kernels"
    subprocess.run([sys.executable, "-m", "pytest", "-q", "-k", others, ROOT / "tests/python"], check=False)


SOURCES = {"benchmarks": record_benchmarks, "generated": record_generated, "tests": record_tests}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=SOURCES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kernels", type=int, default=1500, help="how many to generate")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    os.environ.update(NAIAD_RECORD=str(options.folder.resolve()), NAIAD_TARGET="sim", NAIAD_CACHE_DIR="")
    sys.path += [str(ROOT / "bench"), str(ROOT / "tests/python")]
    SOURCES[options.source](options)
    print(f"{options.folder}: {len(list(options.folder.iterdir()))} compilations")


if __name__ == "__main__":
    main()
