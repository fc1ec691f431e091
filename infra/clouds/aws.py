"""AWS clients with timeouts and bounded retries, and their failures in our words."""

import base64
import hashlib
import os
import re
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import boto3
import botocore.session
from botocore import exceptions as boto
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.loaders import create_loader

from infra.clouds.reply_limit import limit_replies
from infra.core.errors import ConfigError, GemmaError, Refused, Unavailable
from infra.core.redaction import redact

limit_replies()

CONNECT_SECONDS = 5
READ_SECONDS = 20
_REUSE_SECONDS = 60

THROTTLED = frozenset(
    {"RequestLimitExceeded", "Throttling", "ThrottlingException", "TooManyRequestsException"}
)
DENIED = frozenset({"AccessDenied", "AccessDeniedException", "UnauthorizedOperation"})
BAD_CREDENTIALS = frozenset(
    {
        "AuthFailure",
        "ExpiredToken",
        "ExpiredTokenException",
        "InvalidClientTokenId",
        "InvalidSignatureException",
        "SignatureDoesNotMatch",
        "UnrecognizedClientException",
    }
)
_NO_CREDENTIALS = (
    boto.CredentialRetrievalError,
    boto.NoCredentialsError,
    boto.PartialCredentialsError,
    boto.SSOError,
    boto.TokenRetrievalError,
)
_MODELS = create_loader()  # shared, as parsing a service's model takes 0.15 s
_SIGN_IN = "Run `aws sso login`, set AWS_PROFILE or the AWS_* keys, or give this machine a role."


def aws_client(
    service: str,
    region: str | None = None,
    role_arn: str | None = None,
    *,
    read_seconds: float = READ_SECONDS,
    attempts: int = 3,
    connections: int = 10,
) -> Any:
    """Make it inside the job that uses it: an assumed role lasts an hour, and is not renewed."""
    return _client(_cache_key(), service, region, role_arn, read_seconds, attempts, connections)


@lru_cache(maxsize=16)
def _client(
    _cache_key: Hashable,
    service: str,
    region: str | None,
    role_arn: str | None,
    read_seconds: float,
    attempts: int,
    connections: int,
) -> Any:
    config = _config(read_seconds, attempts, connections)
    with aws_errors(f"assume the role {role_arn}" if role_arn else f"connect to {service}"):
        session = _session(region)
        try:
            keys = _assume(session.client("sts", config=config), role_arn) if role_arn else {}
            return session.client(service, config=config, **keys)
        except boto.BotoCoreError:
            raise
        except ValueError as error:
            raise ConfigError(f"{redact(str(error))}.", "Check AWS_ENDPOINT_URL and the region.") from error


def eks_token(cluster: str, region: str | None, role_arn: str | None, profile: str | None) -> str:
    """A signed request for our own identity, which the cluster sends to STS."""
    config = _config(READ_SECONDS, attempts=1, connections=1)
    with aws_errors(f"sign in to the cluster {cluster}"):
        session = _session(region, profile)
        keys = _assume(session.client("sts", config=config), role_arn) if role_arn else {}
        sts = session.client("sts", config=config, **keys)
        sts.meta.events.register(
            "before-sign.sts.GetCallerIdentity",
            lambda request, **_: request.headers.add_header("x-k8s-aws-id", cluster),
        )
        url = sts.generate_presigned_url("get_caller_identity", ExpiresIn=60, HttpMethod="GET")
    return "k8s-aws-v1." + base64.urlsafe_b64encode(url.encode()).decode().rstrip("=")


def signed_headers(
    method: str, url: str, body: bytes, service: str, region: str | None, role_arn: str | None
) -> dict[str, str]:
    """Signature Version 4, for a service that has no client here. OpenSearch Serverless needs the digest."""
    credentials, region = _signing_keys(_cache_key(), region, role_arn)
    request = AWSRequest(method, url, {"X-Amz-Content-SHA256": hashlib.sha256(body).hexdigest()}, body)
    SigV4Auth(credentials, service, region).add_auth(request)
    return dict(request.headers.items())


