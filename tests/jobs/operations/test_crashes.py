"""Processes that are really killed, and clicks that really race."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from jobs.runtime.dispatch import submit
from jobs.runtime.lease import LEASE_SECONDS, LeaseRecord
from tests.standins.slack_api import OPERATOR
from tests.support.bot import Process
from tests.support.processes import free_port, wait_for
from tests.support.rigs.rig import MANAGED_PLATFORMS


@contextmanager
def doomed_worker(deaths):
    deaths.touch()
    command = [sys.executable, "-m", "tests.support.crashing_worker", deaths]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}) as worker:
        try:
            yield
        finally:
            worker.kill()


def survive(runner, text, deaths):
    """Stands in for the clock, and for the time that a dead worker's lease takes to run out."""
    message, operation = runner.approve(text), runner.latest()
    queue = runner.context().adapters.queue

    def ended():
        if not queue.unfinished("step"):  # other queues have no worker here
            runner.rewind(LeaseRecord, operation.id, LEASE_SECONDS, "until")
            request = runner.context("advance", {"id": operation.id}).request
            submit(runner.context().jobs, request.model_copy(update={"id": f"step-{request.id}"}))
        return not runner.latest().active

    wait_for(ended, text, seconds=170)
    assert runner.settle().state == "succeeded", message.visible
    points = {
        f"{operation.change.verb} {step.name} {when}"
        for step in operation.plan.steps
        for when in ("before", "after", "done")
    }
    assert points <= set(deaths.read_text().splitlines())


@pytest.mark.parametrize("platform", ["local"])
def test_a_deploy_survives_a_kill_at_every_step(runner, tmp_path):
    with doomed_worker(deaths := tmp_path / "deaths"):
        survive(runner, "deploy", deaths)

    assert len(runner.rig.launches()) == runner.rig.billing() == 1


@pytest.mark.slow
@pytest.mark.timeout(500)
@pytest.mark.parametrize("platform", MANAGED_PLATFORMS)
def test_deploy_scale_and_destroy_survive_a_kill_at_every_step(runner, rig, tmp_path):
    with doomed_worker(deaths := tmp_path / "deaths"):
        survive(runner, "deploy", deaths)
        assert (rig.existing(), rig.billing()) == (1, 1)

        if "scale" not in rig.refuses:
            flags = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in rig.resized.items())
            survive(runner, f"scale {flags}", deaths)
            assert (rig.existing(), rig.billing()) == (1, 1)
            assert runner.data(f"scale {flags}")["state"] == "unchanged"

        survive(runner, f"destroy {runner.name}", deaths)
        assert (rig.existing(), rig.billing()) == (0, 0)


@pytest.mark.slow
def test_twenty_clicks_and_the_death_of_the_whole_bot_end_in_one_instance(runner, slack, own_home):
    with Process(own_home, slack.http_env(free_port())) as bot:
        slack.slash("deploy")
        message = slack.reply(button="Approve")
        as_clicked = type(message)(message.channel, dict(message.body))
        with ThreadPoolExecutor(20) as pool:
            list(pool.map(lambda _: slack.click(as_clicked, "Approve", OPERATOR), range(20)))
        wait_for(runner.rig.existing, "the launch")

        for process in [*psutil.Process(bot.process.pid).children(recursive=True), bot.process]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        bot.process.wait()
        bot.start()
        wait_for(lambda: runner.hurry() or "Deployed prod" in message.visible, "the outcome", seconds=120)

    assert (runner.rig.existing(), runner.rig.aws.most_billing) == (1, 1)
    assert [action for _, action in runner.actions()] == ["proposed", "approved", "succeeded"]
