"""A jit function translated for one set of constants, argument types and options."""

import functools
import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from . import _cuda, _native, knobs
from ._host import Host, encode, function_fields
from ._options import Options
from ._parameters import Descriptor, Variable, leaves, table_row
from .compiler.compiler import ASTSource, CompiledKernel, VariantInfo

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

    from .runtime.jit import JITFunction


class Kernel(_native.Kernel):
    """`values` has an entry for each parameter: a Variable, a Descriptor, a constant or a tuple of these."""

    is_from_signature = False  # made by `compile`, not by a launch

    def __init__(self, function: "JITFunction[Any]", values: tuple[Any, ...], options: Options) -> None:
        self.function, self.values, self.options = function, values, options
        self.name = function.__name__
        if function._repr is not None:
            source = ASTSource._of(self)
            constants = {function.arg_names[path[0]]: v for path, v in source.constants.items() if len(path) == 1}
            self.name = function._repr(SimpleNamespace(signature=source.signature, constants=constants))
        host = Host()
        self.watched = host.watched
        try:
            super().__init__(
                host,
                (self.name, *function_fields(function)[1:]),
                tuple(map(encode, values)),
                host.watched,
                num_warps=options.num_warps,
                num_stages=max(options.num_stages, 1),
                max_registers=options.maxnreg or 0,
                fp_fusion=options.enable_fp_fusion,
                debug=options.debug,
                cooperative=options.launch_cooperative_grid,
                shared_layout=options.shared_layout,
                dot_precision=options.dot_precision,
                dependent=options.launch_pdl,
                line_info=options.line_info,
            )
        except Exception as error:
            if host.exception is not None and not isinstance(host.exception, Exception):
                raise host.exception from None  # such as KeyboardInterrupt
            raise error from host.exception

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive if self.is_from_signature else Kernel, (self.function, self.values, self.options)

    def wrap(self, target: int, arguments: bytes | None, info: tuple[Any, ...]) -> CompiledKernel:
        """Called by the extension, once for each variant."""
        compiled = CompiledKernel(self, target, arguments, VariantInfo(*info))
        compiled._is_news = arguments is not None and knobs.runtime.jit_post_compile_hook is not None
        return compiled

    def accept_equal_globals(self) -> bool:
        """After a watched variable was rebound: whether all are still worth the same. If so, watch the new objects."""
        try:
            now = [(holder, name, holder[name] if name else holder.cell_contents) for holder, name, _ in self.watched]
        except (KeyError, ValueError):
            return False
        for (_, _, old), (_, _, new) in zip(self.watched, now, strict=True):
            if new is not old and not _same(encode(old), encode(new)):
                return False
        self.watched[:] = now
        return True

    def written_parameters(self) -> set[str]:
        """The names of the parameters that hold an array which the kernel may write."""
        written, index = set(), 0
        for name, value in zip(self.function.arg_names, self.values, strict=True):
            for leaf in leaves(value):
                if isinstance(leaf, (Variable, Descriptor)):
                    written |= {name} if self.may_write(index) else set()
                    index += 1 + 2 * len(leaf.block_shape) if isinstance(leaf, Descriptor) else 1
        return written

    @functools.cached_property
    def relauncher(self) -> "Relauncher":
        return Relauncher(self)


@functools.cache
def _assemblers() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(len(os.sched_getaffinity(0)), "naiad")


def _assemble(kernel: Kernel, device: int) -> None:
    _native.select_device(device)
    kernel.compile(_native.parse_target("gpu"), None)


def _revive(function: "JITFunction[Any]", values: tuple[Any, ...], options: Options) -> Kernel:
    """A kernel that another process compiled for this one, as PyTorch's workers do, is assembled in the background.

    Nobody waits for the result: loading the kernel finds the code made, or meets the same error.
    """
    kernel = Kernel(function, values, options)
    kernel.is_from_signature = True
    if (device := _cuda.only_device_in_use()) is not None:
        _assemblers().submit(_assemble, kernel, device)
    return kernel


def _same(first: Any, second: Any) -> bool:
    """Compare encoded values, without running any object's own comparison."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if type(first) is tuple:
        return len(first) == len(second) and all(map(_same, first, second))
    return type(first) in (int, float, str) and repr(first) == repr(second)


def _launched(value: Any) -> list[str]:
    """What a value gives to a launch, as far as passing it depends on."""
    kinds = {"*": "pointer", "i": "integer", "u": "integer"}
    return [
        kinds.get(leaf.type[0], "float") if isinstance(leaf, Variable) else repr(leaf)
        for leaf in leaves(value)
        if isinstance(leaf, (Variable, Descriptor))
    ]


class Relauncher(_native.Launcher):
    """Launches one kernel, whatever constants the call repeats."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        rows = []
        for name, value in zip(kernel.function.arg_names, kernel.values, strict=True):
            if not _launched(value):
                rows.append(table_row(name, "ignored", None))
            else:
                rows.append(table_row(name, value.type if isinstance(value, Variable) else ""))
        super().__init__(kernel.function.__name__, tuple(rows))

    def _translate(self, values: tuple[Any, ...], keywords: dict[str, Any], stale: Kernel | None) -> Kernel:
        for name, given, compiled in zip(self._kernel.function.arg_names, values, self._kernel.values, strict=True):
            if _launched(given) != _launched(compiled):
                raise TypeError(f"argument '{name}' was compiled as {compiled!r}, but is now {given!r}")
        return self._kernel

    def over(self, grid: Any) -> Callable[..., CompiledKernel]:
        extents = (*grid, 1, 1)[:3]
        return lambda *args, stream=None: self._run_on_stream(*extents, stream, None, None, None, None, None, *args)
