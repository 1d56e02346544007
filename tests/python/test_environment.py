"""`naiad enable`, `disable` and `doctor`, in an environment that has Naiad's files beside another Triton."""

import shutil
import subprocess
import sys
import venv

import pytest
from harness import BUILD, ROOT, run_python
from mock_driver import MOCK_FOLDER, needs_mock

WHICH = "import importlib.metadata as m, triton; print(triton.jit.__module__, m.version('triton') == '1.0')"
NAIAD, TRITON = "naiad.runtime.jit False\n", "triton True\n"


@pytest.fixture
def environment(tmp_path):
    venv.create(tmp_path, symlinks=True)
    site = next(tmp_path.glob("lib/*/site-packages"))
    (site / "naiad").symlink_to(ROOT / "python/naiad")
    for name in "naiad.pth.in", "_naiad_switch.py":
        shutil.copy(ROOT / "python" / name, site / name.removesuffix(".in"))
    shutil.copy(BUILD / "naiad", tmp_path / "bin")
    for name, text in ("triton/__init__.py", "def jit(): pass"), ("triton-1.0.dist-info/METADATA", "Version: 1.0"):
        (site / name).parent.mkdir()
        (site / name).write_text(text)

    def run(program, *words, **variables):
        command = [tmp_path / "bin" / program, *words]
        return subprocess.run(
            command, env=variables, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    return run


def test_the_switch_holds_however_python_is_started(environment):
    assert environment("python", "-c", WHICH) == TRITON
    assert "run `naiad enable`" in environment("naiad", "doctor")
    for _ in range(2):
        assert "now gives Naiad" in environment("naiad", "enable")
    assert environment("python", "-c", WHICH) == environment("python", "-Ic", WHICH) == NAIAD
    assert environment("python", "-c", WHICH, NAIAD_AS_TRITON="0") == TRITON
    assert "Naiad, by `naiad enable`" in environment("naiad", "doctor")
    environment("naiad", "disable")
    assert environment("python", "-c", WHICH) == TRITON
    assert environment("python", "-c", WHICH, NAIAD_AS_TRITON="1") == NAIAD


def test_a_process_that_was_waiting_follows_the_switch(environment):
    program = f"import subprocess; subprocess.run(['bin/naiad', 'enable'], capture_output=True); {WHICH}"
    assert environment("python", "-c", program) == NAIAD


def test_an_installer_still_sees_triton_and_other_programs_load_nothing(environment):
    environment("naiad", "enable")
    listed = "import importlib.metadata as m; print([each.version for each in m.distributions()])"
    assert environment("python", "-c", listed) == "['1.0']\n"
    assert environment("python", "-c", "import sys; print('naiad' in sys.modules)") == "False\n"


def test_a_child_of_a_shell_with_its_own_path_gets_naiad(environment):
    assert (
        environment("python", "-m", "naiad", "sh", "-c", f'PYTHONPATH=. bin/python -c "{WHICH}"', PATH="/bin") == NAIAD
    )


def test_the_sources_cannot_be_enabled():
    done = run_python("-S", "-m", "naiad", "enable")
    assert done.returncode == 1 and f"not installed for {sys.executable}" in done.stderr


def test_doctor_says_what_to_do_about_the_cache(tmp_path):
    (tmp_path / "file").touch()
    done = run_python("-m", "naiad", "doctor", NAIAD_CACHE_DIR=str(tmp_path / "file/cache"))
    assert done.returncode == 1 and "-> set NAIAD_CACHE_DIR" in done.stdout


@needs_mock
def test_doctor_knows_a_card_that_is_too_old():
    done = run_python("-m", "naiad", "doctor", LD_LIBRARY_PATH=str(MOCK_FOLDER), MOCK_CUDA_CARDS="90,75")
    assert "card 0         compute capability 9.0" in done.stdout
    assert done.returncode == 1 and done.stdout.count("-> Naiad needs compute capability 8.0") == 1
