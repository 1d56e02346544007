"""The autotuner, heuristics and timing. A scripted clock stands in for measurement, so that speed plays no part."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import testing
from naiad.runtime import Autotuner, autotuner
from naiad.runtime.errors import AutotunerError


@naiad.jit
def accumulate(total, chosen, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK != 16)
    tl.store(total, tl.load(total) + n)
    tl.store(chosen, BLOCK)


def configs(*blocks):
    return [naiad.Config({"BLOCK": block}) for block in blocks]


class Rig:
    """Arrays for `accumulate`, and a clock by which the block nearest to 4 is the quickest."""

    def __init__(self):
        self.total, self.chosen, self.timed = np.array([100], np.int32), np.zeros(1, np.int32), []

    def clock(self, call, quantiles):
        call()
        call()
        self.timed.append(int(self.chosen[0]))
        return [abs(self.timed[-1] - 4)] * len(quantiles)

    def tune(self, candidates, **options):
        return naiad.autotune(candidates, ["n"], do_bench=self.clock, **options)(accumulate)

    def launch(self, tuned, n, **keywords):
        tuned[(1,)](self.total, self.chosen, n, **keywords)
        return self.total[0], self.chosen[0]


@pytest.fixture
def rig():
    return Rig()


def test_the_quickest_is_found_once_for_each_key(rig):
    tuned = rig.tune(configs(1, 16, 4, 8), restore_value=["total"])
    assert rig.launch(tuned, 5) == (105, 4)
    assert rig.launch(tuned, 5) == (110, 4)
    assert rig.timed == [1, 4, 8]
    assert tuned.best_config == naiad.Config({"BLOCK": 4})
    assert tuned.configs_timings[naiad.Config({"BLOCK": 16})][0] == np.inf
    rig.launch(tuned, 6)
    rig.total = rig.total.astype(np.int64)
    rig.launch(tuned, 6)
    assert rig.timed == [1, 4, 8] * 3


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_run_shows_its_progress_on_a_terminal(rig, is_terminal, monkeypatch, capsys):
    monkeypatch.setattr(autotuner, "PROGRESS_AFTER_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    rig.launch(rig.tune(configs(1, 4)), 5)
    lines = [f"\r{task} accumulate: 1 of 2\r{task} accumulate: 2 of 2\r\033[K" for task in ("Compiling", "Timing")]
    assert capsys.readouterr() == ("", "".join(lines) if is_terminal else "")


def test_reset_to_zero(rig):
    assert rig.launch(rig.tune(configs(2, 4), reset_to_zero=["total"]), 5) == (5, 4)


def test_hooks(rig):
    events = []
    candidates = [naiad.Config({"BLOCK": b}, pre_hook=lambda args: events.append(args["BLOCK"])) for b in (4, 8)]
    tuned = rig.tune(
        candidates,
        pre_hook=lambda args, reset_only=False: events.append("reset" if reset_only else "before"),
        post_hook=lambda args, exception: events.append("after"),
    )
    rig.launch(tuned, 1)
    assert events == [4, "before", "after"] * 2 + [8, "before", "after"] * 2 + ["reset", 4]


def test_pruning(rig):
    pruning = {
        "early_config_prune": lambda candidates, args, **_: [c for c in candidates if c.kwargs["BLOCK"] <= args["n"]],
        "perf_model": lambda BLOCK, **_: -BLOCK,
        "top_k": 2,
    }
    tuned = rig.tune(configs(1, 2, 8, 32), prune_configs_by=pruning)
    assert rig.launch(tuned, 8)[1] == 2
    assert rig.timed == [8, 2]
    with pytest.raises(AutotunerError, match="no configuration"):
        rig.launch(tuned, 0)


def test_when_no_candidate_compiles_the_reason_is_raised(rig):
    candidates = [naiad.Config({"BLOCK": 16}, num_warps=warps) for warps in (1, 2)]
    with pytest.raises(naiad.compiler.errors.CompileTimeAssertionFailure):
        rig.launch(rig.tune(candidates), 1)


def test_a_tuned_constant_cannot_also_be_given(rig):
    with pytest.raises(ValueError, match="BLOCK"):
        rig.launch(rig.tune(configs(1, 2)), 1, BLOCK=4)


def test_results_persist_and_a_damaged_one_is_measured_again(rig):
    folder = Path(os.environ["NAIAD_CACHE_DIR"])
    before = set(folder.glob("*/*"))
    for _ in range(2):
        assert rig.launch(rig.tune(configs(2, 4, 64), cache_results=True), 77)[1] == 4
    assert rig.timed == [2, 4, 64]
    (stored,) = (path for path in set(folder.glob("*/*")) - before if b"[60," in path.read_bytes())
    for damage in (lambda text: text.replace(b"[60,", b"[-1,"), lambda text: text[:20], lambda text: b"[]"):
        rig.timed.clear()
        stored.write_bytes(damage(stored.read_bytes()))
        assert rig.launch(rig.tune(configs(2, 4, 64), cache_results=True), 77)[1] == 4
        assert rig.timed == [2, 4, 64]


LIMITS = [64]


@naiad.jit
def choose_within(chosen, width, LIMIT: tl.constexpr, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK <= LIMIT and BLOCK <= LIMITS[0])
    tl.store(chosen, BLOCK)


@pytest.mark.parametrize("source", ["an argument", "a heuristic", "a global"])
def test_results_are_recalled_only_for_the_same_constants(source, rig, monkeypatch):
    def choice(limit, width):
        kernel, given = choose_within, {"LIMIT": limit if source == "an argument" else 64}
        if source == "a heuristic":
            kernel, given = naiad.heuristics({"LIMIT": lambda args: limit})(kernel), {}
        monkeypatch.setitem(globals(), "LIMITS", [limit if source == "a global" else 64])
        tuner = naiad.autotune(configs(1, 4), [], do_bench=rig.clock, cache_results=True)
        tuner(kernel)[(1,)](rig.chosen, width, **given)
        return rig.chosen[0]

    assert [choice(8, 100), choice(2, 100)] == [4, 1]
    rig.timed.clear()
    assert [choice(8, 200), choice(2, 200), rig.timed] == [4, 1, []]


def test_a_warmup_from_outside_times_nothing(rig):
    outer = naiad.heuristics({"n": lambda args: 3})(rig.tune(configs(2, 4)))
    outer.warmup(rig.total, rig.chosen, grid=(1,))
    assert (rig.timed, rig.total[0], outer.fn.cache) == ([], 100, {})


def test_a_subclass_can_fill_the_cache(rig):
    class Preset(Autotuner):
        def run(self, *args, **kwargs):
            self.cache[args[2], "int32", "int32"] = self.configs[-1]
            return super().run(*args, **kwargs)

    assert rig.launch(Preset(accumulate, accumulate.arg_names, configs(4, 8), ["n"], None, None), 1) == (101, 8)


def test_heuristics_under_the_autotuner_with_the_real_clock(rig, target):
    ruled = naiad.heuristics({"BLOCK": lambda args: args["n"] * args["num_warps"]})(accumulate)
    candidates = [naiad.Config({}, num_warps=warps) for warps in (1, 2)]
    tuned = naiad.autotune(candidates, ["n"], restore_value=["total"], warmup=0.1, rep=0.1)(ruled)
    assert rig.launch(tuned, 3) == (103, 3 * tuned.best_config.num_warps)
    assert len(tuned.warmup(rig.total, rig.chosen, 3, grid=(1,))) == 2
    assert rig.total[0] == 103


def test_do_bench_summarises_its_samples(monkeypatch):
    calls, now = [], [0.0]

    def work():
        calls.append(None)
        now[0] += (1, 1, 1, 1, 4, 2, 1, 3)[(len(calls) - 1) % 8] / 1024

    monkeypatch.setattr(testing._cuda, "in_use", lambda: False)
    monkeypatch.setattr(testing.time, "perf_counter", lambda: now[0])
    unit = 1000 / 1024
    assert testing.do_bench(work, warmup=2, rep=4, return_mode="all") == [4 * unit, 2 * unit, unit, 3 * unit]
    assert testing.do_bench(work, warmup=2, rep=4, quantiles=[0.5, 0, 1]) == [2.5 * unit, unit, 4 * unit]
    assert testing.do_bench(work, warmup=2, rep=4) == 2.5 * unit
    with pytest.raises(ValueError, match="return_mode"):
        testing.do_bench(work, return_mode="mode")


def test_perf_report(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    benchmark = testing.Benchmark(["m", "n"], [1, (2, 3)], "way", [1, 10], ["one", "ten"], "sizes", {"plus": 0.5})

    @testing.perf_report(benchmark)
    def measure(m, n, way, plus):
        return m * n * way + plus, 0, 100

    measure.run(print_data=True, save_path=str(tmp_path / "new"), save_precision=1)
    assert (tmp_path / "new/sizes.csv").read_text().split() == ["m,n,one,ten", "1,1,1.5,10.5", "2,3,6.5,60.5"]
    assert (tmp_path / "new/sizes.png").read_bytes().startswith(b"\x89PNG")
    assert "60.5" in capsys.readouterr().out


def test_a_file_cache_manager_keeps_files_by_key():
    manager = naiad.runtime.cache.FileCacheManager
    path = manager("first").put("text", "note.txt")
    assert manager("first").get_file("note.txt") == path and Path(path).read_text() == "text"
    assert manager("second").get_file("note.txt") is None


def test_a_subclass_with_its_own_timing_can_use_the_disk_cache():
    configs, timed = [naiad.Config({}, warps) for warps in (1, 2)], []

    @naiad.jit
    def tuned_by_hand(out):
        pass

    def choose(key):
        tuner = naiad.autotune(configs, [])(tuned_by_hand)

        def bench():
            timed.append(key)
            tuner.configs_timings = dict(zip(configs, ([2.0], [1.0]), strict=True))

        return tuner.check_disk_cache(key, configs, bench), tuner.cache[key].num_warps

    assert [choose((1,)), choose((1,)), choose((2,))] == [(False, 2), (True, 2), (False, 2)] and timed == [(1,), (2,)]


def test_locked_clocks_are_released_whatever_happens(monkeypatch):
    calls, card = [], {"mem_clock_rate": 2000e3, "mem_bus_width": 4000, "multiprocessor_count": 100}
    monkeypatch.setattr(testing._cuda, "properties", lambda device: card)
    monkeypatch.setattr(testing, "_nvidia_smi", lambda *options: calls.append(options[0]) or "1000, 500")
    with testing.set_gpu_clock(1000, 500) as peaks:
        assert peaks == (204.8, 500) and calls[:2] == ["--lock-gpu-clocks=1000,1000", "--lock-memory-clocks=500,500"]
    with pytest.raises(RuntimeError, match="clocks are at"), testing.set_gpu_clock(1500, 500):
        pass
    assert calls[3:5] == calls[-2:] == ["--reset-memory-clocks", "--reset-gpu-clocks"]
