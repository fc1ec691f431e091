"""The key that the project's vLLM servers ask for, in Secret Manager."""

import base64
import secrets
from contextlib import suppress

from google.api_core import exceptions as api

from infra.clouds.gcp import gcp_errors
from infra.clouds.gcp_rest import GoogleApi
from infra.core.environment import Environment
from infra.platforms.gce.config import GceDeployment
from infra.platforms.gce.spec import API_KEY_SECRET

READER = "roles/secretmanager.secretAccessor"


class ApiKey:
    def __init__(self, deployment: GceDeployment, env: Environment) -> None:
        self._api = GoogleApi("secretmanager", env)
        self._secrets = f"v1/projects/{deployment.project}/secrets"
        self._path = f"{self._secrets}/{API_KEY_SECRET}"

    def read(self) -> str | None:
        with gcp_errors(f"read the secret {API_KEY_SECRET}"):
            version = self._api.get(f"{self._path}/versions/latest:access") or {}
        return (
            base64.b64decode(version.get("payload", {}).get("data", "")).decode(errors="replace").strip()
            or None
        )

    def ensure(self) -> None:
        if self.read():
            return
        with gcp_errors(f"create the secret {API_KEY_SECRET}"):
            with suppress(api.Conflict):
                self._api.call(
                    "POST", self._secrets, {"replication": {"automatic": {}}}, secretId=API_KEY_SECRET
                )
            data = base64.b64encode(secrets.token_urlsafe(32).encode()).decode()
            self._api.call("POST", f"{self._path}:addVersion", {"payload": {"data": data}})

    def share_with(self, account: str) -> None:
        """Where the bot may not, an administrator may have; if nobody has, the boot script says so."""
        member = f"serviceAccount:{account}"
        with gcp_errors(f"let {account} read {API_KEY_SECRET}"), suppress(api.Forbidden, api.NotFound):
            version = {"options.requestedPolicyVersion": "3"}  # or conditional bindings would be lost
            policy = self._api.call("GET", f"{self._path}:getIamPolicy", None, **version)
            bindings = policy.setdefault("bindings", [])
            if any(each.get("role") == READER and member in each.get("members", ()) for each in bindings):
                return
            bindings.append({"role": READER, "members": [member]})
            try:
                self._api.call("POST", f"{self._path}:setIamPolicy", {"policy": policy})
            except api.Conflict as error:  # changed since it was read
                raise api.ServiceUnavailable(error.message) from error
