"""A number with several modes in each state: a weighted sum of Gaussians."""

from collections.abc import Iterable
from statistics import NormalDist
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from streamfilter.common.arrays import Array, Indices
from streamfilter.common.errors import SpecError
from streamfilter.common.schema import PerState, Probability, in_order, total_of
from streamfilter.kernels.densities import add_mixed
from streamfilter.model.sensor import TAIL, Scorer
from streamfilter.model.sensors.estimates import LEAST_PROBABILITY, shares, weighted_quantiles
from streamfilter.model.sensors.gaussian import (
    normal_estimate,
    normal_log_tail,
    normal_scorer,
)
from streamfilter.model.sensors.learnable import Parameters
from streamfilter.model.sensors.numeric import Scalar, Spread
from streamfilter.model.transition import Transition

MOST_COMPONENTS = 64


class Mixture(Scalar):
    parameters = ("weights", "mean", "sd")

    type: Literal["gaussian_mixture"]
    components: Annotated[int, Field(ge=1, le=MOST_COMPONENTS, strict=True)] = 2
    """How many Gaussians `fit` gives each state, where no parameter shows it."""
    weights: PerState[Annotated[list[Probability], Field(max_length=MOST_COMPONENTS)]] | None = None
    """Each component's share, indexed [state][component]."""
    mean: PerState[list[float]] | None = None
    sd: PerState[list[Spread]] | None = None

    def tables(self, space: Transition) -> Array:
        """Return (3, components, states): weights, means and sds. Spare ones have no weight."""
        given = [in_order(self.given(name), space.states, name) for name in self.parameters]
        tables = np.zeros((3, max(map(len, given[0])), len(space.states)))
        tables[2] = 1.0
        for k, (state, weights, mean, sd) in enumerate(zip(space.states, *given)):
            if not len(weights) == len(mean) == len(sd):
                raise SpecError(
                    f"gives {state!r} {len(weights)} weights, {len(mean)} means and {len(sd)} "
                    "sds. Give one of each for every component."
                )
            total = total_of(weights, f"row {state!r}", "weights")
            tables[:, : len(mean), k] = np.divide(weights, total), mean, sd
        return tables

    def values_of(self, space: Transition) -> dict[str, Array]:
        return {name: table.T for name, table in zip(self.parameters, self.tables(space))}

    def moments(self, space: Transition) -> tuple[Array, Array]:
        weights, means, sds = self.tables(space)
        mean = (weights * means).sum(axis=0)
        return mean, np.sqrt((weights * (sds**2 + (means - mean) ** 2)).sum(axis=0))

    def in_range(self, space: Transition) -> Scorer:
        tables = self.tables(space)
        score_components = _component_scorer(tables)

        def score(values: Array, out: Array) -> None:
            parts = np.zeros((len(values), tables[0].size))
            score_components(values, parts)
            add_mixed(parts.reshape(-1, *tables[0].shape), values, out)

        return score

    def log_tail(self, space: Transition, side: int, limit: float) -> Array:
        weights, mean, sd = self.tables(space)
        with np.errstate(divide="ignore"):
            tails = np.log(weights) + normal_log_tail(mean, sd, side, limit)
        return np.asarray(np.logaddexp.reduce(tails, axis=0))

    def quantiles(self, space: Transition) -> tuple[Array, Array]:
        """Each component has its own, so that the valleys between them are not expected."""
        weights, mean, sd = self.tables(space).reshape(3, -1)
        used = weights > 2 * TAIL
        reach = sd[used] * [NormalDist().inv_cdf(1 - TAIL / each) for each in weights[used]]
        return mean[used] - reach, mean[used] + reach

    def draw(self, space: Transition, states: Indices, rng: np.random.Generator) -> Array:
        weights, mean, sd = self.tables(space)
        chosen = rng.multinomial(1, weights.T[states]).argmax(axis=1)
        return np.asarray(rng.normal(mean[chosen, states], sd[chosen, states]))

    def free_parameters(self, space: Transition) -> int:
        return 3 * int(np.count_nonzero(self.tables(space)[0])) - len(space.states)

    def placeholders(self, count: int, raw: Iterable[Any]) -> Parameters:
        ones = np.ones((count, self.width(self.components)))
        return {"weights": ones / ones.shape[1], "mean": ones, "sd": ones}

    def guess(self, space: Transition, values: Array, weights: Array, floor: Array) -> Parameters:
        components = len(self.tables(space)[0])
        levels = np.append((np.arange(components) + 0.5) / components, [0.07, 0.93])
        quantiles = weighted_quantiles(values, weights, levels)
        means, sd = quantiles[:, :-2], (quantiles[:, -1] - quantiles[:, -2]) / (3 * components)
        # Unequal widths part components whose means coincide.
        sds = np.maximum(sd, floor)[:, None] * np.linspace(1.0, 1.5, components)
        return {"weights": np.full(means.shape, 1 / components), "mean": means, "sd": sds}

    def estimate(
        self, space: Transition, values: Array, weights: Array, floor: Array
    ) -> Parameters:
        tables = self.tables(space)
        shape = tables[0].shape
        flat, whole = np.zeros((len(values), tables[0].size)), np.zeros(weights.shape)
        _component_scorer(tables)(values, flat)
        parts = flat.reshape(-1, *shape)
        add_mixed(parts, values, whole)
        parts -= np.maximum(whole, -1e308)[:, None]
        np.exp(parts, out=parts)
        parts *= weights[:, None]
        fitted = normal_estimate(tables[1].ravel(), tables[2].ravel(), values, flat, floor)
        totals, mean, sd = (each.reshape(shape).T for each in fitted)
        return {"weights": shares(totals, tables[0].T, LEAST_PROBABILITY), "mean": mean, "sd": sd}


def _component_scorer(tables: Array) -> Scorer:
    weights, mean, sd = tables.reshape(3, -1)
    with np.errstate(divide="ignore"):
        return normal_scorer(mean, sd, np.log(weights))
