"""The code for Ada and Blackwell."""

import itertools
from pathlib import Path

import pytest
from harness import LATER_ARCHES, LATER_TARGETS, run_python
from mock_driver import MOCK_FOLDER, needs_mock

import naiad
import naiad.language as tl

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
