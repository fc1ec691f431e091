"""Calls to CloudWatch Logs about one group, with each failure told apart."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from botocore.exceptions import ClientError

from infra.clouds.aws import DENIED, THROTTLED, aws_client, aws_errors, error_code, error_message
from infra.core.errors import (
    ConfigError,
    GemmaError,
    QueryRejected,
    Refused,
    SourceDenied,
    SourceError,
    SourceMissing,
    SourceThrottled,
    SourceUnreadable,
    Unavailable,
)
from infra.logsources.base import QUOTABLE, Budget, LogRef, SharedRateLimit
from infra.logsources.rate_limit import RateLimiter

REQUESTS_A_SECOND = 5  # the quota of the smallest regions

_SEARCH_CHARS = 120
_REJECTED = {
    "InvalidOperationException",
    "InvalidParameterException",
    "MalformedQueryException",
    "ValidationException",
}


class LogGroup:
    """`ref.target` is the group's name or its ARN."""

    def __init__(self, ref: LogRef, shared_limit: SharedRateLimit | None) -> None:
        self._role_arn = ref.role_arn
        self._shared_limit = shared_limit
        self._limiters: dict[str, RateLimiter] = {}
        self.name = ref.target.strip().removesuffix(":*")
        self.arn: str | None = None
        self.region = ref.region
        if self.name.startswith("arn:") and self.name.count(":") == 6:
            self.arn, fields = self.name, self.name.split(":")
            self.region, self.name = fields[3], fields[6]

    def call(self, operation: str, budget: Budget, **arguments: Any) -> dict[str, Any]:
        def request() -> dict[str, Any]:
            with self._errors():
                return dict(getattr(self._client, operation)(**arguments))

        budget.require()
        with self._errors(retried=False):
            self.region = self._client.meta.region_name
        account = f" as {self._role_arn}" if self._role_arn else ""
        limiter = RateLimiter(
            f"{operation} in {self.region}{account}", REQUESTS_A_SECOND, 1.1, self._shared_limit
        )
        return self._limiters.setdefault(operation, limiter).send(request, budget)

    @cached_property
    def _client(self) -> Any:
        return aws_client(
            "logs", self.region, self._role_arn, attempts=1
        )  # RateLimiter retries, and counts them

    @contextmanager
    def _errors(self, retried: bool = True) -> Iterator[None]:
        try:
            with aws_errors("read CloudWatch Logs"):
                try:
                    yield
                except ClientError as error:
                    if explained := self._explained(error):
                        raise explained from error
                    raise
        except (ConfigError, Refused) as error:
            raise SourceDenied(error.cause, error.fix) from error
        except GemmaError as error:
            if isinstance(error, SourceError) or (retried and isinstance(error, Unavailable)):
                raise
            raise SourceUnreadable(error.cause, error.fix) from error

    def _explained(self, error: ClientError) -> SourceError | None:
        code = error_code(error)
        if code == "ResourceNotFoundException":
            return SourceMissing(
                f"The log group {self.name} does not exist in {self.region}.",
                "Check its name and `region` in gemma-sre.toml.",
            )
        if code in DENIED:
            return SourceDenied(
                f"Access to the log group {self.name} was denied.",
                f"Allow logs:{error.operation_name} on it to the role that I use.",
            )
        if code in THROTTLED or code == "LimitExceededException":
            return SourceThrottled(
                f"CloudWatch Logs throttled the reading in {self.region}.",
                "Try again in a minute, and look for another tool that polls this account's logs.",
            )
        if code in _REJECTED:
            return QueryRejected(
                f"CloudWatch Logs rejected the query: {error_message(error)}.",
                "Check the log group's name in gemma-sre.toml.",
            )
        return None


def searchable(text: str) -> str:
    """The longest part of a user's text that is safe in a query. The rest is matched after reading."""
    parts: list[str] = [part.strip() for part in QUOTABLE.findall(text)]
    return max(parts, key=len, default="")[:_SEARCH_CHARS].strip()
