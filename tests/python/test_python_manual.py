"""The examples of docs/python.md, run in order as one program."""

import re

from harness import ROOT, run_python


def test_the_examples_run(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    (tmp_path / "examples.py").write_text("\n".join(examples))
    done = run_python(tmp_path / "examples.py")
    assert done.returncode == 0, done.stderr
    assert re.fullmatch(r"BLOCK: \d+.* ms\n +time/us +gbyte/s \n.*ROOT\n.*sum\n.*add\n", done.stdout)
