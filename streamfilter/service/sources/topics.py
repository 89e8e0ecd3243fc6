"""Topic patterns, and subscribing to several without hearing a message twice."""

import re
from collections.abc import Iterable
from itertools import combinations

from streamfilter.model.sources import CAPTURE


class Pattern:
    """A topic filter with named parts, such as `tele/{stream}/SENSOR`."""

    def __init__(self, text: str) -> None:
        self.text, self.spans_levels = text, "...}" in text
        self._parts = [name for name, _ in CAPTURE.findall(text)]
        levels = text.removesuffix("/#").split("/")
        tail = "(?:/.*)?" if text.endswith("/#") else ""
        self._match = re.compile("/".join(map(_level_regex, levels)) + tail, re.S).fullmatch

    @property
    def filter(self) -> str:
        levels: list[str] = []
        for level in self.text.split("/"):
            if "...}" in level:
                return "/".join([*levels, "#"])
            levels.append("+" if CAPTURE.search(level) else level)
        return "/".join(levels)

    def match(self, topic: str) -> dict[str, str] | None:
        """Return a matching topic's parts by name. One that comes twice is joined with a slash."""
        if (found := self._match(topic)) is None:
            return None
        parts: dict[str, str] = {}
        for name, text in zip(self._parts, found.groups()):
            parts[name] = f"{parts[name]}/{text}" if name in parts else text
        return parts

    def example(self, stream: str, sensor: str) -> str:
        """Return a topic that it matches."""
        text = "/".join("sim" if level in ("+", "#") else level for level in self.text.split("/"))
        return CAPTURE.sub(lambda found: stream if found[1] == "stream" else sensor, text)


def _level_regex(level: str) -> str:
    if level in ("+", "#"):
        return "[^/]*" if level == "+" else ".*"
    if (part := CAPTURE.search(level)) is None:
        return re.escape(level)
    inner = "(.+)" if part[2] else "([^/]+)"
    return re.escape(level[: part.start()]) + inner + re.escape(level[part.end() :])


def disjoint(filters: Iterable[str]) -> list[str]:
    """Return filters that cover these, no two of which match one topic.

    A broker may deliver a message once for each subscription that it matches.
    """
    kept = [each.split("/") for each in dict.fromkeys(filters)]
    while pair := next((pair for pair in combinations(kept, 2) if _overlap(*pair)), None):
        kept = [each for each in kept if each not in pair] + [_cover(*pair)]
    return ["/".join(each) for each in kept]


def _overlap(a: list[str], b: list[str]) -> bool:
    if a[0].startswith("$") != b[0].startswith("$"):
        return False  # no wildcard matches a leading $
    for x, y in zip(a, b):
        if "#" in (x, y):
            return True
        if x != y and "+" not in (x, y):
            return False
    return len(a) == len(b) or max(a, b, key=len)[min(len(a), len(b))] == "#"


def _cover(a: list[str], b: list[str]) -> list[str]:
    levels: list[str] = []
    for x, y in zip(a, b):
        if "#" in (x, y):
            return [*levels, "#"]
        levels.append(x if x == y else "+")
    return levels if len(a) == len(b) else [*levels, "#"]
