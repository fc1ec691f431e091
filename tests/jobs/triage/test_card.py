"""What a thread's card shows, as Slack's stand-in sees it."""

import itertools
import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from agents.known_failures.results import Action, FailureMatch
from infra.chat.slack.blocks import render
from infra.core.evidence import (
    AffectedValue,
    ChainLink,
    Claim,
    Dependency,
    Diagnosis,
    MetricChange,
    SourceCoverage,
    Timeline,
)
from infra.core.request import NOWHERE, Actor
from infra.logsources.base import Window
from jobs.triage.incident import Incident, PersonsAction
from jobs.triage.record import NoDiagnosis, PastIncident, Triage
from jobs.triage.views.card import triage_card
from jobs.triage.views.full import all_findings_card, shell_card
from tests.standins.slack_api import ALERTS, READER, Message
from tests.standins.slack_rules import check_message
from tests.support.evidence import AT, DEPLOY, POOL, evidence_of

PERSON = Actor(id=READER, via="slack")


def seen(card):
    body = render(card, datetime(2027, 6, 1, tzinfo=UTC))  # so that each time has its date too
    check_message(body["text"], body["blocks"])
    return Message(ALERTS, body)


def triage_of(evidence, **fields):
    return Triage(
        id="k3f7q2ab", place=NOWHERE, at=0, evidence=evidence, **{"subject": "api", "service": "api"} | fields
    )


def crowded(text, resolved=False):
    """Everything that a card can have. `text(label)` gives each piece of text."""
    evidence = evidence_of(*(f"{text(f'ERROR needle{n}')}\n{text('more')}" for n in range(5)), count=10**9)
    for finding in evidence.findings:
        finding.why, finding.service, finding.link = text("why"), text("db"), "https://example.com/logs"
    states = itertools.cycle(("normal", "unreadable", "unknown", "failing"))
    evidence.cause_service, evidence.chronic = text("db"), text("chronic")
    evidence.chain = [ChainLink(service=text(f"s{n}"), at=AT + timedelta(hours=n)) for n in range(12)]
    evidence.dependencies = [
        Dependency(service=text(f"d{n}"), state=next(states), note=text("note")) for n in range(40)
    ]
    evidence.affected = [
        AffectedValue(field=text("pod"), value=text("b"), share_of_failing=1, share_of_all=0.2)
    ] * 3
    evidence.metrics = [MetricChange(name=text("p99"), service=text("m"), before=1, after=1e9, at=AT)] * 9
    evidence.timeline = Timeline(start=AT, bucket_seconds=60, lines=[90] * 24, errors=[9] * 24)
    evidence.coverage.start, evidence.coverage.end, evidence.coverage.complete = (
        AT,
        AT + timedelta(hours=1),
        False,
    )
    evidence.coverage.sources = [SourceCoverage(name=text("log"), status="denied", note=text("fix"))] * 9
    claim = Claim(text=text("claim"), cites=["E1", "E2", "C1"])
    triage = triage_of(
        evidence,
        subject=text("api"),
        window=Window(0, 1),
        owner=text("team"),
        suggestion=text("depends_on"),
        runbook="https://example.com/runbook",
        recognised=FailureMatch(
            id="x", title=text("known"), explanation=text("so"), steps=[text("step")] * 6
        ),
        precedent=PastIncident(
            incident_id="abcd2345", service=text("p"), at=0, link=None, fix=text("f"), note=text("n")
        ),
        changes=[DEPLOY.model_copy(update={"what": text("rolled"), "source": text("ECS")})] * 10,
        changes_missed=[text("missed")] * 4,
        actions=[Action(verb="restart", label=f"{n}" * 40) for n in range(5)],
        diagnosis=Diagnosis(happening=claim, cause=claim, steps=[claim] * 4, dropped=12, model=text("gemma")),
        opinions={"a": "helpful", "b": "wrong"},
    )
    action = PersonsAction(actor=PERSON, at=10**6, note=text("note"))
    incident = Incident(id=triage.id, name=text("Alert"), alert="", place=NOWHERE, opened_at=0, fired_at=1)
    incident.firings, incident.reopenings, incident.noted = 10**6, 999, action
    incident.resolved_at, incident.resolved_by = (action.at, action) if resolved else (None, None)
    return triage, incident


@pytest.mark.parametrize("resolved", [False, True])
@pytest.mark.parametrize(
    "filler", ["", " word" * 6, " word" * 400, "x" * 2000, " `code`" * 300, " <&*_>\n" * 300]
)
def test_a_card_with_everything_is_short_and_keeps_each_part_in_its_order(filler, resolved):
    message = seen(triage_card(*crowded(lambda label: label + filler, resolved)))

    assert len("\n".join([message.visible, *message.buttons])) < 1500
    assert all(
        text in message.visible[:500] for text in ("At fault", "Known failure", "needle0", "Likely cause")
    )
    parts = ["Likely cause", " → ", "Could not be read", "Affected:", "Changed shortly", "p99", "Seen before"]
    places = [
        message.visible.index(part)
        for part in [*parts, "Resolved by" if resolved else "What to do", "k3f7q2ab"]
    ]
    assert places == sorted(places)
    assert {"More lines", "All findings", "Look further back", "Check again"} <= set(message.buttons)


def test_no_mixture_of_lengths_makes_it_too_long():
    rng = random.Random(1)
    for _ in range(60):
        triage, incident = crowded(
            lambda label: label + " word" * rng.choice((0, 2, 9, 30, 99)), rng.random() < 0.5
        )
        for field in rng.sample(["diagnosis", "recognised", "precedent", "owner"], 2):
            setattr(triage, field, None)
        triage.no_diagnosis = NoDiagnosis(cause="down " * 200)
        message = seen(triage_card(triage, incident))
        assert len("\n".join([message.visible, *message.buttons])) < 1500
        assert "needle0" in message.visible[:500]


