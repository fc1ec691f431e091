"""Cloud Run's Admin API, for one deployment. Nothing here reaches the service itself, so nothing wakes it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

from google.api_core import exceptions as api
from google.cloud import run_v2

from infra.clouds.gcp import TIMEOUT_SECONDS, error_message, gcp_client, gcp_errors
from infra.core.environment import Environment
from infra.core.errors import Refused
from infra.platforms.cloud_run.advice import advice_for
from infra.platforms.cloud_run.config import CloudRunDeployment
from infra.platforms.cloud_run.spec import OWNER_LABEL, service_id

ONCE: dict[str, Any] = {"timeout": TIMEOUT_SECONDS, "retry": None}  # the caller tries again, after looking
MOST_REVISIONS = 200
EVERYONE = {"allUsers", "allAuthenticatedUsers"}


class Outdated(Exception):
    """The service is no longer as it was read: read it again."""


class OperationStatus(NamedTuple):
    """Of a long-running operation."""

    done: bool
    error: str = ""


class Admin:
    def __init__(self, env: Environment, deployment: CloudRunDeployment) -> None:
        self._env, self._deployment = env, deployment
        self._services = gcp_client(run_v2.ServicesClient, env)
        self._id = service_id(deployment)
        self._parent = f"projects/{deployment.project}/locations/{deployment.region}"
        self._name = f"{self._parent}/services/{self._id}"

    def service(self) -> run_v2.Service | None:
        """Raises Refused for a service that has our name but not our label."""
        with self._errors("read"):
            try:
                service = self._services.get_service(name=self._name, **ONCE)
            except api.NotFound:
                return None
        if service.labels.get(OWNER_LABEL) != self._deployment.name:
            raise Refused(
                f"The Cloud Run service {self._id} lacks the label {OWNER_LABEL}={self._deployment.name}, "
                "so it is not gemma-sre's to use or change.",
                "Give the deployment another name, or add the label to hand the service over.",
            )
        return service

    def revisions(self) -> list[run_v2.Revision]:
        """Newest first."""
        client = gcp_client(run_v2.RevisionsClient, self._env)
        with self._errors("list the revisions of"):
            try:
                found = list(islice(client.list_revisions(parent=self._name, **ONCE), MOST_REVISIONS))
            except api.NotFound:
                return []
        return sorted(found, key=_age, reverse=True)

    def admits_everyone(self) -> bool:
        """Only a warning hangs on this, so a policy that cannot be read counts as closed."""
        with self._errors("read the policy of"):
            try:
                policy = self._services.get_iam_policy({"resource": self._name}, **ONCE)
            except api.GoogleAPICallError:
                return False
        return any(EVERYONE.intersection(binding.members) for binding in policy.bindings)

    def progress(self, operation: str) -> OperationStatus:
        """One that Cloud Run has forgotten is done."""
        with self._errors("follow the change to"):
            try:
                found = self._services.get_operation({"name": operation}, **ONCE)
            except api.NotFound:
                return OperationStatus(done=True)
        return OperationStatus(found.done, found.error.message)

    def create(self, service: run_v2.Service) -> str:
        """Like `update` and `delete`, returns the name of the long-running operation."""
        with self._errors("create"):
            sent = self._services.create_service(
                parent=self._parent, service=service, service_id=self._id, **ONCE
            )
        return str(sent.operation.name)

    def update(self, service: run_v2.Service, fields: Sequence[str]) -> str:
        with self._errors("update"):
            request = run_v2.UpdateServiceRequest(service=service, update_mask={"paths": fields})
            return str(self._services.update_service(request, **ONCE).operation.name)

    def delete(self, service: run_v2.Service) -> str:
        with self._errors("delete"):
            try:
                sent = self._services.delete_service({"name": self._name, "etag": service.etag}, **ONCE)
            except api.NotFound as error:
                raise Outdated from error
        return str(sent.operation.name)

    @contextmanager
    def _errors(self, verb: str) -> Iterator[None]:
        action = f"{verb} the Cloud Run service {self._id}"
        with gcp_errors(action):
            try:
                yield
            except api.GoogleAPICallError as error:
                # Over REST, a stale etag is a Conflict and a quota is TooManyRequests, not gRPC's names.
                if isinstance(error, api.Conflict) and verb in ("create", "update", "delete"):
                    raise Outdated from error
                message = error_message(error)
                if fix := advice_for(message, self._deployment):
                    raise Refused(f"Could not {action}: {message}.", fix) from error
                raise


def _age(revision: run_v2.Revision) -> tuple[int, str]:
    return run_v2.Revision.pb(revision).create_time.ToNanoseconds(), revision.name
