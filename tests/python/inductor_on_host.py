"""Has Inductor write and compile its code for an H100, but for tensors in host memory, which NAIAD_TARGET then runs."""

import torch
from torch._dynamo.device_interface import CpuInterface
from torch._inductor import config
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.runtime.hints import DeviceProperties
from torch._inductor.runtime.triton_heuristics import CachingAutotuner

H100 = DeviceProperties(
    type="cuda",
    index=0,
    multi_processor_count=132,
    cc=90,
    major=9,
    regs_per_multiprocessor=65536,
    max_threads_per_multi_processor=2048,
    warp_size=32,
)


class Host(CpuInterface):
    exchange_device = maybe_exchange_device = staticmethod(lambda device: 0)
    get_raw_stream = staticmethod(lambda device: 0)


def run_once(tuner, launcher, *args, **kwargs):
    """In place of timing a candidate. Each still has to launch."""
    args, kwargs = tuner.clone_args(*args, **kwargs)
    launcher(*args, **kwargs, stream=0)
    return 1.0


def install():
    config.cpu_backend = "triton"
    DeviceProperties.create = lambda device: H100
    CachingAutotuner.get_device_interface = lambda tuner: Host
    CachingAutotuner.bench = run_once
    torch.cuda.get_device_capability = lambda device=None: (9, 0)


def start_workers():
    """Small programs would otherwise be compiled before the pool is up."""
    AsyncCompile.use_process_pool()
    AsyncCompile.wait_pool_ready()
    assert AsyncCompile.use_process_pool()
