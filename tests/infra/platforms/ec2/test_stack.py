import re
import subprocess
import sys
from pathlib import Path

import pytest

from infra.platforms.ec2 import names
from infra.platforms.ec2.account import TEMPLATE
from tests.support.aws_calls import allowed, calls_in, resources_of

# What AWS checks for besides the call itself, and what the CloudWatch log source calls.
IMPLIED = {"iam:CreateServiceLinkedRole", "iam:PassRole"}
BY_THE_PLUGIN = {"ssm:ResumeSession", "ssmmessages:OpenDataChannel"}
BY_DOCKER = {"ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"}
READING_LOGS = {"logs:FilterLogEvents", "logs:GetQueryResults", "logs:StartQuery", "logs:StopQuery"}
READING_PRICES = {"ec2:DescribeSpotPriceHistory", "pricing:GetProducts"}
AROUND_A_DEPLOY = {
    "secretsmanager:PutSecretValue",
    "servicequotas:GetAWSDefaultServiceQuota",
    "servicequotas:GetServiceQuota",
    "servicequotas:ListRequestedServiceQuotaChangeHistoryByQuota",
    "servicequotas:RequestServiceQuotaIncrease",
}

RESOURCES = resources_of(TEMPLATE)
BOT_STATEMENTS = [each for each in RESOURCES["BotPolicy"]["PolicyDocument"]["Statement"] if "Action" in each]


def test_the_bots_policy_allows_the_calls_that_the_code_makes_and_no_others():
    elsewhere = BY_THE_PLUGIN | READING_LOGS | READING_PRICES | AROUND_A_DEPLOY

    with_the_stack = (path for path in TEMPLATE.parent.glob("*.py") if path.name != "defaults.py")

    assert allowed(BOT_STATEMENTS) == calls_in(with_the_stack) | IMPLIED | elsewhere


def test_the_servers_role_allows_the_calls_that_the_boot_script_makes_and_no_others():
    commands = re.findall(r"\baws (\w+) ([a-z-]+)", TEMPLATE.with_name("cloud.sh").read_text())
    (policy,) = RESOURCES["ServerRole"]["Policies"]

    assert allowed(policy["PolicyDocument"]["Statement"]) == BY_DOCKER | {
        f"{service}:{command.title().replace('-', '')}".replace("LoginPassword", "AuthorizationToken")
        for service, command in commands
    }


def test_the_bot_may_change_only_what_has_its_tag():
    changing = [
        each for each in BOT_STATEMENTS if re.search("ec2:(Cancel|Modify|St|Term)", str(each["Action"]))
    ]

    assert [each["Condition"] for each in changing] == [
        {"Null": {f"aws:ResourceTag/{names.OWNER_TAG}": "false"}}
    ]


def test_only_the_bots_group_reaches_the_server():
    rule = RESOURCES["FromTheBot"]

    assert (rule["SourceSecurityGroupId"], rule["FromPort"]) == ("BotSecurityGroup", names.PORT)
    assert not re.search("Cidr", TEMPLATE.read_text())


def test_the_stack_and_the_code_agree_on_names():
    text = TEMPLATE.read_text()

    assert {each["Name"] for each in RESOURCES.values() if "Name" in each} == {
        *names.STACK_PARAMETERS.values(),
        names.STACK_VERSION_PARAMETER,
    }
    for name in (names.API_KEY_SECRET, names.HF_TOKEN_SECRET, names.log_group("*")):
        assert f":{name}" in text


@pytest.mark.slow
def test_the_template_passes_cfn_lint():
    linter = Path(sys.executable).with_name("cfn-lint")
    linted = subprocess.run([linter, TEMPLATE], capture_output=True, text=True, check=False)

    assert linted.returncode == 0, linted.stdout
