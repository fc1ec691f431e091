"""Compute Engine and Secret Manager, over REST.

with Gce(vllm) as cloud:          # set GEMMA_SRE_GCP_ENDPOINT=cloud.url
    cloud.broken = True           # the boot script powers each new boot off
    cloud.no_capacity = {"g2-standard-4"}
    cloud.nat = True              # the default network has Cloud NAT
    cloud.forbidden = {"firewalls"}; cloud.lose_reply("POST", "instances")

Operations move one tick for each request. A running instance relays its own loopback address to `vllm`.
"""

import base64
import itertools
import re
import threading
import uuid
from copy import deepcopy
from datetime import UTC, datetime
from urllib.parse import urlsplit

from tests.standins.ec2_wire import Relay, loopback_address
from tests.standins.wire import Reply, Standin

PROJECT, ZONE, PORT, TICKS = "acme", "us-central1-a", 8000, 3
DEFAULT_ACCOUNT = "1234-compute@developer.gserviceaccount.com"
LINKS = f"https://www.googleapis.com/compute/v1/projects/{PROJECT}"
NAME = re.compile(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?")
ROUTES = {
    "_project": "",
    "_instances": rf"/zones/{ZONE}/instances(?:/([\w-]+)(?:/(\w+))?)?",
    "_operations": rf"/zones/{ZONE}/operations(?:/([\w-]+))?",
    "_firewalls": r"/global/firewalls(?:/([\w-]+))?",
    "_routers": r"/regions/us-central1/routers",
    "_subnet": r"/regions/us-central1/subnetworks/([\w-]+)",
}


class Refusal(Exception):
    def __init__(self, status, message, reason="invalid"):
        error = {"code": status, "message": message, "errors": [{"reason": reason, "message": message}]}
        self.reply = Reply({"error": error}, status)


def require(condition, message, status=400, reason="invalid"):
    if not condition:
        raise Refusal(status, message, reason)


def find(table, name):
    require(name in table, f"The resource '{name}' was not found", 404, "notFound")
    return table[name]


def check_metadata(metadata):
    keys = [item["key"] for item in metadata["items"]]
    require(len(set(keys)) == len(keys), "Metadata has duplicate keys")
    for item in metadata["items"]:
        require(re.fullmatch(r"[\w-]{1,128}", item["key"], re.ASCII), "Invalid metadata key")
        require(len(item["value"].encode()) <= 256 * 1024, "A metadata value is too large")


def page(call, items):
    """One to a page."""
    at = int(call.query.get("pageToken", 0))
    more = {"nextPageToken": str(at + 1)} if at + 1 < len(items) else {}
    return ({"items": items[at : at + 1]} if items else {}) | more


class Gce(Standin):
    def __init__(self, vllm):
        super().__init__()
        self.vllm = vllm
        self.instances, self.firewalls, self.operations, self.secrets, self.policies = {}, {}, {}, {}, {}
        self.broken, self.nat, self.no_capacity, self.forbidden = False, False, set(), set()
        self.others = None  # another stand-in's `answer`, for other services
        self._pending, self._by_request, self._relays, self._lost = [], {}, {}, set()
        self._numbers, self._lock = itertools.count(1_790_000_000), threading.Lock()

    def __exit__(self, *details):
        for relay in self._relays.values():
            relay.close()
        super().__exit__(*details)

    def lose_reply(self, method, last_word):
        self._lost.add((method, last_word))

    def billing(self):
        return [each for each in self.instances.values() if each["status"] != "TERMINATED"]

    def power_off(self, instance, why):
        """`why` is guestTerminate or preempted."""
        self._move(instance, "TERMINATED")
        self._record(f"compute.instances.{why}", instance)["status"] = "DONE"

    def answer(self, call):
        if self.others and not call.path.startswith(("/compute/", "/v1/")):
            return self.others(call)
        with self._lock:
            try:
                self._tick()
                require(not any(word in call.path for word in self.forbidden), "Denied", 403, "forbidden")
                reply = deepcopy(self._route(call))
                if (lost := (call.method, call.path.rpartition("/")[2])) in self._lost:
                    self._lost.remove(lost)
                    raise Refusal(503, "Lost", "backendError")
                return Reply(reply)
            except Refusal as refusal:
                return refusal.reply

    def _route(self, call):
        if (request_id := call.query.get("requestId")) and uuid.UUID(request_id) in self._by_request:
            return self._by_request[uuid.UUID(request_id)]
        if secret := re.fullmatch(rf"/v1/projects/{PROJECT}/secrets(?:/([\w-]+)(.*))?", call.path):
            return self._secret(call, *secret.groups())
        for method, pattern in ROUTES.items():
            if found := re.fullmatch(f"/compute/v1/projects/{PROJECT}{pattern}", call.path):
                return getattr(self, method)(call, *found.groups())
        raise Refusal(404, f"The resource '{call.path}' was not found", "notFound")

    def _record(self, kind, target):
        number = next(self._numbers)
        self.operations[f"operation-{number}"] = operation = {
            "name": f"operation-{number}",
            "operationType": kind,
            "status": "RUNNING",
            "targetId": target["id"],
            "insertTime": datetime.fromtimestamp(number, UTC).isoformat(),
        }
        return operation

    def _operate(self, call, kind, target, effect):
        """`effect` runs a few ticks later, and may return an error's code."""
        operation = self._by_request[uuid.UUID(call.query["requestId"])] = self._record(kind, target)
        self._pending.append([TICKS, operation, effect])
        return operation

    def _tick(self):
        for entry in list(self._pending):
            entry[0] -= 1
            if not entry[0]:
                self._pending.remove(entry)
                entry[1]["status"] = "DONE"
                if isinstance(code := entry[2](), str):
                    entry[1]["error"] = {
                        "errors": [{"code": code, "message": "The zone has too few resources."}]
                    }

    def _project(self, _):
        return {"name": PROJECT, "defaultServiceAccount": DEFAULT_ACCOUNT}

    def _subnet(self, _, name):
        return find({"gpus": {"name": name, "network": f"{LINKS}/global/networks/private"}}, name)

    def _routers(self, call):
        routers = [{"network": f"{LINKS}/global/networks/other", "nats": [{"name": "nat"}]}]
        routers.append({"network": f"{LINKS}/global/networks/default", "nats": [{"name": "nat"}] * self.nat})
        return page(call, routers)

    def _operations(self, call, name):
        if name:
            return find(self.operations, name)
        target = re.fullmatch(r"targetId = (\d+)", call.query["filter"])[1]
        ours = [each for each in self.operations.values() if each["targetId"] == target]
        return {"items": sorted(ours, key=lambda each: each["operationType"])}

    def _firewalls(self, call, name):
        if call.method == "GET":
            pattern = call.query["filter"].removeprefix("name eq ")
            return page(call, [rule for key, rule in self.firewalls.items() if re.fullmatch(pattern, key)])
        if call.method == "DELETE":
            return self._operate(call, "delete", find(self.firewalls, name), lambda: self.firewalls.pop(name))
        rule = call.json() | {"id": str(next(self._numbers))}
        require(NAME.fullmatch(rule["name"]), "Invalid value for field 'resource.name'")
        require(rule["name"] not in self.firewalls, "It already exists", 409, "alreadyExists")
        require(("allowed" in rule) != ("denied" in rule), "Exactly one of allowed or denied")
        return self._operate(call, "insert", rule, lambda: self.firewalls.update({rule["name"]: rule}))

    def _instances(self, call, name, action):
        if name is None:
            return self._insert(call, call.json())
        instance = find(self.instances, name)
        if call.method == "GET":
            return instance
        if call.method == "DELETE" or action == "stop":
            require(instance["status"] in ("RUNNING", "TERMINATED"), "Not ready", reason="resourceNotReady")
            self._move(instance, "STOPPING")
            off = (
                (lambda: self._move(instance, "TERMINATED")) if action else (lambda: self.instances.pop(name))
            )
            return self._operate(call, action or "delete", instance, off)
        if action == "setMetadata":
            stale = call.json()["fingerprint"] != instance["metadata"]["fingerprint"]
            require(not stale, "Supplied fingerprint does not match", 412, "conditionNotMet")
            check_metadata(call.json())
            changes = {"metadata": call.json() | {"fingerprint": self._fingerprint()}}
            return self._operate(call, action, instance, lambda: instance.update(changes))
        require(instance["status"] == "TERMINATED", "Not ready", reason="resourceNotReady")
        if action == "setMachineType":
            require(
                call.json()["machineType"].split("/")[-1][:3] == self._type(instance)[:3], "Another series"
            )
            return self._operate(call, action, instance, lambda: instance.update(call.json()))
        assert action == "start", action
        instance["status"] = "STAGING"
        return self._operate(call, action, instance, lambda: self._boot(instance))

    def _insert(self, call, instance):
        name, machine, disk = instance["name"], self._type(instance), instance["disks"][0]["initializeParams"]
        scheduling = instance["scheduling"]
        require(name not in self.instances, "It already exists", 409, "alreadyExists")
        require(NAME.fullmatch(name), "Invalid value for field 'resource.name'")
        require(scheduling["onHostMaintenance"] == "TERMINATE", "Accelerators do not support live migration")
        require(
            not (scheduling.get("provisioningModel") == "SPOT" and scheduling["automaticRestart"]), "Spot"
        )
        require(machine.startswith("ct6e") == ("hyperdisk" in disk["diskType"]), "Wrong disk type")
        require(machine.startswith("n1") == ("guestAccelerators" in instance), "Wrong accelerators")
        check_metadata(instance["metadata"])
        instance |= {"id": str(next(self._numbers)), "status": "PROVISIONING"}
        instance["metadata"]["fingerprint"] = self._fingerprint()
        instance["networkInterfaces"][0]["networkIP"] = loopback_address()
        instance["disks"] = [{"boot": True, "diskSizeGb": disk["diskSizeGb"]}]
        self.instances[name] = instance

        def boot():
            if error := self._boot(instance):
                del self.instances[name]
            return error

        return self._operate(call, "insert", instance, boot)

    def _fingerprint(self):
        return base64.b64encode(str(next(self._numbers)).encode()).decode()

    def _type(self, instance):
        return instance["machineType"].rpartition("/")[2]

    def _boot(self, instance):
        if self._type(instance) in self.no_capacity:
            instance["status"] = "TERMINATED"
            return "ZONE_RESOURCE_POOL_EXHAUSTED"
        account = instance["serviceAccounts"][0]["email"].replace("default", DEFAULT_ACCOUNT)
        if self.broken or f"serviceAccount:{account}" not in str(self.policies.get("gemma-sre-api-key")):
            return self.power_off(instance, "guestTerminate")
        self.vllm.api_key = base64.b64decode(self.secrets["gemma-sre-api-key"][-1]).decode()
        instance["lastStartTimestamp"] = "2026-12-01T05:47:06.123-08:00"
        return self._move(instance, "RUNNING")

    def _move(self, instance, status):
        instance["status"] = status
        if relay := self._relays.pop(instance["id"], None):
            relay.close()
        if status == "RUNNING":
            address = (instance["networkInterfaces"][0]["networkIP"], PORT)
            self._relays[instance["id"]] = Relay(address, ("127.0.0.1", urlsplit(self.vllm.url).port))

    def _secret(self, call, name, rest):
        if name is None:
            require("replication" in call.json(), "Replication must be specified")
            require(call.query["secretId"] not in self.secrets, "It already exists", 409)
            self.secrets[call.query["secretId"]] = []
            return {}
        versions, policy = find(self.secrets, name), self.policies.get(name, {"etag": "ACAB"})
        match call.method, rest:
            case "POST", ":addVersion":
                versions.append(call.json()["payload"]["data"])
                return {}
            case "GET", "/versions/latest:access":
                require(versions, "It has no versions", 404)
                return {"payload": {"data": versions[-1]}}
            case "POST", ":setIamPolicy":
                require(call.json()["policy"]["etag"] == policy["etag"], "Concurrent changes", 409)
                policy = self.policies[name] = call.json()["policy"] | {"etag": self._fingerprint()}
            case other:
                assert other == ("GET", ":getIamPolicy"), other
        return policy
