"""Time steps from the config's rows and graphs, without ever filling a matrix."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import numpy as np
import scipy  # loads scipy.sparse only once it is used
from pydantic import Field, TypeAdapter

from streamfilter.common.errors import SpecError, show, suggest
from streamfilter.common.schema import Name, PerState, in_order, total_of, validated
from streamfilter.model.spec import GraphSpec
from streamfilter.model.transitions.dense import MATRIX
from streamfilter.model.transitions.sparse import Step

Edge = tuple[str, str, float]
_Weight = Annotated[float, Field(ge=0, le=1e100)]
_NAMES: TypeAdapter[Any] = TypeAdapter(list[Name])
_WEIGHTS: TypeAdapter[Any] = TypeAdapter(dict[Name, _Weight])
_BY_STATE: TypeAdapter[Any] = TypeAdapter(dict[Name, PerState[Any] | None])
_EDGES: TypeAdapter[Any] = TypeAdapter(list[tuple[Name, Name, _Weight]])


def staying(size: int) -> Step:
    return Step(scipy.sparse.eye_array(size, format="csr"), np.zeros(size))


def from_rows(given: Any, states: Sequence[str], *place: str) -> Step:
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
    return Step(links, np.zeros(len(states)))


def from_graph(graph: GraphSpec, listed: Sequence[str] | None) -> tuple[Sequence[str], Step]:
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
    return states, Step(links, graph.teleport + stuck)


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
