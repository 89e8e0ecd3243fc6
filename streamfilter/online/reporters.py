"""The parts of a result that a config asks for: `path`, `forecast` and `shares`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.kernels import logprob
from streamfilter.kernels.online import Entries, Ring
from streamfilter.model.clocks import Cursor
from streamfilter.model.hmm import Hmm
from streamfilter.model.sensor import log_likelihoods
from streamfilter.model.transition import Estimate, Fields, Reporter
from streamfilter.offline.decoding import Decoder, gaps_undecodable, undecodable
from streamfilter.offline.forward_backward import Chunk


def reporters_of(model: Hmm) -> list[Reporter]:
    spec = model.spec
    wanted = (spec.path and not undecodable(model), spec.forecast, spec.shares)
    kinds: list[Callable[[Hmm], Reporter]] = [BestPath, Forecast, Shares]
    asked = [kind(model) for kind, yes in zip(kinds, wanted) if yes]
    return [*asked, *model.transition.reporters(model)]


class BestPath(Reporter):
    """The most likely states of the buffer's entries, given every reading of the epoch."""

    def __init__(self, model: Hmm) -> None:
        self._model, self._decoder = model, Decoder(model.transition, model.move_width)
        self._stops_at_gaps = bool(gaps_undecodable(model, steps=np.inf))

    def report(self, estimate: Estimate, fields: Fields) -> None:
        fields["path"] = self.of(estimate.ring.latest(self._model.buffer))

    def of(self, entries: Entries) -> list[str]:
        """Return a state for each entry, or for those since a gap that no path can cross."""
        if not len(entries.moves):
            return []
        first = np.flatnonzero(entries.moves[:, 0] > 1).max(initial=0) if self._stops_at_gaps else 0
        # The oldest entry's belief already holds its move, its evidence and all before it.
        moves, log_lik = entries.moves[first:].copy(), logprob.logs_of(entries.evidence[first:])
        moves[0], log_lik[0] = 0.0, 0.0
        chain, starts = self._model.chain(moves[:, 0].max()), np.array([0, len(moves)])
        chunks = [(Chunk(slice(0, len(moves)), slice(0, 1), starts), log_lik)]
        path = self._decoder.decode(chain, entries.beliefs[first, None], starts, moves, chunks)
        return [self._model.states[state] for state in path.states.tolist()]


class Forecast(Reporter):
    """What each sensor will say one time step ahead, from the whole belief."""

    def __init__(self, model: Hmm) -> None:
        made = {each.name: each.sensor.forecaster(model.transition) for each in model.channels}
        self._model, self._forecasters = model, {name: each for name, each in made.items() if each}
        ahead = model.clock.default_horizons  # none for odometry, whose next move is not known
        self._units = model.clock.horizon(ahead[0])[0] if ahead else 0.0

    def report(self, estimate: Estimate, fields: Fields) -> None:
        model, belief, units = self._model, logprob.encode(estimate.filtered), self._units
        if model.state_map.hidden > len(belief):  # what is hidden matters too
            belief = estimate.ring.entry().beliefs
            if estimate.cursor.entries:
                units += model.clock.elapsed(estimate.cursor, estimate.ts)[0]
        ahead = model.state_map.show(model.push(belief, (units,)))
        fields["forecast"] = {name: each(ahead) for name, each in self._forecasters.items()}


class Shares(Reporter):
    """How far each sensor's last value alone would move the belief, as shares that sum to 1."""

    def __init__(self, model: Hmm) -> None:
        self._model = model

    def report(self, estimate: Estimate, fields: Fields) -> None:
        if estimate.values is not None:
            shares = self.of(estimate.ring, estimate.values)
            fields["shares"] = dict.fromkeys(shares, 0.0) if estimate.impossible else shares

    def coast(self, cursor: Cursor, fields: Fields) -> None:
        fields["shares"] = None

    def of(self, ring: Ring, values: list[Any]) -> dict[str, float]:
        """Distance is the Kullback-Leibler divergence from the newest step's prediction."""
        model = self._model
        hidden = logprob.logs_of(model.push(ring.entry(1).beliefs, ring.entry().moves))
        predicted, distances = np.logaddexp.reduce(model.state_map.split(hidden)), {}
        for channel, value in zip(model.channels, values):
            [log_lik] = log_likelihoods([channel], [channel.prepare([value])], 1, len(predicted))
            distances[channel.name] = _divergence(predicted, log_lik)
        total = sum(distances.values()) or 1.0
        return {name: distance / total for name, distance in distances.items()}


def _divergence(log_prior: Array, log_lik: Array) -> float:
    possible = log_prior + log_lik > logprob.ZERO
    if not possible.any():
        return 0.0
    log_prior, log_lik = log_prior[possible], log_lik[possible] - log_lik[possible].max()
    gains = log_lik - np.logaddexp.reduce(log_prior + log_lik)
    distance = float(np.exp(np.minimum(log_prior + gains, 0.0)) @ gains)
    return min(distance, 1e300) if distance > 1e-12 else 0.0  # less is rounding
