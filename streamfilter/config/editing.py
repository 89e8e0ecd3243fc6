"""Changing the data in YAML text, and nothing else: comments, order and layout stay."""

import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml  # type: ignore[import-untyped]

from streamfilter.common.document import MERGE, Document, key_of
from streamfilter.common.schema import as_text

# Text that no version of YAML reads as anything else.
_BARE = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[^\W\d][\w./-]*")

Edit = tuple[int, int, str]  # from, to, and what goes there


@dataclass
class _Span:
    event: Any  # the one that begins it
    value: Any = None
    end: int = 0
    children: list["_Span"] = field(default_factory=list)  # of a mapping: keys and values in turn

    @property
    def start(self) -> int:
        return int(self.event.start_mark.index)

    @property
    def is_block(self) -> bool:
        return bool(self.children) and not self.event.flow_style

    def anchors(self) -> Iterator[str]:
        if self.event.anchor and type(self.event) is not yaml.AliasEvent:
            yield self.event.anchor
        for child in self.children:
            yield from child.anchors()


class Editor(Document):
    """A document that also knows where each of its values is written."""

    def __init__(self, text: str, order: Sequence[str] = ()) -> None:
        """A new key goes after the last one before it in `order`, or else at the end."""
        self._order, self._open = list(order), [_Span(None)]
        self._changed: set[str] = set()  # anchors whose aliases must now be written out
        super().__init__(text)

    def rewritten(self, data: Any) -> str:
        """Return the text with as few changes as make it read as `data`."""
        root = next(node for node in self._open[0].children if node.value is self.data)
        parts, done = [], 0
        for start, end, text in sorted(self._edits(root, data, None), key=lambda edit: edit[:2]):
            parts += [self.text[done:start], text]
            done = end
        return "".join([*parts, self.text[done:]])

    def _parse(self) -> Iterator[Any]:
        for event in super()._parse():
            self._last = event
            yield event

    def _node(self, event: Any, depth: int) -> Any:
        self._open[-1].children.append(node := _Span(event))
        self._open.append(node)
        node.value = super()._node(event, depth)
        node.end = node.children[-1].end if node.is_block else self._last.end_mark.index
        # A block of text takes the line ends after it.
        node.end -= len(own := self.text[node.start : node.end]) - len(own.rstrip("\n"))
        return self._open.pop().value

    def _edits(self, node: _Span, new: Any, indent: int | None) -> list[Edit]:
        """`indent` is the column of the node's key, if that is in a block."""
        old, children = node.value, node.children
        edits: list[Edit] | None
        if type(node.event) is yaml.AliasEvent:
            edits = None if node.event.anchor in self._changed or not _same(old, new) else []
        elif isinstance(old, dict) and isinstance(new, dict) and old.keys() & new.keys():
            edits = self._mapping_edits(node, new)
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            edits = [edit for pair in zip(children, new) for edit in self._edits(*pair, None)]
        else:
            edits = [] if _same(old, new) else None
        if edits is None:
            self._changed.update(node.anchors())
            return [self._replaced(node, new, indent)]
        if node.event.anchor and not _same(old, new):
            self._changed.add(node.event.anchor)
        return edits

    def _mapping_edits(self, node: _Span, new: dict[str, Any]) -> list[Edit]:
        keys, values = node.children[::2], node.children[1::2]
        indent = keys[0].event.start_mark.column if node.is_block else None
        edits, kept = [], {}
        for index, (key, value) in enumerate(zip(keys, values)):
            if (name := key_of(key.event, key.value)) in new or name == MERGE:
                kept[name] = value
                edits += self._edits(key, key.value, None)
                own = self._edits(value, new.get(name, value.value), indent)
                bare = own and ":" not in self.text[key.end : value.start]  # as in {mean, sd}
                edits += [(key.end, key.end, f": {own[0][2]}")] if bare else own
                continue
            self._changed.update(key.anchors(), value.anchors())
            if node.is_block and (kept or self._begins_line(keys[0])):
                edits.append((self.text.rfind("\n", 0, key.start), self._line_end(value.end), ""))
            elif kept:
                edits.append((values[index - 1].end, value.end, ""))
            else:
                edits.append((key.start, keys[index + 1].start, ""))
        # What comes from a merge cannot be changed there, but it can be overridden.
        merged = kept[MERGE].value if MERGE in kept else []
        inherited = ChainMap(*merged) if isinstance(merged, list) else merged
        for name, item in (new | dict.fromkeys(inherited.keys() - new.keys())).items():
            if name in kept or (name in inherited and _same(inherited[name], item)):
                continue
            before = self._order[: self._order.index(name)] if name in self._order else []
            after = kept[([each for each in kept if each in before] or [*kept])[-1]].end
            if indent is None:
                edits.append((after, after, f", {flow(name)}: {flow(item)}"))
            else:
                end = self._line_end(after)
                edits.append((end, end, block({name: item}, indent)))
        return edits

    def _replaced(self, node: _Span, new: Any, indent: int | None) -> Edit:
        if indent is not None and not _is_flat(new):
            start = len(self.text[: node.start].rstrip())
            return start, node.end, block(new, indent + 2)
        # A block list may stand in its key's own column, and an empty value right after the colon.
        level = node.event.start_mark.column == indent or self.text[node.start - 1] == ":"
        return node.start, node.end, " " * level + flow(new)

    def _begins_line(self, node: _Span) -> bool:
        return self.text[: node.start].rstrip(" ").endswith("\n")

    def _line_end(self, place: int) -> int:
        return end if (end := self.text.find("\n", place)) >= 0 else len(self.text)


def _same(old: Any, new: Any) -> bool:
    return old is new or (as_text(old) if isinstance(new, str) else old) == new


def _is_flat(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(each, float) for each in value.values())
    return not (isinstance(value, list) and any(isinstance(each, dict | list) for each in value))


def block(value: dict[str, Any] | list[Any], indent: int = 0) -> str:
    """Return lines, each after a newline. An innermost list or mapping takes one line."""
    items = value.items() if isinstance(value, dict) else [(None, each) for each in value]
    return "".join(
        f"\n{' ' * indent}{'-' if key is None else flow(key) + ':'}"
        + (f" {flow(item)}" if _is_flat(item) else block(item, indent + 2))
        for key, item in items
    )


def flow(value: Any) -> str:
    """Return a value on one line."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{flow(key)}: {flow(each)}' for key, each in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(flow, value))}]"
    if isinstance(value, str):
        if _BARE.fullmatch(value):
            return value
        return str(yaml.dump(value, default_style='"', allow_unicode=True, width=1 << 30)).strip()
    if type(value) is float:
        # 1.0e-12 is a number to readers of YAML 1.1 too.
        return re.sub(r"^(-?\d)e", r"\1.0e", repr(value)).replace("inf", ".inf")
    return "null" if value is None else str(as_text(value))
