"""What the account means for a plan that launches, said before anyone approves it. Only reads."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from infra.catalog.serving import serving_for
from infra.core.errors import GemmaError, Unavailable
from infra.platforms.base import Plan
from infra.platforms.ec2.account import Account
from infra.platforms.ec2.config import Ec2Deployment
from infra.platforms.ec2.names import DEFAULT_GROUP, DEFAULT_PROFILE, ROLE
from infra.platforms.ec2.tunnel import PLUGIN

BY_TUNNEL_ONLY = f"No open port, even inside the VPC. Only an SSM tunnel, for which the bot needs {PLUGIN}."


def review(plan: Plan) -> tuple[Plan, list[str]]:
    plan, account = plan.model_copy(deep=True), Account(plan.target_as(Ec2Deployment))
    warnings: list[str] = []
    with _as_warning(warnings):
        account.image()
    with _as_warning(warnings):
        _review_network(plan, account, warnings)
    with _as_warning(warnings):
        _review_profile(plan, account, warnings)
    if account.left_out and not any(account.stack_fix in each for each in warnings):
        warnings.append(f"{account.no_stack}, so I need the right to make what it would. {account.stack_fix}")
    return plan, warnings


def _review_network(plan: Plan, account: Account, warnings: list[str]) -> None:
    subnets = account.subnets()
    if "subnet_ids" in account.left_out:
        plan.changes.append("Use the default VPC's subnets, which give it a public address for downloads.")
    groups = account.groups(subnets[0], make=False)
    if "security_group_ids" in account.left_out:
        plan.changes.append(f"Create the security group {DEFAULT_GROUP}, with no ingress, unless it exists.")
        plan.reach = BY_TUNNEL_ONLY
        if plan.target_as(Ec2Deployment).tunnel is False or not shutil.which(PLUGIN):
            warnings.append(
                f"I cannot reach it without the tunnel. Install AWS's {PLUGIN}, and set `tunnel = true`."
            )
    if problem := account.opening_in(groups):
        plan.reach = "Anyone on the internet, so it will not be launched."
        raise problem


def _review_profile(plan: Plan, account: Account, warnings: list[str]) -> None:
    if not account.profile(make=False):
        plan.changes.append(
            f"Create the instance profile {DEFAULT_PROFILE} and its role {ROLE}, "
            "which may only read our secrets, write our logs and accept the tunnel."
        )
        if serving_for(plan.target_as(Ec2Deployment)).model.bucket_scheme:
            warnings.append("That role cannot read the weights. Apply the stack with `WeightsBucket`.")
    elif "instance_profile" in account.left_out:
        plan.changes.append(f"Give it the instance profile {DEFAULT_PROFILE}.")


@contextmanager
def _as_warning(warnings: list[str]) -> Iterator[None]:
    try:
        yield
    except Unavailable:
        raise
    except GemmaError as error:
        warnings.append(f"As things stand, this will fail. {error}")
