"""Rules on the shape of the C sources."""

import re
from graphlib import TopologicalSorter

from harness import ROOT

SOURCE = ROOT / "src"
FILES = [path for path in SOURCE.rglob("*") if path.suffix in (".c", ".h", ".inc")]


def folder_of(path):
    return str(path.parent.relative_to(SOURCE))


def folder_graph():
    graph = {folder_of(path): set() for path in FILES}
    for path in FILES:
        graph[folder_of(path)] |= set(re.findall(r'#include "(\S+)/', path.read_text())) - {folder_of(path)}
    return graph


def test_includes_between_folders_form_no_cycle():
    graph = folder_graph()
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


def test_the_simulator_shares_nothing_with_the_compiler():
    assert folder_graph()["sim"] == {"support"}


def test_only_the_table_of_cards_tests_an_architectures_number():
    """The simulator stands for the card itself."""
    number = r"\b(arch|capability)\b"
    test = re.compile(rf"{number}\s*([<>]|[=!]=)|(\s[<>]=?|[=!]=)\s*[\w>.-]*{number}|switch \(.*{number}")
    assert test.search("if (options->arch >= 90)")
    assert test.search("90 == device.capability")
    others = [path for path in FILES if folder_of(path) not in ("gpu/target", "sim")]
    assert [f"{path}: {found[0]}" for path in others if (found := test.search(path.read_text()))] == []


def test_lowering_makes_no_decision_of_the_schedule():
    lowering = [path for path in FILES if folder_of(path) == "gpu/lower"]
    assert lowering
    assert [path for path in lowering if re.search(r"\b(decide|tuning_of)\(", path.read_text())] == []
