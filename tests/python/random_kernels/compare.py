"""Run one case on each target, and compare what it leaves in memory with what the checking interpreter leaves."""

import contextlib
import ctypes
import functools
import linecache
import os
import re
import subprocess
import warnings
from typing import NamedTuple

import miscompiles
import mlir
import numpy as np
from harness import BUILD, GRID_SCHEDULES, is_on_card

import naiad
from naiad import _native
from naiad.tools.tensor_descriptor import TensorDescriptor

from .arrays import Array, arrays_in, instantiate, is_float
from .card import launches_on_card

PASSES = "passes"
"""As a target: the IR for sm_90 and sm_80, interpreted where the back end asks for facts, each of which is tested."""
ASSEMBLER = "ptxas"
"""As a target: only whether the PTX is legal."""
AUDITED_STAGES = ("dce-2", "dce-3")


class Step(NamedTuple):
    target: str
    is_running: bool = False  # on a card, with all compilation done


class Failure(NamedTuple):
    target: str
    message: str

    def kind(self):
        """What shrinking keeps the same."""
        first_line = re.sub(r"^\S+:\d+:\d+: ", "", self.message.partition("\n")[0])
        return self.target, re.sub(r"[%$]?\w*\d\w*|\[.*?\]", "", first_line)[:40]


@contextlib.contextmanager
def setting(variable, value):
    before, os.environ[variable] = os.environ.get(variable), value
    try:
        yield
    finally:
        if before is None:
            del os.environ[variable]
        else:
            os.environ[variable] = before


def choose_arch(arch):
    """Only on a change, since the runtime reads the setting when it starts."""
    if os.environ.get("NAIAD_ARCH") != arch:
        os.environ.pop("NAIAD_ARCH", None)
        os.environ.update({"NAIAD_ARCH": arch} if arch else {})
        _native.restart()


class Case:
    def __init__(self, text, has_fractions=False):
        path, names = "case.py", {"__name__": "case"}
        linecache.cache[path] = len(text), None, text.splitlines(keepends=True), path
        exec(compile(text, path, "exec"), names)
        self.kernel, self.arguments = names["kernel"], names["ARGUMENTS"]
        self.grid, self.options = names["GRID"], names["OPTIONS"]
        self.launches, self.has_fractions = names.get("LAUNCHES", 1), has_fractions
        self.colliding_sums = set(re.findall(r"^ *tl\.atomic_add\((\w+) \+", text, re.M))

    def fresh_arguments(self):
        storages = {}
        return {name: instantiate(value, name, storages, self.has_fractions) for name, value in self.arguments.items()}

    def launch(self, target):
        """On the host. The arguments afterwards, and the compiled kernel."""
        arguments = self.fresh_arguments()
        if target in mlir.FORMS:
            with setting("NAIAD_TARGET", "check"):
                return arguments, mlir.launch_in_mlir(
                    self.kernel, form=target, grid=self.grid, **arguments, **self.options
                )
        with setting("NAIAD_TARGET", target), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*false hint")
            compiled = self.kernel[self.grid](**arguments, **self.options)
        if target.startswith("sim"):
            miscompiles.require_none(compiled.asm["ptx"])
        return arguments, compiled

    def interpret(self, text):
        """The arguments after a run of this IR, which has borne out every fact claimed of it."""
        arguments = self.fresh_arguments()
        words = [word for value in arguments.values() for word in words_of(value)]
        grid, report = (ctypes.c_int * 3)(*(*self.grid, 1, 1)[:3]), ctypes.create_string_buffer(4096)
        listed, size = (ctypes.c_uint64 * len(words))(*words), ctypes.c_size_t(len(report))
        if not _audit_ir_text()(text.encode(), grid, listed, report, size):
            raise AssertionError(report.value.decode())
        return arguments

    def stages(self, arch):
        arguments = self.fresh_arguments()
        with setting("NAIAD_TARGET", f"sim:{arch}"):
            return self.kernel.run(**arguments, **self.options, grid=self.grid, warmup=True).asm


def words_of(argument):
    """The bits of the parameters that it becomes."""
    if isinstance(argument, TensorDescriptor):
        return [argument.base.data_ptr(), *argument.shape, *argument.strides]
    if isinstance(argument, Array):
        return [argument.data_ptr()]
    return [int(np.float32(argument).view(np.uint32)) if isinstance(argument, float) else argument]


