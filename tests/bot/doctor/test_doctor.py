import json
import os
import threading
import time
from pathlib import Path

import pytest
import redis

from bot.doctor.probes import Probe, ProbeResult, run_all
from bot.slack import manifest
from tests.standins.cloud_logging import CloudLogging
from tests.standins.cloudwatch import CloudWatch
from tests.standins.github import REPO, GitHub
from tests.standins.iam import Iam
from tests.standins.slack_api import ALERTS, BOT_TOKEN, HIDDEN, ONCALL, OPERATOR
from tests.standins.vllm import Vllm
from tests.standins.wire import Reply
from tests.support.bot import SLACK_CONFIG, configure
from tests.support.driver import carry_out, plan_for
from tests.support.job_runner import config_for
from tests.support.processes import RedisServer


@pytest.fixture
def examine(cli):
    """Returns the exit code, and `status: detail fix` for each check."""

    def run(**variables):
        os.environ.update(variables)
        code, output = cli("doctor", "--json")
        checks = json.loads(output)["checks"]
        assert all(each["fix"] for each in checks if each["status"] in ("failed", "warning"))
        return code, {each["name"]: "{status}: {detail} {fix}".format(**each) for each in checks}

    return run


def failed(checks):
    return {name for name, text in checks.items() if text.startswith("failed")}


def test_with_nothing_configured_it_says_what_is_optional_and_leaves_no_trace(examine, own_home):
    code, checks = examine()

    assert code == 0
    assert all("optional" in checks[name] for name in ("Configuration", "Slack", "Redis", "Model", "Logs"))
    assert list(own_home.iterdir()) == []


def test_a_broken_file_is_reported_and_redis_is_still_checked(examine, redis_url):
    configure("[slack]\nalert_chanels = []\n")

    code, checks = examine(REDIS_URL=redis_url)

    assert (code, failed(checks)) == (2, {"Configuration"})
    assert "alert_channels" in checks["Configuration"]
    assert checks["Redis"].startswith("ok")


def test_a_broken_variable_is_reported(examine):
    code, checks = examine(GEMMA_SRE_LOG_FORMAT="xml")

    assert code == 2
    assert "GEMMA_SRE_LOG_FORMAT" in checks["Configuration"]


@pytest.mark.parametrize("form", [[], ["--json"]])
@pytest.mark.parametrize(
    "url", ["redis://:hunter2@127.0.0.1:9/0", "redis://127.0.0.1:9?password=hunter2", "hunter2"]
)
def test_the_settings_are_shown_with_no_secret(cli, form, url):
    os.environ.update(
        REDIS_URL=url, HF_TOKEN="hunter2", SLACK_SIGNING_SECRET="hunter2", VLLM_API_KEY="hunter2"
    )
    configure('[incidents]\nkeep = "3d"\n[services.a]\nrunbook = "https://me:hunter2@wiki.example/a"\n')

    code, output = cli("doctor", *form)

    assert code == 1
    assert all(shown in output for shown in ("HF_TOKEN", "incidents.keep", "3 d", "wiki.example"))
    assert "hunter2" not in output


def test_each_fault_in_slack_is_named_and_nothing_is_posted(examine, slack):
    slack.scopes = manifest.scopes() - {"files:write"}
    channels = json.dumps([ALERTS, "#random", "#nowhere", HIDDEN])
    configure(
        f'[slack]\nalert_channels = {channels}\n[access]\noperators = ["{OPERATOR}", "{ONCALL}", "bob"]'
    )

    code, checks = examine(**slack.socket_env() | {"SLACK_APP_TOKEN": BOT_TOKEN})

    wrong_channels = {f"Channel {name}" for name in ("#random", "#nowhere", HIDDEN)}
    assert (code, failed(checks)) == (1, {"Slack app token", "Slack scopes", "Operator bob", *wrong_channels})
    assert "lacks files:write." in checks["Slack scopes"]
    assert "/invite @gemma" in checks["Channel #random"]
    assert slack.history == []


def test_a_refused_bot_token_is_one_failure_and_not_many(examine, slack):
    configure(SLACK_CONFIG)

    checks = examine(**slack.socket_env() | {"SLACK_BOT_TOKEN": "xoxb-old"})[1]

    assert failed(checks) == {"Slack bot token"}


def test_half_of_slacks_variables_is_a_failure_that_names_the_rest(examine, slack):
    assert "SLACK_APP_TOKEN" in examine(**slack.api_env())[1]["Slack"]


def test_a_redis_that_forgets_or_evicts_fails(examine, tmp_path):
    with RedisServer(tmp_path) as server, redis.Redis.from_url(server.url) as client:
        client.config_set("appendonly", "no", "maxmemory-policy", "allkeys-lru")

        checks = examine(REDIS_URL=server.url)[1]

    assert failed(checks) == {"Redis persistence", "Redis eviction"}
    assert "appendonly yes" in checks["Redis persistence"]
    assert "noeviction" in checks["Redis eviction"]


def test_a_hosted_redis_that_will_not_say_does_not_fail(examine, tmp_path):
    with RedisServer(tmp_path) as server, redis.Redis.from_url(server.url) as client:
        client.execute_command("ACL", "SETUSER", "default", "-info", "-config")

        code, checks = examine(REDIS_URL=server.url)

    assert code == 0
    assert checks["Redis eviction"].startswith("skipped")


