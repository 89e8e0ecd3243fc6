import pytest

from tests.support import CONFIGS, write_config


@pytest.mark.parametrize("config", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.name)
def test_the_shipped_configs_pass(command, config):
    done = command("check", config, "--format", "table")
    assert done.status == 0 and "  states " in done.text


def test_a_model_is_described(command, tmp_path, weather):
    config = write_config(tmp_path, {"m": weather | {"period": "1m", "predict": ["5m"]}})
    [summary] = command("check", config).rows
    assert summary["states"] == ["rain", "sun"] and summary["predict"] == ["5m"]
    assert summary["sensors"] == {"umbrella": "categorical", "temp": "gaussian"}
    assert "60 s" in summary["time"] and summary["ready"] and not summary["warnings"]


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        (
            {
                "sensors": {
                    "s": {"type": "categorical", "values": [1, 2], "probs": [[1, 0], [0, 1]]}
                }
            },
            ":1: models.m.sensors.s.probs: has a probability of zero, so one reading of '2' rules",
        ),
        ({"sensors": {"s": {"type": "poisson", "rate": [2, 0]}}}, "one count rules out 'sun'"),
        ({"transition": [[1, 0], [0.5, 0.5]]}, "never leaves ['rain']"),
        ({"transition": [[1, 0], [0.5, 0.5]], "prior": [1, 0]}, "can never be in ['sun']"),
        ({"order": 2, "transition": [[[0.5, 0.5], [0, 1]]] * 2}, "never leaves ['sun']"),
    ],
)
def test_likely_mistakes_are_pointed_out(command, tmp_path, weather, keys, warning):
    done = command("check", write_config(tmp_path, {"m": weather | keys}))
    assert done.status == 0 and warning in done.errors


def test_what_is_not_supported_is_named(command, tmp_path, weather):
    model = weather | {"order": 2, "transition": [weather["transition"]] * 2}
    [summary] = command("check", write_config(tmp_path, {"m": model})).rows
    assert "second-order" in summary["unsupported"][0]


def test_a_config_without_parameters_is_for_fit(command, tmp_path, weather):
    bare = {"states": ["a", "b"], "sensors": {"x": {"type": "gaussian"}}}
    done = command("check", write_config(tmp_path, {"m": bare}))
    assert done.status == 0 and not done.rows[0]["ready"] and "for `fit`" in done.errors
    del weather["sensors"]["temp"]["sd"]
    done = command("check", write_config(tmp_path, {"m": weather}))
    assert done.status == 2 and "has no `sd`" in done.errors


def test_what_run_would_refuse_is_refused(command, tmp_path, weather):
    done = command("check", write_config(tmp_path, {"m": weather}, broker="http://127.0.0.1"))
    assert done.status == 2 and "config.yaml:1: broker: is not" in done.errors


@pytest.mark.parametrize(
    ("keys", "warned"),
    [
        ({"mean": [20, 60], "sd": [20, 3]}, True),
        ({"mean": [20, 60], "sd": [20, 3], "censor": {"above": 62}}, False),
        ({"mean": [20, 60], "sd": [5, 4]}, False),
        ({"mean": [0, 0.1], "sd": [20, 1]}, False),  # the spread is what tells them apart
    ],
)
def test_a_tail_that_belongs_to_a_farther_state_is_a_warning(command, tmp_path, keys, warned):
    model = {"states": ["cool", "hot"], "dwell": 60, "sensors": {"t": {"type": "gaussian"} | keys}}
    [summary] = command("check", write_config(tmp_path, {"m": model})).rows
    expected = "high tail that belongs to 'cool', though 'hot' is nearest"
    assert [expected in each for each in summary["warnings"]] == [True] * warned
