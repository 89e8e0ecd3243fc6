"""Transitions kept as a list of edges, read from a config's rows or graph with no matrix."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
import scipy  # loads scipy.sparse only once it is used
from pydantic import Field, TypeAdapter

from streamfilter.common import limits
from streamfilter.common.arrays import Array, Mask
from streamfilter.common.errors import SpecError, show, suggest
from streamfilter.common.schema import Name, PerState, in_order, total_of, validated
from streamfilter.kernels import online, powers
from streamfilter.kernels.sparse import Edges, SparseChain
from streamfilter.model.clocks import Clock, PeriodClock
from streamfilter.model.spec import GraphSpec
from streamfilter.model.transition import Transition
from streamfilter.model.transitions.dense import MATRIX

EDGES_PER_MOVE = 2e8  # a fraction of a second
MOST_PASSES = 100_000  # rounding builds up with each
SQUARED_STATES = 512  # up to here, a long move is cheaper by squaring the full matrix
MOST_SPARSE_PASSES = 4096


class SparseStep(NamedTuple):
    """One time step: T[i, j] = links[i, j] + jumps[i] / K."""

    links: Any  # a scipy csr_array, [from, to]
    jumps: Array

    def matrix(self) -> Array:
        return np.asarray(self.links.toarray() + self.jumps[:, None] / len(self.jumps))


class Sparse(Transition):
    """`steps` has a SparseStep for each action."""

    def __init__(self, states: Sequence[str], steps: Sequence[SparseStep], clock: Clock) -> None:
        self.states, self.clock, self.steps = states, clock, steps
        self._edge_count = max(step.links.nnz for step in steps)
        passes = self._affordable_passes(self._edge_count)
        if self.size <= SQUARED_STATES:
            passes = min(passes, MOST_SPARSE_PASSES)
        elif self._forgets_after() <= passes:
            passes = self._forgets_after()
        else:
            self.most_steps = int(passes)
        jumps = np.array([step.jumps for step in steps])
        anywhere = np.full(jumps.shape, 1 / self.size)
        self._chain = SparseChain(
            _edges([step.links.T for step in steps], jumps, anywhere),
            _edges([step.links for step in steps], anywhere, jumps),
            float(passes),
            powers.Powers(*np.empty((2, 0, 0, 0, 0))),
        )

    @cached_property
    def matrices(self) -> Array:
        """The full (actions, K, K) matrices, for the few jobs that need them."""
        if self.size > limits.DENSE_STATES:
            raise SpecError(
                f"has {self.size:,} states, and this needs at most {limits.DENSE_STATES:,}."
            )
        return np.array([step.matrix() for step in self.steps])

    def chain(self, longest: float) -> SparseChain:
        # The cache is replaced whole and never changed, so threads may share it.
        known = self._chain
        squared = self.size <= SQUARED_STATES and longest > known.passes
        if squared and not powers.covers(known.powers, longest):
            start = known.powers if known.powers.plain.size else powers.first_power(self.matrices)
            known = self._chain = known._replace(powers=powers.extended(start, longest))
        return known

    def reaching(self, target: Mask, horizon: str) -> Array:
        steps, (links, jumps, landing) = int(self.clock.horizon(horizon)[0]), self.edges()
        if steps > (most := self._affordable_passes(links.nnz)):
            raise SpecError(f"looks too far ahead for so many edges. Use {most:,} steps or fewer.")
        reached: Array = target.astype(np.float64)
        for _ in range(steps):
            reached = np.where(target, 1.0, links @ reached + jumps * (landing @ reached))
        return np.minimum(reached, 1.0)

    def describe(self) -> str:
        clock = self.clock
        when = f"every {clock.period:g} s" if isinstance(clock, PeriodClock) else "for each reading"
        longest = f", at most {self.most_steps:,} at once" if self.most_steps else ""
        return f"sparse with {self._edge_count:,} edges, a time step {when}{longest}"

    def edges(self, action: int = 0) -> tuple[Any, Array, Array]:
        return *self.steps[action], np.full(self.size, 1 / self.size)

    def horizons(self, written: Sequence[str] | None) -> tuple[list[str], Array]:
        names, rows = super().horizons(written)
        if self.most_steps and rows[:, online.HORIZON_HEAD].max(initial=0) > self.most_steps:
            raise SpecError(
                f"looks too far ahead for so many edges. Use {self.most_steps:,} steps or fewer.",
                "predict",
            )
        return names, rows

    def sample_next(self, state: int, action: int, rng: np.random.Generator) -> int:
        links, jumps = self.steps[action]
        if rng.random() < jumps[state]:
            return int(rng.integers(self.size))
        row = slice(links.indptr[state], links.indptr[state + 1])
        return int(rng.choice(links.indices[row], p=links.data[row] / links.data[row].sum()))

    def _affordable_passes(self, edges: int) -> float:
        return int(min(EDGES_PER_MOVE // (edges + self.size), MOST_PASSES))

    def _forgets_after(self) -> float:
        """Return the steps after which the start cannot reach the last bit of any probability."""
        jump = min(min(float(step.jumps.min()) for step in self.steps), 0.5)
        if jump < 1e-9:
            return math.inf
        return math.ceil(math.log(1e-17 * jump / self.size) / math.log1p(-jump))


def _edges(matrices: Sequence[Any], taken: Array, given: Array) -> Edges:
    size = taken.shape[1]
    stacked = scipy.sparse.vstack(matrices, format="csr")
    stacked.eliminate_zeros()
    starts = [stacked.indptr[a * size : (a + 1) * size + 1] for a in range(len(matrices))]
    return Edges(
        np.array(starts, np.uint32), stacked.indices.astype(np.uint32), stacked.data, taken, given
    )


Edge = tuple[str, str, float]
_Weight = Annotated[float, Field(ge=0, le=1e100)]
_NAMES: TypeAdapter[Any] = TypeAdapter(list[Name])
_WEIGHTS: TypeAdapter[Any] = TypeAdapter(dict[Name, _Weight])
_BY_STATE: TypeAdapter[Any] = TypeAdapter(dict[Name, PerState[Any] | None])
_EDGES: TypeAdapter[Any] = TypeAdapter(list[tuple[Name, Name, _Weight]])


def staying(size: int) -> SparseStep:
    return SparseStep(scipy.sparse.eye_array(size, format="csr"), np.zeros(size))


def step_from_rows(given: Any, states: Sequence[str], *place: str) -> SparseStep:
    """Read a transition's rows, each a list or a mapping by state."""
    rows = validated(MATRIX, given, *place)
    index = {state: k for k, state in enumerate(states)}
    starts, targets, weights = [0], [], []
    for k, (state, row) in enumerate(zip(states, in_order(rows, states, *place))):
        where = (*place, state if isinstance(rows, dict) else k)
        if isinstance(row, list):
            row = dict(zip(states, in_order(row, states, *where)))
        total = total_of(list(row.values()), f"row {state!r}", *where)
        targets += [_position(name, index, *where, name) for name in row]
        weights += [weight / total for weight in row.values()]
        starts.append(len(targets))
    links = scipy.sparse.csr_array((weights, targets, starts), shape=(len(states),) * 2)
    links.eliminate_zeros()
    return SparseStep(links, np.zeros(len(states)))


