"""One fault at a time, on a running bot."""

import os
import signal
import time
from contextlib import suppress

import psutil
import pytest

from bot.slack.catch_up import Checkpoint
from tests.standins.slack import SlackStandin
from tests.standins.slack_api import ALERTS, Message
from tests.support.bot import SLACK_CONFIG, Process
from tests.support.outage import CAUSE, firing
from tests.support.processes import wait_for
from tests.support.running_bot import RunningBot

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    with RunningBot(tmp_path_factory.mktemp("bot")) as system:
        yield system


def family(process):
    return psutil.Process(process.process.pid).children(recursive=True)


def running_jobs(system):
    """A job is the child of a worker, which is the child of the pool."""
    with suppress(psutil.Error):
        pools = psutil.Process(system.bot.process.pid).children()
        return [job for pool in pools for worker in pool.children() for job in worker.children()]
    return []


def still_running(processes):
    def runs(process):
        with suppress(psutil.Error):
            return process.status() != psutil.STATUS_ZOMBIE

    return [each for each in processes if runs(each)]


def missed(system, event, seconds_ago=0):
    """In the channel's history, but never delivered."""
    message = Message(ALERTS, event | {"ts": f"{time.time() - seconds_ago:.6f}"})
    system.slack.history.append(message)
    return message


def test_a_worker_killed_between_posting_and_recording_is_replaced_and_the_post_is_not_doubled(system):
    killed = []

    def kill_workers():
        for job in running_jobs(system):
            with suppress(psutil.Error):
                job.parent().kill()
                job.kill()
                killed.append(job)

    system.settle()
    system.slack.fail("chat.postMessage", 500, after=True, meanwhile=kill_workers)
    alert = system.slack.post(firing(system.service()))

    reply = system.slack.reply("Likely cause", to=alert, seconds=120)
    assert killed
    assert system.slack.replies(to=alert) == [reply]
    assert "starting it again" in system.bot.log


def test_a_reply_outlasts_a_slack_outage_longer_than_one_jobs_retries(system):
    system.slack.fail("chat.postMessage", 500, times=6)
    mention = system.slack.mention("help")
    assert "logs" in system.slack.reply(to=mention).visible
    assert "will be tried again" in system.bot.log


def test_alerts_missed_during_an_outage_are_triaged_once_unless_they_are_too_old(system):
    answered = system.slack.post(firing(system.service()))
    system.slack.reply("Likely cause", to=answered)
    wait_for(lambda: system.store.get(Checkpoint, ALERTS), "the checkpoint")
    assert system.bot.stop() == 0
    system.store.put(Checkpoint(id=ALERTS, since=0, at=time.time() - 3 * 3600))
    stale, recent = (missed(system, firing(system.service()), ago) for ago in (2 * 3600, 600))

    system.bot.start()

    assert CAUSE in system.slack.reply("E1", to=recent).visible
    system.settle()
    assert [len(system.slack.replies(to=each)) for each in (answered, stale, recent)] == [1, 0, 1]


def test_sigterm_lets_a_running_job_finish_and_leaves_no_process(system):
    system.model.mode, asked = "slow", len(system.model.calls)
    alert = system.slack.post(firing(system.service()))
    wait_for(
        lambda: any("chat" in call.path for call in system.model.calls[asked:]), "the diagnosis to start"
    )
    children = family(system.bot)

    system.bot.process.terminate()
    wait_for(lambda: "stopping" in system.bot.log.rpartition("ready")[2], "the drain to start")
    system.model.release.set()

    assert system.bot.process.wait(60) == 0
    assert "Likely cause" in system.slack.replies(to=alert)[0].visible
    assert "did not end in time" not in system.bot.log
    wait_for(lambda: not still_running(children), "every child to end")
    system.bot.start()


def test_a_killed_serve_takes_its_workers_and_its_private_redis_with_it(own_home):
    with SlackStandin() as slack, Process(own_home, slack.socket_env(), config=SLACK_CONFIG) as bot:
        slack.reply(to=slack.mention("help"))
        children = family(bot)
        assert any("server" in each.name() for each in children)
        os.kill(bot.process.pid, signal.SIGKILL)
        wait_for(lambda: not still_running(children), "every child to end")


def test_a_full_queue_sheds_load_and_says_so_once_for_a_storm(own_home, redis_url):
    config = SLACK_CONFIG.replace("[access]", "queue_limit = 2\n[access]")
    with SlackStandin() as slack:
        env = slack.socket_env() | {"REDIS_URL": redis_url}
        with Process(own_home, env, "serve", "--no-workers", config=config):
            acks = [slack.slash("logs --text boom") for _ in range(3)]
            assert ["queue is full" in str(ack.body) for ack in acks] == [False, False, True]
            assert slack.slash("stop").body == {}
            for number in range(5):
                slack.post(firing(f"shop{number}"))
            slack.reply("I will come back for this alert")
        assert len(slack.replies("I will come back")) == 1
