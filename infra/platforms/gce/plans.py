"""What each verb would do to what exists. Pure."""

from typing import Any

from infra.catalog.hardware import DISK_GIB
from infra.catalog.prices import price_of
from infra.catalog.serving import serving_for
from infra.core.errors import Refused
from infra.platforms.base import Plan, Step, Verb
from infra.platforms.deployment import Observed
from infra.platforms.gce.config import GceDeployment
from infra.platforms.gce.network import BOT_TAG, check_ranges
from infra.platforms.gce.spec import API_KEY_SECRET, PORT, InstanceSpec, instance_name

PREPARE = Step(name="prepare", label="Check the network and the API key")
FIREWALL = Step(name="firewall", label="Keep the port private")
CREATE = Step(name="create", label="Create the instance")
STOP = Step(name="stop", label="Stop the instance")
RESIZE = Step(name="resize", label="Change the machine type")
RECONFIGURE = Step(name="reconfigure", label="Change the server's settings")
START = Step(name="start", label="Start the instance")
DELETE = Step(name="delete", label="Delete the instance")
TIDY = Step(name="tidy", label="Remove firewall rules that are no longer needed")

SECONDS = {CREATE.name: 720, START.name: 420, STOP.name: 120, DELETE.name: 120}  # with the model's own start
REACH = (
    f"No public port. Port {PORT} on the private address, for machines tagged {BOT_TAG} and for "
    "`source_ranges`; from outside the network, an IAP tunnel."
)
MAY_LACK_CAPACITY = "An instance that is off gives up its hardware, and the zone may then have none free."
ADDRESSES = {
    None: "Without Cloud NAT, give it an external address for downloads, closed by a firewall rule.",
    True: "Give it an external address for downloads, closed by a firewall rule.",
    False: "Give it no external address: its downloads need Cloud NAT.",
}


def plan_for(verb: Verb, deployment: GceDeployment, observed: Observed) -> Plan:
    if verb in ("start", "restart", "scale") and observed.state == "absent":
        raise Refused(f"{deployment.name} has no instance to {verb}.", f"Run `deploy {deployment.name}`.")
    match verb:
        case "start" | "restart":
            return _start(verb, deployment, observed)
        case "stop":
            return _stop(deployment, observed)
        case "destroy":
            return _destroy(deployment, observed)
        case _:
            return _converge(verb, deployment, observed)


def _converge(verb: Verb, deployment: GceDeployment, observed: Observed) -> Plan:
    """The least that makes the instance as described: nothing, a start, a change in place or a new one."""
    check_ranges(deployment)
    serving = serving_for(
        deployment, observed.hardware, lambda each: _is_observed(InstanceSpec(deployment, each), observed)
    )
    target = deployment.model_copy(update={"instance_type": serving.hardware.name})
    spec, warnings, serves = InstanceSpec(target, serving), serving.warnings, True
    spec.metadata()  # refuses what is too long
    if observed.facts.get("chassis") != spec.server.chassis:
        steps, changes = _replace(spec, observed)
    else:
        serves = _is_up(observed) or verb != "scale"
        steps, changes = _in_place(spec, observed, serves)
        if (ranges := ", ".join(target.source_ranges)) != observed.facts.get("source_ranges"):
            steps = [PREPARE, FIREWALL, TIDY, *(steps if RECONFIGURE in steps else [RECONFIGURE, *steps])]
            changes.append(f"Open port {PORT} to {ranges or 'no address range'}.")
    if deployment.spot:
        warnings.append("Google can stop a spot instance at 30 seconds' notice. It then needs a `start`.")
    if _is_up(observed) and (STOP in steps or DELETE in steps):
        warnings += ["The model does not answer until the change is complete.", MAY_LACK_CAPACITY]
    price = _price(serving.hardware.name, target)
    return _plan(verb, target, steps, changes, serves=serves, warnings=warnings, **price)


def _is_observed(spec: InstanceSpec, observed: Observed) -> bool:
    return (spec.server.revision, spec.server.chassis) == (observed.revision, observed.facts.get("chassis"))


def _replace(spec: InstanceSpec, observed: Observed) -> tuple[list[Step], list[str]]:
    target, serving, name = spec.deployment, spec.serving, instance_name(spec.deployment)
    changes = [
        f"Create {name}, {'a spot' if target.spot else 'an on-demand'} {serving.hardware} in {target.zone}, "
        f"with a {serving.disk_gib} GiB disk ({_monthly(serving.disk_gib)}).",
        _serving(spec),
        ADDRESSES[target.external_ip],
        f"Create the secret {API_KEY_SECRET}, unless it exists, and let "
        f"{target.service_account or 'the default service account'} read it.",
    ]
    if observed.state == "absent":
        return [PREPARE, FIREWALL, CREATE, TIDY], changes
    changes.insert(0, f"Delete the present {name}, a {observed.hardware}, and its disk.")
    return [PREPARE, FIREWALL, DELETE, CREATE, TIDY], changes


