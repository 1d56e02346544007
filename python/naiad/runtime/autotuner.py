"""Choosing a kernel's constants: by timing candidates, or by rule."""

import contextlib
import functools
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any, TypeVar

from .. import _arrays, knobs, testing
from ..errors import AutotunerError, CompileTimeAssertionFailure, OutOfResources, PTXASError
from ..tools.tensor_descriptor import TensorDescriptor
from . import cache
from ._timings import timings_key
from .jit import JITFunction, KernelInterface

__all__ = [
    "Autotuner",
    "AutotunerError",
    "Config",
    "Heuristics",
    "OutOfResources",
    "PTXASError",
    "autotune",
    "heuristics",
]

Arguments = dict[str, Any]
T = TypeVar("T")

QUANTILES = 0.5, 0.2, 0.8
WARMUP_MS, MEASURE_MS = 5, 20
PROGRESS_AFTER_SECONDS = 2

_tuning = threading.RLock()  # two threads would spoil each other's timings
_dtype_name = functools.cache(str)


def _forget_other_threads() -> None:
    global _tuning
    _tuning = threading.RLock()


os.register_at_fork(after_in_child=_forget_other_threads)


def _with_progress(task: str, items: Sequence[T]) -> Iterator[T]:
    """On a terminal, count the items off once they have taken a while, and leave no trace at the end."""
    start, shown = time.perf_counter(), False
    try:
        for number, item in enumerate(items, 1):
            if time.perf_counter() - start >= PROGRESS_AFTER_SECONDS and sys.stderr and sys.stderr.isatty():
                print(f"\r{task}: {number} of {len(items)}", end="", file=sys.stderr, flush=True)
                shown = True
            yield item
    finally:
        if shown:
            print("\r\033[K", end="", file=sys.stderr, flush=True)


class Config:
    """One candidate: values for some of a kernel's constants, and the options to compile it with.

    `pre_hook` is called with a dictionary of all the arguments before each launch that uses this candidate.
    """

    def __init__(
        self,
        kwargs: Arguments,
        num_warps: int = 4,
        num_stages: int = 3,
        num_ctas: int = 1,
        maxnreg: int | None = None,
        pre_hook: Callable[[Arguments], object] | None = None,
        ir_override: str | None = None,
    ) -> None:
        self.kwargs = kwargs
        self.num_warps, self.num_stages, self.num_ctas, self.maxnreg = num_warps, num_stages, num_ctas, maxnreg
        self.pre_hook, self.ir_override = pre_hook, ir_override

    def all_kwargs(self) -> Arguments:
        """The constants and the options, as keywords for a launch."""
        keywords = dict(self.kwargs)
        for name in "num_warps", "num_ctas", "num_stages", "maxnreg", "ir_override":
            if (value := getattr(self, name)) is not None:
                keywords[name] = value
        return keywords

    def __str__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in self.all_kwargs().items())

    def __repr__(self) -> str:
        return f"Config({self})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and (self.all_kwargs(), self.pre_hook) == (other.all_kwargs(), other.pre_hook)

    def __hash__(self) -> int:
        return hash(frozenset(item for item in self.all_kwargs().items() if isinstance(item[1], (int, str))))