def test_across_services_it_leads_with_the_one_at_fault_and_calls_no_unread_one_normal():
    evidence = evidence_of("FATAL:  the database system is shutting down")
    evidence.cause_service = "postgres"
    evidence.chain = [
        ChainLink(service=name, at=AT + timedelta(seconds=late))
        for name, late in (("postgres", 0), ("api", 0.2), ("edge", 0.3))
    ]
    states = {"postgres": "failing", "api": "failing", "redis": "normal", "mail": "unreadable"}
    evidence.dependencies = [Dependency(service=name, state=state) for name, state in states.items()]

    message = seen(triage_card(triage_of(evidence, subject="edge", service="edge", owner="U0DBA")))

    lines = message.visible.splitlines()
    assert lines[1] == "At fault, of those I could read: postgres · Owner: U0DBA"
    assert lines[3] == "FATAL:  the database system is shutting down"
    assert lines[5:7] == [
        "postgres 2026-12-01 13:47:06 UTC → api +0.2 s → edge +0.3 s",
        "Looked normal: redis. Could not be read: mail.",
    ]
    assert not message.pings


@pytest.mark.parametrize(
    ("text", "changes", "label"),
    [
        ("INFO pool_size set to 2", {"role": "cause"}, "Logged as it began"),
        ("ERROR the ledger is locked", {"role": "cause"}, "First error"),
        (
            "ERROR the ledger is locked",
            {"role": "cause", "first_seen": AT + timedelta(seconds=9)},
            "Main error",
        ),
        ("POST /pay 503", {"role": "symptom"}, "Symptom only"),
        ("GET /cart 200 9000ms", {"role": "symptom", "slower_than": 1}, "Slowed down"),
        ("INFO heartbeat", {"silent_for": 90}, "Went silent"),
    ],
)
def test_with_no_model_a_line_is_called_what_it_is_and_never_the_cause(text, changes, label):
    evidence = evidence_of(text, "ERROR POST /cart 500")
    evidence.findings[0] = evidence.findings[0].model_copy(update=changes)
    visible = seen(triage_card(triage_of(evidence))).visible
    assert (f"{label} (E1):\n{text}" in visible, "cause" in visible) == (True, False)


@pytest.mark.parametrize(("cites", "label"), [(["E1", "E3"], "Likely cause"), (["E3"], "The model's guess")])
def test_a_diagnosis_claims_only_what_it_rests_on_and_what_was_checked(cites, label):
    evidence = POOL.model_copy(deep=True)
    evidence.findings[2].role = "symptom"
    diagnosis = Diagnosis(happening=None, cause=Claim(text="The pool.", cites=cites), steps=[], model="gemma")
    visible = seen(triage_card(triage_of(evidence, diagnosis=diagnosis))).visible
    assert f"{label}: The pool." in visible
    assert "I checked its quotes and figures, not its reasoning." in visible


def test_a_command_in_a_step_is_shown_whole_or_not_at_all():
    command = "kubectl delete pods --selector " + "app=checkout," * 60
    known = FailureMatch(id="x", title="Stuck", explanation="It is stuck.", steps=[f"Run `{command}` now."])
    triage = triage_of(POOL, recognised=known)
    assert "kubectl" not in seen(triage_card(triage)).visible
    assert "kubectl delete pods" in seen(all_findings_card(triage)).visible


@pytest.mark.parametrize(
    ("rows", "key", "shown"),
    [
        (
            [
                "Traceback (most recent call last):",
                '  File "/app/pay.py", line 7, in charge',
                "    db.run()",
                '  File "/lib/python3/db.py", line 9, in run',
                "    raise Down",
                "DownError: no route",
            ],
            5,
            'DownError: no route\nFile "/app/pay.py", line 7, in charge',
        ),
        (
            [
                "java.io.IOException: disk",
                "\tat java.io.File.open(File.java:1)",
                "\tat com.shop.Pay.run(Pay.java:9)",
            ],
            0,
            "java.io.IOException: disk\nat com.shop.Pay.run(Pay.java:9)",
        ),
    ],
)
def test_a_traceback_is_its_exception_and_the_innermost_frame_of_the_application(rows, key, shown):
    evidence = evidence_of("\n".join(rows))
    evidence.findings[0].headline = rows[key]
    assert f"(E1):\n{shown}\n" in seen(triage_card(triage_of(evidence))).visible


def test_the_shell_and_the_document_keep_a_structured_event_as_it_was_written():
    line = json.dumps({"msg": "charge failed", "pad": "x " * 900})
    evidence = evidence_of(line)
    evidence.findings[0].summary = "charge failed"
    triage = triage_of(evidence)
    assert "{" not in seen(triage_card(triage)).visible + seen(all_findings_card(triage)).visible
    assert line in seen(shell_card(triage)).visible
    assert triage.document()["findings"][0]["text"] == line


def test_a_model_that_is_down_is_small_print_and_a_later_change_is_not_called_earlier():
    evidence = evidence_of("ERROR the ledger is locked")
    evidence.onset = DEPLOY.at + timedelta(seconds=30)
    triage = triage_of(evidence, changes=[DEPLOY], no_diagnosis=NoDiagnosis(cause="It is down."))
    visible = seen(triage_card(triage)).visible
    assert visible.index("Changed shortly before") < visible.index("No diagnosis")

    evidence.onset = DEPLOY.at - timedelta(seconds=30)
    assert "Changed around then" in seen(triage_card(triage)).visible
