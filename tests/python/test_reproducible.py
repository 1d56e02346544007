"""Naiad gives the same code whether gcc or clang built it."""

import os
import shutil
import sys

import pytest
from harness import BUILD, ROOT, run, run_python

GENERATED = 300
FEWEST_RECORDS = {"benchmarks": 20, "generated": GENERATED // 2}


@pytest.fixture(scope="module")
def other_build():
    """A build by the compiler that did not make this one, with a Python package of its own."""
    by_clang = any('_ID "Clang"' in path.read_text() for path in BUILD.glob("CMakeFiles/*/CMakeCCompiler.cmake"))
    compiler = "gcc" if by_clang else "clang"
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    build = BUILD.resolve() / f"by-{compiler}"
    shutil.rmtree(build / "package", ignore_errors=True)
    shutil.copytree(ROOT / "python", build / "package", ignore=shutil.ignore_patterns("*.so"))
    options = {
        "CMAKE_C_COMPILER": compiler,
        "CMAKE_BUILD_TYPE": "Debug",
        "CMAKE_C_FLAGS_DEBUG": "-O0",
        "CMAKE_LIBRARY_OUTPUT_DIRECTORY_DEBUG": build / "package/naiad",
        "NAIAD_BUILD_PYTHON": "ON",
        "Python_EXECUTABLE": sys.executable,
    }
    run("cmake", "-S", ROOT, "-B", build, *(f"-D{name}={value}" for name, value in options.items()))
    run("cmake", "--build", build, "-j", str(len(os.sched_getaffinity(0))), "--target", "naiad_python", "replay")
    return build


def record(source, folder, **environment):
    script = ROOT / "tests/corpus/record.py"
    done = run_python("-m", "naiad", script, source, folder, "--kernels", GENERATED, **environment)
    assert done.returncode == 0, done.stderr
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("source", FEWEST_RECORDS)
def test_both_builds_give_the_same_ir_and_ptx(source, other_build, tmp_path):
    ours = record(source, tmp_path / "ours")
    theirs = record(source, tmp_path / "theirs", PYTHONPATH=str(other_build / "package"))
    assert len(ours) >= FEWEST_RECORDS[source]
    assert ours == theirs, "the names end in a digest of the IR"

    compare = ROOT / "tests/corpus/compare.py"
    done = run_python(compare, tmp_path / "ours", BUILD / "replay", other_build / "replay", "--save", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
