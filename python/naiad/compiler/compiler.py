"""CompiledKernel, and `compile`, which makes one from a signature and needs no card."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _assembler, _cuda, _native
from .._options import Options
from .._parameters import Variable, leaves
from ..backends.compiler import BaseBackend, GPUTarget
from ._signature import ASTSource

if TYPE_CHECKING:
    from .._kernel import Kernel

__all__ = ["ASTSource", "CompiledKernel", "LazyDict", "compile", "get_cache_key", "make_backend", "max_shared_mem"]


class VariantInfo(NamedTuple):
    """naiad_variant_info"""

    entry: str | None
    ptx: str | None
    arch: int
    threads: int
    shared_bytes: int
    cuda_function: int
    registers: int
    local_bytes: int
    was_cached: int
    target: str | None


class KernelMetadata(NamedTuple):
    name: str
    target: GPUTarget
    shared: int
    num_warps: int
    num_stages: int
    num_ctas: int
    maxnreg: int | None
    debug: bool
    enable_fp_fusion: bool
    launch_cooperative_grid: bool
    launch_pdl: bool


class LazyDict:
    """What launch hooks are told. The kernel's own `launch_metadata` is called only if one of them calls `get`."""

    def __init__(self, known: dict[str, Any], more: Callable[[], Mapping[str, Any]] | None) -> None:
        self.data, self._more = known, more

    def get(self) -> dict[str, Any]:
        if self._more is not None:
            self.data, self._more = {**self.data, **self._more()}, None
        return self.data


class Stages(Mapping[str, Any]):
    """The text of each stage of a compilation, from "front" to "ptx", made when it is asked for.

    "cubin" gives bytes, and is not listed among them.
    """

    def __init__(self, compiled: "CompiledKernel") -> None:
        self._compiled = compiled

    def __iter__(self) -> Iterator[str]:
        index = 0
        while name := _native.stage_name(self._compiled._ptx_target, index):
            yield name
            index += 1

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, stage: object) -> bool:
        return any(stage == name for name in self) or (stage == "cubin" and not self._why_no_cubin())

    def _cubin(self) -> bytes:
        return _assembler.cubin(self["ptx"], self._compiled.function is not None)

    def _why_no_cubin(self) -> str | None:
        kernel = self._compiled._kernel
        if not _assembler.path():
            return "a cubin needs a ptxas that suits the driver: install naiad[ptxas], or name one in NAIAD_PTXAS"
        # Whoever compiles from a signature and takes the cubin means to launch it with the plain parameters.
        variables = sum(isinstance(leaf, Variable) for leaf in leaves(kernel.values))
        parameters = self["ptx"].partition(".entry")[2].partition(")")[0].count(".param")
        if kernel.is_from_signature and parameters != variables:
            return f"the cubin of {kernel.name} takes parameters that only Naiad supplies: compile with plain_launch"
        return None

    def __getitem__(self, stage: str) -> Any:
        compiled = self._compiled
        if stage == "cubin":
            if reason := self._why_no_cubin():
                raise KeyError(reason)
            return self._cubin()
        if stage == "ptx" and compiled._info.ptx:
            return compiled._info.ptx
        if stage == "sass":  # not listed, since it needs the CUDA toolkit
            from ..tools.disasm import get_sass

            return get_sass(self._cubin())
        if stage not in self:
            raise KeyError(f"Naiad has no stage {stage!r}; its stages are {', '.join(self)}")
        return compiled._kernel.emit(compiled._ptx_target, compiled._arguments, stage)


