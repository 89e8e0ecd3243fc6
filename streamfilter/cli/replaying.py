"""Feeding rows to the engine in batches, as the daemon feeds it messages."""

import time
from collections.abc import Callable, Iterable, Mapping

from streamfilter.io.data import Data
from streamfilter.model.hmm import Hmm
from streamfilter.online.engine import Engine
from streamfilter.stream.recording import Row
from streamfilter.stream.results import Alert, Outcome, Result

# Few enough that a batch's results are still in the processor's cache when they are written.
BATCH_ROWS = 256


def replay_rows(
    models: Mapping[str, Hmm],
    rows: Iterable[Row],
    data: Data,
    report: Callable[[list[Result], list[Alert]], None],
) -> None:
    """Report each batch's results and alerts. A row that names no model is for the first."""
    engine, first = Engine(models), next(iter(models))
    outcomes: list[Outcome] = []
    # Rows that are read together arrive together, however long the work on them takes.
    now: float | None = None

    def finish_batch() -> None:
        nonlocal outcomes
        done, outcomes = outcomes, []
        alerts = engine.flush()
        report([result for outcome in done for result in outcome.results], alerts)

    def pause() -> None:
        nonlocal now
        finish_batch()
        now = None

    data.before_waiting = pause
    sequencers = {name: bank.sequencer for name, bank in engine.banks.items()}
    try:
        for row in rows:
            now, sequencer = now or time.time(), sequencers[row.model or first]
            # The wall clock would make two replays of one file differ.
            sequencer.epochs.dated = sequencer.has_arrivals = row.arrival is not None
            arrival = now if row.arrival is None else row.arrival
            outcomes.append(outcome := sequencer.take(row.kind, row.stream, row.payload, arrival))
            for error in outcome.errors:
                data.reject(row, error)
            if len(outcomes) >= BATCH_ROWS:
                finish_batch()
    finally:
        # The rows before one that stops the job have their results.
        finish_batch()
