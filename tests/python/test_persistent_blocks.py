"""Persistent blocks run each program exactly once, whoever else holds the card."""

import numpy as np
import pytest
import torch
from harness import needs_card

import naiad
import naiad.language as tl


@naiad.jit
def add_product(a, b, c, runs, K):
    tile = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
    m, n = tile * 128 + tl.arange(0, 128), tl.arange(0, 256)
    acc = tl.zeros((128, 256), tl.float32)
    for first in range(0, K, 64):
        k = first + tl.arange(0, 64)
        acc = tl.dot(tl.load(a + m[:, None] * K + k[None, :]), tl.load(b + k[:, None] * 256 + n[None, :]), acc)
    tl.store(c + m[:, None] * 256 + n[None, :], acc.to(tl.float16))
    tl.atomic_add(runs + tile, 1, sem="relaxed")


class Product:
    def __init__(self, grid, depth, device):
        tiles, generator = int(np.prod(grid)), torch.Generator().manual_seed(depth)
        self.a, self.b = (
            torch.randint(-1, 2, shape, generator=generator).half().to(device)
            for shape in ((tiles * 128, depth), (depth, 256))
        )
        self.c = torch.zeros(tiles * 128, 256, dtype=torch.float16, device=device)
        self.runs = torch.zeros(tiles, dtype=torch.int32, device=device)
        self.grid = grid

    def launch(self):
        return add_product[self.grid](self.a, self.b, self.c, self.runs, len(self.b), num_warps=8)

    def check(self, launches):
        assert self.runs.tolist() == [launches] * len(self.runs)
        assert torch.equal(self.c.float(), self.a.float() @ self.b.float())


@pytest.mark.parametrize("grid", [(2,), (3,), (4,), (7,), (2, 2, 2)])
def test_each_program_runs_once(target, grid):
    product = Product((*grid[:-1], grid[-1] * (67 if target.on_card else 1)), 128, target.torch_device)
    for _ in range(2):
        compiled = product.launch()
    product.check(2)
    if target.name in ("sim", "gpu"):
        assert "program after program" in compiled.explain()


@needs_card
@pytest.mark.parametrize("depth", [64, 1024])
def test_launches_that_share_the_card_across_streams_and_replays(depth):
    products = [Product((300 + 41 * i,), depth, "cuda") for i in range(6)]
    streams, launchers = [torch.cuda.Stream() for _ in products], []
    for i, product in enumerate(products):
        product.launch()
        launchers.append(product.launch)
        if i % 2:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                product.launch()
            launchers[i] = graph.replay
    hog = torch.cuda.Stream()
    torch.cuda.synchronize()
    for _ in range(50):
        with torch.cuda.stream(hog):
            torch.cuda._sleep(200_000)
        for stream, launch in zip(streams, launchers, strict=True):
            with torch.cuda.stream(stream):
                launch()
    torch.cuda.synchronize()
    for product in products:
        product.check(51)


@needs_card
def test_more_captured_launches_than_there_are_counters():
    product, graph = Product((140,), 64, "cuda"), torch.cuda.CUDAGraph()
    product.launch()
    with torch.cuda.graph(graph):
        for _ in range(4200):
            product.launch()
    graph.replay()
    product.check(4201)
