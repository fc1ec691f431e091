"""ID tokens, which Cloud Run asks of every request."""

import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from google.auth import compute_engine, external_account, impersonated_credentials
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import Request
from google.oauth2 import id_token, service_account

from infra.clouds.gcp import SCOPES, TIMEOUT_SECONDS, gcp_credentials, is_emulated
from infra.core.environment import Environment
from infra.core.errors import ModelDown, Refused, Unavailable
from infra.core.redaction import redact

HEADER = "X-Serverless-Authorization"  # Cloud Run checks this one first, and leaves Authorization to vLLM
USE_A_SERVICE_ACCOUNT = (
    "Use a service account's credentials, or set GEMMA_SRE_CLOUD_RUN_INVOKER to a service account that has "
    "roles/run.invoker, and grant me roles/iam.serviceAccountOpenIdTokenCreator on it."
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
                except (GoogleAuthError, OSError, ValueError) as error:
                    raise _no_token(error) from error
            return {HEADER: f"Bearer {credentials.token}"}

    return headers


def check_id_token(env: Environment) -> None:
    """Fetches one, for no service in particular. Raises Refused, or Unavailable if Google did not answer."""
    try:
        id_token_headers("https://gemma-sre.invalid", env)()
    except ModelDown as error:
        kind = Unavailable if isinstance(error.__cause__, TransportError | OSError) else Refused
        raise kind(error.cause, error.fix) from error


def _id_credentials(audience: str, env: Environment) -> Any:
    source, account = gcp_credentials(env), env.gemma_sre_cloud_run_invoker
    if not account and isinstance(source, external_account.Credentials) and source.service_account_email:
        # The federated identity itself must ask: its service account has no right to impersonate itself.
        account, federated = (
            source.service_account_email,
            source.info | {"service_account_impersonation_url": None},
        )
        source = type(source).from_info(federated)
    if account:
        source = impersonated_credentials.Credentials(source, account, SCOPES)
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


def _no_token(error: Exception) -> ModelDown:
    reason = redact(str(error.args[0] if error.args else error))[:300].rstrip(".")
    return ModelDown(f"Google gave no ID token for Cloud Run: {reason}.", USE_A_SERVICE_ACCOUNT)
