"""Drawing a stream of readings from a model."""

import bisect
import itertools
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.kernels import logprob
from streamfilter.model.clocks import Cursor, Move, Reading
from streamfilter.model.hmm import Hmm
from streamfilter.model.transition import Sample
from streamfilter.model.transitions.sparse import Sparse

# Values are drawn in blocks, which start small because there may be very many streams.
_BLOCKS = (4, 16, 64, 256)
_ODDS_CACHED = 2_000_000  # numbers
_SINGLE_STEPS = 64  # a longer sparse move is drawn at once

Odds = tuple[list[int], list[float]]  # the states that may come, and their running total


class Simulator:
    """Makes any number of independent streams from one model."""

    def __init__(self, model: Hmm) -> None:
        self.model, self._transition = model, model.transition
        rows = max(1, _ODDS_CACHED // self._transition.size)
        self._odds_after: Callable[[int, Move], Odds] = lru_cache(rows)(self._pushed)

    @cached_property
    def _first(self) -> Odds:
        return _odds(self.model.prior)

    @property
    def natural_interval(self) -> float:
        """Return a time between readings, in seconds, at which the state is seen to change."""
        return self._transition.natural_interval or self.model.spec.period or 1.0

    def stream(
        self, rng: np.random.Generator, start: float, interval: float | None = None
    ) -> Iterator[Sample]:
        """Yield readings for ever, `interval` seconds apart from the time `start`."""
        interval = interval or self.natural_interval
        own = self._transition.simulate(self.model, rng, start, interval)
        return own or self._drawn(rng, start, interval)

    def _drawn(self, rng: np.random.Generator, start: float, interval: float) -> Iterator[Sample]:
        model = self.model
        path = self._path(rng, start, interval)
        # A reading needs some key, even where the model has no sensor.
        bare = {} if model.channels else {"steps": None if model.clock.timed else 1}
        memory: dict[Any, Any] = {}
        for size in itertools.chain(_BLOCKS, itertools.repeat(_BLOCKS[-1])):
            stamps, hidden, controls = zip(*itertools.islice(path, size))
            states = model.state_map.state_of(np.array(hidden, np.int64))
            columns = [channel.sample(states, rng, memory) for channel in model.channels]
            for ts, state, control, *values in zip(stamps, states.tolist(), controls, *columns):
                reading = bare | control
                for value in values:
                    reading.update(value)
                yield Sample(ts, model.states[state], reading, self._transition.truth(state))

    def _path(
        self, rng: np.random.Generator, start: float, interval: float
    ) -> Iterator[tuple[float, int, dict[str, Any]]]:
        """Yield each reading's stamp, hidden state and control, moving as the filter would."""
        place, cursor = self.model.clock.place, Cursor(origin=start)
        actions, state = self._transition.actions, _draw(rng, self._first)
        for count in itertools.count():
            ts = start + count * interval
            keys = {"action": actions[rng.integers(len(actions))]} if actions else {}
            control = self._transition.read_control(keys) if actions else None
            if move := place(cursor, Reading(ts, 1, control, [])):
                state = self._moved(state, move, rng)
            yield ts, state, keys

    def _moved(self, state: int, move: Move, rng: np.random.Generator) -> int:
        if not isinstance(self._transition, Sparse) or move[0] > _SINGLE_STEPS:
            return _draw(rng, self._odds_after(state, move))
        for _ in range(int(move[0])):
            state = self._transition.sample_next(state, int(move[1]), rng)
        return state

    def _pushed(self, state: int, move: Move) -> Odds:
        certain = np.zeros(self._transition.size)
        certain[state] = 1.0
        return _odds(logprob.decode(self.model.push(logprob.encode(certain), move)))


def _odds(probabilities: Array) -> Odds:
    possible = np.flatnonzero(probabilities)
    return possible.tolist(), np.cumsum(probabilities[possible]).tolist()


def _draw(rng: np.random.Generator, odds: Odds) -> int:
    states, totals = odds
    return states[bisect.bisect_left(totals, rng.random() * totals[-1])]
