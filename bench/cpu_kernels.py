"""More kernels for cpu.py. Each job is spelt in several of the ways that users spell it."""

import triton
import triton.language as tl


@triton.jit
def matmul(A, B, C, M, N, K, sbk, sbn, SUM: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    cols = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    acc = tl.zeros((BM, BN), SUM)
    for start in range(0, K, BK):
        ks = start + tl.arange(0, BK)
        a = tl.load(A + rows * K + ks[None, :], (rows < M) & (ks[None, :] < K), 0)
        b = tl.load(B + ks[:, None] * sbk + cols * sbn, (ks[:, None] < K) & (cols < N), 0)
        acc += tl.dot(a, b)
    tl.store(C + rows * N + cols, acc, (rows < M) & (cols < N))


@triton.jit
def layer_norm_whole(X, W, B, Y, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    at = tl.program_id(0) * n + i
    x = tl.load(X + at, i < n, 0.0).to(tl.float32)
    centred = tl.where(i < n, x - tl.sum(x) / n, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred) / n + 1e-5)
    tl.store(Y + at, centred * scale * tl.load(W + i, i < n) + tl.load(B + i, i < n), i < n)


@triton.jit
def layer_norm_saving(X, W, B, Y, Statistics, n, BLOCK: tl.constexpr):
    row, i = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    x, w, b = tl.load(X + row * n + i, i < n, 0), tl.load(W + i, i < n, 0), tl.load(B + i, i < n, 0)
    mean = tl.sum(x.to(tl.float32)) / n
    tl.store(Statistics + 2 * row, mean)
    centred = tl.where(i < n, x - mean, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred) / n + 1e-5)
    tl.store(Statistics + 2 * row + 1, scale)
    tl.store(Y + row * n + i, centred * scale * w + b, i < n)


@triton.jit
def layer_norm_passes(X, W, B, Y, n, BLOCK: tl.constexpr):
    X += tl.program_id(0) * n
    Y += tl.program_id(0) * n
    sums = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        sums += tl.load(X + i, i < n, 0.0).to(tl.float32)
    mean = tl.sum(sums) / n
    squares = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        x = tl.where(i < n, tl.load(X + i, i < n, 0.0).to(tl.float32) - mean, 0.0)
        squares += x * x
    scale = 1 / tl.sqrt(tl.sum(squares) / n + 1e-5)
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        x = tl.load(X + i, i < n, 0.0).to(tl.float32)
        tl.store(Y + i, (x - mean) * scale * tl.load(W + i, i < n) + tl.load(B + i, i < n), i < n)


@triton.jit
def layer_norm_rows(X, W, B, Y, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)[None, :]
    at = (tl.program_id(0) * 8 + tl.arange(0, 8)[:, None]) * n + i
    x = tl.load(X + at, i < n, 0.0).to(tl.float32)
    centred = (x - tl.sum(x, 1, keep_dims=True) / n) * (i < n)
    deviation = tl.sqrt(tl.sum(centred * centred, 1, keep_dims=True) / n + 1e-5)
    tl.store(Y + at, centred / deviation * tl.load(W + i, i < n) + tl.load(B + i, i < n), i < n)


@triton.jit
def cross_entropy_whole(X, Labels, Loss, n, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(X + row * n + i, i < n, float("-inf")).to(tl.float32)
    top = tl.max(x)
    chosen = tl.sum(tl.where(i == tl.load(Labels + row), x, 0.0))
    tl.store(Loss + row, top + tl.log(tl.sum(tl.exp(x - top))) - chosen)


@triton.jit
def cross_entropy_online(X, Labels, Loss, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    X += row.to(tl.int64) * n
    top = float("-inf")
    total = 0.0
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        x = tl.load(X + i, i < n, float("-inf")).to(tl.float32)
        new_top = tl.maximum(top, tl.max(x))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(x - new_top))
        top = new_top
    tl.store(Loss + row, top + tl.log(total) - tl.load(X + tl.load(Labels + row)).to(tl.float32))


@triton.jit
def reduce_rows(X, Y, n, HOW: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows, i = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, BLOCK)[None, :]
    x = tl.load(X + rows[:, None] * n + i, i < n, 0 if HOW == "sum" else -(2**30))
    if HOW == "sum":
        y = tl.sum(x, 1)
    elif HOW == "amax":
        y = tl.max(x, 1)
    else:
        y = tl.argmax(x, 1)
    tl.store(Y + rows, y)


@triton.jit
def sum_columns_atomically(X, Y, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows, i = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(Y + i, tl.sum(tl.load(X + rows[:, None] * n + i[None, :], i[None, :] < n, 0.0), 0), i < n)


@triton.jit
def add_rows_atomically(X, Ids, Y, n, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    tl.atomic_add(Y + tl.load(Ids + row) * n + i, tl.load(X + row * n + i, i < n), i < n)


@triton.jit
def scatter_atomically(X, Ids, Y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(Y + tl.load(Ids + i, i < n), tl.load(X + i, i < n), i < n, sem="relaxed")
