import gzip
import itertools
import logging
import socket
import time
import traceback
from base64 import b64decode

import pytest

from infra.core.errors import (
    QueryRejected,
    SourceDenied,
    SourceError,
    SourceMissing,
    SourceThrottled,
    SourceUnreadable,
)
from infra.http import client
from infra.http.client import HttpClient, ReplyTooLarge, ServerDown
from tests.standins.wire import Reply, Standin


class Answering(Standin):
    reply = Reply({"ok": True})

    def answer(self, call):
        return self.reply


@pytest.fixture
def server():
    with Answering() as server:
        yield server


def get(url, seconds=30, **options):
    return HttpClient("Loki", url, url_variable="LOKI_ADDR", **options).json("GET", "/x", seconds=seconds)


@pytest.mark.parametrize("written", ["p@ss:w%2Frd", "p%40ss%3Aw%2Frd"])
def test_a_login_in_the_url_becomes_a_header_and_is_never_logged(server, caplog, written):
    caplog.set_level(logging.DEBUG)
    assert get(server.url.replace("//", f"//ann:{written}@") + "/behind/proxy/") == {"ok": True}
    assert server.calls[0].path == "/behind/proxy/x"
    assert b64decode(server.calls[0].headers["Authorization"].split()[1]) == b"ann:p@ss:w/rd"
    assert "ann" not in caplog.text


@pytest.mark.parametrize(
    "url",
    ["ann:hunter2@127.0.0.1:{}", "http://ann:hunter2/x@127.0.0.1:{}", "http://ann:hunter2@127.0.0.1:{}"],
)
def test_no_error_holds_the_password(url):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(SourceUnreadable, match="LOKI_ADDR") as raised:
            get(url.format(closed.getsockname()[1]))
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_a_key_with_stray_characters_is_not_shown(server):
    headers = {"Authorization": "hunter2\nx"}
    with pytest.raises(SourceDenied, match="Check LOKI_BEARER_TOKEN for stray") as raised:
        get(server.url, headers=headers, credentials="LOKI_BEARER_TOKEN")
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (Reply("no org id\n", 401), SourceDenied, "HTTP 401: no org id"),
        (Reply("<html>nginx</html>", 404), SourceMissing, "has no /x (HTTP 404). Check LOKI_ADDR"),
        (Reply({"error": "bad step"}, 400), QueryRejected, "bad step"),
        (Reply(b"", 429), SourceThrottled, "too busy"),
        (Reply(b"", 503), ServerDown, "HTTP 503"),
        (Reply(b"", 302, {"Location": "/login"}), SourceUnreadable, "redirect"),
        (Reply("<html>Sign in</html>"), SourceUnreadable, "does not answer as Loki does"),
    ],
)
def test_each_failure_has_its_cause(server, reply, kind, words):
    server.reply = reply
    with pytest.raises(SourceError) as raised:
        get(server.url)
    assert (type(raised.value), len(server.calls)) == (kind, 1)
    assert words in str(raised.value)


def test_a_reply_is_bounded_once_unpacked(server, monkeypatch):
    server.reply = Reply(gzip.compress(b"[" + b" " * 2000 + b"]"), headers={"Content-Encoding": "gzip"})
    assert get(server.url) == []
    monkeypatch.setattr(client, "MAX_REPLY_BYTES", 1000)
    with pytest.raises(ReplyTooLarge):
        get(server.url)


def test_a_reply_that_trickles_for_ever_is_given_up(server):
    server.reply = Reply(time.sleep(0.02) or b" " for _ in itertools.count())
    with pytest.raises(SourceUnreadable):
        get(server.url, seconds=0.3)
