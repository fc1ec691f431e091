"""Fake secrets are put together at run time, so that scanners do not flag this file."""

import base64
import json
import random
import re
import string
import textwrap
import uuid
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from infra.core.redaction import MASK, redact, redact_secrets

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)
LETTERS = string.ascii_letters + string.digits


def noise(length, alphabet=LETTERS):
    return "".join(random.Random(length).choices(alphabet, k=length))


TOKENS = [
    "AK" + "IA" + noise(16, string.ascii_uppercase),
    "IQoJb3" + "JpZ2luX2Vj" + noise(200),
    "AI" + "za" + noise(35),
    "ya" + "29." + noise(90),
    "xo" + "xb-1234567890-" + noise(24),
    "xa" + "pp-1-A01-" + noise(40),
    "gh" + "p_" + noise(36),
    "github" + "_pat_" + noise(22) + "_" + noise(59),
    "gl" + "pat-" + noise(20),
    "h" + "f_" + noise(34, string.ascii_letters),
    "s" + "k-proj-" + noise(48),
    "s" + "k-ant-api03-" + noise(90),
    "sk" + "_live_" + noise(24),
    "S" + "G." + noise(22) + "." + noise(43),
    "np" + "m_" + noise(36),
    "hv" + "s." + noise(60),
    "nv" + "api-" + noise(64),
    "ey" + "J" + noise(20) + ".ey" + "J" + noise(60) + "." + noise(43),
    "ey" + "J" + noise(20) + "." + noise(12),
]

# § stands for the secret.
PLACES = r"""
postgres://app:§@db.internal:5432/orders
redis://:§@cache:6379/0 refused
mongodb+srv://ana@example.com:§@cluster0.example.net/db
https://§§@git.example.com/repo.git
app:§@tcp(db:3306)/orders
jdbc:postgresql://db/orders?user=app&password=§&ssl=true
jdbc:oracle:thin:scott/§@db:1521/orders
Server=db;User Id=sa;Password=§;Encrypt=true
Driver={ODBC};Uid=sa;Pwd=§;
AccountName=logs;AccountKey=§;EndpointSuffix=core.windows.net
host=db password=§ dbname=orders
DB_PASSWORD=§
PGPASSWORD='§' psql
export AWS_SECRET_ACCESS_KEY="§"
aws_secret_access_key = §
SECRET_KEY_BASE=§
HF_TOKEN=§ vllm serve
VLLM_API_KEY=§
SMTP_PASS=§
token=§
secret=§
invalid token: §
password: §
  client_secret: §
Incorrect API key: §
X-Api-Key: §
x-amz-security-token: §
{"password":"§","user":"app"}
{"apiKey": "§"}
{"msg": "body {\"refresh_token\": \"§\", \"user\": 1}"}
{'api_key': ['§'], 'port': 8000}
Namespace(api_key='§', port=8000)
connect(password=§)
{:password=>"§"}
{"name": "DB_PASSWORD", "value": "§"}
{"auths": {"registry": {"auth": "§"}}}
<password>§</password>
*Password:* §
vllm serve --api-key § --port 8000
vllm serve --hf-token=§
['serve', '--api-key', '§', '--port']
java -Dspring.datasource.password=§ -jar app.jar
curl -s -u admin:§ https://example.com
mysql -h db -u root -p§ orders
docker login -u ana -p § registry.example.com
redis-cli -h cache -a § ping
ALTER USER app WITH PASSWORD '§';
CREATE USER app IDENTIFIED BY '§';
Authorization: Bearer §
authorization: Basic §
Proxy-Authorization: §
{"Authorization": "Token §", "Accept": "*/*"}
map[Authorization:[Bearer §] Accept:[*/*]]
[(b'authorization', b'Bearer §')]
curl -H 'Authorization: Bearer §' https://example.com
sent Bearer § upstream
Cookie: theme=§; session=§
{"set-cookie": "sid=§; Path=/; HttpOnly", "status": 200}
https://hooks.slack.com/services/T000/B000/§
https://discord.com/api/webhooks/1234/§
https://b.s3.amazonaws.com/k?X-Amz-Expires=60&X-Amz-Signature=§§
https://storage.googleapis.com/b/o?X-Goog-Signature=§§&x=1
https://a.blob.core.windows.net/c?sv=2024&amp;sig=§§
GET /v1/things?access_token=§&page=2 HTTP/1.1
""".strip().splitlines()

