"""An alert, whichever tool sent it."""

from typing import Literal

from pydantic import BaseModel


class Alert(BaseModel):
    state: Literal["firing", "resolved"]
    name: str
    key: str  # the same for an alert's repeats and its resolve, and different for any other alert
    text: str  # all that the message says, as redacted plain text
    at: float
    service: str | None = None  # as the alert itself labels it, which may be no service that we know
    labels: dict[str, str] = {}  # also `aws_alarm`, `aws_region` and `gcp_project`, where it has them
    query: str = ""  # the PromQL of its rule, if it links to that
