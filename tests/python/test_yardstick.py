"""The benchmark's workloads at their tiny size, against PyTorch."""

import pytest
from benchmarks import alias, torch
from benchmarks import run as benchmark
from harness import CARD_TARGETS, HOST_TARGETS, LATER_TARGETS

import naiad
from naiad import _cuda


@pytest.mark.parametrize("name", benchmark.WORKLOADS)
def test_row_is_right(name, target, monkeypatch):
    alias(monkeypatch)
    assert benchmark.triton is naiad
    torch.manual_seed(0)
    row = benchmark.measure(benchmark.WORKLOADS[name], target.torch_device, "tiny")
    assert row["ok"], f"the worst row is off by {row['error']:.1e}"


@pytest.mark.parametrize("name", benchmark.WORKLOADS)
@pytest.mark.parametrize("target", HOST_TARGETS[1:] + (CARD_TARGETS if _cuda.available() else ()), indirect=True)
def test_row_is_right_with_padding(name, target, monkeypatch):
    launch = naiad.JITFunction.run
    monkeypatch.setattr(
        naiad.JITFunction, "run", lambda *args, **kwargs: launch(*args, **kwargs, shared_layout="padded")
    )
    test_row_is_right(name, target, monkeypatch)


@pytest.mark.parametrize("name", benchmark.WORKLOADS)
@pytest.mark.parametrize("target", LATER_TARGETS, indirect=True)
def test_row_is_right_for_later_cards(name, target, monkeypatch):
    test_row_is_right(name, target, monkeypatch)


# The grouped rows load their pointers from memory, which cannot be exported. Few rows differ between the forms.
EXPORTED = [(name, "linalg") for name in benchmark.WORKLOADS if not name.startswith("grouped")]
EXPORTED += [(name, "linalg:gather") for name in ("embedding", "experts_gathered", "matmul_int4")]


@pytest.mark.parametrize(("name", "linalg"), EXPORTED, indirect=["linalg"])
def test_row_through_linalg_matches_the_interpreter(name, linalg, monkeypatch):
    def launched():
        torch.manual_seed(0)
        job = benchmark.WORKLOADS[name]("cpu", "tiny")
        for out in job.outputs:
            out.fill_(float("nan"))
        job.launch()
        return job

    alias(monkeypatch)
    job = launched()
    monkeypatch.setattr(naiad.JITFunction, "run", naiad._native.Launcher.run)
    job.expected = lambda: [out.float() for out in launched().outputs]
    assert benchmark.worst_row_error(job) <= job.tolerance
