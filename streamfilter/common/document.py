"""The one YAML parser: YAML 1.2 as plain data that remembers its lines.

libyaml does the parsing. The values are built here, from its events, because a config wants
what the stock loaders lack: names kept as written, limits met before any work, and the speed
to load a matrix of a million numbers.
"""

import json
import logging
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]

from streamfilter.common import limits
from streamfilter.common.errors import Place, show
from streamfilter.common.schema import Spelled
from streamfilter.common.text import Undecodable, decoded

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys((".inf", ".Inf", ".INF", "+.inf"), math.inf),
    **dict.fromkeys(("-.inf", "-.Inf", "-.INF"), -math.inf),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
}
_NUMBER = re.compile(
    r"([-+]?[0-9][0-9_]{0,300})|(0x[0-9a-fA-F]{1,64}|0o[0-7]{1,64})"
    r"|[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
)
_CORE_TAG = re.compile(r"!|tag:yaml.org,2002:(str|int|float|bool|null|map|seq)")
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
MERGE = "<<"
_PAIR = r"\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})"  # of surrogates
_ODD, _ESCAPE = re.compile(rf"[\t\xa0]|{_PAIR}"), re.compile(rf"{_PAIR}|\\.")
_INDENT, _BLANKS = re.compile(r"^[ \t\xa0]+", re.M), str.maketrans({"\t": "  ", "\xa0": " "})
_INDENTED = {
    blanks: re.compile(rf"^[ \t\xa0]*[{blanks}][ \t\xa0]*[^\s#]", re.M)
    for blanks in ("\t", " \xa0")
}

log = logging.getLogger(__name__)


class Malformed(Exception):
    def __init__(self, line: int, problem: str) -> None:
        self.line, self.problem = line, problem


class Document:
    """Raises Malformed."""

    def __init__(self, text: str) -> None:
        self.text = text = _plainly_spaced(text)
        self.data: Any = None
        self._lines: dict[int, Any] = {}  # by a container's id: the line of each key or item
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # value, size, depth
        self._values = self._deepest = 0
        self._events = self._parse()
        try:
            self._read_stream()
        except yaml.MarkedYAMLError as error:
            raise _syntax(error) from None
        except yaml.reader.ReaderError as error:
            line = text.encode()[: error.position].count(b"\n") + 1
            raise Malformed(line, "has a control character. Remove it.") from None

    def line(self, place: Place) -> int:
        """Return the line of the deepest part of `place` that the file has."""
        line, value = 0, self.data
        for key in place:
            try:
                line, value = self._lines[id(value)][key], value[key]
            except (LookupError, TypeError):
                break
        return line + 1

    def _parse(self) -> Iterator[Any]:
        return yaml.parse(self.text, yaml.CBaseLoader)  # type: ignore[no-any-return]

    def _read_stream(self) -> None:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (value := self._node(event, 0)) is not None:
                if self.data is not None:
                    raise _at(event, "starts a second document. Remove the `---` above it.")
                self.data = value

    def _node(self, event: Any, depth: int) -> Any:
        if type(event) is yaml.AliasEvent:
            if event.anchor not in self._anchors:
                cure = "Define it above, outside the value that uses it."
                raise _at(event, f"*{event.anchor} names no anchor. {cure}")
            value, size, height = self._anchors[event.anchor]
            self._count(event, size, depth + height)
            return value
        if event.tag and not _CORE_TAG.fullmatch(event.tag):
            raise _at(event, f"has the tag {show(event.tag)}, which means nothing here. Remove it.")
        before, deepest, self._deepest = self._values, self._deepest, 0
        self._count(event, 1, depth)
        if type(event) is yaml.ScalarEvent:
            value = _scalar(event)
        elif type(event) is yaml.SequenceStartEvent:
            value = self._sequence(depth + 1)
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - before, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _count(self, event: Any, values: int, depth: int) -> None:
        self._values += values
        if self._values > limits.CONFIG_VALUES:
            raise _at(
                event,
                f"holds over {limits.CONFIG_VALUES:,} values once its aliases are expanded. "
                "Use fewer aliases, or sparse rows.",
            )
        if depth > self._deepest:
            self._deepest = depth
            if depth > limits.NESTING:
                raise _at(event, f"nests more than {limits.NESTING} levels. Check its brackets.")

    def _sequence(self, depth: int) -> list[Any]:
        items, lines = [], []
        while type(event := next(self._events)) is not yaml.SequenceEndEvent:
            lines.append(event.start_mark.line)
            items.append(self._node(event, depth))
        self._lines[id(items)] = lines
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        pairs: dict[str, Any] = {}
        lines: dict[str, int] = {}
        while type(event := next(self._events)) is not yaml.MappingEndEvent:
            key = key_of(event, self._node(event, depth))
            if key in lines:
                raise _at(event, f"repeats the key {show(key)} of line {lines[key] + 1}. Keep one.")
            lines[key] = event.start_mark.line
            value = self._node(next(self._events), depth)
            if key != MERGE:
                pairs[key] = value
                continue
            for merged in value if isinstance(value, list) else [value]:
                if not isinstance(merged, dict):
                    raise _at(event, f"merges {show(merged)}. Give `<<` a mapping.")
                for name in merged:
                    pairs.setdefault(name, merged[name])
        self._lines[id(pairs)] = dict.fromkeys(pairs, lines.get(MERGE)) | lines
        return pairs


