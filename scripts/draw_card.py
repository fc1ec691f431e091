"""Draws the sample alert's thread at a phone's width, from the Block Kit that the bot itself sends.

    python -m scripts.draw_card [docs/card.png]

It needs `chromium` on PATH. The bot's own jobs run against Slack's stand-in and a real Redis, and the
picture is taken before any model answers. The styles imitate Slack's: it is no screenshot of Slack.
"""

import argparse
import html
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from datetime import UTC, datetime
from pathlib import Path

from PIL import Image, ImageChops

import tests.conftest  # noqa: F401 - leaves only dummy credentials, and loopback
from bot.terminal.sample import sample_event, with_sample
from bot.wiring import Wiring
from handlers.alerts.events import read_channel_message
from infra.settings.loader import load_settings
from jobs.runtime.dispatch import run_command
from tests.standins.slack import SlackStandin
from tests.standins.slack_api import ALERTS, Message
from tests.support.bot import SLACK_CONFIG, configure
from tests.support.processes import RedisServer

WIDTH, SCALE, TALLEST = 390, 2, 2600  # CSS pixels; a phone shows about 700 of a thread's height
STYLE = """
body { margin: 0; width: 390px; font: 15px/1.4 Lato, sans-serif; color: #1d1c1d; background: #fff; }
.message { display: flex; gap: 8px; padding: 10px 12px 2px; overflow-wrap: anywhere; }
.message + .message { border-top: 1px solid #ddd; margin-top: 8px; }
.avatar { flex: none; width: 36px; height: 36px; border-radius: 8px; color: #fff; font: 900 18px/36px Lato;
  text-align: center; }
.body { flex: 1; min-width: 0; }
.app { font-size: 10px; color: #616061; background: #eee; border-radius: 2px; padding: 1px 3px; }
.section, .context, .actions, .alert { margin: 4px 0 6px; white-space: pre-wrap; }
.context { font-size: 13px; color: #616061; }
.alert { border-left: 4px solid #a30200; padding-left: 10px; font-weight: 700; }
pre, code { font: 12px/1.45 "DejaVu Sans Mono", monospace; background: #f6f6f6; border: 1px solid #ddd;
  border-radius: 4px; }
pre { margin: 0; padding: 6px 8px; white-space: pre-wrap; }
code { color: #c01343; padding: 1px 2px; }
a { color: #1264a3; }
.actions { display: flex; flex-wrap: wrap; gap: 6px; }
.button { border: 1px solid #bbb; border-radius: 4px; padding: 4px 10px; font: 700 13px/20px Lato; }
.primary { background: #007a5a; border-color: #007a5a; color: #fff; }
"""
MARKUP = re.compile(r"```\n(.*?)\n```|`([^`\n]+)`|<!date\^(\d+)[^>]*>|<([^<>]*)>|\*([^*\n]+)\*", re.DOTALL)


def sample_thread() -> list[Message]:
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        SlackStandin() as slack,
        RedisServer(folder) as redis,
    ):
        os.environ.update(slack.api_env(), REDIS_URL=redis.url, GEMMA_SRE_HOME=folder)
        configure(SLACK_CONFIG)
        wiring = Wiring(with_sample(load_settings()))
        alert = Message(ALERTS, sample_event() | {"channel": ALERTS})
        slack.history.append(alert)
        run_command(wiring.context(read_channel_message(alert.body, ())))
        return [alert, *slack.replies(to=alert)]


def as_html(found: re.Match[str]) -> str:
    """The text between the marks is escaped already, in the way that HTML is."""
    fenced, code, seconds, link, bold = found.groups()
    if seconds:
        return f"{datetime.fromtimestamp(int(seconds), UTC):%H:%M:%S}"
    if link:
        return f"<a>{link.rpartition('|')[2]}</a>"
    return f"<pre>{fenced}</pre>" if fenced else f"<code>{code}</code>" if code else f"<b>{bold}</b>"


def block_html(block: dict) -> str:
    if block["type"] == "actions":
        inner = "".join(
            f'<span class="button {each.get("style", "")}">{html.escape(each["text"]["text"])}</span>'
            for each in block["elements"]
        )
    else:
        inner = MARKUP.sub(as_html, (block.get("text") or block["elements"][0])["text"])
    return f'<div class="{block["type"]}">{inner}</div>'


def message_html(message: Message) -> str:
    alerts = [
        f'<div class="alert">{html.escape(each["title"])}</div>'
        for each in message.body.get("attachments", [])
    ]
    name, colour = ("Alertmanager", "#e6522c") if alerts else ("gemma", "#3b6fd4")
    return (
        f'<div class="message"><div class="avatar" style="background: {colour}">{name[0].upper()}</div>'
        f'<div class="body"><b>{name}</b> <span class="app">APP</span>'
        f"{''.join([*alerts, *map(block_html, message.blocks)])}</div></div>"
    )


def draw(messages: list[Message], target: Path) -> None:
    chromium = shutil.which("chromium") or sys.exit(
        "chromium is not on PATH. On Debian: apt install chromium"
    )
    with tempfile.TemporaryDirectory() as folder:
        page, shot = Path(folder, "thread.html"), Path(folder, "thread.png")
        page.write_text(f'<meta charset="utf-8"><style>{STYLE}</style>{"".join(map(message_html, messages))}')
        flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
        flags += ["--disable-background-networking", "--disable-component-update", "--hide-scrollbars"]
        flags += [f"--user-data-dir={folder}/profile", f"--force-device-scale-factor={SCALE}"]
        flags += [f"--window-size=600,{TALLEST}", f"--screenshot={shot}"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []  # it does not start as root otherwise
        subprocess.run([chromium, *flags, page.as_uri()], check=True, capture_output=True, timeout=120)
        image = Image.open(shot).convert("RGB")
        bottom = ImageChops.invert(image).getbbox()[3] + 12 * SCALE
        image.crop((0, 0, WIDTH * SCALE, bottom)).quantize(128, Image.Quantize.FASTOCTREE).save(
            target, optimize=True
        )
    print(f"{target}: {bottom // SCALE} px tall; the last message has {len(messages[-1].visible)} characters")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", nargs="?", type=Path, default=Path("docs/card.png"))
    target = parser.parse_args().target
    draw(sample_thread(), target)
