"""The text of a decorated function, and the names that it can see."""

import functools
import importlib
import re
import sys
from collections.abc import Callable, Iterator
from types import CellType, FunctionType, ModuleType
from typing import Any

from . import _native

MISSING: Any = object()


class Scope:
    """A function's closure and globals, read live."""

    def __init__(self, variables: dict[str, Any], cells: dict[str, CellType]) -> None:
        self.variables = variables
        self.cells = cells

    def find(self, name: str) -> Any:
        """The value of `name`, or MISSING."""
        if name not in self.cells:
            return self.variables.get(name, MISSING)
        try:
            return self.cells[name].cell_contents
        except ValueError:
            return MISSING


class _ModuleByName:
    def __init__(self, module: ModuleType) -> None:
        self.name = module.__name__

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.name,)


class JITCallable:
    """A function that the compiler reads or calls."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        import inspect  # here, since it takes as long to import as all of Naiad

        if not isinstance(fn, FunctionType) and not hasattr(fn, "__wrapped__"):
            raise TypeError(f"expected a function, not {fn!r}")
        function = inspect.unwrap(fn)
        try:
            self.raw_src, self.starting_line_number = inspect.getsourcelines(function)
        except OSError as error:
            raise ValueError(
                f"{fn.__name__} must be defined in a file or a notebook, for its source to be read"
            ) from error
        self.fn = fn
        self.signature = inspect.signature(fn)
        self.__name__, self.__qualname__, self.__doc__ = fn.__name__, fn.__qualname__, fn.__doc__
        self.__module__, self.__globals__ = fn.__module__, function.__globals__
        self.used_global_vals: dict[Any, Any] = {}  # PyTorch saves and restores this
        self.hash: str | None = None
        self._text = "".join(self.raw_src)
        self._defined_name = function.__code__.co_name
        # Where messages and line information place the definition. Programs that rewrite one set these.
        self.file_name, self.def_file_line_number = function.__code__.co_filename, self.starting_line_number
        self.def_file_line_number += self._lines_of_decorators
        self.def_file_col_number = 1 + len(self.raw_src[0]) - len(self.raw_src[0].lstrip())
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        self._scope = Scope(function.__globals__, cells)
        self._was_translated = False

    @property
    def _lines_of_decorators(self) -> int:
        definition = re.search(r"^[ \t]*def\s", self._text, re.MULTILINE)
        return self._text.count("\n", 0, definition.start()) if definition else 0

    @functools.cached_property
    def _src(self) -> str:
        import textwrap

        return textwrap.dedent(self._text.split("\n", self._lines_of_decorators)[-1])

    @property
    def src(self) -> str:
        """The definition, without its decorators and indentation."""
        return self._src

    @property
    def _defaults(self) -> dict[str, Any]:
        return {
            name: each.default for name, each in self.signature.parameters.items() if each.default is not each.empty
        }

    def _unsafe_update_src(self, new_src: str) -> None:
        """Replace the definition by one with the same parameters."""
        self._src = self._text = new_src
        self.hash = None
        if name := re.search(r"def\s+(\w+)", new_src):
            self._defined_name = name[1]
        if self._was_translated:
            _native.invalidate()

    def get_capture_scope(self) -> dict[str, Any]:
        """The function's globals, and its closure's variables that have a value."""
        closure = {name: value for name in self._scope.cells if (value := self._scope.find(name)) is not MISSING}
        return self._scope.variables | closure if closure else self._scope.variables

    def parse(self) -> Any:
        """The syntax tree of `src`."""
        import ast

        return ast.parse(self._src)

    def _mentioned(self) -> Iterator[tuple[str, Any]]:
        """Every name in the text that has a value, and every attribute of a module that is reached from one."""
        for path in sorted(set(re.findall(r"(?<![\w.])[^\W\d]\w*(?:\.\w+)*", self._text))):
            name, *attributes = path.split(".")
            value = self._scope.find(name)
            while value is not MISSING:
                yield name, value
                if not attributes or not isinstance(value, ModuleType):
                    break
                name, value = f"{name}.{attributes[0]}", vars(value).get(attributes.pop(0), MISSING)

    def _describe(self, seen: set[int]) -> Iterator[str]:
        seen.add(id(self))
        yield self._src
        for name, mentioned in (*self._defaults.items(), *self._mentioned()):
            value = mentioned.value if type(mentioned).__name__ == "constexpr" else mentioned
            if isinstance(value, JITCallable):
                yield from () if id(value) in seen else value._describe(seen)
            elif hasattr(value, "__aggregate_fields__") and isinstance(value, type):
                for member in (getattr(value, each, None) for each in dir(value)):
                    if isinstance(member, JITCallable) and id(member) not in seen:
                        yield from member._describe(seen)
            elif value is not mentioned or isinstance(value, (int, float, str, tuple, list, dict)):
                yield f"{name}={value!r}"

    @property
    def cache_key(self) -> str:
        """A digest of the source, and of the jit functions and constants that it names."""
        if self.hash is None:
            from .runtime.cache import digest

            self.hash = digest(*self._describe(set()))
        return self.hash

    def __getstate__(self) -> dict[str, Any]:
        """torch.compile sends kernels between processes. A scope travels as its module's name if that can be
        imported, and otherwise as the values that the text names."""
        module = sys.modules.get(self.__module__)
        if module and module.__spec__ and vars(module) is self._scope.variables and not self._scope.cells:
            scope: Any = _ModuleByName(module)
        else:
            mentioned = {name: value for name, value in self._mentioned() if "." not in name}
            scope = {
                name: _ModuleByName(value) if isinstance(value, ModuleType) else value
                for name, value in mentioned.items()
                if name != self._defined_name
            }
        return {**vars(self), "fn": None, "__globals__": None, "_scope": scope}

    def __setstate__(self, state: dict[str, Any]) -> None:
        scope = state["_scope"]
        self.__dict__.update(state, _scope=Scope(vars(scope) if isinstance(scope, ModuleType) else scope, {}))


class ConstexprFunction(JITCallable):
    """An ordinary Python function that kernels call while they are being compiled."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from .language._constexpr import unwrap

        return self.fn(*map(unwrap, args), **{name: unwrap(value) for name, value in kwargs.items()})

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        bound = functools.partial(self, instance)
        vars(bound)["_must_use_result"] = getattr(self, "_must_use_result", False)
        return bound

    def __reduce__(self) -> str:
        return self.__qualname__
