"""The `jit` decorator."""

import copyreg
import functools
from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any, Generic, TypeVar, overload

from .. import _native, knobs
from .._host import Host
from .._kernel import Description, Kernel
from .._options import OPTION_NAMES, UNSUPPORTED, Options
from .._parameters import KernelParam
from .._source import ConstexprFunction, JITCallable
from ..compiler.compiler import ASTSource, CompiledKernel, compile, make_backend
from . import driver
from ._async_compile import active_mode
from ._device_caches import DeviceCache, DeviceCaches, KernelCache, compute_cache_key
from ._preload import example_call, serialize_specialization_data
from ._wrappers import MockTensor, TensorWrapper, reinterpret

__all__ = [
    "ConstexprFunction",
    "JITCallable",
    "JITFunction",
    "KernelInterface",
    "KernelParam",
    "MockTensor",
    "TensorWrapper",
    "compute_cache_key",
    "constexpr_function",
    "jit",
    "reinterpret",
    "serialize_specialization_data",
]

T = TypeVar("T", bound=Callable[..., Any])


class KernelInterface(Generic[T]):
    """Anything that is launched as `kernel[grid](*args)`. A subclass defines `run`."""

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """Takes the kernel's arguments and options, and the keywords `grid` and `warmup`."""
        raise NotImplementedError(f"{type(self).__name__} does not define run()")

    def warmup(self, *args: Any, grid: Any = None, **kwargs: Any) -> Any:
        """Compile as a launch would, but launch nothing. A PyTorch dtype may stand for an array.

        No launch then compiles whose arguments differ only in ways that Triton does not tell apart.
        """
        inner: Any = self
        while isinstance(inner, KernelInterface) and not isinstance(inner, JITFunction):
            inner = getattr(inner, "fn", None)
        if isinstance(inner, JITFunction):
            inner._is_warmed = True
        warm_up = functools.partial(self.run, *map(MockTensor.wrap_dtype, args), grid=grid, warmup=True, **kwargs)
        mode = active_mode.get()
        return mode._submit(warm_up) if mode else warm_up()

    def _bind_grid(self, grid: Any) -> Callable[..., Any]:
        return functools.partial(self.run, grid=grid, warmup=False)

    __getitem__ = _bind_grid


