"""The commands `fit` and `evaluate`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamfilter.cli import options
from streamfilter.cli.options import ConfigArgument, FormatOption, ModelOption
from streamfilter.common.errors import ConfigError
from streamfilter.io.data import Data
from streamfilter.io.output import writing
from streamfilter.learning.options import DIGITS, ITERATIONS, TOLERANCE, Options, Progress

# `--help` imports this module, and has no time for numba.
if TYPE_CHECKING:
    from streamfilter.model.spec import HmmSpec

LabelMapOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="LABEL=NAME", help="The state or group that a label means; * is any other label."
    ),
]
SubstatesOption = Annotated[
    list[str] | None,
    typer.Option(metavar="[STATE=]N", help="Split a state, or each, into N and make it a group."),
]
IterationsOption = Annotated[int, typer.Option(min=0, help="The most for each start.")]
ToleranceOption = Annotated[
    float, typer.Option(min=0, help="Stop once an iteration gains less log-likelihood.")
]
RestartsOption = Annotated[
    int | None, typer.Option(min=1, help="Guesses to start from. [default: 10; fewer on big data]")
]
SeedOption = Annotated[int, typer.Option(min=0, help="Seeds the guesses.")]
KeepOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Leave a sensor, `transition` or `start` as it is."),
]


def as_asked(spec: HmmSpec, label_map: list[str] | None, substates: list[str] | None) -> HmmSpec:
    """Apply --label-map and --substates."""
    from streamfilter.learning.data import restructured

    labels: dict[str, str] = {}
    counts: dict[str, int] = {}
    for pair in label_map or ():
        label, _, name = pair.rpartition("=")
        if not label or not name:
            raise typer.BadParameter(f"{pair!r} is not LABEL=NAME.", param_hint="--label-map")
        labels[label] = name
    for pair in sorted(substates or (), key=lambda each: "=" in each):
        state, _, count = pair.rpartition("=")
        if not count.isdecimal():
            raise typer.BadParameter(f"{pair!r} is not N or STATE=N.", param_hint="--substates")
        counts |= dict.fromkeys([state] if state else spec.states or (), int(count))
    return restructured(spec, labels, counts or None)


@contextmanager
def progress_bar(iterations: int) -> Iterator[Progress | None]:
    """Show a fit's progress on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = ("{task.description}", progress.BarColumn(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=None)

        def report(start: int, starts: int, iteration: int, log_likelihood: float) -> None:
            text = f"start {start + 1} of {starts}, log-likelihood {log_likelihood:,.4f}"
            done = start * iterations + iteration
            bar.update(task, description=text, completed=done, total=starts * iterations + 1)

        yield report


@options.reads_data
def fit(
    config: ConfigArgument,
    data: Data,
    out: Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="The config to write.")],
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Holds the true state, where it is known.")
    ] = None,
    label_map: LabelMapOption = None,
    substates: SubstatesOption = None,
    keep: KeepOption = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Ignore the config's parameters, but for their zeros.")
    ] = False,
    iterations: IterationsOption = ITERATIONS,
    tolerance: ToleranceOption = TOLERANCE,
    restarts: RestartsOption = None,
    seed: SeedOption = 0,
    digits: Annotated[
        int, typer.Option(min=4, max=17, help="Significant digits to write.")
    ] = DIGITS,
    model: ModelOption = None,
    format: FormatOption = None,
    plot: options.PlotOption = None,
) -> None:
    """Learn a model's parameters from recordings, with or without labels."""
    from streamfilter.cli.models import opened
    from streamfilter.config.load import read_config
    from streamfilter.config.write import changes_between, write_changes
    from streamfilter.learning import fit as fitting
    from streamfilter.learning.data import from_files

    file, [name] = opened(config, model, one=True)
    given = file.spec.models[name]
    _check_out(out, data)
    summary: dict[str, Any] = {"model": name, "out": str(out)}
    with file.locating("models", name):
        if given.grid is not None:
            from streamfilter.robot.survey import fit_survey

            changes = fit_survey(
                name, given, (each for row in data.rows({name: given}) for each in row.readings)
            )
        else:
            spec = as_asked(given, label_map, substates)
            training = from_files(data, name, spec, label, keep or ())
            with progress_bar(iterations) as progress:
                options = Options(
                    iterations, tolerance, restarts, seed, keep or (), fresh, progress
                )
                fitted = fitting.fit(training, options)
            changes = changes_between(given, fitted.spec)
            history = fitted.histories[0]
            summary |= {
                "log_likelihood": history[-1],
                "readings": int(training.dataset.readings.sum()),
                "iterations": len(history) - 1,
                "converged": fitted.converged,
                "starts": len(fitted.histories),
                "history": history,
            }
            for message in fitted.warnings:
                data.warn(message)
    write_changes(file, name, changes, out, digits)
    if len(file.spec.models) > 1 and out.is_file():
        try:
            read_config(out).build()
        except ConfigError as error:
            data.warn(f"another model is not ready to run. {error}")
    if plot and given.grid is None:
        from streamfilter.io.plots import draw_convergence

        draw_convergence(plot, name, fitted.histories)
    with writing(format, hidden=("history",)) as output:
        output.write(summary)


