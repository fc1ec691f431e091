"""Signed calls to an endpoint's container, with every failure as the status that vLLM itself would give."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

from botocore.eventstream import ParserError
from botocore.exceptions import BotoCoreError, ClientError, ReadTimeoutError
from urllib3.exceptions import HTTPError

from infra.clouds.aws import BAD_CREDENTIALS, DENIED, THROTTLED, aws_client, error_code, error_message
from infra.core.redaction import redact
from infra.model.connection import MAX_COMPLETION_BYTES

READ_SECONDS = 70  # SageMaker itself gives a container 60
CONNECTIONS = 1024  # kept open between requests, so that no benchmark pays for handshakes


class InvocationFailed(Exception):
    def __init__(self, status: int, message: str, *, verbatim: bool = False) -> None:
        super().__init__(message)
        self.status, self.verbatim = status, verbatim  # verbatim: the message is the container's own body


class Invoker:
    """One client for all threads. It never retries: that would bill twice and hide in the timings."""

    def __init__(self, region: str, endpoint_name: str) -> None:
        self.region, self.endpoint_name = region, endpoint_name
        self._client = aws_client(
            "sagemaker-runtime", region, read_seconds=READ_SECONDS, attempts=1, connections=CONNECTIONS
        )

    def whole(self, body: bytes) -> bytes:
        with _failures(streaming=False):
            return bytes(self._client.invoke_endpoint(**self._request(body))["Body"].read())

    def lines(self, body: bytes) -> Generator[bytes]:
        """Whole lines, as soon as they arrive: SageMaker's parts may end anywhere."""
        held = b""
        with _failures(streaming=True):
            reply = self._client.invoke_endpoint_with_response_stream(**self._request(body))
            with closing(reply["Body"]) as events:
                for event in events:
                    ready, end, held = (held + event.get("PayloadPart", {}).get("Bytes", b"")).rpartition(
                        b"\n"
                    )
                    if len(held) > MAX_COMPLETION_BYTES:
                        return  # a line with no end
                    if end:
                        yield ready + end
        if held:
            yield held

    def _request(self, body: bytes) -> dict[str, Any]:
        return {"EndpointName": self.endpoint_name, "ContentType": "application/json", "Body": body}


@contextmanager
def _failures(streaming: bool) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        raise _answered(error, streaming) from error
    except (BotoCoreError, HTTPError, ParserError) as error:
        status = 504 if isinstance(error, ReadTimeoutError) else 502
        raise InvocationFailed(status, f"SageMaker did not answer: {redact(str(error))}") from error


def _answered(error: ClientError, streaming: bool) -> InvocationFailed:
    code, message = error_code(error), error_message(error)
    if code == "ModelError":
        if (status := error.response.get("OriginalStatusCode") or 0) >= 400:
            return InvocationFailed(status, error.response.get("OriginalMessage") or message, verbatim=True)
        return InvocationFailed(504 if "timed out" in message else 502, message)
    if code in DENIED | BAD_CREDENTIALS:
        return InvocationFailed(403, message)
    if code in THROTTLED:
        return InvocationFailed(429, message)
    if streaming and code in (
        "404",
        "500",
        "501",
    ):  # no code of SageMaker's: a proxy or emulator that cannot stream
        return InvocationFailed(501, "This SageMaker endpoint does not stream")
    return InvocationFailed(502, f"{code}: {message}")
