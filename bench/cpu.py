"""Check and time kernels on the CPU beside PyTorch. Run it as `python -m naiad cpu.py`.

NumPy reads OPENBLAS_NUM_THREADS as it loads, so its rows run only where that equals --threads.
"""

import argparse
import os
import re
import sys
import time
from functools import partial

import cpu_kernels
import kernels
import torch
import torch.nn.functional as F
import triton.language as tl
from triton import cdiv, next_power_of_2

TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "int8": torch.int8, "int32": torch.int32}


def sample(dtype, *shape):
    return torch.randn(shape).to(dtype) if dtype.is_floating_point else torch.randint(-128, 128, shape, dtype=dtype)


# Each of these gives a launch, what it writes, and the same work in a library.


def matmul(dtype, M, N, K, transposed=False, tile=(128, 128, 64), library=None):
    a, b = sample(dtype, M, K), sample(dtype, N, K).T if transposed else sample(dtype, K, N)
    is_float = dtype.is_floating_point
    c, total = torch.empty(M, N, dtype=dtype if is_float else torch.int32), tl.float32 if is_float else tl.int32
    launch = cpu_kernels.matmul[cdiv(M, tile[0]), cdiv(N, tile[1])]
    library = library or (torch.mm if is_float else torch._int_mm)
    return lambda: launch(a, b, c, M, N, K, *b.stride(), total, *tile), c, lambda: library(a, b)


def numpy_matmul(a, b):
    return torch.from_numpy(a.numpy() @ b.numpy())


