"""Where a RabbitMQ node speaks each of its three protocols."""

from dataclasses import dataclass, field, replace
from urllib.parse import parse_qsl, urlsplit

from streamfilter.common.errors import ConfigError
from streamfilter.config.schema import ConfigSpec
from streamfilter.service.mqtt.address import Address, address_of

_PORTS = {"mqtt": {"amqp": 5672, "stream": 5552}, "mqtts": {"amqp": 5671, "stream": 5551}}


@dataclass(frozen=True)
class Node:
    mqtt: Address
    amqp_port: int
    stream_port: int
    vhost: str
    user: str
    password: str = field(repr=False)


def nodes_of(spec: ConfigSpec, brokers: list[str]) -> list[Node]:
    """`brokers` are URLs that take the place of the config's."""
    urls = brokers or spec.cluster.nodes or ([spec.broker] if spec.broker else [])
    if not urls:
        raise ConfigError("broker: is missing. Give RabbitMQ's MQTT URL there, or with --broker.")
    return [_node(url, spec) for url in urls]


def _node(url: str, spec: ConfigSpec) -> Node:
    # Only MQTT 5 tells us the broker's limits, and every RabbitMQ 4 speaks it.
    address = replace(address_of(url, spec.mqtt), version="5")
    given = dict(parse_qsl(urlsplit(url).query, keep_blank_values=True))
    usual = _PORTS.get(address.scheme, {})
    if not usual or not all(key in usual and _is_port(port) for key, port in given.items()):
        raise ConfigError(
            "broker: is not a RabbitMQ node's URL. Write mqtt://host or mqtts://host, and for "
            "unusual ports mqtt://host:1883?amqp=5672&stream=5552."
        )
    ports = usual | {key: int(port) for key, port in given.items()}
    # This is how RabbitMQ reads an MQTT user name, and whom it takes a nameless client for.
    vhost, _, user = (address.username or "guest").rpartition(":")
    password = (address.password or "") if address.username else "guest"
    return Node(address, ports["amqp"], ports["stream"], vhost or "/", user, password)


def _is_port(text: str) -> bool:
    return text.isdecimal() and 0 < int(text) < 1 << 16
