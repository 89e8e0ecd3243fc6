"""The examples in docs/python.md print what they say."""

import re

from tests.support import CONFIGS, ROOT


def test_the_examples(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    code = "".join(re.findall("```python\n(.*?)```", page, re.DOTALL))
    (tmp_path / "configs").symlink_to(CONFIGS)
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall("print.*  # (.*)", code)
