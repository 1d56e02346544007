"""Time the fp16 matmul for every K from 8176 to 8208 under whichever compiler `import triton` finds, and plot it."""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

DEPTHS = range(8176, 8209)


def seconds(function):
    """Median of device events, after a rest that evens out the power state. The operands far exceed the L2 cache."""
    import torch

    function()
    torch.cuda.synchronize()
    time.sleep(0.1)
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(9)]
    for start, end in events:
        start.record()
        function()
        end.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in events[2:]) / 1e3


def measure(with_cublas):
    import torch
    import triton
    from run import worst_row_error
    from workloads import matmul

    compiler = "Naiad" if triton.JITFunction.__module__.startswith("naiad") else "Triton"
    rates = {}
    for k in DEPTHS:
        job = matmul("cuda", "gpu", (8192, 8192, k))
        job.outputs[0].fill_(float("nan"))
        timed = {compiler: job.launch} | ({"cuBLAS": job.library} if with_cublas else {})
        row = {name: round(job.work / seconds(function) / 1e12, 1) for name, function in timed.items()}
        if not worst_row_error(job) <= job.tolerance:
            sys.exit(f"K = {k}: the result is wrong")
        print(k, row, flush=True)
        for name, rate in row.items():
            rates.setdefault(name, {})[k] = rate
    return {"device": torch.cuda.get_device_name(), "tflops": rates}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    timing = commands.add_parser("time", help="measure on the GPU, and save as JSON")
    timing.add_argument("output", type=Path)
    timing.add_argument("--cublas", action="store_true", help="also time the same products through PyTorch")
    drawing = commands.add_parser("plot", help="draw saved results as SVG")
    drawing.add_argument("output", type=Path)
    drawing.add_argument("results", type=Path, nargs="+")
    args = parser.parse_args()
    if args.command == "time":
        args.output.write_text(json.dumps(measure(args.cublas), indent=1) + "\n")
    else:
        from charts import draw_sweep

        draw_sweep(args.output, [json.loads(path.read_text()) for path in args.results])


if __name__ == "__main__":
    main()
