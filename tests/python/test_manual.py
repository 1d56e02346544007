"""The manual's examples run and print what it shows, and its links and lists are whole."""

import os
import re

import pytest
from harness import BUILD, ROOT, run, run_python, run_tool

PAGES = [ROOT / "README.md", ROOT / "bench/README.md", *sorted(ROOT.glob("docs/*.md"))]
# Its example is a fragment, which test_language_control.py runs.
WITH_PYTHON = [page for page in PAGES if "```python" in page.read_text() and page.name != "language.md"]
WITH_COMMANDS = [page for page in PAGES if re.search(r"^(\$ |build/)?naiad ", page.read_text(), re.MULTILINE)]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@each(WITH_PYTHON)
def test_python_examples(page, tmp_path):
    """Those of one page are one program."""
    (tmp_path / "example.py").write_text("\n\n".join(blocks(page, "python")))
    done = run_python("-u", tmp_path / "example.py")
    assert done.returncode == 0, done.stderr
    for shown in blocks(page, "text") if page not in WITH_COMMANDS else []:
        assert shown in done.stdout.replace(f"{tmp_path}/", "")
    if page.name == "python.md":
        assert re.fullmatch(r"BLOCK: \d+.* ms\n +time/us +gbyte/s \n.*ROOT\n.*sum\n.*add\n", done.stdout)


@each(WITH_COMMANDS)
def test_commands(page, tmp_path):
    """Only the tool's, and those that build or show what it wrote."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "build").symlink_to(BUILD)

    def output_of(command):
        path = f"{BUILD}:{os.environ['PATH']}"
        return run("sh", "-ec", command, cwd=tmp_path, PATH=path, NAIAD_CACHE_DIR=str(tmp_path / "cache")).stdout

    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    printed = "".join(output_of(line) for line in lines if re.match("(build/)?naiad |cc |cat ", line))
    for shown in blocks(page, "text"):
        assert shown in printed
    for session in blocks(page, "console"):
        command, _, shown = session.removeprefix("$ ").partition("\n")
        assert output_of(command) == shown


def test_the_example_pass_compiles(tmp_path):
    (tmp_path / "pass.c").write_text(*blocks(ROOT / "docs/contributing.md", "c"))
    run("cc", "-Wall", "-Werror", "-fsyntax-only", f"-I{ROOT}/src", tmp_path / "pass.c")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each(PAGES)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in listed] == []


def test_every_option_and_variable_is_described():
    options = set(re.findall(r"--[a-z-]+", run_tool("--help").stdout)) - {"--help", "--version"}
    reference = (ROOT / "docs/command-line.md").read_text()
    assert {option for option in options if option not in reference} == set()
    sources = "".join(path.read_text() for folder in ("src", "python") for path in (ROOT / folder).rglob("*.c"))
    variables = set(re.findall(r'(?:getenv|setting|is_on)\("(\w+)"\)', sources))
    reference = (ROOT / "docs/environment.md").read_text()
    assert "NAIAD_CACHE_DIR" in variables and {name for name in variables if f"`{name}`" not in reference} == set()