USEFUL = r"""
max_tokens=512 prompt_tokens: 40 tokens: 40 token: 17 token_count=9
invalid token: expired
failed to refresh token: context deadline exceeded
SyntaxError: Unexpected token: '<'
time_to_first_token=0.41 time_per_output_token: 12ms
eos_token='<eos>' pad_token=<pad> tokenizer=google/gemma-4-e4b hf_token=None
nextToken=f/3837483748374abc93 ClientToken=op-7f3a9c1
FATAL:  password authentication failed for user "app"
Access denied for user 'app'@'10.0.0.4' (using password: YES)
invalid password: too short
login token= status=401
open /etc/passwd: permission denied
password_file=/run/secrets/db PWD=/srv/app
request_id=7d0c5b1e-3f42-4a8e-9c61-2b7e5d9a0f13 trace=4bf92f3577b34da6a3ce929d0e0e4736
image@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
digest 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
arn:aws:secretsmanager:us-east-1:111122223333:secret:prod/db-AbC1dE
arn:aws:secretsmanager:us-east-1:111122223333:secret:orders-x9Yz2Q is not found
not authorized to perform: secretsmanager:GetSecretValue on resource
secret "db-credentials" not found; secretName: tls-cert; secret_id=prod/db
error syncing secret="default/webhook-tls"
couldn't find secret: orders-db
--set-secrets HF_TOKEN=hf-token:latest
projects/p/secrets/hf-token/versions/3
Authorization: missing
authorization failed: bearer token is missing
auth=failed auth: ldap credentials: NoCredentialsError
--- PASS: TestCheckout (0.01s) bypass=cache pass=3
    client = Client(api_key=os.environ["KEY"], token=token, password=self.password)
    token = fetch_token(user)
const id_token = await core.getIDToken(audience)
echo "CC_TOKEN=" >> "$GITHUB_ENV"
=== RUN   TestPeekPushNotificationName/EdgeCases/CorruptedData/MissingCRLF
password=${DB_PASSWORD} api_key=$API_KEY token=*** secret={{ .Values.secret }}
http://localhost:8000/users/ana@example.com git@github.com:org/repo.git
https://example.com:8443?email=ana@example.com
hf_hub_download npm_config_registry sk-learn-compatible-estimator task-1234567890abcdefgh
key=orders:1234 cache_key=user-17 partition key: 9
docker run -p 8000:8000 -u 1000:1000 vllm --max-num-batched-tokens 8192
docker login --password-stdin registry.example.com
expected a -----BEGIN PRIVATE KEY----- header
""".strip().splitlines()

BODY = textwrap.wrap(base64.b64encode(random.Random(1).randbytes(246)).decode(), 64)
KEY = ["-----BEGIN RSA PRIV" + "ATE KEY-----", *BODY, "-----END RSA PRIV" + "ATE KEY-----"]


@pytest.mark.parametrize("token", TOKENS, ids=lambda token: token[:6])
@pytest.mark.parametrize("around", ["rejected § at 14:02.", '{"a":"b\\n§"}', "(§)"])
def test_a_vendors_token_is_masked_wherever_it_stands(token, around):
    assert redact(around.replace("§", token)) == around.replace("§", MASK)


@pytest.mark.parametrize("place", PLACES)
def test_a_secret_is_known_by_its_place(place):
    masked = redact(place.replace("§", "q7Zt" + "4mXw9Kp2"))
    assert "q7Zt" not in masked
    assert "9Kp2" not in masked
    assert masked.endswith(place.rpartition("§")[2]) or "cookie" in place
    assert masked.startswith(place[: min(place.index("§"), 8)])


@pytest.mark.parametrize(
    "password", ["hunter", "123456", "p@ss:w/rd", "a#b?c!", "x;y,z&w", "pässwört", "it's"]
)
@pytest.mark.parametrize("place", ["amqp://app:§@mq:5672/", "password=§ user=app", '{"password": "§"}'])
def test_an_odd_password_is_masked_whole(place, password):
    assert redact(place.replace("§", password)) == place.replace("§", MASK)


@pytest.mark.parametrize("line", USEFUL)
def test_useful_text_is_left_alone(line):
    assert redact_secrets(line) == line


SAMPLES = Path(__file__).parents[3] / "data" / "masking"
# What follows § in secrets.txt says which kind of secret stands there.
MAKERS = {
    "p": lambda dice: "".join(dice.choices(LETTERS, k=dice.randint(12, 16))),
    "t": lambda dice: "".join(dice.choices(LETTERS, k=dice.randint(24, 40))),
    "h": lambda dice: dice.randbytes(16).hex(),
    "b": lambda dice: base64.b64encode(dice.randbytes(32)).decode(),
    "u": lambda dice: str(uuid.UUID(bytes=dice.randbytes(16))),
    "w": lambda dice: dice.choice(["Summer2024!", "hunter2", "S3cr3tP@ss", "changeme123", "Tr0ub4dor"]),
    "c": lambda dice: "737",
}


def leaks(template, dice):
    secrets = {kind: make(dice) for kind, make in MAKERS.items()}
    masked = redact(re.sub("§(.)", lambda mark: secrets[mark[1]], template))
    assert redact(masked) == masked
    used = [secrets[kind] for kind in re.findall("§(.)", template)]
    return any(secret[:8] in masked or secret[-8:] in masked for secret in used)


def test_secrets_in_programs_own_lines_are_masked():
    """Now and then random letters spell something like a word, so one draw in ten may leak."""
    dice, templates = random.Random(0), (SAMPLES / "secrets.txt").read_text().splitlines()
    leaked = {template: sum(leaks(template, dice) for _ in range(10)) for template in templates}
    assert [template for template, count in leaked.items() if count > 1] == []
    assert sum(leaked.values()) <= 0.003 * 10 * len(templates)


