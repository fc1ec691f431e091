"""A triage that follows an alert into the services behind it. Jobs run in this process."""

import json
import time

import pytest

from handlers.alerts.events import read_channel_message
from infra.chat.text import TextRenderer
from infra.core.request import Place
from infra.logsources.base import Window
from jobs.runtime.dispatch import handle_request, run_command
from jobs.triage import dependencies
from jobs.triage.incident import Incident
from jobs.triage.metrics import fresh_evidence
from jobs.triage.record import Triage
from jobs.triage.subjects import service_subject
from jobs.triage.views.full import shell_card
from tests.standins.slack_api import ALERTS, Message
from tests.standins.vllm import Vllm
from tests.support.bot import SLACK_CONFIG, configure
from tests.support.job_runner import context_for
from tests.support.outage import firing
from tests.support.system import DB_CAUSE, system_config, system_log, write_system

LINKED = {"edge": ["api"], "api": ["db", "cache"], "db": [], "cache": []}


class Killed(BaseException):
    pass


@pytest.fixture
def platform():
    return "external"


@pytest.fixture
def system(runner, own_home):
    def set_up(extra="", **depends_on):
        configure(SLACK_CONFIG + system_config(own_home, **(depends_on or LINKED)) + extra)

    write_system(own_home, LINKED)
    set_up()
    return set_up


def post_alert(runner, service, **alert):
    message = Message(ALERTS, firing(service, **alert) | {"ts": runner.slack.new_ts(), "channel": ALERTS})
    runner.slack.history.append(message)
    return message, read_channel_message(message.body, ())


def fire(runner, service, **alert):
    message, request = post_alert(runner, service, **alert)
    handle_request(context_for(request))
    return next(iter(runner.slack.replies(to=message)), None)


def latest_triage(runner):
    return runner.store.get(Triage, runner.store.recent(Incident, 1)[0].id)


def states(document):
    return {each["service"]: each["state"] for each in document["dependencies"]}


def kill(*_, **__):
    raise Killed


def test_the_alerted_service_is_posted_before_any_other_is_read_and_the_answer_is_edited_in(
    runner, system, monkeypatch
):
    shown, read_services = [], dependencies.read_services

    def watched(*arguments, **options):
        shown.extend(each.visible for each in runner.slack.replies())
        return read_services(*arguments, **options)

    monkeypatch.setattr(dependencies, "read_services", watched)
    message = fire(runner, "edge")

    (first,) = shown
    assert ("502" in first, "api, cache, db too" in first, DB_CAUSE in first) == (True, True, False)
    assert (DB_CAUSE in message.visible, "db too" in message.visible) == (True, False)
    assert runner.slack.replies() == [message]
    assert latest_triage(runner).owner == "team-db"


def test_the_incident_and_the_next_one_like_it_carry_the_service_at_fault(runner, system):
    fire(runner, "edge")
    fire(runner, "edge", state="RESOLVED")
    (first,) = runner.data("incidents db")["incidents"]
    assert (first["service"], first["cause_service"], DB_CAUSE in first["cause"]) == ("edge", "db", True)
    assert "db at fault" in runner.say("incidents").visible

    fire(runner, "api")

    later = latest_triage(runner)
    assert (later.shared, later.precedent.incident_id, later.precedent.service) == (None, first["id"], "db")


def test_a_cycle_is_read_once_and_each_reading_is_audited(runner, system):
    system(edge=["api"], api=["db", "edge", "api"], db=["api"])
    document = runner.data("logs edge --no-model")

    assert (document["cause_service"], sorted(states(document))) == ("db", ["api", "db"])
    assert sorted(each["subject"] for each in runner.data("audit")["entries"]) == ["api", "db", "edge"]


