"""Configs as people save them, and what their mistakes say."""

import json

import pytest

from streamfilter.common.errors import ConfigError
from streamfilter.config.load import read_config

CLEAN = """\
models:
  weather:  # in °C
    states: [rain, sun]
    transition: [[0.7, 0.3], [0.3, 0.7]]
    sensors:
      temp: {type: gaussian, mean: [12.5, 19], sd: [3, 4]}
    lag: 1
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "c.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_config(path).build()

    return load


SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace("  ", "\t").replace(": ", ":\t"),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "markers": f"%YAML 1.2\n---\n{CLEAN}---\n",
    "other spellings": CLEAN.replace("0.7", "7e-1").replace("0.3", ".30").replace("19", "019"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_form_gives_the_clean_model(load, form):
    assert load(SAVED[form])["weather"].spec == load(CLEAN)["weather"].spec


@pytest.mark.parametrize("names", [("on", "no"), ("007", "1.10"), ("2024-01-01", "true")])
def test_names_stay_as_written(load, names):
    text = CLEAN.replace("rain, sun", ", ".join(names)) + f"    prior: {{{names[0]}: 1}}\n"
    model = load(text)["weather"]
    assert tuple(model.states) == names and model.prior.tolist() == [1, 0]


def test_json_is_yaml(load):
    model = {"states": ["😀"], "transition": [[1]]}
    assert load(json.dumps({"models": {"m": model}}))["m"].states == ["😀"]


def test_own_keys_win_over_merged_ones(load):
    models = load(CLEAN.replace("weather:", "weather: &w") + "  b: {lag: 3, <<: *w}\n")
    assert (models["b"].lag, models["b"].fingerprint) == (3, models["weather"].fingerprint)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lag: 1", "lags: 1", r":7: models.weather.lags: unknown key. Did you mean 'lag'\?"),
        ("lag: 1", "lag: 1\n    lag: 2", ":8: repeats the key 'lag' of line 7"),
        ("    lag", "\tlag", ":7: is indented with a tab"),
        ("[0.3, 0.7]", "[0.3, 0.6]", r":4: models.weather.transition\[1\]: row 'sun' sums to 0.9"),
        ("[0.7, 0.3]", "[0,7, 0,3]", ":4: .* write it 0.7"),
        ("12.5", "12,5", ":6: .*mean: has 3 values.* write it 12.5"),
        ("[3, 4]", "[true, 4]", r":6: .*sd\[0\]: found true. It should be a number"),
        ("[0.7, 0.3]", "[true, false]", ":4: .* found true. It should be a number"),
        ("[3, 4]", "[3, .inf]", ":6: .* finite"),
        ("[3, 4]", "3", ":6: .*sd: found 3. It should be a list"),
        ("gaussian", "gausian", ":6: .* Did you mean 'gaussian'"),
        ("[rain, sun]", "[rain, sun", ":3: is not valid YAML"),
        ("[rain, sun]", "[rain, null]", ":3: .* put it in quotes"),
        ("lag: 1", "lag: !!python/name:os.system", ":7: has the tag"),
        ("lag: 1", "lag: \x01", ":7: has a control character"),
        ("lag: 1", "lag: &a [*a]", r":7: \*a names no anchor"),
        ("lag: 1", "lag: " + "[" * 40 + "]" * 40, ":7: nests more than 32"),
        ("lag: 1", "lag: 1\n---\na: 1", ":9: starts a second document"),
        (CLEAN, "# nothing\n", ":1: is empty"),
    ],
)
def test_a_mistake_has_its_line_and_cure(load, old, new, message):
    with pytest.raises(ConfigError, match=f"c.yaml{message}"):
        load(CLEAN.replace(old, new))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("[*a{n}, *a{n}, *a{n}]", "2,000,000 values"),
        ("{{<<: [*a{n}, *a{n}, *a{n}]}}", "2,000,000 values|nests"),
        ("[*a{n}]", "nests more than"),
    ],
)
def test_aliases_cannot_blow_up(load, step, message):
    text = "a0: &a0 {x: 1}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {step.format(n=n)}\n" for n in range(60)
    )
    with pytest.raises(ConfigError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ('"no\xa0rain"', "no\xa0rain"),
        ("no\xa0rain", "no\xa0rain"),
        ("'no\train'", "no\train"),
        (r"'\ud83d\ude00'", r"\ud83d\ude00"),
        (r'"\\ud83d\\ude00 \ud83d\ude00"', r"\ud83d\ude00 😀"),
    ],
)
@pytest.mark.parametrize("space", [" ", "\xa0"])
def test_nothing_changes_a_value_on_its_way_to_the_parser(load, written, name, space):
    text = f"# 😀 é\n{CLEAN}    period: 2 min\n".replace(" ", space).replace("rain", written)
    model = load(text)["weather"]
    assert (model.states, model.spec.period) == ([name, "sun"], 120)


def test_a_guessed_encoding_is_never_silent(load, caplog):
    with pytest.raises(ConfigError, match="Save it as UTF-8"):
        load(CLEAN.replace("rain", "дождь").encode("cp1251"))
    assert not caplog.text
    assert load(CLEAN.replace("rain", "grêle").encode("cp1252"))["weather"].states[0] == "grêle"
    assert "read as Windows-1252" in caplog.text
