import pytest

from handlers.mentions import interpret
from jobs.incidents.mute import MuteArgs

KINDS = {
    "check": """
        is it still happening? | still failing? | Are we still seeing errors | is it fixed? |
        is it over yet | has checkout recovered? | did the rollback work? | did that fix it? |
        have the errors stopped? | check again | can you check if it's still down? |
        are we back to normal? | when was the last error? | any more errors? | is this ongoing? |
        how’s it looking now? | what's the status? | hey, is it resolved? | is it getting worse? |
        when did it stop? | status? | all clear? | is it still an issue | how does it look now? |
        any errors in the last 5 minutes? | we good? | any better? | fixed? | errors gone? |
        I rolled back, is it better now? | we restarted the db, still failing? | rolled back. did it help? |
        are the errors continuing? | is it calming down?""",
    "changes": """
        what changed? | What's changed recently | any recent deploys? | did anything change? |
        was there a deploy? | did someone deploy something? | who deployed? | show me the recent changes |
        what was deployed to orders-db? | has anything changed? | what changed just before this started? |
        did anybody push something? | when was the last deploy? | were there any config changes?""",
    "affected": """
        which customers? | who is affected? | who's impacted | which pods are failing? | is it all users? |
        how many tenants are affected? | what endpoints are failing | what's the blast radius? | by region |
        is it just one host? | how bad is it? | is it only tyrell? | all customers or just some? |
        is this hitting everyone? | customer impact? | any particular region?""",
    "history": """
        has this happened before? | have we seen this before | did this happen previously? |
        any similar incidents? | what fixed it last time? | how did we fix it last time? |
        seen this before? | is this the first time? | ever seen this? | did this happen last week? |
        does this happen often? | when did this last happen?""",
    "more": """
        show me more | more | more lines please | can you show me more context? | show me the stack trace |
        more on E2 | tell me more | details | show me the errors | full error please | what's around E2?""",
    "findings": "show all findings | what else did you find?",
    "further_back": "look further back",
    "ack": """
        I'm on it | on it | ack, looking | acknowledged | taking this | ack this please | I'm looking |
        looking into it | I got this""",
    "report": "write a postmortem | post-mortem | report please | can you draft the incident report?",
    "help": "help me | help? | what can you do?",
    "question": """
        why is it still failing? | what is the cause? | what should I change? | how do we resolve this? |
        what happened before the deploy? | should we roll back? | what does exit code 137 mean? |
        I changed the pool | which is more likely? | resolve this? | resolve this how |
        resolve? or wait a bit | resolve it or wait | resolve this?! | resolve: how do we do that | ack? |
        restart? | mute for 1h? | can we resolve this? | resolve is what I would do |
        what version of python is this | did the deploy cause this? | anything else? |
        who is on it? | on it? | resolved or not | resolved: is it? | search for the cause of this | fixed |
        I think it's still broken | if I restart, is it fixed? | close this? | close the connection pool |
        find out what broke | search the logs for the cause | looking? | we rolled back, what next?""",
}


@pytest.mark.parametrize(
    ("text", "kind"), [(text.strip(), kind) for kind, texts in KINDS.items() for text in texts.split("|")]
)
def test_plain_words_are_known_by_their_kind(text, kind):
    command, args = interpret(text, [])
    assert args.get("kind", command) == kind


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("resolve rolled back to v76, see https://example.com/pr?id=7", "resolve"),
        ("resolve the pool was too small", "resolve"),
        ("resolve the pool is back to 50", "resolve"),
        ("resolve it is fixed", "resolve"),
        ("grep who?", "grep"),
        ("check checkout", "check"),
    ],
)
def test_a_command_stays_one(text, command):
    assert interpret(text, [])[0] == command


@pytest.mark.parametrize(
    ("text", "seconds", "target"),
    [
        ("mute for 1h", 3600, None),
        ("mute for 1h please", 3600, None),
        ("please mute this alert for an hour", 3600, None),
        ("can you silence it for 30 minutes?", 1800, None),
        ("snooze for half an hour while we roll back", 1800, None),
        ("mute 1h 30m", 5400, None),
        ("mute 1h30m, thanks", 5400, None),
        ("mute checkout for 2 hours", 7200, "checkout"),
        ("mute 2h orders-db-5s", 7200, "orders-db-5s"),
        ('mute 2h "waiting for lock"', 7200, "waiting for lock"),
        ("be quiet for a couple of hours", 7200, None),
        ("unmute", 0, None),
        ("mute off checkout", 0, "checkout"),
    ],
)
def test_a_mute_is_read_as_people_say_it(text, seconds, target):
    command, args = interpret(text, [])
    assert (command, MuteArgs(**args).seconds_and_text) == ("mute", (seconds, target))


@pytest.mark.parametrize(
    ("text", "request_"),
    [
        ("resolve this", ("resolve", {})),
        ("resolved", ("resolve", {"note": ""})),
        ("Resolved: Rolled back V77", ("resolve", {"note": "Rolled back V77"})),
        ("resolve: rolled back", ("resolve", {"note": "rolled back"})),
        ("restart it please", ("restart", {})),
        ("status please", ("status", {})),
        ("search for req-7F3a", ("grep", {"text": "req-7F3a"})),
        ('search the logs for "timed out"', ("grep", {"text": "timed out"})),
        ("grep for timeout --by pod", ("grep", {"text": "timeout", "by": "pod"})),
        ('grep "for update"', ("grep", {"text": "for update"})),
        ("search the logs for connection refused", ("grep", {"text": "connection refused"})),
        ("follow req-7f3a across services", ("grep", {"text": "req-7f3a", "in": "all"})),
        ("resolved by rolling back v77", ("resolve", {"note": "rolling back v77"})),
        ("close it: rolled back", ("resolve", {"note": "rolled back"})),
        ("grep this", ("grep", {"text": "this"})),
    ],
)
def test_the_words_around_a_command_are_not_its_arguments(text, request_):
    assert interpret(text, []) == request_
