import time
from pathlib import Path

from bot.mcp.tools import call_tool
from tests.support.bot import shell_json
from tests.support.outage import FLOOD, as_text, outage, stamped


def test_in_a_thread_it_searches_the_incidents_service_and_another_only_when_told(team):
    team.service("checkout", outage())
    team.service("search", outage(flood="index is locked"))
    alert = team.alert("checkout")

    assert "60 matches for locked in search" in team.say("grep locked --in search", alert).visible.replace(
        "`", ""
    )
    shown = team.say("grep waiting for a connection --limit 2", alert).visible
    assert "60 matches" in shown
    assert (shown.count(FLOOD), "These are the first 2." in shown, "█" in shown) == (2, True, True)
    assert "No match" in team.say("grep locked", alert).visible


def test_with_several_services_and_no_thread_it_asks_whose_logs(team):
    team.service("checkout", outage())
    team.service("search", outage())
    assert "--in all" in team.say("grep pool").visible
    assert "Did you mean search?" in team.say("grep pool --in checkout, serch").visible
    assert "no service" in team.say("grep pool --in checkout.log").visible  # a chat cannot name a file


def test_a_field_that_no_match_has_is_answered_with_those_that_they_have(team):
    team.service("checkout", [stamped(time.time() - 9, "ERROR refused tenant=acme pod=a")])
    assert "They have pod, tenant." in team.say("grep refused --by customer").visible
    assert "do not search for those" in team.say("grep password=hunter2secret").visible


def test_over_mcp_a_request_is_followed_through_every_service(team):
    now = time.time()
    team.service("web", [stamped(now - 9, "req-7 begun"), stamped(now - 7, "req-7 failed")])
    team.service("db", [stamped(now - 8, "req-7 locked")])
    found = call_tool(None, "grep", {"text": "req-7", "in": "all", "by": "service"}, print).document
    assert [(line.split(":")[0], line.split()[-1]) for line in found["lines"]] == [
        ("web", "begun"),
        ("db", "locked"),
        ("web", "failed"),
    ]
    assert (found["total"], found["exact"], found["by"]) == (3, True, {"web": 2, "db": 1})
    assert sum(found["timeline"]["counts"]) == 3


def test_the_shell_reads_a_file_whole():
    Path("app.log").write_text(as_text(outage(end=1_700_000_000)))
    found = shell_json("grep", "timed out", "--in", "app.log", "--limit", "1")
    assert (found["total"], len(found["lines"]), found["by"]) == (60, 1, None)
