"""A quick run of the random kernels, and the cases that have found faults."""

import re
from pathlib import Path

import pytest
from harness import run_python
from mock_driver import MOCK_FOLDER, needs_mock
from random_kernels.arrays import Buffer, arrays_in
from random_kernels.compare import PASSES, Case, Failure, check_target, require_same
from random_kernels.generate import generate
from random_kernels.program import Program, Statement
from random_kernels.shrink import shrink

HERE = Path(__file__).parent
KEPT = sorted((HERE / "kept_kernels").glob("*.py"))
SEEDS = range(12)  # run here, where ptxas must have no complaint of their PTX
MORE_SEEDS = 200


def agrees(text, target):
    case = Case(text)
    return check_target(case, PASSES if target.name == "check" else target.name, case.launch("check")[0])


@pytest.mark.parametrize("path", KEPT, ids=lambda path: path.stem)
def test_kept_kernel(path, target):
    assert agrees(path.read_text(), target)


def test_first_kernels(target):
    assert sum(agrees(generate(seed, is_modest=True).text(), target) for seed in SEEDS) >= len(SEEDS) - 1


def test_more_kernels(tmp_path):
    options = ["--first", len(SEEDS), "--count", MORE_SEEDS, "--save", tmp_path, "--jobs", 2]
    run = run_python("-m", "random_kernels", *options, cwd=HERE)
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.search(r"(\d+) on sim,", run.stdout)[1]) >= 0.95 * MORE_SEEDS


def test_grid_schedules_keep_the_bits_of_floats_that_round(tmp_path):
    run = run_python("-m", "random_kernels", "--same-bits", "--modest", "--count", 40, "--save", tmp_path, cwd=HERE)
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.search(r"(\d+) on sim;", run.stdout)[1]) >= 15


def run_on_mock_card(*options):
    return run_python(
        "-m", "random_kernels", "--card", "--jobs", 1, *options, cwd=HERE, LD_LIBRARY_PATH=str(MOCK_FOLDER)
    )


@needs_mock
def test_a_card_gets_each_kernel_once(tmp_path):
    run = run_on_mock_card("--count", 8, "--families", "rows", "--save", tmp_path)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "6 on gpu, 2 on gpu:sm_80" in run.stdout


@needs_mock
def test_a_run_outlives_a_fault_on_the_card(tmp_path):
    """The checking interpreter runs inline PTX on values of its own, so only the card's kernel has 64 threads."""
    thread = "tl.inline_asm_elementwise('mov.u32 $0, %ntid.x;', '=r', [], tl.int32, False, 1)"
    statements = {
        "faults": f"tl.store(x + ({thread} == 64).to(tl.int64) * 2**40, 1)",
        "strays": f"tl.store(x + ({thread} == 64) * 8, 1, {thread} == 64)",
        "agrees": "tl.store(x, 1)",
    }
    for name, text in statements.items():
        program = Program((Statement(text),), {"x": Buffer("int32", 8)}, options={"num_warps": 2})
        (tmp_path / name).write_text(program.text())
    run = run_on_mock_card(*(tmp_path / name for name in statements))
    assert "a store fell outside every array" in run.stdout
    assert ": 2 failed" in run.stdout
    assert "1 on gpu, 1 on gpu:sm_80" in run.stdout


def test_buffers_of_one_storage_overlap():
    whole = Buffer("int32", 8, storage="z")
    statement = Statement("tl.store(x + 3, 77); tl.store(y + 1, tl.load(y) + 1)")
    arrays, _ = Case(Program((statement,), {"x": whole, "y": whole._replace(start=3)}).text()).launch("check")
    assert arrays["x"].base[3:5].tolist() == [77, 78]


def test_a_seed_names_one_kernel():
    script = "from random_kernels.generate import generate; print(generate(11).text(), end='')"
    assert run_python("-c", script, cwd=HERE, PYTHONHASHSEED="7").stdout == generate(11).text()


def test_one_wrong_element_is_noticed():
    case = Case(KEPT[0].read_text())
    got, want = case.fresh_arguments(), case.fresh_arguments()
    require_same(got, want)
    next(iter(arrays_in(got).values())).base[-1] ^= 0x11
    with pytest.raises(AssertionError, match="1 of the"):
        require_same(got, want)


def test_shrinking_leaves_only_what_fails():
    def fails(text):
        try:
            return "scan" in Case(text).launch("check")[1].asm["dce"]
        except Exception:
            return False

    scan = Statement("b = tl.cumsum(a, 0)", simpler=("b = a",))
    body = (
        Statement("i = tl.arange(0, 8)"),
        Statement("a = tl.load(x + i) * 3", simpler=("a = i",)),
        Statement("tl.store(x + i, a)"),
        Statement(
            "for k in range(0, n):", body=(Statement("if k > 0:", body=(scan, Statement("tl.store(y + i, b)"))),)
        ),
    )
    small = shrink(Program(body, {"x": Buffer("int32", 8), "y": Buffer("int32", 8), "n": 3}, (2,)), fails)
    assert [line.text for line in small.body] == ["i = tl.arange(0, 8)", "a = i", scan.text, "tl.store(y + i, b)"]
    assert small.grid == (1,)
    assert "def kernel(y):" in small.text()


def test_failures_that_differ_only_in_numbers_are_of_one_kind():
    first, second, third = (
        Failure("sim", message).kind()
        for message in ("case.py:3:1: misaligned at 0x12\nline", "case.py:9:4: misaligned at 0x7e", "a race")
    )
    assert first == second != third