def attention(dtype, heads, S, D):
    q, k, v, out = (sample(dtype, 1, heads, S, D) for _ in range(4))
    launch = partial(kernels.attention[S // 64, heads], q, k, v, out, S, D**-0.5, False, D, 64, 64)
    return launch, out, lambda: F.scaled_dot_product_attention(q, k, v)


def layer_norm(dtype, spelling, rows, n):
    x, w, b, y = (sample(dtype, *shape) for shape in ((rows, n), (n,), (n,), (rows, n)))
    kernel = getattr(cpu_kernels, f"layer_norm_{spelling}")[(rows // 8 if spelling == "rows" else rows,)]
    block = next_power_of_2(n)
    saved = [torch.empty(rows, 2)] if spelling == "saving" else []
    return lambda: kernel(x, w, b, y, *saved, n, block), y, lambda: F.layer_norm(x, (n,), w, b)


def cross_entropy(dtype, spelling, rows, n):
    x, labels, loss = sample(dtype, rows, n), torch.randint(n, (rows,)), torch.empty(rows)
    kernel = getattr(cpu_kernels, f"cross_entropy_{spelling}")[(rows,)]
    block = min(next_power_of_2(n), 4096 if spelling == "online" else 1 << 16)
    return lambda: kernel(x, labels, loss, n, block), loss, lambda: F.cross_entropy(x, labels, reduction="none")


def reduction(dtype, how, rows, n, rows_each):
    x = sample(dtype, rows, n)
    library = partial(getattr(torch, how), x, 1)
    y = torch.empty_like(library())
    launch = partial(cpu_kernels.reduce_rows[(rows // rows_each,)], x, y, n, how, rows_each, next_power_of_2(n))
    return launch, y, library


def atomic_columns(dtype, rows, n):
    x, y = sample(dtype, rows, n), torch.empty(n, dtype=dtype)
    launch = cpu_kernels.sum_columns_atomically[rows // 16, cdiv(n, 256)]
    return lambda: launch(x, y.zero_(), n, 16, 256), y, lambda: x.sum(0)


def atomic_rows(dtype, rows, n, bins):
    x, ids, (y, z) = sample(dtype, rows, n), torch.randint(bins, (rows,)), torch.empty(2, bins, n, dtype=dtype)
    launch = cpu_kernels.add_rows_atomically[(rows,)]
    return lambda: launch(x, ids, y.zero_(), n, next_power_of_2(n)), y, lambda: z.zero_().index_add_(0, ids, x)


def atomic_scatter(dtype, n, bins):
    x, ids, (y, z) = sample(dtype, n), torch.randint(bins, (n,)), torch.empty(2, bins, dtype=dtype)
    launch = cpu_kernels.scatter_atomically[(cdiv(n, 1024),)]
    return lambda: launch(x, ids, y.zero_(), n, 1024), y, lambda: z.zero_().scatter_add_(0, ids, x)


def rows():
    def row(build, dtype, *arguments, note="", **options):
        name = " ".join(map(str, (build.__name__, dtype, *arguments, note))).strip()
        return name, partial(build, TYPES[dtype], *arguments, **options)

    for dtype in ("fp32", "bf16", "int8"):
        yield row(matmul, dtype, 1024, 1024, 1024)
        yield row(matmul, dtype, 1024, 1024, 1024, note="transposed", transposed=True)
        yield row(matmul, dtype, 1000, 777, 1031, note="tile 64", tile=(64, 64, 32))
        yield row(matmul, dtype, 256, 256, 256, tile=(64, 64, 32))
        yield row(matmul, dtype, 32, 2048, 2048, note="transposed", transposed=True, tile=(32, 64, 128))
    yield row(matmul, "fp32", 1024, 1024, 1024, note="beside NumPy", library=numpy_matmul)
    yield row(matmul, "fp32", 256, 256, 256, note="beside NumPy", library=numpy_matmul, tile=(64, 64, 32))
    for dtype in ("fp32", "bf16"):
        yield row(attention, dtype, 2, 1024, 64)
        for spelling in ("whole", "saving", "passes", "rows"):
            for shape in ((4096, 49), (4096, 64), (512, 768), (256, 4096), (1024, 5120)):
                yield row(layer_norm, dtype, spelling, *shape)
        for spelling in ("whole", "online"):
            for shape in ((4096, 10), (4096, 100), (512, 1000), (32, 32000), (64, 50257)):
                yield row(cross_entropy, dtype, spelling, *shape)
    for dtype, how in (("fp32", "sum"), ("fp32", "amax"), ("fp32", "argmax"), ("int32", "sum"), ("bf16", "sum")):
        for shape in ((32768, 4, 128), (16384, 16, 64), (4096, 49, 1), (4096, 64, 16), (512, 600, 1)):
            yield row(reduction, dtype, how, *shape)
    yield row(atomic_columns, "fp32", 1024, 1000)
    yield row(atomic_rows, "fp32", 2048, 256, 512)
    yield row(atomic_scatter, "fp32", 1 << 18, 1000)


def best_times(functions, clock, seconds):
    """In turns, so that whatever else the machine does falls on all alike."""
    best, end = [float("inf")] * len(functions), clock() + seconds
    while clock() < end or max(best) == float("inf"):
        for i, function in enumerate(functions):
            for _ in range(2):  # the second finds its own data in the caches
                start = clock()
                function()
                best[i] = min(best[i], clock() - start)
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression over the names of rows")
    parser.add_argument("--threads", type=int, default=1, help="one is timed by its CPU time, and more by the clock")
    parser.add_argument("--seconds", type=float, default=0.1, help="for each row")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    clock, wrong = time.thread_time if args.threads == 1 else time.perf_counter, 0
    for name, build in rows():
        if not re.search(args.only, name):
            continue
        if "NumPy" in name and os.environ.get("OPENBLAS_NUM_THREADS") != str(args.threads):
            print(f"{name:44} needs OPENBLAS_NUM_THREADS={args.threads}")
            continue
        launch, out, library = build()
        launch()
        expected = library().double()
        tolerance = 2e-2 if "bf16" in name else 1e-5 if out.is_floating_point() else 0
        is_right = (out - expected).norm() <= tolerance * expected.norm()
        wrong += not is_right
        ours, theirs = best_times([launch, library], clock, args.seconds)
        verdict = "" if is_right else "  WRONG"
        print(
            f"{name:44} {ours * 1e6:8.1f} us  library {theirs * 1e6:8.1f} us  x{theirs / ours:.2f}{verdict}", flush=True
        )
    return wrong > 0


if __name__ == "__main__":
    sys.exit(main())
