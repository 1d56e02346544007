"""Warming kernels up on several threads."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from .. import _cuda
from . import driver

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

active_mode: ContextVar["AsyncCompileMode | None"] = ContextVar("active_mode", default=None)


class FutureKernel:
    """A CompiledKernel that is being made. Using it waits."""

    def __init__(self, future: "Future[Any]") -> None:
        self._future = future

    def result(self, ignore_errors: bool = False) -> Any:
        return None if ignore_errors and self._future.exception() else self._future.result()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.result(), name)

    def __getitem__(self, grid: Any) -> Any:
        return self.result()[grid]


class AsyncCompileMode:
    """Within it, `warmup` compiles on the threads of `executor`, and returns a FutureKernel. Leaving waits for all."""

    def __init__(self, executor: "Executor", *, ignore_errors: bool = False) -> None:
        self.executor, self.ignore_errors = executor, ignore_errors
        self._pending: list[FutureKernel] = []

    def _submit(self, warm_up: Callable[[], Any]) -> FutureKernel:
        device = _cuda.current_device() if _cuda.in_use() else None

        def on_callers_device() -> Any:
            if device is not None:
                driver.active.set_current_device(device)
            return warm_up()

        self._pending.append(FutureKernel(self.executor.submit(on_callers_device)))
        return self._pending[-1]

    def __enter__(self) -> "AsyncCompileMode":
        if active_mode.get() is not None:
            raise RuntimeError("an AsyncCompileMode is active already")
        active_mode.set(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        active_mode.set(None)
        pending, self._pending = self._pending, []
        for kernel in pending:
            kernel.result(ignore_errors=self.ignore_errors or kind is not None)
