"""CompiledKernel, and `compile`, which makes one from a signature and needs no card."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _cuda, _native
from .._options import Options
from .._parameters import Descriptor, Variable, rebuild_tuple
from ..backends.compiler import BaseBackend, GPUTarget
from ..language._types import canonical_type

if TYPE_CHECKING:
    from .._kernel import Kernel
    from ..runtime.jit import JITFunction

Path = tuple[int, ...]  # a parameter's index, then indices into the tuples within it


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


class ASTSource:
    """A jit function with the types and constants to compile it for.

    `signature` maps each parameter to a type such as "*fp16" or "i32", to "constexpr", or to a tuple of these.
    `constexprs` and `attrs` are keyed by a name or a path; an attribute is ["tt.divisibility", n].
    """

    def __init__(
        self,
        fn: "JITFunction[Any]",
        signature: Mapping[str, Any],
        constexprs: Mapping[str | Path, Any] | None = None,
        attrs: Mapping[Any, Any] | None = None,
    ) -> None:
        self.fn, self.name, self.signature = fn, fn.__name__, signature
        for name in signature:
            self._path(name)
        self.constants = {self._path(key): value for key, value in (constexprs or {}).items()}
        self.attrs = {self._path(key): value for key, value in (attrs or {}).items()}

    def _path(self, key: str | Path) -> Path:
        if isinstance(key, tuple):
            return key
        if key not in self.fn.arg_names:
            raise TypeError(f"{self.name}() has no parameter {key!r}")
        return (self.fn.arg_names.index(key),)

    def _value(self, path: Path, entry: Any) -> Any:
        parameter = self.fn.params[path[0]]
        if path in self.constants:
            return self.constants[path]
        if isinstance(entry, tuple):
            return rebuild_tuple(entry, (self._value((*path, i), item) for i, item in enumerate(entry)))
        if entry in (None, "constexpr"):
            if len(path) == 1 and parameter.has_default:
                return parameter.default
            raise TypeError(f"{self.name}() needs a type or a constant for its parameter '{parameter.name}'")
        if descriptor := re.fullmatch(r"tensordesc<(\w+)\[([\d, ]+)\]>", entry):
            return Descriptor(Variable(descriptor[1]), (tuple(map(int, descriptor[2].split(","))), "zero"))
        divisor = next((n for name, n in self.attrs.get(path, ()) if name == "tt.divisibility"), 0)
        return Variable(canonical_type(entry) or entry, divisor)

    def _values(self) -> tuple[Any, ...]:
        return tuple(self._value((i,), self.signature.get(name)) for i, name in enumerate(self.fn.arg_names))

    @classmethod
    def _of(cls, kernel: "Kernel") -> "ASTSource":
        constants: dict[str | Path, Any] = {}

        def entry(path: Path, value: Any) -> Any:
            if isinstance(value, Variable):
                return value.type
            if isinstance(value, Descriptor):
                return f"tensordesc<{value.element}{list(value.block_shape)}>"
            if isinstance(value, tuple) and not kernel.function.params[path[0]].is_constexpr:
                return rebuild_tuple(value, (entry((*path, i), item) for i, item in enumerate(value)))
            constants[path] = value
            return "constexpr"

        signature = {name: entry((i,), kernel.values[i]) for i, name in enumerate(kernel.function.arg_names)}
        return cls(kernel.function, signature, constants)


class Stages(Mapping[str, str]):
    """The text of each stage of a compilation, from "front" to "ptx", made when it is asked for."""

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
        return any(stage == name for name in self)

    def __getitem__(self, stage: str) -> str:
        compiled = self._compiled
        if stage == "ptx" and compiled._info.ptx:
            return compiled._info.ptx
        if stage not in self:
            raise KeyError(f"Naiad has no stage {stage!r}; its stages are {', '.join(self)}")
        return compiled._kernel.emit(compiled._ptx_target, compiled._arguments, stage)


class CompiledKernel:
    """What a launch returns. `compiled[grid](*args)` launches it again, with any arguments of the same types."""

    # PyTorch passes these back to `run`, which takes its hooks from `knobs` instead.
    launch_enter_hook = launch_exit_hook = None
    packed_metadata = ()

    _is_news = False  # to `knobs.runtime.jit_post_compile_hook`

    def __init__(self, kernel: "Kernel", target: int, arguments: bytes | None, info: VariantInfo) -> None:
        self._kernel, self._arguments, self._info = kernel, arguments, info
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
                self._adopt(self._kernel.compile(_native.parse_target("gpu"), self._arguments)._info)

    @property
    def _ptx_target(self) -> int:
        return _native.parse_target(f"sm_{self._info.arch or 90}")

    @property
    def asm(self) -> Mapping[str, str]:
        return Stages(self)

    @functools.cached_property
    def src(self) -> ASTSource:
        return ASTSource._of(self._kernel)

    @functools.cached_property
    def hash(self) -> str:
        from ..runtime.cache import digest, triton_key

        kernel = self._kernel
        return digest(triton_key(), kernel.function.cache_key, kernel.values, kernel.options, self._info.ptx)

    @functools.cached_property
    def metadata(self) -> KernelMetadata:
        options = {name: value for name, value in vars(self._kernel.options).items() if name in KernelMetadata._fields}
        target = GPUTarget("cuda", self._info.arch or 90, 32)
        return KernelMetadata(self._info.entry or self.name, target, self._info.shared_bytes, **options)

    def explain(self, format: str = "text") -> str:
        """How each load, store, dot and loop was compiled, and what holds it back. `format` is "text" or "json"."""
        if format not in ("text", "json"):
            raise ValueError(f"explain() writes 'text' or 'json', not {format!r}")
        if self.function is None:
            return self._kernel.explain(self._ptx_target, self._arguments, format == "json")
        with _cuda.on_current_device():
            return self._kernel.explain(_native.parse_target("gpu"), self._arguments, format == "json")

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
    compiled: CompiledKernel = kernel.compile(_native.parse_target(backend._target_name), None)
    compiled.src = src
    return compiled
