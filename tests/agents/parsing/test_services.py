"""Whose log a file or a line is."""

import gzip

import pytest

from agents.parsing.combined import split_by_service
from agents.parsing.rotation import join_rotated
from infra.core.errors import SourceUnreadable
from infra.logsources.files import BytesLog


def text_of(log):
    return b"".join(log.chunks()).decode()


def split(text):
    return {name: text_of(log) for name, log in split_by_service(BytesLog("all", text.encode())).items()}


def joined(*names):
    logs = join_rotated([BytesLog(name, f"{name}\n".encode()) for name in names])
    return [(service, text_of(log).split()) for service, log in logs]


@pytest.mark.parametrize(
    "oldest_first",
    [
        ["app.log.10.gz", "app.log.2.gz", "app.log.1", "app.log"],
        ["app.log-20261130.gz", "app.log-20261201", "app.log"],
        ["app.log.2026-11-30", "app.log.2026-12-01_13", "app.log"],
        ["app-2026-12-01.0.log.gz", "app-2026-12-01.1.log", "app.log"],
        ["app-2026-12-01T10-04-05.000.log", "app-2026-12-01T11-00-00.000.log", "app.log"],
        ["app.2.log", "app.1.log", "app.log"],
        ["app.1", "app.0", "app"],
    ],
)
def test_rotated_parts_are_one_log_oldest_first(oldest_first):
    assert joined(*reversed(oldest_first)) == [("app", oldest_first)]


@pytest.mark.parametrize(
    ("files", "services"),
    [
        (
            ["x/api.log.gz", "orders-db.jsonl", "syslog", "edge.prod.txt"],
            ["api", "orders-db", "syslog", "edge"],
        ),
        (["nova.api.log", "nova.compute.log"], ["nova.api", "nova.compute"]),
        (["nginx.access.log", "nginx.error.log"], ["nginx", "nginx"]),
        (["one/api.log", "two/api.log"], ["api", "api"]),
        (["app.log.1", "app.log.1.gz"], ["app"]),
        ([".log", "2026-12-01.log"], [".log", "2026-12-01"]),
    ],
)
def test_a_service_is_named_by_its_file(files, services):
    assert [service for service, _ in joined(*files)] == services


def test_a_lone_container_loses_its_prefix_and_replicas_keep_theirs():
    text = (
        "Attaching to api-1, api-2, db\n"
        "api-1  | started\ndb     | ready\napi-2  | started\ndb     |\ndb     |   at frame\n"
        "db exited with code 137\n"
    )
    assert split(text) == {
        "api": "api-1  | started\napi-2  | started\n",
        "db": "ready\n\n  at frame\ndb exited with code 137\n",
    }


@pytest.mark.parametrize(
    "line",
    [
        "\x1b[36m{}-1  | \x1b[0mready\n",
        "\x1b[36m{}_1  |\x1b[0m ready\n",
        "{}_1 | ready\r\n",
        "[pod/{}-7d9f8b6c5-x2k4p/main] ready\n",
        "[pod/{}-0/main] ready\n",
        "[pod/{}-xzkwp/main] ready\n",
        "[pod/{}-29384756-abcde/main] ready\n",
        "[pod/{}/main] ready\n",
    ],
)
def test_each_form_of_prefix_gives_the_service(line):
    found = split(line.format("order-api-v2") + line.format("orders-redis"))
    assert {name: text.strip() for name, text in found.items()} == {
        "order-api-v2": "ready",
        "orders-redis": "ready",
    }


@pytest.mark.parametrize(
    "text",
    [
        "info  | started\nerror | failed\n",
        "main | INFO | started\nhttp | ERROR | failed\n",
        "2026-12-01 10:00:00 | INFO  | started\n",
        "building\nlinking\ntesting\napi-1  | quoted in a build's log\n",
        "",
    ],
)
def test_a_program_s_own_columns_are_not_split(text):
    assert split(text) == {}


def test_a_file_that_ends_too_early_gives_each_service_its_lines_and_says_so():
    packed = gzip.compress("".join(f"api-1  | {n}\ndb-1   | {n}\n" for n in range(5000)).encode())
    chunks = split_by_service(BytesLog("all.gz", packed[: len(packed) // 2]))["db"].chunks()

    assert next(chunks).startswith(b"0\n1\n")
    with pytest.raises(SourceUnreadable, match="ends too early"):
        list(chunks)
