"""What the account means for a plan that launches, said before anyone approves it. Only reads."""

import shutil

from infra.catalog.serving import serving_for
from infra.core.errors import Refused
from infra.platforms.base import Plan
from infra.platforms.ec2.account import Account
from infra.platforms.ec2.config import Ec2Deployment
from infra.platforms.ec2.names import DEFAULT_GROUP, DEFAULT_PROFILE, PLUGIN, ROLE
from infra.platforms.ec2.tunnel import INSTALL_PLUGIN

BY_TUNNEL_ONLY = f"No open port, even inside the VPC. Only an SSM tunnel, for which the bot needs {PLUGIN}."


def review(plan: Plan) -> tuple[Plan, list[str]]:
    plan, account = plan.model_copy(deep=True), Account(plan.target_as(Ec2Deployment))
    warnings: list[str] = []
    account.image()
    _review_network(plan, account, warnings)
    _review_profile(plan, account)
    if account.left_out:
        warnings.append(f"{account.no_stack}, so I need the right to make what it would. {account.stack_fix}")
    return plan, warnings


def _review_network(plan: Plan, account: Account, warnings: list[str]) -> None:
    subnets = account.subnets()
    if "subnet_ids" in account.left_out:
        plan.changes.append("Use the default VPC's subnets, which give it a public address for downloads.")
    ways = account.ways_out(subnets)
    if public := [each for each in subnets if ways[each] == "needs address"]:
        plan.changes.append(f"In {', '.join(public)}, give it a public address, its only way to download.")
    if unsure := [each for each in subnets if ways[each] in ("unknown", "none")]:
        warnings.append(
            f"I could not confirm a route to the internet from {', '.join(unsure)}. That takes "
            "ec2:DescribeRouteTables. An instance that cannot reach what it needs powers itself off."
        )
    groups = account.groups(subnets[0], make=False)
    if problem := account.opening_in(groups):
        raise problem
    if "security_group_ids" in account.left_out:
        plan.changes.append(f"Create the security group {DEFAULT_GROUP}, with no ingress, unless it exists.")
        plan.reach = BY_TUNNEL_ONLY
        if plan.target_as(Ec2Deployment).tunnel is False or not shutil.which(PLUGIN):
            raise Refused(
                f"{account.no_stack}, so only a tunnel could reach the server, and I cannot open one.",
                f"{INSTALL_PLUGIN}, and set `tunnel = true`. {account.stack_fix}",
            )


def _review_profile(plan: Plan, account: Account) -> None:
    if not account.profile(make=False):
        if serving_for(plan.target_as(Ec2Deployment)).model.bucket_scheme:
            raise Refused(
                f"{account.no_stack}, and the role that I would make cannot read the weights.",
                f"{account.stack_fix} WeightsBucket=BUCKET",
            )
        plan.changes.append(
            f"Create the instance profile {DEFAULT_PROFILE} and its role {ROLE}, "
            "which may only read our secrets, pull images, write our logs and accept the tunnel."
        )
    elif "instance_profile" in account.left_out:
        plan.changes.append(f"Give it the instance profile {DEFAULT_PROFILE}.")
