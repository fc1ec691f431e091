import pytest

from agents.parsing.fields import fields_of


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        (
            '{"msg":"paid a=b","http":{"status":500,"tls":true},"via":["lb"],"none":null}',
            {"msg": "paid a=b", "http.status": "500", "http.tls": "true", "via": "lb"},
        ),
        ('12:00:01 ERROR zone=b paid {"customer": "tyrell"}', {"zone": "b", "customer": "tyrell"}),
        (
            '{"customer":"tyrell","pin":[redacted],"tries":3,"note":"cut sh',
            {"customer": "tyrell", "pin": "[redacted]", "tries": "3"},
        ),
        (
            r'level=error msg="said \"a=b\"" user.plan=free empty= shop=' + "'a b' n=1, m=2",
            {"level": "error", "msg": 'said "a=b"', "user.plan": "free", "empty": ""}
            | {"shop": "a b", "n": "1", "m": "2"},
        ),
        (
            "10.0.0.7 - ann [01/Dec/2026:10:00:00 +0000] "
            '"GET /cart?id=7&x=1 HTTP/1.1" 502 15 "-" "curl/8" rt=0.2',
            {"client": "10.0.0.7", "user": "ann", "method": "GET", "path": "/cart", "status": "502"}
            | {"user_agent": "curl/8", "rt": "0.2"},
        ),
        ("nothing == here, {or} here", {}),
    ],
)
def test_fields_are_read_from_each_form(text, fields):
    assert fields_of(text) == fields
