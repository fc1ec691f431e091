import threading
from pathlib import Path

import pytest

from infra.changes import github as feed_module
from infra.changes.base import MAX_COMMITS, FeedContext, IncompleteRead, PartlyRead, TrackedService
from infra.changes.registry import change_feeds
from infra.core.environment import Environment
from infra.core.errors import SourceError
from infra.logsources.base import Window
from tests.standins.github import REPO, TOKEN, GitHub, refusal
from tests.standins.wire import Reply

ONSET = 1_796_000_000
WINDOW = Window(ONSET - 1800, ONSET)


@pytest.fixture
def github():
    with GitHub() as github:
        github.live = github.commit("Begin")
        github.deploy(ONSET - 90_000, github.live, states=["inactive"])
        yield github


def feed(github, services=("checkout",), others=(), token=TOKEN):
    env = Environment(gemma_sre_home=Path(), github_api_url=github.url, github_token=token)
    context = FeedContext(env, None, repos=dict.fromkeys([*services, *others], REPO))
    (found,) = change_feeds([TrackedService(name, repo=REPO) for name in services], context)
    return found


def read(github, **options):
    return feed(github, **options).between(WINDOW)


def test_a_deployment_has_the_commits_since_the_one_that_was_live_and_a_link_to_them(github):
    github.deploy(ONSET - 9000, github.commit("Add coupons\n\nA long story."), states=["failure"])
    github.deploy(ONSET - 8000, github.commit("Try it on staging"), "staging")
    sha = github.commit("Set DB_PASSWORD=hunter2hunter2")
    github.deploy(ONSET - 300, sha)
    github.deploy(ONSET + 300, github.commit("Too late"))

    (change,) = read(github)

    assert (change.what, change.who, change.service) == (
        f"Deployed {sha[:7]} to production",
        "octocat",
        "checkout",
    )
    assert change.at.timestamp() == ONSET - 300
    assert change.commits[1:] == ["Try it on staging", "Add coupons"]
    assert "hunter2" not in change.commits[0]
    assert change.link == f"https://github.com/{REPO}/compare/{github.live}...{sha}"


@pytest.mark.parametrize(
    ("created", "states", "expected"),
    [
        (-300, {"in_progress": -290}, ("Began to deploy", -290)),
        (-300, {}, ("Began to deploy", -300)),
        (-300, {"in_progress": -290, "error": -200}, ("Failed to deploy", -290)),
        (-300, {"in_progress": -290, "success": 200, "inactive": 900}, ("Deployed", -290)),
        (-2000, {"in_progress": -1990, "success": -1000}, ("Deployed", -1000)),
        (-20_000, {"waiting": -20_000, "in_progress": -100, "success": -50}, ("Deployed", -100)),
        (-300, {"waiting": -300}, None),
        (-300, {"waiting": -300, "failure": -200}, None),  # it was not approved
        (-300, {"queued": -300, "success": 200}, None),
        (-9000, {"success": -8990, "inactive": -100}, None),
    ],
)
def test_its_time_is_when_it_ran_and_not_when_it_was_asked_for(github, created, states, expected):
    sha = github.commit("Change")
    github.deploy(ONSET + created, sha, states={state: ONSET + at for state, at in states.items()})

    found = [(each.what.partition(f" {sha[:7]}")[0], each.at.timestamp() - ONSET) for each in read(github)]

    assert found == [expected] * bool(expected)


def test_a_rollback_lists_what_it_undoes_and_a_long_list_keeps_the_newest(github):
    newest = github.commit(*(f"Step {number}" for number in range(300)))
    github.deploy(ONSET - 900, newest)
    github.deploy(ONSET - 600, newest)
    github.deploy(ONSET - 300, github.live)

    back, again, forward = read(github)

    assert "a rollback" in back.what
    assert again.what.endswith("the same commit as before")
    assert (forward.commits[0], len(forward.commits), forward.commit_count) == ("Step 299", MAX_COMMITS, 300)
    assert (back.commits, back.link) == (forward.commits, forward.link)


def test_only_the_services_own_environment_counts(github):
    for environment in ("staging", "Preview", "github-pages", "cart-production", "checkout-eu", "live"):
        github.deploy(ONSET - 300, github.live, environment)
    github.deploy(ONSET - 300, github.live, "feature-x", transient_environment=True)

    def environments(**options):
        return {each.what.rpartition(" ")[2] for each in read(github, **options)}

    assert environments(others=["cart"]) == {"checkout-eu", "live"}
    assert "staging" in environments(services=["checkout-staging"])


def test_pages_are_read_from_our_own_server_whatever_the_links_say(github):
    with GitHub() as elsewhere:
        github.links_to = elsewhere.url
        for number in range(150):
            github.deploy(ONSET - 20_000 + number, github.live, "Preview")
        github.deploy(ONSET - 900, github.commit("The one"))
        for number in range(150):
            github.deploy(ONSET - 800 + number, github.live, "Preview")

        (change,) = read(github)

        assert change.commits == ["The one"]
        assert (len(github.calls), elsewhere.calls) == (6, [])


def test_a_redirect_is_not_followed(github):
    with GitHub() as elsewhere:
        for status, told in [(301, "has moved"), (307, "never followed")]:
            github.fault = Reply("", status, {"Location": f"{elsewhere.url}/repos/{REPO}/deployments"})
            with pytest.raises(SourceError, match=told):
                read(github)

        assert elsewhere.calls == []


def test_too_many_deployments_to_read_is_said(github):
    for number in range(301):
        github.deploy(ONSET - 400 + number, github.live, "Preview")

    with pytest.raises(IncompleteRead, match="may be missing"):
        read(github)


@pytest.mark.parametrize(
    ("setting", "token", "told"),
    [
        ({}, "wrong", "Bad credentials.*Check GITHUB_TOKEN"),
        ({}, None, "no repository acme/checkout.*set GITHUB_TOKEN"),
        ({"permissions": set()}, TOKEN, "read access to the repository's Deployments"),
        ({"remaining": 0}, TOKEN, "rate limit is used up until 02:00 UTC"),
        ({"fault": refusal(403, "You have exceeded a secondary rate limit")}, TOKEN, "rate limit is used up"),
        ({"fault": Reply("<html>Unicorn!</html>", 502)}, TOKEN, r"GitHub failed \(HTTP 502\)"),
        ({"fault": Reply({"not": "a list"})}, TOKEN, "does not answer as GitHub does"),
    ],
)
def test_a_failure_names_its_cause_and_is_not_tried_again(github, setting, token, told):
    vars(github).update(setting)

    with pytest.raises(SourceError, match=told):
        read(github, token=token)

    assert len(github.calls) == 1


def test_a_server_that_does_not_answer_is_given_up(github, monkeypatch):
    monkeypatch.setattr(feed_module, "SECONDS", 0.2)
    released = threading.Event()
    github.fault = lambda: released.wait() and Reply([])

    with pytest.raises(SourceError):
        read(github)
    released.set()


def test_without_access_to_commits_the_deployment_is_kept_and_the_check_fails(github):
    sha = github.commit("Secret plan")
    github.deploy(ONSET - 300, sha)
    github.permissions = {"deployments"}

    with pytest.raises(PartlyRead, match="Contents") as partly:
        read(github)

    assert [each.link.rpartition("/")[2] for each in partly.value.changes] == [f"{github.live}...{sha}"]
    with pytest.raises(SourceError, match="Contents"):
        feed(github).check()
