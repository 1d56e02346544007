"""Loads the switch in a process that `python -m naiad` started, and then the `sitecustomize` that this one hides."""

import contextlib
import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

_others = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
_later = _others[sys.path.index(os.path.dirname(__file__)) :]  # an earlier one, as of another Naiad, has loaded this
if os.environ.get("NAIAD_AS_TRITON") == "0":
    sys.path[:] = _others

with contextlib.suppress(ModuleNotFoundError):  # in another Python, where only importing `triton` should fail
    import _naiad_switch  # noqa: F401

if (_hidden := PathFinder.find_spec(__name__, _later)) and _hidden.loader:
    sys.modules[__name__] = module_from_spec(_hidden)
    _hidden.loader.exec_module(sys.modules[__name__])
