"""Slack's Web API over one small workspace. Tests use it through `SlackStandin`."""

import itertools
import json
import math
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field

from tests.standins import slack_rules as rules
from tests.standins.slack_rules import Rejected
from tests.standins.wire import Reply, Standin

BOT_TOKEN, APP_TOKEN, SIGNING_SECRET = "xoxb" + "-standin", "xapp" + "-standin", "standin-signing"
TEAM, APP, BOT_USER, BOT_ID = "T0EXAMPLE1", "A0GEMMASRE", "U0GEMMABOT", "B0GEMMABOT"
OPERATOR, SECOND_OPERATOR, READER = "U0OPERATOR", "U0OPERATO2", "U0HUMAN001"
WEBHOOK_BOT = "B0WEBHOOK1"
GUEST, OUTSIDER, ONCALL = "U0GUEST001", "U0OUTSIDER", "S0ONCALL"
ALERTS, OPS, PRIVATE, NOT_JOINED, HIDDEN = (
    "C0ALERTS01",
    "C0OPS00001",
    "C0PRIVATE1",
    "C0RANDOM01",
    "C0HIDDEN01",
)
LOGIN_PAGE = Reply("<!DOCTYPE html><title>Slack</title>Sign in", headers={"Content-Type": "text/html"})

# The scope, where the conversation does not decide it, and the calls allowed in a minute.
METHODS = {
    "apps.connections.open": (None, 60),
    "auth.test": (None, 600),
    "chat.delete": ("chat:write", 50),
    "chat.getPermalink": (None, 600),
    "chat.postEphemeral": ("chat:write", 100),
    "chat.postMessage": ("chat:write", 60),
    "chat.update": ("chat:write", 50),
    "conversations.history": (None, 50),
    "conversations.info": (None, 50),
    "conversations.list": (None, 20),
    "conversations.replies": (None, 50),
    "files.completeUploadExternal": ("files:write", 100),
    "files.getUploadURLExternal": ("files:write", 100),
    "files.info": ("files:read", 100),
    "usergroups.users.list": ("usergroups:read", 20),
    "users.info": ("users:read", 100),
    "views.open": (None, 100),
    "views.publish": (None, 100),
    "views.update": (None, 100),
}
POST_BURST = 20
SCOPE_FAMILY = {"channel": "channels", "group": "groups", "im": "im", "mpim": "mpim"}


@dataclass
class Channel:
    name: str
    kind: str = "channel"  # or group (private), im or mpim
    joined: bool = True
    shared: bool = False  # with another organisation
    archived: bool = False
    restricted: str | None = None  # read_only_channel or non_threadable_channel; "" for a workspace's rule


@dataclass(eq=False)
class Message:
    """`body` is the message as the API returns it. Edits change it in place."""

    channel: str
    body: dict
    only_for: str | None = None  # ephemeral
    options: dict = field(default_factory=dict)  # the other arguments of the last call
    earlier: list = field(default_factory=list)  # the visible text before each edit

    @property
    def ts(self):
        return self.body["ts"]

    @property
    def thread(self):
        return self.body.get("thread_ts")

    @property
    def blocks(self):
        return self.body.get("blocks") or []

    @property
    def visible(self):
        texts = [each["text"] for each in rules.text_objects(self.blocks)] or [self.body.get("text", "")]
        return "\n".join(map(rules.seen, texts))

    @property
    def buttons(self):
        rows = (block["elements"] for block in self.blocks if block["type"] == "actions")
        return {button["text"]["text"]: button for row in rows for button in row}

    @property
    def links(self):
        found = (
            link for each in rules.text_objects(self.blocks) for link in rules.ANGLED.findall(each["text"])
        )
        return {rules.seen(label): url.replace("&amp;", "&") for url, label in found if url[:1] not in "@#!"}

    @property
    def pings(self):
        parsed = self.options.get("link_names") or self.options.get("parse") == "full"
        return rules.pings(self.body.get("text", ""), self.blocks, parsed)

    @property
    def unfurls(self):
        return any(
            self.options.get(name) not in (False, "0", "false") for name in ("unfurl_links", "unfurl_media")
        )


