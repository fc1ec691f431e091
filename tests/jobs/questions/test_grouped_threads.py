"""A grouped post's thread, which has an incident for each of its services."""

import time

import pytest

from jobs.triage.incident import Incident
from tests.support.alerts import grouped
from tests.support.outage import FLOOD, outage, stamped


@pytest.fixture
def post(team):
    for name in ("basket", "search"):
        team.service(name, outage(cause=f"{name} switched to shard 9", lines=200, end=time.time() - 300))
    return team.post(grouped("[FIRING:2] Errors", "Errors on basket\nErrors on search"))


def incidents(team):
    return {each.service: each for each in team.store.recent(Incident, 9)}


@pytest.mark.parametrize(("well", "failing"), [("basket", "search"), ("search", "basket")])
def test_one_service_that_recovered_does_not_answer_for_the_other(team, post, well, failing):
    now = time.time()
    team.write(well, [stamped(now - 290 + n, f"INFO GET /cart/{n} 200 9ms") for n in range(290)])
    team.write(failing, [stamped(now - 290 + n, f"ERROR request {n} {FLOOD}") for n in range(290)])

    shown = team.say("is it still happening?", post).visible

    assert f"{failing}: still failing" in shown.splitlines()[0]
    assert f"{well}: recovered" in shown
    assert [incidents(team)[name].state for name in (well, failing)] == ["resolved", "open"]
    team.say("resolve rolled back", post)
    assert incidents(team)[failing].noted.note == "rolled back"


def test_look_ups_cover_each_service_unless_one_is_named(team, post):
    assert "By service: basket 20, search 20" in team.say("grep timed out", post).visible
    both, one = (team.say(text, post).visible for text in ("what changed?", "what changed in basket?"))
    assert ("basket switched" in both, "search switched" in both) == (True, True)
    assert ("basket switched" in one, "search" in one) == (True, False)


def test_ack_and_mute_cover_the_post_and_resolve_asks_which(team, post):
    team.say("ack", post)
    assert all(each.acknowledgement for each in incidents(team).values())
    for text, done in (("mute 1h", "Muted"), ("mute off", "Unmuted")):
        assert team.say(text, post).visible.count(done) == 2
    for text in ("resolve rolled back", "report"):
        shown = team.say(text, post).visible
        assert all(f"{each.id} ({name})" in shown for name, each in incidents(team).items())
    assert {each.state for each in incidents(team).values()} == {"open"}
