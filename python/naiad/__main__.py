"""Run a Python program with `import triton` giving Naiad, in its child processes too."""

import os
import shutil
import sys
import sysconfig

import _naiad_switch

from . import __version__

USAGE = """\
usage: python -m naiad SCRIPT [ARGS...]
       python -m naiad -m MODULE [ARGS...]
       python -m naiad COMMAND [ARGS...]
       python -m naiad enable | disable | doctor

Runs the program as `python` would, or a command such as `vllm serve`, with `import triton` giving Naiad.
enable has it give Naiad throughout this environment, until disable. doctor says what is in use."""


def refuse(reason: str) -> int:
    print(f"naiad: {reason}\n{USAGE}", file=sys.stderr)
    return 2


def interpreter_options(arguments: list[str]) -> list[str]:
    """What stood between `python` and `-m naiad`."""
    command = sys.orig_argv[1 : len(sys.orig_argv) - len(arguments)]
    *options, last = command[:-1] if command[-1] == "naiad" else command
    joined = last.removesuffix("naiad").removesuffix("m")  # as in -um naiad
    return options if joined == "-" else [*options, joined]


def find_command(word: str) -> str | None:
    """The program that `word` names, unless it is something for Python to run. This environment's comes first."""
    if word.startswith("-") or os.path.isfile(word) or os.path.isfile(os.path.join(word, "__main__.py")):
        return None
    return shutil.which(word, path=sysconfig.get_path("scripts")) or shutil.which(word)


def main(arguments: list[str]) -> int:
    if arguments[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return 0
    if arguments == ["--version"]:
        print("naiad", __version__)
        return 0
    if arguments in ([], ["-m"]):
        return refuse("no program given")
    if arguments[0] in ("enable", "disable", "doctor") and not os.path.isfile(arguments[0]):
        from . import _environment

        return refuse(f"{arguments[0]} takes no arguments") if arguments[1:] else getattr(_environment, arguments[0])()
    if sys.flags.ignore_environment:
        return refuse("-E and -I hide PYTHONPATH, through which Naiad stands in for Triton")

    command = find_command(arguments[0])
    words = [command, *arguments[1:]] if command else [sys.executable, *interpreter_options(arguments), *arguments]
    os.execve(words[0], words, _naiad_switch.switched(os.environ))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
