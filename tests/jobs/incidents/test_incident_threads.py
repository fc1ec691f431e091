"""One thread for each incident, through a running bot."""

import json
import re
import time

import pytest

from infra.logsources.base import LogRef
from jobs.triage.incident import Incident
from jobs.triage.record import Triage
from tests.standins.slack import alert_event
from tests.standins.slack_api import OPERATOR, READER
from tests.support.bot import SLACK_CONFIG, shell, shell_json
from tests.support.outage import CAUSE, FLOOD, firing, outage, stamped
from tests.support.processes import wait_for
from tests.support.running_bot import RunningBot

pytestmark = pytest.mark.slow

DISCOVERY = '[discovery]\nlog_groups = ["/aws/lambda/shop-*"]\nprojects = ["example-inference"]\n'
KV_ERROR = (
    "ValueError: To serve at least one request with the model's max seq len (8192), (4.26 GiB KV cache is "
    "needed, which is larger than the available KV cache memory (2.25 GiB)."
)


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    with RunningBot(tmp_path_factory.mktemp("bot"), config=SLACK_CONFIG + DISCOVERY) as system:
        yield system


def resolved(service, name="HighErrorRate"):
    return firing(service, name, "RESOLVED")


def later(system, event, seconds):
    """Deliver it as Slack would that much later."""
    message = system.slack.say("a placeholder, to have a thread to reply in")
    system.slack.send_event(
        event | {"channel": message.channel, "thread_ts": message.ts, "ts": f"{time.time() + seconds:.6f}"}
    )
    return message


def triaged(system, service, name="HighErrorRate"):
    alert = system.slack.post(firing(service, name))
    return alert, system.slack.reply("Likely cause", to=alert)


def new_lines(count, share_of_errors):
    now = time.time()
    texts = (
        f"ERROR request {n} {FLOOD}"
        if n * 37 % 100 < share_of_errors * 100
        else f"INFO GET /cart/{n} 200 4ms"
        for n in range(count)
    )
    return [stamped(now - 0.2 + 0.2 * n / count, text) for n, text in enumerate(texts)]


def test_a_resolve_marks_the_incident_with_its_duration_and_starts_no_triage(system):
    service = system.service()
    alert, reply = triaged(system, service)
    resolve = later(system, resolved(service), 840)

    assert system.slack.reply("Resolved after 14 min", to=alert) is reply
    assert CAUSE in reply.visible
    assert not system.slack.replies(to=resolve)
    assert sum(service in prompt for prompt in system.model.prompts) == 1


def test_an_alert_of_no_known_service_is_an_incident_and_an_edit_resolves_it(system):
    alert = system.slack.post(alert_event("pagerduty_triggered"))
    reply = system.slack.reply("[services.gemma-gateway]", to=alert)
    system.slack.post(alert_event("pagerduty_resolved_edit"), edits=alert)
    assert system.slack.reply("Resolved after", to=alert) is reply


def test_a_resolve_that_overtakes_its_firing_still_counts(system):
    service = system.service()
    later(system, resolved(service), 30)
    system.settle()
    assert CAUSE in system.slack.reply("Resolved after", to=system.slack.post(firing(service))).visible


@pytest.mark.parametrize("repeats", [30, pytest.param(500, marks=pytest.mark.slow)])
def test_a_storm_makes_one_analysis_one_post_and_a_counter(system, repeats):
    service, before = system.service(), len(system.slack.replies())
    for _ in range(repeats):
        system.slack.post(firing(service))

    system.slack.reply(f"fired {repeats} times", seconds=120)
    system.settle()
    assert len(system.slack.replies()) == before + 1
    assert sum(service in prompt for prompt in system.model.prompts) == 1


def test_flapping_reopens_the_incident_and_a_much_later_repeat_links_to_it(system):
    service = system.service()
    alert, reply = triaged(system, service)
    for seconds, event in ((60, resolved(service)), (120, firing(service))):
        flap = later(system, event, seconds)
        system.settle()
    assert system.slack.reply("1 time after resolving", to=alert) is reply
    assert "failing" in reply.visible.splitlines()[0]
    assert "same cause" in system.slack.reply(to=flap).visible

    reminder = system.slack.reply("Fired 3 times", to=later(system, firing(service), 3600))
    assert alert.ts.replace(".", "") in "".join(reminder.links.values())


def test_another_alert_on_the_service_shares_the_analysis_and_links_to_it(system):
    service = system.service()
    first, _ = triaged(system, service)
    second = system.slack.post(firing(service, "SlowRequests"))

    (link,) = system.slack.reply("shares its analysis", to=second).links.values()
    assert first.ts.replace(".", "") in link
    assert sum(service in prompt for prompt in system.model.prompts) == 1
    system.slack.mention("what is the cause?", thread=second)
    system.slack.reply("From E1", to=second)


