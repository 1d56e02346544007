"""Triton's settings and hooks, as far as they mean anything here. Any other name is an AttributeError.

A setting lives in its environment variable, so child processes inherit it. Assigning None restores its default.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from . import _native

__all__ = ["HookChain", "autotuning", "cache", "compilation", "language", "runtime"]

T = TypeVar("T")


class _Setting(Generic[T]):
    def __init__(self, variable: str, default: T) -> None:
        self.variable, self.default = variable, default

    def __get__(self, group: object, owner: type) -> T:
        text = os.environ.get(self.variable)
        if not text:
            return self.default
        is_flag = isinstance(self.default, bool)
        return text.lower() in ("1", "true", "on", "y", "yes") if is_flag else text  # type: ignore[return-value]

    def __set__(self, group: object, value: T | None) -> None:
        before = self.__get__(group, type(group))
        if value is None:
            os.environ.pop(self.variable, None)
        else:
            os.environ[self.variable] = str(int(bool(value)) if isinstance(self.default, bool) else value)
        if self.__get__(group, type(group)) != before:
            _native.invalidate()

    def __delete__(self, group: object) -> None:
        self.__set__(group, None)


class _Group:
    __slots__: tuple[str, ...] = ()  # the hooks

    def _settings(self) -> dict[str, _Setting[Any]]:
        return {name: item for name, item in vars(type(self)).items() if isinstance(item, _Setting)}

    @property
    def knobs(self) -> dict[str, Any]:
        """The settings, by name."""
        return {name: getattr(self, name) for name in self._settings()}

    def reset(self) -> None:
        for name in self._settings():
            delattr(self, name)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Undo, on leaving, whatever was assigned inside."""
        settings = self._settings().items()
        before = {name: getattr(self, name) if item.variable in os.environ else None for name, item in settings}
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


class _Runtime(_Group):
    __slots__ = ("jit_post_compile_hook", "launch_enter_hook", "launch_exit_hook")

    interpret = _Setting("TRITON_INTERPRET", False)
    debug = _Setting("TRITON_DEBUG", False)

    def __init__(self) -> None:
        self.launch_enter_hook: Any = HookChain()
        self.launch_exit_hook: Any = HookChain(reversed=True)
        self.jit_post_compile_hook: Callable[..., object] | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__slots__ and value is not None and not callable(value):
            raise TypeError(f"{name} must be callable or None, not {value!r}")
        super().__setattr__(name, value)
        self._watch()

    def _watch(self) -> None:
        _native.watch_launches(any(getattr(self, name, None) for name in self.__slots__))


class _Language(_Group):
    __slots__ = ()

    default_fp_fusion = _Setting("TRITON_DEFAULT_FP_FUSION", True)
    fp32_default = _Setting[str | None]("TRITON_F32_DEFAULT", None)


class _Compilation(_Group):
    __slots__ = ()

    disable_line_info = _Setting("TRITON_DISABLE_LINE_INFO", False)


class _Autotuning(_Group):
    __slots__ = ()

    cache = _Setting("TRITON_CACHE_AUTOTUNING", True)
    print = _Setting("TRITON_PRINT_AUTOTUNING", False)


class _Cache(_Group):
    __slots__ = ()

    @property
    def dir(self) -> str:
        """The folder of the disk cache, which NAIAD_CACHE_DIR sets; empty if the cache is off."""
        return _native.cache_directory()


runtime, language, compilation, autotuning, cache = _Runtime(), _Language(), _Compilation(), _Autotuning(), _Cache()
