"""`naiad.profiler`, on the host. mock_card_cases.py has the card's clock."""

import itertools
import math
import re
import time

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import _cuda, knobs, profiler
from naiad.profiler import viewer


@pytest.fixture(autouse=True)
def _a_clock_that_ticks_a_millisecond(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NAIAD_TARGET", "check")
    monkeypatch.setattr(_cuda, "in_use", lambda: False)
    monkeypatch.setattr(time, "perf_counter_ns", itertools.count(0, 10**6).__next__)
    yield
    profiler.finalize()
    assert not knobs.runtime.launch_enter_hook


@naiad.jit(launch_metadata=lambda grid, kernel, args: {"name": f"put {args['value']}", "flops16": 3e9})
def put(out, value):
    tl.store(out, value)


def launch(value):
    put[(1,)](np.zeros(1, np.int32), value)


def rows(name, *metrics):
    def flatten(tree, path):
        yield path, tuple(None if math.isnan(value) else value for value in tree.values.values())
        for child in tree.children:
            yield from flatten(child, f"{path}/{child.name}")

    return dict(flatten(viewer.parse(metrics, f"{name}.hatchet")[0], ""))


def test_protons_keywords():
    session = profiler.start(name="run", context="python", data="tree", backend=None, mode=None, hook=None)
    with profiler.scope("step"):
        launch(2)
    profiler.deactivate(session=session, flushing=True)
    with pytest.raises(ValueError, match="output_format='hatchet', not 'chrome_trace'"):
        profiler.finalize(session=session, output_format="chrome_trace")
    profiler.finalize(session=session, output_format="hatchet")
    assert re.search(r"@test_protons_keywords/.*test_profiler.py:\d+@launch/put$", max(rows("run", "count"), key=len))
    for keyword in "context", "data", "backend", "mode", "hook":
        with pytest.raises(ValueError, match=f"takes {keyword}=.*not 'other'"):
            profiler.start(**{keyword: "other"})
    with knobs.proton.scope():
        knobs.proton.disable = True
        assert profiler.start() is None


def test_launches_are_counted_within_their_scopes(capsys):
    @profiler.scope("step", {"bytes": 10e6})
    def step():
        launch(2)
        launch(2)

    profiler.start("run", hook="triton")
    step()
    step()
    launch(3)
    profiler.finalize()
    assert rows("run", "count", "time/ms", "avg_time/us", "tflop16/s", "gbyte/s") == {
        "": (3, 11, 11000 / 3, pytest.approx(15 / 11), pytest.approx(20 / 11)),
        "/step": (2, 10, 5000, 1.2, 2),
        "/step/put 2": (4, 4, 1000, 3, None),
        "/put 3": (1, 1, 1000, 3, None),
    }
    viewer.print_tree(*viewer.parse(["time/ms"], "run.hatchet"), depth=1)
    assert capsys.readouterr().out.split() == "time/ms 11.000 ROOT 10.000 step 1.000 put 3".split()


def test_sessions_pause_and_end_separately():
    first, second = profiler.start("first"), profiler.start("second", hook="triton")
    launch(2)
    profiler.deactivate(first)
    launch(3)
    profiler.finalize(second)
    launch(4)
    profiler.activate()
    launch(5)
    profiler.finalize()
    assert rows("first", "count") == {"": (2,), "/put": (2,)}
    assert rows("second", "count") == {"": (2,), "/put 2": (1,), "/put 3": (1,)}


def test_mistakes_lose_nothing(tmp_path):
    session = profiler.start("folder/run")
    with pytest.raises(ValueError, match="no profiling session"):
        profiler.activate(session + 1)
    with pytest.raises(ValueError, match="no scope is open"):
        profiler.exit_scope()
    with profiler.scope("open"), pytest.raises(ValueError, match="not the innermost"):
        profiler.exit_scope("other")
    with pytest.raises(FileNotFoundError):
        profiler.finalize()
    (tmp_path / "folder").mkdir()
    profiler.finalize()
    assert rows("folder/run", "count") == {"": (1,), "/open": (1,)}
    with pytest.raises(ValueError, match="'tflop8/s'"):
        rows("folder/run", "tflop8/s")
