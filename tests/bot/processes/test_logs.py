import json
import logging
import os

import pytest

from bot.processes.logs import bind_request_id, set_up_logging

log = logging.getLogger("jobs.example")


@pytest.fixture(autouse=True)
def own_handlers(monkeypatch):
    monkeypatch.setattr("logging.root.handlers", [])


def test_off_a_terminal_each_record_is_one_line_of_json_with_no_secret(capsys):
    set_up_logging()
    with bind_request_id("slash-1"):
        try:
            raise ValueError('{"password": "hunter2hunter2"}')
        except ValueError:
            log.exception('two\nlines, ending in "password=%s', "hunter2hunter2")
    log.info("afterwards")

    output = capsys.readouterr().err
    failure, later = map(json.loads, output.splitlines())
    assert "hunter2" not in output
    assert (failure["severity"], failure["request_id"]) == ("ERROR", "slash-1")
    assert failure["message"].startswith("two\nlines")
    assert "ValueError" in failure["exception"]
    assert "request_id" not in later


def test_text_can_be_asked_for(capsys):
    os.environ["GEMMA_SRE_LOG_FORMAT"] = "text"
    set_up_logging()
    with bind_request_id("slash-1"):
        log.info("password=hunter2hunter2")

    assert capsys.readouterr().err.endswith("INFO jobs.example [slash-1]: password=[REDACTED]\n")
