"""What each verb would do to what exists. Pure."""

from contextlib import suppress
from typing import Any

from infra.catalog.hardware import DISK_GIB
from infra.catalog.prices import price_of
from infra.catalog.serving import Serving, serving_for
from infra.core.errors import Refused
from infra.platforms.base import Plan, Step, Verb
from infra.platforms.deployment import Observed
from infra.platforms.ec2.config import (
    DISK_MIB_PER_SECOND,
    GP3_USD_PER_GB_MONTH,
    Ec2Deployment,
    throughput_usd_a_month,
)
from infra.platforms.ec2.launch import Launch
from infra.platforms.ec2.names import API_KEY_SECRET, PORT, log_group

PREPARE = Step(name="prepare", label="Check the image, the network and the API key", prepares=True)
STOP = Step(name="stop", label="Stop the instance")
LAUNCH = Step(name="launch", label="Launch the instance")
BOOT = Step(name="boot", label="Wait for it to boot")
RESIZE = Step(name="resize", label="Change the instance type")
START = Step(name="start", label="Start the instance")
TIDY = Step(name="tidy", label="Remove any earlier instance")
TERMINATE = Step(name="terminate", label="Terminate the instance")

# The model's own start is counted in LAUNCH (9.7 minutes from launch to serving) and in START.
SECONDS = {LAUNCH.name: 600, START.name: 300, STOP.name: 120, TERMINATE.name: 120}
REACH = (
    f"No public port. Port {PORT} on the private address, for those whom its security group admits; "
    "from outside the VPC, an SSM tunnel, for which the bot needs session-manager-plugin."
)
MAY_LACK_CAPACITY = "A stopped instance gives up its GPU, and its zone may have none free when it starts."


def plan_for(verb: Verb, deployment: Ec2Deployment, observed: Observed) -> Plan:
    if verb in ("start", "restart", "scale") and "instance" not in observed.facts:
        raise Refused(f"{deployment.name} has no instance to {verb}.", f"Run `deploy {deployment.name}`.")
    match verb:
        case "start" | "restart":
            return _start(verb, deployment, observed)
        case "stop":
            return _stop(deployment, observed)
        case "destroy":
            return _destroy(verb, deployment, observed)
        case _:
            return _converge(verb, deployment, observed)


def _converge(verb: Verb, deployment: Ec2Deployment, observed: Observed) -> Plan:
    """The least that makes the instance as described: nothing, a start, a resize or a new one."""
    serving = _serving(deployment, observed)
    hardware = serving.hardware
    launch = Launch(deployment.model_copy(update={"instance_type": hardware.name}), serving)
    launch.check_size()
    if verb == "scale":
        _require_same_server(deployment, observed)
    instance, resized = observed.facts.get("instance"), observed.hardware != hardware.name
    warnings, serves = serving.warnings, True
    if deployment.spot:
        warnings.append("AWS can stop a spot instance at two minutes' notice, and only AWS can restart it.")

    reusable = observed.revision == launch.revision and "interrupted" not in observed.facts
    if not instance or not reusable or (resized and deployment.spot):
        steps, changes = _replace(launch, observed)
    elif resized:
        serves = _is_up(observed) or verb != "scale"
        steps = [STOP, RESIZE, START] if serves else [STOP, RESIZE]
        changes = [f"Resize {instance} from {observed.hardware} to {hardware}, keeping its disk and address."]
        warnings.append(MAY_LACK_CAPACITY if serves else "It stays stopped until `start`.")
    elif _is_up(observed) or verb == "scale":
        steps, changes, serves = [], [], _is_up(observed)
    else:
        steps, changes = [START], [f"Start {instance}, a {hardware}."]

    if _is_up(observed) and STOP in steps:
        warnings.append("The model does not answer until the change is complete.")
    if others := observed.facts.get("others"):
        steps = steps if TIDY in steps else [TIDY, *steps]
        changes.append(f"Terminate {others}, left by an unfinished change.")
    price = _price(hardware.name, deployment)
    return _plan(verb, launch.deployment, observed, steps, changes, serves, warnings, **price)


def _serving(deployment: Ec2Deployment, observed: Observed) -> Serving:
    return serving_for(
        deployment, observed.hardware, lambda each: Launch(deployment, each).revision == observed.revision
    )


def _require_same_server(deployment: Ec2Deployment, observed: Observed) -> None:
    """A scale changes the hardware alone, even when nobody remembers what was deployed."""
    as_it_is = deployment.model_copy(update={"instance_type": observed.hardware})
    with suppress(Refused):  # these settings do not fit that hardware
        if Launch(as_it_is, _serving(as_it_is, observed)).revision == observed.revision:
            return
    raise Refused(
        f"{deployment.name} runs with other settings than these, and `scale` would replace it.",
        f"To apply them too, run `deploy {deployment.name} --instance-type {deployment.instance_type}`.",
    )


