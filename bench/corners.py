"""Kernels for the optimizations that no row of the yardstick shows. `ablation.py` times them."""

import runpy
from functools import partial
from pathlib import Path

import kernels
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor
from workloads import Job, matmul, randn


def launcher(kernel, grid, *args, **named):
    """The grid is bound at each launch, or the launch would miss a `run` that has been replaced since."""
    return lambda: kernel[grid](*args, **named)


@triton.jit
def sum_of_slices(X, Y, n, SLICES: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for index in range(SLICES):
        total += tl.load(X + index * n + i, i < n, 0.0)
    tl.store(Y + i, total, i < n)


def slices(device, size, count, n, block, warps):
    x, y = randn(device, torch.float16, count, n), torch.empty(1, n, device=device)
    return Job(
        lambda: sum_of_slices[(n // block,)](x, y, n, count, block, num_warps=warps),
        [y],
        lambda: [x.float().sum(0, keepdim=True)],
        lambda: x.sum(0),
        x.nbytes,
        "TB/s",
    )


@triton.jit
def chunk_scores(Q, K, Out, D: tl.constexpr):
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)
    scores = tl.zeros((64, 64), tl.float32)
    for first in range(0, D, 64):
        at = rows[:, None] * D + first + tl.arange(0, 64)[None, :]
        scores = tl.dot(tl.load(Q + at), tl.trans(tl.load(K + at)), scores)
    tl.store(Out + rows[:, None] * 64 + tl.arange(0, 64)[None, :], scores)


def chunks(device, size, count):
    q, k, out = (randn(device, torch.float16, count, 64, width) for width in (128, 128, 64))
    launch = launcher(chunk_scores, (count,), q, k, out, 128)
    return Job(launch, [out], lambda: [q.float() @ k.float().mT], lambda: q @ k.mT, 2 * q.nbytes, "TB/s")


def scratch_matmul(device, size):
    kernel = runpy.run_path(str(Path(__file__).parents[1] / "examples/ring_matmul.py"))["ring_matmul"]
    a, b, c = (randn(device, torch.float16, 4096, 4096) for _ in range(3))
    launch = launcher(kernel, (32, 32), c, a, b, 4096, 4096, 128, 32, 4, False, num_warps=8)
    return Job(launch, [c], lambda: [a.float() @ b.float()], lambda: a @ b, 2 * 4096**3, "TFLOP/s")


def shallow_descriptors(device, size):
    M, N, K = 8192, 8192, 512
    a, b, c = (randn(device, torch.float16, *shape) for shape in ((M, K), (K, N), (M, N)))
    boxes = map(TensorDescriptor.from_tensor, (a, b, c), ([128, 64], [64, 256], [128, 256]))
    launch = launcher(kernels.matmul_descriptor, (132,), *boxes, M, N, K, 132, 128, 256, 64, num_warps=8, num_stages=3)
    return Job(launch, [c], lambda: [a.float() @ b.float()], lambda: a @ b, 2 * M * N * K, "TFLOP/s")


@triton.jit
def grouped_descriptors(A, B, C, Sizes, groups):
    for group in range(groups):
        S = tl.multiple_of(tl.load(Sizes + group), 16)
        a = tl.make_tensor_descriptor(A + group * S * S, [S, S], [S, 1], [128, 64])
        b = tl.make_tensor_descriptor(B + group * S * S, [S, S], [S, 1], [64, 256])
        c = tl.make_tensor_descriptor(C + group * S * S, [S, S], [S, 1], [128, 256])
        for tile in range(tl.program_id(0), S // 128 * (S // 256), tl.num_programs(0)):
            m, n = tile % (S // 128) * 128, tile // (S // 128) * 256
            total = tl.zeros((128, 256), tl.float32)
            for k in range(0, S, 64):
                total = tl.dot(a.load([m, k]), b.load([k, n]), total)
            c.store([m, n], total.to(tl.float16))


def own_descriptors(device, size):
    a, b, c = (randn(device, torch.float16, 2, 4096, 4096) for _ in range(3))
    sizes = torch.tensor([4096, 4096], device=device, dtype=torch.int32)
    launch = launcher(grouped_descriptors, (128,), a, b, c, sizes, 2, num_warps=8)
    return Job(launch, [c], lambda: [a.float() @ b.float()], lambda: a @ b, 4 * 4096**3, "TFLOP/s")


@triton.jit
def decay(X, Y, Last, steps, BLOCK: tl.constexpr):
    at = tl.program_id(0) * steps * BLOCK + tl.arange(0, BLOCK)
    state = tl.zeros((BLOCK,), tl.float32)
    for step in range(steps):
        state = 0.5 * state + tl.load(X + at + step * BLOCK)
        tl.store(Y + at + step * BLOCK, state)
    tl.store(Last + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), state)


def recurrence(device, size):
    x, y, last = (randn(device, torch.float32, 256, steps, 128) for steps in (1024, 1024, 1))
    weights = 0.5 ** torch.arange(1023, -1, -1, device=device, dtype=torch.float32)[:, None]

    def expected():
        return (x * weights).sum(1, keepdim=True)

    return Job(
        launcher(decay, (256,), x, y, last, 1024, 128), [last], lambda: [expected()], expected, 2 * x.nbytes, "TB/s"
    )


CORNERS = {
    "four_slices": partial(slices, count=4, n=1 << 23, block=512, warps=4),
    "many_thin_slices": partial(slices, count=64, n=1 << 19, block=256, warps=4),
    "heavy_slices": partial(slices, count=32, n=132 << 15, block=32768, warps=16),
    "few_chunks": partial(chunks, count=256),
    "many_chunks": partial(chunks, count=8192),
    "too_few_warps": partial(matmul, shape=(2048, 2048, 2048), gpu=(128, 128, 64, 1, 3)),
    "scratch_matmul": scratch_matmul,
    "shallow_descriptors": shallow_descriptors,
    "own_descriptors": own_descriptors,
    "recurrence": recurrence,
}