@dataclass
class Fault:
    method: str
    times: int
    reply: Reply
    after: bool
    meanwhile: object


@dataclass
class ResponseUrl:
    channel: str
    user: str
    clicked: Message | None
    uses: int = 0
    expires: float = field(default_factory=lambda: time.time() + 1800)


class SlackWebApi(Standin):
    def __init__(self):
        super().__init__()
        self.channels = {
            ALERTS: Channel("alerts"),
            OPS: Channel("ops"),
            PRIVATE: Channel("war-room", "group"),
            NOT_JOINED: Channel("random", joined=False),
            HIDDEN: Channel("leads", "group", joined=False),
        }
        self.users = {user: {} for user in (OPERATOR, SECOND_OPERATOR, READER, BOT_USER)}
        self.users |= {GUEST: {"is_restricted": True}, OUTSIDER: {"team_id": "T0PARTNER1"}}
        self.groups = {ONCALL: [SECOND_OPERATOR]}
        self.scopes = None  # None grants every scope
        self.scopes_used = set()
        self.page_size = 100
        self.history, self.views, self.rejected = [], [], []
        self.homes = {}  # each user's App Home, as a Message
        self.files, self.response_urls, self.triggers = {}, {}, {}
        self.webhooks = {}  # the channel of each, by its path
        self.lock = threading.RLock()
        self._faults, self._ids, self._last_ts = [], itertools.count(1), 0
        self._full_at = defaultdict(float)

    def fail(self, method, status=500, times=1, after=False, retry_after=1, meanwhile=None, headers=None):
        """Fail the next calls of a method, or of "response_url", "upload" or "download".

        With `after`, Slack has acted and only the reply is lost. `meanwhile()` runs before the reply.
        """
        reply = Reply("<html>upstream error</html>", status, headers or {"Content-Type": "text/html"})
        if status == 429:
            reply = Reply({"ok": False, "error": "ratelimited"}, 429, {"Retry-After": str(retry_after)})
        self._faults.append(Fault(method, times, reply, after, meanwhile))

    def count(self, method):
        return sum(call.path == f"/api/{method}" for call in self.calls)

    def new_id(self, prefix):
        return f"{prefix}{next(self._ids):09d}"

    def new_ts(self):
        with self.lock:
            self._last_ts = max(self._last_ts + 1, time.time_ns() // 1000)
            return f"{self._last_ts // 10**6}.{self._last_ts % 10**6:06d}"

    def find(self, channel, ts):
        return next((m for m in self.history if (m.channel, m.ts) == (channel, ts) and not m.only_for), None)

    def announce(self, event):
        """Slack tells an app of its own messages too."""

    def answer(self, call):
        route, _, rest = call.path.lstrip("/").partition("/")
        serve = {
            "api": self._method,
            "response_url": self._respond,
            "services": self._incoming_webhook,
            "upload": self._upload,
            "download": self._download,
        }.get(route, lambda *_: Reply("Not found", 404))
        with self.lock:
            name = rest if route == "api" else route
            fault = next((each for each in self._faults if each.method == name and each.times), None)
            if fault is None:
                return serve(rest, call)
            fault.times -= 1
            if fault.after:
                serve(rest, call)
        if fault.meanwhile:
            fault.meanwhile()
        return fault.reply

    def _method(self, method, call):
        sent = call.json() if "json" in call.headers.get("Content-Type", "") else call.form()
        args = call.query | sent
        try:
            self._admit(
                method, call.headers.get("Authorization", "").removeprefix("Bearer ") or args.get("token")
            )
            if wait := self._throttle(method, args.get("channel")):
                return Reply({"ok": False, "error": "ratelimited"}, 429, {"Retry-After": str(wait)})
            for name in ("blocks", "files", "view"):
                if isinstance(args.get(name), str):
                    args[name] = json.loads(args[name])
            result = getattr(self, "_" + method.replace(".", "_").lower())(args)
        except Rejected as error:
            self.rejected.append((method, error.code, error.extra))
            return Reply({"ok": False, "error": error.code, **error.extra})
        granted = {} if self.scopes is None else {"x-oauth-scopes": ",".join(sorted(self.scopes))}
        return Reply(json.loads(json.dumps({"ok": True, **result})), headers=granted)

    def _admit(self, method, token):
        if method not in METHODS:
            raise Rejected("unknown_method")
        if token not in (BOT_TOKEN, APP_TOKEN):
            raise Rejected("invalid_auth" if token else "not_authed")
        if (token == APP_TOKEN) != (method == "apps.connections.open"):
            raise Rejected("not_allowed_token_type")
        if scope := METHODS[method][0]:
            self._need(scope)

    def _need(self, scope):
        self.scopes_used.add(scope)
        if self.scopes is not None and scope not in self.scopes:
            raise Rejected("missing_scope", needed=scope, provided=",".join(self.scopes))

    def _throttle(self, method, channel):
        """A leaky bucket: for each channel when posting, and otherwise for the method."""
        rate, now, posting = METHODS[method][1], time.monotonic(), method == "chat.postMessage"
        bucket = (method, posting and channel)
        full_at = max(self._full_at[bucket], now) + 60 / rate
        wait = full_at - now - (POST_BURST if posting else rate) * 60 / rate
        if wait > 0:
            return math.ceil(wait)
        self._full_at[bucket] = full_at
        return 0

    def _channel(self, channel_id, scope=None, joined=True):
        channel = self.channels.get(channel_id)
        if channel is None or (channel.kind != "channel" and not channel.joined):
            raise Rejected("channel_not_found")
        if scope:
            self._need(f"{SCOPE_FAMILY[channel.kind]}:{scope}")
        if joined and not channel.joined:
            raise Rejected("not_in_channel")
        return channel

    def _page(self, name, items, args):
        start = int(args.get("cursor") or 0)
        end = start + min(int(args.get("limit") or 100), self.page_size)
        more = end < len(items)
        return {
            name: items[start:end],
            "has_more": more,
            "response_metadata": {"next_cursor": str(end) * more},
        }

    def _keep(self, channel, args, only_for=None, **extra):
        body = {"type": "message", "user": BOT_USER, "bot_id": BOT_ID, "app_id": APP, "ts": self.new_ts()}
        body |= {name: args[name] for name in ("text", "blocks", "thread_ts") if args.get(name)}
        message = Message(channel, body | extra, only_for, args)
        if (
            only_for
            and message.thread
            and all(m.only_for or m.thread != message.thread for m in self.history)
        ):
            return message  # Slack shows it to nobody, as there is no such thread to open
        self.history.append(message)
        if not only_for:
            self.announce({**message.body, "channel": channel})
        return message

    def _change(self, message, args):
        previous = dict(message.body)
        message.earlier.append(message.visible)
        message.body = previous | {"text": args.get("text", ""), "blocks": args.get("blocks", [])}
        message.options = message.options | {"parse": "client"} | args
        edit = {"type": "message", "subtype": "message_changed", "hidden": True, "ts": self.new_ts()}
        self.announce(
            {**edit, "channel": message.channel, "message": message.body, "previous_message": previous}
        )

    def _own(self, args):
        self._channel(args.get("channel"))
        if not (message := self.find(args["channel"], args.get("ts"))):
            raise Rejected("message_not_found")
        if message.body.get("bot_id") != BOT_ID:
            raise Rejected("cant_update_message")
        return message

    def _auth_test(self, _):
        names = {"url": "https://example.slack.com/", "team": "Example", "user": "gemma"}
        return {**names, "team_id": TEAM, "user_id": BOT_USER, "bot_id": BOT_ID}

    def _chat_postmessage(self, args):
        if (user := args.get("channel")) in self.users:  # a person's id stands for the bot's chat with them
            args["channel"] = "D" + user[1:]
            self.channels.setdefault(args["channel"], Channel(user, "im"))
        if self._channel(args.get("channel")).archived:
            raise Rejected("is_archived")
        restricted = self.channels[args["channel"]].restricted
        if restricted is not None and (restricted != "non_threadable_channel" or args.get("thread_ts")):
            raise Rejected(f"restricted_action_{restricted}".rstrip("_"))
        rules.check_message(args.get("text", ""), args.get("blocks", []))
        message = self._keep(args["channel"], args)
        return {"channel": message.channel, "ts": message.ts, "message": message.body}

    def _chat_postephemeral(self, args):
        self._channel(args.get("channel"))
        if args.get("user") not in self.users:
            raise Rejected("user_not_in_channel")
        rules.check_message(args.get("text", ""), args.get("blocks", []))
        return {"message_ts": self._keep(args["channel"], args, only_for=args["user"]).ts}

    def _chat_update(self, args):
        message = self._own(args)
        rules.check_message(args.get("text", ""), args.get("blocks", []), most_text=4000)
        self._change(message, args)
        return {"channel": message.channel, "ts": message.ts}

    def _chat_delete(self, args):
        self.history.remove(self._own(args))
        return {}

    def _chat_getpermalink(self, args):
        if not (message := self.find(args.get("channel"), args.get("message_ts"))):
            raise Rejected("message_not_found")
        path = f"{message.channel}/p{message.ts.replace('.', '')}"
        return {"permalink": f"https://example.slack.com/archives/{path}"}

    def _readable(self, args):
        self._channel(args.get("channel"), "history")
        here = (m for m in self.history if m.channel == args["channel"] and not m.only_for)
        oldest, latest = float(args.get("oldest") or 0), float(args.get("latest") or "inf")
        return [m for m in here if oldest < float(m.ts) <= latest]

    def _conversations_history(self, args):
        return self._page("messages", [m.body for m in self._readable(args) if not m.thread][::-1], args)

    def _conversations_replies(self, args):
        replies = [m.body for m in self._readable(args) if m.thread == args.get("ts")]
        if not (parent := self.find(args["channel"], args.get("ts"))):
            raise Rejected("thread_not_found")
        page = self._page("messages", replies, args)
        return page | {"messages": [parent.body, *page["messages"]]}  # every page repeats the parent

    def _described(self, channel_id):
        channel = self.channels[channel_id]
        private = channel.kind != "channel"
        return {
            "id": channel_id,
            "name": channel.name,
            "is_member": channel.joined,
            "is_private": private,
            "is_ext_shared": channel.shared,
            "is_archived": channel.archived,
        }

    def _conversations_info(self, args):
        self._channel(args.get("channel"), "read", joined=False)
        return {"channel": self._described(args["channel"])}

    def _conversations_list(self, args):
        names = {"public_channel": "channel", "private_channel": "group", "im": "im"}
        kinds = [names[name] for name in args.get("types", "public_channel").split(",")]
        for kind in kinds:
            self._need(f"{SCOPE_FAMILY[kind]}:read")
        listed = (
            i for i, c in self.channels.items() if c.kind in kinds and (c.joined or c.kind == "channel")
        )
        if args.get("exclude_archived") in (True, "1", "true"):
            listed = (each for each in listed if not self.channels[each].archived)
        return self._page("channels", [self._described(each) for each in listed], args)

    def _users_info(self, args):
        if args.get("user") not in self.users:
            raise Rejected("user_not_found")
        return {"user": {"id": args["user"], "team_id": TEAM, **self.users[args["user"]]}}

    def _usergroups_users_list(self, args):
        if args.get("usergroup") not in self.groups:
            raise Rejected("no_such_subteam")
        return {"users": self.groups[args["usergroup"]]}

    def _files_getuploadurlexternal(self, args):
        if not args.get("filename") or int(args.get("length", 0)) < 1:
            raise Rejected("invalid_arguments")
        file_id = self.new_id("F")
        self.files[file_id] = {"name": args["filename"], "size": int(args["length"])}
        return {"file_id": file_id, "upload_url": f"{self.url}/upload/{file_id}"}

    def _upload(self, file_id, call):
        if len(call.body) != self.files[file_id]["size"]:
            return Reply("wrong length", 400)
        self.files[file_id]["content"] = call.body
        return Reply(f"OK - {len(call.body)}")

    def _files_completeuploadexternal(self, args):
        self._channel(args.get("channel_id"))
        files = [self.files.get(each["id"], {}) for each in args["files"]]
        if any("content" not in file or file.get("shared") for file in files):
            raise Rejected("file_not_found")
        for file in files:
            file["shared"] = True
        self._keep(args["channel_id"], args, subtype="file_share", files=args["files"])
        return {"files": args["files"]}

    def _files_info(self, args):
        if "described" not in (file := self.files.get(args.get("file"), {})):
            raise Rejected("file_not_found")
        return {"file": file["described"]}

    def _download(self, path, call):
        self.scopes_used.add("files:read")
        allowed = self.scopes is None or "files:read" in self.scopes
        if not allowed or call.headers.get("Authorization") != f"Bearer {BOT_TOKEN}":
            return LOGIN_PAGE
        file = self.files.get(path.partition("/")[0])
        if file and file.get("moved") and not call.query:
            return Reply("", 302, {"Location": f"{self.url}/download/{path}?origin_team={TEAM}"})
        return Reply(file["content"], headers={"Content-Type": "text/plain"}) if file else Reply("", 404)

    def _views_open(self, args):
        if time.monotonic() > self.triggers.pop(args.get("trigger_id"), 0):
            raise Rejected("expired_trigger_id")
        return self._views_update(args)

    def _views_publish(self, args):
        if args.get("user_id") not in self.users or args["view"].get("type") != "home":
            raise Rejected("invalid_arguments")
        rules.check_blocks(args["view"]["blocks"], 100)
        self.homes[args["user_id"]] = Message("", args["view"])
        return {"view": args["view"]}

    def _views_update(self, args):
        rules.check_text(args["view"].get("title"), 24, ("plain_text",))
        rules.check_blocks(args["view"]["blocks"], 100)
        self.views.append({"id": args.get("view_id") or self.new_id("V"), **args["view"]})
        return {"view": self.views[-1]}

    def _incoming_webhook(self, path, call):
        """As an app's webhook does, it ignores `channel` and `username`, and answers in plain text."""
        if not (channel := self.webhooks.get(path)):
            return Reply("no_service", 404)
        if wait := self._throttle("chat.postMessage", channel):
            return Reply("rate_limited", 429, {"Retry-After": str(wait)})
        try:
            body = rules.webhook_message(call.form().get("payload") or call.body)
        except Rejected as error:
            self.rejected.append(("webhook", error.code, error.extra))
            return Reply(error.code, 400)
        body |= {"type": "message", "subtype": "bot_message", "bot_id": WEBHOOK_BOT, "ts": self.new_ts()}
        self.history.append(Message(channel, body))
        self.announce({**body, "channel": channel})
        return Reply("ok", headers={"Content-Type": "text/html"})

    def _respond(self, name, call):
        url, args = self.response_urls[name], call.json()
        url.uses += 1
        if url.uses > 5 or time.time() > url.expires:
            return Reply("used_url" if url.uses > 5 else "expired_url", 404)
        try:
            rules.check_message(args.get("text", ""), args.get("blocks", []))
        except Rejected as error:
            self.rejected.append(("response_url", error.code, error.extra))
            return Reply(error.code, 400)
        if url.clicked and args.get("replace_original", True):
            self._change(url.clicked, args)
        else:
            self._keep(url.channel, args, None if args.get("response_type") == "in_channel" else url.user)
        return Reply("ok")
