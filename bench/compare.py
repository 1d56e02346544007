"""Run any program under Triton and under Naiad, time each launch that it makes, and list the worst gaps first."""

import argparse
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMPILERS = {"triton": [], "naiad": ["-m", "naiad"]}


def leaves(value):
    if isinstance(value, (tuple, list)):
        return [leaf for item in value for leaf in leaves(item)]
    return [value.base if hasattr(value, "base") and hasattr(value.base, "dtype") else value]


def name_of(kernel):
    return getattr(kernel, "__name__", None) or name_of(kernel.fn)


class Recorder:
    """Times the outermost launch, so that an autotuner counts with the candidate that it chose."""

    def __init__(self):
        import torch
        from run import seconds

        self.torch, self.seconds = torch, seconds
        self.rows, self.is_busy = {}, False

    def describe(self, value):
        """Floats and seeds often change from launch to launch, and seldom change the work."""
        if isinstance(value, self.torch.Tensor):
            return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
        return str(value) if isinstance(value, (int, str)) and len(str(value)) < 10 else "_"

    def measure(self, launch, tensors):
        """Every repeat starts from the same memory, which ends as after one launch."""
        storages = {tensor.untyped_storage().data_ptr(): tensor.untyped_storage() for tensor in tensors}.values()
        copies = [storage.clone() for storage in storages]

        def reset():
            for storage, copy in zip(storages, copies, strict=True):
                storage.copy_(copy)

        start = time.perf_counter()
        result = launch()
        first_ms = (time.perf_counter() - start) * 1e3
        us = self.seconds(launch, tensors[0].device.type, reset) * 1e6
        return result, {"launches": 0, "first_ms": first_ms, "us": us}

    def watch(self, kind):
        run = kind.run

        def watched(kernel, *args, **named):
            values = leaves(
                [*args, *(value for key, value in named.items() if key not in ("grid", "warmup", "stream"))]
            )
            tensors = [value for value in values if isinstance(value, self.torch.Tensor)]
            is_captured = self.torch.cuda.is_initialized() and self.torch.cuda.is_current_stream_capturing()
            if self.is_busy or named.get("warmup") or is_captured or not tensors:
                return run(kernel, *args, **named)
            key = f"{name_of(kernel)}({', '.join(map(self.describe, values))})"
            self.is_busy = True
            try:
                if key in self.rows:
                    result = run(kernel, *args, **named)
                else:
                    result, self.rows[key] = self.measure(lambda: run(kernel, *args, **named), tensors)
            finally:
                self.is_busy = False
            self.rows[key]["launches"] += 1
            return result

        kind.run = watched


def record(path, program):
    import triton
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    recorder = Recorder()
    for kind in triton.JITFunction, triton.runtime.Autotuner, triton.runtime.Heuristics, CachingAutotuner:
        recorder.watch(kind)
    # The program's own modules come before those of this folder.
    for module in "run", "kernels", "workloads":
        del sys.modules[module]
    sys.argv, sys.path[0] = program, str(Path(program[0]).resolve().parent)
    try:
        runpy.run_path(program[0], run_name="__main__")
    finally:
        path.write_text(json.dumps({"compiler": triton.jit.__module__.split(".")[0], "launches": recorder.rows}))


def report(ours, theirs):
    ratios = {key: theirs[key]["us"] / row["us"] for key, row in ours.items() if key in theirs}
    if not ratios:
        return "The program made no launch under both compilers."
    lines = ["x Triton  Naiad, us Triton, us  launches  kernel"]
    for key in sorted(ratios, key=ratios.get):
        lines.append(
            f"{ratios[key]:8.2f}{ours[key]['us']:11.1f}{theirs[key]['us']:11.1f}{ours[key]['launches']:10}  {key}"
        )
    first = [sum(rows[key]["first_ms"] for key in ratios) / 1e3 for rows in (ours, theirs)]
    mean, median = statistics.geometric_mean(ratios.values()), statistics.median(ratios.values())
    lines.append(
        f"Geometric mean {mean:.2f}, median {median:.2f}. "
        f"First launches took {first[0]:.2f} s, and {first[1]:.2f} s under Triton."
    )
    lines += [f"Under one compiler only: {key}" for key in sorted(ours.keys() ^ theirs.keys())]
    return "\n".join(lines)


def record_under(compiler, program):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "launches.json")
        caches = dict.fromkeys(("TRITON_CACHE_DIR", "NAIAD_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"), folder)
        command = [sys.executable, *COMPILERS[compiler], __file__, "--record", path, *program]
        if subprocess.run(command, env=os.environ | caches, check=False).returncode:
            sys.exit(f"The program failed under {compiler}.")
        recorded = json.loads(path.read_text())
    if recorded["compiler"] != compiler:
        sys.exit("`import triton` gives Naiad here. Run this without `-m naiad`, and after `naiad disable`.")
    return recorded["launches"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", type=Path, help="run it once, under this process's compiler, and write JSON")
    parser.add_argument("program", help="a Python script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    program = [args.program, *args.arguments]
    if args.record:
        record(args.record, program)
    else:
        theirs = record_under("triton", program)
        print(report(record_under("naiad", program), theirs))


if __name__ == "__main__":
    main()
