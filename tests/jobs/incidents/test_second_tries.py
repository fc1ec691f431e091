"""An incident whose logs or model failed it, and a storm of redraws. Jobs run in this process."""

import time

import pytest

from agents.sampling.collect import read_service
from bot.processes.clock import tick
from handlers.alerts.events import read_channel_message
from infra.core.errors import Interrupted
from infra.store.base import Timer
from jobs.runtime.dispatch import give_up, handle_request, submit
from jobs.runtime.retries import retry_later
from jobs.triage.incident import Incident
from jobs.triage.pipeline import TRIAGE_TIMEOUT
from tests.standins.slack_api import ALERTS, OPERATOR, Message
from tests.support.job_runner import context_for
from tests.support.outage import CAUSE, as_text, firing, outage


@pytest.fixture
def log(runner, own_home):
    with (own_home / "gemma-sre.toml").open("a") as config:
        config.write(f'[services.shop]\nlogs = ["file:{own_home}/shop.log"]\n')
    return own_home / "shop.log"


def fire(runner):
    alert = Message(ALERTS, firing("shop") | {"ts": runner.slack.new_ts(), "channel": ALERTS})
    runner.slack.history.append(alert)
    handle_request(context_for(read_channel_message(alert.body, ())))
    return alert


def test_a_later_firing_reads_the_logs_that_the_first_could_not(runner, log):
    first = fire(runner)
    (message,) = runner.slack.replies(to=first)
    assert CAUSE not in message.visible

    log.write_text(as_text(outage()))
    fire(runner)
    assert (CAUSE in message.visible, runner.slack.replies()) == (True, [message])

    log.unlink()
    fire(runner)
    assert CAUSE in message.visible


@pytest.mark.parametrize("how", ["no worker", "killed workers"])
def test_the_wait_for_a_diagnosis_ends_with_a_reason(runner, log, how):
    log.write_text(as_text(outage()))
    (message,) = runner.slack.replies(to=fire(runner))
    assert "Asking the model" in message.visible

    if how == "no worker":
        runner.fire("diagnosis-overdue")
    else:
        give_up(context_for(runner.queued("model")[0]))

    assert ("Asking the model" in message.visible, "No diagnosis" in message.visible) == (False, True)
    assert (runner.slack.replies(), runner.timers()) == ([message], {})


def test_any_number_of_redraws_is_one_job_and_stop_goes_before_it(runner):
    for number in range(90):
        runner.store.set_timer(Timer("redraw", f"incident-{number}"), time.time() - 1)
    ctx = runner.context()
    tick(ctx.adapters)
    for text in ("status", "stop prod", "cancel prod", "approve k3f7q2ab"):
        submit(ctx.jobs, runner.typed(text, OPERATOR).request)

    waiting = [
        each.command for each in runner.queued("ops") if each.command not in ("patrol", "recover-timers")
    ]
    assert waiting == ["approve", "cancel", "stop", "redraw", "status"]
    runner.run_until(lambda: not runner.timers(), ["redraw"])


def test_a_slow_second_reading_that_fails_leaves_what_a_third_one_found(runner, log, monkeypatch):
    (message,) = runner.slack.replies(to=fire(runner))

    def overtaken(*arguments, **options):
        monkeypatch.setattr("jobs.triage.dependencies.read_service", read_service)
        nothing = read_service(*arguments, **options)
        log.write_text(as_text(outage()))
        fire(runner)
        return nothing

    monkeypatch.setattr("jobs.triage.dependencies.read_service", overtaken)
    fire(runner)

    assert (CAUSE in message.visible, len(runner.queued("model"))) == (True, 1)


def test_a_later_firing_reads_the_logs_if_the_first_job_crashed(runner, log, monkeypatch):
    log.write_text(as_text(outage()))
    monkeypatch.setattr("jobs.triage.dependencies.read_service", lambda *_, **__: 1 / 0)
    first = fire(runner)
    monkeypatch.setattr("jobs.triage.dependencies.read_service", read_service)
    runner.rewind(Incident, runner.store.recent(Incident, 1)[0].id, TRIAGE_TIMEOUT + 1, "opened_at")

    fire(runner)

    assert [CAUSE in each.visible for each in runner.slack.replies(to=first)] == [False, True]


def test_a_stop_that_is_retried_still_goes_first(runner):
    submit(runner.context().jobs, runner.typed("status").request)
    retry_later(runner.typed("stop prod", OPERATOR), Interrupted("Slack did not answer."))

    runner.fire("retry")

    assert [each.command for each in runner.queued("ops")] == ["stop", "status"]


def test_a_second_reading_that_slack_interrupts_is_still_shown_and_diagnosed(runner, log, monkeypatch):
    monkeypatch.setattr("infra.chat.slack.api.MAX_ATTEMPTS", 1)
    (message,) = runner.slack.replies(to=fire(runner))
    log.write_text(as_text(outage()))
    runner.slack.fail("chat.update")
    fire(runner)

    runner.fire("retry")
    handle_request(context_for(runner.queued("triage")[0]))

    assert (CAUSE in message.visible, len(runner.queued("model"))) == (True, 1)
