"""Who may do what."""

from collections.abc import Sequence

from infra.core.errors import Refused
from infra.core.request import Actor
from jobs.runtime.command import Command, Role
from jobs.runtime.context import Context


def role_needed(command: Command, actor: Actor) -> Role:
    """An MCP client is never an operator, but it may load a server: that changes nothing, and ends."""
    return "reader" if actor.is_agent and command.effect == "loads" else command.role


def authorise(ctx: Context, role: Role) -> None:
    if ctx.request.actor.is_system:
        return
    if role == "system":
        raise Refused("Only the bot itself runs that.")
    if is_operator(ctx):
        return
    if role == "operator":
        raise Refused(
            "Only an operator can do that.",
            "Ask one, or have yourself added to operators under [access] in gemma-sre.toml.",
        )
    if ctx.request.actor.is_slack_user:
        _require_reader(ctx)


def is_operator(ctx: Context) -> bool:
    if ctx.request.actor.is_slack_user:
        return _is_among(ctx, ctx.settings.access.operators)
    return ctx.request.actor.is_os_user


def _require_reader(ctx: Context) -> None:
    fix = "To be let in, have yourself added to readers under [access] in gemma-sre.toml."
    readers = ctx.settings.access.readers
    if readers is not None:
        if not _is_among(ctx, readers):
            raise Refused("You are not among this bot's readers.", fix)
        return
    member = ctx.ui.chat.member(ctx.request.actor.id)
    if member.guest or member.outsider:
        raise Refused("Guests and members of other organisations cannot use this bot.", fix)


def _is_among(ctx: Context, users_and_groups: Sequence[str]) -> bool:
    user = ctx.request.actor.id
    groups = (each for each in users_and_groups if each.startswith("S"))
    return user in users_and_groups or any(user in ctx.ui.chat.group_members(group) for group in groups)
