"""An alert that fires again. Jobs run in this process."""

import time

import pytest

from jobs.triage.incident import Incident
from tests.support.alerts import deliver
from tests.support.outage import CAUSE, as_text, firing, outage, stamped

SECOND = "No space left on device"


@pytest.fixture
def log(runner, own_home):
    with (own_home / "gemma-sre.toml").open("a") as config:
        config.write(f'[services.shop]\nlogs = ["file:{own_home}/shop.log"]\n')
    (own_home / "shop.log").write_text(as_text(outage(lines=400)))
    return own_home / "shop.log"


def another_fault(log):
    """The first fault ends, there is healthy traffic, and a second begins after the last line read."""
    now = time.time()
    first = outage(lines=400, end=now - 600)
    calm = [stamped(now - 600 + 4 * n, f"INFO GET /cart/{n} 200 9ms") for n in range(150)]
    second = [stamped(now - 0.9 + n / 100, f"ERROR cannot write order {n}: {SECOND}") for n in range(80)]
    log.write_text(as_text(first + calm + second))


@pytest.mark.parametrize("resolves", [True, False])
def test_a_different_cause_is_posted_where_the_alert_fired_again(runner, log, resolves):
    (old,) = runner.slack.replies(to=deliver(runner, firing("shop")))
    if resolves:
        deliver(runner, firing("shop", state="RESOLVED"))
    another_fault(log)
    again = deliver(runner, firing("shop"))

    (new,) = runner.slack.replies(to=again)
    assert all(each in new.visible[:500] for each in ("Different cause this time", SECOND))
    assert ("Out of date" in old.visible.splitlines()[0], CAUSE in old.visible) == (True, True)
    assert again.ts.replace(".", "") in old.links["the newer analysis"]
    (incident,) = runner.store.recent(Incident, 5)
    assert incident.cause == "The disk is full"

    deliver(runner, firing("shop", state="RESOLVED"))
    assert ["Resolved after" in each.visible for each in runner.slack.replies()] == [True, True]


def test_the_same_cause_gets_a_short_reply_after_a_resolve_and_none_after_a_repeat(runner, log):
    deliver(runner, firing("shop"))
    assert runner.slack.replies(to=deliver(runner, firing("shop"))) == []

    deliver(runner, firing("shop", state="RESOLVED"))
    (reply,) = runner.slack.replies(to=deliver(runner, firing("shop")))
    assert ("same cause" in reply.visible, CAUSE in reply.visible, len(runner.queued("model"))) == (
        True,
        True,
        1,
    )


def test_if_the_logs_show_nothing_this_time_the_first_cause_is_not_offered(runner, log):
    deliver(runner, firing("shop"))
    deliver(runner, firing("shop", state="RESOLVED"))
    log.write_text("")

    (reply,) = runner.slack.replies(to=deliver(runner, firing("shop")))
    assert (CAUSE in reply.visible, "cause" in reply.visible) == (False, False)
