"""Small matmuls and attentions that cover the types, shapes and operand orders of Blackwell's tensor cores."""

from collections.abc import Callable
from functools import partial
from unittest import mock

import kernels
import torch
import triton
import triton.language as tl
import workloads
from workloads import Job

F8, F8_WIDE = torch.float8_e4m3fn, torch.float8_e5m2


@triton.jit
def load_scales(
    Scales, tile, step, K, BLOCKED: tl.constexpr, GROUP: tl.constexpr, ROWS: tl.constexpr, BK: tl.constexpr
):
    """BLOCKED scales lie as tensor memory wants them: 128 rows by 4 groups in each 512 bytes."""
    GROUPS: tl.constexpr = BK // GROUP
    if BLOCKED:
        bands = (tile * (ROWS // 128) + tl.arange(0, ROWS // 128)) * (K // GROUP // 4)
        blocks = bands[:, None] + step * (GROUPS // 4) + tl.arange(0, GROUPS // 4)[None, :]
        within = tl.arange(0, 32)[:, None, None] * 16 + tl.arange(0, 4)[:, None] * 4 + tl.arange(0, 4)
        scales = tl.load(Scales + blocks[:, :, None, None, None] * 512 + within)
        return scales.trans(0, 3, 2, 1, 4).reshape(ROWS, GROUPS)
    else:
        rows = tile * ROWS + tl.arange(0, ROWS)
        return tl.load(Scales + rows[:, None] * tl.multiple_of(K // GROUP, 4) + step * GROUPS + tl.arange(0, GROUPS))


@triton.jit
def scaled_matmul(
    A,
    AScales,
    B,
    BScales,
    C,
    N,
    K,
    A_FORMAT: tl.constexpr,
    B_FORMAT: tl.constexpr,
    BLOCKED: tl.constexpr,
    GROUP: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    """Both operands are contiguous along K, and GROUP elements share a scale."""
    A_PACK: tl.constexpr = 2 if A_FORMAT == "e2m1" else 1
    B_PACK: tl.constexpr = 2 if B_FORMAT == "e2m1" else 1
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(K // BK):
        a_bytes = step * (BK // A_PACK) + tl.arange(0, BK // A_PACK)
        b_bytes = step * (BK // B_PACK) + tl.arange(0, BK // B_PACK)
        a = tl.load(A + rows[:, None] * tl.multiple_of(K // A_PACK, 16) + a_bytes[None, :])
        b = tl.load(B + cols[None, :] * tl.multiple_of(K // B_PACK, 16) + b_bytes[:, None])
        a_scales = load_scales(AScales, tl.program_id(0), step, K, BLOCKED, GROUP, BM, BK)
        b_scales = load_scales(BScales, tl.program_id(1), step, K, BLOCKED, GROUP, BN, BK)
        acc = tl.dot_scaled(a, a_scales, A_FORMAT, b, b_scales, B_FORMAT, acc)
    tl.store(C + rows[:, None] * N + cols[None, :], acc)


@triton.jit
def typed_matmul(A, B, C, N, K, sam, sak, sbk, sbn, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """The sums have the type of C."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), C.dtype.element_ty)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        a = tl.load(A + rows[:, None] * sam + ks[None, :] * sak)
        b = tl.load(B + ks[:, None] * sbk + cols[None, :] * sbn)
        acc = tl.dot(a, b, acc, out_dtype=C.dtype.element_ty)
    tl.store(C + rows[:, None] * N + cols[None, :], acc)


def checked(launch: Callable[[], object], out: torch.Tensor, want: torch.Tensor, tolerance: float) -> Job:
    return Job(launch, [out], lambda: [want], lambda: None, 0, "", tolerance)


def matmul(
    device: str,
    dtype: torch.dtype,
    tile: tuple[int, int, int],
    warps: int,
    order: str = "nn",
    sums: torch.dtype = torch.float32,
) -> Job:
    """`order` has a t for each operand that is stored transposed. Small integers make every sum exact."""
    BM, BN, BK = tile
    M, N, K = 2 * BM, BN, 5 * BK
    a, b = torch.randint(-3, 4, (M, K)).float(), torch.randint(-3, 4, (K, N)).float()
    x, y = (
        (m.T.contiguous().T if flag == "t" else m).to(dtype).to(device) for m, flag in zip((a, b), order, strict=True)
    )
    c = torch.empty(M, N, dtype=sums, device=device)
    return checked(
        lambda: typed_matmul[(2, 1)](x, y, c, N, K, *x.stride(), *y.stride(), *tile, num_warps=warps),
        c,
        (a @ b).to(device),
        0,
    )


def scaled_operand(rows: int, K: int, kind: str, group: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Its bytes, its scales and its values."""
    if kind == "e2m1":
        codes = torch.randint(16, (rows, K))
        values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes % 8] * (1 - codes // 8 * 2)
        stored = (codes[:, ::2] | codes[:, 1::2] << 4).to(torch.uint8)
    else:
        stored = torch.randn(rows, K).to(F8 if kind == "e4m3" else F8_WIDE)
        values = stored.float()
    if group == 16:
        scales = (torch.randint(1, 9, (rows, K // group)) / 4).to(F8)
        factors = scales.float()
    else:
        scales = torch.randint(124, 130, (rows, K // group), dtype=torch.uint8)
        factors = 2 ** (scales.float() - 127)
    return stored, scales, values * factors.repeat_interleave(group, 1)


def scaled(
    device: str,
    formats: tuple[str, str],
    tile: tuple[int, int, int],
    warps: int,
    group: int = 32,
    blocked: bool = False,
) -> Job:
    BM, BN, BK = tile
    M, N, K = 2 * BM, BN, 4 * BK
    (*a, left), (*b, right) = (scaled_operand(n, K, kind, group) for n, kind in zip((M, N), formats, strict=True))
    for operand in (a, b) if blocked else ():
        operand[1] = operand[1].view(-1, 4, 32, K // group // 4, 4).permute(0, 3, 2, 1, 4).contiguous()
    inputs, c = [x.to(device) for x in (*a, *b)], torch.empty(M, N, device=device)
    return checked(
        lambda: scaled_matmul[(2, 1)](*inputs, c, N, K, *formats, blocked, group, *tile, num_warps=warps),
        c,
        (left @ right.T).to(device),
        1e-4,
    )


def attention(device: str, dtype: torch.dtype, D: int, tile: tuple[int, int], warps: int, causal: bool) -> Job:
    S = 3 * max(tile)
    q, k, v = (torch.randn(1, 1, S, D, device=device).to(dtype) for _ in range(3))
    out = torch.empty_like(q)
    want = torch.nn.functional.scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=causal)
    return checked(
        lambda: kernels.attention[(S // tile[0], 1)](
            q, k, v, out, S, D**-0.5, causal, D, *tile, num_warps=warps, num_stages=2
        ),
        out,
        want,
        1e-2 if dtype == torch.bfloat16 else 5e-3,
    )


def yardstick_row(device: str, name: str, tile: tuple[int, ...] = (128, 128, 64, 4, 3)) -> Job:
    """A tiny problem, with a tile that fills the tensor cores."""
    tiles = workloads.tiles
    with mock.patch.object(workloads, "tiles", lambda *_: tiles("gpu", tile)):
        return workloads.WORKLOADS[name](device, "tiny")


CASES: dict[str, Callable[[str], Job]] = {
    "fp16": partial(matmul, dtype=torch.float16, tile=(128, 256, 32), warps=8),
    "fp16_64_rows": partial(matmul, dtype=torch.float16, tile=(64, 64, 64), warps=4, order="nt"),
    "fp16_64_rows_8_warps": partial(matmul, dtype=torch.float16, tile=(64, 128, 32), warps=8),
    "fp16_256_rows": partial(matmul, dtype=torch.float16, tile=(256, 64, 32), warps=8, order="tn"),
    "fp16_narrow": partial(matmul, dtype=torch.float16, tile=(128, 16, 16), warps=4),
    "fp16_sums": partial(matmul, dtype=torch.float16, tile=(128, 64, 32), warps=4, sums=torch.float16),
    "bf16": partial(matmul, dtype=torch.bfloat16, tile=(128, 128, 64), warps=4, order="tt"),
    "tf32": partial(matmul, dtype=torch.float32, tile=(128, 64, 32), warps=4, order="nt"),
    "tf32_row_major": partial(matmul, dtype=torch.float32, tile=(64, 64, 32), warps=4),
    "e4m3": partial(matmul, dtype=F8, tile=(128, 128, 128), warps=8, order="nt"),
    "e5m2_row_major": partial(matmul, dtype=F8_WIDE, tile=(128, 64, 64), warps=4),
    "int8": partial(matmul, dtype=torch.int8, tile=(128, 64, 64), warps=4, order="nt", sums=torch.int32),
    "mxfp8": partial(scaled, formats=("e4m3", "e5m2"), tile=(128, 128, 128), warps=4),
    "mxfp8_wide": partial(scaled, formats=("e4m3", "e4m3"), tile=(128, 256, 128), warps=8),
    "mxfp8_blocked": partial(scaled, formats=("e4m3", "e4m3"), tile=(128, 128, 128), warps=4, blocked=True),
    "mxfp8_mxfp4": partial(scaled, formats=("e4m3", "e2m1"), tile=(128, 128, 128), warps=4),
    "mxfp4": partial(scaled, formats=("e2m1", "e2m1"), tile=(128, 128, 256), warps=4),
    "nvfp4": partial(scaled, formats=("e2m1", "e2m1"), tile=(128, 128, 128), warps=4, group=16),
    "masked": partial(yardstick_row, name="matmul_k8200"),
    "descriptors": partial(yardstick_row, name="matmul_descriptor", tile=(64, 64, 64, 4, 3)),
    "experts": partial(yardstick_row, name="experts_gathered"),
    "attention": partial(attention, dtype=torch.float16, D=128, tile=(128, 64), warps=4, causal=False),
    "attention_causal": partial(attention, dtype=torch.bfloat16, D=64, tile=(128, 128), warps=8, causal=True),
    "attention_64_rows": partial(attention, dtype=torch.float16, D=64, tile=(64, 32), warps=4, causal=True),
    "attention_backward": partial(yardstick_row, name="attention_backward"),
}
