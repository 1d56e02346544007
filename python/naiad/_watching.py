"""Telling the hooks in `knobs.runtime` of compilations and launches. The extension comes here only if one is set."""

from types import SimpleNamespace
from typing import Any

from . import _cuda, knobs
from .compiler.compiler import CompiledKernel, LazyDict


def before_launch(
    compiled: CompiledKernel, grid: tuple[int, int, int] | None, stream: int, arguments: dict[str, Any]
) -> LazyDict | None:
    """`grid` is None for a warm-up."""
    if compiled._is_news:
        compiled._is_news = False
        _announce(compiled, is_warmup=grid is None)
    if grid is None:
        return None
    metadata = compiled.launch_metadata(grid, stream, *arguments.values())
    if hook := knobs.runtime.launch_enter_hook:
        hook(metadata)
    return metadata


def after_launch(metadata: LazyDict | None) -> None:
    if metadata is not None and (hook := knobs.runtime.launch_exit_hook):
        hook(metadata)


def _announce(compiled: CompiledKernel, is_warmup: bool) -> None:
    if (hook := knobs.runtime.jit_post_compile_hook) is None:
        return
    function, source, options = compiled._kernel.function, compiled.src, compiled._kernel.options
    signature = ", ".join(f"{name}: {kind}" for name, kind in source.signature.items())
    details = {"key": compiled.hash, "signature": source.signature, "constants": source.constants}
    hook(
        key=compiled.hash,
        repr=f"{compiled.name}[{options}]({signature})",
        fn=SimpleNamespace(module=function.module, name=function.__qualname__, jit_function=function),
        compile={**vars(options), **details, "device": _cuda.current_device(), "is_warmup": is_warmup},
        is_manual_warmup=is_warmup,
        already_compiled=False,
    )
