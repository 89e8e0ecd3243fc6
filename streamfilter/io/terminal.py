"""Records as a table that a person can read."""

import itertools
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamfilter.common.schema import as_text

STATES_SHOWN = 3
RUNS_SHOWN = 40
LEAST_SHOWN = 0.0005
_DISTRIBUTIONS = ("filtered", "probs", "groups")
_CELLS = ("state", "filtered", "probs")  # of a grid, whose pose says more
_POSE = ("x", "y", "heading")
_EPOCHS = (1e8, 1e11)  # smaller stamps count from the start of a recording


def tabulate(records: list[dict[str, Any]], hidden: Collection[str]) -> str:
    rows = [
        {
            key: _shown(key, value)
            for key, value in record.items()
            if key not in hidden and not (key in _CELLS and record.get("pose"))
        }
        for record in records
    ]
    columns = list(dict.fromkeys(key for row in rows for key, text in row.items() if text))
    table = Table(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        table.add_column(Text(column), overflow="fold")
    for row in rows:
        table.add_row(*(Text(row.get(column, "")) for column in columns))
    console = Console()
    with console.capture() as capture:
        console.print(table)
    return capture.get()


def printable(text: str) -> str:
    """Keep a name from sending control codes to the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _likeliest(probs: dict[str, float]) -> str:
    ranked = sorted(probs, key=probs.__getitem__, reverse=True)
    shown = [name for name in ranked[:STATES_SHOWN] if probs[name] >= LEAST_SHOWN] or ranked[:1]
    return ", ".join(f"{printable(name)} {probs[name]:.3f}" for name in shown)


def _shown(key: str, value: Any) -> str:
    if isinstance(value, dict):
        if key in _DISTRIBUTIONS:
            return _likeliest(value)
        if key == "pose":
            return " ".join(f"{value[k]:.2f}" for k in _POSE if value.get(k) is not None)
        if key == "alerts":
            return printable(", ".join(value))
        inner = "probs" if key == "predicted" else None
        parts = (f"{printable(k)}: {_shown(inner or k, each)}" for k, each in value.items())
        return ("\n" if inner else ", ").join(parts)
    if isinstance(value, list):
        runs = [(_shown("", item), len(list(run))) for item, run in itertools.groupby(value)]
        words = [item if count == 1 else f"{item} x{count}" for item, count in runs[:RUNS_SHOWN]]
        return ", ".join(words + ["..."] * (len(runs) > RUNS_SHOWN))
    if isinstance(value, float):
        if key == "ts" and _EPOCHS[0] < value < _EPOCHS[1]:
            return f"{datetime.fromtimestamp(value, UTC):%Y-%m-%d %H:%M:%SZ}"
        return f"{value:.3f}" if 1e-3 <= abs(value) < 1e12 else f"{value:.3g}"
    return "" if value is None else printable(str(as_text(value)))