def read_document(raw: bytes, path: Path) -> Document:
    """Parse the bytes of a file, or raise Malformed."""
    try:
        text, _, _, warning = decoded(raw)
    except Undecodable as error:
        raise Malformed(1, f"{error}. Save it as UTF-8.") from None
    if warning:
        log.warning("%s: %s. If that is wrong, save it as UTF-8.", path, warning)
    return Document(text)


def _plainly_spaced(text: str) -> str:
    """Undo what editors and web pages do to the space between values. Values keep their meaning."""
    text = re.sub(r"\r\n?", "\n", text)
    if not _ODD.search(text):
        return text
    text = _INDENT.sub(lambda indent: indent[0].translate(_BLANKS), _unless_mixed(text))
    # Tokens are found in a copy that libyaml can scan, with every character in its place.
    masked, parts, done = _ODD.sub(lambda odd: " " if len(odd[0]) == 1 else "x" * 12, text), [], 0
    with suppress(yaml.YAMLError):  # the parser will meet the same mistake
        for token in yaml.scan(masked, yaml.CBaseLoader):
            if type(token) is yaml.ScalarToken:
                start, end = token.start_mark.index, token.end_mark.index
                value = text[start:end]
                value = _ESCAPE.sub(_as_yaml, value) if token.style == '"' else value
                parts += [masked[done:start], value]
                done = end
    return "".join([*parts, masked[done:]])


def _unless_mixed(text: str) -> str:
    if (tab := _INDENTED["\t"].search(text)) and _INDENTED[" \xa0"].search(text):
        raise Malformed(
            text.count("\n", 0, tab.end()) + 1,
            "is indented with a tab, and other lines with spaces. Use spaces throughout.",
        )
    return text


def _as_yaml(escape: re.Match[str]) -> str:
    """JSON is YAML 1.2, but libyaml does not know its way of escaping an emoji."""
    return str(json.loads(f'"{escape[0]}"')) if len(escape[0]) > 2 else escape[0]


def _scalar(event: Any) -> Any:
    """Resolve as YAML 1.2's core schema does, where `on`, `no` and dates are text."""
    text = event.value
    if event.tag in _TEXT_TAGS or (event.style and not event.tag):
        return text
    number = _NUMBER.fullmatch(text)
    if not number:
        return _WORDS.get(text, text)
    if number[1] or number[2]:
        value: float = int(text.replace("_", ""), 0 if number[2] else 10)
    else:
        value = float(text)
    return value if repr(value) == text else Spelled.of(value, text)


def key_of(event: Any, value: Any) -> str:
    if isinstance(value, dict | list):
        raise _at(event, f"has {show(value)} where a key belongs. Check its brackets and colons.")
    return str(value).lower() if isinstance(value, bool) else str(getattr(event, "value", value))


def _at(event: Any, problem: str) -> Malformed:
    return Malformed(event.start_mark.line + 1, problem)


def _syntax(error: Any) -> Malformed:
    line = error.problem_mark.line + 1
    opened = error.context_mark.line + 1 if error.context_mark else line
    # A bracket or quote that is never closed is noticed far below the mistake.
    if opened < line and re.search("flow|quoted|simple key", error.context):
        line = opened
    return Malformed(
        line,
        f"is not valid YAML: {error.problem}. Check the brackets, quotes, colons and "
        "indentation of this line and the one above.",
    )
