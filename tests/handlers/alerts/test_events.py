import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.handlers.alerts.senders import ALERTS, NOT_ALERTS, attached, blocks, bot
from tests.standins.slack import SAMPLE_ALERTS, alert_event
from tests.support.alerts import read_alert

SAMPLES = {path.stem: json.loads(path.read_text()) for path in sorted(SAMPLE_ALERTS.glob("*.json"))}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_reads_as_labelled(name):
    alert, expected = read_alert(SAMPLES[name]["event"]), SAMPLES[name]["expect"]
    if not expected["is_alert"]:
        assert alert is None
        return
    assert alert.state == expected["state"]
    assert expected["name"] in alert.name
    assert alert.service in (expected["service"], None)
    assert expected["service"] in alert.text
    if expected["same_alert_as"]:
        assert alert.key == read_alert(alert_event(expected["same_alert_as"])).key


@pytest.mark.parametrize("sender", ALERTS)
def test_another_senders_alert_is_firing(sender):
    name, service, firing, _ = ALERTS[sender]
    alert = read_alert(firing)
    assert (alert.state, alert.service) == ("firing", service)
    assert name in alert.name


@pytest.mark.parametrize("sender", [sender for sender, case in ALERTS.items() if case[3]])
def test_another_senders_resolve_finds_its_alert(sender):
    firing, resolved = map(read_alert, ALERTS[sender][2:])
    assert resolved.state == "resolved"
    assert resolved.key == firing.key


@pytest.mark.parametrize("name", NOT_ALERTS)
def test_a_notice_is_no_alert(name):
    assert read_alert(NOT_ALERTS[name]) is None


def test_different_alerts_have_different_keys():
    firing = [case["event"] for case in SAMPLES.values() if case["expect"]["state"] == "firing"]
    keys = [read_alert(event).key for event in firing + [case[2] for case in ALERTS.values()]]
    assert len(set(keys)) == len(keys)


def reworded(event, old, new):
    assert old in json.dumps(event)
    return json.loads(json.dumps(event).replace(old, new))


@pytest.mark.parametrize("name", [name for name, case in SAMPLES.items() if case["expect"]["is_alert"]])
def test_the_same_alert_on_another_service_has_another_key(name):
    event, service = SAMPLES[name]["event"], SAMPLES[name]["expect"]["service"]
    assert read_alert(reworded(event, service, "billing")).key != read_alert(event).key


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("alertmanager_firing", "[FIRING:1]", "[FIRING:12]"),
        ("alertmanager_firing", "10.20.3.14:8000 ", ""),
        ("alertmanager_firing", "warning", "critical"),
        ("datadog_triggered", "0.987", "0.999"),
        ("datadog_triggered", "Triggered:", "Re-Triggered:"),
        ("gcp_cloud_run_opened", "00042-kqp", "00043-abc"),
        ("grafana_firing", "A=4.183", "A=9"),
        ("opsgenie_created", "96%", "99.5%"),
        ("opsgenie_created", "2291", "2307"),
        ("sentry_issue", "1.50 GiB", "20.00 MiB"),
        ("webhook_plain_text", "3 times in a row: HTTP 503", "14 times in a row: no answer"),
    ],
)
def test_values_and_counts_do_not_change_the_key(name, old, new):
    event = alert_event(name)
    assert read_alert(reworded(event, old, new)).key == read_alert(event).key


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        ("ALERT: p95 latency is high", "p95", "p99"),
        ("ALERT: too many 5xx replies", "5xx", "4xx"),
        ("web-1 is down", "web-1", "web-2"),
        ("10.0.0.1 is down", "0.1", "0.2"),
        ("Job failed: reindex", "reindex", "backup"),
        ("Smoke test failed on checkout: HTTP 500", "checkout", "search"),
        ("Smoke test failed: order-api returned 500", "order-api", "cart-api"),
        ("Health check failed: checkout returned 500", "checkout", "search"),
        ("Disk is full\nenv: prod", "prod", "staging"),
    ],
)
def test_names_and_places_do_change_the_key(text, old, new):
    assert read_alert(bot(text)).key != read_alert(bot(text.replace(old, new))).key


