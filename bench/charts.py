"""The charts of the manual."""

import matplotlib as mpl
from matplotlib.figure import Figure

COLOURS = {"Naiad": "#0072b2", "Triton": "#d55e00", "cuBLAS": "#777777"}
WIDTH = 8  # inches


def new_axes(title, height):
    axes = Figure(figsize=(WIDTH, height), layout="constrained").subplots()
    axes.set_title(title, loc="left", fontsize="medium")
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def save(axes, path):
    """Text stays text, and the same figures give the same file."""
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "naiad"}):
        axes.figure.savefig(path, metadata={"Date": None})


def draw_yardstick(path, naiad, triton):
    """From what run.py saves."""
    rows = naiad["workloads"]
    axes = new_axes(f"As multiples of the library, on an {naiad['device']}", 0.8 + 0.26 * len(rows))
    for who, result, offset in ("Naiad", naiad, -0.2), ("Triton", triton, 0.2):
        ratios = [result["workloads"][name]["rate"] / row["library_rate"] for name, row in rows.items()]
        bars = axes.barh([index + offset for index in range(len(rows))], ratios, 0.4, color=COLOURS[who], label=who)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=7)
    axes.axvline(1, color=COLOURS["cuBLAS"], linewidth=1)
    axes.set_yticks(range(len(rows)), rows)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.legend(frameon=False)
    save(axes, path)


def draw_sweep(path, results):
    """From what alignment_sweep.py saves."""
    series = {name: rates for result in results for name, rates in result["tflops"].items()}
    axes = new_axes(f"An fp16 matmul with M = N = 8192, on an {results[0]['device']}", 4)
    for name in filter(series.__contains__, COLOURS):
        depths = list(map(int, series[name]))
        axes.plot(depths, series[name].values(), ".-", color=COLOURS[name], label=name)
        axes.set_xticks(depths[::4])
    axes.set(xlabel="K", ylabel="TFLOP/s", ylim=(0, None))
    axes.grid(axis="y", color="#e4e4e4")
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    save(axes, path)
