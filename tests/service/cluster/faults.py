"""Faults under load, with every result checked against `replay`.

python -m tests.service.cluster.faults workers [ROUNDS]
    kill, pause and add workers; crash PostgreSQL
python -m tests.service.cluster.faults node
    kill one of three RabbitMQ nodes
"""

import signal
import sys
import tempfile
from pathlib import Path

from tests.brokers import until
from tests.service.cluster.fleet import Fleet, Load, owned
from tests.service.cluster.servers import postgresql, rabbitmq


def upset_workers(fleet, load, workers):
    """Kill the first, pause the second, and add another. Return seconds to recover from each."""
    killed, paused, survivor = workers
    load.catch_up()
    killed.kill()
    seconds = {"kill": load.catch_up()}
    fleet.settle(paused, survivor)
    newcomer = fleet.start(f"w{len(fleet.workers)}")
    paused.process.send_signal(signal.SIGSTOP)
    seconds["pause"] = load.catch_up()
    paused.process.send_signal(signal.SIGCONT)
    until(lambda: "trying again" in paused.log, "the paused worker to notice")
    workers[:] = paused, survivor, newcomer
    fleet.settle(*workers)
    load.catch_up()
    return seconds


def crash_postgresql(fleet, load, workers):
    failures = [each.log.count("PostgreSQL: connection failed") for each in workers]
    fleet.postgres.kill()
    try:
        for worker, before in zip(workers, failures):
            worker.await_log("PostgreSQL: connection failed", before + 1)
    finally:
        fleet.postgres.start()
    return {"PostgreSQL's return": load.catch_up()}


def _workers(folder, rounds="3"):
    with (
        rabbitmq(folder) as nodes,
        postgresql() as postgres,
        Fleet(folder, nodes, postgres) as fleet,
    ):
        workers = [fleet.start(f"w{index}") for index in range(3)]
        fleet.settle(*workers)
        with Load(fleet, longest=120 * int(rounds)) as load:
            for _ in range(int(rounds)):
                _show(upset_workers(fleet, load, workers) | crash_postgresql(fleet, load, workers))
                fleet.settle(*workers)
        _check(load)


def _node(folder):
    with (
        rabbitmq(folder, size=3) as nodes,
        postgresql() as postgres,
        Fleet(folder, nodes, postgres) as fleet,
    ):
        workers = []
        for index, node in enumerate(nodes):
            urls = [node.url] if index < 2 else fleet.cluster["nodes"]
            workers.append(fleet.start(f"w{index}", env={"STREAMFILTER_BROKER": " ".join(urls)}))
        fleet.settle(*workers)
        victim = next(node for node in nodes if f":{node.port}\n" in workers[2].log)
        fleet.port = next(node.port for node in nodes if node is not victim)
        with Load(fleet) as load:
            load.catch_up()
            print(f"killing {victim.name}, which serves partitions {sorted(owned(workers[2]))}")
            victim.kill()
            _show({"the node's death": load.catch_up()})
            victim.start().ready()
            fleet.settle(*workers)
            load.catch_up()
        _check(load)


def _show(seconds):
    times = (f"{value:.1f} s after {fault}" for fault, value in seconds.items())
    print("every stream had a new result", ", ".join(times), flush=True)


def _check(load):
    repeats = load.check()
    print(f"all {len(load.sent):,} results equal replay's; {repeats:,} were published twice")


if __name__ == "__main__":
    scenarios = {"workers": _workers, "node": _node}
    if not sys.argv[1:] or sys.argv[1] not in scenarios:
        sys.exit(__doc__)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    with tempfile.TemporaryDirectory() as temporary:
        scenarios[sys.argv[1]](Path(temporary), *sys.argv[2:])
