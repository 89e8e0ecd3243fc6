"""The arguments and options that several commands share."""

import codecs
import functools
import importlib.util
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from streamfilter.io.data import Data
from streamfilter.io.layout import DateStyle, DecimalMark, Layout
from streamfilter.io.output import Format

ConfigArgument = Annotated[Path, typer.Argument(help="The YAML config.")]
ModelOption = Annotated[
    str | None, typer.Option("--model", metavar="NAME", help="One of the config's models.")
]
FormatOption = Annotated[
    Format | None,
    typer.Option("--format", help="By default a table on a terminal, and JSON Lines elsewhere."),
]


def _drawable(path: Path | None) -> Path | None:
    """Refuse now what would otherwise fail only when the work is done."""
    if path is None:
        return None
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise typer.BadParameter(f"{path} should end in .png, .svg or .pdf.")
    if not path.parent.is_dir():
        raise typer.BadParameter(f"the folder {path.parent} does not exist.")
    if not importlib.util.find_spec("matplotlib"):
        raise typer.BadParameter("it needs matplotlib: pip install 'streamfilter[plot]'")
    return path


PlotOption = Annotated[
    Path | None,
    typer.Option(
        "--plot", metavar="FILE", help="Also draw a .png, .svg or .pdf.", callback=_drawable
    ),
]


def _known_encoding(name: str | None) -> str | None:
    try:
        codecs.encode("", name or "utf-8").decode(name or "utf-8")
    except (LookupError, TypeError, AttributeError):
        raise typer.BadParameter(f"{name!r} is unknown. Try utf-8, utf-16 or cp1252.") from None
    return name


def _data(
    data: Annotated[
        list[str], typer.Argument(help="CSV or JSON Lines files; - is standard input.")
    ],
    stream_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Names the stream. [default: stream]")
    ] = None,
    ts_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Holds the time. [default: ts]")
    ] = None,
    decimal: Annotated[
        DecimalMark | None, typer.Option(help="The decimal mark, where a file does not show it.")
    ] = None,
    dates: Annotated[
        DateStyle | None, typer.Option(help="How dates are written, where a file does not show it.")
    ] = None,
    encoding: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="For files not in UTF-8, UTF-16 or Windows-1252.",
            callback=_known_encoding,
        ),
    ] = None,
) -> Data:
    return Data(data, Layout(stream_column, ts_column, decimal, dates, encoding))


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command's `data` parameter its argument and options, and fail if it rejects rows."""
    shared = inspect.signature(_data).parameters

    @functools.wraps(command)
    def run(**given: Any) -> None:
        data = _data(**{name: given.pop(name) for name in shared})
        command(data=data, **given)
        if data.rejected:
            rows = "1 row was" if data.rejected == 1 else f"{data.rejected:,} rows were"
            print(f"error: {rows} rejected.", file=sys.stderr)
            raise typer.Exit(1)

    merged = {**inspect.signature(command, eval_str=True).parameters, **shared}
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in merged.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
