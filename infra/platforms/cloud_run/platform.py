"""The platform `cloud-run`."""

from infra.catalog.serving import serving_for
from infra.clouds.permissions import missing_on_gcp
from infra.core.environment import Environment
from infra.core.errors import ModelCold, ModelDown
from infra.logsources.base import LogRef
from infra.model.base import Endpoint
from infra.platforms.annotations import Annotations
from infra.platforms.base import Outcome, Plan, StepCall, Verb
from infra.platforms.cloud_run import status, steps
from infra.platforms.cloud_run.admin import Admin
from infra.platforms.cloud_run.config import CloudRunDeployment
from infra.platforms.cloud_run.gcloud import deploy_command
from infra.platforms.cloud_run.plans import SEND, plan_change
from infra.platforms.cloud_run.spec import service_for, service_id
from infra.platforms.cloud_run.tokens import check_id_token, id_token_headers
from infra.platforms.deployment import Observed

PERMISSIONS = ("run.services.create", "run.services.delete", "run.services.update", "run.routes.invoke")


class CloudRunPlatform:
    def __init__(self, env: Environment) -> None:
        self._env = env

    def observe(self, deployment: CloudRunDeployment) -> Observed:
        admin = Admin(self._env, deployment)
        if (service := admin.service()) is None:
            return Observed(state="absent")
        return status.observed_from(service, admin.revisions(), admin.admits_everyone())

    def plan(self, verb: Verb, deployment: CloudRunDeployment, observed: Observed) -> Plan:
        return plan_change(verb, deployment, observed)

    def advance(self, call: StepCall) -> Outcome:
        step = steps.send if call.step == SEND else steps.await_result
        return step(Admin(self._env, call.plan.target_as(CloudRunDeployment)), call)

    def annotate(self, deployment: CloudRunDeployment, annotations: Annotations) -> None:
        steps.annotate(Admin(self._env, deployment), annotations)

    def endpoint(self, deployment: CloudRunDeployment) -> Endpoint:
        """A sleeping service has an endpoint too. Whether to wake it is for the caller to decide."""
        name, service = deployment.name, Admin(self._env, deployment).service()
        if service is None:
            raise ModelDown(f"{name} has not been deployed.", f"Run `deploy {name}`.")
        state, url = status.state_of(service), status.address_of(service)
        if state in ("stopping", "stopped"):
            raise ModelDown(f"{name} is stopped.", f"Run `start {name}`.")
        if state == "failed":
            raise ModelDown(f"{name} has no revision that started.", f"Run `logs {name}` to see why.")
        if state == "starting" or url is None:
            raise ModelCold(f"{name} is still starting.", "Try again in a few minutes.")
        return Endpoint(url, id_token_headers(url, self._env))

    def check_access(self, deployment: CloudRunDeployment) -> str:
        check_id_token(self._env)
        return "My credentials can make the ID token that Cloud Run asks for."

    def missing_permissions(self, deployment: CloudRunDeployment) -> list[str]:
        return missing_on_gcp(PERMISSIONS, deployment, self._env)

    def log_source(self, deployment: CloudRunDeployment) -> LogRef | None:
        clauses = (
            'resource.type="cloud_run_revision"',
            f'resource.labels.service_name="{service_id(deployment)}"',
            f'resource.labels.location="{deployment.region}"',
        )
        return LogRef("gcp", " AND ".join(clauses), project=deployment.project)

    def render(self, deployment: CloudRunDeployment) -> str:
        return deploy_command(deployment, service_for(deployment, serving_for(deployment)))
