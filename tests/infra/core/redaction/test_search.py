import pytest

from infra.core.redaction import SearchText, redact, use_key
from infra.core.redaction.pseudonyms import fragment_of


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("login password=§ failed", "Wm3Rt8Yb5Nc1"),
        ("declined §", "4242424242424242"),
        ("no mailbox §", "mara.voss@example.com"),
    ],
)
def test_no_piece_of_a_masked_value_is_found(line, value):
    line = line.replace("§", value)
    assert not any(SearchText(value[start : start + 5]).is_in(line) for start in range(len(value) - 4))
    assert SearchText(line[:8].upper()).is_in(line)


def test_a_line_that_shows_the_text_does_not_answer_for_one_that_masks_it():
    search = SearchText("8Yb5")
    lines = ["request=Wm3Rt8Yb5Nc1", "password=Wm3Rt8Yb5Nc1", "request=Wm4Rt8Yb5Nc2"]
    assert list(map(search.is_in, lines)) == [True, False, True]


@pytest.mark.parametrize("text", ["hunter", "value:"])
def test_a_secret_is_not_parted_from_its_name_on_the_line_above(text):
    search = SearchText(text)
    assert search.is_in("  value: hunter2", above="- name: HOSTNAME")
    assert not search.is_in("  value: hunter2", above="- name: DB_PASSWORD")


@pytest.mark.parametrize(
    "line", ["ssn=078-05-1120", "ssn=536221874", "card=4222222222222", "tel=+11235550123"]
)
def test_a_value_that_is_masked_only_beside_its_name_is_found_when_typed_alone(line):
    value = line.partition("=")[2]
    assert value not in redact(line)
    assert SearchText(redact(value)).is_in(line)


def test_a_piece_of_an_address_is_found_when_addresses_are_shown():
    use_key(None)
    assert SearchText("mara.v").is_in("no mailbox mara.voss@example.com")


def test_an_altered_pseudonym_keeps_nothing_of_its_fragment():
    use_key(lambda: b"a key")
    digits = redact("4111111111111111")[-19:-1]
    assert fragment_of(digits) == "1111"
    altered = (f"{int(digits, 16) ^ 1 << bit:018x}" for bit in range(72))
    assert not any("11" in (fragment_of(each) or "") for each in altered)