@functools.cache
def _audit_ir_text():
    function = ctypes.CDLL(BUILD / "libnaiad_audit.so").audit_ir_text
    function.restype = ctypes.c_bool
    return function


def require_same(got, want):
    got = arrays_in(got)
    for name, array in arrays_in(want).items():
        if np.array_equal(got[name].base, array.base):
            continue
        if (wrong := np.flatnonzero(got[name].contents() != array.contents())).size:
            at = wrong[0]
            raise AssertionError(
                f"wrong answer:\n{wrong.size} of the {array.base.size} elements of {name} differ; the first, "
                f"{name}[{at - array.buffer.start}], has bits {got[name].base[at]:#x}, not {array.base[at]:#x}"
            )


def check_passes(case, want):
    texts = [stages[stage] for stages in map(case.stages, ("sm_90", "sm_80")) for stage in AUDITED_STAGES]
    for text in dict.fromkeys(texts):
        if not re.search(r"\b(exchange|cluster_barrier|gate)\b", text):  # the interpreter has no threads that wait
            require_same(case.interpret(text), want)


def check_assembly(case, arches):
    for arch in arches:
        ptx = case.stages(arch)["ptx"]
        name = re.search(r"\.target (\w+)", ptx)[1]
        command = [ASSEMBLER, "-O0", f"--gpu-name={name}", "--output-file", os.devnull, "-"]
        run = subprocess.run(command, input=ptx, capture_output=True, text=True)
        if run.returncode:
            raise AssertionError(run.stderr.partition("; ")[2] or run.stderr)


def check_target(case, target, want, on_launch=lambda: None):
    """Raises if the target disagrees. False if the kernel does not fit it."""
    try:
        if target == PASSES:
            check_passes(case, want)
        elif target.startswith(ASSEMBLER):
            check_assembly(case, target.split(":")[1:] or ("sm_90", "sm_80"))
        elif is_on_card(target):
            choose_arch(target.partition(":")[2] or None)
            for got in launches_on_card(case, on_launch):
                require_same(got, want)
        else:
            require_same(case.launch(target)[0], want)
    except naiad.OutOfResources:
        return False
    except naiad.CompilationError as error:
        if target in mlir.FORMS and error.error_message.endswith("cannot be exported to Linalg"):
            return False
        if target == "cpu" and error.error_message.startswith("inline PTX"):
            return False
        raise
    return True


def run_once(case, target, report):
    report(Step(target))
    if not is_on_card(target):
        return case.launch(target)[0]
    choose_arch(target.partition(":")[2] or None)
    return next(launches_on_card(case, functools.partial(report, Step(target, is_running=True))))


def check_same_bits(case, target, report=lambda step: None):
    """Raises if a schedule for other grids changes a bit. False if the kernel has none, or does not fit."""
    own = re.sub(rf"[+-]({'|'.join(GRID_SCHEDULES)})\b", "", case.options.get("naiad_schedule", ""))
    case.options["naiad_schedule"] = own
    try:
        offered = set(re.findall(r"(\S+) +yes", case.stages(target.partition(":")[2] or "sm_90")["schedule"]))
        names = [name for name in GRID_SCHEDULES if name in offered]
        case.options["naiad_schedule"] = f"{own},-grid-schedules"
        want = arrays_in(run_once(case, target, report)) if names else None
        for name in names:
            case.options["naiad_schedule"] = f"{own},+{name}"
            for key, array in arrays_in(run_once(case, target, report)).items():
                if key in case.colliding_sums and is_float(case.arguments[key].dtype):
                    continue  # the order of the programs decides how they round
                if wrong := np.count_nonzero(array.base != want[key].base):
                    raise AssertionError(f"wrong answer:\nwith +{name}, {wrong} elements of {key} have other bits")
    except naiad.OutOfResources:
        return False
    return bool(names)


def compare(text, targets, same_bits, report):
    """The first Failure or None, and the targets that agreed. `report` is told of each Step as it begins."""
    target, agreed = "check", []
    try:
        case = Case(text, has_fractions=same_bits)
        want = None if same_bits else case.launch(target)[0]
        for target in targets:
            report(Step(target))
            on_launch = functools.partial(report, Step(target, is_running=True))
            if check_same_bits(case, target, report) if same_bits else check_target(case, target, want, on_launch):
                agreed.append(target)
    except Exception as error:
        return Failure(target, str(error) or repr(error)), agreed
    return None, agreed
