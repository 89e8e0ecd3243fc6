"""The one entry point for the daemon, `replay` and cluster workers."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from streamfilter.common.errors import Rejected, show, suggest
from streamfilter.kernels import logprob
from streamfilter.model.gaps import Segment
from streamfilter.model.hmm import Hmm
from streamfilter.online.bank import FilterBank
from streamfilter.stream.inputs import Kind
from streamfilter.stream.results import Alert, Outcome


class Engine:
    """A filter bank for each model."""

    def __init__(
        self, models: Mapping[str, Hmm], load: Callable[[str, str], bytes | None] | None = None
    ) -> None:
        """`load(model, stream)` returns the snapshot of a stream that is not in memory."""
        self.banks = {
            name: FilterBank(model, partial(load, name) if load else None)
            for name, model in models.items()
        }

    def take(self, kind: int, model: str, stream: str, data: Any, now: float) -> Outcome:
        """Apply one decoded input: a reading, an array of them, a command or a timer."""
        if bank := self.banks.get(model):
            return bank.sequencer.take(kind, stream, data, now)
        detail = f"no model is named {show(model)}. {suggest(model, self.banks)}"
        return Outcome(errors=[Rejected("unknown_model", detail)])

    def flush(self) -> list[Alert]:
        """Make the results of the inputs so far. Return the alerts raised or cleared."""
        return [event for bank in self.banks.values() for event in bank.flush()]

    def schedule(self, model: str, stream: str, due: float) -> None:
        """Set the timer of a stream that is not in memory, from its stored `due`."""
        if model in self.banks:
            self.banks[model].timers.bring_forward(stream, due)

    def due(self, now: float, most: int) -> list[tuple[str, str]]:
        """Return the (model, stream) pairs that need a WAKE input now, each once."""
        pairs: list[tuple[str, str]] = []
        for model, bank in self.banks.items():
            pairs += [(model, stream) for stream in bank.due(now, most - len(pairs))]
        return pairs

    def warm(self) -> None:
        """Compile every kernel that the models need, leaving no trace."""
        for bank in self.banks.values():
            _warm(bank.model)


def _warm(model: Hmm) -> None:
    trial = FilterBank(model)
    trial.sequencer.take(Kind.COMMAND, "", {"op": "reset"}, 0.0)
    # Some sensors call no kernel for a missing value, so each is given one that it could report.
    middle, rng = np.array([len(model.states) // 2]), np.random.default_rng(0)
    drawn = [channel.sample(middle, rng)[0] for channel in model.channels]
    trial.sequencer.take(Kind.READING, "", {k: v for each in drawn for k, v in each.items()}, 0.0)
    trial.flush()
    if model.holds:
        gap = [Segment(1.0, 1, [None] * len(model.channels))]
        model.push(logprob.encode(model.prior), (1.0,), gap)
