import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handlers.mentions import interpret
from infra.chat.base import Upload
from infra.core.errors import UsageError
from jobs.registry import COMMANDS
from jobs.runtime.grammar import parse, user_commands
from jobs.runtime.words import from_argv, split_message


def parsed(text):
    command, args = parse(COMMANDS, split_message(text))
    return command.name, args


@pytest.mark.parametrize(
    ("text", "args"),
    [
        ("logs", {}),
        ("LOGS checkout --since 30m", {"service": "checkout", "since": "30m"}),
        ("logs --since=2h checkout --no-model", {"service": "checkout", "since": "2h", "no_model": True}),
        (
            "logs checkout —since 5m –grep “pool size”",
            {"service": "checkout", "since": "5m", "grep": "pool size"},
        ),
        ("logs --grep='a b' checkout", {"service": "checkout", "grep": "a b"}),
        ('logs --grep "--since" checkout', {"service": "checkout", "grep": "--since"}),
        ("logs --alert 5xx isn't fine --no-model", {"alert": "5xx isn't fine", "no_model": True}),
        ("logs --text ```\nboom --since\n  at a.b\n```", {"text": "boom --since\n  at a.b"}),
        ("logs --text error: unknown flag --swap-space", {"text": "error: unknown flag --swap-space"}),
    ],
)
def test_logs_is_read_as_people_type_it(text, args):
    assert parsed(text) == ("logs", args)


def test_a_question_keeps_its_quotes_spacing_and_other_programs_options():
    question = 'what\'s  "KV cache" — and what does --max-model-len do?\nBe brief.'
    assert parsed(f"ask {question} --stats") == ("ask", {"question": question, "stats": True})


def test_the_shell_and_a_chat_read_one_command_alike():
    from_shell = parse(COMMANDS, from_argv(["logs", "checkout", "--grep", "pool size", "--no-model"]))
    assert from_shell == parse(COMMANDS, split_message('logs checkout --grep "pool size" --no-model'))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("lgos checkout", "Did you mean logs?"),
        ("xyzzy", "Type help"),
        ("logs checkout --sinse 1h", "Did you mean --since?"),
        ("logs checkout --since", "--since needs a value"),
        ("logs checkout --since soon", "write it like 30m"),
        ("logs checkout --since 1h --since 2h", "given twice"),
        ("logs checkout payments", "did not expect 'payments'"),
        ("ask", "ask needs QUESTION"),
        ("ask hello --stat", "Did you mean --stats?"),
        ("diagnose abc", "There is no command"),
    ],
)
def test_a_mistake_is_named_with_its_fix(text, said):
    with pytest.raises(UsageError) as error:
        parsed(text)
    assert said in str(error.value)


@pytest.mark.parametrize("command", user_commands(COMMANDS).values(), ids=lambda command: command.name)
def test_every_command_has_help_and_an_example_that_parses(command):
    assert parsed(f"{command.name} --help") == ("help", {"command": command.name})
    assert parsed(command.example or command.name)[0] == command.name


FRAGMENTS = [
    "logs ",
    "ask ",
    "--text",
    "--since",
    "--until ",
    "=",
    " ",
    "'",
    '"',
    "```",
    "—",
    "1h",
    "9" * 30,
    ":",
    "\n",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=8).map("".join))
def test_any_message_means_some_command(text):
    assert interpret(text, [])[0] in COMMANDS


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("", "help"),
        ("help logs", "help"),
        ("logs checkout", "logs"),
        ("logs look odd since the deploy", "question"),
        ("help me understand this error", "question"),
        ("incidents keep happening, why?", "question"),
        ("what happened between 03:10:00 and now?\nI saw an ERROR in checkout", "question"),
        ("Dec 01 12:00:01 web-1 app: up\nDec 01 12:00:02 web-1 app: down", "logs"),
        ("why did this start at 14:03:22?", "question"),
        ("what does ```db.pool_size``` do?", "question"),
        ("what is this? ```ValueError: no such model```", "logs"),
        ("12:00:01 INFO up\n12:00:02 ERROR down", "logs"),
    ],
)
def test_a_mention_is_a_command_only_if_all_of_it_parses(text, command):
    assert interpret(text, [])[0] == command


@pytest.mark.parametrize("text", ["", "logs", "logs --no-model", "what broke?"])
def test_a_mention_with_a_file_triages_the_file(text):
    command, args = interpret(text, [Upload(name="app.log", url="https://files.example.com/app.log")])
    assert (command, args["uploads"][0]["name"]) == ("uploads", "app.log")
    assert args["no_model"] == ("--no-model" in text)
