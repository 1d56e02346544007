"""The moves to and from tensor memory that Triton makes only when asked in Gluon. Each is undone by a 32x32b one."""

from functools import partial

import torch
from blackwell import checked
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell as bw
from workloads import Job


@gluon.jit
def indices(M: gl.constexpr, N: gl.constexpr, layout: gl.constexpr):
    rows, columns = gl.arange(0, M, gl.SliceLayout(1, layout)), gl.arange(0, N, gl.SliceLayout(0, layout))
    return rows[:, None] * N + columns[None, :]


@gluon.jit
def move(X, Y, STORED: gl.constexpr, LOADED: gl.constexpr, M: gl.constexpr, N: gl.constexpr):
    memory = bw.allocate_tensor_memory(gl.float32, [M, N], bw.TensorMemoryLayout((M, N), col_stride=1))
    loaded: gl.constexpr = memory.get_reg_layout(instr_variant=LOADED)
    if STORED == "cp":
        layout: gl.constexpr = gl.NVMMASharedLayout.get_default_for([M, N], gl.float32)
        staged = gl.allocate_shared_memory(gl.float32, [M, N], layout, gl.load(X + indices(M, N, loaded)))
        done = gl.allocate_shared_memory(gl.int64, [1], bw.mbarrier.MBarrierLayout())
        bw.mbarrier.init(done, count=1)
        bw.fence_async_shared()
        bw.tcgen05_copy(staged, memory)
        bw.tcgen05_commit(done)
        bw.mbarrier.wait(done, 0, deps=[staged])
    else:
        memory.store(gl.load(X + indices(M, N, memory.get_reg_layout(instr_variant=STORED))))
    gl.store(Y + indices(M, N, loaded), memory.load(loaded))


def moved(device: str, stored: str, loaded: str, rows: int = 128, warps: int = 4) -> Job:
    x, y = torch.randn(2, rows, 64, device=device)
    return checked(lambda: move[(1,)](x, y, stored, loaded, *x.shape, num_warps=warps), y, x, 0)


MOVES = {
    "st_16x64b": partial(moved, stored="16x64b", loaded="32x32b"),
    "st_16x128b": partial(moved, stored="16x128b", loaded="32x32b", warps=8),
    "st_16x256b": partial(moved, stored="16x256b", loaded="32x32b"),
    "ld_16x256b": partial(moved, stored="32x32b", loaded="16x256b", warps=8),
    "ld_16x256b_64_rows": partial(moved, stored="32x32b", loaded="16x256b", rows=64),
    "cp_128x256b": partial(moved, stored="cp", loaded="32x32b"),
}