def test_a_dependency_with_no_logs_or_a_missing_file_is_unreadable_and_what_is_behind_it_is_read(
    runner, system, own_home
):
    system('[services.mesh]\nlogs = []\ndepends_on = ["db"]\n', api=["mesh", "cache"], db=[], cache=[])
    (own_home / "cache.log").unlink()
    document = runner.data("logs api --no-model")

    assert states(document) == {"mesh": "unreadable", "cache": "unreadable", "db": "failing"}
    assert all(each["note"] for each in document["dependencies"] if each["state"] == "unreadable")


def test_why_a_dependency_could_not_be_read_is_said_once(runner, system, own_home):
    (own_home / "cache.log").unlink()
    fire(runner, "api")
    printed = "\n".join(TextRenderer(colour=False).parts(shell_card(latest_triage(runner))))

    assert (printed.count("There is no file"), "Looked normal" in printed) == (1, False)


def test_only_the_nearest_are_read_and_the_rest_are_named(runner, system, monkeypatch):
    monkeypatch.setattr(dependencies, "MAX_DEPENDENCIES", 2)
    document = runner.data("logs edge --no-model")

    assert sorted(states(document)) == ["api", "db"]
    assert document["notes"] == ["I read the 2 nearest dependencies, and not cache."]


def test_a_job_that_is_killed_after_its_first_post_finishes_the_same_message(runner, system, monkeypatch):
    alert, request = post_alert(runner, "edge")
    with monkeypatch.context() as patch:
        patch.setattr(dependencies, "read_services", kill)
        with pytest.raises(Killed):
            handle_request(context_for(request))

    handle_request(context_for(request))
    handle_request(context_for(request))

    (message,) = runner.slack.replies(to=alert)
    assert (DB_CAUSE in message.visible, len(runner.queued("model"))) == (True, 1)
    assert (latest_triage(runner).precedent, latest_triage(runner).shared) == (None, None)


@pytest.mark.parametrize("how", ["no worker", "a bug"])
def test_if_the_dependencies_are_never_read_the_evidence_stays_and_says_so(runner, system, monkeypatch, how):
    monkeypatch.setattr(dependencies, "read_services", kill if how == "no worker" else lambda *_, **__: 1 / 0)
    if how == "no worker":
        with pytest.raises(Killed):
            fire(runner, "edge")
        runner.fire("diagnosis-overdue")
    else:
        fire(runner, "edge")

    (message,) = runner.slack.replies()
    assert ("502" in message.visible, "db too" in message.visible) == (True, False)
    assert set(states(latest_triage(runner).document()).values()) == {"unreadable"}


def test_a_later_firing_reads_an_alerted_log_that_was_missing_though_its_dependencies_were_read(
    runner, system, own_home
):
    (own_home / "edge.log").unlink()
    message = fire(runner, "edge")
    write_system(own_home)
    fire(runner, "edge")

    assert (DB_CAUSE in message.visible, latest_triage(runner).evidence.cause_service) == (True, "db")


def test_with_no_depends_on_the_services_that_the_errors_name_are_read_and_suggested(runner, system):
    system(edge=None, api=None, db=None, cache=None, orders=None)  # edge's errors have the path /orders
    document = runner.data("logs edge --no-model")

    assert (document["cause_service"], sorted(states(document))) == ("db", ["api", "db"])
    assert document["suggestion"] == (
        '[services.edge]\ndepends_on = ["api"]\n[services.api]\ndepends_on = ["db"]'
    )


@pytest.mark.parametrize(
    ("error", "links", "read"),
    [
        ("ERROR dial tcp pg-main.internal:5432: refused", {}, ["store"]),
        ("ERROR dial tcp db-replica-0.db-replica.svc:5432: refused", {}, ["db-replica"]),
        ("ERROR POST https://llm.example.com/v1/completions failed", {}, ["prod"]),
        ("ERROR no default route in prod for dbus", {}, []),
        ("ERROR db.pool_size is too low", {}, []),
        ("ERROR client edge went away", {"edge": ["api"]}, []),
        ("ERROR connection to db refused", {"api": []}, []),
    ],
)
def test_what_counts_as_naming_a_dependency(runner, system, own_home, error, links, read):
    extra = '[services.store]\nmatch = ["pg-main"]\n'
    extra += '[deployments.prod]\nplatform = "external"\nurl = "https://llm.example.com"\n'
    system(extra, **{"api": None, "db": None, "db-replica": None, **links})
    (own_home / "api.log").write_text(system_log("api", error))

    assert list(states(runner.data("logs api --no-model"))) == read


