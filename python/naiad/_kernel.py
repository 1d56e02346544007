"""A jit function translated for one set of constants, argument types and options."""

import functools
import operator
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _cuda, _native, _watching
from ._host import encode, function_fields
from ._options import Options
from ._parameters import Descriptor, Variable, leaves, table_row
from .compiler.compiler import CompiledKernel, VariantInfo
from .errors import CompilationError

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

    from .runtime.jit import JITFunction

# What the extension makes of a call: a value for each parameter, the packed arguments, and a key for the values.
Description = tuple[tuple[Any, ...], bytes, bytes]

RUN_PREFIX = 9  # the values that `CompiledKernel.run` takes before the kernel's own


class Kernel(_native.Kernel):
    """`values` has an entry for each parameter: a Variable, a Descriptor, a constant or a tuple of these."""

    is_from_signature = False  # made by `compile`, not by a launch

    def __init__(self, function: "JITFunction[Any]", values: tuple[Any, ...], options: Options, name: str) -> None:
        self.function, self.values, self.options, self.name = function, values, options, name
        self.launched: list[tuple[int, CompiledKernel]] = []
        """What calls have had compiled, with its device."""
        start = time.perf_counter()
        host = function._new_host()
        self.dependencies = host.dependencies
        try:
            super().__init__(
                host,
                (self.name, *function_fields(function)[1:]),
                tuple(map(encode, values)),
                host.dependencies.checks,
                num_warps=options.num_warps,
                num_stages=max(options.num_stages, 1),
                max_registers=options.maxnreg or 0,
                fp_fusion=options.enable_fp_fusion,
                debug=options.debug,
                cooperative=options.launch_cooperative_grid,
                shared_layout=options.shared_layout,
                schedule=options.naiad_schedule,
                dot_precision=options.dot_precision,
                dependent=options.launch_pdl,
                line_info=options.line_info,
                sanitize_overflow=options.sanitize_overflow,
                flush_to_zero=options.enable_reflect_ftz,
                plain=options.plain_launch,
                max_programs=options.naiad_max_programs,
                # Inductor's sources are named by their hashes, in a folder that differs from user to user.
                movable_folder=os.environb.get(b"TORCHINDUCTOR_CACHE_DIR", b"").rstrip(b"/"),
                on_probe=host.on_probe,
            )
        except Exception as error:
            if host.exception is not None and not isinstance(host.exception, Exception):
                raise host.exception from None  # such as KeyboardInterrupt
            if host.exception is None and type(error) is CompilationError:
                raise error from ValueError(error.error_message)  # where Triton's programs look for the message
            raise error from host.exception
        self.seconds_translating = time.perf_counter() - start

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive if self.is_from_signature else Kernel, (self.function, self.values, self.options, self.name)

    def wrap(self, target: int, arguments: bytes | None, info: tuple[Any, ...]) -> CompiledKernel:
        """Called by the extension, once for each variant."""
        return CompiledKernel(self, target, arguments, VariantInfo(*info))

    def build(self, target: int, arguments: bytes | None, grid: bytes | None = None) -> CompiledKernel:
        """`compile`, which the hooks hear of if there is work to do."""
        work = Kernel.compile if self.is_compiled(target, arguments) else _watching.compile_and_tell
        compiled: CompiledKernel = work(self, target, arguments, grid)
        return compiled

    def prepare(self, target: int, arguments: bytes, grid: bytes | None, is_warmup: bool) -> CompiledKernel | None:
        """Called by the extension for a warm-up, and for a launch that finds no code. None if a hook forbids it."""
        is_new = not self.is_compiled(target, arguments)
        if is_new and _watching.announce("jit_cache_hook", self, target, arguments, is_warmup):
            return None
        compiled = self.build(target, arguments, grid)
        if self.function._is_warmed:
            self.compile_general(target, arguments)
        if is_new:
            self.function._record(_cuda.context_device() or 0 if compiled.function else 0, compiled)
            _watching.announce("jit_post_compile_hook", self, target, arguments, is_warmup)
        return compiled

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


os.register_at_fork(after_in_child=_assemblers.cache_clear)  # its threads stay behind


def _assemble(kernel: Kernel, device: int) -> None:
    _native.select_device(device)
    kernel.compile(_native.parse_target("gpu"), None)


def _revive(function: "JITFunction[Any]", values: tuple[Any, ...], options: Options, name: str) -> Kernel:
    """A kernel that another process compiled for this one, as PyTorch's workers do, is assembled in the background.

    Nobody waits for the result: loading the kernel finds the code made, or meets the same error.
    """
    kernel = Kernel(function, values, options, name)
    kernel.is_from_signature = True
    if (device := _cuda.only_device_in_use()) is not None:
        _assemblers().submit(_assemble, kernel, device)
    return kernel


def _launched(value: Any) -> list[str]:
    """What a value gives to a launch, as far as passing it depends on."""
    kinds = {"*": "pointer", "i": "integer", "u": "integer"}
    return [
        kinds.get(leaf.type[0], "float") if isinstance(leaf, Variable) else repr(leaf)
        for leaf in leaves(value)
        if isinstance(leaf, (Variable, Descriptor))
    ]


class Relauncher(_native.Launcher):
    """Launches one kernel, whatever constants the call repeats or leaves out."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        rows = []
        for name, value in zip(kernel.function.arg_names, kernel.values, strict=True):
            if not _launched(value):
                rows.append(table_row(name, "ignored", None))
            else:
                rows.append(table_row(name, value.type if isinstance(value, Variable) else ""))
        super().__init__(kernel.function.__name__, tuple(rows))

    def _translate(self, description: Description, keywords: dict[str, Any]) -> Kernel:
        kernel = self._kernel
        for name, given, compiled in zip(kernel.function.arg_names, description[0], kernel.values, strict=True):
            if _launched(given) != _launched(compiled):
                raise TypeError(f"argument '{name}' was compiled as {compiled!r}, but is now {given!r}")
        return kernel

    @functools.cached_property
    def _completions(self) -> dict[int, Callable[[tuple[Any, ...]], tuple[Any, ...]]]:
        """By the length of a shortened call to `run`, what makes the whole one of it with a None at its end."""
        parameters = self._kernel.function.params
        variables = [i for i, value in enumerate(self._kernel.values) if _launched(value)]
        undeclared = [parameter.num for parameter in parameters if not parameter.is_constexpr]
        leading = [list(range(count)) for count in range(max(variables, default=-1) + 1, len(parameters))]
        return {
            RUN_PREFIX + len(given): operator.itemgetter(
                *range(RUN_PREFIX), *(RUN_PREFIX + given.index(p.num) if p.num in given else -1 for p in parameters)
            )
            for given in (*leading, undeclared, variables)
        }

    def _run_without_constants(self, *args: Any) -> Any:
        """Called by the extension."""
        if (complete := self._completions.get(len(args))) is None:
            function, least = self._kernel.function, min(self._completions) - RUN_PREFIX
            raise TypeError(
                f"{function.__name__}() takes {len(function.params)} arguments, or {least} without its constants, "
                f"but {len(args) - RUN_PREFIX} were given"
            )
        return self._run_on_stream(*complete((*args, None)))

    def over(self, grid: Any) -> Callable[..., CompiledKernel]:
        extents = (*grid, 1, 1)[:3]
        return lambda *args, stream=None: self._run_on_stream(*extents, stream, None, None, None, None, None, *args)
