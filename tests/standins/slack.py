"""Slack, from both sides: the Web API that the bot calls, and the people and tools that call the bot.

    with SlackStandin() as slack:
        start_the_bot(slack.socket_env())               # or slack.http_env(port)
        slack.wait_until_connected()

        alert = slack.post(alert_event("grafana_firing"))   # any `message` event, an edit too
        reply = slack.reply("E1", to=alert)             # waits for a bot message that shows "E1"
        slack.mention("why?", thread=alert, files={"app.log": b"..."})
        slack.dm("status")
        slack.say("just chatting")
        slack.slash("stop prod", user=OPERATOR)         # returns the Ack
        slack.click(slack.reply(button="Approve"), "Approve", user=OPERATOR)
        slack.redeliver()                               # the last thing that Slack sent, as a retry
        slack.webhook(ALERTS)                           # an address for a real sender to post to
        slack.drop_socket()
        slack.fail("chat.postMessage", 500, after=True)

A Message has `visible`, `buttons`, `links`, `pings`, `earlier`, `ts`, `thread` and `only_for`, and follows
its edits. `slack.replies()` lists the bot's messages without waiting. Also see `slack.acks`,
`slack.rejected`, `slack.shared_files()`, `slack.scopes_used`, and `slack.scopes`, which limits the app.
The ids of people and channels are in `slack_api`. As in Slack, the bot is told of its own messages.
"""

import contextlib
import copy
import hashlib
import hmac
import json
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import httpx
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.standins.slack_api import (
    ALERTS,
    APP,
    APP_TOKEN,
    BOT_ID,
    BOT_TOKEN,
    BOT_USER,
    OPS,
    READER,
    SIGNING_SECRET,
    TEAM,
    WEBHOOK_BOT,
    Channel,
    Message,
    ResponseUrl,
    SlackWebApi,
)
from tests.support.processes import listening, wait_for

SAMPLE_ALERTS = Path(__file__).parent.parent / "data" / "alerts"


def alert_event(name):
    return json.loads((SAMPLE_ALERTS / f"{name}.json").read_text())["event"]


def escape(text):
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


@dataclass
class Ack:
    status: int
    body: dict
    seconds: float


