"""One matmul and one attention, each spelt in several ways, none of which should lose a fast path."""

from functools import partial

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from kernels import tile_of
from run import measure
from workloads import Job, randn, shrink, tiles


@triton.jit
def spelt_matmul(
    A, B, C, Second, Greatest, Rows, M, N, K, HOW: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    tm, tn = tile_of(tl.program_id(0), M, N, BM, BN)
    if HOW == "early_return" and tm * BM >= tl.load(Rows):
        return
    rows = tm * BM + tl.arange(0, BM)[:, None]
    cols = tn * BN + tl.arange(0, BN)[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        ks = start + tl.arange(0, BK)
        a = tl.load(A + rows * K + ks[None, :], (rows < M) & (ks[None, :] < K), 0.0)
        b = tl.load(B + ks[:, None] * N + cols, (ks[:, None] < K) & (cols < N), 0.0)
        acc += tl.dot(a, b)
    at, inside = rows * N + cols, (rows < M) & (cols < N)
    if HOW == "accumulate":
        acc += tl.load(C + at, inside, 0.0)
    tl.store(C + at, acc.to(tl.float16), inside, cache_modifier=".cs" if HOW == "cache_modifier" else "")
    if HOW == "second_output":
        tl.store(Second + at, tl.maximum(acc, 0.0).to(tl.float16), inside)
    if HOW == "atomic_max":
        tl.atomic_max(Greatest, tl.max(tl.abs(acc)), sem="relaxed")


@triton.jit
def spelt_attention(Q, K, V, Out, S, scale, HOW: tl.constexpr, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    PART: tl.constexpr = D // 2 if HOW == "two_dots" else D
    head = tl.program_id(1).to(tl.int64) * S * D
    own = head + (tl.program_id(0) * BM + tl.arange(0, BM))[:, None] * D
    part, whole = tl.arange(0, PART)[None, :], tl.arange(0, D)[None, :]
    q, q_rest = tl.load(Q + own + part), tl.load(Q + own + (D - PART) + part)
    acc = tl.zeros((BM, D), tl.float32)
    top, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    scale *= 1.4426950408889634
    for n in range(0, S, BN):
        keys = head + (n + tl.arange(0, BN))[:, None] * D
        s = tl.dot(q, tl.trans(tl.load(K + keys + part)))
        if HOW == "two_dots":
            s += tl.dot(q_rest, tl.trans(tl.load(K + keys + PART + part)))
        s = scale * s if HOW == "scale_first" else s * scale
        new_top = tl.maximum(top, tl.max(s, 1))
        p, decay = tl.exp2(s - new_top[:, None]), tl.exp2(top - new_top)
        total = total * decay + tl.sum(p, 1)
        acc = tl.dot(p.to(tl.float16), tl.load(V + keys + whole), acc * decay[:, None])
        top = new_top
    tl.store(Out + own + whole, (acc / total[:, None]).to(tl.float16))


def matmul(device, size, how):
    M, N, K = shrink(size, 8192, 8192, 4096)
    a, b, c, second = (randn(device, torch.float16, *s) for s in ((M, K), (K, N), (M, N), (M, N)))
    greatest, rows = torch.zeros(1, device=device), torch.full((1,), M, dtype=torch.int32, device=device)
    t = tiles(size)
    grid = (triton.cdiv(M, t["BM"]) * triton.cdiv(N, t["BN"]),)
    # What is added to must not be cleared, so it is no output.
    before = c.clone() if how == "accumulate" else 0
    outputs = {"accumulate": [], "second_output": [c, second]}.get(how, [c])

    def expected():
        product = a.float() @ b.float() + before
        return [product, product.relu()][: len(outputs)]

    def launch():
        outputs[:1] = [c]
        return spelt_matmul[grid](a, b, c, second, greatest, rows, M, N, K, how, **t)

    return Job(launch, outputs, expected, lambda: a @ b, 2 * M * N * K, "TFLOP/s")


def attention(device, size, how):
    heads, S, D = (32, 4096, 128) if size == "gpu" else (2, 128, 128)
    q, k, v, out = (randn(device, torch.float16, 1, heads, S, D) for _ in range(4))
    t = tiles(size, (128, 128, 0, 8, 3))
    del t["BK"]
    return Job(
        lambda: spelt_attention[(S // t["BM"], heads)](q, k, v, out, S, D**-0.5, how, D, **t),
        [out],
        lambda: [F.scaled_dot_product_attention(q.float(), k.float(), v.float())],
        lambda: F.scaled_dot_product_attention(q, k, v),
        4 * heads * S * S * D,
        "TFLOP/s",
        5e-3,
    )


WAYS = {
    matmul: ("plain", "accumulate", "second_output", "atomic_max", "early_return", "cache_modifier"),
    attention: ("plain", "scale_first", "two_dots"),
}
SPELLINGS = {f"{build.__name__}_{how}": partial(build, how=how) for build, ways in WAYS.items() for how in ways}

if __name__ == "__main__":
    rows = {name: measure(build, "cuda", "gpu") for name, build in SPELLINGS.items()}
    for name, row in rows.items():
        ratio = row["rate"] / rows[name.partition("_")[0] + "_plain"]["rate"]
        print(f"{name:24} {'ok' if row['ok'] else 'WRONG'} {row['rate']:5.0f} TFLOP/s  x{ratio:.3f}")
