"""The naiad command and the installed library, used from outside as their users would."""

import ctypes
import json
import os
import re
import shutil
from pathlib import Path
from textwrap import indent

import pytest
from harness import BUILD, ROOT, run
from harness import run_tool as naiad

SCALE = ROOT / "examples" / "scale.py"
KERNEL = ["--kernel", "scale", "--signature", "*fp32:16, fp32, i32:16, 1024"]


def test_options_reach_the_code():
    default = naiad("compile", SCALE, *KERNEL)
    assert ".target sm_90a" in default.stdout and ".loc" in default.stdout and not default.stderr
    options = ["--target=sm_80", "--num-warps", "8", "--max-registers", "40", "--no-line-info"]
    chosen = naiad("compile", *options, *KERNEL, "--", SCALE).stdout
    assert ".target sm_80" in chosen and re.search(r"ntid 256", chosen) and ".maxnreg 40" in chosen
    assert not re.search(r"\.loc\b", chosen)


def test_unstructured_chooses_the_form_of_linalg():
    source = "import triton.language as tl\nfrom triton import jit\n@jit\ndef follow(p):\n"
    source += "    i = tl.arange(0, 8)\n    tl.store(p + i, tl.load(p + tl.load(p + i)))\n"
    words = ["compile", "-", "--kernel=follow", "--signature=*i32", "--target=linalg"]
    default, loop, gather = (
        naiad(*words, *form, stdin=source).stdout
        for form in ([], ["--unstructured=loop"], ["--unstructured", "gather"])
    )
    assert default == loop and "scf.for" in loop
    assert "func.func @follow" in gather and "scf.for" not in gather


def test_every_stage_in_the_help_can_be_emitted():
    stages = naiad("--help").stdout.split("Stages, in order:")[1].split()
    assert stages[0] == "front" and stages[-1] == "ptx"
    manual = (ROOT / "docs" / "command-line.md").read_text()
    for stage in stages:
        assert "scale" in naiad("compile", SCALE, *KERNEL, "--emit", stage).stdout
        assert f"`{stage}`" in manual


@pytest.mark.parametrize(
    "words, complaint",
    [
        ([], "no command"),
        (["assemble"], "unknown command 'assemble'"),
        (["compile", *KERNEL], "no file"),
        (["compile", SCALE, SCALE, *KERNEL], "one file at a time"),
        (["compile", SCALE, "--signature", ""], "--kernel is required"),
        (["compile", SCALE, "--kernel", "scale"], "--signature is required"),
        (["compile", SCALE, *KERNEL, "--fast"], "unknown option '--fast'"),
        (["compile", SCALE, *KERNEL, "--target"], "--target needs a value"),
        (["compile", SCALE, *KERNEL, "--unstructured=loop"], "--unstructured is for --target linalg"),
        (["compile", SCALE, *KERNEL, "--target=linalg", "--unstructured=slow"], "'loop' or 'gather', not 'slow'"),
        (["explain", SCALE, *KERNEL, "--target=linalg"], "choose a GPU target"),
        (["compile", SCALE, *KERNEL, "--debug=1"], "--debug takes no value"),
        (["compile", SCALE, *KERNEL, "--target", "sm_70"], "unknown target 'sm_70'"),
        (["compile", SCALE, *KERNEL, "--emit", "llvm"], "unknown stage 'llvm'"),
        (["compile", SCALE, *KERNEL, "--num-warps", "four"], "positive integer, not 'four'"),
        (["compile", SCALE, *KERNEL, "--num-warps", "6"], "power of two"),
        (["compile", SCALE, *KERNEL, "--emit", "c"], "needs -o NAME"),
        (["compile", SCALE, *KERNEL, "--emit", "c", "-o", "int"], "cannot be the name of a C function"),
        (["cache", "purge"], "not 'purge'"),
    ],
)
def test_wrong_usage(words, complaint, tmp_path):
    done = naiad(*words, status=2, cwd=tmp_path)
    assert complaint in done.stderr and not done.stdout and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "words, complaint",
    [
        (["absent.py", *KERNEL], "cannot read absent.py: No such file"),
        ([".", *KERNEL], "cannot read .: Is a directory"),
        ([SCALE, *KERNEL, "--kernel", "shrink"], "shrink"),
        ([SCALE, *KERNEL, "--signature", "*fp32, fp32"], "'n'"),
        ([SCALE, *KERNEL, "--signature", "*fp33, fp32, i32, 8"], "fp33"),
        ([SCALE, *KERNEL, "--signature", "*fp32 fp32"], "<signature>:1:7: expected ','"),
        ([SCALE, *KERNEL, "-o", "absent/out.ptx"], "cannot write absent/out.ptx"),
        ([SCALE, *KERNEL, "-o", "/dev/full"], "No space left"),
    ],
)
def test_faults_in_the_input(words, complaint, tmp_path):
    done = naiad("compile", *words, status=1, cwd=tmp_path)
    assert complaint in done.stderr and not done.stdout