def test_messages_about_secrets_are_left_alone():
    lines = (SAMPLES / "harmless.txt").read_text().splitlines()
    assert [masked for line in lines if (masked := redact(line)) != line] == []


@pytest.mark.parametrize(
    ("line", "masked"),
    [
        ("password: correct horse battery staple", "password: §"),
        ("  passphrase: tulip walnut ocean\nuser: app", "  passphrase: §\nuser: app"),
        ("next=redis%3A%2F%2Fapp%3Ahunter2%40db&x=1", "next=redis%3A%2F%2Fapp%3A§%40db&x=1"),
        ("user: app password: swordfish host: db", "user: app password: § host: db"),
        ("unable to bind with password: swordfish", "unable to bind with password: §"),
        ("- name: DB_PASSWORD\n  value: swordfish\n- name: A", "- name: DB_PASSWORD\n  value: §\n- name: A"),
        ('"name": "DB_PW",\n    "value": "swordfish"', '"name": "DB_PW",\n    "value": "§"'),
        ("SECRET_KEY: change-me-in-prod-2026", "SECRET_KEY: §"),
        ("keystore passphrase: amber fox dancing", "keystore passphrase: §"),
        ("db.password = tulip walnut ocean", "db.password = §"),
        ("'x-auth-token',\n    'Wm3Rt8Yb5Nc1',", "'x-auth-token',\n    '§',"),
        ("['mysql', '-phunter2', 'shop']", "['mysql', '-p§', 'shop']"),
        ("{Name:DB_PASSWORD,Value:hunter2,ValueFrom:nil,}", "{Name:DB_PASSWORD,Value:§,ValueFrom:nil,}"),
        ("insert into t (id, password) values (7, 'it''s')", "insert into t (id, password) values (7, '§')"),
    ],
)
def test_only_the_secret_goes(line, masked):
    assert redact(line) == masked.replace("§", MASK)


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(KEY),
        "\r\n".join(KEY),
        " ".join(KEY),
        "\n".join(KEY[:3]),
        "\n".join(KEY)[:110],
        "\n".join(KEY[3:]),
        "\n".join(f"14:02:11 INFO [app] {line}" for line in KEY),
        "\n".join(json.dumps({"msg": line}) for line in KEY),
        json.dumps({"pem": "\n".join(KEY)}),
        json.dumps(json.dumps({"pem": "\n".join(KEY)})),
        f"14:02:11 INFO {BODY[1]}",
    ],
    ids=range(11),
)
def test_a_private_key_is_masked_in_any_wrapping_and_the_log_around_it_stays(text):
    log = f"loading the key\n{text}\nERROR SSLHandshakeException in /usr/local/lib/python3/ssl"
    masked = redact(log)
    assert not any(line[start : start + 8] in masked for line in BODY for start in range(0, len(line) - 7, 4))
    assert masked.splitlines()[0] == "loading the key"
    assert masked.splitlines()[-1] == log.splitlines()[-1]
    assert masked.count("\n") == log.count("\n")


WORDS = [
    "ana@example.com",
    "+14155550123",
    "4111111111111111",
    "password",
    "token",
    "--api-key",
    "://",
    "Cookie: a",
    "Bearer ",
    "x9y8z7w6",
]
FRAGMENTS = st.sampled_from([*TOKENS, *KEY, *WORDS, MASK, *"\n\"'\\ =:@&;,)]"])
JUMBLES = st.lists(FRAGMENTS | st.sampled_from(PLACES + USEFUL) | st.text(max_size=5), max_size=12).map(
    "".join
)


@SEEDED
@given(JUMBLES)
def test_masking_twice_changes_nothing_and_line_breaks_stay(text):
    masked = redact(text)
    assert redact(masked) == masked
    assert masked.count("\n") == text.count("\n")


@SEEDED
@given(st.text(min_size=1).map(lambda text: f"q7Zt{text}9Kp2"), st.booleans())
def test_any_password_in_json_is_masked_and_the_json_still_parses(password, nested):
    def wrapped(value):
        document = json.dumps({"password": value, "user": "app"})
        return json.dumps({"body": document}) if nested else document

    assert redact(wrapped(password)) == wrapped(MASK)


@SEEDED
@given(st.sampled_from(USEFUL), st.sampled_from(PLACES), st.text(LETTERS, min_size=8, max_size=300))
def test_what_comes_before_a_secret_does_not_hide_it(before, place, tail):
    assert "q7Zt" not in redact(f"{before} {place.replace('§', 'q7Zt' + tail)}")


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "eyJ",
        "://a:",
        "token=1,",
        'password="',
        "\\",
        "sk-",
        "cookie:",
        "mysql ",
        KEY[0],
        "-u curl ",
        "key ",
        "%3A",
        "a@b.",
        "+1 ",
        "4111 ",
        "DE89 ",
        "password ",
        "+ a ",
        "(password) values (",
    ],
)
def test_a_very_long_line_of_near_misses_is_read_to_its_end(unit):
    """A pattern that went back over the line would not finish within the suite's time limit."""
    assert redact(unit * (300_000 // len(unit)) + f"\n{TOKENS[0]}").endswith(MASK)
