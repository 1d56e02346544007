"""Triton's settings and hooks, as far as they mean anything here. Any other name is an AttributeError.

A setting lives in its environment variable, so child processes inherit it. Assigning None restores its default.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, Generic, NamedTuple, TypeVar

from . import _native

__all__ = [
    "CompileTimes",
    "HookChain",
    "amd",
    "autotuning",
    "cache",
    "compilation",
    "language",
    "nvidia",
    "proton",
    "refresh_knobs",
    "runtime",
]

T = TypeVar("T")
G = TypeVar("G", bound="_Group")


class _Setting(Generic[T]):
    """Changing one that `shapes_code` has every kernel translated anew."""

    def __init__(self, variable: str, default: T, shapes_code: bool = False) -> None:
        self.variable, self.default, self.shapes_code = variable, default, shapes_code

    def assigned(self, group: "_Group") -> T | None:
        text = group._variables.get(self.variable)
        if not text:
            return None
        is_flag = isinstance(self.default, bool)
        return text.lower() in ("1", "true", "on", "y", "yes") if is_flag else text  # type: ignore[return-value]

    def __get__(self, group: "_Group", owner: type) -> T:
        value = self.assigned(group)
        return self.default if value is None else value

    def __set__(self, group: "_Group", value: T | None) -> None:
        before = self.__get__(group, type(group))
        if value is None:
            group._variables.pop(self.variable, None)
        else:
            group._variables[self.variable] = str(int(bool(value)) if isinstance(self.default, bool) else value)
        if self.shapes_code and group._variables is os.environ and self.__get__(group, type(group)) != before:
            _native.invalidate()

    def __delete__(self, group: "_Group") -> None:
        self.__set__(group, None)


class _CacheFolder(_Setting[str]):
    """It reads as the folder that is in use, which lies under the one assigned; empty if the cache is off."""

    def __get__(self, group: "_Group", owner: type) -> str:
        return _native.cache_directory()


class _Off:
    """A part of Triton's compiler that programs ask about, and that is always off."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, group: object, owner: type) -> Any:
        return self.value

    def __set__(self, group: object, value: object) -> None:
        if value:
            raise NotImplementedError(f"Naiad does not support {self.name}, which steers Triton's own compiler")