def test_a_bot_for_slack_needs_workers_and_a_clock(examine, slack, redis_url):
    configure(SLACK_CONFIG)

    checks = examine(**slack.socket_env(), REDIS_URL=redis_url)[1]

    assert failed(checks) == {"Workers", "Clock"}
    assert redis.Redis.from_url(redis_url).keys() == []


def test_a_machine_whose_time_is_wrong_fails(examine, redis_url, monkeypatch):
    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() + 600)

    assert "ahead of Redis" in examine(REDIS_URL=redis_url)[1]["Time"]


def test_the_logs_that_a_default_gives_each_service_are_read(examine):
    Path("api.log").write_text("started\n")
    configure('[service_defaults]\nlogs = ["file:{service}.log"]\n[services.api]\n[services.db]')
    checks = examine()[1]

    assert (checks["Log file:api.log"].startswith("ok"), failed(checks)) == (True, {"Log file:db.log"})


@pytest.mark.slow
def test_each_log_source_is_read(examine):
    Path("here.log").write_text("started\n")
    gcp = 'gcp:resource.labels.service_name="shop"'
    logs = ["file:here.log", "file:gone.log", "cloudwatch:/ecs/shop", "cloudwatch:/ecs/typo", gcp]
    configure(f"[services.shop]\nlogs = {json.dumps(logs)}\n")
    with CloudWatch() as aws, CloudLogging() as google:
        aws.add("/ecs/shop", [(time.time() - 5, "started")])
        google.fail("denied")

        checks = examine(
            AWS_ENDPOINT_URL_CLOUDWATCH_LOGS=aws.url,
            GEMMA_SRE_GCP_ENDPOINT=google.url,
            GOOGLE_CLOUD_PROJECT=google.project,
        )[1]

    assert failed(checks) == {"Log file:gone.log", "Log cloudwatch:/ecs/typo", f"Log {gcp}"}
    assert checks["Log cloudwatch:/ecs/shop"].startswith("ok")
    assert any(text.startswith("warning") and "CloudTrail" in text for text in checks.values())


@pytest.mark.parametrize(("key", "status"), [("right", "ok"), ("wrong", "failed")])
def test_the_model_is_asked_for_its_name_but_not_used(examine, key, status):
    with Vllm(api_key="right") as model:
        checks = examine(VLLM_BASE_URL=model.url, VLLM_API_KEY=key)[1]

    assert checks["Model default"].startswith(status)
    assert model.prompts == []


@pytest.mark.parametrize("platform", ["cloud-run"])
def test_a_sleeping_server_is_not_woken_and_a_missing_permission_is_named(examine, rig):
    configure(config_for(rig.deployment))
    carry_out(rig, plan_for(rig, "deploy"))
    granted = {"permissions": ["run.services.create", "run.services.update", "run.routes.invoke"]}
    rig.run.others = lambda call: Reply(granted if call.path.endswith("acme:testIamPermissions") else {})

    checks = examine()[1]

    assert checks["Model prod"].startswith("skipped: It is sleeping")
    assert "missing: run.services.delete." in checks["Permissions for prod"]


@pytest.mark.parametrize(
    ("denied", "told"),
    [
        ([], "ok"),
        (["ec2:StopInstances"], "warning: These seem to be missing: ec2:StopInstances."),
        (["iam:SimulatePrincipalPolicy"], "skipped"),
    ],
)
def test_permissions_on_aws_are_simulated_and_nothing_is_launched(examine, rig, denied, told):
    configure(config_for(rig.deployment))
    with Iam(denied) as iam:
        code, checks = examine(**iam.env())

    assert checks["Permissions for prod"].startswith(told)
    assert checks["Network for prod"].startswith("ok")
    assert (code, rig.existing()) == (0, 0)


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["kubernetes"])
def test_the_documented_role_passes_on_kubernetes(examine, rig):
    configure(config_for(rig.deployment))

    assert examine()[1][f"Permissions for {rig.deployment.name}"].startswith("ok")


def test_a_check_that_hangs_or_crashes_costs_only_itself():
    release = threading.Event()
    fine = Probe("fine", lambda: ProbeResult("ok", ""))

    checks = run_all([Probe("hangs", release.wait), Probe("crashes", lambda: 1 / 0), fine], seconds=1)

    assert [verdict.status for _, verdict in checks] == ["failed", "failed", "ok"]
    assert "no answer" in checks[0].verdict.detail


def test_each_change_channel_and_repository_is_read(examine, slack):
    configure(
        f'[slack]\nchange_channels = ["{ALERTS}", "{HIDDEN}"]\n'
        f'[services.checkout]\nrepo = "{REPO}"\n[services.cart]\nrepo = "acme/crat"\n'
    )
    with GitHub() as github:
        github.deploy(time.time() - 9000, github.commit("Begin"))
        _, checks = examine(**slack.api_env(), **github.env())

    assert checks[f"Changes in Slack channel {ALERTS}"].startswith("ok")
    assert "/invite" in checks[f"Changes in Slack channel {HIDDEN}"]
    assert checks[f"Changes in GitHub {REPO}"].startswith("ok")
    assert checks["Changes in GitHub acme/crat"].startswith("warning: There is no repository acme/crat")
