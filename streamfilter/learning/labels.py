"""Working out which states each label stands for."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamfilter.common.arrays import Indices, Mask
from streamfilter.common.errors import ConfigError, Failure, show, suggest
from streamfilter.common.values import NO_EVIDENCE, spelling
from streamfilter.model.hmm import Hmm
from streamfilter.offline.dataset import Dataset

UNLABELLED = -1
REST = "*"
_BLANK = {*NO_EVIDENCE, "?", "-"}
_PAIRS = (("false", "true"), ("no", "yes"), ("off", "on"))

Members = tuple[int, ...]  # states, by index


class Labels(NamedTuple):
    """A class is the states that a label allows: one state, or a group."""

    classes: list[str]
    members: Mask  # (classes, states)
    codes: Indices  # each row's class, or UNLABELLED
    assumed: dict[str, str]  # the labels whose meaning nobody gave, to tell the user

    def rows_in(self, dataset: Dataset) -> tuple[Indices, Indices]:
        """Return the rows whose labels count, in order of time, and their updates."""
        rows, updates = dataset.answered()
        counts = (self.codes[rows] != UNLABELLED) & ~np.isin(rows, dataset.ignored)
        return rows[counts], updates[counts]

    def by_entry(self, dataset: Dataset) -> Indices:
        """Return each update's class. Those on one step share a state, and its last label."""
        (rows, updates), codes = self.rows_in(dataset), np.full(len(dataset), UNLABELLED)
        codes[dataset.openers[updates]] = self.codes[rows]
        return codes[dataset.openers]

    @property
    def note(self) -> str | None:
        if not self.assumed:
            return None
        pairs = ", ".join(f"{label!r} as {name!r}" for label, name in self.assumed.items())
        return f"reading the labels {pairs}. If that is wrong, set the model's `labels`."


def read_labels(model: Hmm, raw: Sequence[Any]) -> Labels:
    """Match labels to the model's `labels`, then to its names, then by convention."""
    named: dict[str, Members] = {name: tuple(each.tolist()) for name, each in model.groups.items()}
    named |= {state: (index,) for index, state in enumerate(model.states)}
    for name in model.spec.labels.values():
        if name not in named:
            raise ConfigError(f"labels: {name!r} is no state or group. {suggest(name, named)}")
    exact = {name: name for name in named} | model.spec.labels
    loose = {spelling(label): name for label, name in exact.items()}
    texts = ["" if each is None else str(each) for each in raw]
    found = {text: exact.get(text) or loose.get(spelling(text)) for text in dict.fromkeys(texts)}
    meaning = {text: name for text, name in found.items() if name}
    unknown = [text for text in found if text not in meaning and spelling(text) not in _BLANK]
    assumed = {}
    if REST in model.spec.labels:
        meaning |= dict.fromkeys(unknown, model.spec.labels[REST])
    elif unknown:
        assumed = _conventional(model, named, meaning, unknown)
    meaning |= assumed
    if not meaning:
        raise Failure("no row has a label. Check the label column's name and contents.")
    by_members = {named[name]: name for name in meaning.values()}
    ordered = sorted(by_members)
    members = np.array([np.isin(np.arange(len(model.states)), each) for each in ordered])
    code = {text: ordered.index(named[name]) for text, name in meaning.items()}
    codes = np.array([code.get(text, UNLABELLED) for text in texts], np.int64)
    return Labels([by_members[each] for each in ordered], members, codes, assumed)


def _conventional(
    model: Hmm, named: dict[str, Members], meaning: Mapping[str, str], unknown: list[str]
) -> dict[str, str]:
    """Return what labels that name nothing must mean, adding any new class to `named`."""
    classes = _partition(model, named)
    if not meaning:
        for order in _orders(len(classes)):
            if all(spelling(text) in order for text in unknown):
                ranked = sorted(unknown, key=lambda text: order.index(spelling(text)))
                return {text: classes[order.index(spelling(text))] for text in ranked}
    elif len(matched := set(meaning.values())) == 1:
        # One name against the rest, where the rest is one state or group, or a group's outside.
        (name,) = matched
        rest = tuple(k for k in range(len(model.states)) if k not in named[name])
        other = next((each for each in named if named[each] == rest), None)
        if rest and (other or name in model.groups):
            named[other or f"not {name}"] = rest
            return dict.fromkeys(unknown, other or f"not {name}")
    raise Failure(
        f"the labels {show(unknown)} name none of {show(classes)}. Say what each means with "
        "--label-map LABEL=NAME, or under the model's `labels`. '*=NAME' covers all the rest."
    )


def _partition(model: Hmm, named: Mapping[str, Members]) -> list[str]:
    """Return what numbered labels count through: groups of sub-states, and the other states."""
    split = {
        name: named[name]
        for name in model.groups
        if all(model.states[k].startswith(f"{name}_") for k in named[name])
    }
    owner = {k: name for name, members in split.items() for k in members}
    return list(dict.fromkeys(owner.get(k, state) for k, state in enumerate(model.states)))


def _orders(count: int) -> list[Sequence[str]]:
    numbered = [[spelling(first + k) for k in range(count)] for first in (0, 1)]
    return [*numbered, *(_PAIRS if count == 2 else ())]
