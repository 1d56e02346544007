"""Launches that go through the Linalg exporter, and are lowered and run by MLIR's own tools.

Each module gets a driver and a process of its own, which serves launches through a pipe until it is closed. A request
is a row of 64-bit words (the memory's size, the grid, the arguments) and then the memory; the answer is the memory.
"""

import ctypes
import functools
import re
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

from naiad import _arrays, _native
from naiad._parameters import Descriptor, Variable

FORMS = ("linalg", "linalg:gather")
# docs/linalg.md gives the same passes.
PASSES = (
    "--one-shot-bufferize",
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
)
MARGIN = bytes(range(101, 165)) * 4  # on either side of each array

DRIVER = """
llvm.mlir.global external @stdin() : !llvm.ptr
llvm.mlir.global external @stdout() : !llvm.ptr
llvm.func @fread(!llvm.ptr, i64, i64, !llvm.ptr) -> i64
llvm.func @fwrite(!llvm.ptr, i64, i64, !llvm.ptr) -> i64
llvm.func @fflush(!llvm.ptr) -> i32

func.func private @driver.transfer(%buffer: memref<?xi8>, %writes: i1) -> i1 {{
  %c0 = arith.constant 0 : index
  %one = arith.constant 1 : i64
  %size = memref.dim %buffer, %c0 : memref<?xi8>
  %bytes = arith.index_cast %size : index to i64
  %start = memref.extract_aligned_pointer_as_index %buffer : memref<?xi8> -> index
  %address = arith.index_cast %start : index to i64
  %pointer = llvm.inttoptr %address : i64 to !llvm.ptr
  %done = scf.if %writes -> i64 {{
    %place = llvm.mlir.addressof @stdout : !llvm.ptr
    %file = llvm.load %place : !llvm.ptr -> !llvm.ptr
    %count = llvm.call @fwrite(%pointer, %one, %bytes, %file) : (!llvm.ptr, i64, i64, !llvm.ptr) -> i64
    %status = llvm.call @fflush(%file) : (!llvm.ptr) -> i32
    scf.yield %count : i64
  }} else {{
    %place = llvm.mlir.addressof @stdin : !llvm.ptr
    %file = llvm.load %place : !llvm.ptr -> !llvm.ptr
    %count = llvm.call @fread(%pointer, %one, %bytes, %file) : (!llvm.ptr, i64, i64, !llvm.ptr) -> i64
    scf.yield %count : i64
  }}
  %whole = arith.cmpi eq, %done, %bytes : i64
  return %whole : i1
}}

func.func @driver.main() {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %false = arith.constant false
  %true = arith.constant true
  %header_size = arith.constant {header_size} : index
  %header = memref.alloc(%header_size) : memref<?xi8>
  %words = memref.view %header[%c0][] : memref<?xi8> to memref<{count}xi64>
  scf.while : () -> () {{
    %more = func.call @driver.transfer(%header, %false) : (memref<?xi8>, i1) -> i1
    scf.condition(%more)
  }} do {{
{words}
    %memory = memref.alloc(%index0) {{alignment = 64}} : memref<?xi8>
    %read = func.call @driver.transfer(%memory, %false) : (memref<?xi8>, i1) -> i1
{arguments}
    scf.for %z = %c0 to %index3 step %c1 {{
      scf.for %y = %c0 to %index2 step %c1 {{
        scf.for %x = %c0 to %index1 step %c1 {{
          %id0 = arith.index_cast %x : index to i32
          %id1 = arith.index_cast %y : index to i32
          %id2 = arith.index_cast %z : index to i32
          func.call @{name}({operands}, %id0, %id1, %id2) : ({types}) -> ()
        }}
      }}
    }}
    %written = func.call @driver.transfer(%memory, %true) : (memref<?xi8>, i1) -> i1
    scf.yield
  }}
  return
}}
"""
HEADER_WORDS = 4


@functools.cache
def find_tools():
    """mlir-opt, the runner and its libraries, of the newest MLIR that has them all; or None."""
    on_path = [Path(found).resolve() for found in [shutil.which("mlir-opt")] if found]
    for opt in on_path + sorted(Path("/usr/lib").glob("llvm-*/bin/mlir-opt"), reverse=True):
        runners = [path for name in ("mlir-runner", "mlir-cpu-runner") if (path := opt.with_name(name)).exists()]
        libraries = sorted(opt.parents[1].glob("lib/libmlir_c_runner_utils.so*"))
        if runners and libraries:
            return opt, runners[0], libraries[0]
    return None


def mlir_opt(text, *passes):
    run = subprocess.run([find_tools()[0], *passes], input=text, capture_output=True, text=True)
    assert run.returncode == 0 and not run.stderr, run.stderr[:3000]
    return run.stdout


def signature_of(text):
    """The function's name and the types of its parameters."""
    name, parameters = re.search(r'func\.func @("[^"]*"|\w+)\((.*)\) \{', text).groups()
    return name, [parameter.partition(": ")[2] for parameter in parameters.split(", ")]