@pytest.mark.parametrize("order", [("edge", "api", "db"), ("db", "edge", "api")])
def test_alerts_that_trace_back_to_one_fault_share_one_model_call_and_link_to_it(
    runner, system, monkeypatch, order
):
    with Vllm() as model:
        monkeypatch.setenv("VLLM_BASE_URL", model.url)
        first, *later = [fire(runner, service) for service in order]
        for request in runner.queued("model"):
            handle_request(context_for(request))

    incident = runner.store.recent(Incident, 3)[-1]
    assert (len(model.prompts), "Likely cause" in first.visible) == (1, True)
    for message in later:
        assert incident.link in json.dumps(message.body)
        assert ("Same fault" in message.visible, "Seen before" in message.visible) == (True, False)


def test_alerts_with_different_faults_get_an_analysis_each(runner, system, own_home):
    (own_home / "cache.log").write_text(system_log("cache", "ERROR OOM command not allowed"))
    system(api=["db"], db=[], cache=[])
    fire(runner, "api")
    fire(runner, "cache")

    assert len(runner.queued("model")) == 2


def test_an_attachment_that_is_too_large_costs_a_line(runner):
    files = [
        runner.slack.stored_file(f"{name}.log", system_log(name).encode()) for name in ("api", "db", "edge")
    ]
    uploads = [{"name": each["name"], "url": each["url_private"], "size": each["size"]} for each in files]
    uploads[2]["size"] = 10**9
    ctx = runner.context("uploads", {"uploads": uploads, "alert": "api"}, place=Place(channel=ALERTS))
    document = run_command(ctx).data

    (note,) = document["notes"]
    assert (document["cause_service"], note.startswith("edge.log is")) == ("db", True)


def test_fresh_evidence_is_across_services_and_posts_nothing(runner, system):
    ctx = runner.context()
    window = Window(time.time() - 3600, time.time())
    subject = service_subject(ctx, "edge")
    evidence = fresh_evidence(ctx, subject.new_triage(ctx.request, window, ""), subject)

    assert (evidence.cause_service, runner.slack.replies()) == ("db", [])


def test_services_gives_each_one_s_sources_dependencies_owner_and_last_incident(runner, system, own_home):
    fire(runner, "edge")
    incident = runner.store.recent(Incident, 1)[0]
    rows = {each["name"]: each for each in runner.data("services")["services"]}

    assert rows["api"] == {
        "metrics": [],
        "name": "api",
        "sources": [f"file:{own_home}/api.log"],
        "depends_on": ["db", "cache"],
        "owner": "team-api",
        "last_incident": None,
    }
    assert [rows[name]["last_incident"]["id"] for name in ("edge", "db")] == [incident.id] * 2
    shown = runner.say("services edg").visible
    assert all(part in shown for part in ("1 service", "edge.log", "on api", "team-edge", incident.id))


def test_forty_services_fit_in_one_slack_message(runner, system):
    names = [f"order-service-{number:02}" for number in range(40)]
    system(**dict.fromkeys(names, names[:3]))
    for name in names:
        runner.store.put(
            Incident(
                id=name[-8:],
                name="HighErrorRate",
                alert="",
                service=name,
                link=f"https://example.slack.com/archives/{ALERTS}/p1798185595990135",
                place={"channel": ALERTS},
                opened_at=time.time(),
                fired_at=time.time(),
            )
        )
    shown = runner.say("services").visible

    assert (all(f"team-{name}" in shown for name in names), "(cut)" in shown) == (True, False)
