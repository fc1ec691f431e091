"""`ack`, `resolve` and `report`. Jobs run in this process."""

import pytest

from bot.mcp.tools import call_tool
from infra.core.errors import UsageError
from infra.core.request import Place
from jobs.runtime.dispatch import handle_request, run_command
from jobs.triage.incident import Incident
from tests.standins.slack_api import ALERTS, GUEST, OPERATOR, READER
from tests.support.alerts import deliver
from tests.support.bot import SLACK_CONFIG, configure
from tests.support.outage import as_text, firing, outage
from tests.support.system import DB_CAUSE, system_config, write_system

NOTE = "raised the pool to 50"


@pytest.fixture
def platform():
    return "external"


@pytest.fixture(autouse=True)
def services(runner, own_home):
    configure(
        SLACK_CONFIG + system_config(own_home, shop=[], edge=["api"], api=["db", "cache"], db=[], cache=[])
    )
    (own_home / "shop.log").write_text(as_text(outage(lines=300)))
    write_system(own_home)


def fire(runner, service="shop", name="HighErrorRate"):
    """The alert's post, the card under it, and the incident's id."""
    post = deliver(runner, firing(service, name))
    return post, runner.slack.replies(to=post)[0], runner.store.recent(Incident, 1)[0].id


def in_thread(runner, post, text, user=READER):
    ctx = runner.typed(text, user)
    ctx.request.place = Place(channel=ALERTS, thread=post.ts)
    handle_request(ctx)
    runner.fire("redraw")
    return runner.slack.replies(to=post)[-1].visible


def test_it_is_taken_and_closed_in_its_thread_and_never_said_to_have_recovered(runner):
    post, card, incident_id = fire(runner)
    runner.click(card, "Acknowledge", READER)
    runner.fire("redraw")
    assert (f"Acknowledged by @{READER}" in card.visible, "Acknowledge" in card.buttons) == (True, False)

    reply = in_thread(runner, post, f"resolve {NOTE}", OPERATOR)

    assert f"@{OPERATOR} resolved incident {incident_id}" in reply
    assert ", by hand: HighErrorRate" in card.visible.splitlines()[0]
    assert f"Resolved by @{OPERATOR}: {NOTE}" in card.visible
    assert not any(claim in card.visible + reply for claim in ("recovered", "✅"))
    assert runner.actions() == [(READER, "acknowledged"), (OPERATOR, "resolved")]
    assert "already resolved" in in_thread(runner, post, "ack")
    assert runner.data("incidents raised pool")["incidents"][0]["note"] == NOTE


@pytest.mark.parametrize("name", ["HighErrorRate", "SlowCheckout"], ids=["reopened", "new incident"])
def test_the_note_is_what_seen_before_shows(runner, name):
    post, _, _ = fire(runner)
    in_thread(runner, post, f"resolve {NOTE}")
    _, reply, _ = fire(runner, name=name)
    assert NOTE in reply.visible.partition("Seen before:")[2]


def test_a_note_is_not_shown_for_another_cause(runner, own_home):
    post, _, _ = fire(runner)
    in_thread(runner, post, f"resolve {NOTE}")
    (own_home / "shop.log").write_text(as_text(outage("vault lease revoked", "permission denied", lines=300)))
    _, reply, _ = fire(runner)
    assert ("Different cause" in reply.visible, NOTE in reply.visible) == (True, False)


def test_a_note_can_follow_the_alerts_own_resolve_which_stays_as_it_was(runner):
    post, card, incident_id = fire(runner)
    deliver(runner, firing("shop", state="RESOLVED"))
    resolved_at = runner.store.get(Incident, incident_id).resolved_at
    assert "Add a note" in card.buttons

    assert "has its note" in in_thread(runner, post, "resolve 7f3a9c1 was reverted")

    assert runner.store.get(Incident, incident_id).resolved_at == resolved_at
    assert ("7f3a9c1 was reverted" in card.visible, "by hand" in card.visible) == (True, False)


def test_nothing_is_closed_by_a_guest_a_wrong_id_or_a_guess_between_two(runner):
    post, _, first = fire(runner)
    assert "Guests" in in_thread(runner, post, "resolve done", GUEST)
    assert "There is no incident" in in_thread(runner, post, "resolve k3f7q2ab done")
    assert "There is no incident" in runner.say("resolve abcdefgh done").visible
    _, _, second = fire(runner, "db")
    with pytest.raises(UsageError, match="Which incident") as refusal:
        runner.data("resolve it is fine")
    assert all(each in refusal.value.fix for each in (first, second))
    assert {each.state for each in runner.store.recent(Incident, 5)} == {"open"}


def test_a_repeated_job_leaves_one_entry_and_a_secret_in_the_note_is_masked(runner):
    _, _, incident_id = fire(runner)
    for text in ("ack", f"resolve {incident_id.upper()} set password=Zq8w7Lm2Xv9R"):
        ctx = runner.typed(text)
        assert run_command(ctx) == run_command(ctx)
    incident = runner.store.get(Incident, incident_id)
    assert (sum(each.actor is not None for each in incident.timeline), len(runner.actions())) == (2, 2)
    assert "Zq8w7" not in incident.dumps()


def test_the_shell_and_mcp_change_the_card_in_slack(runner):
    _, card, incident_id = fire(runner)
    run_command(runner.typed(f"ack {incident_id}", "ann", via="shell"))
    result = call_tool(None, "resolve", {"id": incident_id, "note": NOTE}, print)
    runner.fire("redraw")
    assert [result.document[key] for key in ("state", "acknowledged_by", "note")] == ["resolved", "ann", NOTE]
    assert f"(mcp): {NOTE}" in card.visible


def test_the_report_is_a_draft_with_figures_the_service_at_fault_people_and_follow_ups(runner):
    runner.slack.users[READER]["real_name"] = "Ann Lee"
    post, _, incident_id = fire(runner, "edge")
    in_thread(runner, post, "ack")
    in_thread(runner, post, "resolve restored the <wal> segment | by hand")

    markdown = runner.data(f"report {incident_id}")["markdown"]

    sections = dict(part.split("\n", 1) for part in markdown.split("\n## ")[1:])
    expected = {
        "Summary": ["HighErrorRate fired for edge", "The logs point to db", "resolved it by hand after"],
        "Impact": ["before the alert", "% of edge's log lines, against 0% before", "db logged E1 30 times"],
        "Cause": ["**Service at fault:** db, owned by team-db", DB_CAUSE, "It spread from db ("],
        "Timeline (UTC)": ["E1 first seen in db", f"Ann Lee ({READER}) acknowledged the incident"],
        "What fixed it": [
            r"restored the \<wal\> segment \| by hand",
            "No check has shown that the logs recovered",
        ],
        "Follow-ups": ["- [ ] Confirm that the service has recovered", "Make these logs readable: cache"],
    }
    assert list(sections) == [*expected, "Evidence", "The alert"]
    missing = [text for title, texts in expected.items() for text in texts if text not in sections[title]]
    assert not missing, markdown


def test_a_report_with_no_logs_says_what_is_not_known(runner):
    _, card, _ = fire(runner, "billing")
    markdown = runner.data("report")["markdown"]
    assert all(text in markdown for text in ("It is still open.", "It is not known.", "- [ ] Map this alert"))
    assert list(card.buttons) == ["Acknowledge", "Resolve"]