def argument_ops(word, type):
    """Ops that make an argument from a word: an offset in the memory, a double or an integer."""
    if array := re.fullmatch(r"memref<\*x(\w+)>", type):
        ranked = f"memref<1x{array[1]}>"
        yield f"%view{word} = memref.view %memory[%index{word}][] : memref<?xi8> to {ranked}"
        yield f"%argument{word} = memref.cast %view{word} : {ranked} to {type}"
    elif type.startswith("i"):
        yield f"%argument{word} = arith.index_cast %index{word} : index to {type}"
    else:
        yield f"%double{word} = arith.bitcast %word{word} : i64 to f64"
        yield f"%argument{word} = arith.{'bitcast' if type == 'f64' else 'truncf'} %double{word} : f64 to {type}"


def with_driver(text):
    name, types = signature_of(text)
    count = HEADER_WORDS + len(types) - 6
    order = [*range(HEADER_WORDS, count), 1, 2, 3]
    words = "\n".join(
        f"%at{i} = arith.constant {i} : index\n%word{i} = memref.load %words[%at{i}] : memref<{count}xi64>\n"
        f"%index{i} = arith.index_cast %word{i} : i64 to index"
        for i in range(count)
    )
    driver = DRIVER.format(
        header_size=8 * count,
        count=count,
        words=words,
        arguments="\n".join(op for word, type in zip(order, types, strict=False) for op in argument_ops(word, type)),
        name=name,
        operands=", ".join(f"%argument{word}" for word in order),
        types=", ".join(types),
    )
    return text.rstrip().removesuffix("}") + driver + "}\n"


class Server:
    def __init__(self, text):
        _, runner, library = find_tools()
        self.source = tempfile.NamedTemporaryFile("w", suffix=".mlir")
        self.source.write(mlir_opt(with_driver(text), *PASSES))
        self.source.flush()
        command = [runner, self.source.name, "-e=driver.main", "--entry-point-result=void", f"--shared-libs={library}"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def run(self, words, memory):
        try:
            self.process.stdin.write(words + memory)
            self.process.stdin.flush()
            answer = self.process.stdout.read(len(memory))
        except BrokenPipeError:
            answer = b""
        if len(answer) < len(memory):
            raise RuntimeError(f"MLIR's runner died: {answer[:200]!r} {self.process.stderr.read(2000)!r}")
        return answer

    def __del__(self):
        if hasattr(self, "process"):
            self.process.kill()
            self.process.communicate()


server_for = functools.lru_cache(maxsize=4)(Server)


class Memory:
    """The storages of a launch, one after another. Each keeps its alignment, and has margins that must not change."""

    def __init__(self, arrays):
        self.contents, self.places = bytearray(MARGIN), {}
        for begin, size in {array.begin: array.size for array in arrays}.items():
            self.contents += MARGIN[: (begin - len(self.contents)) % 64]
            self.places[begin] = len(self.contents), size
            self.contents += ctypes.string_at(begin, size) + MARGIN

    def encode(self, argument):
        if isinstance(argument, _arrays.Array):
            argument = self.places[argument.begin][0] + argument.address - argument.begin
        return struct.pack("d", argument) if isinstance(argument, float) else struct.pack("Q", argument % 2**64)

    def copy_back(self, answer):
        for begin, (at, size) in self.places.items():
            if answer[at : at + size] != self.contents[at : at + size]:  # which may be read-only
                ctypes.memmove(begin, answer[at : at + size], size)
                self.contents[at : at + size] = answer[at : at + size]
        assert answer == self.contents, "the kernel wrote outside its arrays"


def export(compiled, form):
    return compiled._kernel.emit(_native.parse_target(form), None, "mlir")


def flat_arguments(definition, value):
    """What a launch passes for one parameter: an Array for a pointer, else a number."""
    if isinstance(definition, tuple):
        for part, item in zip(definition, value, strict=True):
            yield from flat_arguments(part, item)
    elif isinstance(definition, Descriptor):
        yield from (_arrays.describe(value.base), *value.shape, *value.strides)
    elif isinstance(definition, Variable) and definition.type.startswith("*"):
        yield _arrays.describe(value)
    elif isinstance(definition, Variable):
        yield int(value) if definition.type[0] in "iu" else float(value)


def launch_in_mlir(function, *args, form, grid, warmup=False, **kwargs):
    """JITFunction.run, in one of the FORMS."""
    compiled = _native.Launcher.run(function, *args, grid=grid, warmup=True, **kwargs)
    text = export(compiled, form)
    if not warmup:
        given = {param.name: param.default for param in function.params}
        given |= dict(zip(function.arg_names, args, strict=False)) | kwargs
        arguments = list(flat_arguments(compiled._kernel.values, [given[name] for name in function.arg_names]))
        memory = Memory(argument for argument in arguments if isinstance(argument, _arrays.Array))
        extents = (*(grid(given) if callable(grid) else grid), 1, 1)[:3]
        words = b"".join(map(memory.encode, (len(memory.contents), *extents, *arguments)))
        memory.copy_back(server_for(text).run(words, bytes(memory.contents)))
    return compiled
