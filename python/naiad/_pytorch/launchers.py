"""Code for PyTorch's own launchers: the C++ wrapper, which AOTInductor uses too, and the static launcher.

They load a cubin and launch it bare, so it must be compiled with `plain_launch`. That gives up optimizations, and the
static launcher offers nothing for them. So it is given a cubin only if the program insists.
"""

import functools
import os
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from ..compiler.compiler import CompiledKernel
from ..runtime.cache import write_atomically

MODULE = "torch._inductor.runtime.triton_heuristics"
OTHERWISE = "Do not use AOTInductor or cpp_wrapper: the code that they would be given is only for Naiad's own launch"
GRIDS = "Grid1D", "Grid2D", "Grid3D", "Grid2DWithYZOverflow"


def _insists_on_static_launcher() -> bool:
    from torch._inductor import config

    return bool(config.use_static_cuda_launcher and config.strict_static_cuda_launcher)


def _refuse_descriptors(signature: Mapping[str, Any]) -> None:
    """PyTorch would pass a tensor map laid out for Triton's code, where Naiad's takes an array's address."""
    for name, kind in signature.items():
        if str(kind).startswith("tensordesc<"):
            raise NotImplementedError(
                f"under Naiad, AOTInductor, cpp_wrapper and the static launcher cannot pass the tensor descriptor "
                f"'{name}': make it in the kernel, with tl.make_tensor_descriptor"
            )


def _most_programs(inductor_meta: Mapping[str, Any], meta: Mapping[str, Any]) -> int:
    """Along axis 0, or 0 if that is not known. The GRIDS have a program for each XBLOCK of `xnumel`."""
    block = meta["constants"].get("XBLOCK", 1)
    is_bounded = inductor_meta.get("grid_type") in GRIDS and meta["signature"].get("xnumel") == "i32" and block > 1
    return -(-(2**31) // block) if is_bounded else 0


def adapt(module: ModuleType) -> None:
    create_options = module.CachingAutotuner._create_compile_options
    find_static_kernel = module.StaticTritonCompileResult.can_statically_launch
    cache_folder, path_key = module.triton_cache_dir, module.triton_hash_to_path_key

    @functools.wraps(create_options)
    def create_plain_options(tuner: Any, config: Any, meta: Mapping[str, Any]) -> Any:
        options = create_options(tuner, config, meta)
        if meta["device_type"] == "cuda" and (tuner.inductor_meta.get("store_cubin") or _insists_on_static_launcher()):
            _refuse_descriptors(meta["signature"])
            options.update(plain_launch=True, naiad_max_programs=_most_programs(tuner.inductor_meta, meta))
        return options

    @functools.wraps(find_static_kernel)
    def offer_cubin(kernel: CompiledKernel, inductor_meta: Any, triton_meta: Any, heuristic_type: Any) -> Any:
        if kernel._kernel.options.plain_launch and _insists_on_static_launcher():
            folder = os.path.join(cache_folder(triton_meta.get("device", 0)), path_key(kernel.hash))
            os.makedirs(folder, exist_ok=True)
            write_atomically(os.path.join(folder, f"{kernel.metadata.name}.cubin"), kernel.asm["cubin"])
        return find_static_kernel(kernel, inductor_meta, triton_meta, heuristic_type)

    module.CachingAutotuner._create_compile_options = create_plain_options
    module.StaticTritonCompileResult.can_statically_launch = staticmethod(offer_cubin)
