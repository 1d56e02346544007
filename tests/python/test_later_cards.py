"""The code for Ada and Blackwell."""

import itertools
from pathlib import Path

import pytest
from harness import LATER_ARCHES, LATER_TARGETS, run_python
from mock_driver import MOCK_FOLDER, needs_mock

import naiad
import naiad.language as tl
from naiad.tools.tensor_descriptor import TensorDescriptor

torch = pytest.importorskip("torch")

HERE = Path(__file__).parent
FP8S = (torch.float8_e4m3fn, torch.float8_e5m2)


@naiad.jit
def product(a, b, c, b_row, b_column, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, SPAN: tl.constexpr):
    m, n, k = tl.arange(0, M)[:, None], tl.arange(0, N), tl.arange(0, K)
    left, right = tl.load(a + m * K + k), tl.load(b + k[:, None] * b_row + n * b_column)
    tl.store(c + m * N + n, tl.dot(left, right, tl.load(c + m * N + n), max_num_imprecise_acc=SPAN))


def multiply(target, a, b, c, span=None):
    a, b, c = (x.to(target.torch_device) for x in (a, b, c))
    return product[(1,)](a, b, c, *b.stride(), *c.shape, len(b), span).asm["ptx"], c.cpu()


@pytest.mark.parametrize("target", LATER_TARGETS, indirect=True)
@pytest.mark.parametrize(("m", "n", "k"), [(64, 32, 128), (16, 8, 32), (2, 1, 64), (16, 16, 16)])
def test_fp8_products(target, m, n, k):
    torch.manual_seed(0)
    for (left, right), span in zip(itertools.product(FP8S, FP8S), (None, k, min(k, 32), None), strict=True):
        a, b = torch.randint(-4, 5, (m, k)).to(left), torch.randint(-4, 5, (n, k)).to(right).T
        b, c = b.contiguous() if left == right else b, torch.randint(-99, 99, (m, n)).float()
        want = a.float() @ b.float() + c
        ptx, got = multiply(target, a, b, c, span)
        assert torch.equal(got, want)
        if not target.on_card:
            assert ("m16n8k32" in ptx) == (k >= 32 and target.name != "sim:sm_90_plain")


@pytest.mark.parametrize("target", LATER_TARGETS, indirect=True)
def test_a_span_keeps_small_products_from_a_large_sum(target):
    """Tensor cores that keep 14 bits would lose them. The simulator's keep all, so there the code must show it."""
    ones = torch.ones(32, 64).to(FP8S[0])
    ptx, got = multiply(target, ones, ones.T, torch.full((32, 32), 2.0**23), 32)
    assert torch.all(got == 2**23 + 64)
    assert ptx.count("add.f32") == 4 * ptx.count("m16n8k32")


@naiad.jit(do_not_specialize=["first"])
def wide_product(a, b, c, first, depth):
    total = tl.zeros((32, 256), tl.float32)
    for k in range(first, depth, 32):
        total += tl.dot(a.load([0, k]), b.load([k, 0]))
    tl.store(c + tl.arange(0, 32)[:, None] * 256 + tl.arange(0, 256), total)


@pytest.mark.parametrize("target", LATER_TARGETS, indirect=True)
@pytest.mark.parametrize("warps", [2, 8])
def test_warps_share_the_boxes_of_a_tile_that_is_cut_anywhere(target, warps):
    for m, n, k, first in ((32, 256, 96, 0), (19, 136, 72, -8), (32, 40, 64, 0), (7, 203, 64, 4)):
        a, b = (torch.randint(-4, 5, shape).half().to(target.torch_device) for shape in ((32, 96), (96, 256)))
        a, b, c = a[:m, :k], b[:k, :n], torch.zeros(32, 256, device=target.torch_device)
        blocks = TensorDescriptor.from_tensor(a, [32, 32]), TensorDescriptor.from_tensor(b, [32, 256])
        wide_product[(1,)](*blocks, c, first, k, num_warps=warps)
        want = a[:, max(first, 0) :].float() @ b[max(first, 0) :].float()
        assert torch.equal(c, torch.nn.functional.pad(want, (0, 256 - n, 0, 32 - m)))


@naiad.jit
def widen(x, y):
    i = tl.arange(0, 256)
    tl.store(y + i, tl.load(x + i).to(tl.float16))


def test_every_e4m3_widens_with_its_sign(any_target):
    x = torch.arange(256, dtype=torch.uint8, device=any_target.torch_device).view(FP8S[0])
    got, want = torch.empty_like(x, dtype=torch.float16), x.half()
    widen[(1,)](x, got, num_warps=1)
    assert torch.equal(got.isnan(), want.isnan())
    assert torch.equal(got[~want.isnan()].view(torch.int16), want[~want.isnan()].view(torch.int16))


def test_generated_kernels(tmp_path):
    targets = [f"sim:{arch}" for arch in LATER_ARCHES]
    options = ["--count", 150, "--modest", "--jobs", 1, "--save", tmp_path, "--targets", *targets]
    run = run_python("-m", "random_kernels", *options, cwd=HERE)
    assert run.returncode == 0, run.stdout + run.stderr


ON_EACH_CARD = """
import harness, naiad, numpy, os
from kernel_text import kernel_from
naiad.JITFunction.run = harness.launch_on_card
for card, arch in {cases}:
    os.environ["NAIAD_ARCH"] = arch
    naiad._native.restart()
    naiad._native.select_device(card)
    out = numpy.zeros(1, numpy.int32)
    compiled = kernel_from("out", "tl.store(out, 7)")[(1,)](out)
    print(compiled.asm["ptx"].splitlines()[2].split()[1], compiled.metadata.target.arch, out[0])
"""


@needs_mock
def test_the_code_that_a_card_gets():
    cases = {
        (90, ""): "sm_90a 90",
        (90, "sm_89"): "sm_89 89",
        (90, "sm_90_plain"): "sm_90 90",
        (90, "sm_120"): "sm_90 120",
        (89, "sm_80"): "sm_80 80",
        (80, "sm_89"): "sm_80 80",
        (86, ""): "sm_86 86",
        (89, ""): "sm_89 89",
        (100, ""): "sm_100 100",
        (100, "sm_100a"): "sm_100a 100",
        (103, "sm_100a"): "sm_100 100",
        (90, "sm_100a"): "sm_90a 90",
        (103, ""): "sm_100 100",
        (120, ""): "sm_120 120",
        (120, "sm_90"): "sm_120 120",
        (130, ""): "sm_120 120",
    }
    cards = sorted({card for card, _ in cases})
    program = ON_EACH_CARD.format(cases=[(cards.index(card), arch) for card, arch in cases])
    mock = {"LD_LIBRARY_PATH": str(MOCK_FOLDER), "MOCK_CUDA_CARDS": ",".join(map(str, cards))}
    done = run_python("-c", program, extra_path=HERE, NAIAD_PTXAS="", MOCK_CUDA_VERSION="13000", **mock)
    assert done.stdout.splitlines() == [f"{code} 7" for code in cases.values()], done.stderr
