"""PyTorch under `python -m naiad`. Most programs are in pytorch_cases.py, so that one process imports it for all."""

import importlib.util
import json
from pathlib import Path

import pytest
from harness import run_python

HERE = Path(__file__).parent
needs_pytorch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")


def run_switched(folder, *arguments, **environment):
    environment |= {"NAIAD_TARGET": "sim", "TORCHINDUCTOR_CACHE_DIR": str(folder), "TORCHINDUCTOR_COMPILE_THREADS": "2"}
    done = run_python("-m", "naiad", *arguments, **environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@needs_pytorch
def test_pytorch_under_the_alias(tmp_path):
    run_switched(tmp_path, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", HERE / "pytorch_cases.py")


@needs_pytorch
def test_a_transformer_trains_with_compile_workers_and_then_from_the_cache(tmp_path):
    cold, warm = (json.loads(run_switched(tmp_path, HERE / "train_transformer.py", NAIAD_VERIFY="0")) for _ in range(2))
    assert cold["kernels"] == warm["kernels"] > 10
    assert (cold["compiled here"], cold["graphs recalled"]) == (0, 0)
    assert (warm["all recalled"], warm["graphs recalled"]) == (True, 2)


@pytest.mark.parametrize("order", ["torch, triton", "triton, torch"])
@pytest.mark.parametrize("module", ["triton_kernel_wrap", "renamed"])
def test_a_pytorch_with_nothing_to_attach_to_is_reported(module, order, tmp_path):
    (tmp_path / "torch/_higher_order_ops").mkdir(parents=True)
    (tmp_path / "torch/_C.py").touch()
    (tmp_path / "torch/__init__.py").write_text(f"import torch._C, torch._higher_order_ops.{module}")
    (tmp_path / f"torch/_higher_order_ops/{module}.py").write_text("def identify_something_else(): pass")
    done = run_python("-m", "naiad", "-c", f"import {order}", cwd=tmp_path)
    assert done.returncode == 0 and "RuntimeWarning: Naiad does not know this PyTorch" in done.stderr
    for loss in "cannot say which arrays", "Do not use AOTInductor", "will lack the kernels' machine code":
        assert done.stderr.count(loss) == 1
