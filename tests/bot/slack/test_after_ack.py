"""What is left until after the acknowledgement, and what may not be."""

import queue
import threading

import pytest

from bot.slack.after_ack import AfterAck
from handlers.alerts.events import stays_in_history


def test_tasks_run_in_order_and_outlast_one_that_crashes(caplog):
    later, done = AfterAck(), queue.Queue()
    for task in (lambda: done.put(1), lambda: 1 / 0, lambda: done.put(2)):
        later.do(task)
    assert [done.get(timeout=10), done.get(timeout=10)] == [1, 2]
    assert "ZeroDivisionError" in caplog.text


def test_finishing_waits_for_what_came_before_but_not_for_ever():
    later, release, done = AfterAck(), threading.Event(), []
    later.do(lambda: done.append(release.wait(10)))
    later.finish(0.01)
    assert done == []
    release.set()
    later.finish(10)
    assert done == [True]


def test_the_caller_does_the_work_once_too_much_is_waiting():
    later, started, release, done = AfterAck(max_waiting=1), threading.Event(), threading.Event(), []
    later.do(lambda: (started.set(), release.wait(10)))
    assert started.wait(10)
    later.do(lambda: done.append("waits"))
    later.do(lambda: done.append("overflows"))
    assert done == ["overflows"]
    release.set()


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({"ts": "2.0", "text": "FIRING"}, True),
        ({"ts": "2.0", "thread_ts": "1.0", "text": "Resolved"}, False),
        ({"ts": "2.0", "subtype": "message_changed", "message": {"ts": "1.0"}}, False),
    ],
)
def test_only_what_catching_up_would_find_is_left_until_later(event, expected):
    assert stays_in_history(event) is expected