def step_from_graph(
    graph: GraphSpec, listed: Sequence[str] | None
) -> tuple[Sequence[str], SparseStep]:
    """Return the states, in order of appearance unless they are listed, and a random walk."""
    named, edges = _read_edges(graph.edges)
    states = listed or list(dict.fromkeys([*named, *(end for edge in edges for end in edge[:2])]))
    if not states:
        raise SpecError("is empty. List some, as in `[[hall, kitchen], [hall, lab]]`.", "edges")
    index = {state: k for k, state in enumerate(states)}
    for name in named:
        _position(name, index, "edges")
    ends = [_position(end, index, "edges") for edge in edges for end in edge[:2]]
    sources, targets = np.array(ends, np.int64).reshape(-1, 2).T
    size = len(states)
    weights = np.array([edge[2] for edge in edges], np.float64)
    links = scipy.sparse.csr_array((weights, (sources, targets)), shape=(size, size))
    if not graph.directed:
        # A door is one door, whether it is listed from one side or from both.
        links = links.maximum(links.T)
    links.eliminate_zeros()
    totals = links.sum(axis=1)
    links.data /= np.repeat(totals, np.diff(links.indptr))
    links = (1 - graph.teleport) * ((1 - graph.stay) * links + graph.stay * staying(size).links)
    # As in PageRank, whoever leaves a state that has no way out lands anywhere.
    stuck = (1 - graph.teleport) * (1 - graph.stay) * (totals == 0)
    links.eliminate_zeros()
    return states, SparseStep(links, graph.teleport + stuck)


def _read_edges(given: Any) -> tuple[list[str], list[Edge]]:
    """Return the states that have an entry of their own, and the edges."""
    if isinstance(given, dict):
        by_state = validated(_BY_STATE, given, "edges")
        return list(by_state), [edge for item in by_state.items() for edge in _leaving(*item)]
    if not isinstance(given, list):
        raise SpecError(f"found {show(given)}. Write a list of [from, to] pairs.", "edges")
    for number, edge in enumerate(given):
        if not isinstance(edge, list | tuple) or len(edge) not in (2, 3):
            cure = "Write [from, to] or [from, to, weight]."
            raise SpecError(f"found {show(edge)}. {cure}", "edges", number)
    return [], validated(_EDGES, [[*edge, 1.0][:3] for edge in given], "edges")


def _leaving(state: str, neighbours: Any) -> Iterator[Edge]:
    if isinstance(neighbours, dict):
        weights = validated(_WEIGHTS, neighbours, "edges", state)
    else:
        weights = dict.fromkeys(validated(_NAMES, neighbours or [], "edges", state), 1.0)
    return ((state, other, weight) for other, weight in weights.items())


def _position(name: str, index: dict[str, int], *place: str | int) -> int:
    if name not in index:
        raise SpecError(f"unknown name {name!r}. {suggest(name, index)}", *place)
    return index[name]
