"""Two workers as their users meet them, on a real RabbitMQ and PostgreSQL."""

import re

import aio_pika
import httpx
import pytest

from streamfilter.config.load import read_config
from streamfilter.service.cluster.nodes import nodes_of, opened
from streamfilter.service.cluster.rekey import partition_of
from tests.brokers import until
from tests.service.cluster.fleet import Fleet, owned
from tests.service.cluster.servers import PASSWORD
from tests.support import CONFIGS, free_port

WEATHER = read_config(CONFIGS / "umbrella.yaml").spec.models["weather"]
GAUSSIAN = {"type": "gaussian", "mean": [0, 1], "sd": [1, 1]}
MODELS = {
    "weather": WEATHER.model_dump(mode="json", exclude_unset=True, by_alias=True),
    "room": {
        "states": ["empty", "busy"],
        "transition": [[0.9, 0.1], [0.1, 0.9]],
        "sensors": {"co2": GAUSSIAN, "light": GAUSSIAN},
        "sources": [{"topic": "home/{stream}/{sensor}"}],
    },
}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, nodes, postgres):
    folder, discovery = tmp_path_factory.mktemp("fleet"), {"models": ["room"]}
    with Fleet(folder, nodes, postgres, MODELS, home_assistant=discovery) as fleet:
        fleet.client = fleet.listen()
        fleet.urls = [f"127.0.0.1:{free_port()}" for _ in "ab"]
        fleet.settle(*(fleet.start(name, http=url) for name, url in zip("ab", fleet.urls)))
        yield fleet
        for worker in fleet.workers:
            assert not re.search(f"Traceback|trying again|{PASSWORD}", worker.log), worker.log


def ask(fleet, model, stream, payload, branch="in", answer="out", count=1):
    fleet.client.publish(f"{fleet.name}/{branch}/{model}/{stream}", payload)
    return fleet.client.expect(f"{fleet.name}/{answer}/{model}/{stream}", count)[-1]


def test_textbook_values(fleet):
    ask(fleet, "weather", "lab", {"umbrella": True})
    result = ask(fleet, "weather", "lab", b"true", count=2)
    assert result["filtered"]["rain"] == pytest.approx(0.883, abs=5e-4)
    assert result["smoothed"]["probs"]["rain"] == pytest.approx(0.883, abs=5e-4)


def test_a_streams_several_topics_and_its_commands_reach_one_owner(fleet):
    rooms = [f"room{index}" for index in range(12)]
    for room in rooms:
        fleet.client.publish(f"home/{room}/co2", b"1")
        fleet.client.publish(f"home/{room}/light", b"0.5")
    for room in rooms:
        first, second = fleet.client.expect(f"{fleet.name}/out/room/{room}", 2)
        assert (first["revision"], second["revision"]) == (1, 2)
        reset = ask(fleet, "room", room, {"op": "reset"}, branch="cmd", count=3)
        assert (reset["revision"], reset["step"]) == (3, 0)
        assert reset["epoch"] > first["epoch"]


@pytest.mark.parametrize(
    ("name", "heard_as"), [("a.b", "a/b"), ("c/d", "c/d"), ("e*", "e_"), ("f.", "f/")]
)
def test_a_name_that_rabbitmq_would_confuse_is_refused(fleet, name, heard_as):
    fleet.client.publish(f"{fleet.name}/in/weather/{name}", b"true")
    [error] = fleet.client.expect(f"{fleet.name}/error/weather/{heard_as}")
    assert error["error"] == "bad_name"
    assert not fleet.client.payloads(f"{fleet.name}/out/weather/{heard_as}")


def test_a_dotted_id_in_a_payload_is_refused_alone(fleet):
    fleet.client.publish(f"{fleet.name}-gateway/1", [{"id": "10.1", "x": 1}, {"id": "ok", "x": 1}])
    assert fleet.client.expect(f"{fleet.name}/error/level/10/1")[0]["error"] == "bad_name"
    assert fleet.client.expect(f"{fleet.name}/out/level/ok")[0]["revision"] == 1


