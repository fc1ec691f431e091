"""What each change to the local server takes."""

import shlex

from infra.core.errors import Refused
from infra.platforms.base import Plan, Step, Verb
from infra.platforms.deployment import Deployment, Observed
from infra.platforms.local.command import PROGRAM, arguments_for, weights_of

STOP = Step(name="stop", label="Stop llama-server")
LAUNCH = Step(name="launch", label="Start llama-server")
LOAD = Step(name="load", label="Load the model")
FORGET = Step(name="forget", label="Delete its record and log")

INSTALL = (
    "Install llama.cpp (`brew install llama.cpp`, or `conda install -c conda-forge llama.cpp`), "
    "and put its programs on PATH."
)
ALIVE = ("starting", "running", "stopping")
STOP_SECONDS, LOAD_SECONDS, DOWNLOAD_SECONDS = 2, 60, 600


def plan_change(verb: Verb, deployment: Deployment, observed: Observed) -> Plan:
    if verb == "scale":
        raise Refused(
            f"{deployment.name} is one process on this machine, so it cannot be scaled.",
            "For more capacity, add a deployment on ec2 or cloud-run.",
        )
    if verb in ("stop", "destroy"):
        return _plan_ending(verb, deployment, observed)
    if observed.state == "absent" and verb != "deploy":
        raise Refused(f"{deployment.name} has not been deployed.", f"Run `deploy {deployment.name}`.")
    return _plan_serving(verb, deployment, observed)


def _plan_ending(verb: Verb, deployment: Deployment, observed: Observed) -> Plan:
    steps, changes = [], []
    if observed.state not in ("absent", "stopped"):
        steps.append(STOP)
        changes.append(f"Stop {PROGRAM} on this machine")
    if verb == "destroy" and observed.state != "absent":
        steps = [STOP, FORGET]
        changes.append("Delete its record and log; the weights stay on disk")
    return Plan(
        verb=verb,
        target=deployment,
        changes=changes,
        steps=steps,
        serves=False,
        hourly_usd=0,
        wait_seconds=STOP_SECONDS if steps else 0,
    )


def _plan_serving(verb: Verb, deployment: Deployment, observed: Observed) -> Plan:
    weights, arguments = weights_of(deployment), arguments_for(deployment)
    as_asked = verb == "start" or observed.facts.get("arguments") == shlex.join(arguments)
    steps, changes = [], []
    if verb == "restart" or observed.state not in ("starting", "running") or not as_asked:
        _refuse_if_it_cannot_start(observed)
        if observed.state in ALIVE:
            steps.append(STOP)
            changes.append(f"Stop the running {PROGRAM}")
        if not weights.is_file:
            changes.append(f"Download {weights.source} from Hugging Face, unless it is cached")
        steps += [LAUNCH, LOAD]
        changes.append(f"Run {weights.name} with {PROGRAM}, with a context of {deployment.context:,} tokens")
    elif observed.state == "starting":
        steps.append(LOAD)
        changes.append("Wait for the server that is already starting")
    return Plan(
        verb=verb,
        # A worker may run in another folder, so a relative path is settled now.
        target=deployment.model_copy(update={"model": weights.source}) if weights.is_file else deployment,
        changes=changes,
        steps=steps,
        serves=True,
        hourly_usd=0,
        price_note="It runs on this machine.",
        wait_seconds=(LOAD_SECONDS if weights.is_file else DOWNLOAD_SECONDS) if steps else 0,
        reach="Only programs on this machine (127.0.0.1)",
    )


def _refuse_if_it_cannot_start(observed: Observed) -> None:
    if "no_program" in observed.facts:
        raise Refused(f"{PROGRAM} is not installed, or not on PATH.", INSTALL)
    if path := observed.facts.get("no_file"):
        raise Refused(f"There is no model file at {path}.", "Give the path of a .gguf file as the model.")
