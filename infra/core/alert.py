"""An alert, whichever tool sent it."""

from typing import Literal

from pydantic import BaseModel


class Grouping(BaseModel):
    """What the title of a post by Alertmanager or Grafana says of the group that the alert is in."""

    key: str  # the same for every post of the group, but perhaps for other groups too
    labels: list[str]  # the values that all of this post's alerts share, which change as alerts come and go
    firing: int


class Alert(BaseModel):
    state: Literal["firing", "resolved"]
    name: str
    key: str  # the same for an alert's repeats and its resolve, and different for any other alert
    text: str  # all that the message says, as redacted plain text
    at: float
    service: str | None = None  # as the alert itself labels it, which may be no service that we know
    labels: dict[str, str] = {}  # also `aws_alarm`, `aws_region` and `gcp_project`, where it has them
    query: str = ""  # the PromQL of its rule, if it links to that
    group: Grouping | None = None
