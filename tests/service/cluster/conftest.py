from pathlib import Path

import pytest

from tests.service.cluster.fleet import Fleet
from tests.service.cluster.servers import postgresql, rabbitmq


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep these tests in one process, so that they start one RabbitMQ."""
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.xdist_group("cluster"))


@pytest.fixture(scope="session")
def nodes(tmp_path_factory):
    with rabbitmq(tmp_path_factory.mktemp("rabbitmq")) as nodes:
        yield nodes


@pytest.fixture(scope="session")
def postgres():
    with postgresql() as server:
        yield server


@pytest.fixture
def new_fleet(tmp_path, nodes, postgres):
    return lambda *models, **keys: Fleet(tmp_path, nodes, postgres, *models, **keys)
