import signal

import pytest

from jobs.operations.interrupts import deferred_interrupt


@pytest.fixture(autouse=True)
def in_the_foreground():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_waits_for_the_next_pause():
    with deferred_interrupt() as pause:
        pause(0)
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            pause(0)


def test_a_second_ctrl_c_does_not_wait():
    with deferred_interrupt():
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
