"""A matmul that buffers its operands by hand, in two padded rings. Run it with NumPy; it needs no GPU."""

import naiad
import naiad.language as tl
from naiad.language.extra import shared


@naiad.jit
def fetch(a_slot, b_slot, a_block, b_block, k, K, N):
    steps = k + tl.arange(0, a_slot.shape[1])
    a_slot.copy_from(a_block + steps[None, :], mask=steps[None, :] < K)
    b_slot.copy_from(b_block + steps[:, None] * N, mask=steps[:, None] < K)


@naiad.jit
def ring_matmul(
    C, A, B, N, K, BLOCK: tl.constexpr, STEP: tl.constexpr, STAGES: tl.constexpr, PADDED: tl.constexpr = True
):
    """C = A @ B for row-major fp16, where BLOCK divides both extents of C."""
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    # Sixteen bytes after each row, or each 128 bytes of short rows, put an ldmatrix's rows in different banks.
    # Hopper's wgmma cannot read a padded tile, so there it is faster to leave the choice to the compiler.
    a_ring = shared.allocate((STAGES, BLOCK, STEP), tl.float16, layout=[(64, 8)] if PADDED else None)
    b_ring = shared.allocate((STAGES, STEP, BLOCK), tl.float16, layout=[(BLOCK, 8)] if PADDED else None)

    for i in tl.static_range(STAGES - 1):
        fetch(a_ring.index(i), b_ring.index(i), A + rows * K, B + columns, i * STEP, K, N)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for i in range(tl.cdiv(K, STEP)):
        ahead, slot = i + STAGES - 1, i % STAGES
        # These wait only for the copies into this slot, and the next copies start while the product runs.
        total = tl.dot(a_ring.index(slot).load(), b_ring.index(slot).load(), total)
        fetch(a_ring.index(ahead % STAGES), b_ring.index(ahead % STAGES), A + rows * K, B + columns, ahead * STEP, K, N)
    tl.store(C + rows * N + columns, total)


if __name__ == "__main__":
    import numpy as np

    random = np.random.default_rng(0)
    a, b = (random.integers(-4, 5, shape).astype(np.float16) for shape in ((128, 200), (200, 64)))
    c = np.empty((128, 64), np.float32)
    ring_matmul[(2, 1)](c, a, b, 64, 200, BLOCK=64, STEP=32, STAGES=3)
    print("right" if np.array_equal(c, a.astype(np.float32) @ b) else "WRONG")