class Autotuner(KernelInterface[Any]):
    """Times each candidate once for each key, and from then on launches the quickest. See `autotune`."""

    def __init__(
        self,
        fn: Any,
        arg_names: list[str],
        configs: Sequence[Config],
        key: Sequence[str],
        reset_to_zero: Iterable[str] | None,
        restore_value: Iterable[str] | None,
        pre_hook: Callable[..., object] | None = None,
        post_hook: Callable[..., object] | None = None,
        prune_configs_by: Mapping[str, Any] | None = None,
        warmup: float | None = None,
        rep: float | None = None,
        use_cuda_graph: bool = False,
        do_bench: Callable[..., Any] | None = None,
        cache_results: bool | None = None,
    ) -> None:
        self.fn = self.base_fn = fn
        while not isinstance(self.base_fn, FunctionType):
            self.base_fn = self.base_fn.fn
        self.arg_names, self.keys = arg_names, key
        self.configs = configs or [Config({})]
        self.cache: dict[tuple[Any, ...], Config] = {}
        self.nargs: Arguments | None = None

        self.reset_to_zero, self.restore_value = list(reset_to_zero or ()), list(restore_value or ())
        self.restore_copies: Arguments = {}
        self.user_defined_pre_hook, self.user_defined_post_hook = pre_hook is not None, post_hook is not None
        self.pre_hook: Callable[..., object] = pre_hook or self._reset_and_save
        self.post_hook: Callable[..., object] = post_hook or self._restore

        pruning = prune_configs_by or {}
        self.early_config_prune, self.perf_model = pruning.get("early_config_prune"), pruning.get("perf_model")
        self.configs_top_k = pruning.get("top_k", 1.0)

        self.num_warmups, self.num_reps, self.use_cuda_graph, self._do_bench = warmup, rep, use_cuda_graph, do_bench
        # Unless told, keep results only where skipping the measurement cannot be seen.
        by_default = knobs.autotuning.cache and not (do_bench or pre_hook or post_hook)
        self.cache_results = by_default if cache_results is None else cache_results

    def _reset_and_save(self, arguments: Arguments, reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            if arguments[name] is not None:
                _arrays.zero(arguments[name])
        if not reset_only:
            present = (name for name in self.restore_value if arguments[name] is not None)
            self.restore_copies = {name: _arrays.clone(arguments[name]) for name in present}

    def _restore(self, arguments: Arguments, exception: BaseException | None) -> None:
        for name, saved in self.restore_copies.items():
            _arrays.assign(arguments[name], saved)
        self.restore_copies = {}

    @functools.cached_property
    def do_bench(self) -> Callable[..., Any]:
        if self._do_bench is not None:
            return self._do_bench
        if self.use_cuda_graph:
            return functools.partial(testing.do_bench_cudagraph, rep=self.num_reps or MEASURE_MS)
        return functools.partial(
            testing.do_bench, warmup=self.num_warmups or WARMUP_MS, rep=self.num_reps or MEASURE_MS
        )

    def _named(self, args: tuple[Any, ...]) -> Arguments:
        return dict(zip(self.arg_names, args))  # noqa: B905 - any keyword slows zip down, and this is on each launch

    def _keywords(self, config: Config, given: Arguments) -> Arguments:
        if not given.keys().isdisjoint(config.kwargs):
            repeated = ", ".join(name for name in given if name in config.kwargs)
            raise ValueError(f"{repeated} cannot be both tuned and given to the launch")
        return given | config.all_kwargs()

    def _bench(self, *args: Any, config: Config, **meta: Any) -> Any:
        """The quantiles of a candidate's time, which are infinite if it cannot run."""
        keywords = self._keywords(config, meta)
        arguments = self._named(args) | keywords

        def call() -> None:
            if config.pre_hook:
                config.pre_hook(arguments)
            self.pre_hook(arguments)
            try:
                self.fn.run(*args, **keywords)
            except Exception as error:
                self.post_hook(arguments, exception=error)
                raise
            self.post_hook(arguments, exception=None)

        try:
            return self.do_bench(call, quantiles=QUANTILES)
        except (OutOfResources, CompileTimeAssertionFailure, PTXASError):
            return [math.inf] * len(QUANTILES)

    def _compile_in_parallel(self, configs: Sequence[Config], args: tuple[Any, ...], kwargs: Arguments) -> None:
        """A candidate that fails here fails again when it is timed, and is dealt with there."""
        import copy
        from concurrent.futures import Future, ThreadPoolExecutor

        inner = self.fn
        while type(inner) is Heuristics:
            inner = inner.fn
        if type(inner) is not JITFunction or inner.pre_run_hooks:
            return  # the user's own code may not expect threads

        def freeze(value: Any) -> Any:  # the next candidate's hook may change a descriptor
            return copy.deepcopy(value, {id(value.base): value.base}) if isinstance(value, TensorDescriptor) else value

        def submit(config: Config) -> Future[Any]:
            keywords = {**self._keywords(config, kwargs), "warmup": True}
            if config.pre_hook and self._has_descriptor((*args, *kwargs.values())):
                config.pre_hook(self._named(args) | keywords)
            if callable(keywords.get("grid")):  # its schedule may depend on the grid
                with contextlib.suppress(Exception):  # such as for want of a heuristic's value
                    keywords["grid"] = tuple(keywords["grid"](self._named(args) | keywords))
            return pool.submit(self.fn.run, *map(freeze, args), **{name: freeze(v) for name, v in keywords.items()})

        pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        try:
            for future in _with_progress(f"Compiling {self.base_fn.__name__}", [submit(config) for config in configs]):
                future.exception()
        finally:
            pool.shutdown(cancel_futures=True)  # after an interrupt, the rest are not wanted

    @staticmethod
    def _has_descriptor(values: Iterable[Any]) -> bool:
        return any(isinstance(value, TensorDescriptor) for value in values)

    def _measure(self, configs: Sequence[Config], args: tuple[Any, ...], kwargs: Arguments) -> list[Any]:
        start = time.perf_counter()
        self._compile_in_parallel(configs, args, kwargs)
        shown = _with_progress(f"Timing {self.base_fn.__name__}", configs)
        timings = [self._bench(*args, config=config, **kwargs) for config in shown]
        self.bench_time = time.perf_counter() - start
        return timings

    @property
    def _jit_function(self) -> JITFunction[Any]:
        inner = self.fn
        while not isinstance(inner, JITFunction):
            inner = inner.fn
        return inner

    def _result_key(self, key: tuple[Any, ...], configs: Sequence[Config], arguments: Arguments) -> str | None:
        inner, launches = self.fn, [arguments | config.all_kwargs() for config in configs]
        while not isinstance(inner, JITFunction):
            if isinstance(inner, Heuristics):
                for launch in launches:
                    inner._apply(launch, {})
            inner = inner.fn
        return timings_key(inner, key, configs, launches)

    def _recall_or_measure(
        self, result_key: str | None, configs: Sequence[Config], measure: Callable[[], list[Any]]
    ) -> tuple[Config, bool]:
        """The quickest candidate, and whether the timings came from the disk."""
        timings = cache._load_result(result_key) if result_key else None
        was_cached = timings is not None
        if timings is None:
            timings = measure()
            if result_key:
                cache._store_result(result_key, timings)
        self.configs_timings = dict(zip(configs, timings, strict=True))
        return configs[timings.index(min(timings))], was_cached

    def check_disk_cache(
        self, tuning_key: tuple[Any, ...], configs: Sequence[Config], bench_fn: Callable[[], object]
    ) -> bool:
        """For a subclass with its own `run`, whose `bench_fn` fills `configs_timings`. True if that was not needed."""

        def measure() -> list[Any]:
            bench_fn()
            return [self.configs_timings[config] for config in configs]

        result_key = timings_key(self._jit_function, tuning_key, configs, [self.nargs or {}])
        best, was_cached = self._recall_or_measure(result_key, configs, measure)
        self.cache.setdefault(tuning_key, best)
        return was_cached

    def _tune(self, key: tuple[Any, ...], args: tuple[Any, ...], kwargs: Arguments) -> Config:
        arguments = self._named(args) | kwargs
        configs = self._candidates(args, kwargs)
        result_key = self._result_key(key, configs, arguments) if self.cache_results else None
        best, was_cached = self._recall_or_measure(result_key, configs, lambda: self._measure(configs, args, kwargs))
        self.pre_hook({**arguments, **best.all_kwargs()}, reset_only=True)
        if listener := knobs.autotuning.listener:
            listener(
                fn=self._jit_function,
                key=key,
                best_config=best,
                configs_timings=self.configs_timings,
                duration=None if was_cached else self.bench_time,
                cache_hit=was_cached,
            )
        if knobs.autotuning.print:
            print(f"Tuned {self.base_fn.__name__} for {key}: {best}")
        return best

    def _key(self, arguments: Arguments) -> tuple[Any, ...]:
        key = [arguments[name] for name in self.keys if name in arguments]
        for value in arguments.values():
            if (element := getattr(value, "dtype", None)) is not None:
                key.append(_dtype_name(element))
        return tuple(key)

    def _candidates(self, args: tuple[Any, ...], kwargs: Arguments) -> Sequence[Config]:
        with _tuning:
            self.nargs = self._named(args)
            try:
                return self.prune_configs(kwargs)
            finally:
                self.nargs = None

    def _choose(self, args: tuple[Any, ...], kwargs: Arguments) -> Config:
        key = self._key(self._named(args) | kwargs)
        if key not in self.cache:
            if kwargs.get("warmup"):  # nothing may be launched, so nothing can be timed
                return self._candidates(args, kwargs)[0]
            with _tuning:
                if key not in self.cache:
                    self.cache[key] = self._tune(key, args, kwargs)
        return self.cache[key]

    def run(self, *args: Any, **kwargs: Any) -> Any:
        self.best_config = config = self._choose(args, kwargs) if len(self.configs) > 1 else self.configs[0]
        keywords = self._keywords(config, kwargs)
        if config.pre_hook:
            config.pre_hook(self._named(args) | keywords)
        return self.fn.run(*args, **keywords)

    def prune_configs(self, kwargs: Arguments) -> Sequence[Config]:
        """The candidates that `prune_configs_by` leaves, for the positional arguments in `nargs`."""
        configs = self.configs
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, self.nargs, **kwargs) or ())
            if not configs:
                raise AutotunerError(f"early_config_prune left no configuration of {self.base_fn.__name__}")
        if not self.perf_model:
            return configs
        count = self.configs_top_k
        if isinstance(count, float) and count <= 1:
            count = max(1, int(len(self.configs) * count))
        elif not isinstance(count, int):
            raise TypeError(f"top_k must be an integer, or a fraction up to 1.0, not {count!r}")
        if len(configs) <= count:
            return configs
        model, given = self.perf_model, {**(self.nargs or {}), **kwargs}
        return sorted(configs, key=lambda config: model(**given, **config.all_kwargs()))[:count]

    def warmup(self, *args: Any, **kwargs: Any) -> list[Any]:
        """Compile every candidate."""
        return [self.fn.warmup(*args, **self._keywords(config, kwargs)) for config in self._candidates(args, kwargs)]