class CompiledKernel:
    """What a launch returns. `compiled[grid](*args)` launches it again, with any arguments of the same types."""

    # PyTorch passes these back to `run`, which takes its hooks from `knobs` instead.
    launch_enter_hook = launch_exit_hook = None
    packed_metadata = ()

    def __init__(self, kernel: "Kernel", target: int, arguments: bytes | None, info: VariantInfo) -> None:
        self._kernel, self._target, self._arguments, self._info = kernel, target, arguments, info
        self.name = kernel.name
        self._adopt(info)

    def _adopt(self, info: VariantInfo) -> None:
        self.function = info.cuda_function or None
        """The CUfunction, once the kernel is loaded on a card."""
        self.n_regs = info.registers
        self.n_spills = info.local_bytes // 4

    def _init_handles(self) -> None:
        """Load the kernel on the current card, if there is one, which sets `function`, `n_regs` and `n_spills`."""
        if self.function is None and _cuda.available():
            with _cuda.on_current_device():
                self._adopt(self._kernel.build(_native.parse_target("gpu"), self._arguments)._info)

    @property
    def _ptx_target(self) -> int:
        """One that gives this code with no card. Code that is to be launched may assume a limit on its grid."""
        name = self._info.target
        is_for_launch = name and self._target != _native.parse_target(name)
        return _native.parse_target(f"sim:{name}" if is_for_launch else name or "sm_90")

    @property
    def asm(self) -> Mapping[str, Any]:
        return Stages(self)

    @functools.cached_property
    def src(self) -> ASTSource:
        return ASTSource._of(self._kernel.function, self._kernel.values)

    @functools.cached_property
    def hash(self) -> str:
        from ..runtime.cache import digest, triton_key

        kernel = self._kernel
        return digest(triton_key(), kernel.function.cache_key, kernel.values, kernel.options, self._info.ptx)

    @functools.cached_property
    def metadata(self) -> KernelMetadata:
        options = {name: value for name, value in vars(self._kernel.options).items() if name in KernelMetadata._fields}
        target = GPUTarget("cuda", self._info.arch or 90, 32)
        if self._info.threads:  # which the compiler may have chosen, and a producer adds to
            options["num_warps"] = self._info.threads // target.warp_size
        return KernelMetadata(self._info.entry or self.name, target, self._info.shared_bytes, **options)

    def explain(self, format: str = "text") -> str:
        """What costs most, and what holds it back: a screenful as "text", or all of it as "full" or "json"."""
        if format not in ("text", "full", "json"):
            raise ValueError(f"explain() writes 'text', 'full' or 'json', not {format!r}")
        form = format == "json", format == "full"
        if self.function is None:
            return self._kernel.explain(self._ptx_target, self._arguments, *form)
        with _cuda.on_current_device():
            return self._kernel.explain(_native.parse_target("gpu"), self._arguments, *form)

    def launch_metadata(self, grid: Any, stream: int, *args: Any) -> LazyDict:
        """What the launch hooks are told of a launch with these arguments."""
        function = self._kernel.function
        describe, named = function.launch_metadata, dict(zip(function.arg_names, args, strict=False))
        more = functools.partial(describe, grid, self.metadata, named) if describe else None
        return LazyDict({"name": self.name, "function": self.function, "stream": stream}, more)

    @property
    def run(self) -> Callable[..., "CompiledKernel"]:
        """run(x, y, z, stream, function, packed_metadata, launch_metadata, enter_hook, exit_hook, *args)"""
        return self._kernel.relauncher._run_on_stream

    def __getitem__(self, grid: Any) -> Callable[..., "CompiledKernel"]:
        return self._kernel.relauncher.over(grid)


def make_backend(target: GPUTarget) -> BaseBackend:
    return BaseBackend(target)


def get_cache_key(src: ASTSource, backend: BaseBackend, backend_options: Options, env_vars: Mapping[str, str]) -> str:
    """Equal for two calls of `compile` only if they give the same code."""
    from ..runtime.cache import digest, triton_key

    return digest(triton_key(), src.hash(), backend.hash(), backend_options, sorted(env_vars.items()))


def max_shared_mem(device: int) -> int:
    """The most shared memory that a program may have on a card, in bytes."""
    from ..runtime import driver

    return driver.active.utils.get_device_properties(device)["max_shared_mem"]


def compile(
    src: ASTSource, target: GPUTarget | None = None, options: Mapping[str, Any] | None = None
) -> CompiledKernel:
    """Compile to PTX for `target`, by default the current card."""
    from ..runtime import driver

    if not isinstance(src, ASTSource):
        raise TypeError(f"compile() takes an ASTSource, not {type(src).__name__}: Naiad does not read Triton's IR")
    backend = make_backend(target or driver.active.get_current_target())
    kernel = src.fn._make_kernel(src._values(), Options(options or {}))
    kernel.is_from_signature = True
    compiled = kernel.build(_native.parse_target(backend._target_name), None)
    compiled.src = src
    return compiled
