from random_kernels.arrays import Buffer

import naiad
import naiad.language as tl


@naiad.jit
def kernel(n3, n4, n9, n10, x11, y22):
    pid = tl.program_id(0)
    acc1 = tl.zeros((64, 32), tl.float32)
    s6 = pid
    i7 = tl.arange(0, 64)
    i8 = tl.arange(0, 64) + 3
    p12 = x11 + i7[:, None] * n10 + i8[None, :]
    for _ in range(s6, s6 + n3 * n4, n4):
        v13 = tl.load(p12, (i7 < n9)[:, None], 0.0)
        v16 = tl.full((64, 32), 1, tl.int32).to(tl.bfloat16)
        acc1 += tl.dot(v13, v16)
    tl.store(y22 + (pid * 2048 + (tl.reshape(tl.arange(0, 2048), (64, 32)))), acc1)


ARGUMENTS = {
    "n3": 3,
    "n4": 32,
    "n9": 176,
    "n10": 128,
    "x11": Buffer(dtype="bfloat16", size=22595, start=0, bound=2),
    "y22": Buffer(dtype="float32", size=6144, start=0, bound=None),
}
GRID = (1,)
OPTIONS = {"num_warps": 4, "num_stages": 3, "debug": True, "sanitize_overflow": False}
