"""Who may do what."""

from collections.abc import Sequence

from infra.core.errors import Refused
from jobs.runtime.command import Command, Role
from jobs.runtime.context import Services


def role_needed(command: Command, via: str) -> Role:
    """An MCP client is never an operator, but it may load a server: that changes nothing, and ends."""
    return "reader" if via == "mcp" and command.effect == "loads" else command.role


def authorise(services: Services, role: Role) -> None:
    if services.request.actor.via == "system":
        return
    if role == "system":
        raise Refused("Only the bot itself runs that.")
    if is_operator(services):
        return
    if role == "operator":
        raise Refused(
            "Only an operator can do that.",
            "Ask one, or have yourself added to operators under [access] in gemma-sre.toml.",
        )
    if services.request.actor.via == "slack":
        _require_reader(services)


def is_operator(services: Services) -> bool:
    via = services.request.actor.via
    if via == "slack":
        return _is_among(services, services.settings.access.operators)
    return via in ("shell", "terminal")


def _require_reader(services: Services) -> None:
    fix = "To be let in, have yourself added to readers under [access] in gemma-sre.toml."
    readers = services.settings.access.readers
    if readers is not None:
        if not _is_among(services, readers):
            raise Refused("You are not among this bot's readers.", fix)
        return
    member = services.chat.member(services.request.actor.id)
    if member.guest or member.outsider:
        raise Refused("Guests and members of other organisations cannot use this bot.", fix)


def _is_among(services: Services, users_and_groups: Sequence[str]) -> bool:
    user = services.request.actor.id
    groups = (each for each in users_and_groups if each.startswith("S"))
    return user in users_and_groups or any(user in services.chat.group_members(group) for group in groups)
