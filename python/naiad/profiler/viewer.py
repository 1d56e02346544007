"""Reading and printing a profile."""

import collections
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ._recording import TIME

__all__ = ["Tree", "parse", "print_tree"]

NANOSECONDS = {"s": 1e9, "ms": 1e6, "us": 1e3, "ns": 1.0}
PREFIXES = {"": 1.0, "g": 1e9, "t": 1e12}


class Tree(NamedTuple):
    """A scope or a kernel. Its values include its children's, and are NaN where nothing was recorded."""

    name: str
    values: dict[str, float]
    children: list["Tree"]


def _ratio(amount: float, per: float) -> float:
    return amount / per if per else math.nan


def _derive(metric: str, totals: Mapping[str, float]) -> float:
    if match := re.fullmatch(r"(avg_)?time/([mun]?s)", metric):
        return _ratio(totals.get(TIME, 0) / NANOSECONDS[match[2]], totals.get("count", 0) if match[1] else 1)
    if match := re.fullmatch(r"([gt]?)(flop|byte)(\d*)/s", metric):
        amount = totals.get(f"{match[2]}s{match[3]}", math.nan)
        return _ratio(amount / PREFIXES[match[1]], totals.get(TIME, 0) / NANOSECONDS["s"])
    return totals.get(TIME if metric == "time" else metric, math.nan)


def _read(node: Mapping[str, Any], metrics: Sequence[str]) -> tuple[Tree, dict[str, float]]:
    children = [_read(child, metrics) for child in node["children"]]
    totals: dict[str, float] = collections.defaultdict(float)
    for part in node["metrics"], *(amounts for _, amounts in children):
        for name, amount in part.items():
            totals[name] += amount
    totals["count"] = node["metrics"].get("count", totals["count"])  # a scope counts the times that it was entered
    values = {metric: _derive(metric, totals) for metric in metrics}
    return Tree(node["frame"]["name"], values, [tree for tree, _ in children]), totals


def parse(metrics: Sequence[str], filename: str) -> tuple[Tree, list[str]]:
    """The tree of a profile, and its metrics.

    A metric is "count", one that a scope was given, a time such as "time/ms" or "avg_time/us", or a rate such as
    "gbyte/s" or "tflop16/s".
    """
    with open(filename) as file:
        tree, _ = _read(json.load(file)[0], metrics)
    for metric, value in tree.values.items():
        if math.isnan(value):
            raise ValueError(f"{filename} has nothing from which to work out '{metric}'")
    return tree, list(metrics)


def _rows(tree: Tree, metrics: Sequence[str], depth: int, indent: str) -> Iterator[str]:
    yield "".join(f"{tree.values[metric]:12.3f} " for metric in metrics) + f" {indent}{tree.name}"
    for child in tree.children if depth > 0 else ():
        yield from _rows(child, metrics, depth - 1, indent + "  ")


def print_tree(tree: Tree, metrics: Sequence[str], depth: int = 100) -> None:
    """Print a column for each metric, and a row for each scope and kernel down to `depth`."""
    print("".join(f"{metric:>12} " for metric in metrics), *_rows(tree, metrics, depth, ""), sep="\n")
