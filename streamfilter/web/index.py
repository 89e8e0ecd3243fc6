"""A summary of each of one model's streams, in columns, so that 100,000 are small and quick."""

import bisect
import math
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from streamfilter.common.arrays import Array, Indices, Mask
from streamfilter.model.hmm import STALE
from streamfilter.stream.results import Result

Sort = Literal["risk", "name", "age", "confidence"]
# A stream's place in the list: the sorted number, then its name, then its model. Lowest first.
Place = tuple[float, str, str]


class Query(Struct, tag=True, forbid_unknown_fields=True):
    search: Annotated[str, Meta(max_length=256)] = ""
    model: str | None = None
    only: Literal["alerting", "stale"] | None = None
    sort: Sort = "risk"
    reverse: bool = False
    limit: Annotated[int, Meta(ge=1, le=500)] = 50
    after: Place | None = None


class Summary(Struct):
    model: str
    stream: str
    state: str
    confidence: float
    risk: float | None
    heard: float | None  # the wall time of the last reading
    stale: bool
    alerts: dict[str, Any]


class Page(Struct):
    streams: list[tuple[Place, Summary]] = []
    total: int = 0
    alerting: int = 0
    stale: int = 0
    matching: int = 0
    remaining: int = 0  # of those matching, from `after` on
    complete: bool = True


def merged(pages: Iterable[Page], query: Query) -> Page:
    whole = Page()
    for page in pages:
        whole.streams += page.streams
        whole.complete &= page.complete
        for count in ("total", "alerting", "stale", "matching", "remaining"):
            setattr(whole, count, getattr(whole, count) + getattr(page, count))
    whole.streams.sort(key=lambda entry: entry[0], reverse=query.reverse)
    del whole.streams[query.limit :]
    return whole


# Bits of a stream's flags. Read as a number, they rank it by how much it needs attention.
IS_STALE, ALERTING, UNACKNOWLEDGED = 1, 2, 4
_NO_RISK = -1.0
_SEARCHES_KEPT = 8


