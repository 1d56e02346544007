"""`python -m naiad`."""

import json
import sys
from pathlib import Path

import pytest
from harness import run_python

import naiad

PROGRAM = """
import array, importlib.metadata, json, multiprocessing, subprocess, sys
import triton
import triton.language as tl
from triton.language.extra.cuda import libdevice
from triton.runtime.driver import driver
from triton.runtime.jit import JITFunction

@triton.jit
def put(out):
    tl.store(out, triton.cdiv(13, 2))

def work():
    out = array.array("i", [0])
    put[(1,)](out)
    return [out[0], triton.jit.__module__]

if __name__ == "__main__":
    import naiad
    assert JITFunction is naiad.JITFunction and tl is naiad.language and driver is triton.runtime.driver
    assert importlib.metadata.version("triton") == triton.__version__
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        spawned = pool.apply(work)
    child = subprocess.check_output([sys.executable, "-c", "import triton; print(triton.jit.__module__)"], text=True)
    print(json.dumps([sys.argv[1:], work(), spawned, child.strip(), sys.flags.dont_write_bytecode]))
    sys.exit(3)
"""


@pytest.mark.parametrize("way", [["-B", "-m", "naiad", "my program.py"], ["-Bm", "naiad", "-m", "my program"]])
def test_a_program_and_its_children_get_naiad_even_beside_triton(way, tmp_path):
    (tmp_path / "my program.py").write_text(PROGRAM)
    (tmp_path / "site/triton").mkdir(parents=True)
    (tmp_path / "site/triton/__init__.py").write_text("raise SystemExit('the installed Triton was imported')")
    done = run_python(*way, "-m", "naiad", "a b", cwd=tmp_path, extra_path=tmp_path / "site")
    assert done.returncode == 3, done.stderr
    result = [7, "naiad.runtime.jit"]
    assert json.loads(done.stdout) == [["-m", "naiad", "a b"], result, result, "naiad.runtime.jit", 1]


def test_importing_naiad_shadows_nothing_and_loads_no_array_library():
    check = "print([m for m in ('triton', 'torch', 'numpy', 'cupy', 'jax') if m in sys.modules])"
    assert run_python("-c", f"import sys; from naiad import *; {check}").stdout == "[]\n"


def test_any_module_may_be_the_first_to_be_imported():
    program = """
import importlib, pkgutil, sys, naiad
assert [name for name in sys.modules if name.startswith("naiad.")] == ["naiad._native"]
for module in [module.name for module in pkgutil.walk_packages(naiad.__path__, "naiad.")]:
    for name in [name for name in sys.modules if name.startswith("naiad") and name != "naiad._native"]:
        del sys.modules[name]
    importlib.import_module(module)
"""
    done = run_python("-c", program)
    assert done.returncode == 0, done.stderr


def test_what_is_not_supported_is_refused_by_name():
    assert "cannot import name 'ir'" in run_python("-m", "naiad", "-c", "from triton._C.libtriton import ir").stderr


WHICH = "import triton; print(triton.jit.__module__)"


@pytest.fixture
def site(tmp_path):
    """A folder with another Triton."""
    (tmp_path / "site/triton").mkdir(parents=True)
    (tmp_path / "site/triton/__init__.py").write_text("def jit(): pass")
    return tmp_path / "site"


@pytest.mark.parametrize(
    ("start", "compiler"),
    [
        ("run(child, env={'PYTHONPATH': path})", "naiad.runtime.jit"),
        ("run(child, env={b'PYTHONPATH': path.encode()})", "naiad.runtime.jit"),
        ("os.environ.clear(); os.environ['PYTHONPATH'] = path; run(child)", "naiad.runtime.jit"),
        ("os.environ['PYTHONPATH'] = path + ':' + ':'.join(sys.path); os.execv(child[0], child)", "naiad.runtime.jit"),
        ("run(child, env={**os.environ, 'NAIAD_AS_TRITON': '0'})", "triton"),
    ],
)
def test_a_child_with_variables_of_its_own(start, compiler, site):
    path = f"{site}:{Path(naiad.__file__).parents[1]}"
    program = f"import os, sys; from subprocess import run; child, path = [sys.executable, '-c', {WHICH!r}], {path!r}"
    done = run_python("-m", "naiad", "-c", f"{program}; {start}", extra_path=site)
    assert done.stdout == f"{compiler}\n", done.stderr


def test_another_sitecustomize_still_runs(site):
    (site / "sitecustomize.py").write_text("ANSWER = 42")
    done = run_python("-m", "naiad", "-c", "import sitecustomize; print(sitecustomize.ANSWER)", extra_path=site)
    assert done.stdout == "42\n", done.stderr


def test_a_command_is_run_even_beside_a_folder_of_its_name(site):
    (site / "serve").mkdir()
    (site.parent / "serve").write_text(f"#!{sys.executable}\n{WHICH}; import sys; print(*sys.argv[1:])")
    (site.parent / "serve").chmod(0o755)
    done = run_python("-m", "naiad", "serve", "-m", "model", cwd=site, extra_path=site, PATH=str(site.parent))
    assert done.stdout == "naiad.runtime.jit\n-m model\n", done.stderr


@pytest.mark.parametrize("arguments", [[], ["-m"], ["no such script.py"], ["enable", "now"]])
def test_wrong_usage(arguments):
    done = run_python("-m", "naiad", *arguments)
    assert done.returncode == 2 and "Traceback" not in done.stderr
