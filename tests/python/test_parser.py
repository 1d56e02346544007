"""The parser against CPython's: the same tree for what it takes, and an error for what it refuses."""

import random
import re
import sys
import sysconfig
from pathlib import Path

import pytest
from cpython_oracle import disagreements, expected_tree
from harness import BUILD, ROOT, run

DUMP_TREE = BUILD / "dump_tree"

NEWER = {
    (3, 11): ["try: pass\nexcept* A: pass", "x = a[*b], a[*b, c]", "def f(*a: *b): pass"],
    (3, 12): [
        "type A[T: int, *U, **V] = T",
        "def f[T](): pass\nclass C[T,](B): pass",
        """x = f"{a["b"]} {f"{f'{c}'}"} {'\\n'} {d # c\n}" """,
    ],
    (3, 13): ["def f[T = int, *U = *V, **W = X](): pass"],
    (3, 14): [
        """x = t"a{b!r:>{c}} {d=}" Rt'\\{e}', tr'{t"{f}"}'""",
        "try: pass\nexcept A, B: pass\nexcept C,: pass",
        "try: pass\nexcept* A, B: pass",
    ],
    (3, 15): [
        "lazy import a.b as c\nlazy from . import d; lazy = lazy.e",
        "x = [*a for a in b], {*a for a in b}, {**a for a in b}, (*a for a in b), f(*a for a in b)",
        "match a:\n  case +1 | +1 - 2j: pass",
    ],
}
# One source between bars, with ⏎ for a newline and ⇥ for a tab.
INVALID = r"""
f(a=1, b)¦f(**a, *b)¦f(a for a in b, c)¦f(c, a for a in b)¦f(a.b=1)¦f(,)¦class C(a for a in b): pass
def f(a=1, b): pass¦def f(*): pass¦def f(*, **k): pass¦def f(/): pass¦def f(*a, /): pass¦def f(**k, a): pass
def f(*a, *b): pass¦def f(*a=1): pass¦lambda (a): 1¦@a⏎x = 1¦async x
1 = a¦f() = a¦a + b += 1¦a, b += 1¦a, b: int¦del f()¦del *a¦for f() in a: pass¦with a as 1: pass¦None = 1¦a.None
t'a' 'b'¦f'a' t'b'¦tb'a'¦ft'a'¦lazy a¦try: pass⏎except A, B as c: pass
(*a)¦[**a for a in b]¦{a: b, c}¦{a, b: c}¦{a := 1: 2}¦a[b := 1:2]¦a[]¦a if b¦a := 1¦a not b¦a <> b
012¦1_¦1__0¦0x¦0b2¦1e¦1.e+¦1a¦1._0¦0o8¦$¦a?¦a ! b¦“a”¦a + ²
'a¦'''a¦'\x4'¦'\U00110000'¦b'é'¦b'a' 'b'¦ur'a'¦f'{'¦f'}'¦f'{}'¦f'{a!x}'¦f'{a! r}'¦f'{a:'¦f'{a b}'
(a¦a)¦(a]¦a \ b¦a; ; b¦import a.b as c.d¦from a import b,¦from import a¦from a import (*)¦global a,¦raise from a
if a:⏎b¦a⏎  b¦if a:⏎    b⏎  c¦if a:⏎⇥b⏎        c¦try: pass¦try: pass⏎else: pass¦else: pass¦if a: if b: c
match a:⏎  b¦match a:⏎  case b + c: d¦match a:⏎  case {b: c}: d¦match a:⏎  case b as _: d¦match a:⏎  case b[0]: c
"""


def valid_sources():
    common = (ROOT / "tests/syntax/grammar.txt").read_text(encoding="utf-8").strip().split("\n\n\n")
    return common + [source for version, sources in NEWER.items() if sys.version_info >= version for source in sources]


@pytest.fixture
def differences(tmp_path):
    def compare(sources):
        paths = [tmp_path / f"{i}.py" for i in range(len(sources))]
        for path, source in zip(paths, sources, strict=True):
            path.write_bytes(source if isinstance(source, bytes) else source.encode())
        return "\n".join(disagreements(DUMP_TREE, paths))

    return compare


def test_every_form_of_the_grammar(differences):
    assert [source for source in valid_sources() if expected_tree(source) is None] == []
    assert not differences(valid_sources())


def test_syntax_of_pythons_newer_than_this_one(tmp_path):
    path = tmp_path / "new.py"
    path.write_text("\n".join(source for sources in NEWER.values() for source in sources))
    assert run(DUMP_TREE, stdin=f"{path}\n").stdout.startswith("(MODULE")


def test_mistakes_are_refused(differences):
    sources = [source.replace("⏎", "\n").replace("⇥", "\t") for source in re.split("[¦\n]", INVALID.strip())]
    assert [source for source in sources if expected_tree(source) is not None] == []
    assert not differences(sources)


def test_source_as_people_save_it(differences):
    text = "def f(é):\n\tif é:\n\t\treturn '''ü\n'''  # ö\n\f\n\treturn (1 +\\\n2)"
    sources = [
        text,
        text.replace("\n", "\r\n"),
        text.replace("\n", "\r"),
        "\ufeff" + text,
        ("# -*- coding: latin-1 -*-\n" + text).encode("latin-1"),
        ("#!/bin/sh\n# vim: set fileencoding=cp1252 :\nx = '€'\n").encode("cp1252"),
        ("# coding=Latin_1-unix\n" + text).encode("latin-1"),
        "# coding: utf-8-unix\n" + text,
        "# coding: shift_jis\nx = '日本'\n".encode("shift_jis"),
        "",
        "# only a comment",
    ]
    assert all(expected_tree(s if isinstance(s, bytes) else s.encode()) for s in sources)
    assert not differences([*sources, text.encode("latin-1"), text.encode("utf-16"), "# coding: nonesuch\n"])


def test_damaged_sources(differences):
    generator = random.Random(1)
    # What CPython allows inside an f-string depends on its version.
    token_lists = [re.findall(r"\w+|\s+|.", s) for s in valid_sources() if not re.search(r"\bf['\"]", s)]
    sources = []
    for tokens in generator.choices(token_lists, k=1500):
        at = generator.randrange(1, len(tokens))
        sources.append("".join(tokens[:at] + tokens[at + generator.randint(1, 3) :]))
    assert not differences(sources)


def test_real_files():
    library = Path(sysconfig.get_path("stdlib"))
    paths = [library / f"{name}.py" for name in ("ast", "dataclasses", "enum", "statistics", "tokenize", "typing")]
    assert not "\n".join(disagreements(DUMP_TREE, paths + sorted(ROOT.glob("prelude/*.py"))))
