"""The sign of life. Each command here waits until it is shown."""

import json
from dataclasses import replace

import pytest

from bot.cli.shell import ShellOptions, run_in_shell
from infra.core.card import Card
from infra.core.errors import UsageError
from infra.settings.loader import load_settings
from jobs.registry import COMMANDS
from jobs.runtime.command import Result
from jobs.runtime.dispatch import give_up, handle_request
from jobs.runtime.ui import WAITING
from tests.support.processes import wait_for


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setenv("GEMMA_SRE_PROGRESS_AFTER", "0.01")


@pytest.fixture
def slow(monkeypatch):
    def install(is_shown, then):
        def run(ctx, _):
            wait_for(is_shown, "the sign of life")
            return then(ctx)

        slow_cost = replace(COMMANDS["cost"], run=run, needs_redis=False)
        monkeypatch.setitem(vars(COMMANDS.rows["cost"]), "command", slow_cost)

    return install


def elsewhere(ctx):
    ctx.ui.show(Card("The answer"), key="a plan")
    return Result()


def refusal(_):
    raise UsageError("The answer")


@pytest.mark.parametrize("then", [lambda _: Result(Card("The answer")), elsewhere, refusal])
def test_in_slack_the_sign_gives_way_to_the_answer(runner, slow, then):
    slow(lambda: runner.slack.replies(WAITING), then)
    handle_request(runner.typed("cost"))
    assert ["The answer" in each.visible for each in runner.slack.replies()] == [True]


def test_the_sign_of_a_worker_that_died_is_taken_down(runner):
    ctx = runner.typed("cost")
    ctx.ui.chat.show_waiting(ctx.request.place, ctx.request.id, Card(WAITING))
    give_up(ctx)
    assert ["could not finish" in each.visible for each in runner.slack.replies()] == [True]


def test_a_repeated_job_never_puts_the_sign_over_its_answer(runner):
    ctx = runner.typed("cost")
    ctx.ui.show(Card("The answer"))
    ctx.ui.chat.show_waiting(ctx.request.place, ctx.request.id, Card(WAITING))
    ctx.ui.clear_waiting()
    assert [each.visible for each in runner.slack.replies()] == ["The answer"]


def test_in_the_shell_it_leaves_the_json_clean(slow, capsys):
    slow(lambda: WAITING in capsys.readouterr().err, lambda _: Result(Card("The answer"), {"total": 1}))
    assert run_in_shell(load_settings(), COMMANDS["cost"], {}, ShellOptions(json=True)) == 0
    assert json.loads(capsys.readouterr().out) == {"total": 1}
