"""Google Cloud clients over REST, and their failures in our words.

gRPC does not survive a fork. Callers bring the client's class, so each SDK loads only where it is used.
"""

import ipaddress
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

import google.auth
from google.api_core import exceptions as api
from google.auth import exceptions as auth
from google.auth.credentials import AnonymousCredentials, Credentials

from infra.clouds.reply_limit import limit_replies
from infra.core.environment import Environment
from infra.core.errors import ConfigError, GemmaError, Refused, Unavailable
from infra.core.redaction import redact

limit_replies()

C = TypeVar("C")

TIMEOUT_SECONDS = 20  # Google's clients take it with each call, not when they are made

SCOPES = ("https://www.googleapis.com/auth/cloud-platform",)
_EMAIL_SCOPE = "https://www.googleapis.com/auth/userinfo.email"
_SIGN_IN = (
    "Run `gcloud auth application-default login`, set GOOGLE_APPLICATION_CREDENTIALS, "
    "or give this machine a service account."
)


def gcp_client(kind: Callable[..., C], env: Environment) -> C:
    """A generated client, such as `run_v2.ServicesClient`."""
    return kind(transport="rest", **client_arguments(env))


def client_arguments(env: Environment) -> dict[str, Any]:
    """The `credentials` and `client_options` that every Google client takes."""
    endpoint = env.gemma_sre_gcp_endpoint
    options = {"api_endpoint": endpoint.rstrip("/")} if endpoint else None
    return {"credentials": gcp_credentials(env), "client_options": options}


def gcp_credentials(env: Environment) -> Credentials:
    return AnonymousCredentials() if is_emulated(env) else _default()[0]


def access_token(credentials: Credentials) -> str:
    """For a call that no Google client makes. An emulator's credentials have none."""
    from google.auth.transport.requests import Request

    if not credentials.valid:
        with gcp_errors("sign in to Google Cloud"):
            credentials.refresh(partial(Request(), timeout=TIMEOUT_SECONDS))
    return str(credentials.token or "")


def gke_token() -> str:
    """Without the second scope, a cluster knows the account by a number, which no RoleBinding names."""
    return access_token(_default(_EMAIL_SCOPE)[0])


def gcp_project(project: str | None, env: Environment) -> str:
    """The one given, else GOOGLE_CLOUD_PROJECT, else that of the credentials."""
    found = project or env.google_cloud_project or (None if is_emulated(env) else _default()[1])
    if not found:
        raise ConfigError(
            "No Google Cloud project is set.", "Set `project` in gemma-sre.toml, or GOOGLE_CLOUD_PROJECT."
        )
    return found


def is_emulated(env: Environment) -> bool:
    """Whether the endpoint is on loopback, where no credentials are looked for or sent."""
    if not env.gemma_sre_gcp_endpoint:
        return False
    host = _host(env.gemma_sre_gcp_endpoint)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _host(endpoint: str) -> str:
    try:
        url = urlsplit(endpoint)
    except ValueError:
        url = None
    if not url or url.scheme not in ("http", "https") or not url.hostname:
        raise ConfigError("GEMMA_SRE_GCP_ENDPOINT is not a URL.", "Write it like https://proxy.example.com.")
    return url.hostname


def _default(*more_scopes: str) -> tuple[Credentials, str | None]:
    with gcp_errors("sign in to Google Cloud"):
        found: tuple[Credentials, str | None] = google.auth.default(scopes=[*SCOPES, *more_scopes])
    return found


def error_message(error: api.GoogleAPICallError) -> str:
    """Without the method and URL that REST transports put in front."""
    text = str(error.message)
    if text.startswith(("GET http", "POST http", "PUT http", "PATCH http", "DELETE http")):
        text = text.partition(": ")[2]
    return redact(" ".join(text.split()))[:500].rstrip(".")


@contextmanager
def gcp_errors(action: str) -> Iterator[None]:
    """`action` completes "Could not …". Catch the errors that mean something to you inside the block.

    Raises ConfigError for credentials, Refused for permissions, Unavailable where another try may
    work, and a plain GemmaError for the rest.
    """
    try:
        yield
    except api.GoogleAPICallError as error:
        raise _service_error(action, error) from error
    except (auth.TransportError, api.RetryError, OSError) as error:  # those of `requests` are OSErrors
        raise Unavailable(
            f"Could not {action}: Google Cloud did not answer ({type(error).__name__}).",
            "Check the network and GEMMA_SRE_GCP_ENDPOINT, then try again.",
        ) from error
    except auth.GoogleAuthError as error:
        raise ConfigError(f"Could not {action}: there are no usable credentials.", _SIGN_IN) from error


def _service_error(action: str, error: api.GoogleAPICallError) -> GemmaError:
    cause = f"Could not {action}: {error_message(error)}."
    if isinstance(error, api.Unauthorized):
        return ConfigError(cause, _SIGN_IN)
    if isinstance(error, api.Forbidden):
        return Refused(cause, "Check that the API is enabled, and the roles of the account that I use.")
    if isinstance(error, api.TooManyRequests | api.ServerError):
        return Unavailable(cause, "Try again in a minute.")
    return GemmaError(cause)
