"""More kernels whose grid or tile does not suit the card, written in other styles than those of schedules.py, after the
compiler had been tuned to those. Takes run.py's flags."""

import sys

import run
import schedules
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from schedules import BRAIN, HALF, Task, moved, pick
from workloads import randn


@triton.jit
def loss_kernel(logits, labels, losses, width, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    label = tl.load(labels + row)
    if label < 0:
        tl.store(losses + row, 0.0)
        return
    logits += row * width
    m, d = float("-inf"), 0.0
    for i in range(0, width, BLOCK):
        offsets = i + tl.arange(0, BLOCK)
        block = tl.load(logits + offsets, mask=offsets < width, other=float("-inf")).to(tl.float32)
        block_max = tl.max(block)
        m_new = tl.maximum(m, block_max)
        d = d * tl.exp(m - m_new) + tl.sum(tl.exp(block - block_max)) * tl.exp(block_max - m_new)
        m = m_new
    tl.store(losses + row, m + tl.log(d) - tl.load(logits + label))


def cross_entropy(device, size):
    rows, width = pick(size, (12, 201088), (2, 9008))
    x, labels = randn(device, BRAIN, rows, width), torch.randint(width, (rows,), device=device)
    out = torch.empty(rows, device=device)
    return Task(
        lambda: loss_kernel[(rows,)](x, labels, out, width, 8192, num_warps=16),
        [out],
        lambda: [F.cross_entropy(x.float(), labels, reduction="none")],
        lambda: F.cross_entropy(x, labels, reduction="none"),
        moved(x),
        "TB/s",
    )


@triton.jit
def join_moments(mean, m2, count, other_mean, other_m2, other_count):
    total, delta = count + other_count, other_mean - mean
    share = tl.where(total == 0, 0.0, other_count / total)
    return mean + delta * share, m2 + other_m2 + delta * delta * count * share, total


@triton.jit
def variance_kernel(source, out, rows, n, XBLOCK: tl.constexpr, RBLOCK: tl.constexpr):
    x = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)[:, None]
    mean, m2, count = (tl.zeros([XBLOCK, RBLOCK], tl.float32),) * 3
    for offset in range(0, n, RBLOCK):
        r = offset + tl.arange(0, RBLOCK)[None, :]
        mask = (r < n) & (x < rows)
        value = tl.load(source + (r + n * x), mask, other=0.0, eviction_policy="evict_first")
        moved_mean = mean + (value - mean) / (count + 1)
        m2 = tl.where(mask, m2 + (value - mean) * (value - moved_mean), m2)
        mean, count = tl.where(mask, moved_mean, mean), tl.where(mask, count + 1, count)
    _, total, _ = tl.reduce((mean, m2, count), 1, join_moments)
    tl.store(out + x, total[:, None] / n, x < rows)


def welford(device, size):
    x = randn(device, torch.float32, *pick(size, (6, 1 << 19), (3, 20000)))
    out = torch.empty(len(x), device=device)
    return Task(
        lambda: variance_kernel[(len(x),)](x, out, *x.shape, 1, 2048, num_warps=16),
        [out],
        lambda: [x.var(1, correction=0)],
        lambda: x.var(1, correction=0),
        moved(x),
        "TB/s",
    )


@triton.jit
def norm_kernel(gradients, norms, size, BLOCK: tl.constexpr):
    pointers = gradients + tl.program_id(0) * size + tl.arange(0, BLOCK)
    left, squares = size, 0.0
    for _ in range(tl.cdiv(size, BLOCK)):
        g = tl.load(pointers, tl.arange(0, BLOCK) < left, 0.0)
        squares += tl.sum(g * g)
        pointers += BLOCK
        left -= BLOCK
    tl.store(norms + tl.program_id(0), tl.sqrt(squares))


def gradient_norms(device, size):
    x = randn(device, torch.float32, *pick(size, (24, 400000), (2, 40000)))
    out = torch.empty(len(x), device=device)
    return Task(
        lambda: norm_kernel[(len(x),)](x, out, x.shape[1], 1024),
        [out],
        lambda: [x.norm(dim=1)],
        lambda: x.norm(dim=1),
        moved(x),
        "TB/s",
    )


