"""Python's `score`, `smooth`, `decode` and `fit` beside hmmlearn and dynamax, on one core.

python -m benchmarks.sequences [dense] [zeros] [growth] [STATES ...]
"""

import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import geometric_mean
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.peers.hmm_libraries import Case, Tasks, dynamax_tasks, hmmlearn_tasks
from benchmarks.report import Row, show
from streamfilter import Model
from streamfilter.config.schema import ModelSpec

# Readings for each number of states: as many as the slowest peer takes about a second over.
DENSE = {4: 200_000, 16: 100_000, 64: 50_000, 256: 10_000}
ZEROS = {4: 100_000, 16: 50_000, 64: 10_000, 256: 3_000}
SHORT_SEQUENCES = 1000
ROUNDS = {4: 5, 16: 5, 64: 2, 256: 1}  # of fitting, whose set-up is counted in them
TIMING_SECONDS = 0.2  # a task is repeated until it has taken this long, and its best time kept


def draw(size: int, readings: int, sequences: int, zeros: bool) -> Case:
    """A sticky chain whose states lie two deviations apart. With `zeros`, it goes round a ring."""
    rng = np.random.default_rng(size)
    moves = rng.uniform(0.5, 1.5, (size, size))
    if zeros:
        moves = np.roll(np.eye(size), 1, axis=1)
    transition = 0.8 * np.eye(size) + 0.2 * moves / moves.sum(axis=1, keepdims=True)
    bounds, states = transition.cumsum(axis=1), np.empty((readings // sequences, sequences), int)
    states[0] = rng.integers(size, size=sequences)
    for t, chances in enumerate(rng.random(states.shape)[1:, :, None], 1):
        states[t] = (bounds[states[t - 1], :-1] < chances).sum(axis=1)
    mean, sd = 2.0 * np.arange(size), np.ones(size)
    values = rng.normal(mean[states.T.copy()], 1.0)
    return Case(np.full(size, 1 / size), transition, mean, sd, values)


def our_tasks(case: Case, rounds: int) -> Tasks:
    keys = {
        "states": list(range(len(case.start))),
        "start": case.start.tolist(),
        "transition": case.transition.tolist(),
        "sensors": {"x": {"type": "gaussian", "mean": case.mean.tolist(), "sd": case.sd.tolist()}},
    }
    model, sequences = Model("m", ModelSpec.model_validate(keys)), [{"x": x} for x in case.readings]
    data = sequences if len(sequences) > 1 else sequences[0]
    return {
        "score": lambda: model.score(data),
        "smooth": lambda: model.smooth(data),
        "decode": lambda: model.decode(data)[0],
        "fit": lambda: model.fit(data, rounds, tolerance=0.0).parameters["transition"],
    }


def timed(task: Callable[[], Any], warm: bool, fewest: int = 1) -> tuple[float, Any]:
    if warm:
        task()
    times: list[float] = []
    while sum(times) < TIMING_SECONDS or len(times) < fewest:
        start = time.perf_counter()
        answer = task()
        times.append(time.perf_counter() - start)
    return min(times), np.ravel(answer)


def cells(size: int, sequences: int, zeros: bool) -> Iterator[tuple[Row, float]]:
    case = draw(size, (ZEROS if zeros else DENSE)[size], sequences, zeros)
    rounds = 1 if zeros else ROUNDS[size]
    if zeros:
        peers = {"hmmlearn log": hmmlearn_tasks(case, "log", rounds)}
    else:
        peers = {
            "hmmlearn": hmmlearn_tasks(case, "scaling", rounds),
            "dynamax": dynamax_tasks(case, rounds),
        }
    shape = "one sequence" if sequences == 1 else f"{sequences:,} of {case.readings.shape[1]}"
    for name, task in our_tasks(case, rounds).items():
        ours, answer = timed(task, warm=True)
        theirs = {}
        for peer, tasks in peers.items():
            theirs[peer], given = timed(tasks[name], warm=peer == "dynamax")
            gap = abs(given - answer).max() / max(abs(answer).max(), 1)
            assert gap < 1e-6, f"{peer}'s {name} differs by {gap:.1e} on {size} states"
        best = min(theirs, key=theirs.__getitem__)
        scale, ratio = (
            1e9 / case.readings.size / (rounds if name == "fit" else 1),
            theirs[best] / ours,
        )
        work = f"`{name}`, {size} states{' with zeros' * zeros}, {shape}"
        against = f"{best} {theirs[best] * scale:,.0f} ns"
        least = 3 if zeros else 1
        yield (
            Row(
                work,
                f"{ours * scale:,.0f} ns",
                against,
                f"{ratio:.1f}x",
                f"{least}x",
                ratio >= least,
            ),
            ratio,
        )


def compared(sizes: list[int], zeros: bool) -> list[Row]:
    found = [
        cell
        for size in sizes
        for sequences in (1, SHORT_SEQUENCES)
        for cell in cells(size, sequences, zeros)
    ]
    mean, target = geometric_mean(ratio for _, ratio in found), 3 if zeros else 2
    work = f"geometric mean of those {len(found)} cells"
    return [
        *(row for row, _ in found),
        Row(work, "", "", f"{mean:.1f}x", f"{target}x", mean >= target),
    ]


def growth() -> list[Row]:
    """Ten times the rows should take ten times as long."""
    case = draw(16, 200_000, 1, zeros=False)
    few, many = (our_tasks(case._replace(readings=np.tile(case.readings, n)), 1) for n in (1, 10))
    rows = []
    for name in few:
        # The first runs wait for the system to hand over memory.
        short, long = (timed(tasks[name], warm=True, fewest=3)[0] for tasks in (few, many))
        work, ratio = f"`{name}`, 16 states, 2,000,000 rows", long / short
        against = f"200,000 rows {short * 1e3:.0f} ms"
        rows.append(Row(work, f"{long * 1e3:.0f} ms", against, f"{ratio:.1f}x", "10x", ratio <= 11))
    return rows


@contextmanager
def one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        os.sched_setaffinity(0, cores)


def measure(*chosen: str) -> list[Row]:
    """Times are for a reading, or for a reading in one round of `fit`."""
    sizes = [int(each) for each in chosen if each.isdecimal()] or list(DENSE)
    parts = {
        "dense": lambda: compared(sizes, zeros=False),
        "zeros": lambda: compared(sizes, zeros=True),
        "growth": growth,
    }
    with one_core():
        return [row for part in [p for p in parts if p in chosen] or parts for row in parts[part]()]


if __name__ == "__main__":
    show(measure(*sys.argv[1:]))
