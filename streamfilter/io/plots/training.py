"""How a fit converged, and how well a model's confidence matches its accuracy."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from streamfilter.io.plots.canvas import GREY, PALETTE, caption, drawing

_MARKERS = "os^Dv"


def draw_convergence(path: Path, model: str, runs: Sequence[Sequence[float]]) -> None:
    """Draw each restart's log-likelihood at each iteration. The one that ends highest was kept."""
    runs = sorted(filter(len, runs), key=lambda run: run[-1])
    with drawing(path, 7, 4.2) as figure:
        axes = figure.subplots()
        axes.set(title=f"Fitting {caption(model)}", xlabel="iteration", ylabel="log-likelihood")
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        for index, run in enumerate(runs[:-1]):
            axes.plot(run, color=GREY, linewidth=1, label=None if index else "other starts")
        for run in runs[-1:]:
            axes.plot(run, ".-", color=PALETTE[0], label=f"kept: {run[-1]:,.4f}")
            axes.legend(loc="lower right")


def draw_calibration(
    path: Path, model: str, curves: Mapping[str, Sequence[tuple[float, float, int]]]
) -> None:
    """Draw named curves of (mean confidence, accuracy, how many readings) in each bin."""
    with drawing(path, 6, 7) as figure:
        top, bottom = figure.subplots(2, sharex=True, height_ratios=(3, 1))
        top.plot((0, 1), (0, 1), "--", color=GREY, label="perfectly calibrated")
        least = 0.5
        for index, (name, bins) in enumerate(curves.items()):
            if filled := [each for each in bins if each[2]]:
                confidence, accuracy, counts = zip(*filled)
                least = min(least, *confidence)
                style = {"color": PALETTE[index], "marker": _MARKERS[index % len(_MARKERS)]}
                top.plot(confidence, accuracy, label=caption(name), **style)
                bottom.plot(confidence, counts, **style)
        top.set(title=f"Calibration of {caption(model)}", ylabel="share that was right")
        top.set(xlim=(least - 0.02, 1.02), ylim=(-0.02, 1.02))
        top.legend(loc="lower right")
        bottom.set(xlabel="stated probability", ylabel="readings", yscale="log")
        # The default labels of a logarithmic axis are mathtext.
        bottom.yaxis.set_major_formatter("{x:,.0f}")
        bottom.minorticks_off()
