"""What everything that needs an operator's approval shares: who may give it, and until when."""

import time

from pydantic import BaseModel, ConfigDict

from infra.core.card import Block, Button, Buttons, Card, Code, Note, Paragraph, Span, Time
from infra.core.errors import Refused
from infra.core.records import MINUTE
from infra.core.request import SHELL, TERMINAL_PREFIX, Actor, Place, Request
from infra.core.times import utc_datetime
from jobs.runtime.views.text import who

APPROVAL_SECONDS = 15 * MINUTE


class Policy(BaseModel):
    """Stored with what it guards, so that a shell in another folder cannot lift it."""

    second_approver: bool = False
    max_hourly_usd: float | None = None  # None: stored with no cap, so the file's alone holds

    def and_also(self, other: "Policy") -> "Policy":
        """The stricter of each rule."""
        caps = [cap for cap in (self.max_hourly_usd, other.max_hourly_usd) if cap is not None]
        return Policy(
            second_approver=self.second_approver or other.second_approver,
            max_hourly_usd=min(caps, default=None),
        )


class Proposal(BaseModel):
    """The fields of a record that waits for approval."""

    model_config = ConfigDict(defer_build=True)

    id: str
    proposer: Actor
    proposed_at: float
    policy: Policy = Policy()  # in force when it was proposed
    decider: Actor | None = None
    decided_at: float | None = None
    decided_in: str | None = None  # the request, so that its repeat is recognised
    place: Place  # of its message

    @property
    def expires_at(self) -> float:
        return self.proposed_at + APPROVAL_SECONDS

    def check_approver(self, approver: Actor, policy: Policy) -> None:
        if policy.and_also(self.policy).second_approver and self.proposer.id == approver.id:
            raise Refused(
                "You proposed this change, and second_approver is set, so another operator must approve it.",
                f"Ask one to click Approve, or to run `approve {self.id}`.",
            )

    def decide(self, request: Request) -> None:
        self.decider, self.decided_at, self.decided_in = request.actor, time.time(), request.id

    def follow_at(self, new: Place) -> None:
        """A plan made in a shell or a terminal is followed where it is approved."""
        old = self.place
        if new != SHELL and (not old.is_chat or old.channel.startswith(TERMINAL_PREFIX)):
            self.place = new
        elif old.response_url and new.response_url and old.channel == new.channel:
            self.place = old.model_copy(update={"response_url": new.response_url})  # good for five more


def proposal_footer(proposal: Proposal) -> Note:
    footer: list[Span] = ["Plan ", Code(proposal.id), " · proposed by ", who(proposal.proposer)]
    return Note([*footer, " · an operator can approve it until ", Time(utc_datetime(proposal.expires_at))])


def approval_buttons(proposal: Proposal, *, advised: bool = True) -> Block:
    approve = Button("Approve", "approve", proposal.id, "primary" if advised else None)
    return Buttons([approve, Button("Reject", "reject", proposal.id, "danger")])


def signature(proposal: Proposal, *, rejected: bool) -> list[Span]:
    line: list[Span] = [Code(proposal.id), " · proposed by ", who(proposal.proposer)]
    if proposal.decider:
        line += [f" · {'rejected' if rejected else 'approved'} by ", who(proposal.decider)]
    return line


def unapproved_card(proposal: Proposal) -> Card:
    needs_another = proposal.policy.second_approver
    whom = "second_approver is set, so another operator must" if needs_another else "To carry it out,"
    how: list[Span] = [f"{whom} run ", Code(f"gemma-sre approve {proposal.id}"), " or "]
    how += [Code(f"/gemma approve {proposal.id}"), " before ", Time(utc_datetime(proposal.expires_at)), "."]
    return Card("Proposed, and not approved. Nothing was changed.", [Paragraph(how)], "warning")
