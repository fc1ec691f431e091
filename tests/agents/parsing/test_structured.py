import json

import pytest

from agents.parsing.structured import readable

PYTHON = (
    "Traceback (most recent call last):\n  File \"pay.py\", line 7, in charge\n    go()\nKeyError: 'rate'"
)
JAVA = (
    "org.x.DataException: query\n\tat a.B.c(B.java:1)\n"
    "Caused by: java.net.ConnectException: refused\n\tat d.E.f(E.java:2)"
)


@pytest.mark.parametrize(
    ("event", "lines"),
    [
        (
            {"ts": 1, "level": "error", "logger": "app", "message": "charge failed", "exc_info": PYTHON}
            | {"customer": "tyrell", "body_dump": "x" * 200, "http": {"route": "/pay", "status": 500}},
            ["charge failed", "KeyError: 'rate'", "http.status=500 http.route=/pay customer=tyrell"],
        ),
        (
            {
                "@timestamp": "t",
                "@version": "1",
                "message": "job died",
                "thread_name": "w",
                "stack_trace": JAVA,
            },
            ["job died", "Caused by: java.net.ConnectException: refused"],
        ),
        (
            {
                "level": 50,
                "pid": 2,
                "err": {"type": "Error", "message": "EMFILE", "code": "E24"},
                "msg": "EMFILE",
            },
            ["Error: EMFILE", "err.code=E24"],
        ),
        ({"event": f"it broke\n{PYTHON}"}, ["it broke", "KeyError: 'rate'"]),
        ({"status": 502, "uri": "/cart", "time": "t"}, ["status=502 uri=/cart"]),
        (
            'time=1 level=ERROR msg="cannot save" err="dial tcp: i/o timeout" shop="a b"',
            ["cannot save", "dial tcp: i/o timeout", 'shop="a b"'],
        ),
        ('2026-12-01T10:00:00Z ERROR cannot save a=1 b=2 {"id": 3}', []),
    ],
)
def test_a_structured_event_is_its_message_its_exception_and_the_fields_that_matter(event, lines):
    assert readable(event if isinstance(event, str) else json.dumps(event)) == lines
