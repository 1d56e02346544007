"""Recording compilations, and comparing what two builds make of them."""

import re

import pytest
from harness import BUILD, ROOT, run, run_python

SCRIPT = """
import numpy as np, naiad, naiad.language as tl

@naiad.jit
def reverse(x, y, step):
    i = tl.arange(0, 1024)
    tl.store(y + 1023 - i, tl.load(x + i * step))

x, y = np.zeros((2, 4096), np.float32)
for arguments in (x, y.copy(), 1), (x, x, 1), (x[1:], y.copy(), 3):
    print(reverse[(1,)](*arguments, num_warps=2).asm["ptx"], end="\\f")
"""


def instructions(ptx):
    return re.findall(r"^\s+(?:@\S+ )?([a-z][\w.:]*)[ ;]", ptx, re.MULTILINE)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The folder, and the PTX that the launches had."""
    folder = tmp_path_factory.mktemp("corpus")
    (folder / "script.py").write_text(SCRIPT)
    done = run_python(folder / "script.py", NAIAD_TARGET="sim", NAIAD_RECORD=str(folder))
    assert done.returncode == 0, done.stderr
    return folder, done.stdout.split("\f")[:-1]


def test_a_replay_gives_the_code_that_ran(recorded):
    folder, launched = recorded
    texts = [run(BUILD / "replay", "--text", path).stdout.partition("// sm_80")[0] for path in folder.glob("*.ir")]
    assert all("threads 64\n" in text for text in texts)
    assert sorted(instructions(text.partition(".version")[2]) for text in texts) == sorted(map(instructions, launched))


def test_differences_are_listed(recorded, tmp_path):
    folder, replay, compare = recorded[0], BUILD / "replay", ROOT / "tests/corpus/compare.py"
    same = run_python(compare, folder, replay, replay)
    assert (same.returncode, same.stdout) == (0, "0 of 6 compilations differ; both sides refuse 0\n")

    other = tmp_path / "other"
    other.write_text(f"#!/bin/sh\n'{replay}' \"$@\" | sed '2s/[0-9a-f]*$/0/'\n")
    other.chmod(0o755)
    changed = run_python(compare, folder, replay, other, "--save", tmp_path)
    first = min(folder.glob("*.ir"))
    assert changed.returncode == 1
    assert changed.stdout.startswith(f"{first} sm_80: PTX\n1 of 6")
    assert ".entry reverse" in (tmp_path / "new" / first.with_suffix(".ptx").name).read_text()


def test_bad_places_are_errors(recorded, tmp_path):
    done = run_python(recorded[0] / "script.py", NAIAD_TARGET="sim", NAIAD_RECORD=str(tmp_path / "absent"))
    assert "NAIAD_RECORD: cannot write" in done.stderr
    assert "not a recorded compilation" in run(BUILD / "replay", ROOT / "README.md", status=1).stderr
