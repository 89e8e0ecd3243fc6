"""Fixtures that many tests share."""

import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from streamfilter.cli.main import app
from streamfilter.common.errors import ConfigError, Failure
from tests.brokers import Mosquitto
from tests.support import weather_model


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
def command():
    """Run the CLI in this process, which saves a second of imports each time."""

    def run(*args):
        result = CliRunner().invoke(app, list(map(str, args)))
        status, errors = result.exit_code, result.stderr
        if isinstance(result.exception, ConfigError | Failure):
            status = 2 if isinstance(result.exception, ConfigError) else 1
            errors += str(result.exception)
        elif result.exception and not isinstance(result.exception, SystemExit):
            raise result.exception
        rows = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
        return SimpleNamespace(status=status, text=result.stdout, errors=errors, rows=rows)

    return run


@pytest.fixture
def weather():
    return weather_model()
