"""The commands `naiad enable`, `disable` and `doctor`. Each returns its exit status."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import _naiad_switch as switch

from . import __version__, _assembler, _cuda, _native

OLDEST_CARD = 8, 0


def _set_switch(is_on: bool) -> int:
    if (found := switch.switch_path()) is None:
        print(f"naiad: Naiad is not installed for {sys.executable}: install it with pip first", file=sys.stderr)
        return 1
    path = Path(found)
    text = path.read_text().replace(switch.ENABLED, "") + (switch.ENABLED if is_on else "")
    draft = path.with_suffix(f".{os.getpid()}")  # not in place: the file may be a link into an installer's cache
    try:
        draft.write_text(text)
        shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        print(
            f"naiad: cannot change {path}: {error.strerror}; set {switch.VARIABLE}={is_on:d} instead", file=sys.stderr
        )
        return 1
    print(f"In {sys.prefix}, `import triton` {'now gives' if is_on else 'no longer gives'} Naiad.")
    if switch.is_on() != is_on:
        print(f"Here, {switch.VARIABLE}={os.environ[switch.VARIABLE]} overrides that.")
    return 0


def enable() -> int:
    return _set_switch(True)


def disable() -> int:
    return _set_switch(False)


class Finding(NamedTuple):
    subject: str
    fact: str
    advice: str = ""
    is_fault: bool = False


def _compiler() -> Finding:
    subject, choice = "import triton", os.environ.get(switch.VARIABLE)
    if switch.is_on():
        return Finding(subject, f"Naiad, by {f'{switch.VARIABLE}={choice}' if choice else '`naiad enable`'}")
    other = importlib.util.find_spec("triton")
    advice = f"unset {switch.VARIABLE}" if switch.is_enabled() else "run `naiad enable`, or `python -m naiad PROGRAM`"
    return Finding(subject, f"Triton, from {other.origin}" if other else "fails", f"for Naiad, {advice}")


def _cards() -> Iterator[Finding]:
    if (version := _cuda.driver_version()) is None:
        yield Finding("driver", "none: libcuda.so.1 cannot be loaded", "for a GPU, install NVIDIA's driver")
        return
    is_old = version < _cuda.OLDEST_DRIVER
    yield Finding("driver", "CUDA {}.{}".format(*version), "update it to 12.1 or later" if is_old else "", is_old)
    path = _assembler.path()
    advice = "" if path else "to keep machine code in the cache, install naiad[ptxas]"
    yield Finding("assembler", path or "the driver's", advice)
    if not _cuda.available():
        yield Finding("card", "none", "check `nvidia-smi` and CUDA_VISIBLE_DEVICES", True)
        return
    for device in range(_cuda.device_count()):
        properties = _cuda.properties(device)
        capability = properties["major"], properties["minor"]
        fact = "compute capability {}.{}, {} multiprocessors".format(*capability, properties["multiprocessor_count"])
        is_old = capability < OLDEST_CARD
        yield Finding(f"card {device}", fact, "Naiad needs compute capability 8.0" if is_old else "", is_old)


def _c_compiler() -> Finding:
    name = (os.environ.get("CC", "").split() or ["cc"])[0]
    path = shutil.which(name)
    return Finding("C compiler", path or f"no {name}", "" if path else "to run on the CPU, install one or set CC")


def _cache() -> Finding:
    try:
        folder = _native.cache_directory()
    except ValueError as error:
        return Finding("settings", str(error), "correct or unset that variable", True)
    if not folder:
        return Finding("cache", "off", "to keep compiled kernels, set NAIAD_CACHE_DIR")
    nearest = next(path for path in (Path(folder).absolute(), *Path(folder).absolute().parents) if path.exists())
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        return Finding("cache", folder)
    if any(Path(folder).glob("?/*.naiad")):
        return Finding("cache", f"{folder}, which is only read")
    return Finding("cache", f"{folder}, which cannot be written", "set NAIAD_CACHE_DIR to a folder of your own", True)


def doctor() -> int:
    findings = [
        Finding("naiad", f"{__version__}, for {sys.executable}"),
        _compiler(),
        *_cards(),
        _c_compiler(),
        _cache(),
    ]
    for finding in findings:
        print(f"{finding.subject:15}{finding.fact}")
        if finding.advice:
            print(f"{'':15}-> {finding.advice}")
    return int(any(finding.is_fault for finding in findings))