class JITFunction(JITCallable, _native.Launcher, KernelInterface[T]):
    """A function in the kernel language. Indexing with a grid, `run` and `pre_run_hooks` are the extension's."""

    # Naiad tells more alignments apart than Triton, whose classes of arguments are what a program warms up. So once it
    # does, each compilation also makes the code that serves the whole class.
    _is_warmed = False

    # With `_pack_args`, how Helion compiles a call without launching it.
    ASTSource = ASTSource
    compile = staticmethod(compile)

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
        self.module, self._fn_name = fn.__module__, f"{fn.__module__}.{fn.__qualname__}"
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
        self._kernels: dict[tuple[bytes, str], Kernel] = {}
        table = tuple(parameter._table_row() for parameter in self.params)
        _native.Launcher.__init__(self, self.__name__, table, self._repr is not None)

    def _translate(self, description: Description, keywords: dict[str, Any]) -> Kernel:
        """Called by the extension for a new kind of call, and after something that a kernel read has changed.

        Calls that differ only in how they spell their options share a kernel.
        """
        for name in keywords:
            if name not in OPTION_NAMES and name not in UNSUPPORTED and name not in self.arg_names:
                raise TypeError(f"{self.__name__}() got an unexpected keyword argument '{name}'")
        values, arguments, values_key = description
        options = Options({"debug": self.debug, **keywords})
        key = values_key, repr(options)
        if (known := self._kernels.get(key)) is None:
            return self._kernels.setdefault(key, self._make_kernel(values, options, arguments))
        if not known.dependencies.renew():
            self._kernels[key] = self._make_kernel(values, options, arguments)
        return self._kernels[key]

    def _new_host(self) -> Host:
        return Host()

    def _qualified(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        for parameter, value in zip(self.params, values, strict=True):
            parameter._qualify(value)
        return values

    def _make_kernel(self, values: tuple[Any, ...], options: Options, arguments: bytes | None = None) -> Kernel:
        values, name = self._qualified(values), self.__name__
        if self._repr is not None:
            source = ASTSource._of(self, values, arguments)
            constants = {self.arg_names[path[0]]: value for path, value in source.constants.items() if len(path) == 1}
            name = self._repr(SimpleNamespace(signature=source.signature, constants=constants))
        return Kernel(self, values, options, name)

    @functools.cached_property
    def device_caches(self) -> DeviceCaches:
        caches = DeviceCaches(self.create_binder, self._forget_kernels)
        for kernel in list(self._kernels.values()):
            for device, compiled in kernel.launched:
                caches[device].kernels[self._key_of(compiled)] = compiled
        return caches

    def _key_of(self, compiled: CompiledKernel) -> str:
        source = ASTSource._of(self, compiled._kernel.values, compiled._arguments)
        return compute_cache_key({}, source._specialization(), vars(compiled._kernel.options))

    def _record(self, device: int, compiled: CompiledKernel) -> None:
        compiled._kernel.launched.append((device, compiled))
        if "device_caches" in vars(self):
            self.device_caches[device].kernels[self._key_of(compiled)] = compiled

    def _forget_kernels(self) -> None:
        self._kernels.clear()
        self._forget()

    def _source_of(self, /, *args: Any, **kwargs: Any) -> tuple[dict[str, Any], Any]:
        bound, (values, arguments, _) = self._bind(*args, **kwargs)
        return bound, ASTSource._of(self, self._qualified(values), arguments)

    def create_binder(self) -> DeviceCache:
        """An entry of `device_caches`. Its binder takes a call, and gives its arguments by name, their specialization
        and its options."""

        def binder(*args: Any, **kwargs: Any) -> tuple[dict[str, Any], list[tuple[Any, Any]], dict[str, Any]]:
            self._is_warmed = True
            bound, source = self._source_of(*args, **kwargs)
            options = {name: value for name, value in kwargs.items() if name in OPTION_NAMES or name not in bound}
            return bound, source._specialization(), {"debug": self.debug, **options}

        target = driver.active.get_current_target()
        return DeviceCache(KernelCache(self._forget_kernels), {}, target, make_backend(target), binder)

    def _pack_args(
        self, backend: Any, kwargs: Mapping[str, Any], bound_args: Mapping[str, Any], *_: object
    ) -> tuple[Any, ...]:
        """The options, signature, constants and attributes of a call that a binder has read."""
        source = self._source_of(*bound_args.values())[1]
        return backend.parse_options(kwargs), source.signature, source.constants, source.attrs

    def preload(self, specialization_data: str) -> Any:
        """Warm up for what a hook was told of a compilation, perhaps in another process."""
        args, options = example_call(self, specialization_data)
        return self.warmup(*args, **{name: value for name, value in options.items() if name not in self.arg_names})

    @property
    def type(self) -> Any:
        """As a constant of the language."""
        from ..language import constexpr_type

        return constexpr_type(self)

    def is_gluon(self) -> bool:
        return False

    def add_pre_run_hook(self, hook: Callable[..., object]) -> None:
        """Have `hook` called with the arguments of each launch, before it."""
        if not callable(hook):
            raise TypeError(f"a hook must be callable, not {hook!r}")
        self.pre_run_hooks.append(hook)

    def repr(self, specialization: Any) -> str:
        return self._fn_name if self._repr is None else self._repr(specialization)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"{self.__name__} is a kernel: launch it over a grid, as {self.__name__}[grid](...)")

    def __repr__(self) -> str:
        return f"JITFunction({self.module}:{self.__qualname__})"

    def __reduce__(self) -> tuple[Any, ...]:
        state = {**self.__getstate__(), "_repr": None, "launch_metadata": None, "_kernels": None}
        state.pop("device_caches", None)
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
