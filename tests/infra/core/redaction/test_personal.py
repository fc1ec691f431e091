import random
import re
import subprocess
import sys

import pytest

from infra.core.redaction import MASK, SearchText, redact, redact_secrets, use_key

SPELLINGS = {
    "email": ["jane.doe+shop@example.com", "Jane.Doe+shop@EXAMPLE.com", "jane.doe%2Bshop%40example.com"],
    "card": ["4111111111111111", "4111 1111 1111 1111", "4111-1111-1111-1111"],
    "iban": ["DE89370400440532013000", "DE89 3704 0044 0532 0130 00", "de89370400440532013000"],
    "ssn": ["536-22-1874"],
    "phone": ["+14155550123", "+1 415-555-0123", "+1 (415) 555-0123", "%2B14155550123"],
}
AROUND = [
    "rejected § at 14:02",
    "rejected §.",
    "rejected § 500 12ms",
    '{"a":"b\\n§"}',
    "GET /find?q=§&page=2",
    "GET /find/§/orders",
    "to=<§>, status=bounced",
    "Key (value)=(§) already exists",
    "no such user §: not found",
    "ana,§,7",
]


@pytest.mark.parametrize("kind", SPELLINGS)
def test_every_spelling_gets_one_pseudonym_wherever_it_stands(kind):
    pseudonym = redact(SPELLINGS[kind][0])
    assert re.fullmatch(rf"\[{kind}-[0-9a-f]{{18}}\]", pseudonym)
    for around in AROUND:
        for spelling in SPELLINGS[kind]:
            line = around.replace("§", spelling)
            assert redact(line) == around.replace("§", pseudonym) == redact(redact(line))
            assert SearchText(pseudonym).is_in(line)


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("ssn=§", "078-05-1120"),
        ('{"socialSecurityNumber": "§"}', "536221874"),
        ("charging §", "3782 822463 10005"),
        ("charging §", "2223003122003222"),
        ("order 7 card_number=§", "4222222222222"),
        ("user_id=§", "ana@example.co.uk"),
        ("hello §", "o'brien@example.ie"),
        ("hello '§'", "josé@münchen.example"),
        ("hello §", "13800138000@163.com"),
        ("hello §", "ana@dbs.com.sg"),
        ("hello \\u003c§\\u003e", "ana@example.com"),
        ("hello \x1b[31m§\x1b[0m", "ana@example.com"),
        ("rate:§:42", "ana@example.com"),
        ("call §", "+33 6 12 34 56 78"),
        ("call §", "+44 (0)20 7946 0958"),
        ("pay § from savings", "GB82 WEST 1234 5698 7654 32"),
        ("pay § from", "BE68 5390 0754 7034"),
    ],
)
def test_other_forms_are_masked_whole_and_can_be_found(line, value):
    before, after = line.split("§")
    masked = redact(before + value + after)
    assert re.fullmatch(rf"{re.escape(before)}\[\w+-[0-9a-f]{{18}}\]{re.escape(after)}", masked)
    assert SearchText(masked[len(before) : len(masked) - len(after)]).is_in(before + value + after)


@pytest.mark.parametrize(
    "line",
    """
order_id=4111111111111111 orderId: 5555555555554444 order #4242424242424242
order 4111111111111112 ORD-4111111111111111 ratio=0.4111111111111111
trace=4bf92f3577b34da6a3ce929d0e0e4736 span 4111111111111111 de89b7ad6b7169203331ab
00000000-4111-1111-1111-111111111111 7d0c5b1e-3f42-4a8e-9c61-411111111111
drift +14155550123 ns, heap +14155550123 bytes
took 536221874 ns; part 536-22-1874; 000-12-3456; 2026-12-01
git@github.com:acme/shop.git ssh://git@example.com/shop ci@build.example.com:acme/shop.git
ana@laptop root@mail.example.com ubuntu@ip-10-0-0-1.ec2.internal ana@10.0.0.1 ana@web-01.example.com
ssh -p 22 ana@files.example.com
ana@files.example.com: Permission denied (publickey).
postgres://app@orders.example.com/shop
getty@tty1.service postgresql@16-main.service user@1000.slice backup@daily.timer
lodash@4.17.21 @types/node@20.1.0 react@19.0.0-rc.canary golang.org/x/net@v0.30.0/http2/server.go
actions/checkout@v4.1.1 logo@2x.png render@app.min.js:10 java.base@17.0.2/Thread.run
app@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
vllm@shop.iam.gserviceaccount.com 1234-compute@developer.gserviceaccount.com
chacha20-poly1305@openssh.com message-id=<20261201.4F2A@mail.example.com>
2026-12-01T14:02:11+01:00 01/Dec/2026:14:02:11 +0100 1.2.3+20261201140211 +49.30123456 +1767000000
""".strip().splitlines(),
)
def test_ids_logins_and_versions_survive(line):
    assert redact(line) == line


def test_no_timestamp_is_taken_for_a_card():
    dice = random.Random(0)
    times = [str(int(dice.uniform(1e9, 2e9) * 10**digits)) for digits in (0, 3, 6, 9) for _ in range(200)]
    assert redact(" at ".join(times)) == " at ".join(times)


def test_a_pseudonym_depends_on_the_value_and_the_key():
    first = redact("ana@example.com")
    assert first != redact("ana@example.org")
    use_key(lambda: b"another key")
    assert first != redact("ana@example.com")
    assert not SearchText(first).is_in("ana@example.com")


def test_a_login_keeps_its_pseudonym_beside_its_masked_password():
    who = redact("ana@example.com")
    assert redact("curl -u ana@example.com:hunter2 x") == f"curl -u {who}:{MASK} x"


def test_secrets_are_masked_where_personal_data_is_not():
    line, masked = "ana@example.com password=hunter2", f"ana@example.com password={MASK}"
    assert redact_secrets(line) == masked
    use_key(None)
    assert redact(line) == masked


def test_a_search_tells_one_value_from_another_and_keeps_its_other_words():
    search = SearchText(redact("User ana@example.com not"))
    assert search.is_in("user ANA@example.com not found")
    assert search.is_in(redact("user ana@example.com not found"))
    assert not search.is_in("user diana@example.com not found")
    assert not search.is_in("user ana@example.com found")


@pytest.mark.parametrize("line", ["order_id=4111111111111111", "ssh ana@files.example.com"])
def test_text_that_is_masked_only_when_typed_alone_is_still_found(line):
    typed = re.split("[= ]", line)[1]
    assert redact(typed) != typed
    assert SearchText(redact(typed)).is_in(line)


def test_the_libraries_are_loaded_only_for_a_candidate():
    script = "import sys, infra.core.redaction as r; r.redact('at 1767000000123 +0100'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"stdnum", "phonenumbers"} & set(loaded.split())
