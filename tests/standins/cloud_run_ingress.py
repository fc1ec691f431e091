"""A Cloud Run service's own URL, and the issuer of the ID tokens that it asks for."""

import base64
import json
import time

from tests.standins.vllm import Vllm
from tests.standins.wire import Reply, Standin


def claims_of(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


class Ingress(Vllm):
    """Every request that it admits, whatever the path, counts as a wake-up.

    It checks tokens once it is given an `issuer`.
    """

    def __init__(self, hosted):
        super().__init__()
        self.hosted, self.issuer, self.wakeups = hosted, None, 0

    def answer(self, call):
        if self.issuer and not self._admits(call):
            return Reply("<html><title>403 Forbidden</title></html>", 403)
        revision = self.hosted.serving()
        if revision is None or self.hosted.service.delete_time:
            return Reply("<html><title>404 Page not found</title></html>", 404)
        if self.hosted.disabled():
            return Reply("Service is disabled", 503)
        self.wakeups += 1
        container = revision.containers[0]
        flags = dict(zip(container.args, container.args[1:], strict=False))
        if (flags["--host"], int(flags["--port"])) != ("0.0.0.0", container.ports[0].container_port):
            return Reply("Service Unavailable", 503)
        self.model, self.context = flags["--served-model-name"], int(flags["--max-model-len"])
        return super().answer(call)

    def _admits(self, call):
        header = call.headers.get("X-Serverless-Authorization") or call.headers.get("Authorization", "")
        token = header.removeprefix("Bearer ")
        return token in self.issuer.valid and claims_of(token)["aud"] == self.url


class TokenIssuer(Standin):
    """Google's token endpoint, for a service account's file that names it as `token_uri`.

    It also gives people and federated workloads access tokens, and mints ID tokens as IAM Credentials does.
    """

    def __init__(self):
        super().__init__()
        self.lifetime, self.refusing, self.valid = 3600, False, []
        self.token_creators = set()  # pairs of an access token and a service account

    def answer(self, call):
        if call.path.endswith(":generateIdToken"):
            caller = call.headers["Authorization"].removeprefix("Bearer ")
            if (caller, call.path.rpartition("/")[2].partition(":")[0]) not in self.token_creators:
                return Reply(
                    {"error": {"message": "Permission 'iam.serviceAccounts.getOpenIdToken' denied"}}, 403
                )
            return Reply({"token": self._mint(call.json()["audience"])})
        form = call.form()
        if caller := form.get("refresh_token") or form.get("subject_token"):
            assert "refresh_token" in form or form["scope"].endswith(("/auth/iam", "/auth/cloud-platform"))
            return Reply({"access_token": caller, "expires_in": 3600})
        assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
        if self.refusing:
            return Reply({"error": "invalid_grant", "error_description": "Invalid JWT Signature."}, 400)
        return Reply({"id_token": self._mint(claims_of(form["assertion"])["target_audience"])})

    def _mint(self, audience):
        claims = {"aud": audience, "exp": int(time.time()) + self.lifetime, "jti": len(self.calls)}
        parts = (json.dumps(part).encode() for part in ({"alg": "RS256"}, claims, "signature"))
        token = ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
        self.valid.append(token)
        return token
