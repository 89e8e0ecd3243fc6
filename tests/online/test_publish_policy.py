"""Which results are published."""

from tests.online.rig import PATIENT, Rig

FORGETFUL = PATIENT | {"dwell": 2, "period": 1, "heartbeat": "off"}


def test_by_default_every_reading_has_exactly_one_result():
    rig = Rig(PATIENT, period=60)
    for count, after in enumerate((0, 61, 59, 0, 70)):
        rig.send(after, hr=70 + count)
    rig.send(ago=100, hr=70)
    rig.wait(200)
    assert [result.revision for result in rig.published] == [1, 2, 3, 4, 5, 6]


def test_on_change_publishes_a_new_state_or_a_large_enough_move():
    for on_change, expected in [(True, [1, 5]), (0.2, [1, 3, 5])]:
        rig = Rig(FORGETFUL, publish={"on_change": on_change})
        for hr in (70, 72, 104, 104, 140, 141):
            rig.send(1, hr=hr)
        assert [result.revision for result in rig.published] == expected


def test_a_rate_limit_still_delivers_the_last_value_even_across_a_restart():
    rig = Rig(FORGETFUL, publish={"min_interval": "10s"})
    for hr in (70, 71, 72, 140):
        last = rig.send(1, hr=hr, reading_id=hr)
    assert [result.revision for result in rig.published] == [1]
    rig.restart()
    assert rig.wait(6.9) == []
    (late,) = rig.wait(0.1)
    assert late.to_dict() | {"withheld": True} == last.to_dict()
    assert rig.wait(3600) == []


def test_alerts_and_commands_pass_a_rate_limit():
    rig = Rig(FORGETFUL, publish={"min_interval": "1h"}, alerts={"fast": {"when": "ill"}})
    for hr in (70, 70, 140, 140):
        rig.send(1, hr=hr)
    rig.command("reset")
    assert [result.revision for result in rig.published] == [1, 3, 6]


def test_a_resting_phone_does_not_flip_the_announced_state():
    rig = Rig(FORGETFUL, publish={"steady": {"above": 0.8, "for": 2}, "on_change": True})
    for hr in (100, 106, 104, 106, 140, 70, 140, 140, 140, 104):
        rig.send(1, hr=hr)
    assert len([r for r in rig.results if r.state == "ill"]) == 6
    assert [(r.revision, r.announced) for r in rig.published] == [(1, "well"), (9, "ill")]