def _check_out(out: Path, data: Data) -> None:
    """Find out before the work, not after it."""
    if not out.parent.is_dir():
        raise typer.BadParameter(f"the folder {out.parent} does not exist.", param_hint="--out")
    if out.is_file() and any(os.path.isfile(p) and out.samefile(p) for p in data.paths):
        raise typer.BadParameter(f"{out} is one of the data files.", param_hint="--out")


@options.reads_data
def evaluate(
    config: ConfigArgument,
    data: Data,
    label: Annotated[str, typer.Option(metavar="COLUMN", help="Holds the true state.")],
    label_map: LabelMapOption = None,
    folds: Annotated[
        int | None,
        typer.Option(min=2, help="Cross-validate: test each part of the streams on a fresh fit."),
    ] = None,
    substates: SubstatesOption = None,
    keep: KeepOption = None,
    iterations: IterationsOption = ITERATIONS,
    tolerance: ToleranceOption = TOLERANCE,
    restarts: RestartsOption = None,
    seed: SeedOption = 0,
    model: ModelOption = None,
    format: FormatOption = None,
    plot: options.PlotOption = None,
) -> None:
    """Measure accuracy, calibration, switches and detection delay against labels."""
    from streamfilter.cli.models import opened
    from streamfilter.learning import evaluate as evaluation
    from streamfilter.learning.data import from_files

    if substates and not folds:
        raise typer.BadParameter("needs a fit, so add --folds.", param_hint="--substates")
    file, [name] = opened(config, model, one=True)
    with file.locating("models", name):
        spec = as_asked(file.spec.models[name], label_map, substates)
        training = from_files(data, name, spec, label, (keep or ()) if folds else None)
        with progress_bar(iterations) as progress:
            options = Options(iterations, tolerance, restarts, seed, keep or (), progress=progress)
            trials = (
                evaluation.cross_validated(training, folds, options)
                if folds
                else evaluation.as_given(training)
            )
            measures = evaluation.evaluate(training, trials)
    with writing(format) as output:
        if format == "table" or (format is None and sys.stdout.isatty()):
            output.write_all(_side_by_side(measures))
        else:
            output.write_all([{"model": name, "method": k} | each for k, each in measures.items()])
    if plot:
        from streamfilter.io.plots import draw_calibration

        curves = {
            method: [tuple(point.values()) for point in each["calibration"]]
            for method, each in measures.items()
        }
        draw_calibration(plot, name, curves)


def _side_by_side(measures: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """Return a row for each measure, with a column for each method."""
    rows: dict[str, dict[str, Any]] = {}
    for method, each in measures.items():
        for key, value in each.items():
            parts = value if isinstance(value, dict) else {"": value}
            for part, number in parts.items() if key != "calibration" else ():
                title = f"{key} {part}".strip()
                shown = f"{number:.4f}" if isinstance(number, float) else number
                rows.setdefault(title, {"measure": title})[method] = shown
    return list(rows.values())
