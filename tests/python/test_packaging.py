"""What the distributions hold. The extension is left out, since the other tests have just built it."""

import tarfile
import zipfile

import pytest
from harness import ROOT, run_python

import naiad


def build(kind, source, output, settings):
    program = f"import sys, scikit_build_core.build as b; b.build_{kind}(sys.argv[1], {settings})"
    done = run_python("-c", program, output, cwd=source)
    assert done.returncode == 0, done.stderr


def test_a_wheel_from_the_sdist_has_the_whole_package_and_the_librarys_version(tmp_path):
    pytest.importorskip("scikit_build_core")
    name = f"naiad-{naiad.__version__}"
    build("sdist", ROOT, tmp_path, {})
    with tarfile.open(tmp_path / f"{name}.tar.gz") as sdist:
        sdist.extractall(tmp_path, filter="data")
    build("wheel", tmp_path / name, tmp_path, {"wheel.cmake": "false"})
    with zipfile.ZipFile(next(tmp_path.glob(f"{name}-*.whl"))) as wheel:
        shipped = {path for path in wheel.namelist() if not path.startswith(name)}
        metadata = wheel.read(f"{name}.dist-info/METADATA").decode()
    assert "MIT License" in metadata and (ROOT / "README.md").read_text().strip() in metadata
    package = [path for path in (ROOT / "python/naiad").rglob("*") if path.is_file()]
    assert shipped == {str(p.relative_to(ROOT / "python")) for p in package if p.suffix not in (".pyc", ".so")}
