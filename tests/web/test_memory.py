"""What the dashboard keeps of streams: the list against a plain sort, and the history' bounds."""

import random

import pytest

from streamfilter.online.engine import Engine
from streamfilter.stream.inputs import Kind
from streamfilter.stream.results import Result
from streamfilter.web.index import Query, StreamIndex, merged
from streamfilter.web.views import history
from tests.support import hmm
from tests.web.site import WEATHER

URGENCY = [
    None,
    {"stale": {"acknowledged": False}},
    {"a": {"acknowledged": True}},
    {"a": {"acknowledged": False}},
]


def result(model, name, confidence, risk, alerts):
    head = (model, name, 1, 1, 1, 0.0, "s", {"s": confidence}, {}, None, {}, 0.0, 0.0, 0.0, "")
    return Result(*head, risks={"a": risk}, alerts=alerts)


@pytest.mark.parametrize("seed", range(6))
def test_paging_gives_what_a_plain_sort_does(seed):
    rng, indexes, truth = random.Random(seed), {name: StreamIndex(name) for name in "xy"}, {}
    for _ in range(40):
        for _ in range(rng.choice([1, 3, 80])):
            model, name = rng.choice("xy"), f"{rng.choice('aAé')}{rng.randrange(60)}"
            if rng.random() < 0.02:
                indexes[model].remove(name)
                truth.pop((name, model), None)
                continue
            confidence, risk, heard, urgency = (rng.randrange(4) for _ in range(4))
            indexes[model].note(
                result(model, name, confidence / 4, risk / 4, URGENCY[urgency]), heard + 1
            )
            truth[name, model] = {
                "risk": (-urgency, -risk), "name": 0, "age": -heard, "confidence": confidence,
                "alerting": urgency > 1, "stale": urgency == 1, None: True,
            }  # fmt: skip
        query = Query(
            rng.choice(["", "a", "É1"]), None, rng.choice([None, "alerting", "stale"]),
            rng.choice(["risk", "name", "age", "confidence"]), rng.random() < 0.5, 17,
        )  # fmt: skip
        wanted = [k for k in truth if query.search.lower() in k[0].lower() and truth[k][query.only]]
        wanted.sort(key=lambda key: (truth[key][query.sort], key), reverse=query.reverse)
        listed = []
        while (page := merged([each.page(query) for each in indexes.values()], query)).streams:
            assert (page.total, page.remaining) == (len(truth), len(wanted) - len(listed))
            listed += [(summary.stream, summary.model) for _, summary in page.streams]
            query.after = page.streams[-1][0]
        assert listed == wanted


def test_histories_share_a_fixed_memory_and_keep_only_sensors_keys(monkeypatch):
    monkeypatch.setattr(history, "MOST_BYTES", 200_000)
    model, kept = hmm(**WEATHER), history.RecentHistory()
    engine = Engine({"m": model})

    def feed(name, count):
        data = [{"temp": 15.5, "patient": "Ann"}] * count
        outcome = engine.take(Kind.READING, "m", name, data, 1.0)
        engine.flush()
        kept.record(model, outcome)
        return kept.points(("m", name), outcome.results[-1].epoch)

    points = feed("first", 500)
    assert [each.step for each in points] == [*range(501 - history.POINTS, 501)]
    assert points[-1].reading == {"temp": 15.5}
    lengths = [len(feed(str(number), 5)) for _ in range(10) for number in range(40)]
    assert history.FEWEST_POINTS <= min(lengths[-40:]) <= max(lengths[-40:]) < 50
    for number in range(40, 200):
        feed(str(number), 40)
    held = sum(len(kept.points(("m", str(number)), 1000)) for number in range(200))
    assert 0 < held < 200_000 / 150
    assert not kept.points(("m", "first"), 1000)
