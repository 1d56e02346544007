"""Decides whether `import triton` gives Naiad. Every process of the environment loads this, through naiad.pth.

So it imports nothing that Python has not, and it decides only when it is asked: a server's idle workers then follow
`naiad enable` too.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from importlib.machinery import ModuleSpec
    from typing import Any

VARIABLE = "NAIAD_AS_TRITON"
SWITCH_FILE, ENABLED = "naiad.pth", "# enabled\n"  # `naiad enable` adds this line, so that uninstalling removes it


def switch_path() -> "str | None":
    """None unless Naiad is installed."""
    return next(filter(os.path.isfile, (os.path.join(folder, SWITCH_FILE) for folder in sys.path if folder)), None)


def is_enabled() -> bool:
    if (path := switch_path()) is None:
        return False
    with open(path) as file:
        return ENABLED in file


def is_on() -> bool:
    choice = os.environ.get(VARIABLE)
    return choice != "0" if choice else is_enabled()


def alias_folder() -> str:
    """It holds the package `triton`, its metadata, and a `sitecustomize` for where there is no naiad.pth."""
    from importlib.util import find_spec

    package = find_spec("naiad")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("No module named 'naiad'", name="naiad")
    return os.path.join(os.path.dirname(package.origin), "_alias")


def switched(environment: "Mapping[Any, Any]") -> dict[str, str]:
    """The variables with which a process gets Naiad, whether or not it is installed."""
    variables, folder = {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}, alias_folder()
    others = [entry for entry in variables.get("PYTHONPATH", "").split(os.pathsep) if entry not in ("", folder)]
    return {**variables, VARIABLE: "1", "PYTHONPATH": os.pathsep.join([folder, *others])}


class Finder:
    """Ahead of the path, whose order other programs change."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != "triton" or not is_on():
            return None
        from importlib.machinery import PathFinder

        return PathFinder.find_spec(name, [alias_folder()])

    @staticmethod
    def find_distributions(context: "Any" = None) -> "Iterator[Any]":
        """Only when asked by name: an installer lists them all, and must see the Triton that it manages."""
        if getattr(context, "name", None) == "triton" and is_on():
            from importlib.metadata import Distribution

            yield Distribution.at(os.path.join(alias_folder(), "triton.egg-info"))


def follow_children() -> None:
    """Switch those too that are given variables of their own, unless these say otherwise."""
    import functools
    import subprocess

    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def start_switched(self: "Any", *args: "Any", **options: "Any") -> None:
        environment = os.environ if options.get("env") is None else options["env"]
        if environment.get(VARIABLE) != "0" and (changed := switched(environment)) != dict(environment):
            options["env"] = changed
        start(self, *args, **options)

    subprocess.Popen.__init__ = start_switched  # type: ignore[method-assign]


sys.meta_path.insert(0, Finder)
if os.environ.get(VARIABLE) == "1":
    follow_children()
