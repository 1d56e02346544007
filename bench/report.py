"""Time the yardstick under Triton and Naiad on this card, and rewrite the table and chart of docs/performance.md."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from charts import draw_yardstick

BENCH = Path(__file__).resolve().parent
DOCS = BENCH.parent / "docs"
COMPILERS = {"triton": [], "naiad": ["-m", "naiad"]}


def measure(folder):
    for name, prefix in COMPILERS.items():
        with tempfile.TemporaryDirectory() as cache:
            cold = {**os.environ, "TRITON_CACHE_DIR": cache, "NAIAD_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
            for script, file in (("run.py", f"{name}.json"), ("latency.py", f"{name}-latency.json")):
                command = [sys.executable, *prefix, script, "--save", folder / file]
                subprocess.run(command, cwd=BENCH, env=cold, check=name == "naiad")  # Triton 3.9 has no block pointers


def table(header, rows):
    return "\n".join("| " + " | ".join(cells) + " |" for cells in [header, ["---"] * len(header), *rows])


def figures(naiad, triton, latencies):
    ours, theirs = naiad["workloads"], triton["workloads"]
    ratios = {name: row["rate"] / theirs[name]["rate"] for name, row in ours.items()}
    rates = [
        [f"`{name}`", row["unit"]]
        + [f"{rate:.4g}" for rate in (row["rate"], theirs[name]["rate"], row["library_rate"])]
        + [f"{ratios[name]:.2f}", f"{row['rate'] / row['library_rate']:.2f}"]
        for name, row in ours.items()
    ]
    times = {what: (latencies["naiad"][what], latencies["triton"][what]) for what in latencies["naiad"]}
    times["first calls of all rows with cold caches, s"] = [
        sum(rows[name]["first_call_ms"] for name in ours) / 1e3 for rows in (ours, theirs)
    ]
    delays = [[what, f"{a:.2f}", f"{b:.1f}", f"{b / a:.1f}"] for what, (a, b) in times.items()]
    return "\n\n".join(
        [
            f"On an {naiad['device']}, beside Triton {triton['compiler'].split()[-1]}. The geometric mean over the "
            f"{len(ours)} rows is {statistics.geometric_mean(ratios.values()):.2f} x Triton.",
            table(["row", "unit", "Naiad", "Triton", "library", "x Triton", "x library"], rates),
            table(["time", "Naiad", "Triton", "x quicker"], delays),
        ]
    )


def describe_refused(name, row):
    ratio = row["rate"] / row["library_rate"]
    return f"\n\nTriton cannot run `{name}`. Naiad's {row['rate']:.4g} {row['unit']} is {ratio:.2f} x the library."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, help="a folder that an earlier run printed; nothing is timed")
    folder = parser.parse_args().results
    if not folder:
        folder = Path(tempfile.mkdtemp(prefix="naiad-results-"))
        measure(folder)
        print("results:", folder)
    naiad, triton = (json.loads((folder / f"{name}.json").read_text()) for name in ("naiad", "triton"))
    refused = [name for name, row in triton["workloads"].items() if "rate" not in row]
    notes = "".join(describe_refused(name, naiad["workloads"].pop(name)) for name in refused)
    latencies = {name: json.loads((folder / f"{name}-latency.json").read_text()) for name in COMPILERS}
    page = DOCS / "performance.md"
    section = f"<!-- figures -->\n{figures(naiad, triton, latencies)}{notes}\n<!-- end -->"
    page.write_text(re.sub(r"<!-- figures -->.*<!-- end -->", lambda _: section, page.read_text(), flags=re.DOTALL))
    draw_yardstick(DOCS / "performance.svg", naiad, triton)


if __name__ == "__main__":
    main()
