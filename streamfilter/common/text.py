"""The text of a file that a person saved."""

import re
from typing import NamedTuple

from bs4.dammit import UnicodeDammit

# What editors and spreadsheets write, where no byte-order mark says otherwise.
_ENCODINGS = ("utf-8", "cp1252")
# Cyrillic, Greek and the like, read as Windows-1252, come out as words of accented letters alone.
_GARBLED = re.compile(r"\b[^\W\d\x00-\xbf]{2,}\b")


class Undecodable(ValueError):
    pass


class Decoded(NamedTuple):
    text: str
    encoding: str
    skipped: int  # the bytes of a byte-order mark
    warning: str | None  # if the encoding is a guess that may be wrong


def decoded(raw: bytes) -> Decoded:
    """Raise Undecodable rather than give text that is plainly not what was written."""
    found = UnicodeDammit(raw, user_encodings=_ENCODINGS)
    text, encoding = found.unicode_markup or "", found.original_encoding or "utf-8"
    known = encoding.startswith("utf") or (encoding == "cp1252" and not _GARBLED.search(text))
    if text and (found.contains_replacement_characters or not known):
        raise Undecodable("is not text in UTF-8, UTF-16 or Windows-1252")
    warning = None
    if encoding == "cp1252":
        sample = re.search(r"\w{0,20}[^\x00-\x7f]\w{0,20}", text)
        warning = f"is not UTF-8, and was read as Windows-1252, as in {sample and sample[0]!r}"
    return Decoded(text, encoding, len(raw) - len(found.markup), warning)
