"""The files that ship beside the code."""

import ast
import json
import re
import shutil
import subprocess
import sys
import zipfile
from collections import Counter

import jsonschema
import pytest

from streamfilter.common.document import Document
from tests.support import CONFIGS, ROOT, cli

SCHEMA = json.loads((CONFIGS / "schema.json").read_text())
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def test_the_published_schema_has_every_key():
    def keys(schema):
        sections = {"": schema, **schema["$defs"]}
        return {
            (name, key) for name, each in sections.items() for key in each.get("properties", ())
        }

    assert keys(SCHEMA) == keys(json.loads(cli("schema").stdout))


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.name)
def test_every_example_fits_the_schema(path):
    config = json.loads(json.dumps(Document(path.read_text("utf-8")).data))
    jsonschema.validate(config, SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(config | {"modles": {}}, SCHEMA)


def test_compose_publishes_ports_on_loopback_and_runs_us_as_non_root():
    services = Document((ROOT / "docker-compose.yml").read_text()).data["services"]
    for service in services.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
    assert int(services["streamfilter"]["user"]) > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], anchor


def test_the_wheel_holds_the_configs_and_the_dashboard(tmp_path):
    for name in ("streamfilter", "configs"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel"]
    subprocess.run(build, cwd=tmp_path, check=True, capture_output=True)
    names = zipfile.ZipFile(next((tmp_path / "dist").iterdir())).namelist()
    assert "streamfilter/configs/umbrella.yaml" in names
    assert any(name.endswith("index.html") for name in names)


SOURCES = {
    path: ast.parse(path.read_text("utf-8")) for path in (ROOT / "streamfilter").rglob("*.py")
}


def nodes(kind):
    return [
        (path, node)
        for path, tree in SOURCES.items()
        for node in ast.walk(tree)
        if type(node) is kind
    ]


def test_no_two_folders_import_each_other():
    """`lint-imports` orders the top folders. This covers those inside them too."""
    imports = set()
    for path, node in nodes(ast.ImportFrom):
        for name in node.names if node.module.startswith("streamfilter.") else ():
            target = ROOT.joinpath(*node.module.split("."), name.name)
            imports.add(
                (path.parent, next(each for each in (target, *target.parents) if each.is_dir()))
            )
    assert [(a, b) for a, b in imports if a < b and (b, a) in imports] == []


def test_a_class_name_means_one_thing():
    counts = Counter(node.name.lstrip("_") for _, node in nodes(ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_the_command_line_starts_without_the_compiler():
    code = "import sys, streamfilter.cli.main; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_the_source_files_that_a_page_names_exist(page):
    for name in re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / page).read_text("utf-8")):
        folders = (".", "streamfilter", "streamfilter/kernels", "tests")
        assert any((ROOT / folder / name).exists() for folder in folders), name
