"""Where OpenSearch or Elasticsearch is, how to sign in to it, and what its errors mean."""

import base64
import re
from collections.abc import Generator
from contextlib import suppress
from functools import partial
from typing import Any

import httpx
import orjson

from infra.core.environment import Environment
from infra.core.errors import GemmaError, SourceDenied, SourceError, SourceMissing
from infra.http.client import HttpClient, split_login
from infra.logsources.base import LogRef
from infra.logsources.log_server import LogServer, not_set

_AWS_HOST = re.compile(
    r"https://[\w.-]+\.(?:(?P<region>[a-z0-9-]+)\.(?P<service>es|aoss)\.amazonaws\.com(?:\.cn)?"
    r"|aos\.(?P<dual_stack>[a-z0-9-]+)\.on\.aws)(?:[:/]|$)"
)


def connect(ref: LogRef, env: Environment) -> LogServer:
    """Calls nothing."""
    name, secret_url, ca_file, key = (
        ("OpenSearch", env.opensearch_url, env.opensearch_ca_cert_path, None)
        if ref.scheme == "opensearch"
        else (
            "Elasticsearch",
            env.elasticsearch_url,
            env.elasticsearch_ca_cert_path,
            env.elasticsearch_api_key,
        )
    )
    variable = f"{name.upper()}_URL"
    if not secret_url:
        raise not_set(variable, "https://user:password@search.example.com:9200")
    url, login = split_login(secret_url.get_secret_value(), variable)
    signer = None if login or key else _signer(url, ref, env)
    credentials = f"the user and password in {variable}"
    if key:
        credentials = "ELASTICSEARCH_API_KEY"
    elif signer:
        credentials = "the domain's access policy, and the AWS identity that I use"
    client = HttpClient(
        name,
        url if key else secret_url.get_secret_value(),
        url_variable=variable,
        credentials=f"{credentials}, which must be allowed to read these indices",
        headers={"Authorization": f"ApiKey {_encoded(key.get_secret_value())}"} if key else None,
        auth=signer,
        ca_file=ca_file,
        ca_variable=f"{name.upper()}_CA_CERT_PATH",
    )
    return LogServer(client, partial(_error_of, client, ref.target.partition("?")[0].strip()))


def no_index(name: str, pattern: str) -> SourceMissing:
    return SourceMissing(
        f"No index in {name} matches {pattern}.",
        "Check the pattern, and that this user may read the indices.",
    )


def reason_of(error: Any) -> str:
    """The deepest cause: the outer ones say only that all shards failed."""
    while isinstance(error, dict):
        inner = error.get("root_cause") or error.get("caused_by") or error.get("reason")
        error = inner[0] if isinstance(inner, list) else inner or error.get("type")
    return str(error or "")


def _error_of(client: HttpClient, pattern: str, reply: httpx.Response) -> SourceError:
    if reply.status_code == 404 and b"index_not_found" in reply.content:
        return no_index(client.name, pattern)
    reason = ""
    with suppress(ValueError, LookupError, TypeError):
        reason = reason_of(orjson.loads(reply.content)["error"])
    return client.error_of(reply, reason)


def _encoded(key: str) -> str:
    """Kibana shows a key both encoded and, for Beats and Logstash, as `id:key`."""
    return base64.b64encode(key.encode()).decode() if ":" in key else key


def _signer(url: str, ref: LogRef, env: Environment) -> "SigV4 | None":
    host = _AWS_HOST.match(url)
    chosen = env.opensearch_aws_service if ref.scheme == "opensearch" else None
    service = chosen or (host and (host["service"] or "es"))
    if not service or service == "none":
        return None
    return SigV4(service, host["region"] or host["dual_stack"] if host else ref.region, ref.role_arn)


class SigV4(httpx.Auth):
    requires_request_body = True

    def __init__(self, service: str, region: str | None, role_arn: str | None) -> None:
        self._service, self._region, self._role_arn = service, region, role_arn

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        from infra.clouds.aws import signed_headers  # boto3 is slow to load, and most servers need none

        try:
            request.headers.update(
                signed_headers(
                    request.method,
                    str(request.url),
                    request.content,
                    self._service,
                    self._region,
                    self._role_arn,
                )
            )
        except GemmaError as error:
            raise SourceDenied(error.cause, error.fix) from error
        yield request
