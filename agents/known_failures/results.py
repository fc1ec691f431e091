"""A failure that code recognised, and the changes that may cure it. Both are stored."""

from typing import Any, Literal

from pydantic import BaseModel, Field

MAX_LABEL_CHARS = 40


class FailureMatch(BaseModel):
    id: str  # of the known failure; stable between releases
    title: str
    explanation: str
    steps: list[str]
    figures: dict[str, int | str] = {}  # taken from the message, such as `fits_tokens`
    finding: str | None = None  # the id of the finding that holds the message
    symptom: bool = False  # it says what failed but not why: the cause is still to be found


class Action(BaseModel):
    """A change to propose. It names no deployment, and cannot end one."""

    verb: Literal["deploy", "scale", "start", "restart", "rollback"]
    overrides: dict[str, Any] = {}  # keys of a deployment
    label: str = Field(max_length=MAX_LABEL_CHARS)  # for a button
