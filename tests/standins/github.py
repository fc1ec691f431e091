"""GitHub's REST API for one private repository: deployments, their statuses, and comparisons.

with GitHub() as github:                    # github.env() has the variables
    sha = github.commit("Fix the cart")     # on one straight branch
    github.deploy(at, sha, "production", states=["in_progress", "success"])   # ten seconds apart
    github.permissions = {"deployments"}    # of the token
    github.remaining = 0                    # of its hourly requests
    github.fault = Reply(…)                 # or a function that gives one
"""

import hashlib
import re
from datetime import UTC, datetime
from urllib.parse import urlencode

from tests.standins.wire import Reply, Standin

REPO, TOKEN = "acme/checkout", "dummy-github-token"
STATES = ("error", "failure", "inactive", "in_progress", "pending", "queued", "success", "waiting")
RESET = 1_796_004_000
FILTERS = {"sha", "ref", "task", "environment"}


def stamp(at):
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"


def refusal(status, message, headers=None):
    return Reply({"message": message, "status": str(status)}, status, headers or {})


class GitHub(Standin):
    def __init__(self):
        super().__init__()
        self.commits, self.deployments, self.statuses = [], [], {}
        self.permissions, self.remaining = {"deployments", "contents"}, 5000
        self.fault, self.links_to = None, self.url

    def env(self):
        return {"GITHUB_API_URL": self.url, "GITHUB_TOKEN": TOKEN}

    def commit(self, *messages):
        for message in messages:
            sha = hashlib.sha1(f"{len(self.commits)} {message}".encode()).hexdigest()
            self.commits.append({"sha": sha, "commit": {"message": message}})
        return sha

    def deploy(self, at, sha, environment="production", states=("in_progress", "success"), **more):
        """`states` may map each to its time."""
        times = states if isinstance(states, dict) else {each: at + 10 * n for n, each in enumerate(states)}
        assert set(times) <= set(STATES)
        number = len(self.deployments) + 1
        self.statuses[number] = [{"state": state, "created_at": stamp(when)} for state, when in times.items()]
        deployment = {"id": number, "sha": sha, "ref": "main", "task": "deploy", "environment": environment}
        deployment |= {"creator": {"login": "octocat"}, "description": None, "payload": {}}
        deployment |= {"created_at": stamp(at), "updated_at": stamp(max([at, *times.values()]))}
        deployment |= {"statuses_url": f"{self.links_to}/repos/{REPO}/deployments/{number}/statuses"}
        deployment |= {"transient_environment": False, "production_environment": environment == "production"}
        self.deployments.append(deployment | more)

    def answer(self, call):
        assert (call.method, call.body) == ("GET", b""), "it may only read"
        if self.fault:
            return self.fault() if callable(self.fault) else self.fault
        if not call.headers.get("User-Agent"):
            return Reply("Request forbidden by administrative rules.", 403)
        if call.headers.get("X-GitHub-Api-Version", "2022-11-28") != "2022-11-28":
            return refusal(400, "Bad Request")
        if (login := call.headers.get("Authorization")) not in (None, f"Bearer {TOKEN}"):
            return refusal(401, "Bad credentials")
        if not self.remaining:
            limit = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(RESET)}
            return refusal(403, "API rate limit exceeded for user ID 1.", limit)
        self.remaining -= 1
        route = re.fullmatch(
            rf"/repos/{REPO}/(?:deployments(?:/(\d+)/statuses)?|compare/(\w+)\.\.\.(\w+))", call.path
        )
        if not (route and login):
            return refusal(404, "Not Found")
        number, base, head = route.groups()
        if ("contents" if base else "deployments") not in self.permissions:
            return refusal(403, "Resource not accessible by personal access token")
        if base:
            assert not call.query, "with paging, the newest commits come last"
            return self._compare(base, head)
        if number:
            return self._page(call, self.statuses[int(number)][::-1], set())
        newest_first = sorted(self.deployments, key=lambda each: (each["created_at"], each["id"]))[::-1]
        return self._page(call, newest_first, FILTERS)

    def _page(self, call, items, filters):
        assert call.query.keys() <= {"page", "per_page", *filters}, call.query
        items = [
            each for each in items if all(each[key] == call.query[key] for key in filters & call.query.keys())
        ]
        size, page = min(int(call.query.get("per_page", 30)), 100), int(call.query.get("page", 1))
        following = f"{self.links_to}/repositories/1/deployments?{urlencode(call.query | {'page': page + 1})}"
        link = {"Link": f'<{following}>; rel="next"'} if items[page * size :] else {}
        return Reply(items[(page - 1) * size : page * size], headers=link)

    def _compare(self, base, head):
        order = [each["sha"] for each in self.commits]
        if not {base, head} <= set(order):
            return refusal(404, "Not Found")
        commits = self.commits[order.index(base) + 1 : order.index(head) + 1]
        status = "identical" if base == head else "ahead" if commits else "behind"
        page = f"https://github.com/{REPO}/compare/{base}...{head}"
        return Reply(
            {"status": status, "total_commits": len(commits), "commits": commits[-250:], "html_url": page}
        )
