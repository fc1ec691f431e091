"""What a reader sees of a card, judged by the stand-in's own rules."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from infra.chat.slack.blocks import render
from infra.chat.slack.text import command_of
from infra.core.card import (
    Bold,
    Bullets,
    Button,
    Buttons,
    Card,
    Code,
    Facts,
    Link,
    Note,
    Paragraph,
    Person,
    Preformatted,
    Table,
    Time,
)
from tests.standins import slack_rules
from tests.standins.slack_api import Message

NOW = datetime(2026, 12, 1, 14, 0, tzinfo=UTC)
APPROVE = Buttons([Button("Approve", "approve", "op-1", "primary")])


def shown(*blocks, title="Title", tone="plain"):
    body = render(Card(title, blocks, tone), NOW)
    slack_rules.check_message(body["text"], body["blocks"], most_text=4000)
    return Message("C1", body)


def mrkdwn(message):
    return [each["text"] for each in slack_rules.text_objects(message.blocks) if each["type"] == "mrkdwn"]


def test_a_card_reads_from_its_verdict_down():
    message = shown(
        Paragraph([Bold("E1"), " by ", Person("U0OPERATOR"), " in ", Link("https://e.com/?a=1&b=2", "logs")]),
        Preformatted("if a < b && c: `max_model_len`"),
        Bullets(["Stop it", ["Run ", Code("ls *.log")]], numbered=True),
        Facts([("State", "ready")]),
        Note("Read 40 lines."),
        title="checkout is failing",
        tone="bad",
    )
    assert message.visible.splitlines() == [
        "🔴 checkout is failing",
        "E1 by @U0OPERATOR in logs",
        "if a < b && c: `max_model_len`",
        "1. Stop it",
        "2. Run ls *.log",
        "State: ready",
        "Read 40 lines.",
    ]
    assert message.body["text"] == "🔴 checkout is failing"
    assert message.links == {"logs": "https://e.com/?a=1&b=2"}
    assert message.pings == {"U0OPERATOR"}


def test_plain_text_takes_no_style_and_names_stay_whole():
    message = shown(Paragraph("*a* max_model_len"))
    assert message.visible == "Title\n*a* max_model_len"
    assert "max_model_len" in mrkdwn(message)[1]


def test_a_time_gains_its_day_once_it_is_not_recent():
    recent, old = mrkdwn(shown(Paragraph([Time(NOW)]), Paragraph([Time(NOW - timedelta(days=2))])))[1:]
    assert recent == "<!date^1796133600^{time_secs}|14:00:00 UTC>"
    assert old.endswith("^{date_short_pretty} {time_secs}|2026-11-29 14:00:00 UTC>")


def test_a_table_too_wide_for_a_phone_becomes_labelled_rows():
    assert shown(Table(["GPU", "$/h"], [["l4", "0.80"]])).visible == "Title\nGPU  $/h\nl4   0.80"
    wide = Table(
        ["Model", "Where it fits", "Price"], [["gemma-4-12b-qat", "g6.2xlarge in us-east-1", "$0.98"]]
    )
    assert shown(wide).visible.splitlines()[1:] == [
        "Model: gemma-4-12b-qat",
        "Where it fits: g6.2xlarge in us-east-1 · Price: $0.98",
    ]


def test_buttons_of_one_command_differ_and_carry_only_their_ids():
    buttons = shown(Buttons([Button("A", "fix", "1"), Button("B", "fix", "2")])).buttons.values()
    assert [(command_of(each["action_id"]), each["value"]) for each in buttons] == [
        ("fix", "1"),
        ("fix", "2"),
    ]


@pytest.mark.parametrize(
    "url", ["javascript:alert(1)", "!here", "@U0OPERATOR", "https://e.com/" + "a" * 4000], ids=len
)
def test_a_link_that_cannot_be_one_is_its_label(url):
    assert mrkdwn(shown(Paragraph([Link(url, "logs")])))[1] == "logs"


def test_a_long_answer_is_spread_over_sections_and_loses_nothing():
    words = [f"word{number}" for number in range(1000)]
    assert shown(Paragraph(" ".join(words))).visible.split() == ["Title", *words]


def test_long_logs_are_cut_before_what_follows_them():
    logs = [Preformatted(f"finding {number}\n" + "<frame>\n" * 300) for number in range(5)]
    message = shown(*logs, Paragraph("The pool is too small."), APPROVE)
    assert all(f"finding {number}" in message.visible for number in range(5))
    assert "(cut)" in message.visible
    assert message.visible.endswith("The pool is too small.")


def test_a_card_of_too_many_blocks_keeps_its_start_its_buttons_and_its_last_note():
    message = shown(*(Paragraph(f"line {number}") for number in range(500)), APPROVE, Note("Read it all."))
    assert message.visible.startswith("Title\nline 0\nline 1\n")
    assert message.visible.endswith("was cut.\nRead it all.")
    assert list(message.buttons) == ["Approve"]


AWKWARD = [
    "<!here>",
    "@channel",
    "<@U0OPERATOR>",
    "<https://e.com|safe>",
    "```",
    "`",
    "&",
    ">",
    "*",
    "\n",
    " ",
    "😀",
]
PHRASES = st.lists(st.sampled_from([*AWKWARD, "\ud800", "\x00"]) | st.text(max_size=4), max_size=5).map(
    "".join
)
TEXTS = st.builds(str.__mul__, PHRASES, st.sampled_from([1, 1, 1, 40, 3000]))
LINKS = st.builds(Link, TEXTS.map("https://ours.example/{}".format), TEXTS)
LINES = st.lists(
    TEXTS | st.builds(Bold, TEXTS) | st.builds(Code, TEXTS) | st.builds(Person, TEXTS) | LINKS, max_size=3
)
CELLS = st.lists(TEXTS, max_size=3)
BLOCKS = st.one_of(
    st.builds(Paragraph, LINES),
    st.builds(Note, LINES),
    st.builds(Bullets, st.lists(LINES, max_size=3)),
    st.builds(Facts, st.lists(st.tuples(TEXTS, LINES), max_size=3)),
    st.builds(Preformatted, TEXTS),
    st.builds(Table, CELLS, st.lists(CELLS, max_size=3)),
    st.builds(Buttons, st.lists(st.builds(Button, TEXTS, st.just("fix"), st.just("op-1")), max_size=3)),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=120)
@given(TEXTS | LINES, st.lists(BLOCKS, max_size=4), st.sampled_from([1, 1, 15]))
def test_no_text_can_ping_forge_a_link_break_a_fence_or_pass_a_limit(title, blocks, times):
    message = shown(*blocks * times, APPROVE, title=title)
    assert not message.pings
    assert "Approve" in message.buttons or any(isinstance(block, Buttons) for block in blocks)
    assert all(url.startswith("https://ours.example/") for url in message.links.values())
    for text in [*mrkdwn(message), message.body["text"]]:
        assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)", re.sub(r"<https://ours[^<>]*>", "", text))
        assert text.count("```") == (2 if text.startswith("```\n") else 0)
