"""From a failed deploy to a remembered fix, through a running bot that has no model to ask."""

import time

import pytest

from tests.standins.cloudwatch import CloudWatch
from tests.standins.slack import SlackStandin
from tests.standins.slack_api import OPERATOR, READER
from tests.support.bot import Process
from tests.support.job_runner import JobRunner, config_for
from tests.support.processes import wait_for
from tests.support.rigs.rig import rig_for

ENGINE = "(EngineCore pid=119)"
START_UP = [
    "(APIServer pid=1) INFO [utils.py:233] non-default args: {'max_model_len': 8192}",
    f"{ENGINE} INFO [default_loader.py:384] Loading weights took 21.40 seconds",
    f"{ENGINE} ERROR [core.py:1108] EngineCore failed to start.",
    f"{ENGINE} ERROR [core.py:1108] Traceback (most recent call last):",
    f'{ENGINE} ERROR [core.py:1108]   File "/vllm/v1/core/kv_cache_utils.py", line 758, in _check',
    f"{ENGINE} ERROR [core.py:1108] ValueError: To serve at least one request with the model's max seq len "
    "(8192), (2.26 GiB KV cache is needed, which is larger than the available KV cache memory (1.25 GiB). "
    "Based on the available memory, the estimated maximum model length is 4528. Try increasing "
    "`gpu_memory_utilization` or decreasing `max_model_len` when initializing the engine.",
    "(APIServer pid=1) RuntimeError: Engine core initialization failed. See root cause above.",
]
FIX = "Redeploy with context 4,352"


@pytest.fixture
def runner(tmp_path, own_home, redis_url):
    with rig_for("ec2", tmp_path) as rig, SlackStandin() as slack, CloudWatch() as logs:
        runner = JobRunner(rig, slack, redis_url)
        runner.logs = logs
        env = slack.socket_env() | {"REDIS_URL": redis_url, "AWS_ENDPOINT_URL_CLOUDWATCH_LOGS": logs.url}
        with Process(own_home, env, config=config_for(rig.deployment) + '[incidents]\nverify_after = "1s"\n'):
            yield runner


def approve_and_wait(runner, plan, outcome):
    runner.slack.click(plan, "Approve", user=OPERATOR)
    wait_for(lambda: runner.hurry() or outcome in plan.visible, outcome, 120)


def deploy_that_fails(runner, text):
    def log_the_failure():
        if len(runner.rig.aws.requests("RunInstances")) > launches:
            runner.logs.add(
                "/gemma-sre/prod", [(time.time() + n / 1000, line) for n, line in enumerate(START_UP)]
            )
            return True
        return runner.hurry()

    runner.rig.aws.broken, launches = True, len(runner.rig.aws.requests("RunInstances"))
    runner.slack.slash(text)
    plan = runner.slack.reply(button="Approve")
    runner.slack.click(plan, "Approve", user=OPERATOR)
    wait_for(log_the_failure, "a launch", 120)
    wait_for(lambda: runner.hurry() or "Its start-up logs say" in plan.visible, "the failure", 120)
    return plan, runner.slack.reply(to=plan, button=FIX)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_failed_deploy_is_explained_fixed_from_a_button_verified_and_later_recalled(runner):
    failed, explanation = deploy_that_fails(runner, "deploy prod")
    assert "larger than the available KV cache memory" in failed.visible
    assert "Known failure" in explanation.visible
    assert "Seen before" not in explanation.visible
    assert not runner.rig.vllm.requests

    runner.rig.aws.broken = False
    runner.slack.click(explanation, FIX, user=READER)
    approve_and_wait(runner, runner.slack.reply(to=failed, button="Approve"), "Deployed prod")
    (instance,) = runner.rig.aws.billing()
    assert "4352" in instance.user_data

    verified = runner.slack.reply("prod: recovered", to=failed)
    assert all(text in verified.visible for text in ("Before", "Now", "answers a real completion"))
    wait_for(lambda: "Resolved after" in explanation.visible, "the incident to be resolved")

    _, recalled = deploy_that_fails(runner, "deploy prod --reset")
    assert "Fixed by" in recalled.visible
    assert "deploy prod --context 4352" in recalled.visible
    assert any(failed.ts.replace(".", "") in url for url in recalled.links.values())