@pytest.mark.parametrize(
    ("event", "state"),
    [
        (bot("checkout health is NOT OK: 3 errors"), "firing"),
        (bot("checkout error rate is up"), "firing"),
        (bot("Incident 12 is not yet resolved: checkout is down"), "firing"),
        (bot("worker recovered from panic: nil map"), "firing"),
        (bot("Paging on-call: orders-db is unreachable"), "firing"),
        (bot("Errors spiked after v2 was deployed"), "firing"),
        (bot("New incident: customers see a blank page"), "firing"),
        (attached("danger", "Checkout success rate"), "firing"),
        (attached("danger", "[FIRING:1] PullRequestQueue", "status = ok"), "firing"),
        (attached("danger", "[FIRING:1, RESOLVED:2] DiskFull", "**Firing**\n\n**Resolved**"), "firing"),
        (attached("good", "Recovered: Too many errors", Tags="status:error"), "resolved"),
        (attached("good", "High error rate on checkout"), "resolved"),
        (blocks("*Triggered: Disk is full*", context="Resolved by Ana"), "resolved"),
        (blocks("*Triggered: Disk is full*", Status="Acknowledged"), None),
        (blocks(header="Deploy of checkout", Status="Started"), None),
        (bot("Deployed checkout v2\n• Fix timeout errors"), None),
        (bot("Lunch is here :tada:"), None),
    ],
)
def test_words_that_point_the_other_way_do_not_mislead(event, state):
    alert = read_alert(event)
    assert (alert and alert.state) == state


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("amazonq_alarm", {"aws_alarm": "gemma-summarizer-5xx-errors", "aws_region": "us-east-1"}),
        ("notify_slack_ok", {"aws_alarm": "gemma-embed-status-check-failed", "aws_region": "us-west-2"}),
        ("sns_raw_alarm_json", {"aws_region": "us-east-1", "endpoint_name": "gemma-rerank"}),
        ("gcp_cloud_run_opened", {"gcp_project": "example-inference", "service_name": "gemma-vision"}),
        ("grafana_firing", {"service": "gemma-chat", "severity": "critical"}),
        ("datadog_triggered", {"service": "gemma-code", "env": "prod"}),
        ("pagerduty_triggered", {"service": "gemma-gateway"}),
        ("sentry_issue", {"service": "gemma-worker", "environment": "production"}),
    ],
)
def test_labels_lead_to_the_service_and_its_logs(name, labels):
    assert labels.items() <= read_alert(alert_event(name)).labels.items()


def edit(before, after):
    return {"subtype": "message_changed", "ts": "1790000600.5", "message": after, "previous_message": before}


def test_a_resolve_by_edit_keeps_the_key_and_takes_the_time_of_the_edit():
    firing = bot("ALERT: checkout is down")
    resolved = read_alert(edit(firing, bot("Resolved after 10 minutes")))
    assert (resolved.state, resolved.key, resolved.at) == ("resolved", read_alert(firing).key, 1790000600.5)


def test_an_edit_that_leaves_the_state_is_not_a_repeat():
    assert read_alert(edit(bot("ALERT: 3 jobs failed"), bot("ALERT: 4 jobs failed"))) is None


def test_an_email_is_read_by_its_subject():
    email = {"subject": 'ALARM: "orders-5xx" in US East (Ohio)', "plain_text": "Threshold Crossed"}
    alert = read_alert(bot(subtype="file_share", files=[email]))
    assert (alert.state, alert.labels["aws_alarm"]) == ("firing", "orders-5xx")


def test_no_part_of_an_alert_holds_a_secret():
    secret = "hunter" + "2hunter2"
    text = f"ALERT: cannot reach postgres://app:{secret}@db/orders"
    for event in (
        attached("danger", text, text, password=secret),
        blocks(text, header=text, Password=secret),
        bot(
            json.dumps({"status": "firing", "title": text, "env": [{"name": "DB_PASSWORD", "value": secret}]})
        ),
    ):
        assert secret not in read_alert(event).model_dump_json()


NAMES = (
    "text type blocks attachments fields elements title value color rows files subject message bot_profile"
)
LEAVES = (
    st.none()
    | st.integers()
    | st.sampled_from(["rich_text", "table", "header", "{", "ALERT: down"])
    | st.text()
)
SHAPES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES.split()), inner)
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.dictionaries(st.sampled_from(NAMES.split()), SHAPES, max_size=4))
def test_a_malformed_message_is_read_or_passed_over(parts):
    alert = read_alert(bot() | parts)
    assert alert is None or alert.name


@pytest.mark.parametrize(
    "body",
    [
        {"text": "<http://prom:9090/graph?g0.expr=QUERY&amp;g0.tab=1|Source>"},
        {"text": "Source: https://prom.example.com/query?g0.range_input=1h&amp;g0.expr=QUERY"},
        {"actions": [{"type": "button", "text": "Query", "url": "http://prom/graph?g0.expr=QUERY&g0.tab=1"}]},
    ],
)
def test_the_query_is_read_from_a_generator_link(body):
    event = alert_event("alertmanager_firing")
    assert read_alert(event).query == ""
    linked = {**event, "attachments": [event["attachments"][0] | body]}

    alert = read_alert(reworded(linked, "QUERY", "rate%28a%7Bb%3D%22c%22%7D%5B5m%5D%29+%3E+0.5"))

    assert alert.query == 'rate(a{b="c"}[5m]) > 0.5'
