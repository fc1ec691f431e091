"""Writes to AWS Secrets Manager and Google's Secret Manager. Each cloud's SDK loads only if it is used."""

import base64

from pydantic import SecretStr

from infra.capacity.base import SecretRef
from infra.core.environment import Environment
from infra.core.errors import GemmaError


class CloudSecrets:
    def __init__(self, env: Environment) -> None:
        self._env = env

    def put(self, ref: SecretRef, value: SecretStr) -> None:
        secret = value.get_secret_value()
        encoded = base64.b64encode(secret.encode()).decode()
        try:
            if ref.cloud == "aws":
                _put_on_aws(ref, secret)
            else:
                _put_on_gcp(ref, encoded, self._env)
        except GemmaError as error:  # a service may quote what it rejects
            cause = error.cause.replace(secret, "[REDACTED]").replace(encoded, "[REDACTED]")
            raise type(error)(cause, error.fix) from None


def _put_on_aws(ref: SecretRef, secret: str) -> None:
    from infra.clouds.aws import aws_client, aws_errors

    client = aws_client("secretsmanager", ref.place)
    with aws_errors(f"store {ref}"):
        try:
            client.put_secret_value(SecretId=ref.name, SecretString=secret)
        except client.exceptions.ResourceNotFoundException:
            client.create_secret(Name=ref.name, SecretString=secret)


def _put_on_gcp(ref: SecretRef, encoded: str, env: Environment) -> None:
    from google.api_core.exceptions import NotFound

    from infra.clouds.gcp import gcp_errors
    from infra.clouds.gcp_rest import GoogleApi

    api, secrets = GoogleApi("secretmanager", env), f"v1/projects/{ref.place}/secrets"
    version = ("POST", f"{secrets}/{ref.name}:addVersion", {"payload": {"data": encoded}})
    with gcp_errors(f"store {ref}"):
        try:
            api.call(*version)  # first, so that replacing a token needs no right to create secrets
        except NotFound:
            api.call("POST", secrets, {"replication": {"automatic": {}}}, secretId=ref.name)
            api.call(*version)