def test_a_mistake_is_shown_in_place_and_spares_the_output(tmp_path):
    (tmp_path / "bad.py").write_text(SCALE.read_text().replace("* factor", "* fact"))
    (tmp_path / "out.ptx").write_text("earlier")
    lines = naiad("compile", "bad.py", *KERNEL, "-o", "out.ptx", status=1, cwd=tmp_path).stderr.splitlines()
    assert lines[0].startswith("bad.py:10:45: ") and lines[1].index("fact,") == lines[2].index("^")
    assert (tmp_path / "out.ptx").read_text() == "earlier"


def test_the_source_is_never_overwritten(tmp_path):
    source = shutil.copy(SCALE, tmp_path)
    naiad("compile", source, *KERNEL, "-o", "./scale.py", status=2, cwd=tmp_path)
    assert Path(source).read_text() == SCALE.read_text()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: text.rstrip().encode(),
        lambda text: ("# coding: latin-1\n# échelle\n" + text).encode("latin-1"),
        lambda text: text.replace(" as tl", " as lang").replace("tl.", "lang.").encode(),
        lambda text: text.replace("triton", "naiad").encode(),
        lambda text: text.replace("factor", "係数").encode(),
        lambda text: indent(text, "    ").encode(),
        lambda text: ("def make(unused):\n" + indent(text, "    ")).encode(),
        lambda text: ("import torch\nif torch.cuda.is_available():\n" + indent(text, "    ")).encode(),
        lambda text: re.sub("(?s)@.*", lambda kernel: "class C:\n  tl = 0\n" + indent(kernel[0], "  "), text).encode(),
    ],
)
def test_source_as_people_save_it(save, tmp_path):
    path = tmp_path / "my $(kernels) é" / "scale.py"
    path.parent.mkdir()
    path.write_bytes(save(SCALE.read_text()))
    naiad("compile", path, *KERNEL, "--no-line-info", "-o", path.with_suffix(".ptx"))
    clean = naiad("compile", "-", *KERNEL, "--no-line-info", stdin=SCALE.read_text())
    assert path.with_suffix(".ptx").read_text() == clean.stdout


NESTED = """
import triton.language as tl
from triton import jit
A = B = C = 1
@jit
def outer():
    return A * 1000
def make(C):
    A = 20
    @jit
    def kernel(X, WHICH: tl.constexpr):
        tl.static_print("got", A + B + (C if WHICH else 0))
        tl.store(X, outer())
"""


def test_a_nested_kernel_sees_the_names_that_python_would_give_it():
    done = naiad("compile", "-", "--kernel=kernel", "--signature=*i32, 0", "--emit=front", stdin=NESTED)
    assert done.stderr == "got 21\n" and "const 1000\n" in done.stdout
    refused = naiad("compile", "-", "--kernel=kernel", "--signature=*i32, 1", stdin=NESTED, status=1)
    assert "'C', a parameter of the function round the kernel, needs Python" in refused.stderr


def test_names_and_strings_stay_text(tmp_path):
    text = r"*/ \" \\ %n ??/ \n .entry x; <a>&]]> $(false) \0 é"
    source = SCALE.read_text().replace("def scale", "def größe") + f'    tl.device_assert(n > 0, "{text}")\n'
    path = tmp_path / os.fsdecode(b'a"b\\ \n*?%s<&\xff.py')
    path.write_text(source)
    kernel = [path, *KERNEL, "--kernel=größe", "--debug"]
    assert json.loads(naiad("explain", *kernel, "--json").stdout)["kernel"] == "größe"
    for target, output, reader in (
        ("sm_80", "out.ptx", ["ptxas", "-arch=sm_80"]),
        ("cpu", "out.c", ["cc", "-fsyntax-only"]),
        ("linalg", "out.mlir", ["mlir-opt-19"]),
    ):
        naiad("compile", *kernel, "--target", target, "-o", output, cwd=tmp_path)
        if shutil.which(reader[0]):
            run(*reader, output, cwd=tmp_path)


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
@pytest.mark.parametrize("name", ["_", "A7", "WARP_SZ", "function_name", "inlined_at", "vprintf", "ret"])
def test_names_that_mean_something_in_ptx(name, tmp_path):
    source = SCALE.read_text().replace("def scale", f"def {name}")
    naiad("compile", "-", *KERNEL, "--kernel", name, "-o", "out.ptx", stdin=source, cwd=tmp_path)
    run("ptxas", "-arch=sm_90a", "out.ptx", cwd=tmp_path)


