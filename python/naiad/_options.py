"""The options of a compilation, which a launch takes as keywords."""

import operator
from collections.abc import Mapping
from typing import Any

from . import knobs

DEFAULTS: dict[str, Any] = {
    "num_warps": 4,
    "num_stages": 3,
    "num_ctas": 1,
    "maxnreg": None,
    "enable_fp_fusion": None,
    "shared_layout": None,
    "naiad_schedule": None,
    "plain_launch": False,
    "naiad_max_programs": 0,
    "debug": False,
    "launch_cooperative_grid": False,
    "launch_pdl": False,
    "sanitize_overflow": True,
    "enable_reflect_ftz": True,
}
OPTION_NAMES = frozenset(DEFAULTS)

# Triton's options that would change what is compiled.
UNSUPPORTED = (
    "arch",
    "clc",
    "extern_libs",
    "fpsan_homomorphic_casts",
    "instrumentation_mode",
    "ir_override",
    "min_shared_mem",
    "ptx_options",
    "ptx_version",
    "sched4reg",
)


def _count(name: str, value: Any, low: int, high: int) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not low <= operator.index(value) <= high:
        raise ValueError(f"{name} must be from {low} to {high}, not {value}")
    return operator.index(value)


class Options:
    """Has each of DEFAULTS as an attribute. Other names in `given` are passed over, and None means the default."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        for name in UNSUPPORTED:
            if given.get(name):
                raise NotImplementedError(f"Naiad does not support the option {name}")
        values = {name: default if given.get(name) is None else given[name] for name, default in DEFAULTS.items()}
        self.__dict__.update(values)
        self.num_warps = _count("num_warps", values["num_warps"], 1, 32)
        self.num_stages = _count("num_stages", values["num_stages"], 0, 64)
        self.maxnreg = None if values["maxnreg"] is None else _count("maxnreg", values["maxnreg"], 1, 256)
        self.enable_fp_fusion = knobs.language.fp_fusion_enabled(values["enable_fp_fusion"])
        self.launch_cooperative_grid = bool(values["launch_cooperative_grid"])
        self.launch_pdl = bool(values["launch_pdl"])
        self.debug = bool(values["debug"]) or knobs.runtime.debug
        self.dot_precision = knobs.language.fp32_default
        self.line_info = not knobs.compilation.disable_line_info
        self.shared_layout = values["shared_layout"]
        if self.shared_layout not in (None, "padded", "swizzled"):
            raise ValueError(f"shared_layout must be 'padded' or 'swizzled', not {self.shared_layout!r}")
        self.naiad_schedule: str | None = values["naiad_schedule"]
        self.plain_launch = bool(values["plain_launch"])
        self.naiad_max_programs = _count("naiad_max_programs", values["naiad_max_programs"], 0, 2**31 - 1)
        self.enable_reflect_ftz = bool(values["enable_reflect_ftz"])
        self.sanitize_overflow = bool(values["sanitize_overflow"])
        self.num_ctas = _count("num_ctas", values["num_ctas"], 1, 16)  # advice: a program is always one block
        for name, count in ("num_warps", self.num_warps), ("num_ctas", self.num_ctas):
            if count & (count - 1):
                raise ValueError(f"{name} must be a power of 2, not {count}")

    def __repr__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in vars(self).items())
