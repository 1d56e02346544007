"""The `jit` decorator."""

import copyreg
import functools
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar, overload

from .. import _native, knobs
from .._kernel import Kernel
from .._options import OPTION_NAMES, UNSUPPORTED, Options
from .._parameters import KernelParam
from .._source import ConstexprFunction, JITCallable
from ._wrappers import MockTensor, TensorWrapper, reinterpret

__all__ = [
    "ConstexprFunction",
    "JITCallable",
    "JITFunction",
    "KernelInterface",
    "KernelParam",
    "MockTensor",
    "TensorWrapper",
    "constexpr_function",
    "jit",
    "reinterpret",
]

T = TypeVar("T", bound=Callable[..., Any])


class KernelInterface(Generic[T]):
    """Anything that is launched as `kernel[grid](*args)`. A subclass defines `run`."""

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """Takes the kernel's arguments and options, and the keywords `grid` and `warmup`."""
        raise NotImplementedError(f"{type(self).__name__} does not define run()")

    def warmup(self, *args: Any, grid: Any = None, **kwargs: Any) -> Any:
        """Compile as a launch would, but launch nothing. A PyTorch dtype may stand for an array."""
        return self.run(*map(MockTensor.wrap_dtype, args), grid=grid, warmup=True, **kwargs)

    def _bind_grid(self, grid: Any) -> Callable[..., Any]:
        return functools.partial(self.run, grid=grid, warmup=False)

    __getitem__ = _bind_grid


class JITFunction(JITCallable, _native.Launcher, KernelInterface[T]):
    """A function in the kernel language. Indexing with a grid, `run` and `pre_run_hooks` are the extension's."""

    def __init__(
        self,
        fn: T,
        version: object = None,
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Callable[[Any], str] | None = None,
        launch_metadata: Callable[..., Any] | None = None,
    ) -> None:
        JITCallable.__init__(self, fn)
        self.module = fn.__module__
        self.version, self.debug, self.noinline = version, debug, noinline
        self._repr, self.launch_metadata = repr, launch_metadata
        self.do_not_specialize = list(do_not_specialize or ())
        self.do_not_specialize_on_alignment = list(do_not_specialize_on_alignment or ())
        general, unaligned = set(self.do_not_specialize), set(self.do_not_specialize_on_alignment)
        self.params = [
            KernelParam(i, parameter, bool({i, name} & general), bool({i, name} & unaligned))
            for i, (name, parameter) in enumerate(self.signature.parameters.items())
        ]
        self.arg_names = [parameter.name for parameter in self.params]
        self.constexprs = [parameter.num for parameter in self.params if parameter.is_constexpr]
        self._init_launcher()

    def _init_launcher(self) -> None:
        _native.Launcher.__init__(self, self.__name__, tuple(parameter._table_row() for parameter in self.params))

    def _translate(self, values: tuple[Any, ...], keywords: dict[str, Any], stale: Kernel | None) -> Kernel:
        """Called by the extension for a new kind of call, or with the `stale` kernel after a global was rebound."""
        if stale is not None and stale.accept_equal_globals():
            return stale
        for name in keywords:
            if name not in OPTION_NAMES and name not in UNSUPPORTED and name not in self.arg_names:
                raise TypeError(f"{self.__name__}() got an unexpected keyword argument '{name}'")
        return self._make_kernel(values, Options({"debug": self.debug, **keywords}))

    def _make_kernel(self, values: tuple[Any, ...], options: Options) -> Kernel:
        for parameter, value in zip(self.params, values, strict=True):
            parameter._qualify(value)
        return Kernel(self, values, options)

    def add_pre_run_hook(self, hook: Callable[..., object]) -> None:
        """Have `hook` called with the arguments of each launch, before it."""
        if not callable(hook):
            raise TypeError(f"a hook must be callable, not {hook!r}")
        self.pre_run_hooks.append(hook)

    def repr(self, specialization: Any) -> str:
        return f"{self.module}.{self.__qualname__}" if self._repr is None else self._repr(specialization)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"{self.__name__} is a kernel: launch it over a grid, as {self.__name__}[grid](...)")

    def __repr__(self) -> str:
        return f"JITFunction({self.module}:{self.__qualname__})"

    def __reduce__(self) -> tuple[Any, ...]:
        state = {**self.__getstate__(), "_repr": None, "launch_metadata": None}
        return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._init_launcher()

    def __deepcopy__(self, memo: dict[int, Any]) -> "JITFunction[T]":
        """A function's copy is itself, as in Python: only pickling gives up the live globals."""
        return self


@overload
def jit(fn: T, **options: Any) -> JITFunction[T]: ...
@overload
def jit(fn: None = None, **options: Any) -> Callable[[T], JITFunction[T]]: ...
def jit(  # type: ignore[misc]
    fn: T | None = None,
    *,
    version: object = None,
    repr: Callable[[Any], str] | None = None,
    launch_metadata: Callable[..., Any] | None = None,
    do_not_specialize: Iterable[int | str] | None = None,
    do_not_specialize_on_alignment: Iterable[int | str] | None = None,
    debug: bool | None = None,
    noinline: bool | None = None,
) -> JITFunction[T] | Callable[[T], JITFunction[T]]:
    """Make `fn` a kernel, or a function for kernels to call. It is compiled when it is first launched.

    `do_not_specialize` and `do_not_specialize_on_alignment` list parameters, by name or index, whose values should
    not select among compiled variants. `debug` keeps `device_assert`.
    """

    def decorate(function: T) -> JITFunction[T]:
        kind: type[JITFunction[T]] = JITFunction
        if knobs.runtime.interpret:
            from .interpreter import InterpretedFunction

            kind = InterpretedFunction
        return kind(
            function, version, do_not_specialize, do_not_specialize_on_alignment, debug, noinline, repr, launch_metadata
        )

    return decorate if fn is None else decorate(fn)


def constexpr_function(fn: Callable[..., Any]) -> ConstexprFunction:
    """Mark a Python function that kernels call on constants while they are being compiled."""
    return ConstexprFunction(fn)
