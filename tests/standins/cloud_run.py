"""Cloud Run's Admin API v2, over REST.

with CloudRun() as run:                    # GEMMA_SRE_GCP_ENDPOINT is run.url
    run.boot_failure = PROBE_FAILED        # new revisions fail with this message
    run.reject("POST", "PERMISSION_DENIED", "…")   # the next such request
    run.only().ingress.wakeups                # each service has an ingress, with a vLLM behind it

A change settles after `polls` reads of the service or its operation, never by the clock.
"""

import copy
import itertools
import json
import re
import threading
from contextlib import ExitStack
from datetime import UTC, datetime

from google.cloud import run_v2
from google.protobuf.json_format import ParseError

from tests.standins.cloud_run_ingress import Ingress
from tests.standins.cloud_run_rules import MANUAL, Rejected, check_id, check_service, require
from tests.standins.wire import Reply, Standin

PROBE_FAILED = "The user-provided container failed the configured startup probe checks."
PATH = re.compile(
    r"/v2/(?P<parent>projects/[^/]+/locations/[^/]+)/(?P<kind>services|operations)"
    r"(?:/(?P<id>[^/:]+))?(?P<tail>/revisions|:getIamPolicy)?"
)
WRITABLE = {"labels", "annotations", "ingress", "template", "traffic", "scaling", "invoker_iam_disabled"}
PAGE_SIZE = 3
State = run_v2.Condition.State


def as_json(message):
    """The client asks for integer enums, and the service leaves defaults out."""
    return json.loads(type(message).to_json(message, always_print_fields_with_no_presence=False))


def ready_condition(failure):
    state = State.CONDITION_FAILED if failure else State.CONDITION_SUCCEEDED
    return run_v2.Condition(type_="Ready", state=state, message=failure)


class Hosted:
    """One service, with its revisions and its ingress."""

    def __init__(self, name):
        self.service = run_v2.Service(name=name, create_time=datetime.now(UTC))
        self.ingress = Ingress(self)
        self.revisions = {}  # by short name, oldest first
        self.invokers = []
        self.operations = []  # those not yet done
        self.polls_left = 0

    def ready(self):
        return [
            name
            for name, revision in self.revisions.items()
            if revision.conditions[0].state == State.CONDITION_SUCCEEDED
        ]

    def serving(self):
        statuses = self.service.traffic_statuses
        if not statuses:
            return None
        return self.revisions[max(statuses, key=lambda status: status.percent).revision or self.ready()[-1]]

    def can_wake(self):
        tagged = any(target.tag for target in self.service.traffic)
        return tagged or not self.disabled()

    def disabled(self):
        return self.service.scaling.scaling_mode == MANUAL and not self.service.scaling.manual_instance_count

    def add_revision(self):
        service = self.service
        name = (
            service.template.revision or f"{service.name.rpartition('/')[2]}-{len(self.revisions) + 1:05}-x"
        )
        revision = run_v2.Revision.from_json(
            json.dumps(as_json(service.template)), ignore_unknown_fields=True
        )
        revision.name = service.latest_created_revision = f"{service.name}/revisions/{name}"
        revision.containers[0].image = f"mirror.gcr.io/{revision.containers[0].image}"
        revision.create_time, revision.reconciling = datetime.now(UTC), True
        revision.conditions = [run_v2.Condition(type_="Ready", state=State.CONDITION_RECONCILING)]
        self.revisions[name] = revision

    def settle(self, boot_failure):
        """A failed latest revision keeps the service failed, while the last ready one goes on serving."""
        service = self.service
        for revision in self.revisions.values():
            if revision.reconciling:
                revision.reconciling, revision.conditions = False, [ready_condition(boot_failure)]
        if ready := self.ready():
            service.latest_ready_revision = self.revisions[ready[-1]].name
            service.traffic_statuses = [as_status(target) for target in service.traffic]
            service.uri, service.urls = self.ingress.url, [self.ingress.url]
        service.terminal_condition = list(self.revisions.values())[-1].conditions[0]
        service.reconciling, service.observed_generation = False, service.generation


