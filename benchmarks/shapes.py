"""What the shape of the data costs `score`: the same readings, written in different ways."""

import timeit

import numpy as np
import pandas as pd

from benchmarks.report import Row, show
from tests.oracles import cases

ROWS = 100_000


def measure() -> list[Row]:
    keys = {"states": list("abcdefgh"), "dwell": 60, "period": 1}
    sensor = {"type": "gaussian", "mean": list(range(8)), "sd": [1] * 8}
    plain, held = (cases.model(**keys, sensors={"x": sensor | {"hold": h}}) for h in (False, True))
    count = np.arange(ROWS)
    table = pd.DataFrame({"ts": 1e9 + count, "x": np.random.default_rng(0).uniform(0, 7, ROWS)})
    dates = pd.to_datetime(table["ts"], unit="s", utc=True)
    shapes = {
        "Numbers, in order": (plain, table),
        "Two rows swapped": (plain, table.iloc[[1, 0, *count[2:]]]),
        "Dates with a zone": (plain, table.assign(ts=dates)),
        "ISO 8601 text": (plain, table.assign(ts=dates.dt.strftime("%Y-%m-%dT%H:%M:%SZ"))),
        "A held sensor": (held, table),
        "A held sensor that reports every third step": (held, table.assign(ts=1e9 + 3 * count)),
        "Ten streams in one table": (plain, table.assign(stream=count % 10)),
        "A list of readings": (plain, table.to_dict("records")),
        "With `reading_id`, row by row": (plain, table.assign(reading_id=count)),
    }
    return [Row(work, f"{nanoseconds(*each):,.0f} ns a row") for work, each in shapes.items()]


def nanoseconds(model, data) -> float:
    return 1e9 * min(timeit.repeat(lambda: model.score(data), number=1, repeat=4)) / ROWS


if __name__ == "__main__":
    show(measure())
