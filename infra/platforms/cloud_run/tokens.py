"""ID tokens, which Cloud Run asks of every request."""

import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from google.auth import compute_engine, impersonated_credentials
from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import Request
from google.oauth2 import id_token, service_account

from infra.clouds.gcp import TIMEOUT_SECONDS, gcp_credentials, is_emulated
from infra.core.environment import Environment
from infra.core.errors import ModelDown
from infra.core.redaction import redact

HEADER = "X-Serverless-Authorization"  # Cloud Run checks this one first, and leaves Authorization to vLLM
USE_A_SERVICE_ACCOUNT = (
    "Set GOOGLE_APPLICATION_CREDENTIALS to a service account's file, or run "
    "`gcloud auth application-default login --impersonate-service-account ACCOUNT`."
)


def id_token_headers(service_url: str, env: Environment) -> Callable[[], Mapping[str, str]]:
    """A token is fetched at the first request, and again whenever it nears its end."""
    if is_emulated(env):
        return dict
    credentials, lock = _id_credentials(service_url, env), threading.Lock()

    def headers() -> Mapping[str, str]:
        with lock:
            if not credentials.valid:
                try:
                    credentials.refresh(partial(Request(), timeout=TIMEOUT_SECONDS))
                except GoogleAuthError as error:
                    raise _no_token(error) from error
            return {HEADER: f"Bearer {credentials.token}"}

    return headers


def _id_credentials(audience: str, env: Environment) -> Any:
    source = gcp_credentials(env)
    if isinstance(source, impersonated_credentials.Credentials):
        return impersonated_credentials.IDTokenCredentials(source, audience, include_email=True)
    if not isinstance(source, service_account.Credentials | compute_engine.Credentials):
        raise ModelDown(
            "These Google credentials cannot make the ID token that Cloud Run asks for.",
            USE_A_SERVICE_ACCOUNT,
        )
    try:
        return id_token.fetch_id_token_credentials(audience)
    except GoogleAuthError as error:
        raise _no_token(error) from error


def _no_token(error: GoogleAuthError) -> ModelDown:
    reason = redact(str(error.args[0] if error.args else error))[:200].rstrip(".")
    return ModelDown(f"Google gave no ID token for Cloud Run: {reason}.", USE_A_SERVICE_ACCOUNT)
