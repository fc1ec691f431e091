"""Grouped posts, as Alertmanager and Grafana send them. Jobs run in this process."""

import pytest

from jobs.triage.incident import Incident
from tests.support.alerts import deliver, grouped
from tests.support.outage import as_text, outage

SERVICES = ("basket", "ledger", "search")


@pytest.fixture(autouse=True)
def services(runner, own_home):
    with (own_home / "gemma-sre.toml").open("a") as config:
        for name in SERVICES:
            (own_home / f"{name}.log").write_text(
                as_text(outage(flood=f"needle-of-{name} refused", lines=200))
            )
            config.write(f'[services.{name}]\nlogs = ["file:{own_home}/{name}.log"]\n')


def triaged(runner, post):
    shown = "".join(each.visible for each in runner.slack.replies(to=post))
    return [name for name in SERVICES if f"needle-of-{name}" in shown]


def states(runner):
    return sorted((each.service or "", each.state) for each in runner.store.recent(Incident, 20))


def grafana(*services):
    return "".join(
        f"Value: A=1\nLabels:\n - alertname = Errors\n - service = {each}\n\n" for each in services
    )


def details(**labels):
    return "*Details:*\n" + "".join(f" • *{name}:* `{value}`\n" for name, value in labels.items())


def crash_loop(namespace, pod):
    exporter = "monitoring-kube-state-metrics"
    return details(alertname="CrashLooping", container="app", namespace=namespace, pod=pod, service=exporter)


@pytest.mark.parametrize(
    "text",
    [
        "**Firing**\n\n" + grafana("basket", "search", "basket"),
        details(alertname="Errors", service="basket") + details(alertname="Errors", service="search"),
        crash_loop("shop", "basket-6c9d7f5b84-k2m7q") + crash_loop("shop", "search-0"),
        "Errors on basket\nErrors on search",
        "Errors service=basket env=prod\nErrors service=search env=prod",
    ],
)
def test_each_service_in_a_post_is_triaged_and_all_resolve_with_the_group(runner, text):
    post = deliver(runner, grouped("[FIRING:3] Errors", text))
    assert triaged(runner, post) == ["basket", "search"]

    deliver(runner, grouped("[FIRING:3] Errors", text))
    deliver(runner, grouped("[RESOLVED] Errors", text))
    assert states(runner) == [("basket", "resolved"), ("search", "resolved")]


def test_one_that_is_listed_as_resolved_resolves_alone(runner):
    deliver(runner, grouped("[FIRING:2] Errors", "**Firing**\n" + grafana("basket", "search")))
    text = f"**Firing**\n{grafana('search')}**Resolved**\n{grafana('basket')}"
    deliver(runner, grouped("[FIRING:1, RESOLVED:1] Errors", text))

    assert states(runner) == [("basket", "resolved"), ("search", "open")]


def test_one_that_left_the_group_unannounced_resolves_with_the_last(runner):
    deliver(runner, grouped("[FIRING:2] Errors", grafana("basket", "search")))
    deliver(runner, grouped("[FIRING:1] Errors", grafana("search")))
    deliver(runner, grouped("[RESOLVED] Errors", grafana("search")))

    assert states(runner) == [("basket", "resolved"), ("search", "resolved")]


def test_a_title_that_gains_labels_as_its_group_shrinks_is_one_incident(runner):
    first = deliver(runner, grouped("[FIRING:2] HighLatency (basket critical)"))
    deliver(runner, grouped("[FIRING:1] HighLatency (basket zone-b critical)"))
    deliver(runner, grouped("[RESOLVED] HighLatency (basket zone-b pod-7 critical)"))

    (reply,) = runner.slack.replies()
    assert (reply.thread, "Resolved after" in reply.visible) == (first.ts, True)


def test_a_post_that_names_nobody_gets_advice_and_resolves_with_its_group(runner):
    deliver(runner, grouped("[FIRING:1] HighErrorRate (basket critical)"))
    post = deliver(runner, grouped("[FIRING:2] HighErrorRate (critical)"))
    (advice,) = runner.slack.replies(to=post)
    assert ("group_by" in advice.visible, "match" in advice.visible) == (True, False)

    deliver(runner, grouped("[RESOLVED] HighErrorRate (search critical)"))
    assert states(runner) == [("", "resolved"), ("basket", "resolved")]


@pytest.mark.parametrize(
    ("basket", "other"),
    [
        (("Errors (basket critical)", ""), ("Errors (ledger critical)", "")),
        (("Errors", "basket is failing"), ("Errors", "ledger is failing")),
        (
            ("Crash", crash_loop("shop", "basket-0")),
            ("Crash", crash_loop("finance", "ledger-58f7b6d9c4-t8w3n")),
        ),
    ],
)
def test_groups_with_like_titles_are_triaged_and_resolved_apart(runner, basket, other):
    deliver(runner, grouped(f"[FIRING:1] {basket[0]}", basket[1]))
    post = deliver(runner, grouped(f"[FIRING:1] {other[0]}", other[1]))
    assert triaged(runner, post) == ["ledger"]

    deliver(runner, grouped(f"[RESOLVED] {other[0]}", other[1]))
    assert states(runner) == [("basket", "open"), ("ledger", "resolved")]


def test_a_groups_resolve_that_overtakes_its_firing_still_counts(runner):
    earlier = runner.slack.new_ts()
    deliver(runner, grouped("[RESOLVED] HighLatency (basket zone-b critical)"))
    deliver(runner, grouped("[FIRING:2] HighLatency (basket critical)"), earlier)

    assert states(runner) == [("basket", "resolved")]


def test_a_heartbeat_is_no_incident_and_hides_no_other_alert(runner):
    watchdog = details(alertname="Watchdog", severity="none")
    deliver(runner, grouped("[FIRING:1] Watchdog (monitoring/main none)"))
    deliver(runner, grouped("[FIRING:1] PipelineTest", details(severity="none")))
    assert (states(runner), runner.slack.replies()) == ([], [])

    post = deliver(runner, grouped("[FIRING:2]", watchdog + details(alertname="Errors", service="search")))
    assert triaged(runner, post) == ["search"]


@pytest.mark.parametrize("wording", ["BasketLatency basket", "CRITICAL: basket is down"])
def test_green_with_a_check_mark_resolves_its_own_alert_only(runner, wording):
    def post(colour, title):
        return grouped("") | {"attachments": [{"color": colour, "title": title}]}

    first = deliver(runner, post("danger", f":fire: {wording}"))
    deliver(runner, post("good", ":white_check_mark: Ticket made") | {"thread_ts": first.ts})
    assert states(runner) == [("basket", "open")]

    deliver(runner, post("good", f":white_check_mark: {wording}"))
    assert states(runner) == [("basket", "resolved")]
