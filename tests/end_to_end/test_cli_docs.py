"""The examples in docs/cli.md and docs/config.md work."""

import re

import pytest

from streamfilter.cli.main import COMMANDS
from streamfilter.config.schema import ConfigSpec, ModelSpec
from tests.support import ROOT

CLI, CONFIG = ((ROOT / "docs" / name).read_text("utf-8") for name in ("cli.md", "config.md"))


def block(page, language):
    return re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1]


def test_the_config_reads_the_data_and_its_mistake_is_as_shown(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weather.yaml").write_text(block(CONFIG, "yaml"))
    (tmp_path / "data.csv").write_text(block(CLI, "csv"))
    last = command("replay", "weather.yaml", "data.csv").rows[-1]
    assert last["groups"]["wet"] == pytest.approx(0.883, abs=5e-4)
    (tmp_path / "weather.yaml").write_text(block(CONFIG, "yaml").replace("0.3, 0.7", "0.3, 0.6"))
    assert f"error: {command('check', 'weather.yaml').errors}\n" == block(CONFIG, "text")


def test_every_key_and_command_is_listed():
    assert [
        k for k in ConfigSpec.model_fields | ModelSpec.model_fields if f"`{k}`" not in CONFIG
    ] == []
    assert [each for each in COMMANDS if f"| `{each.__name__}" not in CLI] == []