class StreamIndex:
    def __init__(self, model: str) -> None:
        self._model = model
        self.rows: dict[str, int] = {}
        self._names: list[str] = []
        self._states: list[str] = []
        self._confidence, self._risk, self._heard = array("d"), array("d"), array("d")
        self._flags = array("B")
        self._alerts: dict[str, dict[str, Any]] = {}
        self._by_name: Indices = np.zeros(0, np.int64)  # the rows, but for the newest ones
        self._found: dict[str, Mask] = {}  # by search text; likewise

    def note(self, result: Result, heard: float = 0.0) -> None:
        """Take a stream's newest result, and the time of its reading if it had one."""
        row = self.rows.get(result.stream)
        if row is None:
            row = self._add(result.stream)
        self._states[row], self._confidence[row] = result.state, confidence(result)
        if heard:
            self._heard[row] = heard
        if result.risks:
            self._risk[row] = max(result.risks.values())
        if result.alerts or self._flags[row]:
            self._note_alerts(row, result)

    def recall(self, result: Result, heard: float) -> None:
        """`note` a look at a stored stream, which knows less well when it was last heard."""
        row = self.rows.get(result.stream)
        if row is not None:
            heard, self._risk[row] = self._heard[row] or heard, _NO_RISK
        self.note(result, heard)

    def remove(self, name: str) -> None:
        if (row := self.rows.pop(name, None)) is None:
            return
        self._alerts.pop(name, None)
        last = len(self._names) - 1
        columns: Any = self._names, self._states, self._confidence, self._risk, self._heard
        for column in (*columns, self._flags):
            column[row] = column[last]
            column.pop()
        if row != last:
            self.rows[self._names[row]] = row
        self._by_name, self._found = np.zeros(0, np.int64), {}

    def summary(self, name: str) -> Summary:
        row = self.rows[name]
        risk, heard = self._risk[row], self._heard[row]
        return Summary(
            self._model, name, self._states[row], self._confidence[row],
            None if risk == _NO_RISK else risk, heard or None,
            bool(self._flags[row] & IS_STALE), self._alerts.get(name, {}),
        )  # fmt: skip

    def raised(self) -> Iterator[str]:
        """Yield the name of each alert, once for each stream on which it is raised."""
        return chain.from_iterable(list(self._alerts.values()))

    def page(self, query: Query) -> Page:
        flags = np.array(self._flags)
        having = {"alerting": flags & ALERTING > 0, "stale": flags & IS_STALE > 0}
        page = Page([], len(flags), int(having["alerting"].sum()), int(having["stale"].sum()))
        if query.model not in (None, self._model):
            return page
        wanted = self._search(query.search.casefold())
        if query.only:
            wanted = wanted & having[query.only]
        rows = self._in_name_order()
        rows = rows[wanted[rows]]
        numbers = self._numbers(query.sort, flags)[rows]
        page.matching = len(rows)
        if query.after:
            beyond = self._beyond(query.after, rows, numbers, query.reverse)
            rows, numbers = rows[beyond], numbers[beyond]
        page.remaining = len(rows)
        if query.reverse:
            rows, numbers = rows[::-1], numbers[::-1]
        for index in _lowest(-numbers if query.reverse else numbers, query.limit):
            name = self._names[rows[index]]
            page.streams.append(((float(numbers[index]), name, self._model), self.summary(name)))
        return page

    def _add(self, name: str) -> int:
        row = self.rows[name] = len(self._names)
        self._names.append(name)
        self._states.append("")
        self._confidence.append(0.0)
        self._risk.append(_NO_RISK)
        self._heard.append(0.0)
        self._flags.append(0)
        return row

    def _note_alerts(self, row: int, result: Result) -> None:
        flags = 0
        for name, alert in (result.alerts or {}).items():
            urgency = ALERTING if alert["acknowledged"] else ALERTING | UNACKNOWLEDGED
            flags |= IS_STALE if name == STALE else urgency
        self._flags[row] = flags
        if result.alerts:
            self._alerts[result.stream] = result.alerts
        else:
            del self._alerts[result.stream]

    def _numbers(self, sort: str, flags: NDArray[np.uint8]) -> Array:
        """Return what to sort by, lowest first: the riskiest, the freshest, the least sure."""
        if sort == "risk":
            return -np.array(self._risk, np.float64) - 4.0 * flags
        if sort == "age":
            return -np.array(self._heard)
        return np.array(self._confidence) if sort == "confidence" else np.zeros(len(flags))

    def _in_name_order(self) -> Indices:
        known, names = self._by_name, self._names
        new = sorted(range(len(known), len(names)), key=names.__getitem__)
        if len(new) * math.log2(len(names) + 1) < len(known):
            places = [bisect.bisect(known, names[row], key=names.__getitem__) for row in new]
            self._by_name = np.insert(known, places, new) if new else known
        else:
            self._by_name = np.array(sorted(known.tolist() + new, key=names.__getitem__), np.int64)
        return self._by_name

    def _search(self, text: str) -> Mask:
        if text in self._model.casefold():
            return np.ones(len(self._names), np.bool_)
        known = self._found.pop(text, np.zeros(0, np.bool_))
        new = np.array([text in name.casefold() for name in self._names[len(known) :]], np.bool_)
        if len(self._found) == _SEARCHES_KEPT:
            del self._found[next(iter(self._found))]
        found = self._found[text] = np.concatenate([known, new])
        return found

    def _beyond(self, after: Place, rows: Indices, numbers: Array, reverse: bool) -> Mask:
        """Say which of these rows, in order of name, come after a place in the list."""
        find = bisect.bisect_left if reverse else bisect.bisect_right
        split = find(rows, after[1:], key=lambda row: (self._names[row], self._model))
        above = np.concatenate([numbers[:split] > after[0], numbers[split:] >= after[0]])
        return ~above if reverse else above


def confidence(result: Result) -> float:
    # On a grid, one cell's probability says more of the cell's size than of the pose.
    if result.pose:
        return float(result.pose["probability"])
    # Among many that tie, the state need not be one of those listed.
    return result.filtered.get(result.state) or max(result.filtered.values())


def _lowest(numbers: Array, count: int) -> list[int]:
    """Return the indices of the lowest numbers in order, the earlier one winning a tie."""
    if len(numbers) <= count:
        return list(numbers.argsort(kind="stable"))
    bar = np.partition(numbers, count - 1)[count - 1]
    chosen = np.concatenate([np.flatnonzero(numbers < bar), np.flatnonzero(numbers == bar)[:count]])
    return list(chosen[numbers[chosen].argsort(kind="stable")][:count])
