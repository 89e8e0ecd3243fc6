"""A data set from a plain table, a column at a time."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfilter.common.arrays import Array, Indices
from streamfilter.kernels.online import FUSE, OPEN
from streamfilter.model import holds
from streamfilter.model.clocks import NO_MOVE, RegularClock
from streamfilter.model.hmm import Hmm
from streamfilter.model.holds import Gaps
from streamfilter.model.sensor import Channel
from streamfilter.model.sensors.categorical import Categorical
from streamfilter.model.sensors.numeric import Scalar
from streamfilter.model.stamps import PER_SECOND, epoch_seconds
from streamfilter.offline.dataset import REVISE, Dataset, Updates, starts_of
from streamfilter.stream.parsing import ReadingParser, parser_of
from streamfilter.stream.recording import MARKS
from streamfilter.stream.steps import NOTHING, Placements, place_columns


class Irregular(ValueError):
    """The rows must go through the sequencer one by one."""


def from_tables(
    model: Hmm, tables: Sequence[Any], streams: Sequence[str] | None = None
) -> Dataset | None:
    """Each table is a sequence, or else `streams` names the stream of each row of one table.

    Return None if the rows must go one by one, if only to say which of them is wrong.
    """
    with suppress(LookupError, TypeError, ValueError):
        return _from_tables(model, tables, streams)
    return None


def _from_tables(model: Hmm, tables: Sequence[Any], streams: Sequence[str] | None) -> Dataset:
    clock, parser, keys = model.clock, parser_of(model), set().union(*tables)
    plain = keys.isdisjoint(["reading_id", *MARKS, *model.transition.controls])
    if not plain or not model.fields or not isinstance(clock, RegularClock):
        raise Irregular
    extras = keys & {"steps", *["ts"] * parser.dates_plain_data}
    lengths = [len(table[model.fields[0]]) for table in tables]
    columns = {
        key: _joined(model, [t[key] for t in tables], lengths) for key in {*model.fields, *extras}
    }
    starts, order, names = starts_of(lengths), None, None
    if streams is not None:
        numbers = {name: index for index, name in enumerate(dict.fromkeys(streams))}
        owners = np.fromiter(map(numbers.__getitem__, streams), np.int64, starts[-1])
        starts, names = starts_of(np.bincount(owners)), list(numbers)
        order = np.argsort(owners, kind="stable") if len(names) > 1 else None
    stamps = np.full(starts[-1] if extras or clock.timed else 0, np.nan)
    if "ts" in extras:
        stamps = _stamps(model, parser, columns.pop("ts"), starts, order)
    if clock.timed:
        stamps, order = _sorted(model, stamps, starts, order)
    answers, ignored = None, []
    if order is not None:
        columns, answers = {key: each[order] for key, each in columns.items()}, np.empty_like(order)
        answers[order] = np.arange(len(order))
    parsed = [_parsed(channel, columns) for channel in model.channels]
    if clock.timed and (repeats := _duplicates(model, stamps, starts, columns, parsed)):
        kept = np.ones(len(stamps), np.bool_)
        kept[repeats], order = False, np.arange(len(kept)) if order is None else order
        before = starts_of(kept)
        answers = before[1:] - 1 if answers is None else before[1:][answers] - 1
        ignored, starts, stamps = sorted(order[repeats].tolist()), before[starts], stamps[kept]
        columns = {key: each[kept] for key, each in columns.items()}
        order, parsed = order[kept], [each[kept] for each in parsed]
    explicit, placements, held = None, None, _reports(model, columns, parsed, starts[-1])
    if extras or order is not None:
        stamps = stamps if len(stamps) else np.full(starts[-1], np.nan)
        steps = _steps(parser, columns["steps"]) if "steps" in extras else np.ones(len(held), int)
        holding = model.holds.params if model.holds else None
        placements = place_columns(clock.timing, holding, starts, stamps, steps, held)
        explicit = _updates(placements, starts, stamps, order)
    values = [each.transform_column(own, starts) for each, own in zip(model.channels, parsed)]
    dataset = Dataset(values, starts, clock, names, explicit, answers=answers, ignored=ignored)
    return _with_holds(model, dataset, placements, held) if placements and model.holds else dataset


def _joined(model: Hmm, parts: list[Any], lengths: list[int]) -> NDArray[Any]:
    """Return one column of all the tables, as Python's own values if an array would change any."""
    kinds = set(map(type, parts))
    if not all(map(is_column, parts[:1] if len(kinds) == 1 else parts)):
        raise Irregular
    if list(map(len, parts)) != lengths:
        raise Irregular
    if kinds != {np.ndarray} and all(getattr(getattr(p, "dtype", 0), "tz", 0) for p in parts):
        # numpy has no zones, and would make an object of each of pandas' stamps.
        dates = np.concatenate([part.to_numpy(dtype="datetime64[us]") for part in parts])
        return epoch_seconds(dates) * PER_SECOND[model.spec.clock.unit]
    if np.ma.MaskedArray not in kinds and all(hasattr(kind, "dtype") for kind in kinds):
        arrays = parts if kinds == {np.ndarray} else list(map(np.asarray, parts))
        with suppress(TypeError):
            joined = np.concatenate(arrays, casting="no") if arrays[1:] else arrays[0]
            if joined.dtype.kind in "fiubM":
                return np.asarray(joined)
    values = list(chain.from_iterable(map(cells, parts)))
    kinds = set(map(type, values))
    if kinds in ({float}, {bool}) or (kinds == {int} and max(map(abs, values)) < 2**63):
        return np.array(values)
    return np.fromiter(values, object, len(values))


