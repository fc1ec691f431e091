import pytest

from infra.chat.text import TextRenderer
from infra.core.request import SHELL, Actor, Request
from jobs.registry import COMMANDS
from jobs.runtime.dispatch import run_command
from jobs.runtime.grammar import parse
from jobs.runtime.words import split_message
from tests.infra.conftest import moto, moto_url  # noqa: F401 - fixtures
from tests.standins.google_apis import GoogleApis
from tests.standins.service_quotas import ServiceQuotas
from tests.standins.slack_api import OPERATOR
from tests.support.job_runner import context_for


@pytest.fixture
def google(monkeypatch):
    with GoogleApis() as google:
        monkeypatch.setenv("GEMMA_SRE_GCP_ENDPOINT", google.url)
        yield google


@pytest.fixture
def quotas(monkeypatch):
    with ServiceQuotas() as quotas:
        for name, value in quotas.variables.items():
            monkeypatch.setenv(name, value)
        yield quotas
        quotas.answering.set()


@pytest.fixture
def run(redis_url, monkeypatch):
    """Runs a command in this process. Returns its Result, and its card as text."""
    monkeypatch.setenv("REDIS_URL", redis_url)

    def run(text, via="shell"):
        command, args = parse(COMMANDS, split_message(text))
        actor = Actor(id=OPERATOR, via=via)
        request = Request(id="request", actor=actor, place=SHELL, command=command.name, args=args)
        result = run_command(context_for(request))
        return result, "\n".join(TextRenderer(colour=False).parts(result.card))

    return run