def as_status(target):
    return run_v2.TrafficTargetStatus(
        type_=target.type_, revision=target.revision, percent=target.percent, tag=target.tag
    )


class CloudRun(Standin):
    """`others` answers the paths of other Google APIs, which share the one endpoint."""

    def __init__(self, others=None):
        super().__init__()
        self.others = others
        self.hosted, self.operations = {}, {}
        self.polls, self.gpu_quota, self.boot_failure = 3, 3, ""
        self.before_write = None  # called once, as another client that gets in first
        self._rejections, self._serial = [], itertools.count(1)
        self._lock, self._ingresses = threading.RLock(), ExitStack()

    def __exit__(self, *details):
        with self._ingresses:
            super().__exit__(*details)

    def only(self):
        (hosted,) = self.hosted.values()
        return hosted

    def writes(self):
        return [call for call in self.calls if call.method != "GET" and PATH.fullmatch(call.path)]

    def reject(self, method, status, message):
        self._rejections.append((method, Rejected(status, message)))

    def touch(self, hosted):
        hosted.service.etag = f'"etag-{next(self._serial)}"'

    def plant(self, name, service):
        """A ready service that was made some other way."""
        hosted = self._host(name, service)
        self._begin(hosted)
        self._finish(hosted)
        return hosted

    def answer(self, call):
        if every := re.fullmatch(r"/apis/serving.knative.dev/v1/namespaces/([^/]+)/services", call.path):
            return Reply(self._list_every_region(every[1]))
        if not (path := PATH.fullmatch(call.path)):
            return self.others(call) if self.others else Rejected("NOT_FOUND", "No such method.").reply
        assert "Authorization" not in call.headers, "credentials were sent to a loopback endpoint"
        with self._lock:
            try:
                return Reply(self._route(call, path))
            except Rejected as rejection:
                return rejection.reply

    def _list_every_region(self, project):
        names = (name.split("/") for name in self.hosted if name.startswith(f"projects/{project}/"))
        items = [
            {"metadata": {"name": name[5], "labels": {"cloud.googleapis.com/location": name[3]}}}
            for name in names
        ]
        return {"kind": "ServiceList"} | ({"items": items} if items else {})

    def _route(self, call, path):
        if self._rejections and self._rejections[0][0] == call.method:
            raise self._rejections.pop(0)[1]
        if call.method != "GET" and (interloper := self.before_write):
            self.before_write = None
            interloper()
        name = f"{path['parent']}/{path['kind']}/{path['id']}"
        if path["kind"] == "operations":
            return self._get_operation(name)
        if call.method == "POST":
            return self._create(call, path["parent"])
        if call.method == "GET" and not path["tail"] and name in self.hosted:
            self._poll(self.hosted[name])
        if name not in self.hosted:
            raise Rejected("NOT_FOUND", f"Resource '{path['id']}' of kind 'SERVICE' does not exist.")
        return {
            ("GET", None): lambda _, hosted: as_json(hosted.service),
            ("GET", "/revisions"): self._list_revisions,
            ("GET", ":getIamPolicy"): self._get_policy,
            ("PATCH", None): self._update,
            ("DELETE", None): self._delete,
        }[call.method, path["tail"]](call, self.hosted[name])

    def _create(self, call, parent):
        service, service_id = self._parse(call), call.query.get("serviceId", "")
        require(not service.name, "service.name must be empty on CreateServiceRequest.")
        check_id(service_id)
        if (name := f"{parent}/services/{service_id}") in self.hosted:
            raise Rejected("ALREADY_EXISTS", f"Resource '{service_id}' already exists.")
        check_service(service, [], self.gpu_quota)
        return self._begin(self._host(name, service))

    def _host(self, name, service):
        hosted = self.hosted[name] = Hosted(name)
        self._ingresses.enter_context(hosted.ingress)
        hosted.service = self._merged(hosted.service, service, WRITABLE)
        hosted.add_revision()
        return hosted

    def _update(self, call, hosted):
        sent, old = self._parse(call), hosted.service
        self._check_etag(hosted, sent.etag)
        mask = re.sub(r"[A-Z]", lambda upper: f"_{upper[0].lower()}", call.query.get("updateMask", ""))
        fields = set(mask.split(",")) if mask else WRITABLE
        require(fields <= WRITABLE, f"update_mask: unknown fields {fields - WRITABLE}")
        if sent.template.revision in hosted.revisions:
            raise Rejected("ALREADY_EXISTS", f"Revision named '{sent.template.revision}' already exists.")
        new = self._merged(old, sent, fields)
        check_service(new, hosted.ready(), self.gpu_quota)
        hosted.service = new
        if new.template != old.template or call.query.get("forceNewRevision") == "true":
            hosted.add_revision()
        return self._begin(hosted)

    def _delete(self, call, hosted):
        self._check_etag(hosted, call.query.get("etag"))
        hosted.service.delete_time = datetime.now(UTC)
        return self._begin(hosted)

    def _list_revisions(self, call, hosted):
        start, newest_first = int(call.query.get("pageToken", 0)), list(hosted.revisions.values())[::-1]
        page = {"revisions": [as_json(each) for each in newest_first[start : start + PAGE_SIZE]]}
        return page | ({"nextPageToken": str(start + PAGE_SIZE)} if newest_first[start + PAGE_SIZE :] else {})

    def _get_policy(self, _, hosted):
        bindings = [{"role": "roles/run.invoker", "members": hosted.invokers}]
        return {"etag": "ACAB"} | ({"bindings": bindings} if hosted.invokers else {})

    def _get_operation(self, name):
        if name not in self.operations:
            raise Rejected("NOT_FOUND", "Operation not found.")
        hosted, operation = self.operations[name]
        if not operation.get("done"):
            self._poll(hosted)
        return operation

    def _begin(self, hosted):
        service = hosted.service
        service.generation += 1
        service.reconciling, service.update_time = True, datetime.now(UTC)
        service.terminal_condition = run_v2.Condition(type_="Ready", state=State.CONDITION_RECONCILING)
        self.touch(hosted)
        name = f"{service.name.partition('/services/')[0]}/operations/{next(self._serial)}"
        operation = {"name": name, "metadata": self._typed(service)}
        self.operations[name] = hosted, operation
        hosted.operations.append(operation)
        hosted.polls_left = self.polls
        return dict(operation)

    def _poll(self, hosted):
        hosted.polls_left -= 1
        if hosted.operations and hosted.polls_left < 0:
            self._finish(hosted)

    def _finish(self, hosted):
        hosted.settle(self.boot_failure)
        self.touch(hosted)
        service = hosted.service
        failure = "" if service.delete_time else service.terminal_condition.message
        result = {"error": {"code": 9, "message": failure}} if failure else {"response": self._typed(service)}
        while hosted.operations:
            hosted.operations.pop().update(result, done=True)
        if service.delete_time:
            del self.hosted[service.name]

    @staticmethod
    def _check_etag(hosted, etag):
        assert etag, "a write without an etag could overwrite someone else's"
        if etag != hosted.service.etag:
            raise Rejected("ABORTED", "Conflict for resource: the etag does not match.")

    @staticmethod
    def _parse(call):
        try:
            return run_v2.Service.from_json(call.body)
        except ParseError as error:
            raise Rejected("INVALID_ARGUMENT", str(error)) from error

    @staticmethod
    def _merged(old, sent, fields):
        """With the defaults that Cloud Run fills in."""
        new = copy.deepcopy(old)
        for field in fields:
            setattr(new, field, getattr(sent, field))
        if not new.template.service_account:
            new.template.service_account = "123456789-compute@developer.gserviceaccount.com"
        if not new.traffic:
            new.traffic = [run_v2.TrafficTarget(type_="TRAFFIC_TARGET_ALLOCATION_TYPE_LATEST", percent=100)]
        if new.scaling.scaling_mode == MANUAL:
            new.scaling.min_instance_count = new.scaling.max_instance_count = 0
        return new

    @staticmethod
    def _typed(service):
        return {"@type": "type.googleapis.com/google.cloud.run.v2.Service", **as_json(service)}
