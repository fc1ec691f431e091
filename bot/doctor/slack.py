"""Slack: the tokens, the app's scopes, the alert channels and the people named under [access]."""

from functools import partial

from bot.doctor.probes import Probe, ProbeResult
from bot.processes.serve import mode_of
from bot.slack import manifest
from infra.chat.slack.api import SlackApi, SlackRefused
from infra.chat.slack.chat import SlackChat
from infra.settings.base import Settings
from infra.store.memory_store import MemoryStore
from jobs.runtime.views.text import counted


def slack_probes(settings: Settings) -> list[Probe]:
    return [Probe("Slack", partial(_variables, settings))]


def _variables(settings: Settings) -> ProbeResult:
    env = settings.env
    mode = mode_of(env, with_workers=True)
    if mode == "terminal":
        return ProbeResult(
            "skipped",
            "It is optional. With no Slack variable, `serve` is a chat in the terminal.",
            "To connect it, run `gemma-sre init`.",
        )
    workspace = _Workspace(settings)
    probes = [Probe("Slack bot token", workspace.bot_token)]
    if mode == "http":
        detail = "HTTP mode. Only a request from Slack can show that SLACK_SIGNING_SECRET is right."
        return ProbeResult("ok", detail, then=probes)
    return ProbeResult("ok", "Socket Mode.", then=[Probe("Slack app token", workspace.app_token), *probes])


class _Workspace:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._api, self._chat = SlackApi(settings.env), SlackChat(settings.env, MemoryStore())

    def app_token(self) -> ProbeResult:
        """Asks for a socket's address but does not connect, or Slack would send events down it."""
        assert self._settings.env.slack_app_token
        token = self._settings.env.slack_app_token.get_secret_value()
        try:
            self._api.call("apps.connections.open", app_token=token)
        except SlackRefused as error:
            return ProbeResult(
                "failed",
                f"Slack refused SLACK_APP_TOKEN ({error.code}).",
                "Under Basic Information → App-Level Tokens, make one with the scope connections:write.",
            )
        return ProbeResult("ok", "Slack accepts it.")

    def bot_token(self) -> ProbeResult:
        us, access = self._api.call("auth.test"), self._settings.access
        channels = dict.fromkeys(self._settings.slack.alert_channels)
        probes = [Probe("Slack scopes", self._scopes)]
        probes += [Probe(f"Channel {name}", partial(self._channel, name)) for name in channels]
        probes += [] if channels else [Probe("Alert channels", _no_channel)]
        probes += [Probe(f"Operator {each}", partial(self._person, each)) for each in access.operators]
        probes += [] if access.operators else [Probe("Operators", _no_operator)]
        probes += [Probe(f"Reader {each}", partial(self._person, each)) for each in access.readers or ()]
        return ProbeResult(
            "ok", f"@{us.get('user', 'gemma')} in {us.get('team', 'the workspace')}.", then=probes
        )

    def _scopes(self) -> ProbeResult:
        granted, needed = self._api.granted_scopes(), manifest.scopes()
        if granted is None:
            return ProbeResult("skipped", "Slack did not say which the app has.")
        if missing := sorted(needed - granted):
            return ProbeResult(
                "failed",
                f"The app lacks {', '.join(missing)}.",
                "Add them under OAuth & Permissions, then reinstall the app.",
            )
        return ProbeResult("ok", f"The app has all {len(needed)}.")

    def _channel(self, name: str) -> ProbeResult:
        channel = self._api.call("conversations.info", channel=self._chat.channel_id(name)).get("channel", {})
        if channel.get("is_archived"):
            return ProbeResult("failed", "It is archived.", "Unarchive it, or take it out of alert_channels.")
        if not channel.get("is_member"):
            return ProbeResult(
                "failed", "The bot is not in it, so sees no alert.", "Type `/invite @gemma` there."
            )
        return ProbeResult("ok", "The bot is a member.")

    def _person(self, user_or_group: str) -> ProbeResult:
        if user_or_group.startswith("S"):
            if members := self._chat.group_members(user_or_group):
                return ProbeResult("ok", f"A group of {counted(len(members), 'member')}.")
            return ProbeResult("warning", "The group is empty.", "Add people to it in Slack.")
        person = self._api.call("users.info", user=user_or_group).get("user", {})
        if person.get("deleted"):
            return ProbeResult("warning", "That account is deactivated.", "Take it out of [access].")
        return ProbeResult("ok", person.get("real_name") or person.get("name") or "Slack knows them.")


def _no_channel() -> ProbeResult:
    fix = "Set alert_channels under [slack] in gemma-sre.toml."
    return ProbeResult("warning", "There is none, so no alert is triaged.", fix)


def _no_operator() -> ProbeResult:
    fix = "Set operators under [access] in gemma-sre.toml."
    return ProbeResult("warning", "There is none, so nobody in Slack can approve a change.", fix)