class Heuristics(KernelInterface[Any]):
    """Computes some of a kernel's arguments from the others. See `heuristics`."""

    def __init__(self, fn: Any, arg_names: list[str], values: Mapping[str, Callable[[Arguments], Any]]) -> None:
        self.fn, self.arg_names, self.values = fn, arg_names, values

    def run(self, *args: Any, **kwargs: Any) -> Any:
        self._apply(dict(zip(self.arg_names, args, strict=False), **kwargs), kwargs)
        return self.fn.run(*args, **kwargs)

    def _apply(self, arguments: Arguments, keywords: Arguments) -> None:
        for name, rule in self.values.items():
            arguments[name] = keywords[name] = rule(arguments)


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Iterable[str] | None = None,
    restore_value: Iterable[str] | None = None,
    pre_hook: Callable[..., object] | None = None,
    post_hook: Callable[..., object] | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool | None = None,
) -> Callable[[Any], Autotuner]:
    """Launch a kernel with the quickest of `configs`, found anew whenever the arguments named in `key`, or the types
    of the arrays, change.

    Timing runs the kernel many times. Arrays named in `reset_to_zero` are cleared before each run, and those in
    `restore_value` are put back after it; `pre_hook(arguments, reset_only=False)` and `post_hook(arguments, exception)`
    replace these two. `prune_configs_by` may hold `early_config_prune(configs, positional, **keywords)`, and a
    `perf_model` whose `top_k` lowest estimates are kept. `cache_results` keeps the timings on disk, as is done by
    default unless `do_bench` or a hook is given.
    """

    def decorate(fn: Any) -> Autotuner:
        return Autotuner(
            fn,
            fn.arg_names,
            configs,
            key,
            reset_to_zero,
            restore_value,
            pre_hook=pre_hook,
            post_hook=post_hook,
            prune_configs_by=prune_configs_by,
            warmup=warmup,
            rep=rep,
            use_cuda_graph=use_cuda_graph,
            do_bench=do_bench,
            cache_results=cache_results,
        )

    return decorate


def heuristics(values: Mapping[str, Callable[[Arguments], Any]]) -> Callable[[Any], Heuristics]:
    """Give each argument named in `values` what its function makes of a dictionary of the other arguments."""
    return lambda fn: Heuristics(fn, fn.arg_names, values)
