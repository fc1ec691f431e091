"""Personal data on its way from a command to the answer."""

import json
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
import rq
from rq.serializers import JSONSerializer

from agents.llm.observations import observations
from agents.llm.quoting import safe
from agents.ranking.engine import analyse
from bot.wiring import Wiring
from infra.changes.base import Change
from infra.core.redaction import redact
from infra.core.request import NOWHERE, SYSTEM, Request
from infra.logsources.files import BytesLog
from infra.settings.loader import load_settings
from infra.store.redis_store import PREFIX
from jobs.runtime.dispatch import submit
from tests.support.bot import configure, shell_json
from tests.support.outage import as_text, outage

JANE = "jane.doe@example.com"


@pytest.fixture
def log():
    lines = as_text(outage(end=time.time() - 86_400)).splitlines()
    stamp = lines[-1].split()[0]
    lines += [f"{stamp} ERROR no mailbox for {who}" for who in (JANE, JANE.upper(), "john.doe@example.com")]
    path = Path("ana@example.com", "app.log")  # a path is used as it is given
    path.parent.mkdir()
    path.write_text("\n".join(lines))
    return path


def test_the_shell_finds_a_real_value_and_shows_the_installations_pseudonym(log):
    found = shell_json("logs", log, "--grep", JANE, "--no-model")
    Wiring(load_settings())
    (finding,) = found["findings"]
    assert finding["text"].endswith(f"no mailbox for {redact(JANE)}")
    assert "example.com" not in finding["text"].lower()
    assert "john" not in json.dumps(found)


def test_a_setting_turns_it_off(log):
    configure("[masking]\npersonal_data = false\n")
    assert JANE in json.dumps(shell_json("logs", log, "--grep", JANE, "--no-model")["findings"]).lower()


def test_a_queued_search_holds_only_the_pseudonym(redis_url, monkeypatch):
    monkeypatch.setenv("REDIS_URL", redis_url)
    wiring = Wiring(load_settings())
    submit(wiring.jobs, Request(id="1", actor=SYSTEM, place=NOWHERE, command="logs", args={"grep": JANE}))
    (job,) = rq.Queue(f"{PREFIX}-triage", connection=wiring.redis, serializer=JSONSerializer).jobs
    monkeypatch.setenv("GEMMA_SRE_HOME", "another-host")
    Wiring(load_settings())
    assert Request.loads(job.args[0]).args == {"grep": redact(JANE)} != {"grep": JANE}


def test_who_made_a_change_stays_readable():
    change = Change(id="C1", at=datetime.now(UTC), who=JANE, what="Deployed", source="audit log")
    (seen,) = observations(analyse([BytesLog("empty", b"")]), [change])
    assert (change.who, safe(seen.text)) == (JANE, "Deployed, by jane.doe at example.com")
