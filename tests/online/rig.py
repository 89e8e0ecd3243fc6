"""An engine on a clock that the test moves, woken as the daemon would wake it."""

import pytest

from streamfilter.online.engine import Engine
from streamfilter.stream.inputs import Kind
from tests.support import hmm

NOW = 1_800_000_000.0
PATIENT = {
    "states": ["well", "ill"],
    "prior": [0.9, 0.1],
    "dwell": {"well": "1h", "ill": "5m"},
    "sensors": {"hr": {"type": "gaussian", "mean": [70, 140], "sd": [10, 10]}},
    "lag": 2,
}


class Rig:
    def __init__(self, keys, **more):
        self.now, self.results, self.alerts, self.errors = NOW, [], [], []
        self._stored = {}
        self._start(keys | more)

    def _start(self, keys):
        self.keys, self.model = keys, hmm(**keys)
        self.engine = Engine({"m": self.model}, lambda _, name: self._stored.get(name))
        self.bank = self.engine.banks["m"]

    def take(self, kind, data, stream="s"):
        """Return the input's last result, if it had one."""
        outcome = self.engine.take(kind, "m", stream, data, self.now)
        self.alerts += self.engine.flush()
        self.results += outcome.results
        self.errors += outcome.errors
        return outcome.results[-1] if outcome.results else None

    def send(self, after=0.0, ago=0.0, **values):
        """Wait, and then send a reading that is stamped `ago` seconds back."""
        self.wait(after)
        return self.take(Kind.READING, {"ts": self.now - ago} | values)

    def outage(self, seconds):
        """Let time pass in which nothing is heard, and no timer fires."""
        self.now += seconds
        self.take(Kind.OUTAGE, {"seconds": seconds, "ago": 0})

    def step_clock(self, seconds):
        self.now += seconds
        self.take(Kind.CLOCK_STEP, {"seconds": seconds})
        self.take(Kind.WAKE, None)  # the rig's timers are in wall time, so it must set them anew

    def command(self, op, **more):
        return self.take(Kind.COMMAND, {"op": op} | more)

    def wait(self, seconds):
        """Let time pass, and return the results that it brought."""
        end, seen = self.now + seconds, len(self.results)
        while (due := self.due) is not None and due <= end:
            self.now = max(self.now, due)
            assert self.engine.due(self.now, 10) == [("m", "s")]
            self.take(Kind.WAKE, None)
        self.now = end
        assert self.engine.due(end, 10) == []
        return self.results[seen:]

    def restart(self, **changed):
        """Stop and start again from snapshots, perhaps with another config."""
        dues = {name: state.due for name, state in self.bank.streams.items()}
        self._stored |= {name: self.bank.snapshot(name) for name in dues}
        self._start({k: v for k, v in (self.keys | changed).items() if v is not None})
        for name, due in dues.items():
            if due is not None:
                self.engine.schedule("m", name, due)

    @property
    def due(self):
        state = self.bank.sequencer.epochs.find("s", self.now)
        return state and state.due

    @property
    def events(self):
        return [(alert.alert, alert.event) for alert in self.alerts]

    @property
    def published(self):
        return [result for result in self.results if not result.withheld]


def assert_same_beliefs(a, b):
    assert (a.step, a.ts) == (b.step, b.ts)
    assert a.log_likelihood == pytest.approx(b.log_likelihood, rel=1e-12, abs=1e-9)
    assert a.filtered == pytest.approx(b.filtered, abs=1e-9)
    for horizon, predicted in a.predicted.items():
        assert predicted == pytest.approx(b.predicted[horizon], abs=1e-9)
    assert (a.smoothed is None) == (b.smoothed is None)
    if a.smoothed:
        assert a.smoothed["step"] == b.smoothed["step"]
        assert a.smoothed["probs"] == pytest.approx(b.smoothed["probs"], abs=1e-9)