@lru_cache(maxsize=16)
def _signing_keys(_cache_key: Hashable, region: str | None, role_arn: str | None) -> tuple[Any, str]:
    with aws_errors(f"assume the role {role_arn}" if role_arn else "sign the request"):
        session = _session(region)
        if not session.region_name:
            raise boto.NoRegionError
        if role_arn:
            keys = _assume(session.client("sts", config=_config(READ_SECONDS, 1, 1)), role_arn)
            return Credentials(*keys.values()), session.region_name
        if (credentials := session.get_credentials()) is None:
            raise boto.NoCredentialsError
        return credentials.get_frozen_credentials(), session.region_name


def _cache_key() -> Hashable:
    """Signing in is slow, and a step needs it several times. Never across a fork, and soon done afresh."""
    variables = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return os.getpid(), variables, time.monotonic() // _REUSE_SECONDS


def _config(read_seconds: float, attempts: int, connections: int) -> Config:
    return Config(
        connect_timeout=CONNECT_SECONDS,
        read_timeout=read_seconds,
        max_pool_connections=connections,
        retries={"mode": "standard", "total_max_attempts": attempts},
    )


def _session(region: str | None, profile: str | None = None) -> Any:
    core = botocore.session.get_session()
    session = boto3.Session(botocore_session=core, region_name=region, profile_name=profile)
    core.register_component("data_loader", _MODELS)
    return session


def _assume(sts: Any, role_arn: str) -> dict[str, str]:
    keys = sts.assume_role(RoleArn=role_arn, RoleSessionName="gemma-sre")["Credentials"]
    return {
        "aws_access_key_id": keys["AccessKeyId"],
        "aws_secret_access_key": keys["SecretAccessKey"],
        "aws_session_token": keys["SessionToken"],
    }


def is_in_ecr(image: str) -> bool:
    """A private registry's, which takes a login."""
    return bool(re.match(r"\d{12}\.dkr[.-]ecr(-fips)?\.[\w-]+\.(amazonaws\.com(\.cn)?|on\.aws)/", image))


def error_code(error: boto.ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code", ""))


def error_message(error: boto.ClientError) -> str:
    return redact(str(error.response.get("Error", {}).get("Message") or error_code(error))).rstrip(".")


@contextmanager
def aws_errors(action: str) -> Iterator[None]:
    """`action` completes "Could not …". Catch the codes that mean something to you inside the block.

    Raises ConfigError for credentials and the region, Refused for permissions, Unavailable where
    another try may work, and a plain GemmaError for the rest.
    """
    try:
        yield
    except boto.ClientError as error:
        raise _service_error(action, error) from error
    except boto.BotoCoreError as error:
        raise _client_error(action, error) from error


def _service_error(action: str, error: boto.ClientError) -> GemmaError:
    code, cause = error_code(error), f"Could not {action}: {error_message(error)}."
    if code in BAD_CREDENTIALS:
        return ConfigError(cause, _SIGN_IN)
    if code in DENIED:
        return Refused(cause, f"Allow {error.operation_name} in the IAM policy of the role that I use.")
    if code in THROTTLED or error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0) >= 500:
        return Unavailable(cause, "Try again in a minute.")
    return GemmaError(cause)


def _client_error(action: str, error: boto.BotoCoreError) -> GemmaError:
    if isinstance(error, _NO_CREDENTIALS):
        return ConfigError(f"Could not {action}: there are no usable AWS credentials.", _SIGN_IN)
    if isinstance(error, boto.NoRegionError):
        return ConfigError(
            f"Could not {action}: no AWS region is set.",
            "Set `region` in gemma-sre.toml, or AWS_DEFAULT_REGION.",
        )
    cause = f"Could not {action}: {' '.join(redact(str(error)).split()).rstrip('.')}."
    if isinstance(error, boto.ConnectionError | boto.HTTPClientError):
        return Unavailable(cause, "Check the network, the region and AWS_ENDPOINT_URL, then try again.")
    return ConfigError(cause, "Check the AWS settings.")