@pytest.mark.parametrize("name", ["n" * 256, "Küche ☂", "o'; DROP TABLE streams; --"])
def test_unusual_names_work(fleet, name):
    assert ask(fleet, "weather", name, b"true")["stream"] == name


async def test_poison_is_rejected_once_and_blocks_nothing(fleet):
    node = nodes_of(read_config(fleet.config).spec, [])[0]
    async with opened(node) as channel:
        for log in (f"{fleet.name}.{kind}-{n}" for kind in ("in", "keyed") for n in range(6)):
            await channel.default_exchange.publish(aio_pika.Message(b"\xc1junk"), log)
    poisons = {
        b"{": "bad_json",
        b"\xff\x00": "bad_json",
        b"[" * 5000: "too_deep",
        b" " * (3 << 20): "too_large",
    }
    for payload in poisons:
        fleet.client.publish(f"{fleet.name}/in/weather/p", payload)
    assert ask(fleet, "weather", "p", b"true".ljust(1 << 20))["revision"] == 1
    errors = fleet.client.expect(f"{fleet.name}/error/weather/p")
    assert [each["error"] for each in errors] == list(poisons.values())
    assert ask(fleet, "none", "p", b"1", answer="error")["error"] == "unknown_model"


def test_forget_leaves_nothing_in_postgresql(fleet):
    def traces():
        journal = fleet.sql("SELECT 1 FROM batches WHERE position(%s IN record) > 0", b"patient7")
        return journal + fleet.sql("SELECT 1 FROM streams WHERE stream = 'patient7'")

    first = ask(fleet, "weather", "patient7", b"true")
    assert traces()
    fleet.client.publish(f"{fleet.name}/cmd/weather/patient7", {"op": "forget"})
    until(lambda: not traces(), "the stream to be erased", 30)
    again = ask(fleet, "weather", "patient7", b"true", count=3)  # one is the empty retained
    assert again["revision"] == 1
    assert again["epoch"] > first["epoch"]
    assert not any(fleet.client.payloads(f"{fleet.name}/error/weather/patient7"))


def test_every_worker_answers_when_home_assistant_starts(fleet):
    rooms = {f"hall{index}" for index in range(12)}
    for room in rooms:
        ask(fleet, "room", room, {"co2": 1})
    listener = fleet.listen(f"{fleet.name}/ha/room/+")
    listener.publish("homeassistant/status", b"online")
    until(lambda: rooms <= {topic.split("/")[-1] for topic, _ in listener.heard}, "states", 30)


def test_each_worker_has_its_status_and_metrics(fleet):
    for worker, url in zip(fleet.workers, fleet.urls):
        assert fleet.client.payloads(f"{fleet.name}/status/{worker.name}") == [b"online"]
        metrics = httpx.get(f"http://{url}/metrics").text
        assert "streamfilter_partitions 3.0" in metrics
        for unit in ("messages", "parcels", "seconds"):
            assert f"\nstreamfilter_backlog_{unit} " in metrics


def test_any_workers_api_shows_and_resets_every_stream(fleet):
    names = [f"api{index}" for index in range(10)]
    for name in names:
        ask(fleet, "weather", name, b"true")
    theirs = next(n for n in names if partition_of("weather", n, 6) in owned(fleet.workers[1]))
    key = {"model": "weather", "stream": theirs}
    with httpx.Client(base_url=f"http://{fleet.urls[0]}/api", timeout=30) as api:

        def listed():
            page = api.get("/streams", params={"search": "api"}).json()
            return page["complete"] and sorted(each["stream"] for each in page["streams"]) == names

        until(listed, "every stream to be listed", 30)
        until(lambda: api.get("/stream", params=key).is_success, "the other worker's stream", 60)
        assert api.get("/stream", params=key | {"stream": "absent"}).status_code == 404
        assert api.post("/command", params=key, json={"op": "reset"}).is_success
    assert fleet.client.expect(f"{fleet.name}/out/weather/{theirs}", 2)[-1]["restarted"] == "reset"
