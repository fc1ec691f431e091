"""A server that someone else runs: observed and queried, never changed."""

import os
from urllib.parse import urlsplit

import httpx

from infra.core.environment import Environment
from infra.core.errors import ConfigError, ModelError, Refused
from infra.core.redaction import redact
from infra.logsources.base import LogRef
from infra.model.base import Endpoint
from infra.model.connection import UNCOMPRESSED, limit_size
from infra.platforms.base import Outcome, Plan, StepCall, Verb
from infra.platforms.deployment import Observed
from infra.platforms.external.config import ExternalDeployment

PROBE_SECONDS = 5


class ExternalPlatform:
    def __init__(self, env: Environment) -> None:
        """Each deployment names the variable that holds its own key."""

    def observe(self, deployment: ExternalDeployment) -> Observed:
        url, headers = _base_url(deployment), _headers(deployment)
        known = {"address": redact(url), "model": deployment.model}
        try:
            with httpx.Client(headers=UNCOMPRESSED, event_hooks={"response": [limit_size]}) as http:
                reply = http.get(f"{url}/v1/models", headers=headers, timeout=PROBE_SECONDS)
        except (httpx.HTTPError, ModelError) as error:
            return Observed(state="failed", detail=redact(f"It does not answer: {error}"), **known)
        if reply.status_code == httpx.codes.SERVICE_UNAVAILABLE:
            return Observed(
                state="starting", detail="It answers 503, as a server does while loading.", **known
            )
        if not reply.is_success:
            return Observed(state="failed", detail=_complaint(reply.status_code, deployment), **known)
        return Observed(state="running", address=redact(url), model=deployment.model or _first_model(reply))

    def plan(self, verb: Verb, deployment: ExternalDeployment, observed: Observed) -> Plan:
        raise _not_ours(deployment, verb)

    def advance(self, call: StepCall) -> Outcome:
        raise _not_ours(call.plan.target_as(ExternalDeployment), call.plan.verb)

    def endpoint(self, deployment: ExternalDeployment) -> Endpoint:
        return Endpoint(_base_url(deployment), _headers(deployment).copy, deployment.model)

    def log_source(self, deployment: ExternalDeployment) -> LogRef | None:
        return None

    def render(self, deployment: ExternalDeployment) -> str:
        raise _not_ours(deployment, "deploy")


def _base_url(deployment: ExternalDeployment) -> str:
    url = deployment.configured_url
    if not _is_http(url):
        raise ConfigError(
            f"The deployment {deployment.name} has no usable address.",
            "Set its `url`, or VLLM_BASE_URL, to one such as http://10.0.0.5:8000/v1.",
        )
    return url


def _headers(deployment: ExternalDeployment) -> dict[str, str]:
    if (variable := deployment.api_key_env) is None:
        return {}
    key = os.getenv(variable, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise ConfigError(
            f"{variable}, which holds the key of {deployment.name}, "
            f"{'has characters that no header can carry' if key else 'is not set'}.",
            "Set it to the server's key, in the environment or in .env.",
        )
    return {"Authorization": f"Bearer {key}"}


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        httpx.URL(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except (ValueError, httpx.InvalidURL):
        return False


def _first_model(reply: httpx.Response) -> str | None:
    try:
        return str(reply.json()["data"][0]["id"])
    except (ValueError, LookupError, TypeError):
        return None


def _complaint(status: int, deployment: ExternalDeployment) -> str:
    if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
        if deployment.api_key_env:
            return f"It refuses us ({status}). Check the key in {deployment.api_key_env}."
        return (
            f"It refuses us ({status}), and was sent no key. Name the variable that holds one with "
            "`api_key_env`. VLLM_API_KEY is only for the server at VLLM_BASE_URL, or a sole external one."
        )
    return f"It answers {status} at /v1/models."


def _not_ours(deployment: ExternalDeployment, verb: str) -> Refused:
    action = "roll it back" if verb == "rollback" else f"{verb} it"
    return Refused(
        f"{deployment.name} is an external server, so gemma-sre cannot {action}.",
        "Change it where it runs, or add a deployment on a platform that gemma-sre manages.",
    )
