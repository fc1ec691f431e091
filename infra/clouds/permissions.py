"""Asks a cloud which permissions we lack, for what cannot be tried without changing something.

The main ones of each feature are asked about, not all. Each cloud's SDK loads only if it is used.
"""

import re

from infra.core.environment import Environment
from infra.platforms.deployment import Deployment

ON_AWS = {
    "ec2": ("ec2:RunInstances", "ec2:StartInstances", "ec2:StopInstances", "ec2:TerminateInstances"),
    "sagemaker": (
        "sagemaker:CreateEndpoint",
        "sagemaker:DeleteEndpoint",
        "sagemaker:InvokeEndpoint",
        "sagemaker:UpdateEndpoint",
    ),
}
ON_GCP = {
    "cloud-run": ("run.services.create", "run.services.delete", "run.services.update", "run.routes.invoke"),
    "gce": (
        "compute.instances.create",
        "compute.instances.delete",
        "compute.instances.start",
        "compute.instances.stop",
    ),
}
FOR_DISCOVERY = ("cloudwatch:DescribeAlarms", "logs:DescribeLogGroups", "logs:DescribeMetricFilters")
PLATFORMS = (*ON_AWS, *ON_GCP, "kubernetes")

_ON_KUBERNETES = {"apps": "deployments", "": "services"}
_OWNER_TAG = "gemma-sre:deployment"
_ASSUMED_ROLE = re.compile(r":sts::(\d+):assumed-role/([^/]+)/.*")


def missing_for_changes(deployment: Deployment, env: Environment) -> list[str]:
    """For a deployment on one of PLATFORMS. Raises GemmaError if the cloud will not say."""
    if deployment.platform in ON_AWS:
        return _missing_on_aws(ON_AWS[deployment.platform], deployment)
    if deployment.platform in ON_GCP:
        return _missing_on_gcp(ON_GCP[deployment.platform], deployment, env)
    return _missing_on_kubernetes(deployment)


def missing_for_discovery() -> list[str]:
    return _missing_on_aws(FOR_DISCOVERY, None)


def _missing_on_aws(actions: tuple[str, ...], deployment: Deployment | None) -> list[str]:
    from infra.clouds.aws import aws_client, aws_errors

    region = deployment.region if deployment else None
    with aws_errors("ask IAM's policy simulator"):
        caller = aws_client("sts", region, read_seconds=5, attempts=1).get_caller_identity()["Arn"]
        reply = aws_client("iam", region, read_seconds=5, attempts=1).simulate_principal_policy(
            PolicySourceArn=_ASSUMED_ROLE.sub(r":iam::\1:role/\2", caller),
            ActionNames=list(actions),
            **(_resource_of(deployment, caller) if deployment else {}),
        )
    results = reply.get("EvaluationResults", ())
    return [each["EvalActionName"] for each in results if each["EvalDecision"] != "allowed"]


def _resource_of(deployment: Deployment, caller: str) -> dict[str, object]:
    """Our policies allow changes only to what has our tag or our name."""
    _, partition, _, _, account, *_ = caller.split(":")
    name = "instance/*" if deployment.platform == "ec2" else f"endpoint/gemma-sre-{deployment.name}"
    tags = (f"aws:RequestTag/{_OWNER_TAG}", f"aws:ResourceTag/{_OWNER_TAG}")
    return {
        "ResourceArns": [f"arn:{partition}:{deployment.platform}:{deployment.region}:{account}:{name}"],
        "ContextEntries": [
            {"ContextKeyName": tag, "ContextKeyValues": [deployment.name], "ContextKeyType": "string"}
            for tag in tags
        ],
    }


def _missing_on_gcp(permissions: tuple[str, ...], deployment: Deployment, env: Environment) -> list[str]:
    from infra.clouds.gcp import gcp_errors
    from infra.clouds.gcp_rest import GoogleApi

    path = f"v1/projects/{deployment.project}:testIamPermissions"
    with gcp_errors("ask Resource Manager"):
        reply = GoogleApi("cloudresourcemanager", env).call("POST", path, {"permissions": permissions})
    return [each for each in permissions if each not in reply.get("permissions", ())]


def _missing_on_kubernetes(deployment: Deployment) -> list[str]:
    from infra.clouds.kubernetes import Cluster

    cluster = Cluster(deployment.namespace or "", deployment.kube_context)
    return [
        f"{verb} {resource}"
        for group, resource in _ON_KUBERNETES.items()
        for verb in ("create", "patch", "delete")
        if not cluster.allows(verb, group, resource)
    ]
