"""The commands that answer questions about files: `replay`, `smooth`, `decode` and `score`."""

import math
from collections import Counter
from typing import Annotated, Any

import typer

from streamfilter.cli import options
from streamfilter.cli.options import ConfigArgument, FormatOption, ModelOption
from streamfilter.io.data import Data
from streamfilter.io.output import writing

# Too much for a terminal's width.
DETAILS = (
    "model", "epoch", "revision", "predicted", "smoothed", "log_likelihood", "entropy", "surprise",
    "fingerprint", "path", "forecast", "shares", "risks", "withheld",
)  # fmt: skip


@options.reads_data
def replay(
    config: ConfigArgument,
    data: Data,
    model: ModelOption = None,
    alerts: Annotated[
        bool, typer.Option("--alerts", help="Print the alerts instead of the results.")
    ] = False,
    format: FormatOption = None,
    plot: options.PlotOption = None,
) -> None:
    """Filter recorded readings as the daemon would, and print a result for each."""
    from streamfilter.cli.models import load_models, model_needed, too_wide
    from streamfilter.cli.replaying import replay_rows
    from streamfilter.io.plots import BeliefPlot
    from streamfilter.stream.results import Alert, Result

    file, models = load_models(config, model)
    rows = data.rows(models, unrouted=model_needed(file) if len(models) > 1 else None)
    timeline = BeliefPlot("Filtered beliefs") if plot else None
    with writing(format, hidden=DETAILS, whole=too_wide(models.values())) as out:

        def report(results: list[Result], raised: list[Alert]) -> None:
            out.write_all(raised if alerts else results)
            out.flush()
            if timeline:
                for each in results:
                    timeline.add(models[each.model], each.stream, each.ts, each.filtered, each.pose)

        replay_rows(models, rows, data, report)
    if timeline and plot:
        timeline.save(plot)


@options.reads_data
def smooth(
    config: ConfigArgument,
    data: Data,
    model: ModelOption = None,
    format: FormatOption = None,
    plot: options.PlotOption = None,
) -> None:
    """Print the probability of each state at each entry, with full hindsight."""
    from streamfilter.cli.models import load_models, too_wide
    from streamfilter.cli.smoothing import smoothed_entries
    from streamfilter.io.plots import BeliefPlot

    [(hmm, dataset)] = data.datasets(load_models(config, model, one=True)[1]).items()
    timeline = BeliefPlot("Smoothed beliefs")
    with writing(format, whole=too_wide([hmm])) as out:
        for lines in smoothed_entries(hmm, dataset):
            out.write_all(lines)
            for line in lines if plot else ():
                timeline.add(hmm, line["stream"], line["ts"], line["probs"], line.get("pose"))
    if plot:
        timeline.save(plot)


@options.reads_data
def decode(
    config: ConfigArgument, data: Data, model: ModelOption = None, format: FormatOption = None
) -> None:
    """Print the most likely sequence of states for each stream (Viterbi)."""
    from streamfilter.cli.models import load_models
    from streamfilter.offline import decoding

    [(hmm, dataset)] = data.datasets(load_models(config, model, one=True)[1]).items()
    states, log_probs = decoding.decode(hmm, dataset)
    with writing(format, hidden=("steps",)) as out:
        for index, stream, own in dataset.named():
            entries = dataset.closes[own]
            path = [hmm.states[state] for state in states[own][entries].tolist()]
            steps, log_prob = dataset.updates.steps[own][entries].tolist(), float(log_probs[index])
            out.write({"stream": stream, "path": path, "log_prob": log_prob, "steps": steps})


@options.reads_data
def score(
    config: ConfigArgument, data: Data, model: ModelOption = None, format: FormatOption = None
) -> None:
    """Print each stream's log-likelihood under each model, best first, with AIC and BIC."""
    from streamfilter.cli.models import load_models
    from streamfilter.learning.parameters import free_parameters
    from streamfilter.offline.inference import scores

    rivals: dict[tuple[str, int], list[dict[str, Any]]] = {}
    for hmm, dataset in data.datasets(load_models(config, model)[1]).items():
        (totals, impossible), count = scores(hmm, dataset), free_parameters(hmm)
        epochs: Counter[str] = Counter()  # a stream has a sequence for each
        for index, stream, _ in dataset.named():
            total, readings = float(totals[index]), int(dataset.readings[index])
            line = {
                "stream": stream,
                "model": hmm.name,
                "log_likelihood": total,
                "aic": 2 * count - 2 * total,
                "bic": count * math.log(readings or 1) - 2 * total,
                "parameters": count,
                "readings": readings,
                "impossible": int(impossible[index]),
            }
            epochs[stream] += 1
            rivals.setdefault((stream, epochs[stream]), []).append(line)
    with writing(format) as out:
        for lines in rivals.values():
            # Readings that a model refused or left out would otherwise flatter it.
            lines.sort(
                key=lambda each: (each["impossible"] - each["readings"], -each["log_likelihood"])
            )
            out.write_all([line | {"rank": rank} for rank, line in enumerate(lines, 1)])