class SlackStandin(SlackWebApi):
    def __init__(self):
        super().__init__()
        self.acks = []
        self._port, self._sockets, self._answers, self._last = None, [], {}, None
        self._http = httpx.Client(timeout=60, trust_env=False, verify=False)
        self._websockets = serve(
            self._hold, "127.0.0.1", 0, ping_interval=None, close_timeout=0.2, max_size=None
        )

    def __enter__(self):
        threading.Thread(target=self._websockets.serve_forever, daemon=True).start()
        return super().__enter__()

    def __exit__(self, *_):
        self._port = None
        self.drop_socket()
        self._websockets.shutdown()
        self._http.close()
        super().__exit__()

    def api_env(self):
        return {"SLACK_API_URL": f"{self.url}/api/", "SLACK_BOT_TOKEN": BOT_TOKEN}

    def socket_env(self):
        self._port = None
        return self.api_env() | {"SLACK_APP_TOKEN": APP_TOKEN}

    def http_env(self, port):
        self._port = port
        return self.api_env() | {"SLACK_SIGNING_SECRET": SIGNING_SECRET, "PORT": str(port)}

    def wait_until_connected(self):
        wait_for(lambda: listening(self._port) if self._port else self._sockets, "the bot to connect")

    def drop_socket(self, reason=None):
        """Hang up, after a `disconnect` message if there is a reason, such as refresh_requested."""
        sockets, self._sockets = self._sockets, []
        for socket in sockets:
            with contextlib.suppress(ConnectionClosed):
                if reason:
                    socket.send(json.dumps({"type": "disconnect", "reason": reason}))
            socket.close()

    # What people and tools do

    def post(self, event, channel=None, edits=None):
        """Deliver a `message` event as if sent now. An edit changes `edits`, or the sender's last message."""
        event = copy.deepcopy(event) | {"ts": self.new_ts()}
        channel = event["channel"] = channel or event.get("channel", ALERTS)
        if event.get("subtype") == "message_changed":
            message = self._edit(event, edits)
        else:
            message = Message(channel, event)
            self.history.append(message)
        self.send_event(event)
        return message

    def say(self, text, user=READER, channel=ALERTS, thread=None, files=None):
        return self.post(self._typed(escape(text), user, channel, thread, files))

    def seed(self, text, user=READER, channel=ALERTS, thread=None):
        """A message from before the bot was listening."""
        body = self._typed(escape(text), user, channel, thread, None) | {"ts": self.new_ts()}
        self.history.append(message := Message(body["channel"], body))
        return message

    def dm(self, text, user=READER, thread=None, files=None):
        channel = "D" + user[1:]
        self.channels.setdefault(channel, Channel(user, "im"))
        return self.say(text, user, channel, thread, files)

    def mention(self, text, user=READER, channel=OPS, thread=None, files=None, forwards=None):
        event = self._typed(f"<@{BOT_USER}> {escape(text)}", user, channel, thread, files)
        if forwards:
            shared = {name: forwards.body[name] for name in ("ts", "text", "files") if name in forwards.body}
            shared |= {
                "is_share": True,
                "is_msg_unfurl": True,
                "from_url": "https://example.slack.com/archives/x",
            }
            event["attachments"] = [next(iter(forwards.body.get("attachments", [])), {}) | shared]
        message = self.post(event)
        self._tell_of_mention(message)
        return message

    def edit(self, message, text):
        """A person edits their message. `text` is as Slack sends it, with any mention."""
        edited = message.body | {"text": text, "edited": {"user": message.body["user"], "ts": self.new_ts()}}
        change = {"type": "message", "subtype": "message_changed", "previous_message": message.body}
        self.post(change | {"message": edited}, message.channel, message)
        self._tell_of_mention(message)

    def shortcut(self, message, callback_id, user=READER):
        payload = {"type": "message_action", "callback_id": callback_id, "action_ts": self.new_ts()}
        payload |= {"team": {"id": TEAM}, "user": {"id": user, "team_id": self._team_of(user)}}
        payload |= {"channel": {"id": message.channel}, "message": message.body, "message_ts": message.ts}
        return self._send("interactive", payload | self._ways_to_answer(message.channel, user))

    def _tell_of_mention(self, message):
        """In a channel, Slack sends an `app_mention` as well as the `message`."""
        if self.channels[message.channel].kind in ("channel", "group") and BOT_USER in message.body["text"]:
            self.send_event(
                {k: v for k, v in message.body.items() if k != "subtype"} | {"type": "app_mention"}
            )

    def slash(self, text, user=READER, channel=OPS):
        payload = {"command": "/gemma", "text": text, "team_id": TEAM, "api_app_id": APP}
        payload |= {"user_id": user, "user_name": user.lower(), "channel_id": channel}
        payload |= {"channel_name": self.channels[channel].name, **self._ways_to_answer(channel, user)}
        ack = self._send("slash_commands", payload)
        if ack.status == 200 and (ack.body.get("text") or ack.body.get("blocks")):
            self._keep(channel, ack.body, None if ack.body.get("response_type") == "in_channel" else user)
        return ack

    def click(self, message, label, user=READER):
        assert label in message.buttons, f"no {label} button among {list(message.buttons)}"
        container = {"type": "message", "message_ts": message.ts, "channel_id": message.channel}
        container |= {"is_ephemeral": bool(message.only_for)}
        container |= {"thread_ts": message.thread} if message.thread else {}
        payload = {
            "type": "block_actions",
            "api_app_id": APP,
            "team": {"id": TEAM},
            "user": {"id": user, "team_id": self._team_of(user)},
            "channel": {"id": message.channel, "name": self.channels[message.channel].name},
            "container": container,
            "actions": [{**message.buttons[label], "block_id": "b1", "action_ts": self.new_ts()}],
            **({} if message.only_for else {"message": message.body}),
            **self._ways_to_answer(message.channel, user, message),
        }
        return self._send("interactive", payload)

    def submit(self, view, text, user):
        """Type `text` into a modal's one input, and submit it."""
        (block,) = (each for each in view["blocks"] if each["type"] == "input")
        typed = {block["element"]["action_id"]: {"type": block["element"]["type"], "value": text}}
        payload = {
            "type": "view_submission",
            "api_app_id": APP,
            "team": {"id": TEAM},
            "user": {"id": user, "team_id": self._team_of(user)},
            "view": view | {"state": {"values": {block["block_id"]: typed}}},
        }
        return self._send("interactive", payload)

    def webhook(self, channel=ALERTS):
        """The address of a new incoming webhook."""
        path = f"{TEAM}/{WEBHOOK_BOT}/{self.new_id('w')}"
        self.webhooks[path] = channel
        return f"{self.url}/services/{path}"

    def send_event(self, event):
        return self._send("events_api", self._callback(event))

    def redeliver(self, attempt=1):
        return self._send(*self._last, attempt=attempt)

    # What the bot has said

    def replies(self, containing="", to=None, button=None):
        """The bot's messages, oldest first: all of them, or those in the thread of `to`."""
        return [
            message
            for message in list(self.history)
            if message.body.get("bot_id") == BOT_ID
            and containing in message.visible
            and (to is None or (message.channel, message.thread) == (to.channel, to.thread or to.ts))
            and (button is None or button in message.buttons)
        ]

    def reply(self, containing="", to=None, button=None, seconds=60):
        """Wait for such a message, and return the newest."""
        try:
            return wait_for(lambda: self.replies(containing, to, button), "a reply", seconds)[-1]
        except AssertionError:
            shown = "\n---\n".join(message.visible for message in self.replies())
            wanted = button or containing
            raise AssertionError(
                f"no reply has {wanted!r}. Rejected: {self.rejected}. Shown:\n{shown}"
            ) from None

    def shared_files(self):
        return {file["name"]: file["content"] for file in self.files.values() if file.get("shared")}

    def stored_file(self, name, content, shared=False):
        """A file that someone uploaded, as events describe it. If `shared`, they give only its id."""
        file_id = self.new_id("F")
        url = f"{self.url}/download/{file_id}/{name}"
        described = {"id": file_id, "name": name, "size": len(content), "mimetype": "text/plain"}
        described |= {"url_private": url, "url_private_download": url}
        self.files[file_id] = {"name": name, "content": content, "described": described, "moved": shared}
        return (
            {"id": file_id, "mode": "file_access", "file_access": "check_file_info"} if shared else described
        )

    def response_url(self, channel, user, clicked=None):
        name = self.new_id("r")
        self.response_urls[name] = ResponseUrl(channel, user, clicked)
        return f"{self.url}/response_url/{name}"

    # Delivery

    def announce(self, event):
        def tell():
            with contextlib.suppress(httpx.HTTPError, ConnectionClosed, RuntimeError, IndexError):
                if self._port:
                    self._over_http("events_api", payload, 0)
                else:
                    self._envelope("events_api", payload, 0)

        if (self._port or self._sockets) and self.channels[event["channel"]].joined:
            payload = self._callback(event)
            threading.Thread(target=tell, daemon=True).start()

    def _edit(self, event, message):
        def sender(body):
            return body.get("bot_id") or body.get("user")

        theirs = (each for each in reversed(self.history) if sender(each.body) == sender(event["message"]))
        if not (message := message or next(theirs, None)):
            message = Message(event["channel"], {"ts": self.new_ts()})
            self.history.append(message)
        for version in ("message", "previous_message"):
            event.get(version, {})["ts"] = message.ts
        message.body = event["message"]
        return message

    def _team_of(self, user):
        return self.users.get(user, {}).get("team_id", TEAM)

    def _typed(self, text, user, channel, thread, files):
        event = {
            "type": "message",
            "user": user,
            "team": self._team_of(user),
            "text": text,
            "channel": channel,
        }
        if thread:
            event |= {"channel": thread.channel, "thread_ts": thread.thread or thread.ts}
        if files:
            shared = self.channels[event["channel"]].shared
            event |= {
                "subtype": "file_share",
                "files": [self.stored_file(*file, shared) for file in files.items()],
            }
        return event | {"client_msg_id": self.new_id("m")}

    def _ways_to_answer(self, channel, user, clicked=None):
        trigger = self.new_id("t")
        self.triggers[trigger] = time.monotonic() + 3
        return {"response_url": self.response_url(channel, user, clicked), "trigger_id": trigger}

    def _callback(self, event):
        event = {**event, "event_ts": event["ts"]}
        if event["type"] == "message":
            event["channel_type"] = self.channels[event["channel"]].kind
        return {
            "type": "event_callback",
            "team_id": TEAM,
            "api_app_id": APP,
            "event_id": self.new_id("Ev"),
            "event_time": int(time.time()),
            "authorizations": [{"team_id": TEAM, "user_id": BOT_USER, "is_bot": True}],
            "event": event,
        }

    def _send(self, kind, payload, attempt=0):
        self._last = (kind, payload)
        self.wait_until_connected()
        started = time.monotonic()
        status, body = (self._over_http if self._port else self._over_socket)(kind, payload, attempt)
        self.acks.append(ack := Ack(status, body, time.monotonic() - started))
        return ack

    def _over_http(self, kind, payload, attempt):
        if kind == "events_api":
            body, form = json.dumps(payload), "application/json"
        else:
            fields = payload if kind == "slash_commands" else {"payload": json.dumps(payload)}
            body, form = urlencode(fields), "application/x-www-form-urlencoded"
        now = str(int(time.time()))
        signature = hmac.new(SIGNING_SECRET.encode(), f"v0:{now}:{body}".encode(), hashlib.sha256).hexdigest()
        headers = {
            "Content-Type": form,
            "X-Slack-Request-Timestamp": now,
            "X-Slack-Signature": f"v0={signature}",
        }
        if attempt:
            headers |= {"X-Slack-Retry-Num": str(attempt), "X-Slack-Retry-Reason": "http_timeout"}
        reply = self._http.post(f"http://127.0.0.1:{self._port}/slack/events", content=body, headers=headers)
        return reply.status_code, reply.json() if reply.text.startswith("{") else {"text": reply.text}

    def _over_socket(self, kind, payload, attempt):
        envelope_id = self._envelope(kind, payload, attempt)
        ack = wait_for(lambda: self._answers.get(envelope_id), f"the ack of {kind}", 30)
        return 200, ack.get("payload") or {}

    def _envelope(self, kind, payload, attempt):
        envelope = {"envelope_id": self.new_id("e"), "type": kind, "payload": payload}
        envelope["accepts_response_payload"] = kind != "events_api"
        if kind == "events_api":
            envelope |= {"retry_attempt": attempt, "retry_reason": "timeout" if attempt else ""}
        self._sockets[-1].send(json.dumps(envelope))
        return envelope["envelope_id"]

    def _apps_connections_open(self, _):
        return {"url": f"ws://127.0.0.1:{self._websockets.socket.getsockname()[1]}/link/?ticket=1"}

    def _hold(self, socket):
        with contextlib.suppress(ConnectionClosed):
            socket.send(json.dumps({"type": "hello", "num_connections": len(self._sockets) + 1}))
            self._sockets.append(socket)
            for text in socket:
                ack = json.loads(text)
                self._answers[ack["envelope_id"]] = ack
        with contextlib.suppress(ValueError):
            self._sockets.remove(socket)