@triton.jit
def gemv_kernel(W, x, y, K, stride, ROWS: tl.constexpr, STEP: tl.constexpr):
    first = tl.program_id(0) * ROWS
    tile = tl.make_block_ptr(W, (first + ROWS, K), (stride, 1), (first, 0), (ROWS, STEP), (1, 0))
    result = tl.zeros([ROWS], tl.float32)
    for k in range(0, K, STEP):
        vector = tl.load(x + k + tl.arange(0, STEP)).to(tl.float32)
        result += tl.sum(tl.load(tile).to(tl.float32) * vector, axis=1)
        tile = tl.advance(tile, (0, STEP))
    tl.store(y + first + tl.arange(0, ROWS), result)


def gemv(device, size):
    N, K = pick(size, (3584, 18944), (128, 2048))
    w, x, y = randn(device, HALF, N, K), randn(device, HALF, K), torch.empty(N, device=device)
    return Task(
        lambda: gemv_kernel[(N // 64,)](w, x, y, K, K, 64, 128),
        [y],
        lambda: [w.float() @ x.float()],
        lambda: w @ x,
        moved(w),
        "TB/s",
    )


@triton.jit
def best_kernel(scores, chosen, n, CHUNK: tl.constexpr):
    best, where = -3.0e38, 0
    for chunk in range(tl.cdiv(n, CHUNK)):
        i = chunk * CHUNK + tl.arange(0, CHUNK)
        value, index = tl.max(tl.load(scores + tl.program_id(0) * n + i, i < n, -3.0e38), 0, return_indices=True)
        if value > best:
            best, where = value, chunk * CHUNK + index
    tl.store(chosen + tl.program_id(0), where)


def best_token(device, size):
    x = randn(device, torch.float32, *pick(size, (4, 262144), (2, 40000)))
    out = torch.empty(len(x), 1, device=device)
    return Task(
        lambda: best_kernel[(len(x),)](x, out, x.shape[1], 2048),
        [out],
        lambda: [x.argmax(1, keepdim=True).float()],
        lambda: x.argmax(1),
        moved(x),
        "TB/s",
        0,
    )


@triton.jit
def token_attention_kernel(Q, K, V, Out, length, scale, D: tl.constexpr, N: tl.constexpr):
    head, d = tl.program_id(0), tl.arange(0, D)
    q = tl.load(Q + head * D + d).to(tl.float32)
    e_max, e_sum, acc = -float("inf"), 0.0, tl.zeros([D], tl.float32)
    for start in range(0, length, N):
        n = start + tl.arange(0, N)
        offsets = (head * length + n[:, None]) * D + d[None, :]
        qk = tl.sum(q[None, :] * tl.load(K + offsets, n[:, None] < length, 0.0), 1) * scale
        qk = tl.where(n < length, qk, -float("inf"))
        n_e_max = tl.maximum(tl.max(qk, 0), e_max)
        old_scale, p = tl.exp(e_max - n_e_max), tl.exp(qk - n_e_max)
        acc *= old_scale
        acc += tl.sum(p[:, None] * tl.load(V + offsets, n[:, None] < length, 0.0), 0)
        e_sum, e_max = e_sum * old_scale + tl.sum(p, 0), n_e_max
    tl.store(Out + head * D + d, acc / e_sum)


def token_attention(device, size):
    H, S = pick(size, (32, 6000), (2, 1100))
    q, out, keys, values = (randn(device, HALF, 1, H, n, 128) for n in (1, 1, S, S))
    return Task(
        lambda: token_attention_kernel[(H,)](q, keys, values, out, S, 128**-0.5, 128, 32),
        [out],
        lambda: [F.scaled_dot_product_attention(q.float(), keys.float(), values.float())],
        lambda: F.scaled_dot_product_attention(q, keys, values),
        moved(keys, values),
        "TB/s",
        5e-3,
    )


@triton.jit
def linear_kernel(X, W, Bias, Y, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.program_id(1) * BM, tl.program_id(0) * BN
    x = tl.make_block_ptr(X, (M, K), (K, 1), (m, 0), (BM, BK), (1, 0))
    w = tl.make_block_ptr(W, (K, N), (1, K), (0, n), (BK, BN), (0, 1))
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, BK):
        acc += tl.dot(tl.load(x, boundary_check=(0, 1)), tl.load(w, boundary_check=(0, 1)))
        x, w = tl.advance(x, (0, BK)), tl.advance(w, (BK, 0))
    columns = n + tl.arange(0, BN)
    acc = tl.maximum(acc + tl.load(Bias + columns, columns < N), 0)
    y = tl.make_block_ptr(Y, (M, N), (N, 1), (m, n), (BM, BN), (1, 0))
    tl.store(y, acc.to(Y.dtype.element_ty), boundary_check=(0, 1))


def linear_relu(device, size):
    M, N, K = pick(size, (6000, 3072, 1536), (100, 128, 96))
    x, w, bias, y = (randn(device, BRAIN, *shape) for shape in ((M, K), (N, K), (N,), (M, N)))
    return Task(
        lambda: linear_kernel[(triton.cdiv(N, 64), triton.cdiv(M, 32))](x, w, bias, y, M, N, K, 32, 64, 32),
        [y],
        lambda: [F.linear(x.float(), w.float(), bias.float()).relu()],
        lambda: F.linear(x, w, bias).relu_(),
        2 * M * N * K,
        "TFLOP/s",
        1e-2,
    )


@triton.jit
def batched_kernel(A, B, C, S: tl.constexpr, K, TILE: tl.constexpr):
    batch, own = tl.program_id(2), tl.arange(0, TILE)
    i, j = (tl.program_id(0) * TILE + own)[:, None], (tl.program_id(1) * TILE + own)[None, :]
    c = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, K, TILE):
        a = tl.load(A + batch * S * K + i * K + (k + own)[None, :])
        c += tl.dot(a, tl.load(B + batch * K * S + (k + own)[:, None] * S + j))
    tl.store(C + (batch * S + i) * S + j, c)


def batched(device, size):
    batch, S, K = pick(size, (48, 512, 1024), (2, 64, 64))
    a, b, c = (randn(device, HALF, batch, *shape) for shape in ((S, K), (K, S), (S, S)))
    return Task(
        lambda: batched_kernel[(S // 32, S // 32, batch)](a, b, c, S, K, 32, num_warps=2),
        [c],
        lambda: [a.float() @ b.float()],
        lambda: a @ b,
        2 * batch * S * S * K,
        "TFLOP/s",
    )


@triton.jit
def lookup_kernel(table, ids, out, WIDTH: tl.constexpr):
    token = tl.program_id(0)
    row = tl.load(ids + token)
    lanes = tl.arange(0, WIDTH)
    if row >= 0:
        tl.store(out + token * WIDTH + lanes, tl.load(table + row * WIDTH + lanes))
    else:
        tl.store(out + token * WIDTH + lanes, 0)


def lookup(device, size):
    tokens, words = pick(size, (500000, 1 << 20), (50, 100))
    table, out, ids = randn(device, HALF, words, 64), randn(device, HALF, tokens, 64), torch.randint(words, (tokens,))
    ids = ids.to(device)
    return Task(
        lambda: lookup_kernel[(tokens,)](table, ids, out, 64),
        [out],
        lambda: [table[ids].float()],
        lambda: F.embedding(ids, table),
        2 * moved(out),
        "TB/s",
    )


@triton.jit
def bias_gradient_kernel(dy, db, rows, width, BLOCK: tl.constexpr):
    columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    dy += columns
    total = tl.zeros([BLOCK], tl.float32)
    for _ in range(rows):
        total += tl.load(dy, columns < width, 0.0)
        dy += width
    tl.store(db + columns, total, columns < width)


def bias_gradient(device, size):
    dy = randn(device, BRAIN, *pick(size, (4096, 5120), (100, 512)))
    db = torch.empty(dy.shape[1], device=device)
    return Task(
        lambda: bias_gradient_kernel[(triton.cdiv(len(db), 256),)](dy, db, *dy.shape, 256),
        [db],
        lambda: [dy.float().sum(0)],
        lambda: dy.sum(0, dtype=torch.float32),
        moved(dy),
        "TB/s",
    )


ROWS = (
    cross_entropy,
    welford,
    gradient_norms,
    gemv,
    best_token,
    token_attention,
    linear_relu,
    batched,
    lookup,
    bias_gradient,
)
WORKLOADS = {row.__name__: row for row in ROWS}

if __name__ == "__main__":
    sys.exit(run.main(WORKLOADS, schedules.measure))
