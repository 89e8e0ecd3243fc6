"""Any change to a document's data reads back as that data, and leaves the rest as written."""

import copy
import random

import pytest
import yaml

from streamfilter.common.document import Document
from streamfilter.config.editing import Editor, block

TEXT = """\
# é 😀 heading
a: &shared
  rows:  # beside a key
  - [1, 2]  # beside a row
  - &row [3, 4]
  flow: {p: 1, bare, "q":2, r: [x, 'y'], s: *row}
  empty:
  note: |
    two
    lines
# between
b: *shared
c:
  <<: *shared
  own: {}
d: {<<: [*shared, {z: 1}], w: 2}
e:
  - k: 1
    l: 2
last: 1"""
VALUES = [
    0.5,
    1e-12,
    "on",
    "007",
    'a "b": c\n\x85',
    True,
    [],
    [1.5],
    [[1.5], [2.5]],
    {"k": {"1": [0.5]}},
]


def unshared(data):
    if isinstance(data, dict):
        return {key: unshared(value) for key, value in data.items() if value is not None}
    return [*map(unshared, data)] if isinstance(data, list) else data


def change(data, rng):
    key = rng.choice([*data] if isinstance(data, dict) else range(len(data)))
    if isinstance(data[key], dict | list) and data[key] and rng.random() < 0.7:
        return change(data[key], rng)
    if isinstance(data, dict) and rng.random() < 0.5:
        return (
            data.pop(key)
            if rng.random() < 0.5
            else data.setdefault("new", copy.deepcopy(rng.choice(VALUES)))
        )
    data[key] = copy.deepcopy(rng.choice(VALUES))


def test_no_change_gives_the_same_text():
    assert Editor(TEXT).rewritten(Document(TEXT).data) == TEXT


@pytest.mark.parametrize("seed", range(10))
def test_changes_read_back(seed):
    rng = random.Random(seed)
    for _ in range(100):
        data = unshared(Document(TEXT).data)
        for _ in range(rng.randint(1, 3)):
            change(data, rng)
        written = Editor(TEXT).rewritten(data)
        assert unshared(Document(written).data) == data, written
        assert written.startswith("# é 😀 heading\n")


def test_a_changed_number_keeps_every_comment():
    data = unshared(Document(TEXT).data)
    data["a"]["rows"][0][1], data["a"]["empty"] = 0.25, None
    assert "  rows:  # beside a key\n  - [1, 0.25]  # beside a row\n" in Editor(TEXT).rewritten(
        data
    )


def test_a_key_with_no_colon_gets_one():
    assert (
        Editor("x: {mean, sd}").rewritten({"x": {"mean": [0.5], "sd": 1.0}})
        == "x: {mean: [0.5], sd: 1.0}"
    )


def test_new_text_means_the_same_in_yaml_1_1():
    assert yaml.safe_load(block({"values": VALUES})) == {"values": VALUES}
