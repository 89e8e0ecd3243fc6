"""From a path and some models to rows, whatever the file's format."""

import gzip
import io
import itertools
import re
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from streamfilter.common.errors import Failure, Rejected, SpecError
from streamfilter.common.text import Undecodable, decoded
from streamfilter.common.values import NO_EVIDENCE, is_missing
from streamfilter.io.json_lines import read_json_lines
from streamfilter.io.layout import DataFile, Wanted, ahead_of
from streamfilter.io.table import read_table
from streamfilter.model.hmm import Hmm
from streamfilter.model.spec import HmmSpec
from streamfilter.model.stamps import StampReader
from streamfilter.stream.recording import Row

# Longer than any reading may be, but short enough that a file with no line ends is refused.
LINE_CHARACTERS = 4 << 20
_JSON_START = re.compile(r"\s*(\{|\[\s*([{\d\]-]|$))")
_INDENTED = re.compile(r"\s*(\[?\s*\{|\[|\[\s*\{.*,)\s*")
_JSON_SUFFIX = re.compile(r"\.(jsonl|ndjson|json)(\.gz)?$", re.IGNORECASE)


def wanted_by(models: Mapping[str, Hmm | HmmSpec], label: str | None) -> Wanted:
    sensors: dict[str, None] = {}
    controls: dict[str, None] = {}
    symbols: set[str] = set()
    timed = False
    for model in models.values():
        spec = model.spec if isinstance(model, Hmm) else model
        timed |= spec.period is not None or spec.rates is not None
        # A model that is yet to be fitted has no transition.
        with suppress(SpecError):
            transition = model.transition if isinstance(model, Hmm) else spec.build_transition()
            controls.update(dict.fromkeys(transition.controls))
            timed |= transition.clock.timed
        for name, sensor in spec.sensors.items():
            keys = sensor.keys(name)
            sensors.update(dict.fromkeys(keys))
            if sensor.type == "categorical":
                symbols.update(keys)
    # A grid is fitted to a survey, whose rows say where they were taken.
    positions = ("x", "y") if isinstance(model, HmmSpec) and model.grid else ()
    return Wanted(
        tuple(sensors),
        tuple(controls),
        ("steps", "reading_id", *positions),
        frozenset(symbols),
        timed,
        spec.period,
        spec.clock,
        label,
    )


def read_rows(source: DataFile, text: TextIO, unrouted: Exception | None) -> Iterator[Row]:
    lines = _bounded(source, text)
    head = []
    for line in lines:
        head.append(line)
        if line.strip():
            is_json = _JSON_START.match(line) or _JSON_SUFFIX.search(source.name)
            if unrouted and not is_json:
                raise unrouted
            lines = itertools.chain(head, lines)
            if is_json:
                rows = read_json_lines(source, lines, bool(_INDENTED.fullmatch(line)))
            else:
                rows = read_table(source, lines)
            return _stamped(source, rows) if source.wanted.timed else rows
    source.warn(f"{source.name}: is empty.")
    return iter(())


def _stamped(source: DataFile, rows: Iterator[Row]) -> Iterator[Row]:
    """Hold rows to their stamps: the present, amid the past, would make all the rest too late."""
    clock = source.wanted.clock
    arrivals = StampReader(clock) if clock.use == "arrival" else None
    [rows] = itertools.tee(rows, 1)
    has_stamps: bool | None = None
    for row in rows:
        try:
            if not row.recorded:
                if (stamp := _stamp_of(row)) is not None:
                    has_stamps = True
                elif has_stamps is None:
                    later = () if source.live else ahead_of(rows)
                    has_stamps = any(_stamp_of(each) is not None for each in later)
                    if not has_stamps:
                        source.warn(f"{source.name}: has no ts, and the model is timed.")
                if stamp is None and has_stamps:
                    raise Rejected("bad_stamp", "it has no ts, though other rows have")
                if arrivals:
                    row.arrival = arrivals.read(stamp, time.time())
        except Rejected as error:
            source.reject(row.file, row.line, error.detail)
        else:
            yield row


def _stamp_of(row: Row) -> Any:
    stamp = row.reading.get("ts") if type(row.reading) is dict else None
    blank = stamp.strip().lower() in NO_EVIDENCE if type(stamp) is str else is_missing(stamp)
    return None if blank else stamp


def _bounded(source: DataFile, text: TextIO) -> Iterator[str]:
    read = text.readline
    while line := read(LINE_CHARACTERS):
        if len(line) == LINE_CHARACTERS:
            raise Failure(
                f"{source.name}: has a line of over {LINE_CHARACTERS:,} characters. "
                "Put each reading on a line of its own."
            )
        yield line


STANDARD_INPUT = "-"
SAMPLE_BYTES = 1 << 20  # from which the encoding is told
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"SQLite format", b"\x1f\x8b")


class _Pipe(io.RawIOBase):
    """Makes a call before each read, since any read may wait a long time."""

    def __init__(self, raw: io.FileIO, before_waiting: Callable[[], None]) -> None:
        self._raw, self._before_waiting = raw, before_waiting

    def close(self) -> None:
        self._raw.close()
        super().close()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._before_waiting()
        return self._raw.readinto(buffer)


@contextmanager
def opened(
    path: str,
    name: str,
    encoding: str | None,
    before_waiting: Callable[[], None],
    warn: Callable[[str], None],
) -> Iterator[TextIO]:
    """Open a file as text. What goes wrong in reading it becomes a Failure."""
    try:
        with io.BufferedReader(_raw(path, before_waiting), SAMPLE_BYTES) as binary:
            sample = binary.peek()
            if sample.startswith(_NOT_TEXT):
                raise Failure(f"{name}: is a workbook or an archive. Save it as CSV.")
            if not encoding:
                _, encoding, skipped, warning = decoded(_whole_lines(sample))
                binary.read(skipped)
                if warning:
                    warn(f"{name}: {warning}. If that is wrong, name its --encoding.")
            yield io.TextIOWrapper(binary, encoding, newline="")
    except (UnicodeError, Undecodable) as error:
        problem = f"is not all in {encoding} ({error})" if encoding else error
        raise Failure(
            f"{name}: {problem}. Name its encoding, as in --encoding cp1251, or save it as UTF-8."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise Failure(
            f"{name}: cannot be read: {getattr(error, 'strerror', '') or error}."
        ) from None


def _whole_lines(sample: bytes) -> bytes:
    """A sample may end inside a character, but a line does not. UTF-16 has bytes in pairs."""
    end = max(sample.rfind(b"\n"), sample.rfind(b"\r"))
    return sample[: end - end % 2 * (b"\0" in sample)] if end > 0 else sample


def _raw(path: str, before_waiting: Callable[[], None]) -> Any:
    if path.lower().endswith(".gz"):
        return gzip.open(path)
    raw = io.FileIO(0, closefd=False) if path == STANDARD_INPUT else io.FileIO(path)
    return raw if raw.seekable() else _Pipe(raw, before_waiting)
