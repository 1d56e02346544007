"""Time operators of Liger-Kernel and flash-linear-attention, forward and backward, under whichever compiler
`import triton` finds. Both libraries must be installed, and there must be a card.
"""

import argparse
import json
import math
import os
import random
import statistics
import time
from collections import defaultdict
from pathlib import Path

import torch
import torch.nn.functional as F
import triton
import triton.testing

ROWS, WIDTH, WORDS = 8192, 4096, 32000
BATCH, LENGTH, HEADS, HEAD_SIZE = 4, 2048, 16, 128
PASSES = 5
WALL_SECONDS = 0.25  # a host's speed wanders over tens of milliseconds


def leaf(tensor):
    return tensor.detach().requires_grad_()


def noise(*shape, dtype=torch.bfloat16):
    return leaf(torch.randn(*shape, device="cuda", dtype=dtype))


def liger_operators():
    """By name, an operator and a function that makes its arguments."""
    from liger_kernel import ops

    def rope():
        q, k = (leaf(noise(BATCH, LENGTH, heads, HEAD_SIZE).transpose(1, 2)) for heads in (2 * HEADS, HEADS))
        return q, k, *noise(2, 1, LENGTH, HEAD_SIZE).detach()

    def distributions():
        guess, truth = noise(2, ROWS // 2, WORDS, dtype=torch.float32).detach()
        return leaf(guess.log_softmax(1)), truth.softmax(1)

    def rows():
        return noise(ROWS, WIDTH)

    def labelled():
        return noise(ROWS, WORDS), torch.randint(WORDS, (ROWS,), device="cuda"), None

    def grouped():
        return noise(65, 128, WIDTH), noise(128), noise(128), 128, 32, 1e-6

    return {
        "rms_norm": (ops.LigerRMSNormFunction.apply, lambda: (rows(), noise(WIDTH), 1e-6)),
        "layer_norm": (ops.LigerLayerNormFunction.apply, lambda: (rows(), noise(WIDTH), noise(WIDTH), 1e-6)),
        "group_norm": (ops.LigerGroupNormFunction.apply, grouped),
        "swiglu": (ops.LigerSiLUMulFunction.apply, lambda: (rows(), rows())),
        "geglu": (ops.LigerGELUMulFunction.apply, lambda: (rows(), rows())),
        "rope": (ops.LigerRopeFunction.apply, rope),
        "cross_entropy": (ops.LigerCrossEntropyFunction.apply, labelled),
        "kl_div": (ops.LigerKLDivLossFunction.apply, distributions),
        "softmax": (ops.LigerSoftmaxFunction.apply, lambda: (rows(),)),
    }


def attention_operators():
    from fla.modules.l2norm import l2norm
    from fla.ops import delta_rule, gla, hgrn, retention, simple_gla

    shape = BATCH, LENGTH, HEADS, HEAD_SIZE
    flat = BATCH, LENGTH, HEADS * HEAD_SIZE

    def qkv():
        return noise(*shape), leaf(F.normalize(noise(*shape), dim=-1)), noise(*shape)

    def gate(*shape):
        return leaf(F.logsigmoid(noise(*shape, dtype=torch.float32)) / 16)

    def decayed(q, k, v, decay):
        return simple_gla.chunk_simple_gla(q, k, v, g_gamma=decay)

    return {
        "chunk_gla": (gla.chunk_gla, lambda: (*qkv(), gate(*shape))),
        "fused_recurrent_gla": (gla.fused_recurrent_gla, lambda: (*qkv(), gate(*shape))),
        "chunk_retention": (retention.chunk_retention, qkv),
        "chunk_simple_gla": (decayed, lambda: (*qkv(), gate(HEADS).detach())),
        "chunk_delta_rule": (delta_rule.chunk_delta_rule, lambda: (*qkv(), leaf(noise(*shape[:3]).sigmoid()))),
        "chunk_hgrn": (hgrn.chunk_hgrn, lambda: (noise(*flat), gate(*flat))),
        "l2norm": (l2norm, lambda: (noise(*shape),)),
    }


def limit_candidates(count):
    """Both compilers then tune over the same few candidates, likely winners first, and by the same clock."""
    prune = triton.runtime.Autotuner.prune_configs

    def prune_further(tuner, keywords):
        configs = list(prune(tuner, keywords))
        random.Random(0).shuffle(configs)
        return sorted(configs, key=lambda config: config.num_warps < 4)[:count]

    def clock(call, quantiles):
        return [triton.testing.do_bench(call, warmup=1, rep=2, return_mode="min")] * len(quantiles)

    triton.runtime.Autotuner.prune_configs = prune_further
    triton.runtime.Autotuner.do_bench = staticmethod(clock)


def training_pass(operator, arguments):
    leaves = [argument for argument in arguments if getattr(argument, "requires_grad", False)]

    def forward():
        result = operator(*arguments)
        return result[0] if isinstance(result, tuple) else result

    gradient = torch.ones_like(forward())
    return lambda: torch.autograd.grad(forward(), leaves, gradient, allow_unused=True)


def wall_microseconds(run):
    def once():
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(PASSES):
            run()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e6 / PASSES

    once()
    end, best = time.perf_counter() + WALL_SECONDS, math.inf
    while time.perf_counter() < end:
        best = min(best, once())
    return best


def kernel_microseconds(run):
    """The sum over the launches of one pass, each at its quickest. The names of PyTorch's own are C++ signatures."""
    run()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(PASSES):
            run()
        torch.cuda.synchronize()
    launches = defaultdict(list)
    for event in profile.events():
        if event.device_type.name == "CUDA" and event.name.isidentifier():
            launches[event.name].append(event.device_time_total)
    return sum(
        min(times[i :: len(times) // PASSES]) for times in launches.values() for i in range(len(times) // PASSES)
    )


def measure(operators):
    results = defaultdict(dict)
    torch.autograd.set_multithreading_enabled(False)  # waking its thread takes longer than many of these kernels
    # The profiler comes last, because it slows launches from then on.
    for column, clock in ("wall", wall_microseconds), ("kernels", kernel_microseconds):
        for name, (operator, make_arguments) in operators.items():
            torch.manual_seed(0)
            results[name][column] = clock(training_pass(operator, make_arguments()))
    return results


def report(results, other):
    columns = "kernels", "wall"
    print(f"{'us':20}" + "".join(f"{column:>24}" for column in columns))
    for name, times in results.items():
        ratios = {c: f"{other[name][c]:.0f} ({other[name][c] / times[c]:.2f} x)" if other else "" for c in columns}
        print(f"{name:20}" + "".join(f"{times[c]:8.0f}{ratios[c]:>16}" for c in columns))
    if other:
        means = (statistics.geometric_mean(other[name][c] / results[name][c] for name in results) for c in columns)
        print(f"{'geometric mean':20}" + "".join(f"{mean:22.2f} x" for mean in means))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=8, help="the most that each autotuner keeps")
    parser.add_argument("--save", type=Path, help="write the results as JSON")
    parser.add_argument("--against", type=Path, help="print ratios to results saved earlier")
    args = parser.parse_args()
    other = json.loads(args.against.read_text()) if args.against else {}
    os.environ["FLA_CACHE_RESULTS"] = "0"
    limit_candidates(args.candidates)
    results = measure(liger_operators() | attention_operators())
    report(results, other)
    if args.save:
        args.save.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