def _in_place(spec: InstanceSpec, observed: Observed, serves: bool) -> tuple[list[Step], list[str]]:
    name, hardware, steps, changes = instance_name(spec.deployment), spec.serving.hardware, [], []
    if observed.hardware != hardware.name:
        steps.append(RESIZE)
        changes.append(f"Resize {name} from {observed.hardware} to {hardware}, keeping its disk.")
    if observed.revision != spec.server.revision:
        steps.append(RECONFIGURE)
        changes.append(_serving(spec))
    if steps:
        changes.append(f"{'Restart' if _is_up(observed) else 'Start'} it." if serves else "It stays stopped.")
        return [STOP, *steps, START] if serves else [STOP, *steps], changes
    return ([START], [f"Start {name}, a {hardware}."]) if serves and not _is_up(observed) else ([], [])


def _serving(spec: InstanceSpec) -> str:
    serving, context = spec.serving, spec.deployment.context
    return f"Serve {serving.model.source} on {serving.image}, with a context of {context:,} tokens."


def _start(verb: Verb, deployment: GceDeployment, observed: Observed) -> Plan:
    what, price = _described(deployment, observed), _price(observed.hardware, deployment)
    if not _is_up(observed):
        return _plan(verb, deployment, [START], [f"Start {what}."], serves=True, **price)
    if verb == "start":
        return _plan(verb, deployment, [], [], serves=True, **price)
    changes = [f"Stop and start {what}."]
    return _plan(verb, deployment, [STOP, START], changes, serves=True, warnings=[MAY_LACK_CAPACITY], **price)


def _stop(deployment: GceDeployment, observed: Observed) -> Plan:
    gib = int(observed.facts.get("disk_gib") or DISK_GIB)
    bills = (
        [] if observed.state == "absent" else [f"Its disk: {_monthly(gib)} for {gib} GiB, until `destroy`."]
    )
    if not _is_up(observed):
        return _plan("stop", deployment, [], [], hourly_usd=0, still_bills=bills)
    changes = [f"Stop {_described(deployment, observed)}. Its disk and the weights on it are kept."]
    return _plan(
        "stop", deployment, [STOP], changes, hourly_usd=0, still_bills=bills, warnings=[MAY_LACK_CAPACITY]
    )


def _destroy(deployment: GceDeployment, observed: Observed) -> Plan:
    if observed.state == "absent" and "rules" not in observed.facts:
        return _plan("destroy", deployment, [], [], hourly_usd=0)
    changes = (
        [] if observed.state == "absent" else [f"Delete {_described(deployment, observed)}, and its disk."]
    )
    changes.append("Delete its firewall rules.")
    kept = [f"The secret {API_KEY_SECRET}, which the project's deployments share."]
    return _plan("destroy", deployment, [DELETE, TIDY], changes, hourly_usd=0, still_bills=kept)


def _described(deployment: GceDeployment, observed: Observed) -> str:
    return f"{instance_name(deployment)}, a {observed.hardware}"


def _monthly(disk_gib: int) -> str:
    return f"about ${disk_gib * GceDeployment.DISK_USD_PER_GB_MONTH:.0f} a month"


def _price(machine_type: str | None, deployment: GceDeployment) -> dict[str, Any]:
    hourly_usd, note = price_of(deployment, machine_type)
    if hourly_usd and deployment.spot:
        note += " Spot costs at most this."
    if hourly_usd and not (deployment.zone or "").startswith("us-"):
        note += f" {deployment.zone} may cost more."
    return {"hourly_usd": hourly_usd, "price_note": note}


def _is_up(observed: Observed) -> bool:
    return observed.state in ("starting", "running")


def _plan(
    verb: Verb,
    target: GceDeployment,
    steps: list[Step],
    changes: list[str],
    serves: bool = False,
    **more: Any,
) -> Plan:
    return Plan(
        verb=verb,
        target=target,
        changes=changes,
        steps=steps,
        serves=serves,
        wait_seconds=sum(SECONDS.get(step.name, 0) for step in steps),
        reach=REACH if serves else "",
        **more,
    )
