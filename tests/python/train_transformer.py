"""Train a transformer under torch.compile and beside eager mode, and print as JSON where its kernels came from.

NAIAD_TARGET=sim python -m naiad train_transformer.py [LAYERS WIDTH TOKENS]
"""

import copy
import json
import sys
from unittest import mock

import inductor_on_host
import torch
import torch.nn.functional as F
import triton
from torch import nn
from torch._dynamo.utils import counters

WORDS, STEPS = 50, 3


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.mlp = nn.Sequential(nn.RMSNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        place = torch.arange(x.shape[1])
        scores = (q @ k.mT / 4).masked_fill(place > place[:, None], -torch.inf)
        x = x + (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)
        return x + self.mlp(x)


def train(model, inputs, labels, wrap):
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.5), []
    loss_of = wrap(lambda: F.cross_entropy(model(inputs).flatten(0, 1), labels.flatten()))
    for _ in range(STEPS):
        optimizer.zero_grad()
        losses.append(loss_of())
        losses[-1].backward()
        optimizer.step()
    return torch.stack(losses).detach(), model.state_dict()


def main(layers=1, width=16, tokens=12):
    inductor_on_host.install()
    if torch._inductor.config.compile_threads > 1:
        inductor_on_host.start_workers()
    recalled, launched = [], []
    triton.compile = mock.Mock(wraps=triton.compile)
    triton.knobs.compilation.listener = lambda cache_hit, **_: recalled.append(cache_hit)
    triton.knobs.runtime.launch_enter_hook.add(lambda launch: launched.append(launch.get()["name"]))

    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(WORDS, width), *(Block(width) for _ in range(layers)), nn.Linear(width, WORDS))
    data = torch.randint(WORDS, (2, 2, tokens))
    wanted = train(copy.deepcopy(model), *data, lambda function: function)
    got = train(model, *data, torch.compile)
    torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-5)
    assert got[0][-1] < got[0][0]
    figures = {"kernels": len(set(launched)), "compiled here": triton.compile.call_count, "all recalled": all(recalled)}
    print(json.dumps(figures | {"graphs recalled": counters["inductor"]["fxgraph_cache_hit"]}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
