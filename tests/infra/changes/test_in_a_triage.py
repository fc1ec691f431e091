import json
import time

import pytest

from tests.standins.cloudtrail import CloudTrail
from tests.standins.cloudwatch import CloudWatch
from tests.support.bot import configure, shell_json


@pytest.mark.slow
def test_a_triage_in_a_busy_account_shows_the_deploy_and_says_what_was_not_read(monkeypatch):
    now = time.time()
    configure('[services.checkout]\nlogs = ["cloudwatch:/ecs/checkout"]\n')
    with CloudWatch() as logs, CloudTrail() as trail:
        monkeypatch.setenv("AWS_ENDPOINT_URL", logs.url)
        monkeypatch.setenv("AWS_ENDPOINT_URL_CLOUDTRAIL", trail.url)
        logs.add("/ecs/checkout", [(now - ago, "INFO served") for ago in range(3000, 0, -5)])
        logs.add("/ecs/checkout", [(now - ago, "ERROR connection refused") for ago in range(120, 0, -1)])
        trail.add(now - 900, "ecs:UpdateService", resources=["checkout"])
        for ago in range(600):
            trail.add(now - ago, "logs:CreateLogStream")

        found = shell_json("logs", "checkout", "--no-model")

    assert [change["what"] for change in found["changes"]] == ["ecs:UpdateService on checkout"]
    assert "CloudTrail had too many events to read: changes before" in json.dumps(found)
