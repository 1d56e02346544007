"""What serving engines ask of `triton`, beside test_warmup.py's. The programs are in serving_cases.py."""

from pathlib import Path

from harness import run_python


def test_serving_engines_under_the_alias():
    cases = Path(__file__).with_name("serving_cases.py")
    done = run_python(
        "-m", "naiad", "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", cases, NAIAD_TARGET="sim"
    )
    assert done.returncode == 0, done.stdout + done.stderr
