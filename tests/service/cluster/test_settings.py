"""What a worker refuses before it joins, and that it never repeats a password."""

import pytest

from streamfilter.common.errors import ConfigError
from streamfilter.config.schema import ConfigSpec
from streamfilter.service.cluster.link import linked
from streamfilter.service.cluster.nodes import nodes_of
from streamfilter.service.cluster.worker import Worker
from streamfilter.service.host import load_setup
from streamfilter.service.mqtt.connection import BrokerError
from streamfilter.service.stats import Stats
from streamfilter.service.store.postgres import Unavailable, connected, settings_of
from tests.service.cluster.fleet import level_model
from tests.service.cluster.servers import PASSWORD
from tests.support import write_config

MODEL = level_model("p")
SPEC = ConfigSpec.model_validate({"models": {"m": MODEL}})


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("localhost", (5672, 5552, "/", "guest", "guest")),
        ("mqtts://me:a%40b@localhost?stream=9", (5671, 9, "/", "me", "a@b")),
        ("mqtt://plant%3Ame:x@localhost?amqp=8", (8, 5552, "plant", "me", "x")),
    ],
)
def test_a_url_names_all_three_protocols(url, expected):
    [node] = nodes_of(SPEC, [url])
    assert (node.amqp_port, node.stream_port, node.vhost, node.user, node.password) == expected


@pytest.mark.parametrize("url", ["ws://u:hush@h", "mqtt://u:hush@h?amqp=x", "mqtt://u:1?hush@h"])
def test_a_bad_broker_url_is_not_quoted(url):
    with pytest.raises(ConfigError, match="broker:") as error:
        nodes_of(SPEC, [url])
    assert "hush" not in str(error.value)


@pytest.mark.parametrize("password", ["a@hush", "hush/a", "hush%zz", "hush a", "1/hush"])
def test_a_bad_database_url_is_not_quoted(password):
    with pytest.raises(ConfigError, match=r"cluster\.database:") as error:
        settings_of(f"postgresql://me:{password}@localhost/name")
    assert "hush" not in str(error.value)


async def test_a_wrong_password_is_explained_and_not_quoted(postgres):
    with pytest.raises(Unavailable, match="password authentication failed") as error:
        async with connected(settings_of(postgres.url) | {"password": "hush"}, "any"):
            pass
    assert "hush" not in str(error.value)


async def test_a_refused_login_to_rabbitmq_is_explained_and_not_quoted(nodes):
    [node] = nodes_of(SPEC, [nodes[0].url.replace(PASSWORD, "hush")])
    with pytest.raises(BrokerError, match="Check the user, password") as error:
        async with linked(node, "test", 60):
            pass
    assert "hush" not in f"{error.value} {node}"


@pytest.mark.parametrize(
    ("models", "keys", "place"),
    [
        ({"v1.2": MODEL}, {}, "models.v1.2"),
        ({"m": MODEL}, {"prefix": "a.b"}, "prefix"),
        ({"m": level_model("example.org")}, {}, "sources"),
        ({"m": MODEL}, {"record": {"folder": "here"}}, "record"),
    ],
)
def test_a_config_that_a_cluster_cannot_honour_is_refused(tmp_path, models, keys, place):
    setup = load_setup(write_config(tmp_path, models, **keys), Stats())
    with pytest.raises(ConfigError, match=f": {place}: "):
        Worker("w", setup, Stats(), [], {})
