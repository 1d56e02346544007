"""Telling the hooks in `knobs` of compilations and launches."""

import time
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from . import _cuda, _native, knobs
from .backends.compiler import GPUTarget
from .compiler.compiler import ASTSource, CompiledKernel, LazyDict

if TYPE_CHECKING:
    from ._kernel import Kernel


def before_launch(
    compiled: CompiledKernel, grid: tuple[int, int, int], stream: int, arguments: dict[str, Any]
) -> LazyDict:
    """The extension comes here only if a launch hook is set."""
    metadata = compiled.launch_metadata(grid, stream, *arguments.values())
    if hook := knobs.runtime.launch_enter_hook:
        hook(metadata)
    return metadata


def after_launch(metadata: LazyDict) -> None:
    if hook := knobs.runtime.launch_exit_hook:
        hook(metadata)


def compile_and_tell(kernel: "Kernel", target: int, arguments: bytes | None, grid: bytes | None) -> CompiledKernel:
    """For a card, compiling and loading are one step, so the hook before loading cannot be told the code's hash."""
    loads = target == _native.parse_target("gpu")
    if loads and (hook := knobs.runtime.kernel_load_start_hook):
        hook(None, None, kernel.name, {}, None)
    start = time.perf_counter()
    compiled: CompiledKernel = kernel.compile(target, arguments, grid)
    if listener := knobs.compilation.listener:
        stages = [("compile", round(1e6 * (time.perf_counter() - start)))]
        listener(
            src=compiled.src,
            metadata={**compiled.metadata._asdict(), "hash": compiled.hash},
            metadata_group={},
            times=knobs.CompileTimes(round(1e6 * kernel.seconds_translating), stages, 0),
            cache_hit=bool(compiled._info.was_cached),
        )
    if loads and (hook := knobs.runtime.kernel_load_end_hook):
        hook(None, compiled.function, kernel.name, {}, compiled.hash)
    return compiled


def announce(hook_name: str, kernel: "Kernel", target: int, arguments: bytes, is_warmup: bool) -> Any:
    """Call one of the two hooks around a jit function's compilation, and return its answer."""
    if not (hook := getattr(knobs.runtime, hook_name)):
        return None
    from .runtime import driver, jit  # through the module, since vLLM replaces its function

    function, options = kernel.function, kernel.options
    source = ASTSource._of(function, kernel.values, arguments)
    key = jit.compute_cache_key({}, source._specialization(), vars(options))
    on_card = target == _native.parse_target("gpu")
    machine = driver.active.get_current_target() if on_card else GPUTarget("cuda", 90, 32)
    details = {
        "key": key,
        "signature": source.signature,
        "constants": source.constants,
        "configs": [source.attrs],
        "device": _cuda.current_device() if on_card else 0,
        "is_warmup": is_warmup,
        "specialization_data": jit.serialize_specialization_data(
            function._fn_name, source.signature, source.constants, source.attrs, options, key, machine
        ),
    }
    signature = ", ".join(f"{name}: {kind}" for name, kind in source.signature.items())
    return hook(
        key=key,
        repr=f"{kernel.name}[{options}]({signature})",
        fn=SimpleNamespace(module=function.__module__, name=function.__qualname__, jit_function=function),
        compile={**vars(options), **details},
        is_manual_warmup=is_warmup,
        already_compiled=False,
    )
