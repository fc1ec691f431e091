"""A log source that hangs costs one line, and holds back nothing that the others show."""

import threading

import pytest

from infra.core.request import SHELL, Actor
from jobs.runtime.dispatch import handle_request
from jobs.triage import stages
from tests.standins.wire import Reply, Standin
from tests.support.bot import SLACK_CONFIG, configure
from tests.support.system import system_log

LOKI = """'loki:{app="api"}'"""
OWN = f"[services.api]\nlogs = [FILE, {LOKI}]"
DEPENDENCY = f"[services.api]\nlogs = [FILE]\ndepends_on = ['db']\n[services.db]\nlogs = [{LOKI}]"
FAILURE = "does not answer as Loki does"


class Hanging(Standin):
    def __init__(self):
        super().__init__()
        self.release = threading.Event()

    def answer(self, call):
        self.release.wait(60)
        return Reply({})


class Died(BaseException):
    pass


@pytest.fixture
def platform():
    return "external"


@pytest.fixture
def hanging(runner, own_home, monkeypatch):
    """Sets up a Loki that answers only once the evidence was shown without it, and `then` has run."""
    with Hanging() as loki:

        def set_up(config, then):
            def show_and_release(ctx, triage_id):
                thread = show_triage(ctx, triage_id)
                if ctx.ui.store.get(stages.Triage, triage_id).awaits_logs and not loki.release.is_set():
                    loki.release.set()
                    then()
                return thread

            (own_home / "api.log").write_text(system_log("api", "ERROR order {n} was not saved"))
            configure(SLACK_CONFIG + config.replace("FILE", f"'file:{own_home}/api.log'"))
            monkeypatch.setattr(stages, "show_triage", show_and_release)

        show_triage = stages.show_triage
        monkeypatch.setenv("LOKI_ADDR", loki.url)
        monkeypatch.setenv("GEMMA_SRE_PROGRESS_AFTER", "0.01")
        monkeypatch.setattr("jobs.runtime.ui.Ui._show_waiting", lambda _: None)
        yield set_up


def test_slack_gets_the_evidence_and_then_an_edit(runner, hanging):
    early = []
    hanging(OWN, lambda: early.append(runner.slack.replies()[-1].visible))

    card = runner.say("logs api --no-model").visible

    assert all(words in early[0] for words in ("api: failing", "was not saved", "not answered yet"))
    assert ("was not saved" in card, "not answered yet" in card, card.count(FAILURE)) == (True, False, 1)
    assert len(runner.slack.replies()) == 1


@pytest.mark.parametrize("config", [OWN, DEPENDENCY])
def test_the_shell_prints_the_evidence_once_and_then_the_failure(runner, hanging, capsys, config):
    early = []
    hanging(config, lambda: early.append(capsys.readouterr().out))

    args = runner.typed("logs api --no-model").request.args
    handle_request(runner.context("logs", args, Actor(id="ann", via="shell"), SHELL))

    later = " ".join(capsys.readouterr().out.split())
    assert ("api: failing" in early[0], "was not saved" in early[0]) == (True, True)
    assert ("was not saved" in later, later.count(FAILURE)) == (False, 1)


def test_a_job_that_died_while_it_waited_reads_every_source_again(runner, hanging):
    def die():
        raise Died

    hanging(OWN, die)
    ctx = runner.typed("logs api --no-model")
    with pytest.raises(Died):
        handle_request(ctx)

    handle_request(ctx)

    (card,) = (each.visible for each in runner.slack.replies())
    assert ("not answered yet" in card, FAILURE in card) == (False, True)
