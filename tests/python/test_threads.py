"""Launching from several threads. A free-threaded Python must stay so."""

import sysconfig
from pathlib import Path

import pytest
from harness import run_python
from mock_driver import MOCK_FOLDER, needs_mock


@pytest.mark.parametrize("place", ["host", pytest.param("card", marks=needs_mock)])
def test_threads_share_a_kernel_while_all_around_it_changes(place):
    driver = {"LD_LIBRARY_PATH": str(MOCK_FOLDER), "NAIAD_PTXAS": ""} if place == "card" else {"NAIAD_TARGET": "check"}
    done = run_python(Path(__file__).with_name("thread_cases.py"), place, 500, **driver)
    assert (done.stdout, done.stderr) == (f"{not sysconfig.get_config_var('Py_GIL_DISABLED')}\n", "")