class _Group:
    """A subclass's slots are its hooks."""

    __slots__: tuple[str, ...] = ("_variables",)

    def __init__(self) -> None:
        self._variables: MutableMapping[str, str] = os.environ
        for name in self.__slots__:
            setattr(self, name, None)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__slots__ and value is not None and not callable(value):
            raise TypeError(f"{name} must be callable or None, not {value!r}")
        super().__setattr__(name, value)

    def _settings(self) -> dict[str, _Setting[Any]]:
        return {name: item for name, item in vars(type(self)).items() if isinstance(item, _Setting)}

    @property
    def knobs(self) -> dict[str, Any]:
        """The settings, by name."""
        return {name: getattr(self, name) for name in self._settings()}

    def copy(self: G) -> G:
        """The settings and hooks as they are now. Assigning to the copy has no effect on Naiad."""
        other = object.__new__(type(self))
        other._variables = dict(self._variables)
        for name in self.__slots__:
            setattr(other, name, getattr(self, name))
        return other

    def reset(self: G) -> G:
        for name in self._settings():
            delattr(self, name)
        return self

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Undo, on leaving, whatever was assigned inside."""
        before = {name: setting.assigned(self) for name, setting in self._settings().items()}
        before |= {name: getattr(self, name) for name in self.__slots__}
        try:
            yield
        finally:
            for name, value in before.items():
                setattr(self, name, value)


class HookChain:
    """Functions that are called as one. An empty chain is false, so callers such as PyTorch prepare nothing for it."""

    def __init__(self, reversed: bool = False) -> None:
        self.calls: list[Callable[..., object]] = []
        self.reversed = reversed

    def add(self, hook: Callable[..., object]) -> None:
        if not callable(hook):
            raise TypeError(f"a hook must be callable, not {hook!r}")
        if hook not in self.calls:
            self.calls.append(hook)
        runtime._watch()

    def remove(self, hook: Callable[..., object]) -> None:
        if hook in self.calls:
            self.calls.remove(hook)
        runtime._watch()

    def __bool__(self) -> bool:
        return bool(self.calls)

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        for hook in self.calls[:: -1 if self.reversed else 1]:
            hook(*args, **kwargs)


class CompileTimes(NamedTuple):
    """What `compilation.listener` is told, in microseconds."""

    ir_initialization: int
    lowering_stages: list[tuple[str, int]]
    store_results: int

    @property
    def total_lowering(self) -> int:
        return sum(time for _, time in self.lowering_stages)

    @property
    def total(self) -> int:
        return self.ir_initialization + self.total_lowering + self.store_results


Hook = Callable[..., object] | None


class _Runtime(_Group):
    __slots__ = (
        "jit_cache_hook",
        "jit_post_compile_hook",
        "kernel_load_end_hook",
        "kernel_load_start_hook",
        "kernel_unload_hook",
        "launch_enter_hook",
        "launch_exit_hook",
    )

    interpret = _Setting("TRITON_INTERPRET", False)
    debug = _Setting("TRITON_DEBUG", False, shapes_code=True)
    add_stages_inspection_hook = _Off(None)
    jit_cache_hook: Hook
    jit_post_compile_hook: Hook

    def __init__(self) -> None:
        super().__init__()
        self.launch_enter_hook: Any = HookChain()
        self.launch_exit_hook: Any = HookChain(reversed=True)
        self.kernel_load_start_hook: Any = HookChain()
        self.kernel_load_end_hook: Any = HookChain(reversed=True)
        self.kernel_unload_hook: Any = HookChain()  # code stays on the card, so there is never an occasion

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        self._watch()

    def _watch(self) -> None:
        if self._variables is os.environ:
            _native.watch_launches(any(getattr(self, name, None) for name in ("launch_enter_hook", "launch_exit_hook")))


class _Language(_Group):
    __slots__ = ()

    default_fp_fusion = _Setting("TRITON_DEFAULT_FP_FUSION", True, shapes_code=True)
    force_disable_fp_fusion = _Setting("TRITON_FORCE_DISABLE_FP_FUSION", False, shapes_code=True)
    fp32_default = _Setting[str | None]("TRITON_F32_DEFAULT", None, shapes_code=True)

    def fp_fusion_enabled(self, requested: bool | None) -> bool:
        """What becomes of the option `enable_fp_fusion`."""
        return not self.force_disable_fp_fusion and (self.default_fp_fusion if requested is None else bool(requested))


class _Compilation(_Group):
    __slots__ = ("listener",)

    disable_line_info = _Setting("TRITON_DISABLE_LINE_INFO", False, shapes_code=True)
    instrumentation_mode = _Off("")
    listener: Hook


class _Autotuning(_Group):
    __slots__ = ("listener",)

    cache = _Setting("TRITON_CACHE_AUTOTUNING", True)
    print = _Setting("TRITON_PRINT_AUTOTUNING", False)
    listener: Hook


class _Nvidia(_Group):
    __slots__ = ()

    # PyTorch hands this on to its compile workers. Naiad has its own libdevice, and reads no bitcode.
    libdevice_path = _Setting[str | None]("TRITON_LIBDEVICE_PATH", None)


class _Amd(_Group):
    __slots__ = ()

    # SGLang sets this round some launches on any card. As in Triton, code for NVIDIA's takes no notice.
    use_buffer_ops = _Setting("AMDGCN_USE_BUFFER_OPS", True)


class _Proton(_Group):
    __slots__ = ()

    disable = _Setting("TRITON_PROTON_DISABLE", False)


class _Cache(_Group):
    __slots__ = ()

    dir = _CacheFolder("TRITON_CACHE_DIR", "")


runtime, language, compilation, autotuning, cache = _Runtime(), _Language(), _Compilation(), _Autotuning(), _Cache()
amd, nvidia, proton = _Amd(), _Nvidia(), _Proton()


def refresh_knobs() -> None:
    """Have variables that were set directly in `os.environ` apply to kernels that are already compiled too."""
    _native.invalidate()
