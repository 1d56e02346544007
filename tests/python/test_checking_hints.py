"""With NAIAD_CHECK_HINTS=1, generated code refuses exactly the hints that the checking interpreter refuses."""

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import _native


@pytest.fixture(autouse=True)
def _checking(monkeypatch):
    monkeypatch.setenv("NAIAD_CHECK_HINTS", "1")
    _native.restart()
    yield
    monkeypatch.delenv("NAIAD_CHECK_HINTS")
    _native.restart()


def complaint(monkeypatch, target, kernel, *arguments):
    monkeypatch.setenv("NAIAD_TARGET", target)
    try:
        kernel[(1,)](*arguments)
    except naiad.InterpreterError as error:
        return str(error)
    return None


@naiad.jit
def hinted(X, Y, HINT: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, PROMISE: tl.constexpr):
    at = tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    tl.store(Y + at, HINT(tl.load(X + at), PROMISE))


@pytest.mark.parametrize("shape", [(4, 16), (3, 12)])
@pytest.mark.parametrize(
    "hint, step", [(tl.multiple_of, 1), (tl.multiple_of, 4), (tl.max_contiguous, 1), (tl.max_constancy, 0)]
)
def test_same_verdicts_as_the_interpreter(hint, step, shape, monkeypatch):
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(40):
        starts = 32 * rng.integers(-9, 9, (shape[0], shape[1] // 4, 1))
        x = (starts + step * np.arange(4)).reshape(shape).astype(np.int64)
        spoilt = x[rng.integers(shape[0]), rng.integers(shape[1]) :]
        spoilt[: rng.choice([0, 1, 4, 16])] += rng.choice([1, 2, 4])
        y = np.zeros_like(x)
        arguments = x, y, hint, *shape, (4 if hint is tl.multiple_of else 1, 4)
        expected, got = (complaint(monkeypatch, target, hinted, *arguments) for target in ("check", "sim"))
        assert (expected is None) == (got is None), f"{x}\n{expected}\n{got}"
        assert f"false hint: {hint.__name__}" in got if got else np.array_equal(x, y)
        verdicts.add(got is None)
    assert verdicts == {True, False}


@naiad.jit
def copy_rows(X, Y, stride, n):
    r, c = tl.arange(0, 8)[:, None], tl.arange(0, 32)[None, :]
    tl.assume(n > 0)
    rows = tl.multiple_of(X + r * stride + c + tl.multiple_of(n, 8), [16, 16])
    tl.store(Y + r * 32 + c, tl.load(rows))


@pytest.mark.parametrize("where", ["sim", "sim:sm_80"])
def test_line_and_value_are_reported(where, monkeypatch, capfd):
    x, y = np.arange(512, dtype=np.float16), np.zeros(256, np.float16)
    assert complaint(monkeypatch, where, copy_rows, x, y, 40, 8) is None
    assert np.array_equal(y.reshape(8, 32), x[8:328].reshape(8, 40)[:, :32])

    line = copy_rows.fn.__code__.co_firstlineno
    assert f"py:{line + 4}:" in complaint(monkeypatch, where, copy_rows, x, y, 40, 43)
    assert "multiple_of does not hold of 43" in capfd.readouterr().out
    assert "false hint: multiple_of" in complaint(monkeypatch, where, copy_rows, x, y, 44, 8)
    address = int(capfd.readouterr().out.split()[-1], 16)
    assert (address - x.ctypes.data - 16) % (2 * 88) == 88
    refusal = complaint(monkeypatch, where, copy_rows, x, y, 40, 0)
    assert f"py:{line + 3}:" in refusal and "false assumption" in refusal
    assert "false assumption: n is 0" in capfd.readouterr().out
    assert "false assumption: n is -8" in complaint(monkeypatch, "check", copy_rows, x, y, 40, -8)