def _stamps(
    model: Hmm, parser: ReadingParser, raw: NDArray[Any], starts: Indices, order: Indices | None
) -> Array:
    raw, now = raw if order is None else raw[order], time.time()
    # In the hour that a zone repeats, a stamp is read by the one before it in its own stream.
    spans = pairwise(starts.tolist()) if model.spec.clock.zone else [(0, None)]
    return np.concatenate([parser.stamps.column(raw[first:end], now) for first, end in spans])


def _sorted(
    model: Hmm, stamps: Array, starts: Indices, order: Indices | None
) -> tuple[Array, Indices | None]:
    """Put each sequence in order of its stamps. Equal ones stay as they were given."""
    if np.isnan(stamps).any():
        raise Irregular
    inner = starts[(starts > 0) & (starts < len(stamps))] - 1
    spans = np.diff(stamps)
    spans[inner] = 0.0
    if len(behind := np.flatnonzero(spans < 0)):
        order = np.arange(len(stamps)) if order is None else order
        for sequence in np.unique(np.searchsorted(starts, behind, "right") - 1).tolist():
            own = slice(starts[sequence], starts[sequence + 1])
            by_time = np.argsort(stamps[own], kind="stable")
            stamps[own], order[own] = stamps[own][by_time], order[own][by_time]
        return _sorted(model, stamps, starts, order)
    if spans.max(initial=0.0) > model.longest_gap:
        raise Irregular
    return stamps, order


def _duplicates(
    model: Hmm, stamps: Array, starts: Indices, columns: Mapping[str, Any], parsed: list[Any]
) -> list[int]:
    """Return the sorted rows that plainly repeat another. Harder cases are the sequencer's."""
    within = model.spec.clock.same_within
    if within == "off" or not len(close := np.flatnonzero(abs(np.diff(stamps)) <= within)):
        return []
    rows = np.union1d(close, close + 1)
    values = [np.asarray(each[rows], np.float64).reshape(len(rows), -1) for each in parsed]
    table = np.column_stack([stamps[rows], *values, np.searchsorted(starts, rows, "right")])
    by_value = np.lexsort(np.nan_to_num(table, copy=False, nan=NOTHING).T)
    rows, table = rows[by_value], table[by_value]
    apart = np.diff(table[:, 0])
    alike = (table[1:, 1:] == table[:-1, 1:]).all(axis=1) & (apart <= within)
    first, second = rows[:-1][alike], rows[1:][alike]
    # Between two rows a held value may have changed, and gaps come in two kinds.
    same_cells = (repr(c[first].tolist()) == repr(c[second].tolist()) for c in columns.values())
    if apart[alike].any() or (model.holds and (second != first + 1).any()) or not all(same_cells):
        raise Irregular
    return list(second.tolist())


