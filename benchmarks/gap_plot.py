"""Draws the mean gap against time, from the runs of `benchmarks.peers`."""

from statistics import mean

import matplotlib as mpl
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_STYLES = {
    "memplan": ("#0072B2", "o"),
    "minimalloc": ("#E69F00", "s"),
    "supermalloc": ("#009E73", "^"),
    "omni": ("#CC79A7", "D"),
    "cpsat": ("#D55E00", "v"),
    "greedy": ("#555555", "x"),
}


def _curve(runs):
    """From the moment that every run has a plan."""
    start = max(run.trace[0][0] for run in runs)
    times = sorted({start, *(at for run in runs for at, _ in run.trace if at > start)})
    times.append(max(run.seconds for run in runs))
    return times, [
        mean(min(g for at, g in run.trace if at <= now) for run in runs) for now in times
    ]


def draw(suites, path):
    figure = Figure(figsize=(3.9 * len(suites), 4.2), layout="constrained")
    panels = figure.subplots(1, len(suites), squeeze=False)[0]
    for axes, (title, methods) in zip(panels, suites.items(), strict=True):
        for method, runs in methods.items():
            colour, marker = _STYLES[method]
            planned = [run for run in runs if run.gap is not None]
            if method in ("memplan", "cpsat") and all(run.trace for run in runs):
                axes.step(*_curve(runs), where="post", color=colour, label=method)
            elif planned:
                count = "" if len(planned) == len(runs) else f" ({len(planned)} of {len(runs)})"
                point = max(run.seconds for run in runs), mean(run.gap for run in planned)
                axes.plot(*point, marker, color=colour, label=method + count)
        axes.set(xscale="log", xlabel="seconds for each problem", ylabel="mean % above max-live")
        axes.set_title(title, fontsize=10)
        axes.grid(alpha=0.25)
        axes.legend(fontsize=8, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.2))
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "memplan"}):
        figure.savefig(path, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
