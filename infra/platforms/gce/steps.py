"""The steps. Each looks before it acts, and a repeated request has the same requestId."""

import uuid
from collections.abc import Callable
from contextlib import suppress

from google.api_core import exceptions as api

from infra.catalog.serving import Serving, serving_for
from infra.clouds.gcp import gcp_errors
from infra.core.environment import Environment
from infra.core.errors import GemmaError, Refused, Unavailable
from infra.core.records import Json
from infra.platforms.base import Done, Failed, Outcome, StepCall, Wait
from infra.platforms.gce.api_key import ApiKey
from infra.platforms.gce.compute import Compute, Instance, finished
from infra.platforms.gce.config import GceDeployment
from infra.platforms.gce.network import Network
from infra.platforms.gce.plans import CREATE
from infra.platforms.gce.spec import SERVER_KEY, InstanceSpec

POLL_SECONDS = 5


class Steps:
    def __init__(self, call: StepCall, env: Environment) -> None:
        self._call, self._env, self._target, self._saved = (
            call,
            env,
            call.plan.target_as(GceDeployment),
            call.saved,
        )
        self._compute = Compute(self._target, env)
        self._network = Network(self._target, self._compute.api)

    def take(self) -> Outcome:
        step: Callable[[], Outcome] = getattr(self, f"_{self._call.step}")
        try:
            return self._follow() if self._operation_key in self._saved else step()
        except Unavailable:
            raise
        except GemmaError as error:
            return Failed(error.cause, error.fix)

    @property
    def _spec(self) -> InstanceSpec:
        return InstanceSpec(self._target, serving_for(self._target))

    def _prepare(self) -> Outcome:
        """The address is settled once, because a repeated request must be identical."""
        network = self._network.find()
        creates = CREATE in self._call.plan.steps
        external_ip = self._network.needs_an_address(network) if creates else self._existing().has_external_ip
        key = ApiKey(self._target, self._env)
        key.ensure()
        if account := self._target.service_account or self._compute.default_service_account():
            key.share_with(account)
        return Done({"network": network, "external_ip": "yes" if external_ip else ""})

    def _firewall(self) -> Outcome:
        """With no external address, a network whose rules are not ours to make is left to its owners."""
        network, exposed = self._saved["network"], bool(self._saved["external_ip"])
        wanted = self._network.wanted_rules(network, exposed)
        try:
            present = None if self._network.is_shared(network) else self._network.rules()
            if present is None:
                raise Refused("I may not manage this network's firewall rules.")
            missing = [rule for rule in wanted if rule["name"] not in present]
            for rule in missing:
                self._change_rule(f"create the firewall rule {rule['name']}", "POST", "", rule)
        except Refused as error:
            if not exposed:
                return Done({"rules": " ".join(rule["name"] for rule in wanted)})
            return Failed(
                f"{error.cause} An external address would be left open.",
                "Grant roles/compute.securityAdmin, or give the network Cloud NAT.",
            )
        return Wait(2) if missing else Done({"rules": " ".join(rule["name"] for rule in wanted)})

    def _tidy(self) -> Outcome:
        stale = [
            name for name in self._network.rules() or () if name not in self._saved.get("rules", "").split()
        ]
        for name in stale:
            self._change_rule(f"delete the firewall rule {name}", "DELETE", f"/{name}")
        return Wait(2) if stale else Done()

    def _change_rule(self, action: str, method: str, suffix: str, body: Json | None = None) -> None:
        """A repeat is answered with the first request's operation, and so with its error."""
        path = self._network.rules_path + suffix
        with gcp_errors(action), suppress(api.Conflict, *[api.NotFound] * (body is None)):
            finished(self._compute.api.call(method, path, body, requestId=self._request_id(action)), action)

    def _create(self) -> Outcome:
        instance = self._compute.instance()
        if instance and instance.state == "running":
            return Done()
        request = self._spec.request(bool(self._saved["external_ip"]), self._call.annotations)
        return self._begin("POST", f"{self._compute.zone_path}/instances", request)

    def _stop(self) -> Outcome:
        instance = self._compute.instance()
        if instance is None or instance.state == "stopped":
            return Done()
        return self._act("stop") if instance.state != "stopping" else Wait(POLL_SECONDS)

    def _start(self) -> Outcome:
        instance = self._existing()
        if instance.state == "running":
            return Done()
        if instance.state != "stopped":
            return Wait(POLL_SECONDS)
        return self._act("resume" if instance.status == "SUSPENDED" else "start")

    def _resize(self) -> Outcome:
        if self._existing().machine_type == self._target.instance_type:
            return Done()
        return self._act("setMachineType", {"machineType": self._spec.machine_type})

    def _reconfigure(self) -> Outcome:
        instance = self._existing()

        def is_running(serving: Serving) -> bool:
            return InstanceSpec(self._target, serving).server.revision == instance.server.revision

        spec = InstanceSpec(self._target, serving_for(self._target, instance.machine_type, is_running))
        if instance.server == spec.server:
            return Done()
        changed = spec.metadata()
        if is_running(spec.serving):  # only its firewall changed, so it keeps the script that it booted with
            changed = {SERVER_KEY: changed[SERVER_KEY]}
        items = [{"key": key, "value": value} for key, value in (instance.metadata | changed).items()]
        fingerprint = instance.found.get("metadata", {}).get("fingerprint")
        return self._act("setMetadata", {"fingerprint": fingerprint, "items": items})

    def _delete(self) -> Outcome:
        return self._begin("DELETE", self._compute.instance_path) if self._compute.instance() else Done()

    def _existing(self) -> Instance:
        if instance := self._compute.instance():
            return instance
        raise GemmaError(f"{self._compute.name} no longer exists.", "Run `deploy` for a new one.")

    def _act(self, method: str, body: Json | None = None) -> Outcome:
        return self._begin("POST", f"{self._compute.instance_path}/{method}", body)

    def _begin(self, method: str, path: str, body: Json | None = None) -> Outcome:
        """Sends the step's one request, and remembers its operation."""
        with gcp_errors(self._action):
            try:
                operation = self._compute.api.call(
                    method, path, body, requestId=self._request_id(self._call.step)
                )
            except (api.Conflict, api.PreconditionFailed):  # it has changed since the look: look again
                return Wait(POLL_SECONDS)
            except api.NotFound:
                if path.startswith(self._compute.instance_path):
                    return Wait(POLL_SECONDS)
                raise
        if finished(operation, self._action):
            return Done()
        return Wait(2, save={self._operation_key: operation["name"]})

    def _follow(self) -> Outcome:
        with gcp_errors(self._action):
            name = self._saved[self._operation_key]
            operation = self._compute.api.call("GET", f"{self._compute.zone_path}/operations/{name}")
        return Done() if finished(operation, self._action) else Wait(POLL_SECONDS)

    @property
    def _operation_key(self) -> str:
        return f"operation of {self._call.step}"

    @property
    def _action(self) -> str:
        return f"{self._call.step} {self._compute.name}"

    def _request_id(self, purpose: str) -> str:
        return str(
            uuid.uuid5(
                uuid.NAMESPACE_URL, f"gemma-sre/{self._target.name}/{self._call.operation_id}/{purpose}"
            )
        )
