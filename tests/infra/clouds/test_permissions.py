"""The documented IAM policies allow the AWS calls that the code makes, and no others."""

import json
from collections import defaultdict
from pathlib import Path

from infra.clouds.permissions import FOR_DISCOVERY
from infra.platforms.ec2 import platform as ec2
from infra.platforms.sagemaker import platform as sagemaker
from tests.support.aws_calls import allowed, calls_in, resources_of

ROOT = Path(__file__).parents[3]
POLICIES = [json.loads(path.read_text()) for path in ROOT.glob("docs/policies/*.json")]
DOCUMENTED = allowed(statement for policy in POLICIES for statement in policy.get("Statement", ()))
OPEN_TO_ALL = {"sts:GetCallerIdentity"}
WITHOUT_A_STACK = ROOT / "infra" / "platforms" / "ec2" / "defaults.py"  # in a policy, and in no template
QUOTAS_AND_PRICES = set(ROOT.glob("infra/platforms/*/capacity.py"))  # also in a policy
IMPLIED = {"ec2:CreateTags", "iam:PassRole"}  # what AWS checks for besides the call itself


def in_the_template(platform):
    policy = resources_of(ROOT / "infra" / "platforms" / platform / "stack.yaml")["BotPolicy"]
    return allowed(policy["PolicyDocument"]["Statement"])


def calls_outside_the_platforms():
    """By folder, since one module makes a client and its neighbours use it."""
    folders = defaultdict(
        list, {"infra/platforms/ec2": [WITHOUT_A_STACK], "infra/capacity": [*QUOTAS_AND_PRICES]}
    )
    for path in (ROOT / "infra").rglob("*.py"):
        if "platforms" not in (parts := path.relative_to(ROOT).parts):
            folders["/".join(parts[:2])].append(path)
    return {call: folder for folder, paths in folders.items() for call in calls_in(paths)}


def test_every_call_is_in_a_documented_policy():
    calls = calls_outside_the_platforms()

    missing = {call: calls[call] for call in calls.keys() - DOCUMENTED - OPEN_TO_ALL}

    assert missing == {}, "Add each of these actions to its feature's policy in docs/policies/."


def test_the_policies_allow_nothing_that_is_not_called():
    unused = DOCUMENTED - calls_outside_the_platforms().keys() - IMPLIED

    assert unused == set(), "Take these actions out of docs/policies/."


def test_every_call_of_a_platform_is_in_its_template():
    for folder in (ROOT / "infra" / "platforms").iterdir():
        if calls := calls_in(set(folder.glob("*.py")) - {WITHOUT_A_STACK, *QUOTAS_AND_PRICES}) - OPEN_TO_ALL:
            missing = calls - in_the_template(folder.name)
            assert missing == set(), f"Add these actions to BotPolicy in {folder / 'stack.yaml'}."


def test_doctor_asks_only_for_what_is_documented():
    assert set(FOR_DISCOVERY) <= DOCUMENTED
    assert set(ec2.PERMISSIONS) <= in_the_template("ec2")
    assert set(sagemaker.PERMISSIONS) <= in_the_template("sagemaker")