def _replace(launch: Launch, observed: Observed) -> tuple[list[Step], list[str]]:
    deployment, serving = launch.deployment, launch.serving
    changes = [
        f"Launch one {'spot' if deployment.spot else 'on-demand'} {serving.hardware} in {deployment.region}, "
        f"with a {serving.disk_gib} GiB disk (${serving.disk_gib * GP3_USD_PER_GB_MONTH:.0f} a month) "
        f"at {DISK_MIB_PER_SECOND} MiB/s (${throughput_usd_a_month(DISK_MIB_PER_SECOND):.0f} more).",
        f"Serve {serving.model.source} on {serving.image}, with a context of {deployment.context:,} tokens.",
    ]
    if not (old := observed.facts.get("instance")):
        changes.append(f"Create the secret {API_KEY_SECRET}, unless it exists.")
        return [PREPARE, LAUNCH, BOOT, TIDY], changes
    changes.append(f"Stop {old} first, and terminate it with its disk once the new instance has booted.")
    return [PREPARE, STOP, LAUNCH, BOOT, TIDY], changes


def _start(verb: Verb, deployment: Ec2Deployment, observed: Observed) -> Plan:
    if "interrupted" in observed.facts:
        raise Refused(observed.detail, f"Wait, or run `deploy {deployment.name}` to launch a new one.")
    what = f"{observed.facts['instance']}, a {observed.hardware}"
    if not _is_up(observed):
        steps, changes, warnings = [START], [f"Start {what}."], []
    elif verb == "restart":
        steps, changes, warnings = [STOP, START], [f"Stop and start {what}."], [MAY_LACK_CAPACITY]
    else:
        steps, changes, warnings = [], [], []
    price = _price(observed.hardware, deployment)
    return _plan(verb, deployment, observed, steps, changes, True, warnings, **price)


def _stop(deployment: Ec2Deployment, observed: Observed) -> Plan:
    if "interrupted" in observed.facts:
        plan = _destroy("stop", deployment, observed)
        plan.warnings.append(
            "AWS would restart this interrupted spot instance; only removing it prevents that."
        )
        return plan
    instance = observed.facts.get("instance")
    if not instance:
        return _plan("stop", deployment, observed, [], [], False, [], hourly_usd=0)
    gib = int(observed.facts.get("disk_gib", DISK_GIB))
    usd = gib * GP3_USD_PER_GB_MONTH + throughput_usd_a_month(int(observed.facts.get("disk_throughput", 0)))
    disk = f"Its disk: ${usd:.0f} a month for {gib} GiB, until `destroy`."
    bills = {"hourly_usd": 0, "still_bills": [disk, *_kept(deployment)]}
    if observed.state in ("stopped", "failed") and not observed.instances:
        return _plan("stop", deployment, observed, [], [], False, [], **bills)
    changes = [f"Stop {instance}, a {observed.hardware}. Its disk and the weights on it are kept."]
    return _plan("stop", deployment, observed, [STOP], changes, False, [MAY_LACK_CAPACITY], **bills)


def _destroy(verb: Verb, deployment: Ec2Deployment, observed: Observed) -> Plan:
    facts = observed.facts
    changes, warnings = [], []
    if "spot_requests" in facts:
        changes.append(f"Cancel the spot request {facts['spot_requests']}, so that nothing is relaunched.")
    if terminating := ", ".join(facts[key] for key in ("instance", "others") if key in facts):
        changes.append(f"Terminate {terminating} and delete its disk.")
    if "untagged" in facts:
        warnings.append(f"AWS relaunched {facts['untagged']} without our tags. Terminate it yourself.")
    steps = [TERMINATE] if changes else []
    bills = _kept(deployment) if steps else []
    return _plan(verb, deployment, observed, steps, changes, False, warnings, hourly_usd=0, still_bills=bills)


def _kept(deployment: Ec2Deployment) -> list[str]:
    return [
        f"The log group {log_group(deployment.name)}, whose events expire after 30 days.",
        f"The secret {API_KEY_SECRET}, which the region's deployments share.",
    ]


def _price(instance_type: str | None, deployment: Ec2Deployment) -> dict[str, Any]:
    hourly_usd, note = price_of(deployment, instance_type)
    if hourly_usd and deployment.spot:
        note += " Spot costs at most this."
    if hourly_usd and not (deployment.region or "").startswith(("us-east-", "us-west-2")):
        note += f" {deployment.region} may cost more."
    return {"hourly_usd": hourly_usd, "price_note": note}


def _is_up(observed: Observed) -> bool:
    return observed.state in ("starting", "running")


def _plan(
    verb: Verb,
    target: Ec2Deployment,
    observed: Observed,
    steps: list[Step],
    changes: list[str],
    serves: bool,
    warnings: list[str],
    **money: Any,
) -> Plan:
    facts = dict(observed.facts)
    if "instance" in facts and (LAUNCH in steps or RESIZE in steps):  # what to go back to if this fails
        facts |= {"was_type": observed.hardware or "", "was_up": "yes" if _is_up(observed) else ""}
    return Plan(
        verb=verb,
        target=target,
        changes=changes,
        steps=steps,
        serves=serves,
        wait_seconds=sum(SECONDS.get(step.name, 0) for step in steps),
        reach=REACH if serves else "",
        warnings=warnings,
        facts=facts,
        **money,
    )
