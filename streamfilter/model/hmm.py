"""One model, compiled from its part of the config."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamfilter.common import limits
from streamfilter.common.arrays import Array, Indices
from streamfilter.common.errors import SpecError, at, suggest
from streamfilter.common.schema import digest, distribution
from streamfilter.kernels import online, transfer
from streamfilter.kernels.chain import Chain, push_once
from streamfilter.model.clocks import Clock, Move
from streamfilter.model.gaps import Gaps, Segment
from streamfilter.model.holds import Holds, holds_of
from streamfilter.model.sensor import Channel
from streamfilter.model.spec import FeedKeys, HmmSpec
from streamfilter.model.states import StateMap
from streamfilter.model.transition import Transition

RESERVED_KEYS = ("ts", "steps", "reading_id")
STALE = "stale"  # the alert that silence raises
LISTED_IN_FULL = 64
DEFAULT_TOP = 16
_REPORTING_KEYS = {
    *("predict", "lag", "buffer", "groups", "labels", "top", "path", "forecast", "shares"),
    *FeedKeys.model_fields,
}


@dataclass(frozen=True, eq=False, repr=False)
class Hmm:
    """Raises SpecError if the keys do not fit together or a parameter is lacking.

    It never changes and has no scratch space, so any number of threads may use it at once.
    """

    name: str
    spec: HmmSpec

    def __post_init__(self) -> None:
        if not self.clock.timed and self.spec.heartbeat not in (None, "off"):
            raise SpecError("needs a model that keeps time. Give it a `period`.", "heartbeat")
        # Every mistake is to be found now, and not at the first reading.
        for part in ("buffer", "prior", "holds", "stream_bytes", "horizons", "groups", "risks"):
            getattr(self, part)
        for index, source in enumerate(self.spec.sources):
            with at("sources", index):
                source.check_against(self.reading_keys)

    @cached_property
    def transition(self) -> Transition:
        return self.spec.build_transition()

    @cached_property
    def states(self) -> Sequence[str]:
        return self.transition.states

    @cached_property
    def state_index(self) -> dict[str, int]:
        return {state: index for index, state in enumerate(self.states)}

    @cached_property
    def state_map(self) -> StateMap:
        return self.transition.state_map

    @cached_property
    def clock(self) -> Clock:
        return self.transition.clock

    @cached_property
    def initial(self) -> Array:
        """`prior` or `start`, over the states that users see."""
        if self.spec.prior is not None:
            self.spec.refuse_with("prior", "start")
        if key := self.spec.first_given("prior", "start"):
            return distribution(getattr(self.spec, key), self.states, "the list", key)
        return np.full(len(self.states), 1 / len(self.states))

    @cached_property
    def prior(self) -> Array:
        """`initial`, over the hidden states."""
        return self.state_map.expand(self.initial)

    @cached_property
    def channels(self) -> tuple[Channel, ...]:
        return tuple(map(self._channel, self.spec.sensors))

    @cached_property
    def fields(self) -> tuple[str, ...]:
        """The keys of a reading that the sensors take."""
        return tuple(dict.fromkeys(field for each in self.channels for field in each.fields))

    @cached_property
    def reading_keys(self) -> dict[str, tuple[str, ...]]:
        """The keys of a reading that each sensor, field or control stands for, by its name."""
        keys = self.fields + self.transition.controls
        return {each.name: each.fields for each in self.channels} | {key: (key,) for key in keys}

    @cached_property
    def holds(self) -> Holds | None:
        return holds_of(self.spec, self.channels, self.transition)

    @cached_property
    def lag(self) -> int:
        return self.transition.default_lag if self.spec.lag is None else self.spec.lag

    @cached_property
    def buffer(self) -> int:
        if self.spec.buffer is None:
            # Beyond the lag, entries serve only late readings and the path.
            roomy = self.clock.timed or self.spec.path
            return max(self.lag + 1, self.transition.default_buffer if roomy else 0)
        if self.spec.buffer <= self.lag:
            raise SpecError(f"is too short for a lag of {self.lag}. Use lag + 1 or more.", "buffer")
        return self.spec.buffer

    @cached_property
    def slots(self) -> int:
        """Late readings need the entry before the oldest, from which that one can be redone."""
        return max(self.buffer + self.clock.timed, 2)

    @cached_property
    def longest_gap(self) -> float:
        """Where a move costs its length, a longer gap cannot be crossed exactly in bounded time."""
        return (self.transition.most_steps or math.inf) * (self.spec.period or math.inf)

    @cached_property
    def move_width(self) -> int:
        """With held sensors, a move has room for a gap's transfer matrix."""
        size, plain = self.transition.size, self.transition.move_width
        return transfer.move_width(size) if self.holds else plain

    @cached_property
    def entry_width(self) -> int:
        return online.ENTRY_HEAD + 2 * self.transition.size + self.move_width

    @cached_property
    def stream_bytes(self) -> int:
        """The memory that one stream's buffer takes."""
        needed = 8 * (self.buffer + 1) * self.entry_width
        if needed > limits.STREAM_BYTES:
            raise SpecError(
                f"would need {needed / 1e6:,.0f} MB for each stream, and the limit is "
                f"{limits.STREAM_BYTES / 1e6:,.0f} MB. Use fewer states, `lag` or `buffer`."
            )
        return needed

    @cached_property
    def horizons(self) -> tuple[list[str], Array]:
        """The predictions' names, and their rows as kernels/online.py lays them out."""
        names, rows = self.transition.horizons(self.spec.predict)
        return names, np.pad(rows, ((0, 0), (0, self.move_width - self.transition.move_width)))

    @cached_property
    def groups(self) -> dict[str, Indices]:
        return self.transition.groups() | {name: self._group(name) for name in self.spec.groups}

    @cached_property
    def risks(self) -> dict[str, Array]:
        """For each alert, each state's probability of being in its target, or reaching it."""
        return {name: self._risk(name) for name in self.spec.alerts}

    @cached_property
    def top(self) -> int:
        count = len(self.states)
        return min(self.spec.top or (count if count <= LISTED_IN_FULL else DEFAULT_TOP), count)

    @cached_property
    def fingerprint(self) -> str:
        """A short digest of everything that shapes a belief."""
        keys = self.spec.model_dump(mode="json", exclude=_REPORTING_KEYS, exclude_defaults=True)
        return digest(keys)

    @cached_property
    def states_fingerprint(self) -> str:
        return digest(self.transition.identity)

    def chain(self, longest: float) -> Chain:
        """Return the transition's chain, for moves of `move_width`."""
        chain = self.transition.chain(longest)
        return transfer.TransferChain(chain) if self.holds else chain

    def push(self, belief: Array, move: Move | Array, gap: Sequence[Segment] = ()) -> Array:
        """Return an encoded belief after a move, with the evidence of any held values on it."""
        padded, (out, spare) = np.zeros((1, self.move_width)), np.empty((2, len(belief)))
        padded[0, : len(move)] = move
        if gap:
            gaps = Gaps.of(self.channels, [(0, segment) for segment in gap])
            gaps.fold(self.transition, self.channels, padded)
        push_once(self.chain(move[0]), padded[0], np.ascontiguousarray(belief), out, spare)
        return np.asarray(out)

    def named(self, probabilities: Array) -> dict[str, float]:
        """Return every state in order or, if only the `top` are listed, those from the best."""
        if self.top == len(probabilities):
            return dict(zip(self.states, probabilities.tolist()))
        best = np.empty(self.top, np.int64)
        online.likeliest(probabilities, best)
        return {self.states[k]: p for k, p in zip(best.tolist(), probabilities[best].tolist())}

    def _channel(self, name: str) -> Channel:
        with at("sensors", name):
            channel = Channel(name, self.spec.sensors[name], self.transition)
            for field in channel.fields:
                if field in RESERVED_KEYS + self.transition.controls:
                    raise SpecError(f"{field!r} has its own meaning in a reading. Use another key.")
        return channel

    def _group(self, name: str) -> Indices:
        members = self.spec.groups[name]
        for state in members:
            if state not in self.state_index:
                cure = suggest(state, self.states)
                raise SpecError(f"unknown state {state!r}. {cure}", "groups", name)
        return np.array(sorted({self.state_index[state] for state in members}), np.int64)

    def _risk(self, name: str) -> Array:
        alert, target = self.spec.alerts[name], np.zeros(len(self.states), np.bool_)
        with at("alerts", name):
            if name == STALE:
                raise SpecError("is the name of the alert that `stale_after` raises. Use another.")
            if alert.when in self.groups:
                target[self.groups[alert.when]] = True
            elif alert.when in self.states:
                target[self.states.index(alert.when)] = True
            else:
                cure = suggest(alert.when, [*self.groups, *self.states])
                raise SpecError(f"{alert.when!r} is neither a state nor a group. {cure}", "when")
            if alert.within is None or not target.any():
                return target.astype(np.float64)
            with at("within"):
                return self.transition.reaching(target, alert.within)
