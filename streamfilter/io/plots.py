"""What `--plot` draws: beliefs or a robot's track over time, convergence and calibration."""

import math
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from streamfilter.common.errors import Failure
from streamfilter.io.terminal import printable
from streamfilter.model.hmm import Hmm
from streamfilter.robot.lattice import lattice_of

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
GREY = "#BBBBBB"
NAME_CHARACTERS = 40
_STYLE: Any = {
    "text.parse_math": False,  # a name with two dollar signs is a name
    "text.usetex": False,
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "date.converter": "concise",
    "legend.frameon": False,
    "savefig.dpi": 130,
}


@contextmanager
def drawing(path: Path, width: float, height: float) -> Iterator[Any]:
    """Yield a figure of this many inches, and then save it."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width, height), layout="constrained")
        yield figure
        try:
            figure.savefig(path)
        except OSError as error:
            raise Failure(f"{path}: cannot be written: {error.strerror}.") from None


def caption(name: str) -> str:
    text = printable(name)
    return text if len(text) <= NAME_CHARACTERS else f"{text[: NAME_CHARACTERS - 3]}..."


PANELS = 6
BINS = 2048
STATES_PER_BIN = 64
LEAP = 10  # times a long step
_DATES = (1e8, 1e11)  # smaller stamps count from the start of a recording


class Series:
    """A stream's entries in at most BINS bins, which widen as more come."""

    def __init__(self, model: Hmm) -> None:
        self.model = model
        self.times: list[float] = []
        self.sums: list[Counter[str]] = []
        self.places: list[tuple[float, float]] = []
        self.count, self.width, self.end = 0, 1, 0.0

    def add(self, ts: float, probs: Mapping[str, float], pose: Mapping[str, Any] | None) -> None:
        self.end = ts if self.model.clock.timed else self.count + 1
        if self.count == BINS * self.width:
            self._widen()
        if self.count % self.width == 0:
            self.times.append(self.end)
            self.sums.append(Counter())
            if pose:
                self.places.append((pose["x"], pose["y"]))
        self.count += 1
        if not pose:
            self.sums[-1].update(probs)

    def means(self) -> list[dict[str, float]]:
        sizes = [self.width] * (len(self.sums) - 1) + [(self.count - 1) % self.width + 1]
        return [{k: v / size for k, v in sums.items()} for sums, size in zip(self.sums, sizes)]

    def _widen(self) -> None:
        # Bins are averaged rather than sampled, so that a brief episode still leaves a mark.
        merged: Any = (a + b for a, b in zip(self.sums[::2], self.sums[1::2]))
        self.sums = [Counter(dict(each.most_common(STATES_PER_BIN))) for each in merged]
        self.times, self.places, self.width = self.times[::2], self.places[::2], self.width * 2


class BeliefPlot:
    """Gathers the first few streams' beliefs in bounded memory."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._series: dict[tuple[str, str], Series] = {}
        self._has_more = False

    def add(
        self,
        model: Hmm,
        stream: str,
        ts: float,
        probs: Mapping[str, float],
        pose: Mapping[str, Any] | None = None,
    ) -> None:
        """Take a stream's next entry. With a `pose` (x and y), its panel is a track."""
        key = (model.name, stream)
        if key not in self._series:
            if len(self._series) == PANELS:
                self._has_more = True
                return
            self._series[key] = Series(model)
        self._series[key].add(ts, probs, pose)

    def save(self, path: Path) -> None:
        heights = [5.0 if each.places else 1.9 for each in self._series.values()] or [1.0]
        bands = self._bands()
        with drawing(path, 10, sum(heights) + 0.6) as figure:
            figure.suptitle(self._title + f": the first {PANELS} streams" * self._has_more)
            panels = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
            for axes, ((model, stream), series) in zip(panels, self._series.items()):
                axes.set_title(f"{caption(model)} / {caption(stream)}")
                if series.places:
                    _draw_track(axes, series)
                else:
                    _draw_beliefs(axes, series, bands[model])

    def _bands(self) -> dict[str, dict[str, list[str]]]:
        """Return each model's coloured bands, with the states in each: the same in every panel."""
        bands = {}
        for model in {series.model for series in self._series.values()}:
            states = model.states
            grouped = [k for members in model.groups.values() for k in members.tolist()]
            if len(states) <= len(PALETTE):
                bands[model.name] = {state: [state] for state in states}
            elif 0 < len(model.groups) <= len(PALETTE) and len(set(grouped)) == len(grouped):
                bands[model.name] = {
                    name: [states[k] for k in members] for name, members in model.groups.items()
                }
            else:
                mass: Counter[str] = Counter()
                for series in self._series.values():
                    for sums in series.sums if series.model is model else ():
                        mass.update(sums)
                bands[model.name] = {name: [name] for name, _ in mass.most_common(len(PALETTE))}
        return bands


def _draw_beliefs(axes: Any, series: Series, bands: Mapping[str, list[str]]) -> None:
    order = np.argsort(series.times, kind="stable")
    means = series.means()
    names, colours = list(map(caption, bands)), list(PALETTE[: len(bands)])
    shares = np.array(
        [[math.fsum(mean.get(k, 0.0) for k in band) for mean in means] for band in bands.values()]
    )[:, order]
    if sum(map(len, bands.values())) < len(series.model.states):
        shares = np.vstack([shares, np.maximum(1 - shares.sum(axis=0), 0)])
        names, colours = [*names, "other states"], [*colours, GREY]
    # A belief stands until the next. The last is given the usual width, so that it shows.
    times = np.array(series.times, np.float64)[order]
    gaps = np.diff(times)
    edges: Any = np.append(times, times[-1] + (np.median(gaps[gaps > 0]) if gaps.any() else 1))
    if not series.model.clock.timed:
        axes.set_xlabel("entry")
        axes.locator_params(axis="x", integer=True)
    elif _DATES[0] < edges[0] and edges[-1] < _DATES[1]:
        edges = (edges * 1e3).astype("datetime64[ms]")
        axes.set_xlabel("time (UTC)")
    else:
        axes.set_xlabel("time (s)")
    areas = axes.stackplot(edges, np.c_[shares, shares[:, -1]], colors=colours, step="post", lw=0)
    axes.set(xlim=(edges[0], edges[-1]), ylim=(0, 1), yticks=(0, 0.5, 1), ylabel="probability")
    axes.legend(
        areas[::-1], names[::-1], loc="upper left", bbox_to_anchor=(1, 1), ncols=len(names) // 7 + 1
    )


def _draw_track(axes: Any, series: Series) -> None:
    x, y = np.array(series.places).T
    if lattice := lattice_of(series.model.transition):
        floor = lattice.floor
        left, bottom = floor.box[:2]
        height, width = np.multiply(floor.free.shape, floor.cell)
        extent = (left, left + width, bottom, bottom + height)
        axes.imshow(floor.free, "gray", vmin=-2, vmax=1, origin="lower", extent=extent)
    # A leap is the belief changing its mind, not a way that the robot went.
    steps = np.hypot(np.diff(x), np.diff(y))
    leaps = np.flatnonzero(steps > LEAP * np.percentile(np.append(steps, 0), 95)) + 1
    axes.plot(
        np.insert(x, leaps, np.nan),
        np.insert(y, leaps, np.nan),
        color=PALETTE[0],
        linewidth=1,
        label="track",
    )
    axes.plot(x[0], y[0], "o", color=PALETTE[2], label="start")
    axes.plot(x[-1], y[-1], "s", color=PALETTE[5], label="end")
    axes.set(xlabel="x (m)", ylabel="y (m)", aspect="equal")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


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
