"""Asks a cloud which permissions we lack, for what cannot be tried without changing something.

The main ones of each feature are asked about, not all. Each cloud's SDK loads only if it is used.
"""

import re
from collections.abc import Sequence

from infra.core.environment import Environment
from infra.platforms.deployment import Deployment

FOR_DISCOVERY = ("cloudwatch:DescribeAlarms", "logs:DescribeLogGroups", "logs:DescribeMetricFilters")

_OWNER_TAG = "gemma-sre:deployment"
_ASSUMED_ROLE = re.compile(r":sts::(\d+):assumed-role/([^/]+)/.*")


def missing_for_discovery() -> list[str]:
    return missing_on_aws(FOR_DISCOVERY)


def missing_on_aws(
    actions: Sequence[str], deployment: Deployment | None = None, resource: str = ""
) -> list[str]:
    """On the deployment's `resource`, which is the last part of an ARN in the actions' service."""
    from infra.clouds.aws import aws_client, aws_errors

    region = deployment.region if deployment else None
    with aws_errors("ask IAM's policy simulator"):
        caller = aws_client("sts", region, read_seconds=5, attempts=1).get_caller_identity()["Arn"]
        reply = aws_client("iam", region, read_seconds=5, attempts=1).simulate_principal_policy(
            PolicySourceArn=_ASSUMED_ROLE.sub(r":iam::\1:role/\2", caller),
            ActionNames=list(actions),
            **(
                _resource_of(deployment, caller, actions[0].partition(":")[0], resource) if deployment else {}
            ),
        )
    results = reply.get("EvaluationResults", ())
    return [each["EvalActionName"] for each in results if each["EvalDecision"] != "allowed"]


def _resource_of(deployment: Deployment, caller: str, service: str, name: str) -> dict[str, object]:
    """Our policies allow changes only to what has our tag or our name."""
    _, partition, _, _, account, *_ = caller.split(":")
    tags = (f"aws:RequestTag/{_OWNER_TAG}", f"aws:ResourceTag/{_OWNER_TAG}")
    return {
        "ResourceArns": [f"arn:{partition}:{service}:{deployment.region}:{account}:{name}"],
        "ContextEntries": [
            {"ContextKeyName": tag, "ContextKeyValues": [deployment.name], "ContextKeyType": "string"}
            for tag in tags
        ],
    }


def missing_on_gcp(permissions: Sequence[str], deployment: Deployment, env: Environment) -> list[str]:
    from infra.clouds.gcp import gcp_errors
    from infra.clouds.gcp_rest import GoogleApi

    path = f"v1/projects/{deployment.project}:testIamPermissions"
    with gcp_errors("ask Resource Manager"):
        reply = GoogleApi("cloudresourcemanager", env).call("POST", path, {"permissions": permissions})
    return [each for each in permissions if each not in reply.get("permissions", ())]
