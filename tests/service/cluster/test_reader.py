"""Reading a log of a real RabbitMQ."""

import secrets

from streamfilter.config.schema import ConfigSpec
from streamfilter.service.cluster.link import START, LogReader, linked
from streamfilter.service.cluster.nodes import nodes_of
from tests.service.cluster.fleet import level_model


async def no_loss(detail, count):
    raise AssertionError(detail)


async def drain(reader, count):
    data = []
    for _ in range(600):
        await reader.wait(0.1)
        while reader.entries:
            reader.done, entry = reader.pop()
            data.append(entry)
        if len(data) >= count:
            break
    return data


async def test_a_flood_waits_at_the_broker_and_arrives_once(nodes):
    [node] = nodes_of(
        ConfigSpec.model_validate({"models": {"m": level_model("p")}}), [nodes[0].url]
    )
    async with linked(node, "test", 60) as link:
        await link.create_stream(log := secrets.token_hex(4))
        await link.declare_publisher(log, None, 0)
        reader = LogReader(link, 0, log, START, no_loss)
        await reader.open()
        for _ in range(40):  # small chunks earn much credit
            await link.append({0: b"small"})
            assert await drain(reader, 1) == [b"small"]
        await reader.wait(0)
        large = [bytes([index]) * (1 << 20) for index in range(30)]
        for data in large:
            await link.append({0: data})
        await reader.survey(7.0)
        assert 10 < len(reader.entries) < 20
        assert (reader.backlog, reader.horizon) == (30, 0)
        assert await drain(reader, 30) == large
        assert (reader.backlog, reader.horizon) == (0, 7.0)
