"""Children that are told to stop while they are still starting."""

import multiprocessing
import signal
import time

import pytest

from bot.processes.supervisor import StopSignal, Supervisor, reset_sigterm


@pytest.fixture
def stop():
    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    yield StopSignal()
    for number, handler in before.items():
        signal.signal(number, handler)


def slow_to_start():
    time.sleep(0.2)
    reset_sigterm()
    time.sleep(60)


def child():
    return multiprocessing.get_context("fork").Process(target=slow_to_start)


def test_a_child_that_was_just_forked_ends_on_sigterm_and_need_not_be_killed(stop):
    newborn = child()
    with Supervisor([lambda: newborn], 20, stop):
        pass
    assert newborn.exitcode == -signal.SIGTERM


def test_no_more_children_start_once_the_stop_has_come(stop):
    first, second = child(), child()

    def interrupted():
        signal.raise_signal(signal.SIGTERM)
        return first

    with Supervisor([interrupted, lambda: second], 20, stop):
        assert second.pid is None
    assert not first.is_alive()