def _parsed(channel: Channel, columns: Mapping[str, NDArray[Any]]) -> Any:
    own = [columns[field] for field in channel.fields]
    if own[0].shape[1:] == (1,) and isinstance(channel.sensor, Scalar | Categorical):
        own = [own[0][:, 0]]  # as scikit-learn and hmmlearn shape one feature
    return channel.parse_column(own)


def _steps(parser: ReadingParser, raw: NDArray[Any]) -> Indices:
    if raw.ndim != 1 or raw.dtype.kind not in "iuf":
        return np.array(list(map(parser.steps, raw.tolist())), np.int64)
    distinct, places = np.unique(raw, return_inverse=True)
    return np.array(list(map(parser.steps, distinct.tolist())), np.int64)[places]


def _reports(model: Hmm, columns: Mapping[str, Any], parsed: list[Any], count: int) -> Array:
    """Return what each held sensor says on each row: a value, NOTHING, or NaN if it is down."""
    places = model.holds.places if model.holds else ()
    held = np.empty((count, len(places)))
    for reports, place in zip(held.T, places):
        channel, values = model.channels[place], parsed[place]
        if channel.depth or values.ndim != 1 or values.dtype.kind != "f":
            raise Irregular
        missing, raw = np.isnan(values), columns[channel.field].reshape(count)
        reports[:] = np.where(missing, NOTHING, values)
        worded = np.flatnonzero(missing & (raw == raw))
        reports[worded[[channel.parse(each) is not None for each in raw[worded].tolist()]]] = np.nan
    return held


def _updates(placed: Placements, starts: Indices, stamps: Array, order: Indices | None) -> Updates:
    opens, moves = placed.units != NO_MOVE, np.zeros((len(stamps), 2))
    moves[:, 0] = np.maximum(placed.units, 0.0)
    rows = np.arange(len(stamps)) if order is None else order
    return Updates(moves, np.where(opens, OPEN, FUSE), placed.entries, placed.steps, stamps, rows)


def _with_holds(model: Hmm, dataset: Dataset, placed: Placements, held: Array) -> Dataset:
    if len(placed.owners):
        blank = [each.prepare([None]).repeat(len(placed.owners), 0) for each in model.channels]
        values = _held_in(model, blank, placed.segments[:, holds.VALUES :])
        lengths = placed.segments[:, : holds.VALUES].copy()
        dataset = replace(dataset, gaps=Gaps(placed.owners, lengths, values))
    if model.spec.period:  # `held` has what each row's step counts so far
        revises = ~dataset.opens & (held != np.roll(held, 1, axis=0)).any(axis=1)
        dataset.updates.kinds[revises], held[~(dataset.opens | revises)] = REVISE, NOTHING
    return replace(dataset, values=_held_in(model, dataset.values, held)).settled(model)


def _held_in(model: Hmm, values: list[Any], held: Array) -> list[Any]:
    """Return each channel's values, with those of the held sensors taken from `held`."""
    assert model.holds
    columns = zip(model.holds.places, np.where(held == NOTHING, np.nan, held).T.copy())
    whole = np.array([0, len(held)])
    return model.holds.placed(
        [model.channels[k].transform_column(c, whole) for k, c in columns], values
    )


def has_columns(data: Any) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "columns")


def is_column(data: Any) -> bool:
    return isinstance(data, list | tuple | range) or getattr(data, "ndim", 0) > 0


def cells(column: Any) -> Any:
    """Return a column as Python's own values, with None where pandas or numpy marks a gap."""
    if hasattr(column, "notna"):
        return column.astype(object).where(column.notna(), None).tolist()
    if isinstance(column, np.ndarray):
        return (column.astype("datetime64[us]") if column.dtype.kind == "M" else column).tolist()
    return column
