"""Check and time the fp16 matmul with an odd extent, for each operand whose rows that can misalign."""

import sys

import kernels
import torch
import triton
from run import seconds, worst_row_error
from workloads import Job, randn

TILES = [(128, 256, 64, 8, 3), (256, 128, 64, 8, 3), (128, 128, 64, 4, 3)]  # with warps and stages
# M, N and K, and which operands are stored transposed.
PRODUCTS = {
    "none": (4096, 8192, 4096, ""),
    "A, along K": (4096, 8192, 4097, ""),
    "A, along M": (4097, 8192, 4096, "a"),
    "B and C, along N": (4096, 8193, 4096, ""),
    "A and B, along K": (4096, 8192, 4097, "b"),
}


def operand(rows, columns, transposed):
    return operand(columns, rows, False).T if transposed else randn("cuda", torch.float16, rows, columns)


def product(m, n, k, transposed, tile):
    a, b, c = operand(m, k, "a" in transposed), operand(k, n, "b" in transposed), operand(m, n, False)
    kernel = kernels.matmul[(triton.cdiv(m, tile[0]) * triton.cdiv(n, tile[1]),)]
    arguments = a, b, c, m, n, k, *a.stride(), *b.stride(), n, *tile[:3]
    return Job(
        lambda: kernel(*arguments, num_warps=tile[3], num_stages=tile[4]),
        [c],
        lambda: [a.float() @ b.float()],
        lambda: a @ b,
        2 * m * n * k,
        "TFLOP/s",
    )


def main():
    print("misaligned rows:", *(f"{tile[0]} x {tile[1]}" for tile in TILES), "cuBLAS", sep="  ")
    for name, problem in PRODUCTS.items():
        rates = []
        for tile in TILES:
            job = product(*problem, tile)
            rates.append(job.work / seconds(job.launch, "cuda"))
            if not worst_row_error(job) <= job.tolerance:
                sys.exit(f"{name}: the result is wrong")
        rates.append(job.work / seconds(job.library, "cuda"))
        print(f"{name}:", *(f"{rate / 1e12:.0f}" for rate in rates), sep="  ", flush=True)


if __name__ == "__main__":
    main()