def test_too_much_code_is_refused():
    source = (
        SCALE.read_text() + "    x = tl.load(X + i)\n    for _ in tl.static_range(9999): x *= x\n    tl.store(X + i, x)"
    )
    done = naiad("compile", "-", "--kernel=scale", "--signature=*fp32, fp32, i32, 65536", stdin=source, status=1)
    assert done.stderr.startswith("<stdin>:12:") and "more than 1000000 PTX instructions" in done.stderr


def test_explain_reports_on_the_code_that_compile_writes(tmp_path):
    report = json.loads(naiad("explain", SCALE, *KERNEL, "--num-warps", "2", "--json").stdout)
    assert (report["kernel"], report["target"], report["threads"]) == ("scale", "sm_90", 64)
    assert report["arguments"][0] == {"name": "X", "is_one": False, "divisor": 16, "best_divisor": 16}
    if shutil.which("ptxas"):
        naiad("compile", SCALE, *KERNEL, "--num-warps", "2", "-o", "scale.ptx", cwd=tmp_path)
        log = run("ptxas", "-v", "-arch=sm_90a", "scale.ptx", cwd=tmp_path).stderr
        assert f"Used {report['registers']} registers" in log and report["spilled_bytes"] == 0
    unassembled = naiad("explain", SCALE, *KERNEL, PATH=str(tmp_path)).stdout
    assert "X is aligned to 16 bytes" in unassembled and "registers" not in unassembled


def test_cache_is_shown_and_cleared(tmp_path):
    cache = {"NAIAD_CACHE_DIR": str(tmp_path)}
    (tmp_path / "notes.txt").write_text("mine")
    run(BUILD / "examples" / "example_add", **cache)
    assert naiad("cache", **cache).stdout.startswith(f"{tmp_path}: 1 entry, ")
    assert naiad("cache", "clear", **cache).stdout.startswith(f"{tmp_path}: removed 1 entry, ")
    assert naiad("cache", "show", **cache).stdout == f"{tmp_path}: 0 entries, 0 bytes\n"
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert naiad("cache", NAIAD_CACHE_DIR="").stdout == "the cache is off\n"
    assert "NAIAD_CACHE_LIMIT is '1X'" in naiad("cache", status=2, NAIAD_CACHE_LIMIT="1X").stderr


def test_cache_defaults_to_the_users_own(monkeypatch, tmp_path):
    monkeypatch.delenv("NAIAD_CACHE_DIR", raising=False)
    assert naiad("cache", XDG_CACHE_HOME=str(tmp_path)).stdout.startswith(f"{tmp_path}/naiad: ")
    assert naiad("cache", XDG_CACHE_HOME="", HOME=str(tmp_path)).stdout.startswith(f"{tmp_path}/.cache/naiad: ")


def test_missing_driver():
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        assert "needs NVIDIA's CUDA driver" in naiad("compile", SCALE, *KERNEL, "--target", "gpu", status=1).stderr
    else:
        pytest.skip("this machine has a driver")


# ---- Installed ----


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    first = tmp_path_factory.mktemp("installed") / "first"
    run("cmake", "--install", BUILD, "--prefix", first)
    return first.rename(first.with_name("moved"))


@pytest.mark.parametrize("library, option", [("libnaiad.so", "-D"), ("libnaiad.a", "-g")])
def test_libraries_export_what_the_header_declares(prefix, library, option):
    symbols = run("nm", option, "--defined-only", next(prefix.rglob(library))).stdout
    declared = re.findall(r"^NAIAD_API [^(]*?(\w+)\(", (prefix / "include" / "naiad.h").read_text(), re.MULTILINE)
    assert sorted(re.findall(r"^\w+ \w (\S+)$", symbols, re.MULTILINE)) == sorted(declared)


def test_examples_build_with_the_cmake_package(prefix, tmp_path):
    run("cmake", "-S", ROOT / "examples", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "example_add").stdout == "999 + 1998 = 2997\n"


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")
def test_example_builds_with_pkg_config(prefix, tmp_path):
    found = next(prefix.rglob("naiad.pc")).parent
    flags = run("pkg-config", "--cflags", "--libs", "--static", "naiad", PKG_CONFIG_PATH=str(found)).stdout.split()
    run("cc", ROOT / "examples" / "add.c", "-o", tmp_path / "add", *flags)
    assert run(tmp_path / "add", LD_LIBRARY_PATH=str(found.parent)).stdout == "999 + 1998 = 2997\n"


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_the_header_is_also_cplusplus(prefix):
    run("c++", "-x", "c++", "-std=c++11", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", prefix / "include/naiad.h")
