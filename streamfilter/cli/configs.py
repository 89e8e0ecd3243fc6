"""The commands that need only a config: `check`, `schema`, `stationary` and `simulate`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from streamfilter.cli.options import ConfigArgument, FormatOption, ModelOption
from streamfilter.io.output import writing


def check(config: ConfigArgument, model: ModelOption = None, format: FormatOption = None) -> None:
    """Validate a config, and describe each model."""
    from streamfilter.cli.models import opened
    from streamfilter.cli.summary import in_words, summaries
    from streamfilter.io.terminal import printable

    described = summaries(*opened(config, model))
    if format == "table" or (format is None and sys.stdout.isatty()):
        typer.echo("\n\n".join(map(in_words, described)).encode(sys.stdout.encoding, "replace"))
    else:
        with writing(format) as out:
            out.write_all(described)
    for summary in described:
        for warning in summary["warnings"]:
            print(f"warning: {printable(warning)}", file=sys.stderr)
    verdict = "is valid" if all(each["ready"] for each in described) else "is valid, for `fit`"
    print(f"{config} {verdict}.", file=sys.stderr)


def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from streamfilter.config.schema import ConfigSpec

    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    typer.echo(json.dumps(dialect | ConfigSpec.model_json_schema(), indent=1))


def stationary(
    config: ConfigArgument, model: ModelOption = None, format: FormatOption = None
) -> None:
    """Print each state's share of the long run, from the prior and with no evidence."""
    from streamfilter.cli.models import load_models, too_wide
    from streamfilter.common.errors import Failure
    from streamfilter.offline.stationary import stationary_of

    models, reasons = load_models(config, model)[1].values(), []
    with writing(format, whole=too_wide(models)) as out:
        for hmm in models:
            try:
                found = stationary_of(hmm)
            except Failure as failure:
                reasons.append(str(failure))
                continue
            out.write({"model": hmm.name, **found._asdict(), "probs": hmm.named(found.probs)})
    if reasons:
        raise Failure(" ".join(reasons))


FILE_COUNT, BROKER_COUNT = 1000, 100


def simulate(
    config: ConfigArgument,
    model: ModelOption = None,
    streams: Annotated[int, typer.Option(min=1, max=100_000, help="How many streams.")] = 1,
    count: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=10**9,
            help=f"Readings for each stream; 0 never stops. [default: {FILE_COUNT}, "
            f"or {BROKER_COUNT} to a broker]",
        ),
    ] = None,
    rate: Annotated[
        float | None, typer.Option(min=1e-6, max=1e6, help="Readings a second for each stream.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same readings.")] = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write to a .csv or .jsonl file.")
    ] = None,
    broker: Annotated[
        str | None, typer.Option(metavar="URL", help="Publish to this broker, in real time.")
    ] = None,
    format: FormatOption = None,
) -> None:
    """Draw readings from a model, to a file or a broker."""
    import asyncio

    from streamfilter.cli import feeding
    from streamfilter.cli.models import load_models
    from streamfilter.service.mqtt.address import address_of

    if broker and (out or format):
        raise typer.BadParameter("--broker cannot go with --out or --format. Keep one.")
    if count is None:
        count = BROKER_COUNT if broker else FILE_COUNT
    file, named = load_models(config, model, one=not broker)
    models, plan = list(named.values()), feeding.Plan(streams, count, rate, seed)
    if broker:
        address = address_of(broker, file.spec.mqtt)
        print(f"Publishing to {address}. Ctrl-C stops.", file=sys.stderr)
        sent = asyncio.run(feeding.publish(file.spec, models, plan, address))
        print(f"Published {sent:,} messages.", file=sys.stderr)
        return
    with writing(format, out, flatten=False) as writer:
        for row in feeding.rows(models[0], plan):
            writer.write(row)
