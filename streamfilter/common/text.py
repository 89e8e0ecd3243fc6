"""The text of a file that a person saved."""

import re
from typing import NamedTuple

from bs4.dammit import UnicodeDammit

# What editors and spreadsheets write, where no byte-order mark says otherwise.
_ENCODINGS = ("utf-8", "cp1252")
_WORD = re.compile(r"[^\W\d_]+")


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
    skipped = len(raw) - len(found.markup)
    if not text or (encoding.startswith("utf") and not found.contains_replacement_characters):
        return Decoded(text, encoding, skipped, None)
    # Cyrillic, Greek and the like, read as Windows-1252, are words of accented letters alone.
    words = [word for word in _WORD.findall(text) if not word.isascii()]
    garbled = sum(len(word) for word in words if len(word) > 2 and min(word) > "\xbf")
    if encoding != "cp1252" or skipped or 2 * garbled > sum(map(len, words)):
        raise Undecodable("is not text in UTF-8, UTF-16 or Windows-1252")
    sample = f", as in {words[0][:40]!r}" if words else ""
    return Decoded(text, encoding, 0, f"is not UTF-8, and was read as Windows-1252{sample}")
