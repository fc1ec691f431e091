"""`logs` with several files, a folder, or the output of Compose or kubectl."""

import gzip
import io
import json
import os
import sys
from pathlib import Path

import pytest

from bot.cli.app import main
from bot.mcp.tools import call_tool
from handlers.mentions import interpret
from tests.support.bot import configure
from tests.support.system import DB_CAUSE, system_config, system_log, write_system

NAMES = ("edge", "api", "db")


@pytest.fixture
def run(own_home, monkeypatch, capsys):
    def run(*words, stdin=""):
        monkeypatch.setattr("bot.cli.app.set_up_logging", lambda level: None)
        monkeypatch.setattr(sys, "argv", ["gemma-sre", "logs", *words, "--no-model"])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin.encode()))))
        main()
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in words else printed.out + printed.err

    (own_home / "logs").mkdir()
    write_system(own_home / "logs")
    return run


def chain(document):
    return [each["service"] for each in document["chain"]]


def prefixed(prefix):
    """Each line of the three logs in order of time, from one of two replicas."""
    lines = [
        (line, prefix(name, index % 3 % 2 + 1))
        for name in NAMES
        for index, line in enumerate(Path(f"logs/{name}.log").read_text().splitlines(keepends=True))
    ]
    return "".join(start + line for line, start in sorted(lines))


def test_each_file_is_a_service_and_the_first_is_the_alerted_one(run):
    document = run("logs/api.log", "logs/db.log", "--json")

    assert (document["cause_service"], chain(document), document["notes"]) == ("db", ["db", "api"], [])
    assert (document["findings"][0]["service"], DB_CAUSE in document["findings"][0]["text"]) == ("db", True)


def test_the_shell_prints_only_the_answer_across_services(run, own_home):
    configure(system_config(own_home / "logs", edge=["api"], api=["db"], db=[]))
    printed = run("edge")

    assert (printed.count("E1"), "too…" in printed) == (1, False)
    assert printed.index(DB_CAUSE) < printed.index("POST /orders 502")


def test_one_file_is_a_service_too(run):
    assert run("logs/db.log", "--json")["cause_service"] == "db"


def test_in_a_folder_the_alerted_service_is_chosen_and_said_unless_the_alert_names_it(run):
    chosen, named = run("logs", "--json"), run("logs", "--alert", "5xx on API", "--json")

    assert (chain(chosen)[-1], chain(named)[-1]) == ("edge", "api")
    assert ("I took edge for the alerted service" in run("logs"), named["notes"]) == (True, [])


def test_junk_in_a_folder_costs_a_line(run):
    Path("logs/README.md").write_text("ERROR means that it failed.\n")
    Path("logs/core").write_bytes(bytes(range(256)) * 40)
    Path("logs/todo.txt").write_text("Traceback (most recent call last):\nValueError: look into this\n")
    Path("logs/.DS_Store").write_bytes(b"\0\0\0\1")
    Path("logs/gone.log").symlink_to("nowhere")
    Path("logs/old").mkdir()
    Path("logs/alert.json").write_text(json.dumps({"error": "5xx", "time": "2026-12-01T10:00:00Z"}, indent=2))
    Path("logs/db.log").rename("logs/db")
    os.mkfifo("logs/pipe.log")
    document = run("logs", "--json")

    assert chain(document)[-1] == "edge"
    left_out = "README.md, alert.json, core, gone.log, old, pipe.log, todo.txt"
    assert f"I left out what is not a log file: {left_out}." in document["notes"]
    assert sorted(each["service"] for each in document["dependencies"]) == ["api", "db"]


def test_rotated_parts_give_what_the_whole_log_gives(run):
    whole = run("logs/db.log", "--json")
    lines = Path("logs/db.log").read_text().splitlines(keepends=True)
    Path("db.log.2.gz").write_bytes(gzip.compress("".join(lines[:150]).encode()))
    Path("db.log.1").write_text("".join(lines[150:270]))
    Path("db.log").write_text("".join(lines[270:]))
    parts = run("db.log", "db.log.1", "db.log.2.gz", "--json")

    assert (parts["onset"], parts["coverage"]["lines"], parts["dependencies"]) == (whole["onset"], 300, [])
    assert parts["findings"][0]["count"] == whole["findings"][0]["count"]


@pytest.mark.parametrize("how", ["file", "stdin", "paste"])
@pytest.mark.parametrize(
    "prefix",
    [
        lambda name, replica: f"{f'{name}-{replica}':8}| ",
        lambda name, replica: f"[pod/{name}-7d9f8b6c5-x2k{replica}p/app] ",
    ],
    ids=["compose", "kubectl"],
)
def test_combined_output_is_split_by_service(run, prefix, how):
    text = prefixed(prefix)
    Path("all.txt").write_text(text)
    words = {"file": ["all.txt"], "stdin": ["-"], "paste": ["--text", text]}[how]
    document = run(*words, "--json", stdin=text)

    assert chain(document)[-1] == "edge"
    assert sorted(each["service"] for each in document["dependencies"]) == ["api", "db"]
    assert (document["findings"][0]["count"], document["coverage"]["lines"]) == (30, 900)


def test_plain_standard_input_is_still_read_whole(run):
    assert run("-", "--json", stdin=system_log("db") * 40)["coverage"]["lines"] == 12_000


def test_a_path_that_looks_like_personal_data_is_opened_as_given(run):
    Path("logs").rename("jane.doe@example.com")
    document = run("jane.doe@example.com/api.log", "jane.doe@example.com/db.log", "--json")

    assert (document["cause_service"], "jane.doe" in json.dumps(document)) == ("db", False)


def test_a_folder_with_a_service_s_name_does_not_hide_the_service(run, own_home):
    configure(system_config(own_home / "logs", db=[]))
    Path("db").mkdir()

    assert run("db", "--json")["cause_service"] == "db"


@pytest.mark.parametrize(
    ("words", "said"),
    [(["logs/api.log", "logs/bd.log"], "There is no file 'logs/bd.log'"), (["empty"], "has no log files")],
)
def test_a_wrong_path_is_named(run, words, said):
    Path("empty").mkdir()

    assert said in run(*words)


def test_only_the_shell_takes_several_files(run, own_home):
    configure(system_config(own_home / "logs", db=[]))
    result = call_tool(None, "logs", {"service": "db", "files": ["logs/api.log"]}, lambda *_: None)

    assert (result.ok, "never a path" in result.text) == (False, True)
    assert interpret("logs look odd today", [])[0] == "question"
