import time
from pathlib import Path

import pytest

from bot.mcp.tools import call_tool
from infra.core.evidence import Dependency
from jobs.triage.incident import Incident
from jobs.triage.record import Triage
from tests.support.outage import FLOOD, outage, stamped


def traffic(seconds, text="INFO GET /cart/{} 200 4ms"):
    """For the last `seconds`, one line a second."""
    now = time.time()
    return [stamped(now - ago, text.format(ago)) for ago in range(seconds, 0, -1)]


def earlier_outage(**options):
    return outage(end=time.time() - 31, **options)


def state(service):
    return call_tool(None, "check", {"service": service}, print).document["state"]


def test_in_a_thread_a_recovery_says_since_when_and_resolves_the_incident(team):
    team.service("checkout", earlier_outage())
    alert = team.alert("checkout")
    assert "I can't tell" in team.say("check", alert).visible
    team.write("checkout", traffic(30))

    assert state("checkout") == "recovered"
    assert team.store.recent(Incident, 1)[0].state == "open"  # a look from elsewhere changes nothing
    assert "checkout: recovered. The last error was at" in team.say("check", alert).visible
    assert team.store.recent(Incident, 1)[0].state == "resolved"


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (outage, "failing"),
        (lambda: earlier_outage() + traffic(30), "recovered"),
        (lambda: traffic(300), "quiet"),
        (lambda: traffic(300, f"ERROR request {{}} {FLOOD}"), "failing"),
        (lambda: outage(end=time.time() - 600), "unknown"),
        (lambda: outage(end=time.time() - 300) + traffic(299, "INFO GET /healthz 200"), "unknown"),
        (lambda: traffic(3), "unknown"),
        (list, "unknown"),
    ],
    ids=["failing", "fixed", "healthy", "always failing", "died", "only probes", "thin", "empty"],
)
def test_with_no_incident_it_reads_the_last_hour(team, events, expected):
    team.service("checkout", events())
    assert state("checkout") == expected


def test_a_log_that_cannot_be_read_is_no_recovery(team):
    team.service("checkout", earlier_outage())
    alert = team.alert("checkout")
    Path("checkout.log").unlink()
    shown = team.say("check", alert).visible
    assert ("I can't tell" in shown, "There is no file" in shown) == (True, True)


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ("INFO GET /cart/{} 200 4ms", "checkout: recovered"),
        ("ERROR request {} disk is full", "not over. db is still failing"),
        (None, "do not show that db is well"),
    ],
)
def test_the_service_at_fault_must_look_well_too(team, later, expected):
    team.service("checkout", earlier_outage())
    team.service("db", earlier_outage(flood="disk is full"))
    team.alert("db")
    alert = team.alert("checkout")
    at_fault, triage = (team.store.get(Triage, each.id) for each in team.store.recent(Incident, 2)[::-1])
    triage.evidence.cause_service = "db"
    triage.evidence.dependencies = [
        Dependency(service="db", state="failing", timeline=at_fault.evidence.timeline)
    ]
    triage.evidence.findings += [
        each.model_copy(update={"service": "db"}) for each in at_fault.evidence.findings
    ]
    team.store.put(triage, 600)
    team.write("checkout", traffic(30))
    team.write("db", traffic(30, later) if later else [])

    assert expected in team.say("check", alert).visible
    assert (team.store.get(Incident, triage.id).state == "resolved") == ("recovered" in expected)