def test_a_mute_needs_an_operator_silences_only_its_service_is_audited_and_can_be_ended(system):
    muted, other = system.service(), system.service()
    system.slack.slash(f"mute 2h {muted}", user=READER)
    system.slack.reply("Only an operator")
    system.slack.slash(f"mute {muted} 2h", user=OPERATOR)
    system.slack.reply(f"Muted {muted} until")

    ignored = system.slack.post(firing(muted))
    triaged(system, other)
    assert not system.slack.replies(to=ignored)
    entry = shell_json("audit", env=system.bot.env)["entries"][0]
    assert (entry["actor"]["id"], entry["action"], entry["subject"], entry["detail"]) == (
        OPERATOR,
        "muted",
        muted,
        "for 2 h",
    )

    system.slack.slash("mute off", user=OPERATOR)
    system.slack.reply("Unmuted")
    alert, _ = triaged(system, muted)
    for text, answer in ((f"mute 1h {muted}", "Muted"), ("mute off", f"Unmuted {muted}")):
        system.slack.mention(text, user=OPERATOR, thread=alert)
        system.slack.reply(answer, to=alert)


@pytest.mark.parametrize(
    ("lines", "share", "verdict"),
    [
        (200, 0, "recovered"),
        (200, 0.5, "still failing"),
        (200, 0.95, "still failing, and worse"),
        (0, 0, "I can't tell. The log is silent"),
        (3, 0, "I can't tell yet"),
    ],
)
def test_check_again_gives_a_verdict_and_the_rates(system, lines, share, verdict):
    service = system.service()
    alert, reply = triaged(system, service)
    system.write(service, new_lines(lines, share))
    system.slack.click(reply, "Check again")

    checked = system.slack.reply(f"{service}: {verdict}", to=alert).visible
    assert re.search(r"Before: (5\.9|6\.[01]) errors a minute, (49|5[01])% of", checked)
    assert (
        f"{share:.0%} of {lines} lines"
        if share
        else f"no errors in {lines} lines"
        if lines
        else "no log lines"
    ) in checked
    system.settle()
    assert ("Resolved" in reply.visible) == (verdict == "recovered")


def test_a_stored_log_source_of_an_unknown_kind_is_named_and_no_other_is_asked(system):
    _, reply = triaged(system, system.service())
    system.settle()
    triage = system.store.get(Triage, reply.buttons["Check again"]["value"])
    triage.discovered = [LogRef("splunk", "index=checkout", project=system.cloud_logging.project)]
    system.store.put(triage, 3600)
    calls = len(system.cloud_logging.calls)

    system.slack.click(reply, "Check again")

    assert "upgrade every process" in system.slack.reply("I cannot read splunk:").visible
    assert len(system.cloud_logging.calls) == calls


def test_the_same_cause_is_recalled_with_a_link_and_is_searched_and_reported(system):
    cause = "ledger switched to the <read-only> replica | eu"
    service = system.service(events=outage(cause=cause))
    first, reply = triaged(system, service)
    system.slack.click(reply, "Wrong")
    system.slack.click(reply, "Helpful", user=OPERATOR)
    system.slack.post(resolved(service))
    system.slack.reply("Resolved after", to=first)
    assert "Marked helpful by 1, wrong by 1" in system.slack.reply("wrong by 1", to=first).visible

    _, again = triaged(system, service, "CheckoutDown")
    assert "Seen before" not in reply.visible
    assert any(first.ts.replace(".", "") in url for url in again.links.values())

    found = shell_json("incidents", "LEDGER", "replica", env=system.bot.env)["incidents"]
    assert [(each["service"], each["state"]) for each in found] == [(service, "open"), (service, "resolved")]

    system.slack.mention("report", thread=first)
    system.slack.reply("Report on incident", to=first)
    system.settle()
    markdown = system.slack.shared_files()[f"incident-{found[1]['id']}.md"].decode()
    assert markdown == shell("report", found[1]["id"], env=system.bot.env).stdout
    order = [
        markdown.index(text)
        for text in (
            "E1 first seen",
            "The alert fired:",
            "marked the triage wrong",
            "The alert resolved",
            "## Evidence",
        )
    ]
    assert order == sorted(order)
    assert r"\<read-only\> replica \| eu" in markdown


def alarm_on(system, function):
    dimensions = [{"Name": "FunctionName", "Value": function}]
    system.alarms.add(
        "MetricAlarm", function, Namespace="AWS/Lambda", MetricName="Errors", Dimensions=dimensions
    )
    system.cloudwatch.add(f"/aws/lambda/{function}", outage())
    text = json.dumps(alert_event("amazonq_alarm")).replace("gemma-summarizer-5xx-errors", function)
    return system.slack.post(json.loads(text))


