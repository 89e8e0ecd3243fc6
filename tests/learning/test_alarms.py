"""What `fit` does so that alarms can be trusted."""

import numpy as np
import pytest

from streamfilter.common.errors import ConfigError
from tests.oracles import cases

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
LEAKING = np.arange(2000) // 100 % 4 == 3
DATA = {"bar": np.where(LEAKING, 2, 6) + RNG.normal(0, 0.3, 2000), "ts": 60.0 * np.arange(2000)}
LABELS = np.where(LEAKING, "leaking", "tight")


def pipe(sensor=None, **keys):
    sensors = {"bar": {"type": "gaussian"} | (sensor or {})}
    return cases.model(states=["tight", "leaking"], sensors=sensors, **keys)


@pytest.mark.parametrize(
    "alert", [{"when": "leaking"}, {"when": {"sensor": "bar", "under": 1}, "after": "tight"}]
)
def test_an_alert_on_a_name_that_only_sorting_would_give_is_refused(alert):
    with pytest.raises(ConfigError, match=r"alerts.leak.*rough `mean`.*--label"):
        pipe(alerts={"leak": alert}).fit(DATA)


def test_a_first_state_or_a_sensor_that_hardly_differs_is_no_anchor():
    alerts, heat = {"leak": {"when": "leaking"}}, {"type": "gaussian", "mean": [36.9, 37]}
    sensors = {"bar": {"type": "gaussian"}, "heat": heat}
    for draft in (
        pipe(alerts=alerts, prior=[1, 0]),
        cases.model(states=["tight", "leaking"], sensors=sensors, alerts=alerts),
    ):
        with pytest.raises(ConfigError, match="could swap"):
            draft.fit(DATA | {"heat": np.resize([36.5, 37, 37.5], 2000)})


def test_rough_means_or_labels_anchor_it_and_a_limit_needs_neither():
    alerts = {"leak": {"when": "leaking"}}
    for fitted in (
        pipe({"mean": [5, 1]}, alerts=alerts).fit(DATA),
        pipe(alerts=alerts).fit(DATA | {"label": LABELS}, label="label"),
    ):
        assert fitted.spec.sensors["bar"].mean == pytest.approx([6, 2], abs=0.1)
    assert pipe(alerts={"low": {"when": {"sensor": "bar", "under": 1}}}).fit(DATA).spec.alerts


def test_a_fit_that_is_cut_short_says_so():
    with pytest.warns(UserWarning, match="has not converged: iteration 1 still gained"):
        pipe({"mean": [5, 1]}).fit(DATA, iterations=1)


def frozen_after(bar, sensor=None, ts=DATA["ts"], **keys):
    data = {"bar": bar, "ts": ts[: len(bar)], "label": LABELS[: len(bar)]}
    return pipe(sensor, **keys).fit(data, label="label").spec.sensors["bar"].frozen_after


@pytest.mark.parametrize("sensor", [{}, {"transform": ["log", "diff"]}])
def test_frozen_after_is_three_times_the_longest_run(sensor):
    bar = DATA["bar"].copy()
    bar[10:17] = 6.0
    assert frozen_after(bar, sensor) == 3 * 7 * 60


def test_frozen_after_is_left_alone_where_repeats_say_nothing():
    bar = DATA["bar"]
    assert frozen_after(bar[:900]) is None
    assert frozen_after(bar, ts=np.full(2000, np.nan)) is None
    assert frozen_after(np.where(LEAKING & (np.arange(2000) % 9 > 0), 0, bar)) is None
    assert frozen_after(bar, {"hold": True}, period=60) is None
    assert frozen_after(abs(bar * 99).round(), {"type": "poisson"}) is None
    assert frozen_after(bar, {"frozen_after": "off"}) == "off"
