"""Numbers as spreadsheets write them: 1.234,5 and 1,234.5 and 1 234,5."""

import re
import unicodedata
from collections.abc import Callable, Iterator

from streamfilter.common.errors import Rejected, show
from streamfilter.io.rows import DecimalMark

# A spreadsheet's way to say that it has no value. Its other errors are rejected.
_NOT_AVAILABLE = ("#N/A", "#NV")
_MARKS = {"point": ".", "comma": ","}
_GAPS = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")
_SHAPES = {
    mark: re.compile(
        rf"[+-]?(?:\d*|[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+)(?:[{mark}]\d+)?(?:[eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


class Ambiguous(Exception):
    """A value that reads in two ways, where nothing else in its file tells which."""


def _readings(text: str) -> dict[str, float]:
    """Return the value of a text under each decimal mark that it makes sense with."""
    plain = unicodedata.normalize("NFKC", text).strip().replace("\u2212", "-")
    plain = _GAPS.sub("", plain)
    if not any(map(str.isdecimal, plain.lower().partition("e")[0])):
        return {}
    return {
        mark: float(plain.replace("," if mark == "." else ".", "").replace(",", "."))
        for mark, shape in _SHAPES.items()
        if shape.fullmatch(plain)
    }


class Numbers:
    """Reads one file's numbers. The first that shows its decimal mark settles it for the file."""

    def __init__(
        self, stated: DecimalMark | None, separator: str, ahead: Callable[[], Iterator[str]]
    ) -> None:
        """`ahead` gives the numeric cells to come, without using them up."""
        self._mark = _MARKS[stated] if stated else None
        self._separator, self._ahead = separator, ahead
        self._assumed: str | None = None  # a value whose point was taken for a decimal point

    def read(self, text: str) -> float | str | None:
        """Return a number, None for a blank, and other text as it is, for the sensor to judge."""
        if self._mark == "." or "." not in text:
            try:
                return float(text)
            except ValueError:
                pass
        elif self._assumed and len(text) - text.rfind(".") == 4:
            # Like the value assumed, this one cannot settle anything.
            try:
                return float(text)
            except ValueError:
                pass
        return self._spelled(text.strip())

    def _spelled(self, text: str) -> float | str | None:
        if not text or text in _NOT_AVAILABLE:
            return None
        values = _readings(text)
        if not values:
            return text
        if len(values) == 2 and values["."] == values[","]:
            return values["."]
        mark = self._mark or self._settle(text, values)
        if mark not in values and "." in text and "," in text:
            raise Rejected("bad_value", f"{show(text)} has another decimal mark than its file")
        return values.get(mark, next(iter(values.values())))

    def _settle(self, text: str, values: dict[str, float]) -> str:
        if len(values) == 1:
            [self._mark] = values
            if self._mark == "," and self._assumed:
                raise _ambiguous(self._assumed, f", since {show(text)} has a decimal comma")
            return self._mark
        usual = "." in text and self._separator != ";"
        # A file separated by commas has decimal points, short of proof to the contrary.
        if not (usual and (self._assumed or self._separator == ",")):
            for later in map(_readings, self._ahead()):
                if len(later) == 1:
                    return self._settle(text, later)
        if not usual:
            raise _ambiguous(text, "")
        self._assumed = self._assumed or text
        return "."


def _ambiguous(text: str, why: str) -> Ambiguous:
    values = _readings(text)
    return Ambiguous(
        f"{show(text)} could be {values['.']:g} or {values[',']:g}{why}. "
        "Say which with --decimal point or --decimal comma."
    )
