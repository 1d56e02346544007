"""Train a small model under torch.compile, with whichever compiler `import triton` finds, and beside eager mode.

Needs a card, and torchvision for the ResNet. For cold figures, point TORCHINDUCTOR_CACHE_DIR, TRITON_CACHE_DIR,
NAIAD_CACHE_DIR and CUDA_CACHE_PATH at empty folders.
"""

import argparse
import copy
import statistics
import time

import torch
import torch.nn.functional as F
from torch import nn
from torch._dynamo.utils import compilation_time_metrics
from torch._inductor import config
from torch._inductor.async_compile import AsyncCompile

STEPS = 20


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def gpt():
    """A model, its inputs and labels, and a learning rate."""
    width, words = 512, 8192
    blocks = (Block(width, heads=4) for _ in range(4))
    model = nn.Sequential(nn.Embedding(words, width), *blocks, nn.LayerNorm(width), nn.Linear(width, words))
    return model.cuda(), *torch.randint(words, (2, 32, 512), device="cuda"), 0.1


def resnet():
    from torchvision.models import resnet18

    model = resnet18(num_classes=10).to("cuda", memory_format=torch.channels_last)
    images = torch.randn(128, 3, 224, 224, device="cuda").to(memory_format=torch.channels_last)
    return model, images, torch.randint(10, (128,), device="cuda"), 1e-3


def training_step(model, inputs, labels, rate, wrap):
    optimizer = torch.optim.SGD(model.parameters(), rate)
    loss_of = wrap(lambda x, y: F.cross_entropy(model(x).flatten(0, -2), y.flatten()))

    def step():
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = loss_of(inputs, labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def seconds(step, count):
    torch.cuda.synchronize()
    start = time.perf_counter()
    losses = [step() for _ in range(count)]
    torch.cuda.synchronize()
    return time.perf_counter() - start, losses


def train(make):
    """The figures of the first steps, and the function that takes one more."""
    if config.compile_threads > 1:  # in a real program, the workers start while it loads its data
        AsyncCompile.warm_pool()
        AsyncCompile.wakeup()
        AsyncCompile.use_process_pool()
        AsyncCompile.wait_pool_ready()
    torch.manual_seed(0)
    model, *data = make()
    _, wanted = seconds(training_step(copy.deepcopy(model), *data, lambda function: function), STEPS)
    step = training_step(model, *data, torch.compile)
    first, losses = seconds(step, 1)
    losses += seconds(step, STEPS - 1)[1]
    # Loading a generated module compiles its kernels, or waits for the workers that do, and puts them on the card.
    return step, {
        "largest difference from eager mode's loss": (torch.stack(losses) - torch.stack(wanted)).abs().max().item(),
        "compiling kernels, s": sum(compilation_time_metrics["PyCodeCache.load_by_key_path"]),
        "first step, s": first,
    }


def step_milliseconds(step):
    return statistics.median(seconds(step, 10)[0] * 100 for _ in range(15))


def main():
    models = {"gpt": gpt, "resnet": resnet}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=models)
    step, figures = train(models[parser.parse_args().model])
    for name, value in {**figures, "later steps, ms": step_milliseconds(step)}.items():
        print(f"{name:44}{value:9.4f}")


if __name__ == "__main__":
    main()
