"""PyTorch under `python -m naiad`. The programs are in pytorch_cases.py, so that one process imports it for all."""

import importlib.util
from pathlib import Path

import pytest
from harness import run_python


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
def test_pytorch_under_the_alias(tmp_path):
    cases = Path(__file__).with_name("pytorch_cases.py")
    options = "-q", "--noconftest", "-p", "no:cacheprovider"
    environment = {"NAIAD_TARGET": "sim", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    done = run_python("-m", "naiad", "-m", "pytest", *options, cases, **environment)
    assert done.returncode == 0, done.stdout + done.stderr
