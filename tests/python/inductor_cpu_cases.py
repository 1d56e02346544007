"""Inductor's cpu_backend="triton", with nothing of PyTorch replaced. test_cpu.py runs this under `python -m naiad`."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch._inductor import config
from torch._inductor.utils import run_and_get_code

config.cpu_backend = "triton"
torch.manual_seed(0)


def compare(function, *inputs, **options):
    got, code = run_and_get_code(torch.compile(function, fullgraph=True, **options), *inputs)
    assert "@triton.jit" in code[0] and "cpp_fused" not in code[0]
    torch.testing.assert_close(got, function(*inputs), rtol=1e-4, atol=1e-4)


def test_pointwise_reduction_and_scan():
    compare(lambda x: (F.gelu(x).softmax(1), x.argmax(0), x.cumsum(1)), torch.randn(37, 300), dynamic=True)


def test_training():
    table, weight = torch.randn(50, 48, requires_grad=True), torch.randn(48, requires_grad=True)
    ids, labels = torch.randint(50, (64,)), torch.randint(48, (64,))

    def loss():
        return F.cross_entropy(F.layer_norm(F.embedding(ids, table), (48,), weight), labels)

    got, expected = (torch.autograd.grad(each(), (table, weight)) for each in (torch.compile(loss), loss))
    torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-5)


@triton.jit
def double(x_ptr, out_ptr):
    i = tl.arange(0, 16)
    tl.store(out_ptr + i, tl.load(x_ptr + i) * 2)


def test_a_users_kernel():
    def function(x):
        out = torch.empty_like(x)
        double[(1,)](x + 1, out)
        return out.sin()

    compare(function, torch.randn(16))
