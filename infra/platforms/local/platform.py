"""The platform `local`."""

import os
import re
import shlex
import shutil
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil

from infra.core.environment import Environment
from infra.core.errors import ModelCold, ModelDown, Refused
from infra.core.redaction import redact
from infra.logsources.base import LogRef
from infra.model.base import Endpoint
from infra.platforms.annotations import Annotations
from infra.platforms.base import Done, Failed, Outcome, Plan, StepCall, Verb, Wait
from infra.platforms.deployment import Deployment, Observed, ServerState
from infra.platforms.local.command import PROGRAM, arguments_for, weights_of
from infra.platforms.local.plans import FORGET, INSTALL, LAUNCH, LOAD, STOP, plan_change
from infra.platforms.local.server import HOST, ProcessInfo, ServerProcess

PROBE_SECONDS = 3
GRACE_SECONDS = 15  # from asking the server to stop, to killing it
POLL_SECONDS = 1
LAST_LINES = 20  # lines
WITHHELD = ("AWS_", "GOOGLE_", "REDIS_", "SLACK_", "VLLM_", "LLAMA_API_KEY")
ERROR_LINE = re.compile(r"^[\d.]+ E |error\b|\bfailed to\b", re.IGNORECASE)
STAMP = re.compile(r"^[\d.]+ [A-Z] ")


class LocalPlatform:
    def __init__(self, env: Environment) -> None:
        self._env = env

    def observe(self, deployment: Deployment) -> Observed:
        server, facts = self._server(deployment), _missing_parts(deployment)
        if (record := server.record()) is None:
            return Observed(state="absent", facts=facts)
        state = _state_of(record)
        alive = state not in ("stopped", "failed")
        return Observed(
            state=state,
            detail=_why_it_ended(server).cause if state == "failed" else "",
            address=record.url if alive else None,
            model=record.model,
            arguments=record.arguments,
            instances=int(alive),
            since=datetime.fromtimestamp(record.started, UTC) if alive else None,
            annotations=server.annotations(),
            facts=facts | {"arguments": shlex.join(record.arguments)},
        )

    def plan(self, verb: Verb, deployment: Deployment, observed: Observed) -> Plan:
        return plan_change(verb, deployment, observed)

    def advance(self, call: StepCall) -> Outcome:
        steps = {STOP.name: _stop, LAUNCH.name: self._launch, LOAD.name: _load, FORGET.name: _forget}
        return steps[call.step](self._server(call.plan.target), call)

    def annotate(self, deployment: Deployment, annotations: Annotations) -> None:
        if (server := self._server(deployment)).record():
            server.annotate(annotations)

    def endpoint(self, deployment: Deployment) -> Endpoint:
        record = self._server(deployment).record()
        if record is None:
            raise ModelDown(f"{deployment.name} has not been deployed.", f"Run `deploy {deployment.name}`.")
        state = _state_of(record)
        if state == "starting":
            raise ModelCold(f"{deployment.name} is still loading its model.", "Try again shortly.")
        if state != "running":
            raise ModelDown(f"{deployment.name} is not running.", f"Run `start {deployment.name}`.")
        return Endpoint(record.url, model=record.model)

    def log_source(self, deployment: Deployment) -> LogRef | None:
        return LogRef("file", str(self._server(deployment).log))

    def render(self, deployment: Deployment) -> str:
        return shlex.join([PROGRAM, *arguments_for(deployment), "--host", HOST])

    def _server(self, deployment: Deployment) -> ServerProcess:
        return ServerProcess(self._env.gemma_sre_home.absolute() / "local" / deployment.name)

    def _launch(self, server: ServerProcess, call: StepCall) -> Outcome:
        if (program := shutil.which(PROGRAM)) is None:
            return Failed(f"{PROGRAM} is not on the worker's PATH.", INSTALL)
        variables = {name: value for name, value in os.environ.items() if not name.startswith(WITHHELD)}
        if self._env.hf_token:
            variables["HF_TOKEN"] = self._env.hf_token.get_secret_value()
        target = call.plan.target
        command = [str(Path(program).absolute()), *arguments_for(target)]
        server.annotate(call.annotations)
        server.launch(call.operation_id, weights_of(target).name, command, variables)
        record = server.settled_record()
        if record and record.operation_id == call.operation_id:
            return Done()
        if record and record.process():
            return Failed(f"{target.name} was started by something else meanwhile.", "Plan the change again.")
        return _why_it_ended(server)


def _stop(server: ServerProcess, call: StepCall) -> Outcome:
    record = server.record()
    if record and record.operation_id == call.operation_id:
        return Done()  # a late repeat must not end the server that this operation went on to start
    asked_at = float(call.saved.get("stop_asked_at", time.time()))
    if server.stop(force=time.time() - asked_at > GRACE_SECONDS):
        return Done()
    return Wait(POLL_SECONDS, "Waiting for it to exit", {"stop_asked_at": str(asked_at)})


def _load(server: ServerProcess, call: StepCall) -> Outcome:
    record = server.record()
    state = _state_of(record) if record else "absent"
    if state == "running":
        return Done()
    if state == "starting":
        is_file = weights_of(call.plan.target).is_file
        return Wait(POLL_SECONDS, "" if is_file else "The first start downloads the weights")
    return _why_it_ended(server)


def _forget(server: ServerProcess, call: StepCall) -> Outcome:
    server.forget()
    return Done()


def _state_of(record: ProcessInfo) -> ServerState:
    if record.process() is None:
        return "stopped" if record.stopped or record.started < psutil.boot_time() else "failed"
    if record.stopped:
        return "stopping"
    import httpx  # every triage in the shell looks for this server, and most find none

    try:
        # Plain HTTP on loopback: there is no proxy to honour, and no certificate worth loading.
        url = f"{record.url}/health"
        with httpx.stream("GET", url, timeout=PROBE_SECONDS, trust_env=False, verify=False) as reply:
            return "running" if reply.is_success else "starting"
    except httpx.HTTPError:
        return "starting"


def _why_it_ended(server: ServerProcess) -> Failed:
    lines = server.last_lines()[-LAST_LINES:]
    errors = [redact(STAMP.sub("", line))[:300].rstrip(".") for line in lines if ERROR_LINE.search(line)]
    # Errors that the server went on from, such as a request's, are not why it ended.
    if not any(map(ERROR_LINE.search, lines[-2:])):
        return Failed(
            f"{PROGRAM} ended without a word of why, as it does when memory runs out.",
            "Start it again, with a smaller model or `context` if memory is short.",
        )
    if any("failed to download" in line for line in errors):
        return Failed(
            f"The model could not be downloaded from Hugging Face: {errors[0]}.",
            "Check the network and the model's name, set HF_TOKEN if it is gated, "
            "or deploy with `--model FILE.gguf`.",
        )
    return Failed(f"{PROGRAM} exited: {errors[0]}.", f"Its log is {server.log}.")


def _missing_parts(deployment: Deployment) -> dict[str, str]:
    facts = {} if shutil.which(PROGRAM) else {"no_program": PROGRAM}
    with suppress(Refused):  # a bad model is for the plan to refuse; it must not prevent `stop`
        weights = weights_of(deployment)
        if weights.is_file and not os.path.isfile(weights.source):  # noqa: PTH113 (Path's can raise)
            facts["no_file"] = weights.source
    return facts
