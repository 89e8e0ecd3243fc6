"""What each failure does, with real processes killed, paused and restarted."""

import time

from streamfilter.config.load import read_config
from streamfilter.service.cluster.link import linked
from streamfilter.service.cluster.nodes import nodes_of
from streamfilter.service.cluster.rekey import LEAD_SECONDS
from tests.brokers import until
from tests.service.cluster.faults import crash_postgresql, upset_workers
from tests.service.cluster.fleet import Load, owned

MONITOR = {
    "states": ["well", "ill"],
    "rates": [[0, 0.01], [0.01, 0]],
    "sensors": {"x": {"type": "gaussian", "mean": [0, 1], "sd": [1, 1]}},
    "stale_after": "4s",
    "sources": [{"topic": "ward/{stream}/+"}],
}


def test_results_equal_replay_through_a_kill_a_pause_a_join_and_a_database_crash(new_fleet):
    with new_fleet() as fleet:
        workers = [fleet.start(f"w{index}") for index in range(3)]
        fleet.settle(*workers)
        statuses = fleet.listen(f"{fleet.name}/status/#")
        with Load(fleet) as load:
            upset_workers(fleet, load, workers)
            assert statuses.payloads(f"{fleet.name}/status/w0")[-1] == b"offline"
            until(lambda: statuses.payloads(f"{fleet.name}/status")[-1] == b"online", "status", 30)
            crash_postgresql(fleet, load, workers)
            fleet.settle(*workers)
            assert workers.pop().stop() == 0
            load.catch_up()
        load.check()
        assert [each.stop() for each in workers] == [0, 0]
        until(lambda: statuses.payloads(f"{fleet.name}/status")[-1] == b"offline", "status", 30)


def test_a_new_owner_keeps_arrival_times_and_finds_only_the_quiet_stream_stale(new_fleet):
    with new_fleet({"monitor": MONITOR}) as fleet:
        fleet.settle(first := fleet.start("first"))
        client, stamps = fleet.listen(), []
        for name in ("quiet", "steady"):
            client.publish(f"{fleet.name}/in/monitor/{name}", b"0")
            client.expect(f"{fleet.name}/out/monitor/{name}")
        first.kill()
        second, began = None, time.monotonic()
        while not client.payloads(f"{fleet.name}/alert/monitor/quiet"):
            # The topics lie in several logs, and none may be routed far ahead of the rest.
            before = time.time()
            client.publish(f"ward/steady/{len(stamps) % 4}", {"x": 0})
            stamps.append((before - 0.01, time.time() + 0.01))
            time.sleep(0.2)
            if not second and time.monotonic() - began > 3:
                second = fleet.start("second")
            assert time.monotonic() - began < 100, fleet.logs()
        [alert] = client.expect(f"{fleet.name}/alert/monitor/quiet")
        assert (alert["alert"], alert["event"]) == ("stale", "raised")
        results = client.expect(f"{fleet.name}/out/monitor/steady", len(stamps) + 1)
        assert not client.payloads(f"{fleet.name}/error/monitor/steady")
        assert not client.payloads(f"{fleet.name}/alert/monitor/steady")
        times = {each["revision"]: each["ts"] for each in results if not each.get("heartbeat")}
        for ts, (earliest, latest) in zip([*times.values()][1:], stamps):
            assert earliest <= ts <= latest + 2 * LEAD_SECONDS


async def test_lost_input_is_reported_and_the_rest_is_filtered(new_fleet):
    with new_fleet(partitions=1, cluster={"keep_size": "200kB"}) as fleet:
        fleet.settle(worker := fleet.start("w"))
        client, node = fleet.listen(), nodes_of(read_config(fleet.config).spec, [])[0]
        topic, out, errors = (
            f"{fleet.name}/{each}" for each in ("in/level/a", "out/level/a", "error")
        )
        client.publish(topic, b"1")
        client.expect(out)
        assert worker.stop() == 0
        for _ in range(100):
            client.publish(topic, b"1".ljust(8000))
        async with linked(node, "test", 60) as link:
            for _ in range(30):  # retention runs in its own time
                oldest = (await link.extent(f"{fleet.name}.in-0")).first
                time.sleep(0.3)
                if 1 < oldest == (await link.extent(f"{fleet.name}.in-0")).first:
                    break
        worker.start()
        [report] = client.expect(errors)
        assert report["error"] == "input_lost"
        assert f"dropped up to {oldest - 1} unread" in report["detail"]
        client.publish(topic, {"x": 1, "reading_id": "last"})
        until(lambda: b"last" in client.heard[-1][1], "the last result")
        kept = client.expect(out)[-1]["revision"]
        assert 10 < kept < 40

        # With both logs gone, offsets begin again at zero.
        async with linked(node, "test", 60) as link:
            for log in ("in-0", "keyed-0"):
                await link.delete_stream(f"{fleet.name}.{log}")
        worker.await_log("is online", 3)
        until(lambda: owned(worker), "the partition")
        client.publish(topic, b"1")
        assert client.expect(out, kept + 1)[-1]["revision"] == kept + 1
        assert "has lost some or all" in client.expect(errors, 2)[-1]["detail"]


async def test_a_partition_that_nobody_claims_is_minded_until_somebody_does(new_fleet):
    with new_fleet(partitions=2) as fleet:
        fleet.settle(worker := fleet.start("w"))
        client, node = fleet.listen(), nodes_of(read_config(fleet.config).spec, [])[0]
        async with linked(node, "never claims", 60) as link:
            await link.lease(1, f"{fleet.name}.keyed", f"{fleet.name}.keyed-1")
            until(lambda: fleet.sql("SELECT 1 FROM partitions WHERE epoch = 2"), "a second claim")
            for name in "abcdefgh":
                client.publish(f"{fleet.name}/in/level/{name}", b"1")
                client.expect(f"{fleet.name}/out/level/{name}")
            fleet.sql("UPDATE partitions SET epoch = epoch + 1 WHERE number = 1")
            until(lambda: owned(worker) == {0}, "the minder to leave")
        fleet.settle(worker)
        assert "trying again" not in worker.log


def test_a_changed_config_waits_its_turn_and_a_changed_count_is_refused(new_fleet):
    with new_fleet(partitions=2) as fleet:
        fleet.settle(old := fleet.start("old"))
        client, topic = fleet.listen(), f"{fleet.name}/in/level/a"
        client.publish(topic, b"1")
        client.expect(topic.replace("/in/", "/out/"))
        fleet.models["level"]["predict"] = [7]
        fleet.configure()
        new = fleet.start("new")
        new.await_log("different config")
        assert not owned(new)
        old.kill()
        client.publish(topic, b"1")
        fleet.cluster["partitions"] = 3
        fleet.configure()
        assert fleet.start("more").process.wait(120) == 2
        assert "cluster.partitions: is 3, but RabbitMQ has 2" in fleet.workers[-1].log
        until(lambda: b'"revision":2' in client.heard[-1][1], "the second result")
        result = client.expect(topic.replace("/in/", "/out/"))[-1]
        assert (result["step"], list(result["predicted"])) == (2, ["7"])
