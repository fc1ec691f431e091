"""What is behind a card's buttons. Jobs run in this process."""

import json
import time

import pytest

from tests.support.alerts import deliver
from tests.support.bot import SLACK_CONFIG, configure
from tests.support.customers import as_json, requests, tyrell
from tests.support.logs import iso
from tests.support.outage import CAUSE, as_text, firing, stamped
from tests.support.system import DB_CAUSE, system_config, write_system


@pytest.fixture
def platform():
    return "external"


@pytest.fixture(autouse=True)
def services(runner, own_home):
    configure(SLACK_CONFIG + system_config(own_home, shop=[], edge=["api"], api=["db"], db=[]))


def card_for(runner, service):
    return runner.slack.replies(to=deliver(runner, firing(service)))[0]


def pressed(runner, message, label):
    runner.click(message, label)
    return runner.slack.replies(to=message)[-1]


def test_more_lines_come_from_the_log_of_the_service_that_the_finding_is_in(runner, own_home):
    write_system(own_home)
    card = card_for(runner, "edge")
    assert "Look further back" not in card.buttons

    lines = pressed(runner, card, "More lines").visible
    assert lines.startswith("Lines around E1, in db")
    assert lines.index("commit 239 took") < lines.index(DB_CAUSE)

    everything = pressed(runner, card, "All findings")
    assert all(text in everything.visible for text in ("E1 db:", "E2 api:", "E3 edge:"))
    assert "POST /orders 201" in pressed(runner, everything, "Lines around E3").visible

    (own_home / "db.log").unlink()
    assert "could not read the lines around E1 again" in pressed(runner, card, "More lines").visible


def test_a_json_log_is_never_shown_raw_and_says_who_is_affected(runner, own_home):
    events = requests(tyrell, 1000, start=time.time() - 3600, trace=lambda request, failed: "pad " * 100)
    (own_home / "shop.log").write_text("".join(as_json(*event) + "\n" for event in events))

    card = card_for(runner, "shop")

    assert "charge failed\nno rate\nstatus=500" in card.visible[:500]
    assert "Affected: customer=tyrell: 100% of errors, 20% of traffic" in card.visible
    for message in (card, pressed(runner, card, "More lines"), pressed(runner, card, "All findings")):
        assert ("charge failed" in message.visible, "{" in message.visible) == (True, False)


def test_a_secret_in_a_structured_event_stays_masked(runner, own_home):
    event = {
        "level": "error",
        "msg": "login failed",
        "password": "Zq8w7Lm2Xv9R",
        "error": "token=Hk3pW9sd72LqZx81",
    }
    (own_home / "shop.log").write_text(json.dumps({"time": iso(time.time() - 9), **event}) + "\n")
    visible = card_for(runner, "shop").visible
    assert ("login failed" in visible, "Zq8w7" in visible, "Hk3pW" in visible) == (True, False, False)


def test_trouble_that_began_before_the_window_can_be_followed_back(runner, own_home):
    start = time.time() - 4 * 3600
    texts = (
        f"ERROR GET /cart/{n} 503 pool" if n > 800 and n % 2 else f"INFO GET /cart/{n} 200"
        for n in range(1440)
    )
    events = [stamped(start + 10 * n, f"INFO {CAUSE}" if n == 800 else text) for n, text in enumerate(texts)]
    (own_home / "shop.log").write_text(as_text(events))
    card = card_for(runner, "shop")
    assert (card.visible.splitlines()[0].endswith(" or earlier"), CAUSE in card.visible) == (True, False)

    further = pressed(runner, card, "Look further back")

    assert (CAUSE in further.visible[:500], "Look further back" in further.buttons) == (True, False)
    assert CAUSE in runner.data("report")["markdown"].partition("## Cause")[2].partition("## Timeline")[0]