def test_a_cloudwatch_alarm_leads_to_its_logs_with_no_mapping_but_only_inside_the_allow_list(system):
    assert CAUSE in system.slack.reply("E1", to=alarm_on(system, "shop-thumbnails")).visible
    refusal = system.slack.reply("not allowed", to=alarm_on(system, "payroll")).visible
    assert "/aws/lambda/payroll" in refusal
    assert CAUSE not in refusal


def test_a_cloud_monitoring_incident_leads_to_its_logs_with_no_mapping(system):
    logging, usual = system.cloud_logging, system.cloud_logging.project
    logging.project = "example-inference"
    try:
        labels = {"service_name": "gemma-vision", "location": "us-central1"}
        logging.add(outage(), resource={"type": "cloud_run_revision", "labels": labels})
        reply = system.slack.reply("Likely cause", to=system.slack.post(alert_event("gcp_cloud_run_opened")))
        system.settle()
    finally:
        logging.project = usual
    assert "gemma-vision: failing" in reply.visible


def test_changes_before_the_onset_are_shown_and_a_missing_permission_costs_one_line(system):
    service = system.service("aws")
    for minutes_ago, action in ((12, "ecs:UpdateService"), (2, "ecs:StopTask"), (55, "ecs:CreateService")):
        system.cloudtrail.add(time.time() - 60 * minutes_ago, action, who="alice", resources=[service])
    shown = system.slack.reply("Changed shortly before", to=system.slack.post(firing(service))).visible
    assert [action in shown for action in ("UpdateService", "StopTask", "CreateService")] == [
        True,
        False,
        False,
    ]

    system.cloudtrail.fail("denied", times=1)
    denied = system.slack.reply(
        "cloudtrail:LookupEvents", to=system.slack.post(firing(system.service("aws")))
    ).visible
    assert CAUSE in denied
    assert sum("cloudtrail" in line.lower() for line in denied.splitlines()) == 1


def test_the_model_sees_the_deploy_before_the_incident_and_may_cite_it(system):
    service = system.service("aws")
    system.settle()
    system.cloudtrail.add(time.time() - 12 * 60, "ecs:UpdateService", who="alice", resources=[service])
    cause = {"text": "An UpdateService call by alice.", "cites": ["C1"]}
    system.model.script({"happening": None, "cause": cause, "steps": []})

    shown = system.slack.reply("Likely cause", to=system.slack.post(firing(service))).visible

    assert "UpdateService" in system.model.prompts[-1]
    assert "An UpdateService call by alice. (C1)" in shown


def test_a_question_can_look_up_past_incidents_status_metrics_and_changes(system):
    service = system.service()
    alert, _ = triaged(system, service, "CartsVanishing")
    system.model.gauges["num_requests_waiting"] = 17
    for lookups, expected in (
        (
            [("incidents", "CartsVanishing"), ("status", "")],
            ["CartsVanishing", "(open). Cause:", '"state":"running"'],
        ),
        ([("metrics", "default"), ("changes", "")], ['"waiting":17', "I found no "]),
    ):
        system.model.script(*({"lookup": name, "argument": argument} for name, argument in lookups))
        system.slack.mention("anything else?", thread=alert)
        system.slack.reply(f"Looked up: {lookups[0][0]}", to=alert)
        assert all(text in system.model.prompts[-1] for text in expected)


def test_a_known_error_in_a_mention_is_explained_with_the_model_down(system):
    system.model.mode = "down"
    try:
        for text in (f"what does this mean? {KV_ERROR}", f"```{KV_ERROR}```"):
            assert "KV cache" in system.slack.reply("Known failure", to=system.slack.mention(text)).visible
    finally:
        system.model.mode = "up"


def test_every_key_of_an_incident_expires_or_is_a_bounded_list(system):
    triaged(system, system.service())
    incident = system.store.recent(Incident, 1)[0]
    assert 89 * 86_400 < system.redis.ttl(f"gemma-sre:incident:{incident.id}") <= 90 * 86_400
    lasting = {key.decode() for key in system.redis.scan_iter("gemma-sre:*") if system.redis.ttl(key) == -1}
    assert {key.split(":")[1] for key in lasting} <= {"index", "timers", "meter"}


def test_the_resolve_button_asks_what_fixed_it_or_else_gives_the_command(system):
    alert, reply = triaged(system, system.service())
    slack = system.slack
    slack.fail("views.open", 500)
    slack.click(reply, "Resolve")
    assert "resolve " in slack.reply("The form did not open").visible

    while not slack.views:  # on a busy machine, the trigger may expire
        late = len(slack.replies("did not open"))
        slack.click(reply, "Resolve")
        wait_for(lambda n=late: slack.views or slack.replies("did not open")[n:], "the form")
    assert "Resolved" not in reply.visible
    slack.submit(slack.views[0], "rolled back <!here>", READER)

    assert slack.reply(f"Resolved by @{READER}: rolled back <!here>", to=alert) is reply
    assert "here" not in reply.pings
