"""What each optimization is worth: time each row without each that it uses, and with each that it was refused."""

import argparse
import re
from unittest import mock

from corners import CORNERS
from run import seconds
from spellings import SPELLINGS
from workloads import WORKLOADS

import naiad


def under(schedule, launch):
    """Runs `launch`, and gives the kernels that it launched."""
    kernels, run = [], naiad.JITFunction.run

    def scheduled(*args, **named):
        kernels.append(run(*args, **named, naiad_schedule=schedule))

    with mock.patch.object(naiad.JITFunction, "run", scheduled):
        launch()
    return kernels


def ablate(launch, time, wanted):
    """The speed under each override that changes the code, beside that with none."""
    usual = under("", launch)
    decisions = re.findall(r"([a-z][a-z-]+)  +(yes|no)\b", "".join(kernel.asm["schedule"] for kernel in usual))
    overrides = dict.fromkeys("+-"[outcome == "yes"] + name for name, outcome in decisions)
    times = {}
    for override in ["", *(o for o in overrides if re.search(wanted, o))]:
        if not override or [k.asm["ptx"] for k in under(override, launch)] != [k.asm["ptx"] for k in usual]:
            under(override, lambda override=override: times.update({override: time(launch)}))
    return "  ".join(f"{override} {times[''] / taken:.3f}" for override, taken in times.items() if override)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression over rows")
    parser.add_argument("--overrides", default="", help="and one over overrides, such as -tma-stores")
    args = parser.parse_args()
    for name, build in (WORKLOADS | SPELLINGS | CORNERS).items():
        if re.search(args.only, name):
            job = build("cuda", "gpu")
            print(f"{name:24}", ablate(job.launch, lambda launch: seconds(launch, "cuda"), args.overrides), flush=True)
